// Grams of weighted dominance sums, and their gradients in the weights.
#pragma once

#include "core/sort.h"

namespace jaxperm {

constexpr size_t kMaxWeightedItems = size_t{1} << 28;

// Samples, and their weights U[a, b] = Σ_k left[k][a] right[k][b] for positions a and
// b.
template <class Real>
struct WeightedSide {
  Samples samples;
  size_t rank;
  const Real* left;
  const Real* right;
};

// Each entry is Σ Ux[σx(i), σx(j)] Uy[σy(i), σy(j)] over the items i that are before j
// in both samples. Tied items share their first position. A sample with NaN gives NaN,
// and adds nothing to a gradient.
template <class Real>
struct DominanceJob {
  WeightedSide<Real> x;
  WeightedSide<Real> y;
  bool symmetric;  // y is a copy of x

  // Nanoseconds for the Gram, roughly.
  [[nodiscard]] double Time() const {
    const size_t sweeps = x.samples.rows * y.samples.rows * x.rank * y.rank;
    return 1000 +
           SortTime(x.samples.n) * double(x.samples.rows + y.samples.rows + sweeps);
  }
};

// With `minimum`, the lesser of x's and y's `right` weights stands for their product.
template <class Real>
void DominanceGram(Machine machine, const DominanceJob<Real>& job, bool minimum,
                   Real* gram);

// The gradient of Σ cotangent · gram in x's left and right weights, and then in y's. A
// symmetric job has only the first two, and they are the whole of it. The result does
// not depend on the threads.
template <class Real>
void DominancePullback(Machine machine, const DominanceJob<Real>& job,
                       const Real* cotangent, Real* const* gradients);

}  // namespace jaxperm
