// Quantile normalisation, and its usual target. jaxperm/_normalize.py and
// jaxperm/quantiles.py define both, and how a sample with NaN is stretched.
#pragma once

#include "core/sort.h"

namespace jaxperm {

// Gives each item the target's value at its position. A tied group gets the mean over
// its positions, or the value at its `midrank`. All is NaN unless the target is finite.
template <class Real>
void Normalize(Machine machine, const Samples& samples, const Real* target,
               bool midrank, Real* out);

// The weighted mean of the sorted samples, which are of type `Real` and rise. The
// result does not depend on the threads.
template <class Real>
void MeanQuantiles(Machine machine, const Samples& samples, const Real* weights,
                   Real* out);

}  // namespace jaxperm
