#include "simd/avx512vbmi2.h"

#include "kernels/all.h"

namespace jaxperm {

// Fitted to times from a Xeon (Emerald Rapids).
constexpr Backend kAvx512Vbmi2 =
    MakeBackend<Avx512Vbmi2>("avx512vbmi2", 1.1, 0.7, 0.03, 0.55);

}  // namespace jaxperm
