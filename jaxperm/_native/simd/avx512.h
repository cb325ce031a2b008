// The vector operations in AVX-512 (F, BW, DQ and VL). simd/plain.h says what each
// does.
#pragma once

#include "simd/avx2.h"

namespace jaxperm {
namespace {

struct Avx512 : Vectors<64> {
  static Words Mark(Words word, Keys a, Keys b, Words bit) {
    const __mmask16 less = _mm512_cmplt_epi32_mask(__m512i(a), __m512i(b));
    return Words(
        _mm512_mask_or_epi32(__m512i(word), less, __m512i(word), __m512i(bit)));
  }

  static Words FullAdd(Words& low, Words a, Words b) {
    // Truth tables. The carry is taken from the new sum, which spares a copy.
    constexpr int kParity = 0x96;
    constexpr int kCarryFromSum = 0xd4;
    low =
        Words(_mm512_ternarylogic_epi32(__m512i(low), __m512i(a), __m512i(b), kParity));
    return Words(
        _mm512_ternarylogic_epi32(__m512i(a), __m512i(b), __m512i(low), kCarryFromSum));
  }

  static Words PartialCount(Words word) {
    const __m512i table = _mm512_maskz_broadcast_i32x4(0xffff, BitsInNibble());
    return Words(_mm512_shuffle_epi8(table, __m512i(word & 0x0f0f0f0f))) +
           Words(_mm512_shuffle_epi8(table, __m512i(word >> 4 & 0x0f0f0f0f)));
  }

  static Words FinishCount(Words partial) {
    const __m512i halves = _mm512_maddubs_epi16(__m512i(partial), _mm512_set1_epi8(1));
    return Words(_mm512_madd_epi16(halves, _mm512_set1_epi16(1)));
  }

  // Only 32-bit values can be compressed here, and shuffles split narrow ones as fast.
  template <class T>
  using Splitter = Avx2::Splitter<T>;
};

}  // namespace
}  // namespace jaxperm
