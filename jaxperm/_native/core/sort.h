// Sorting samples, and finding their tied groups.
#pragma once

#include <algorithm>

#include "core/batches.h"
#include "core/buffer.h"
#include "core/threads.h"

namespace jaxperm {

// `rows` samples of n ≥ 1 raw values each, one after the other.
struct Samples {
  const void* values;
  size_t rows;
  size_t n;
  Kind kind;
  size_t bytes;  // of one value: 4 or 8
  bool descending;

  [[nodiscard]] const void* Row(size_t row) const {
    return static_cast<const char*>(values) + row * n * bytes;
  }

  [[nodiscard]] Samples Slice(size_t first, size_t count) const {
    return {Row(first), count, n, kind, bytes, descending};
  }
};

// Nanoseconds to sort one sample, roughly.
constexpr double SortTime(size_t n) {
  return 150 + (n > kMaxShortSort ? 10 : 5) * double(n);
}

// Sorts one sample at a time, in working memory of its own. NaN ties last.
class Sorter {
 public:
  Sorter(Machine machine, size_t n, size_t bytes);

  // Returns the number of NaN.
  size_t Sort(const Samples& samples, size_t row);

  // The item at each position, with ties in order of item number.
  [[nodiscard]] const uint32_t* items() const { return items_.data(); }
  // For each position, the first position of its tied group.
  [[nodiscard]] const uint32_t* starts() const { return starts_.data(); }

  // One past the last position of the tied group at a position.
  [[nodiscard]] size_t Stop(size_t at) const {
    return std::upper_bound(starts() + at, starts() + n_, starts()[at]) - starts();
  }

  // Writes, by item, the number of tied groups before its own.
  template <class T>
  void WriteLevels(T* levels) const {
    InBatches(
        n_, [items = items()](size_t at) { return items[at]; },
        [levels, starts = starts(), groups = size_t{0}](size_t at,
                                                        size_t item) mutable {
          groups += starts[at] == at;
          levels[item] = T(groups - 1);
        });
  }

 private:
  template <class Key>
  size_t SortWith(const SortKernels<Key>& kernels, const Samples& samples, size_t row);

  template <class Key>
  void SortFirst(const SortKernels<Key>& kernels, size_t count);

  Machine machine_;
  size_t n_;
  Buffer<uint32_t> items_;
  Buffer<uint32_t> starts_;
  Buffer<uint32_t> keys_;
  // The keys and items on their way from a long sample's buckets to the short sort.
  Buffer<uint32_t> dealt_keys_;
  Buffer<uint32_t> dealt_items_;
};

// What `Describe` can give for each sample: n numbers, but one for `kPresent`.
enum class Field : uint8_t {
  // By position.
  kItems,  // the item that stands there
  kFirst,  // the first position of its tied group
  kEnd,    // one past the last
  // By item.
  kPosition,  // with ties in order of item number
  kStart,     // the first position of its tied group
  kStop,      // one past the last
  kMiddle,    // the sum of those two
  kLevel,     // the number of tied groups before its own
  kPresent,   // the number of items that are not NaN
};

struct Output {
  Field field;
  void* data;
  size_t bytes;  // of one number: 2 or 4
};

void Describe(Machine machine, const Samples& samples, const Output* outputs,
              size_t num_outputs);

}  // namespace jaxperm
