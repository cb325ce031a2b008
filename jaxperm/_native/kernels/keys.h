// From raw values to unsigned keys in the same order.
#pragma once

#include "simd/vector.h"

namespace jaxperm {
namespace {

template <class Key>
constexpr Key kSign = Key{1} << (8 * sizeof(Key) - 1);
template <class Key>
constexpr auto kInfinity = Key(sizeof(Key) == 4 ? 0x7f800000 : 0x7ff0000000000000);

// Strict bounds on the bits of the magnitudes of floats, leaving out zero and NaN.
template <class Key>
Bounds<Key> BoundMagnitudes(const char* floats, size_t n) {
  // The high words are enough, and AVX2 has no minimum of 64 bits.
  constexpr int kLowBits = 8 * sizeof(Key) - 32;
  uint32_t below = UINT32_MAX;
  uint32_t most = 0;
  for (size_t i = 0; i < n; ++i) {
    const Key magnitude = Load<Key>(floats + i * sizeof(Key)) & ~kSign<Key>;
    const auto high = uint32_t(magnitude >> kLowBits) |
                      uint32_t(kLowBits > 0 && uint32_t(magnitude) != 0);
    below = Min(below, high - 1);
    most = Max(most, high & -uint32_t(high <= uint32_t(kInfinity<Key> >> kLowBits)));
  }
  return {Key{Min(below, most)} << kLowBits, Key{most + 1} << kLowBits};
}

// Returns the number of NaN. Those tie after everything else, and -0.0 ties with 0.0.
// Keys of different samples cannot be compared.
template <class Key>
size_t ReadKeys(const void* values, size_t n, Kind kind, bool descending,
                Key* __restrict keys) {
  using Signed = decltype(AsSigned(Key{}));
  const auto* bytes = static_cast<const char*>(values);
  const Key flip =
      (descending ? ~Key{0} : 0) ^ (kind == Kind::kUnsigned ? 0 : kSign<Key>);
  if (kind != Kind::kFloat) {
    for (size_t i = 0; i < n; ++i) keys[i] = Load<Key>(bytes + i * sizeof(Key)) ^ flip;
    return 0;
  }
  // Sorting goes by leading bits, which unused exponents would waste.
  const Bounds<Key> used = BoundMagnitudes<Key>(bytes, n);
  const Key last = kSign<Key> + used.most - used.least;
  Key missing = 0;
  for (size_t i = 0; i < n; ++i) {
    const Key bits = Load<Key>(bytes + i * sizeof(Key));
    const auto magnitude = Signed(bits & ~kSign<Key>);
    const Key size = Max(magnitude - Signed(used.least), Signed{0});
    const Key negative = -Key(Signed(bits) < 0);
    const Key nan = -Key(magnitude > Signed(kInfinity<Key>));
    keys[i] = ((((size ^ negative) - negative) ^ flip) & ~nan) | (last & nan);
    missing -= nan;
  }
  return missing;
}

template <class Key>
Bounds<Key> BoundKeys(const Key* keys, size_t n) {
  Key least = keys[0];
  Key most = least;
  for (size_t i = 0; i < n; ++i) {
    least = Min(least, keys[i]);
    most = Max(most, keys[i]);
  }
  return {least, most};
}

}  // namespace
}  // namespace jaxperm
