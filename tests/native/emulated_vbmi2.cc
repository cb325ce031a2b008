// simd/avx512vbmi2.h on any CPU with AVX-512, with loops for its three newer
// instructions.
#include "kernels/all.h"
#include "simd/avx512.h"

namespace jaxperm {
namespace {

template <class T>
__m512i CompressInALoop(__m512i rest, uint64_t mask, __m512i values) {
  auto result = Vector<T, 64>(rest);
  size_t count = 0;
  for (size_t lane = 0; lane < 64 / sizeof(T); ++lane) {
    if ((mask >> lane & 1) != 0) result[count++] = Vector<T, 64>(values)[lane];
  }
  return __m512i(result);
}

__m512i PopulationCount(__m512i values) {
  auto words = Vector<uint32_t, 64>(values);
  for (size_t lane = 0; lane < 16; ++lane)
    words[lane] = __builtin_popcount(words[lane]);
  return __m512i(words);
}

}  // namespace
}  // namespace jaxperm

#define _mm512_mask_compress_epi8 CompressInALoop<uint8_t>
#define _mm512_mask_compress_epi16 CompressInALoop<uint16_t>
#define _mm512_popcnt_epi32 PopulationCount
#include "simd/avx512vbmi2.h"

namespace jaxperm {

extern const Backend kEmulatedVbmi2 =
    MakeBackend<Avx512Vbmi2>("avx512vbmi2, emulated", 1, 1, 1);

}  // namespace jaxperm
