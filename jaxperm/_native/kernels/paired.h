// Pair counts for short samples that are each used once, by comparing all pairs of
// items.
#pragma once

#include "simd/vector.h"

namespace jaxperm {
namespace {

// Counts the discordant pairs among the first items, and stops before the first one
// that ties with an earlier one in any lane. Returns the number of items counted.
template <class Isa>
size_t CompareUntied(const int32_t* x, const int32_t* y, size_t n,
                     typename Isa::Keys& discordant) {
  using Keys = typename Isa::Keys;
  for (size_t i = 1; i < n; ++i) {
    const auto x_own = Load<Keys>(x + i * Isa::kLanes);
    const auto y_own = Load<Keys>(y + i * Isa::kLanes);
    Keys sum = discordant;
    Keys tied{};
#pragma GCC unroll 4
    for (size_t j = 0; j < i; ++j) {
      const auto x_other = Load<Keys>(x + j * Isa::kLanes);
      const auto y_other = Load<Keys>(y + j * Isa::kLanes);
      tied |= (x_other == x_own) | (y_other == y_own);
      sum -= (x_other < x_own) ^ (y_other < y_own);
    }
    int32_t any_tied = 0;
    for (size_t lane = 0; lane < Isa::kLanes; ++lane) any_tied |= tied[lane];
    if (any_tied != 0) return i;
    discordant = sum;
  }
  return n;
}

// Compares each lane of `x[item][lane]` with the same lane of y.
template <class Isa>
void ComparePaired(const int32_t* x, const int32_t* y, size_t n, LaneCounts* counts) {
  using Keys = typename Isa::Keys;
  // A comparison that holds gives -1.
  Keys discordant{};
  Keys in_x{};
  Keys in_y{};
  Keys in_either{};
  for (size_t i = CompareUntied<Isa>(x, y, n, discordant); i < n; ++i) {
    const auto x_own = Load<Keys>(x + i * Isa::kLanes);
    const auto y_own = Load<Keys>(y + i * Isa::kLanes);
#pragma GCC unroll 2
    for (size_t j = 0; j < i; ++j) {
      const auto x_other = Load<Keys>(x + j * Isa::kLanes);
      const auto y_other = Load<Keys>(y + j * Isa::kLanes);
      const Keys x_tied = x_other == x_own;
      const Keys y_tied = y_other == y_own;
      in_x -= x_tied;
      in_y -= y_tied;
      in_either -= x_tied | y_tied;
      discordant -= ((x_other < x_own) ^ (y_other < y_own)) & ~(x_tied | y_tied);
    }
  }
  Store(counts->discordant, discordant);
  Store(counts->tied_in_x, in_x);
  Store(counts->tied_in_y, in_y);
  Store(counts->tied_in_either, in_either);
}

}  // namespace
}  // namespace jaxperm
