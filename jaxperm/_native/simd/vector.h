// What every instruction set starts from: vectors with the compiler's own operators.
//
// An instruction set is a struct with these members, which simd/plain.h spells out:
//
//   kBytes, Words, Keys, Reals      its width, and vectors of that width
//   kAdderTree                      whether full adders beat counting every word
//   Mark, FullAdd                   for building and adding words of bits
//   PartialCount, FinishCount       a population count in two steps
//   Splitter<T>                     the stable split of one vector
//
// All of it has internal linkage, so that code for one set never stands in for another.
#pragma once

#include "core/backend.h"

namespace jaxperm {
namespace {

template <class T, size_t kBytes>
struct VectorOf {
  using Type [[gnu::vector_size(kBytes)]] = T;
};

template <class T, size_t kBytes>
using Vector = typename VectorOf<T, kBytes>::Type;

template <class V>
V Load(const void* source) {
  V value;
  __builtin_memcpy(&value, source, sizeof(V));
  return value;
}

template <class V>
void Store(void* target, V value) {
  __builtin_memcpy(target, &value, sizeof(V));
}

template <class T>
constexpr T Min(T a, T b) {
  return b < a ? b : a;
}

template <class T>
constexpr T Max(T a, T b) {
  return a < b ? b : a;
}

// Leaves zero in its place.
template <class T>
T Take(T& value) {
  const T taken = value;
  value = T{};
  return taken;
}

constexpr int32_t AsSigned(uint32_t value) { return int32_t(value); }
constexpr int64_t AsSigned(uint64_t value) { return int64_t(value); }

// Batcher's odd-even merge sort, which has the fewest comparisons for eight.
constexpr int kSortEight[19][2] = {
    {0, 1}, {2, 3}, {4, 5}, {6, 7}, {0, 2}, {1, 3}, {4, 6}, {5, 7}, {1, 2}, {5, 6},
    {0, 4}, {1, 5}, {2, 6}, {3, 7}, {2, 4}, {3, 5}, {1, 2}, {3, 4}, {5, 6}};

// What a `Splitter` finds in one step's values.
struct Tested {
  uint64_t mask;  // the lanes whose bit is set
  size_t zeros;   // the number of the others
};

template <size_t kWidth>
struct Vectors {
  static constexpr size_t kBytes = kWidth;
  static constexpr size_t kLanes = kWidth / 4;
  static constexpr bool kAdderTree = true;
  using Words = Vector<uint32_t, kWidth>;
  using Keys = Vector<int32_t, kWidth>;
  using Reals = Vector<double, kWidth>;

  // Sets `bit` in the lanes of `word` where a < b.
  static Words Mark(Words word, Keys a, Keys b, Words bit) {
    return word | (Words(a < b) & bit);
  }

  // Adds the bits of a and b to those of `low`, and returns the carries.
  static Words FullAdd(Words& low, Words a, Words b) {
    const Words half = a ^ b;
    const Words carry = (a & b) | (half & low);
    low ^= half;
    return carry;
  }
};

}  // namespace
}  // namespace jaxperm
