#include "simd/avx512.h"

#include "kernels/all.h"

namespace jaxperm {

// Rough times from a Skylake Xeon, but the last is reckoned: its minimum and maximum
// of 512 bits share one port.
constexpr Backend kAvx512 = MakeBackend<Avx512>("avx512", 1.1, 0.8, 0.24, 0.55);

}  // namespace jaxperm
