// The vector operations in NEON. simd/plain.h says what each does.
#pragma once

#include <arm_neon.h>

#include "simd/shuffles.h"

namespace jaxperm {
namespace {

struct Neon : Vectors<16> {
  static constexpr bool kAdderTree = false;

  static Words PartialCount(Words word) { return Words(vcntq_u8(uint8x16_t(word))); }

  static Words FinishCount(Words partial) {
    return Words(vpaddlq_u16(vpaddlq_u8(uint8x16_t(partial))));
  }

  template <class T>
  class Splitter {
   public:
    static constexpr size_t kStep = sizeof(T) == 4 ? 4 : 8;

    explicit Splitter(int bit) : bit_(T(1U << bit)) {}

    Tested Test(const T* source) {
      const uint16x8_t is_one = HasBit(source);
      zeros_by_lane_ -= ~is_one;
      // One sum across the lanes gives the mask, and above it the number of ones.
      const uint16x8_t weights = {257, 258, 260, 264, 272, 288, 320, 384};
      const size_t summary = vaddvq_u16(is_one & weights);
      return {summary & 255, kStep - (summary >> 8)};
    }

    static void Move(const T* source, uint64_t mask, T* zeros, T* ones) {
      const uint8_t* places = kShuffles<kStep, sizeof(T)>.bytes[mask];
      if constexpr (sizeof(T) == 1) {
        const uint8x8_t values = vld1_u8(source);
        Store(zeros, vtbl1_u8(values, vld1_u8(places)));
        Store(ones, vtbl1_u8(values, vld1_u8(places + 8)));
      } else {
        const auto values = Load<uint8x16_t>(source);
        Store(zeros, vqtbl1q_u8(values, vld1q_u8(places)));
        Store(ones, vqtbl1q_u8(values, vld1q_u8(places + 16)));
      }
    }

    uint64_t TakeLaneTotal() {
      const uint16x8_t lanes = {0, 1, 2, 3, 4, 5, 6, 7};
      return vaddlvq_u16(Take(zeros_by_lane_) *
                         (lanes & vcltq_u16(lanes, vdupq_n_u16(kStep))));
    }

   private:
    // All ones in the lane of each value that has the bit.
    [[nodiscard]] uint16x8_t HasBit(const T* source) const {
      if constexpr (sizeof(T) == 1) {
        return vtstq_u16(vmovl_u8(vld1_u8(source)), vdupq_n_u16(bit_));
      } else if constexpr (sizeof(T) == 2) {
        return vtstq_u16(vld1q_u16(source), vdupq_n_u16(bit_));
      } else {
        const uint32x4_t set = vtstq_u32(vld1q_u32(source), vdupq_n_u32(bit_));
        return vcombine_u16(vmovn_u32(set), vdup_n_u16(0));
      }
    }

    T bit_;
    uint16x8_t zeros_by_lane_{};
  };
};

}  // namespace
}  // namespace jaxperm
