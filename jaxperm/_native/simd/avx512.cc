#include "simd/avx512.h"

#include "kernels/all.h"

namespace jaxperm {

// Rough times from a Skylake Xeon.
constexpr Backend kAvx512 = MakeBackend<Avx512>("avx512", 1.1, 0.8, 0.24);

}  // namespace jaxperm
