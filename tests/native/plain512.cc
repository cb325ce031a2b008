// The algorithms at 512 bits, on any machine.
#include "kernels/all.h"
#include "simd/plain.h"

namespace jaxperm {

extern const Backend kPlain512 =
    MakeBackend<Plain<64>>("plain loops, 512 bits", 1, 1, 1);

}  // namespace jaxperm
