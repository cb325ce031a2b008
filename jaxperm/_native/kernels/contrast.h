// Weighted votes on the order of one item against many.
#pragma once

#include "simd/vector.h"

namespace jaxperm {
namespace {

// For j below `count`, sums weights[s] * sign(others[s][j] - own[s]) over the samples.
template <class Isa>
void Contrast(Strided own, Strided others, size_t count, const int32_t* weights,
              size_t samples, int32_t* sums) {
  using Keys = typename Isa::Keys;
  constexpr size_t kVectors = 4;
  size_t j = 0;
  for (; j + kVectors * Isa::kLanes <= count; j += kVectors * Isa::kLanes) {
    Keys totals[kVectors] = {};
    for (size_t s = 0; s < samples; ++s) {
      if (weights[s] == 0) continue;
      const Keys weight = Keys{} + weights[s];
      const Keys rank = Keys{} + own.values[s * own.stride];
      for (size_t k = 0; k < kVectors; ++k) {
        const auto other =
            Load<Keys>(others.values + s * others.stride + j + k * Isa::kLanes);
        totals[k] += (weight & (other > rank)) - (weight & (other < rank));
      }
    }
    for (size_t k = 0; k < kVectors; ++k) Store(sums + j + k * Isa::kLanes, totals[k]);
  }
  for (; j < count; ++j) {
    sums[j] = 0;
    for (size_t s = 0; s < samples; ++s) {
      const int32_t rank = own.values[s * own.stride];
      const int32_t other = others.values[s * others.stride + j];
      sums[j] += weights[s] * (int(other > rank) - int(other < rank));
    }
  }
}

}  // namespace
}  // namespace jaxperm
