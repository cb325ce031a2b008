#include "simd/avx512vbmi2.h"

#include "kernels/all.h"

namespace jaxperm {

// Fitted to times from a Xeon (Emerald Rapids). The last lies between the 0.55 reckoned
// for that and the 0.3 measured on an EPYC (Zen 5), where it picks as well as 0.3 does.
constexpr Backend kAvx512Vbmi2 =
    MakeBackend<Avx512Vbmi2>("avx512vbmi2", 1.1, 0.7, 0.03, 0.4);

}  // namespace jaxperm
