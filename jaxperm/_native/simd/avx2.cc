#include "simd/avx2.h"

#include "kernels/all.h"

namespace jaxperm {

// Times from an AMD EPYC (Zen 3).
constexpr Backend kAvx2 = MakeBackend<Avx2>("avx2", 0.8, 1.0, 0.17, 0.17);

}  // namespace jaxperm
