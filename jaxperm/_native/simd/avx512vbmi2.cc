#include "simd/avx512vbmi2.h"

#include "kernels/all.h"

namespace jaxperm {

// Times reckoned from the instructions, not measured.
constexpr Backend kAvx512Vbmi2 =
    MakeBackend<Avx512Vbmi2>("avx512vbmi2", 1.1, 0.7, 0.08);

}  // namespace jaxperm
