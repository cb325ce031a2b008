// The vector operations without any instruction set.
#pragma once

#include "simd/vector.h"

namespace jaxperm {
namespace {

template <size_t kWidth>
struct Plain : Vectors<kWidth> {
  using Words = typename Vectors<kWidth>::Words;

  // The set bits, in a form of which up to 31 can be added: here, byte by byte.
  static Words PartialCount(Words word) {
    word -= (word >> 1) & 0x55555555;
    word = (word & 0x33333333) + ((word >> 2) & 0x33333333);
    return (word + (word >> 4)) & 0x0f0f0f0f;
  }

  // Each lane's total of such a sum.
  static Words FinishCount(Words partial) {
    partial = (partial & 0x00ff00ff) + ((partial >> 8) & 0x00ff00ff);
    return (partial & 0xffff) + (partial >> 16);
  }

  template <class T>
  class Splitter {
   public:
    static constexpr size_t kStep = kWidth / sizeof(T);

    explicit Splitter(int bit) : bit_(bit) {}

    // Tests the bit in `kStep` values.
    Tested Test(const T* source) {
      Tested tested{0, kStep};
#pragma GCC unroll 16
      for (size_t lane = 0; lane < kStep; ++lane) {
        const uint64_t is_one = source[lane] >> bit_ & 1;
        tested.mask |= is_one << lane;
        tested.zeros -= is_one;
        lane_total_ += lane * (1 - is_one);
      }
      return tested;
    }

    // Writes the values of a test to `zeros`, which is not past `source`, and to
    // `ones`. Up to `kStep` values may be overwritten at each.
    static void Move(const T* source, uint64_t mask, T* zeros, T* ones) {
      const auto values = Load<Vector<T, kWidth>>(source);
#pragma GCC unroll 16
      for (size_t lane = 0; lane < kStep; ++lane, mask >>= 1) {
        *zeros = *ones = values[lane];
        ones += mask & 1;
        zeros += ~mask & 1;
      }
    }

    // The sum of the lanes in which zeros stood, over at most 256 tests since the last
    // call.
    uint64_t TakeLaneTotal() { return Take(lane_total_); }

   private:
    int bit_;
    uint64_t lane_total_ = 0;
  };
};

}  // namespace
}  // namespace jaxperm
