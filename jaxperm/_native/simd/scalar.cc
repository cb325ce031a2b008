#include "kernels/all.h"
#include "simd/plain.h"

namespace jaxperm {

// Times from an AMD EPYC (Zen 3).
constexpr Backend kScalar = MakeBackend<Plain<16>>("scalar", 1.0, 1.5, 1.5, 0.17);

}  // namespace jaxperm
