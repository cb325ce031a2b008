// The vector operations in AVX2. simd/plain.h says what each does.
#pragma once

#include <immintrin.h>

#include "simd/shuffles.h"

namespace jaxperm {
namespace {

inline __m128i BitsInNibble() {
  return _mm_setr_epi8(0, 1, 1, 2, 1, 2, 2, 3, 1, 2, 2, 3, 2, 3, 3, 4);
}

struct Avx2 : Vectors<32> {
  static Words PartialCount(Words word) {
    const __m256i table = _mm256_broadcastsi128_si256(BitsInNibble());
    return Words(_mm256_shuffle_epi8(table, __m256i(word & 0x0f0f0f0f))) +
           Words(_mm256_shuffle_epi8(table, __m256i(word >> 4 & 0x0f0f0f0f)));
  }

  static Words FinishCount(Words partial) {
    const __m256i halves = _mm256_maddubs_epi16(__m256i(partial), _mm256_set1_epi8(1));
    return Words(_mm256_madd_epi16(halves, _mm256_set1_epi16(1)));
  }

  template <class T>
  class Splitter {
   public:
    static constexpr size_t kStep = 32;

    explicit Splitter(int bit)
        : to_sign_(_mm256_set1_epi32(8 * int{sizeof(T)} - 1 - bit)) {}

    Tested Test(const T* source) {
      const __m256i signs = SignBytes(source);
      const __m256i lanes = _mm256_setr_epi64x(0x0706050403020100, 0x0f0e0d0c0b0a0908,
                                               0x1716151413121110, 0x1f1e1d1c1b1a1918);
      const __m256i is_one = _mm256_cmpgt_epi8(__m256i{}, signs);
      lane_totals_ += _mm256_sad_epu8(_mm256_andnot_si256(is_one, lanes), __m256i{});
      const uint64_t mask = uint32_t(_mm256_movemask_epi8(signs));
      return {mask, kStep - __builtin_popcountll(mask)};
    }

    static void Move(const T* source, uint64_t masks, T* zeros, T* ones) {
#pragma GCC unroll 4
      for (size_t first = 0; first < kStep; first += 8) {
        const size_t mask = masks >> first & 255;
        SplitEight(source + first, mask, zeros + first, ones);
        zeros -= __builtin_popcountll(mask);
        ones += __builtin_popcountll(mask);
      }
    }

    uint64_t TakeLaneTotal() {
      const __m256i totals = Take(lane_totals_);
      return totals[0] + totals[1] + totals[2] + totals[3];
    }

   private:
    // A byte for each of 32 values, whose sign is the value's bit.
    [[nodiscard]] __m256i SignBytes(const T* source) const {
      const auto part = [&](size_t first) {
        return _mm256_sllv_epi32(Load<__m256i>(source + first), to_sign_);
      };
      // Packing keeps signs, but works within each half of a vector.
      if constexpr (sizeof(T) == 1) {
        return part(0);
      } else if constexpr (sizeof(T) == 2) {
        return _mm256_permute4x64_epi64(_mm256_packs_epi16(part(0), part(16)), 0xd8);
      } else {
        const __m256i bytes =
            _mm256_packs_epi16(_mm256_packs_epi32(part(0), part(8)),
                               _mm256_packs_epi32(part(16), part(24)));
        return _mm256_permutevar8x32_epi32(bytes,
                                           _mm256_setr_epi32(0, 4, 1, 5, 2, 6, 3, 7));
      }
    }

    static void SplitEight(const T* source, size_t mask, T* zeros, T* ones) {
      const uint8_t* places = kShuffles<8, 1>.bytes[mask];
      if constexpr (sizeof(T) == 1) {
        const __m128i both =
            _mm_shuffle_epi8(_mm_loadu_si64(source), Load<__m128i>(places));
        _mm_storeu_si64(zeros, both);
        Store(ones, __m128d(both)[1]);
      } else if constexpr (sizeof(T) == 2) {
        const __m256i both =
            _mm256_shuffle_epi8(_mm256_broadcastsi128_si256(Load<__m128i>(source)),
                                Load<__m256i>(kShuffles<8, 2>.bytes[mask]));
        Store(zeros, _mm256_castsi256_si128(both));
        Store(ones, _mm256_extracti128_si256(both, 1));
      } else {
        const auto values = Load<__m256i>(source);
        const auto pick = [&](const uint8_t* lanes) {
          return _mm256_permutevar8x32_epi32(
              values, _mm256_cvtepu8_epi32(_mm_loadu_si64(lanes)));
        };
        Store(zeros, pick(places));
        Store(ones, pick(places + 8));
      }
    }

    __m256i to_sign_;
    __m256i lane_totals_{};
  };
};

}  // namespace
}  // namespace jaxperm
