// Counting inversions by a bitonic merge sort, with a sample in each 16-bit lane.
//
// The network needs only the minimum and the maximum of whole vectors. In a merge, the
// low bit of each key marks the right half. Each inversion between the halves moves one
// mark one place forward, so the places of the marks afterwards give the count.
#pragma once

#include "simd/vector.h"

namespace jaxperm {
namespace {

template <class Isa>
class Merges {
 public:
  static void Count(const LaneList& list, LaneTable table, int16_t* room,
                    LaneTally* tally) {
    Totals discordant;
    Totals joint;
    Totals tied;
    if (!list.is_one_group) {
      auto* keys = reinterpret_cast<Keys*>(room);
      Gather(list, reinterpret_cast<const Keys*>(table.keys), keys, joint);
      CompareWithin(list, keys, discordant, joint);
      SortAll(keys, list.n, discordant);
      if (!list.is_whole) AddEqualPairs(keys, list.n, tied);
    }
    discordant.Write(tally->discordant);
    joint.Write(tally->joint_ties);
    tied.Write(tally->tied);
    for (size_t lane = 0; lane < kLanes; ++lane) tally->leads[lane] = 0;
    if (list.is_whole) return;
    AddLeads(list.items, list.above, table.leads, 1, tally->leads);
    AddLeads(list.items + list.above, list.n - list.above, table.leads, -1,
             tally->leads);
  }

 private:
  using Keys = Vector<int16_t, Isa::kBytes>;
  using Counts = Vector<uint16_t, Isa::kBytes>;
  using Words = typename Isa::Words;
  static constexpr size_t kLanes = Isa::kBytes / 2;
  // The inversions among 2^this keys fit a lane.
  static constexpr int kShort = 8;

  // A count of 32 bits for each lane, which may wrap on its way.
  struct Totals {
    Words even{};
    Words odd{};

    void Add(Counts counts, uint32_t factor = 1) {
      even += (Words(counts) & 0xffff) * factor;
      odd += (Words(counts) >> 16) * factor;
    }
    void Write(uint32_t* out) const {
      for (size_t k = 0; k < kLanes / 2; ++k) {
        out[2 * k] = even[k];
        out[2 * k + 1] = odd[k];
      }
    }
  };

  template <size_t kCount, class Run>
  [[gnu::always_inline]] static void Each(Run run) {
#pragma GCC unroll 16
    for (size_t k = 0; k < kCount; ++k) run(k);
  }

  [[gnu::always_inline]] static void Order(Keys& a, Keys& b) {
    const Keys u = a;
    const Keys v = b;
    a = u < v ? u : v;
    b = u < v ? v : u;
  }

  // Sorts a bitonic sequence in registers.
  template <size_t kCount>
  [[gnu::always_inline]] static void Clean(Keys* v) {
    if constexpr (kCount > 1) {
      Each<kCount / 2>([&](size_t k) { Order(v[k], v[k + kCount / 2]); });
      Clean<kCount / 2>(v);
      Clean<kCount / 2>(v + kCount / 2);
    }
  }

  // The first `kSteps` steps of the merge of two rising halves of 2^kBits keys.
  template <int kBits, int kSteps>
  static void Fold(Keys* keys) {
    constexpr size_t kSize = size_t{1} << kBits;
    constexpr size_t kHalf = size_t{1} << (kSteps - 1);
    constexpr size_t kStride = kSize >> kSteps;
    for (size_t first = 0; first < kStride; ++first) {
      Keys* low = keys + first;
      Keys* high = keys + kSize / 2 + kStride - 1 - first;
      Keys v[2 * kHalf];
      Each<kHalf>([&](size_t k) { v[k] = low[k * kStride]; });
      Each<kHalf>([&](size_t k) { v[kHalf + k] = high[k * kStride]; });
      Each<kHalf>([&](size_t k) { Order(v[k], v[2 * kHalf - 1 - k]); });
      Clean<kHalf>(v);
      Clean<kHalf>(v + kHalf);
      Each<kHalf>([&](size_t k) { low[k * kStride] = v[k]; });
      Each<kHalf>([&](size_t k) { high[k * kStride] = v[kHalf + k]; });
    }
  }

  // All but the last three steps for the bitonic blocks of 2^kBits that cover n keys.
  template <int kBits>
  static void Halve(Keys* keys, size_t n) {
    if constexpr (kBits > 3) {
      constexpr size_t kStride = size_t{1} << (kBits - 3);
      for (size_t block = 0; block < n; block += 8 * kStride) {
        for (Keys* row = keys + block; row < keys + block + kStride; ++row) {
          Keys v[8];
          Each<8>([&](size_t k) { v[k] = row[k * kStride]; });
          Clean<8>(v);
          Each<8>([&](size_t k) { row[k * kStride] = v[k]; });
        }
        Halve<kBits - 3>(keys + block, Min(n - block, 8 * kStride));
      }
    }
  }

  // The marks among some keys, and the sum over those keys of the marks so far.
  struct Marks {
    Counts count{};
    Counts running{};
  };

  // The last three steps. Each key then gets the mark of the next merge.
  [[gnu::always_inline]] static Marks Finish(Keys* keys, size_t n, int16_t mark) {
    Marks marks;
    const Keys change = Keys{} + int16_t(1 - mark);
    for (Keys* row = keys; row < keys + n; row += 8) {
      Keys v[8];
      Each<8>([&](size_t k) { v[k] = row[k]; });
      Clean<8>(v);
      Each<8>([&](size_t k) {
        marks.count += Counts(v[k] & 1);
        marks.running += marks.count;
        row[k] = (v[k] | 1) - change;
      });
    }
    return marks;
  }

