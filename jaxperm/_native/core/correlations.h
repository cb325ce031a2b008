// Rank correlations over the items that two samples share, and what their tests need.
#pragma once

#include "core/count.h"

namespace jaxperm {

enum class Correlation : uint8_t { kTauA, kTauB, kRho };

// The matrices of a result, in order. `Moments` in _pairs/correlations.py defines them.
enum class Moment : uint8_t {
  kValue,
  kItems,
  kZ,
  kMinority,
  kSkewness,
  kKurtosis,
  kStep
};

// One Gram of samples with 2 ≤ n ≤ `kMaxCountedItems`.
struct CorrelationJob {
  Samples x;
  Samples y;
  bool symmetric;  // y is a copy of x
  Correlation correlation;
  bool omit;       // whether NaN is an absent item; if not, the value and z are NaN
  size_t moments;  // how many of them to write
};

template <class Real>
void Correlate(Machine machine, const CorrelationJob& job, Real* out);

}  // namespace jaxperm
