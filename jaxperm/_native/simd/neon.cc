#include "simd/neon.h"

#include "kernels/all.h"

namespace jaxperm {

// Times reckoned from the instructions, not measured.
constexpr Backend kNeon = MakeBackend<Neon>("neon", 0.8, 0.5, 0.3, 0.25);

}  // namespace jaxperm