  // Sorts eight keys with Batcher's 19 comparisons, and gives their inversions.
  [[gnu::always_inline]] static Counts Leaf(Keys* keys, int16_t mark) {
    Keys v[8];
    Counts inversions[2] = {};
    Each<8>([&](size_t j) {
      v[j] = keys[j];
      Each<8>([&](size_t i) {
        if (i < j) inversions[i % 2] -= Counts(v[i] > v[j]);
      });
    });
#pragma GCC unroll 19
    for (const auto& pair : kSortEight) Order(v[pair[0]], v[pair[1]]);
    Each<8>([&](size_t k) { keys[k] = v[k] | mark; });
    return inversions[0] + inversions[1];
  }

  // Sorts n ≤ 2^kBits keys, a multiple of eight. Gives the inversions of a short list,
  // and adds those of a long one to `totals`.
  template <int kBits>
  static Counts Sort(Keys* keys, size_t n, int16_t mark, Totals& totals) {
    if constexpr (kBits == 3) {
      return Leaf(keys, mark);
    } else {
      constexpr size_t kHalf = size_t{1} << (kBits - 1);
      if (n <= kHalf) return Sort<kBits - 1>(keys, n, mark, totals);
      const Counts within = Sort<kBits - 1>(keys, kHalf, 0, totals) +
                            Sort<kBits - 1>(keys + kHalf, n - kHalf, 1, totals);
      constexpr int kSteps = (kBits - 1) % 3 + 1;
      Fold<kBits, kSteps>(keys);
      // With no inversion, the marks would all stand last.
      const auto least = uint32_t((n - kHalf) * (n - kHalf + 1) / 2);
      if constexpr (kBits <= kShort) {
        Halve<kBits - kSteps>(keys, n);
        return within + Finish(keys, n, mark).running - uint16_t(least);
      }
      totals.Add(within);
      totals.even -= least;
      totals.odd -= least;
      Complete<kBits - kSteps>(keys, n, mark, totals);
      return Counts{};
    }
  }

  // The rest of a long merge, a block at a time so that it stays in cache.
  template <int kBits>
  static void Complete(Keys* keys, size_t n, int16_t mark, Totals& totals) {
    constexpr size_t kPart = size_t{1} << Max(kBits, kShort);
    for (size_t block = 0; block < n; block += kPart) {
      const size_t size = Min(n - block, kPart);
      Halve<kBits>(keys + block, size);
      for (size_t first = block; first < block + size; first += 1 << kShort) {
        const auto count = Min<size_t>(block + size - first, 1 << kShort);
        const Marks marks = Finish(keys + first, count, mark);
        totals.Add(marks.running);
        totals.Add(marks.count, uint32_t(n - first - count));
      }
    }
  }

  // Keys past the end are the largest, so every comparison with them changes nothing.
  static void SortAll(Keys* keys, size_t n, Totals& inversions) {
    const size_t room = size_t{1} << Max(BitWidth(n - 1), 3);
    for (size_t at = n; at < room; ++at) keys[at] = Keys{} + INT16_MAX;
    const Counts counts = Sort<15>(keys, (n + 7) / 8 * 8, 0, inversions);
    inversions.Add(counts);
  }

  static void AddEqualPairs(const Keys* sorted, size_t n, Totals& pairs) {
    Counts run{};
    for (size_t at = 1; at < n; ++at) {
      run = (run + 1) & Counts(sorted[at] == sorted[at - 1]);
      pairs.Add(run);
    }
  }

  // Lists the keys in x's order, with each of its large tied groups sorted.
  static void Gather(const LaneList& list, const Keys* table, Keys* keys,
                     Totals& joint) {
    size_t at = 0;
    const auto up_to = [&, items = list.items](size_t stop) {
#pragma GCC unroll 4
      for (; at < stop; ++at) keys[at] = table[items[at]];
    };
    for (size_t k = 0; k < list.num_large; ++k) {
      const Span group = list.large[k];
      up_to(group.start + group.size);
      Totals ignored;
      SortAll(keys + group.start, group.size, ignored);
      AddEqualPairs(keys + group.start, group.size, joint);
    }
    up_to(list.n);
  }

  // Takes the inversions within x's small groups off in advance.
  static void CompareWithin(const LaneList& list, const Keys* keys, Totals& discordant,
                            Totals& joint) {
    constexpr size_t kGroups = 2 * UINT16_MAX / (kMaxSmallGroup * kMaxSmallGroup);
    for (size_t first = 0; first < list.num_small; first += kGroups) {
      Counts inverted{};
      Counts equal{};
      for (size_t k = first; k < Min(first + kGroups, list.num_small); ++k) {
        const Keys* group = keys + list.small[k].start;
        for (size_t j = 1; j < list.small[k].size; ++j) {
          for (size_t i = 0; i < j; ++i) {
            inverted -= Counts(group[i] > group[j]);
            equal -= Counts(group[i] == group[j]);
          }
        }
      }
      discordant.Add(inverted, UINT32_MAX);
      joint.Add(equal);
    }
  }

  static void AddLeads(const uint32_t* items, size_t n, const int32_t* table, int sign,
                       int64_t* sums) {
    using Leads = typename Isa::Keys;
    constexpr size_t kStretch = INT32_MAX / kMaxItemsToMerge;
    const auto* rows = reinterpret_cast<const Leads*>(table);
    for (size_t first = 0; first < n; first += kStretch) {
      Leads halves[2] = {};
      for (size_t at = first; at < Min(first + kStretch, n); ++at) {
        Each<2>([&](size_t k) { halves[k] += rows[2 * size_t{items[at]} + k]; });
      }
      for (size_t lane = 0; lane < kLanes; ++lane) {
        sums[lane] += sign * int64_t{halves[lane / Isa::kLanes][lane % Isa::kLanes]};
      }
    }
  }
};

}  // namespace
}  // namespace jaxperm
