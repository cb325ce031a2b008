// Batcher's bitonic sorting network, for 32-bit keys that stay in the first cache.
//
// The keys are `[row][lane]`, and end up rising down one lane after another. Most steps
// then compare whole vectors, and only a few compare the lanes of one. Where the
// network wants a falling run, its keys are complemented instead, so every step rises.
#pragma once

#include "simd/vector.h"

namespace jaxperm {
namespace {

// Three steps at a time run on eight vectors, in registers.
constexpr int kStepsPerPass = 3;
constexpr size_t kFewestRows = 1 << kStepsPerPass;

template <class Isa>
class Network {
 public:
  using Keys = typename Isa::Keys;

  // Sorts 2^`row_bits` vectors, at least `kFewestRows`.
  static void Sort(Keys* keys, int row_bits) {
    const size_t rows = size_t{1} << row_bits;
    const Keys lane_starts = Lanes() << row_bits;
    // Phase k leaves runs of 2^k keys, which fall where bit k of their place is set.
    const auto falls = [&](size_t row, int phase) {
      return -((lane_starts + int32_t(row)) >> phase & 1);
    };
    for (size_t row = 0; row < rows; row += kFewestRows) {
      Keys v[kFewestRows];
      const Keys before = falls(row, kStepsPerPass);
      Each<kFewestRows>([&](size_t k) { v[k] = keys[row + k] ^ before; });
      SortEight(v);
      const Keys change = before ^ falls(row, kStepsPerPass + 1);
      Each<kFewestRows>([&](size_t k) { keys[row + k] = v[k] ^ change; });
    }
    for (int phase = kStepsPerPass + 1; (size_t{1} << phase) <= rows * Isa::kLanes;
         ++phase) {
      if (phase > row_bits) MergeLanes(keys, rows, 1 << (phase - row_bits));
      int steps = Min(phase, row_bits);
      const auto unchanged = [](size_t) { return Keys{}; };
      if (steps % kStepsPerPass == 1) Pass<1>(keys, rows, steps -= 1, unchanged);
      if (steps % kStepsPerPass == 2) Pass<2>(keys, rows, steps -= 2, unchanged);
      while (steps > kStepsPerPass) Pass<3>(keys, rows, steps -= 3, unchanged);
      Pass<3>(keys, rows, 0,
              [&](size_t row) { return falls(row, phase) ^ falls(row, phase + 1); });
    }
  }

  static Keys Lanes() {
    return Build([](size_t lane) { return int32_t(lane); });
  }

 private:
  template <size_t kCount, class Run>
  [[gnu::always_inline]] static void Each(Run run) {
#pragma GCC unroll 16
    for (size_t k = 0; k < kCount; ++k) run(k);
  }

  // The vector of `lane(0)`, `lane(1)` and so on, in a form that compiles to one
  // shuffle.
  template <size_t... kDone, class Lane>
  [[gnu::always_inline]] static Keys Build(Lane lane) {
    if constexpr (sizeof...(kDone) == Isa::kLanes) {
      return Keys{lane(kDone)...};
    } else {
      return Build<kDone..., sizeof...(kDone)>(lane);
    }
  }

  [[gnu::always_inline]] static void Order(Keys& a, Keys& b) {
    const Keys u = a;
    const Keys v = b;
    a = u < v ? u : v;
    b = u < v ? v : u;
  }

  [[gnu::always_inline]] static void SortEight(Keys* v) {
#pragma GCC unroll 19
    for (const auto& pair : kSortEight) Order(v[pair[0]], v[pair[1]]);
  }

  // `kSteps` steps between rows, down to those 2^`bits` apart. Then complements the
  // lanes that `change(row)` marks.
  template <int kSteps, class Change>
  static void Pass(Keys* keys, size_t rows, int bits, Change change) {
    constexpr size_t kCount = 1 << kSteps;
    const size_t stride = size_t{1} << bits;
    for (size_t first = 0; first < rows; first += kCount * stride) {
      for (size_t row = first; row < first + stride; ++row) {
        Keys v[kCount];
        Each<kCount>([&](size_t k) { v[k] = keys[row + k * stride]; });
#pragma GCC unroll 4
        for (int step = kSteps - 1; step >= 0; --step) {
#pragma GCC unroll 8
          for (size_t k = 0; k < kCount; ++k) {
            if ((k >> step & 1) == 0) Order(v[k], v[k | 1 << step]);
          }
        }
        const Keys flips = change(row);
        Each<kCount>([&](size_t k) { keys[row + k * stride] = v[k] ^ flips; });
      }
    }
  }

  // The steps between lanes, from those `kDistance` apart down to neighbours.
  template <size_t kDistance>
  [[gnu::always_inline]] static Keys OrderLanes(Keys low) {
    Keys high = Build([&](size_t lane) { return low[lane ^ kDistance]; });
    Order(low, high);
    const Keys ordered = Build(
        [&](size_t lane) { return (lane & kDistance) == 0 ? low[lane] : high[lane]; });
    if constexpr (kDistance > 1) return OrderLanes<kDistance / 2>(ordered);
    return ordered;
  }

  // All the steps between the lanes of each group of `width`.
  template <size_t kWidth = Isa::kLanes>
  static void MergeLanes(Keys* keys, size_t rows, size_t width) {
    if constexpr (kWidth > 2) {
      if (width < kWidth) return MergeLanes<kWidth / 2>(keys, rows, width);
    }
    for (size_t row = 0; row < rows; row += kFewestRows) {
      Each<kFewestRows>(
          [&](size_t k) { keys[row + k] = OrderLanes<kWidth / 2>(keys[row + k]); });
    }
  }
};

}  // namespace
}  // namespace jaxperm
