// The instruction sets that this CPU can run, and a check that each computes rightly.
#pragma once

#include <vector>

#include "core/backend.h"

namespace jaxperm {

// The best first. The last is always `kScalar`.
std::vector<const Backend*> SupportedBackends();

// Whether every kernel gives what the plain loops give, on a few fixed samples. Not
// every instruction set could be tested on real hardware, nor with every compiler.
bool AgreesWithScalar(const Backend& backend);

}  // namespace jaxperm
