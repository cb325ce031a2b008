// Exact counts of the pairs of items on which samples agree.
#pragma once

#include "core/sort.h"
#include "core/statistics.h"

namespace jaxperm {

constexpr size_t kMaxCountedItems = (size_t{1} << 27) - 1;
// The first two methods count in 32 bits.
constexpr size_t kMaxItemsInLanes = size_t{1} << 15;

// One side of a batch of Grams, and a flag to set for each sample that has NaN.
struct CountSide {
  Samples samples;
  bool* has_nan;
};

// `batch` Grams of m samples of x with p of y, where 2 ≤ n ≤ `kMaxCountedItems`.
struct CountJob {
  size_t batch;
  size_t m;
  size_t p;
  CountSide x;
  CountSide y;
  bool symmetric;  // y is a copy of x
  Formula formula;
  void* grams;

  [[nodiscard]] size_t n() const { return x.samples.n; }

  [[nodiscard]] char* At(size_t entry) const {
    return static_cast<char*>(grams) + entry * formula.bytes();
  }

  // One Gram of the batch.
  [[nodiscard]] CountJob Gram(size_t number) const;
};

enum class CountMethod : uint8_t {
  kBits,    // for many samples of up to a few thousand items
  kPaired,  // for many small Grams of short samples, such as paired rows
  kSplits,  // for few samples, very long ones, or very few distinct values
  kMerges,  // for many long samples, and sparse ones
};

CountMethod FastestMethod(Machine machine, const CountJob& job);

// Is shown a sorted sample and its number of NaN. Those of y are numbered after x's.
using SortVisitor = std::function<void(size_t sample, const Sorter&, size_t missing)>;

// The first two methods need n ≤ `kMaxItemsInLanes`, and the last `kMaxItemsToMerge`.
// `visit` is for a single Gram.
void CountPairs(Machine machine, const CountJob& job, CountMethod method,
                const SortVisitor& visit = {});

// Sorts each sample of a single Gram once.
void SortEach(Machine machine, const CountJob& job, const SortVisitor& visit);

// What sorting a few samples of each side of a single Gram shows.
constexpr size_t kProbes = 2;
struct Probe {
  size_t levels[2];
  bool has_many_ties;
  double merge_time;  // nanoseconds, beyond sorting
};
Probe ProbeSamples(Machine machine, const CountJob& job);

// The methods themselves. All but the paired one take a single Gram.
void CountByBits(Machine machine, const CountJob& job);
void CountPaired(Machine machine, const CountJob& job);
void CountBySplits(Machine machine, const CountJob& job, const SortVisitor& visit = {});
void CountByMerges(Machine machine, const CountJob& job, const SortVisitor& visit);

}  // namespace jaxperm
