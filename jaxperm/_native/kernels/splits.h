// Counting inversions by stable splits, as in a wavelet matrix, in O(n log n).
//
// For each bit from the highest, the values are split stably into those with a zero and
// those with a one, and the positions that the zeros had are added up. Values that
// agree on all higher bits stand together, and each inversion among them puts a zero
// one place later. So the total exceeds that of the same values in rising order by
// exactly the number of inversions. Equal values are never inverted, and cost nothing.
#pragma once

#include "simd/vector.h"

namespace jaxperm {
namespace {

// Longer runs are cut in two at each bit, until each part stays in the first cache.
constexpr size_t kCachedBytes = 12288;

// Adds the positions of the zeros to `total`, and returns their number. If `kMove`,
// leaves the zeros at the start of `values` and the ones in `ones`.
template <class Isa, bool kMove, class T>
size_t Split(T* values, size_t n, int bit, T* ones, uint64_t& total) {
  using Splitter = typename Isa::template Splitter<T>;
  constexpr size_t kStep = Splitter::kStep;
  // The last step is filled up with ones, which fall off the end.
  __builtin_memset(values + n, 0xff, 2 * kStep * sizeof(T));
  Splitter splitter(bit);
  size_t zeros = 0;
  size_t position = 0;
  uint64_t zeros_so_far = 0;
  Tested next = splitter.Test(values);
  while (position < n) {
    for (const size_t stop = Min(n, position + 255 * kStep); position < stop;
         position += kStep) {
      // Testing a step ahead keeps the loads from waiting for the stores' addresses.
      const Tested tested = next;
      next = splitter.Test(values + position + kStep);
      if constexpr (kMove) {
        Splitter::Move(values + position, tested.mask, values + zeros,
                       ones + (position - zeros));
      }
      zeros += tested.zeros;
      zeros_so_far += zeros;
    }
    total += splitter.TakeLaneTotal();
  }
  // A zero is counted in `zeros_so_far` once for each step from its own to the end.
  total += position * zeros - kStep * zeros_so_far;
  return zeros;
}

template <class Narrow, class T>
void Truncate(const T* __restrict values, size_t n, Narrow* __restrict narrow) {
  for (size_t i = 0; i < n; ++i) narrow[i] = Narrow(values[i]);
}

template <class Isa, class T>
uint64_t SplitTotalOf(T* values, size_t n, int bits, T* scratch);

template <class Isa, class Narrow, class T>
uint64_t SplitTotalAs(T* values, size_t n, int bits, T* scratch) {
  auto* narrow = reinterpret_cast<Narrow*>(scratch);
  Truncate(values, n, narrow);
  return SplitTotalOf<Isa>(narrow, n, bits, reinterpret_cast<Narrow*>(values));
}

template <class Isa, class T>
uint64_t SplitTotalOf(T* values, size_t n, int bits, T* scratch) {
  uint64_t total = 0;
  for (; bits > 1 && n > 0; --bits) {
    // The bits that are used up need not be moved.
    if constexpr (sizeof(T) > 1) {
      if (bits <= 8)
        return total + SplitTotalAs<Isa, uint8_t>(values, n, bits, scratch);
    }
    if constexpr (sizeof(T) > 2) {
      if (bits <= 16)
        return total + SplitTotalAs<Isa, uint16_t>(values, n, bits, scratch);
    }
    const size_t zeros = Split<Isa, true>(values, n, bits - 1, scratch, total);
    const size_t ones = n - zeros;
    if (n * sizeof(T) > kCachedBytes) {
      total += SplitTotalOf<Isa>(values, zeros, bits - 1, scratch + ones);
      return total + SplitTotalOf<Isa>(scratch, ones, bits - 1, values);
    }
    __builtin_memcpy(values + zeros, scratch, ones * sizeof(T));
  }
  if (bits == 1) Split<Isa, false>(values, n, 0, scratch, total);
  return total;
}

// The total over the lowest `bits` bits of n values. Both arrays are overwritten, and
// need `kSlackBytes` after the n values.
template <class Isa>
uint64_t SplitTotal(void* values, size_t bytes, size_t n, int bits, void* scratch) {
  if (bytes == 2) {
    return SplitTotalOf<Isa>(static_cast<uint16_t*>(values), n, bits,
                             static_cast<uint16_t*>(scratch));
  }
  return SplitTotalOf<Isa>(static_cast<uint32_t*>(values), n, bits,
                           static_cast<uint32_t*>(scratch));
}

// Bit i says whether place i + 1 repeats place i in both arrays, for i < count ≤ 64.
template <class T>
[[gnu::always_inline]] inline uint64_t Repeats(const T* x, const T* y, size_t count) {
  uint8_t flags[64] = {};
  for (size_t i = 0; i < count; ++i)
    flags[i] = ((x[i] ^ x[i + 1]) | (y[i] ^ y[i + 1])) == 0;
  uint64_t mask = 0;
  for (size_t i = 0; i < 64; i += 8) {
    // The product gathers the low bits of eight bytes in its top byte.
    mask |= Load<uint64_t>(flags + i) * 0x0102040810204080 >> 56 << i;
  }
  return mask;
}

template <class T>
uint64_t JointTiesOf(const T* x, const T* y, size_t n) {
  uint64_t pairs = 0;
  uint64_t run = 0;  // the repeats just before this mask
  for (size_t first = 0; first + 1 < n; first += 64) {
    uint64_t mask = first + 64 < n ? Repeats(x + first, y + first, 64)
                                   : Repeats(x + first, y + first, n - 1 - first);
    if (~mask == 0) {
      pairs += 64 * run + 64 * 65 / 2;
      run += 64;
      continue;
    }
    pairs += run * __builtin_ctzll(~mask);
    run = __builtin_clzll(~mask);
    // Round k counts the equal pairs that stand k places apart.
    for (; mask != 0; mask &= mask >> 1) pairs += __builtin_popcountll(mask);
  }
  return pairs;
}

// The pairs of places that are equal in both arrays, given that those stand together.
inline uint64_t JointTies(const void* x, const void* y, size_t bytes, size_t n) {
  if (bytes == 2) {
    return JointTiesOf(static_cast<const uint16_t*>(x), static_cast<const uint16_t*>(y),
                       n);
  }
  return JointTiesOf(static_cast<const uint32_t*>(x), static_cast<const uint32_t*>(y),
                     n);
}

}  // namespace
}  // namespace jaxperm
