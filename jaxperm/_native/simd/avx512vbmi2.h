// AVX-512 with VBMI2 and VPOPCNTDQ. simd/plain.h says what each operation does.
#pragma once

#include "simd/avx512.h"

namespace jaxperm {
namespace {

struct Avx512Vbmi2 : Avx512 {
  static constexpr bool kAdderTree = false;

  static Words PartialCount(Words word) {
    return Words(_mm512_popcnt_epi32(__m512i(word)));
  }

  static Words FinishCount(Words partial) { return partial; }

  template <class T>
  class Splitter {
   public:
    static constexpr size_t kStep = kBytes / sizeof(T);

    explicit Splitter(int bit) : bit_(__m512i((Values{} + 1) << bit)) {
      for (size_t lane = 0; lane < kStep; ++lane) lanes_[lane] = T(lane);
    }

    Tested Test(const T* source) {
      const auto values = Load<__m512i>(source);
      const auto lanes = __m512i(lanes_);
      uint64_t clear = 0;
      if constexpr (sizeof(T) == 1) {
        clear = _mm512_testn_epi8_mask(values, bit_);
        totals_ += _mm512_sad_epu8(_mm512_maskz_mov_epi8(clear, lanes), __m512i{});
      } else if constexpr (sizeof(T) == 2) {
        clear = _mm512_testn_epi16_mask(values, bit_);
        totals_ = _mm512_mask_add_epi16(totals_, __mmask32(clear), totals_, lanes);
      } else {
        clear = _mm512_testn_epi32_mask(values, bit_);
        totals_ = _mm512_mask_add_epi32(totals_, __mmask16(clear), totals_, lanes);
      }
      return {~clear, size_t(__builtin_popcountll(clear))};
    }

    static void Move(const T* source, uint64_t mask, T* zeros, T* ones) {
      const auto values = Load<__m512i>(source);
      Store(zeros, Compress(values, ~mask));
      Store(ones, Compress(values, mask));
    }

    uint64_t TakeLaneTotal() {
      auto totals = Words(Take(totals_));
      if constexpr (sizeof(T) == 2) totals = (totals & 0xffff) + (totals >> 16);
      uint32_t total = 0;
      for (size_t lane = 0; lane < kLanes; ++lane) total += totals[lane];
      return total;
    }

   private:
    using Values = Vector<T, kBytes>;

    // Compressing straight to memory, or with zeroing, is slow on AMD's Zen 4.
    static __m512i Compress(__m512i values, uint64_t mask) {
      if constexpr (sizeof(T) == 1)
        return _mm512_mask_compress_epi8(values, mask, values);
      if constexpr (sizeof(T) == 2) {
        return _mm512_mask_compress_epi16(values, __mmask32(mask), values);
      }
      return _mm512_mask_compress_epi32(values, __mmask16(mask), values);
    }

    __m512i bit_;
    Values lanes_{};
    __m512i totals_{};
  };
};

}  // namespace
}  // namespace jaxperm
