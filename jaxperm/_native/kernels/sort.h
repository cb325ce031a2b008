// A stable sort of up to `kMaxShortSort` keys, which also finds their tied groups.
//
// The network sorts tags: a key's leading bits, and below them its place. The few runs
// that are then still out of order are sorted again, by their own leading bits.
#pragma once

#include "kernels/keys.h"
#include "kernels/network.h"

namespace jaxperm {
namespace {

constexpr size_t kMostToCount = 6;

template <class Key>
void SortByCounting(const Key* keys, const uint32_t* items, size_t n, Sorted out) {
  for (size_t i = 0; i < n; ++i) {
    size_t less = 0;
    size_t equal = 0;
    for (size_t j = 0; j < n; ++j) less += keys[j] < keys[i];
    for (size_t j = 0; j < i; ++j) equal += keys[j] == keys[i];
    out.items[out.first + less + equal] = items[i];
    out.starts[out.first + less + equal] = uint32_t(out.first + less);
  }
}

// The tags of some keys in rising order, in room for `kMaxShortSort` of them.
template <class Isa>
class Tags {
 public:
  template <class Key>
  Tags(const Key* keys, size_t n, uint32_t* __restrict tags)
      : tags_(tags),
        row_bits_(BitWidth(Max((n - 1) / Isa::kLanes, kFewestRows - 1))),
        last_((Isa::kLanes << row_bits_) - 1),
        place_bits_(BitWidth(n - 1)) {
    const Bounds<Key> bounds = BoundKeys(keys, n);
    const int shift = Max(BitWidth(bounds.most - bounds.least) + place_bits_ - 32, 0);
    // The network compares signed numbers.
    for (uint32_t i = 0; i < uint32_t(n); ++i) {
      const auto lead = uint32_t(Key(keys[i] - bounds.least) >> shift);
      tags[i] = (lead << place_bits_ | i) ^ kSign<uint32_t>;
    }
    for (size_t i = n; i <= last_; ++i) tags[i] = INT32_MAX;
    Network<Isa>::Sort(reinterpret_cast<typename Isa::Keys*>(tags), row_bits_);
  }

  [[nodiscard]] uint32_t Lead(size_t at) const { return Tag(at) >> place_bits_; }
  [[nodiscard]] size_t Place(size_t at) const {
    return Tag(at) & ((1U << place_bits_) - 1);
  }

 private:
  [[nodiscard]] uint32_t Tag(size_t at) const {
    return tags_[(at * Isa::kLanes + (at >> row_bits_)) & last_];
  }

  const uint32_t* tags_;
  int row_bits_;
  size_t last_;
  int place_bits_;
};

template <class Isa, class Key>
void Sort(const Key* keys, const uint32_t* items, size_t n, Sorted out);

// Sorts the run that shares the leading bits at `at`, and returns its end.
template <class Isa, class Key>
[[gnu::noinline]] size_t SortRun(Tags<Isa> tags, size_t at, const Key* keys,
                                 const uint32_t* items, size_t n, Sorted out) {
  const uint32_t lead = tags.Lead(at);
  while (at > 0 && tags.Lead(at - 1) == lead) --at;
  out.first += at;
  Key run_keys[kMaxShortSort];
  uint32_t run_items[kMaxShortSort];
  size_t size = 0;
  for (; at < n && tags.Lead(at) == lead; ++at, ++size) {
    run_keys[size] = keys[tags.Place(at)];
    run_items[size] = items[tags.Place(at)];
  }
  Sort<Isa>(run_keys, run_items, size, out);
  return at;
}

template <class Isa, class Key>
void Sort(const Key* keys, const uint32_t* items, size_t n, Sorted out) {
  if (n <= kMostToCount) return SortByCounting(keys, items, n, out);
  alignas(kMaxVectorBytes) uint32_t room[kMaxShortSort];
  const Tags<Isa> tags(keys, n, room);
  for (size_t at = 0; at < n; at = SortRun(tags, at, keys, items, n, out)) {
    uint32_t* __restrict sorted = out.items + out.first;
    uint32_t* __restrict starts = out.starts + out.first;
    Key previous = keys[tags.Place(at)];
    auto start = uint32_t(out.first + at);
    for (;;) {
      const size_t place = tags.Place(at);
      const Key key = keys[place];
      if (key < previous) break;
      // Arithmetic, since a branch would often be missed on tied data.
      start = Max(start, uint32_t(out.first + at) & -uint32_t(key != previous));
      previous = key;
      sorted[at] = items[place];
      starts[at] = start;
      if (++at == n) return;
    }
  }
}

}  // namespace
}  // namespace jaxperm
