#include "core/sort.h"

#include <algorithm>
#include <numeric>
#include <vector>

namespace jaxperm {
namespace {

// More would be too many places to write to at once.
constexpr size_t kMostBuckets = 600;
constexpr size_t kLookAhead = 16;
constexpr int kMostLeadingBits = 16;

// Sorts a long sample by dealing it into buckets, until each suits the short sort.
template <class Key>
struct LongSort {
  const SortKernels<Key>& kernels;
  const Threads& threads;
  Key* keys;
  uint32_t* items;
  uint32_t* starts;
  Key* dealt_keys;
  uint32_t* dealt_items;

  // Sorts n of the `keys` and `items`, from `first` on.
  void Sort(size_t first, size_t n) const {
    const Bounds<Key> bounds = kernels.bound(keys + first, n);
    if (bounds.least == bounds.most) return void(std::fill_n(starts + first, n, first));
    const std::vector<uint32_t> edges = Deal(first, n, bounds);
    const size_t buckets = edges.size() - 1;
    threads.ForEach(buckets, SortTime(n / buckets), [&](size_t bucket) {
      const size_t from = edges[bucket];
      const size_t size = edges[bucket + 1] - from;
      if (size <= kMaxShortSort) {
        return kernels.sort(dealt_keys + from, dealt_items + from, size,
                            {items, starts, from});
      }
      std::copy_n(dealt_keys + from, size, keys + from);
      std::copy_n(dealt_items + from, size, items + from);
      Sort(from, size);
    });
  }

