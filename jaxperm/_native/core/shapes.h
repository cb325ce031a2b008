// How a sample's ties shape the tails of its correlations under shuffles.
#pragma once

#include <vector>

#include "core/sort.h"

namespace jaxperm {

// A tied group, or a stretch of items that tie with none.
struct Run {
  uint32_t size;
  bool tied;
};

// One sample's factors of the last three `Moment`s.
struct Shape {
  double skewness = 0;
  double kurtosis = 0;
  double step = 0;
};

// The runs of the first `items` positions. `run_of`, if given, gains each group's run.
std::vector<Run> RunsOf(const Sorter& sorter, size_t items,
                        std::vector<uint32_t>* run_of);

// Few ties are those of at most 1 pair in 128. They leave the shape of no ties.
enum class Tied : uint8_t { kNone, kFew, kMany };

constexpr Tied HowTied(int64_t tied_pairs, size_t items) {
  if (tied_pairs == 0) return Tied::kNone;
  const bool are_few = 256 * double(tied_pairs) <= double(items) * (double(items) - 1);
  return are_few ? Tied::kFew : Tied::kMany;
}

// The shape of the `items` that are left once each run has lost its `dropped` ones.
Shape ShapeOf(const Run* runs, size_t num_runs, const uint32_t* dropped, size_t items);

Shape UntiedShape(size_t items);

// Writes twice each item's centred rank, and for each sample four numbers: how `Tied`
// it is, and its shape.
template <class Real>
void RanksAndShapes(Machine machine, const Samples& samples, Real* ranks, Real* shapes);

}  // namespace jaxperm
