// Tables that split a few values by one byte shuffle, for want of a compress
// instruction.
#pragma once

#include "simd/vector.h"

namespace jaxperm {
namespace {

// Indexed by a mask that has a bit set for each value that goes to the ones.
template <size_t kValues, size_t kValueBytes>
struct Shuffles {
  static constexpr size_t kMasks = size_t{1} << kValues;

  // The bytes of the zeros, and then, from the middle on, those of the ones.
  alignas(64) uint8_t bytes[kMasks][2 * kValues * kValueBytes] = {};

  constexpr Shuffles() {
    for (size_t mask = 0; mask < kMasks; ++mask) {
      size_t next[2] = {0, kValues * kValueBytes};
      for (size_t lane = 0; lane < kValues; ++lane) {
        const size_t side = mask >> lane & 1;
        for (size_t byte = 0; byte < kValueBytes; ++byte) {
          bytes[mask][next[side]++] = uint8_t(lane * kValueBytes + byte);
        }
      }
    }
  }
};

template <size_t kValues, size_t kValueBytes>
constexpr Shuffles<kValues, kValueBytes> kShuffles{};

}  // namespace
}  // namespace jaxperm
