// The two AVX-512 instruction sets on any CPU with AVX2, with a loop for each
// instruction.
#include "kernels/all.h"
#include "simd/avx2.h"

namespace jaxperm {
namespace {

using Mask = uint64_t;

template <class T>
T At(__m512i values, size_t lane) {
  return Vector<T, 64>(values)[lane];
}

template <class T, class Lane>
__m512i Each(Lane lane) {
  Vector<T, 64> result{};
  for (size_t k = 0; k < 64 / sizeof(T); ++k) result[k] = T(lane(k));
  return __m512i(result);
}

template <class T, class Lane>
Mask Where(Lane lane) {
  Mask mask = 0;
  for (size_t k = 0; k < 64 / sizeof(T); ++k) mask |= Mask{lane(k)} << k;
  return mask;
}

template <class T, class Lane>
__m512i Masked(__m512i rest, Mask mask, Lane lane) {
  return Each<T>([&](size_t k) { return mask >> k & 1 ? T(lane(k)) : At<T>(rest, k); });
}

template <class T>
Mask NoCommonBit(__m512i a, __m512i b) {
  return Where<T>([&](size_t k) { return At<T>(a & b, k) == 0; });
}

template <class T>
__m512i MaskedAdd(__m512i rest, Mask mask, __m512i a, __m512i b) {
  return Masked<T>(rest, mask, [&](size_t k) { return At<T>(a, k) + At<T>(b, k); });
}

template <class T>
__m512i CompressLanes(__m512i rest, Mask mask, __m512i values) {
  auto result = Vector<T, 64>(rest);
  for (size_t k = 0, count = 0; k < 64 / sizeof(T); ++k) {
    if (mask >> k & 1) result[count++] = At<T>(values, k);
  }
  return __m512i(result);
}

__m512i ByTruthTable(__m512i a, __m512i b, __m512i c, int table) {
  __m512i result{};
  for (int row = 0; row < 8; ++row) {
    if (table >> row & 1) {
      result |= (row & 4 ? a : ~a) & (row & 2 ? b : ~b) & (row & 1 ? c : ~c);
    }
  }
  return result;
}

// For the instructions that do to each half what their AVX2 form does.
template <class Half>
__m512i ByHalves(__m512i a, __m512i b, Half half) {
  const auto of = [](const __m512i& whole, size_t k) {
    return Load<__m256i>(reinterpret_cast<const char*>(&whole) + 32 * k);
  };
  const __m256i halves[] = {half(of(a, 0), of(b, 0)), half(of(a, 1), of(b, 1))};
  return Load<__m512i>(halves);
}

}  // namespace
}  // namespace jaxperm

#define BY_HALVES(name, a, b) \
  ByHalves(a, b, [](__m256i x, __m256i y) { return _mm256_##name(x, y); })
#define _mm512_shuffle_epi8(a, b) BY_HALVES(shuffle_epi8, a, b)
#define _mm512_maddubs_epi16(a, b) BY_HALVES(maddubs_epi16, a, b)
#define _mm512_madd_epi16(a, b) BY_HALVES(madd_epi16, a, b)
#define _mm512_sad_epu8(a, b) BY_HALVES(sad_epu8, a, b)
#define _mm512_set1_epi8(value) Each<int8_t>([](size_t) { return value; })
#define _mm512_set1_epi16(value) Each<int16_t>([](size_t) { return value; })
#define _mm512_maskz_broadcast_i32x4(mask, a) \
  Masked<int32_t>(__m512i{}, mask, [](size_t k) { return __v4si(a)[k % 4]; })
#define _mm512_maskz_mov_epi8(mask, a) MaskedAdd<uint8_t>(__m512i{}, mask, a, __m512i{})
#define _mm512_mask_or_epi32(rest, mask, a, b) \
  MaskedAdd<uint32_t>(rest, mask, (a) | (b), __m512i{})
#define _mm512_popcnt_epi32(a) \
  Each<uint32_t>([&](size_t k) { return __builtin_popcount(At<uint32_t>(a, k)); })
#define _mm512_testn_epi8_mask NoCommonBit<uint8_t>
#define _mm512_testn_epi16_mask NoCommonBit<uint16_t>
#define _mm512_testn_epi32_mask NoCommonBit<uint32_t>
#define _mm512_mask_add_epi16 MaskedAdd<uint16_t>
#define _mm512_mask_add_epi32 MaskedAdd<uint32_t>
#define _mm512_mask_compress_epi8 CompressLanes<uint8_t>
#define _mm512_mask_compress_epi16 CompressLanes<uint16_t>
#define _mm512_mask_compress_epi32 CompressLanes<uint32_t>
// Some compilers define these two as macros.
#undef _mm512_ternarylogic_epi32
#undef _mm512_cmplt_epi32_mask
#define _mm512_ternarylogic_epi32 ByTruthTable
#define _mm512_cmplt_epi32_mask(a, b) \
  Where<int32_t>([&](size_t k) { return At<int32_t>(a, k) < At<int32_t>(b, k); })
#include "simd/avx512vbmi2.h"

namespace jaxperm {

extern const Backend kEmulatedAvx512 =
    MakeBackend<Avx512>("avx512, emulated", 1, 1, 1, 1);
extern const Backend kEmulatedVbmi2 =
    MakeBackend<Avx512Vbmi2>("avx512vbmi2, emulated", 1, 1, 1, 1);

}  // namespace jaxperm
