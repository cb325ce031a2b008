// Pair counts with one bit for each pair of items, in O(n²) with a small constant.
//
// Two samples disagree on a pair where their bits differ, so a count is an XOR and a
// population count. Each lane holds one sample, so nothing is summed across a vector.
#pragma once

#include "simd/vector.h"

namespace jaxperm {
namespace {

// Packs some of the pairs (0, 1), (0, 2), ..., (1, 2), ... of `keys[item][lane]`.
// Adds each lane's untied pairs to `untied`, and returns whether any pair was tied.
template <class Isa>
bool Pack(const int32_t* keys, size_t n, size_t first_pair, size_t pairs, PairBits bits,
          int32_t* untied) {
  using Words = typename Isa::Words;
  using Keys = typename Isa::Keys;
  size_t i = 0;
  size_t j = first_pair + 1;
  for (; j >= n; ++i) j -= n - i - 2;

  Words count{};
  for (size_t word = 0; 32 * word < pairs; ++word) {
    Words rising{};
    Words falling{};
    Words bit = Words{} + 1;
    for (auto left = Min<size_t>(pairs - 32 * word, 32); left > 0;) {
      const size_t run = Min(left, n - j);
      const auto own = Load<Keys>(keys + i * Isa::kLanes);
#pragma GCC unroll 4
      for (const size_t stop = j + run; j < stop; ++j) {
        const auto other = Load<Keys>(keys + j * Isa::kLanes);
        rising = Isa::Mark(rising, own, other, bit);
        falling = Isa::Mark(falling, other, own, bit);
        bit += bit;
      }
      left -= run;
      if (j == n) j = ++i + 1;
    }
    Store(bits.rising + word * Isa::kLanes, rising);
    Store(bits.untied + word * Isa::kLanes, rising | falling);
    count += Isa::FinishCount(Isa::PartialCount(rising | falling));
  }

  bool tied = false;
  for (size_t lane = 0; lane < Isa::kLanes; ++lane) {
    untied[lane] += int32_t(count[lane]);
    tied |= count[lane] != pairs;
  }
  return tied;
}

// Adds 2^kDepth words into `planes`, which hold the bits of weight 1, 2, 4 and 8 of a
// counter for each bit. Returns the carries of weight 2^kDepth.
template <class Isa, int kDepth, class WordAt>
[[gnu::always_inline]] inline typename Isa::Words AddWords(typename Isa::Words* planes,
                                                           WordAt word_at,
                                                           size_t first) {
  if constexpr (kDepth == 0) {
    return word_at(first);
  } else {
    const auto a = AddWords<Isa, kDepth - 1>(planes, word_at, first);
    const auto b =
        AddWords<Isa, kDepth - 1>(planes, word_at, first + (1 << (kDepth - 1)));
    return Isa::FullAdd(planes[kDepth - 1], a, b);
  }
}

// Adds to each lane of `totals` the set bits of up to `kMaxWords` words.
template <class Isa, class WordAt>
[[gnu::always_inline]] inline void CountBits(size_t words, WordAt word_at,
                                             int32_t* totals) {
  using Words = typename Isa::Words;
  auto total = Load<Words>(totals);
  Words partial{};
  size_t word = 0;
  if constexpr (Isa::kAdderTree) {
    if (words >= 16) {
      // Harley and Seal's method: full adders leave one population count in sixteen.
      Words planes[4] = {};
      for (; word + 16 <= words; word += 16) {
        partial += Isa::PartialCount(AddWords<Isa, 4>(planes, word_at, word));
      }
      total += Isa::FinishCount(partial) << 4;
      partial = Isa::PartialCount(planes[0]) + (Isa::PartialCount(planes[1]) << 1) +
                (Isa::PartialCount(planes[2]) << 2) +
                (Isa::PartialCount(planes[3]) << 3);
    }
  } else {
    for (; word + 16 <= words; word += 16) {
      Words some{};
#pragma GCC unroll 16
      for (size_t k = 0; k < 16; ++k) some += Isa::PartialCount(word_at(word + k));
      total += Isa::FinishCount(some);
    }
  }
  for (; word < words; ++word) partial += Isa::PartialCount(word_at(word));
  Store(totals, total + Isa::FinishCount(partial));
}

// Compares each of x's first `rows` lanes with every lane of y, and adds to counts that
// are `[row][lane]`. Unless `tied`, the caller knows that all pairs are untied.
template <class Isa>
void CompareAll(PairBits x, size_t rows, PairBits y, size_t words, bool tied,
                int32_t* discordant, int32_t* untied) {
  using Words = typename Isa::Words;
  for (size_t row = 0; row < rows; ++row) {
    const auto differ = [&](size_t word) {
      const size_t at = word * Isa::kLanes;
      return x.rising[at + row] ^ Load<Words>(y.rising + at);
    };
    const auto ordered = [&](size_t word) {
      const size_t at = word * Isa::kLanes;
      return x.untied[at + row] & Load<Words>(y.untied + at);
    };
    const auto opposite = [&](size_t word) { return differ(word) & ordered(word); };
    if (tied) {
      CountBits<Isa>(words, ordered, untied + row * Isa::kLanes);
      CountBits<Isa>(words, opposite, discordant + row * Isa::kLanes);
    } else {
      CountBits<Isa>(words, differ, discordant + row * Isa::kLanes);
    }
  }
}

}  // namespace
}  // namespace jaxperm