  // Deals stably into at least two buckets. Returns where each starts, and then the
  // end.
  [[nodiscard]] std::vector<uint32_t> Deal(size_t first, size_t n,
                                           Bounds<Key> bounds) const {
    const int bits = std::min(BitWidth(n) - 4, kMostLeadingBits);
    const int shift = std::max(BitWidth(bounds.most - bounds.least) - bits, 0);
    const auto lead = [least = bounds.least, shift](Key key) {
      return size_t(Key(key - least) >> shift);
    };
    const Key* from_keys = keys + first;
    const uint32_t* from_items = items + first;

    // Counts the keys with each lead, and then holds the bucket for that lead.
    std::vector<uint32_t> table(lead(bounds.most) + 1);
    InBatches(
        n, [=](size_t i) { return lead(from_keys[i]); },
        [counts = table.data()](size_t, size_t cell) { ++counts[cell]; });
    const size_t room = n <= kMostBuckets * kMaxShortSort
                            ? kMaxShortSort
                            : std::max(16 * kMaxShortSort, n / kMostBuckets);
    std::vector<uint32_t> edges{uint32_t(first)};
    size_t end = first;
    for (uint32_t& cell : table) {
      if (cell > 0 && end > edges.back() && end + cell - edges.back() > room) {
        edges.push_back(end);
      }
      end += std::exchange(cell, edges.size() - 1);
    }

    std::vector<uint32_t> next = edges;
    InBatches(
        n,
        [=, buckets = table.data(), cursors = next.data()](size_t i) {
          return cursors + buckets[lead(from_keys[i])];
        },
        [=, to_keys = dealt_keys, to_items = dealt_items](size_t i, uint32_t* cursor) {
          const size_t place = (*cursor)++;
          // There are more buckets than the CPU can follow on its own.
          __builtin_prefetch(to_keys + place + kLookAhead, 1);
          __builtin_prefetch(to_items + place + kLookAhead, 1);
          to_keys[place] = from_keys[i];
          to_items[place] = from_items[i];
        });
    edges.push_back(end);
    return edges;
  }
};

// Writes the positions from `from` up to `to`, or their items.
template <class T>
void WriteRange(const Sorter& sorter, size_t from, size_t to, Field field, T* out) {
  const uint32_t* items = sorter.items();
  const uint32_t* starts = sorter.starts();
  const auto by_item = [=](auto value) {
    InBatches(
        to - from, [=](size_t k) { return items[to - 1 - k]; },
        [=](size_t k, size_t item) mutable { out[item] = T(value(to - 1 - k)); });
  };
  // For falling positions, the end of each one's tied group.
  auto stop_of = [=, stop = sorter.Stop(to - 1)](size_t at) mutable {
    return std::exchange(stop, std::min(stop, at | -size_t(starts[at] != at)));
  };
  switch (field) {
    case Field::kItems:
      return void(std::copy(items + from, items + to, out + from));
    case Field::kFirst:
      return void(std::copy(starts + from, starts + to, out + from));
    case Field::kEnd:
      for (size_t at = to; at-- > from;) out[at] = T(stop_of(at));
      return;
    case Field::kPosition:
      return by_item([](size_t at) { return at; });
    case Field::kStart:
      return by_item([=](size_t at) { return starts[at]; });
    case Field::kStop:
      return by_item(stop_of);
    default:
      return by_item([=](size_t at) mutable { return starts[at] + stop_of(at); });
  }
}

template <class T>
void Write(const Threads& threads, const Sorter& sorter, size_t n, size_t missing,
           const Output& output, size_t row) {
  T* out = static_cast<T*>(output.data);
  const Field field = output.field;
  if (field == Field::kPresent) return void(out[row] = T(n - missing));
  out += row * n;
  // Fetches the row in order, which is much quicker than missing the cache at random.
  if (field >= Field::kPosition) std::fill_n(out, n, 0);
  if (field == Field::kLevel) return void(sorter.WriteLevels(out));
  threads.ForRanges(
      n, 2, [&](size_t from, size_t to) { WriteRange(sorter, from, to, field, out); });
}

}  // namespace

Sorter::Sorter(Machine machine, size_t n, size_t bytes)
    : machine_(machine),
      n_(n),
      items_(n),
      starts_(n + 1),
      keys_(n * bytes / 4),
      dealt_keys_(n > kMaxShortSort ? (n + kLookAhead) * bytes / 4 : 0),
      dealt_items_(n + kLookAhead) {
  if (n <= kMaxShortSort) std::iota(&dealt_items_[0], &dealt_items_[n], 0);
}

size_t Sorter::Sort(const Samples& samples, size_t row) {
  return samples.bytes == 4 ? SortWith(machine_.backend.narrow, samples, row)
                            : SortWith(machine_.backend.wide, samples, row);
}

template <class Key>
size_t Sorter::SortWith(const SortKernels<Key>& kernels, const Samples& samples,
                        size_t row) {
  auto* keys = reinterpret_cast<Key*>(keys_.data());
  const size_t missing =
      kernels.read_keys(samples.Row(row), n_, samples.kind, samples.descending, keys);
  if (n_ <= kMaxShortSort) {
    kernels.sort(keys, dealt_items_.data(), n_, {items_.data(), starts_.data(), 0});
    return missing;
  }
  const uint64_t nothing = 0;
  Key zero = 0;
  kernels.read_keys(&nothing, 1, samples.kind, samples.descending, &zero);
  uint32_t zeros = 0;
  for (size_t item = 0; item < n_; ++item) zeros += keys[item] == zero;
  uint32_t* items = items_.data();
  if (zeros < n_ / 4) {
    std::iota(items, items + n_, 0);
    SortFirst(kernels, n_);
    return missing;
  }

  // The zeros of a sparse sample wait at the end of `starts_` while the rest is sorted.
  const size_t rest = n_ - zeros;
  uint32_t* starts = starts_.data();
  size_t kept = 0;
  for (size_t item = 0; item < n_; ++item) {
    const Key key = keys[item];
    keys[kept] = key;
    items[kept] = starts[rest + item - kept] = uint32_t(item);
    kept += key != zero;
  }
  const size_t below =
      std::count_if(keys, keys + rest, [=](Key key) { return key < zero; });
  SortFirst(kernels, rest);
  std::copy_backward(items + below, items + rest, items + n_);
  std::copy_n(starts + rest, zeros, items + below);
  for (size_t at = rest; at-- > below;) starts[at + zeros] = starts[at] + zeros;
  std::fill_n(starts + below, zeros, below);
  return missing;
}

// Sorts the first so many of the keys and items.
template <class Key>
void Sorter::SortFirst(const SortKernels<Key>& kernels, size_t count) {
  auto* keys = reinterpret_cast<Key*>(keys_.data());
  if (count > kMaxShortSort) {
    const LongSort<Key> sort{kernels,
                             machine_.threads,
                             keys,
                             items_.data(),
                             starts_.data(),
                             reinterpret_cast<Key*>(dealt_keys_.data()),
                             dealt_items_.data()};
    sort.Sort(0, count);
  } else if (count > 0) {
    std::copy_n(items_.data(), count, dealt_items_.data());
    kernels.sort(keys, dealt_items_.data(), count, {items_.data(), starts_.data(), 0});
  }
}

void Describe(Machine machine, const Samples& samples, const Output* outputs,
              size_t num_outputs) {
  const size_t n = samples.n;
  machine.threads.Share(samples.rows, SortTime(n), [&](Tasks& tasks) {
    Sorter sorter(machine, n, samples.bytes);
    for (size_t row = 0; tasks.Next(row);) {
      const size_t missing = sorter.Sort(samples, row);
      for (size_t k = 0; k < num_outputs; ++k) {
        const auto write = outputs[k].bytes == 2 ? Write<uint16_t> : Write<uint32_t>;
        write(machine.threads, sorter, n, missing, outputs[k], row);
      }
    }
  });
}

}  // namespace jaxperm
