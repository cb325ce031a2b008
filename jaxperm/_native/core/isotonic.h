// Isotonic regression by pooling adjacent violators, in O(n).
#pragma once

#include <algorithm>
#include <cmath>
#include <limits>

#include "core/buffer.h"
#include "core/long_sum.h"

namespace jaxperm {

// Fits one row at a time, in working memory of its own.
template <class Real>
class Isotonic {
 public:
  explicit Isotonic(size_t n) : n_(n), pools_(n) {}

  // Writes the fit and, unless `numbers` is null, the number of each value's pool. Null
  // weights are all 1. A value of weight 0 joins the pool before it, or else the first
  // pool. The fit is NaN if a weight is bad, or a value that counts is not finite.
  void Fit(const Real* y, const Real* weights, Real* fit, int32_t* numbers) const {
    const double scale = Scale(y, weights);
    Pool* const stack = pools_.data();
    size_t size = 0;
    for (size_t i = 0; i < n_ && scale > 0; ++i) {
      const double weight = weights != nullptr ? weights[i] : 1;
      if (weight == 0) continue;
      const double value = y[i] * scale;
      Pool pool{LongSum<Real>(weight * value), LongSum<Real>(weight), value, i};
      if (size > 0 && stack[size - 1].mean > value) {
        const double highest = stack[size - 1].mean;
        // A product is quicker to compare than a quotient.
        do {
          pool.Absorb(stack[--size]);
        } while (size > 0 &&
                 stack[size - 1].mean * pool.mass.Total() > pool.moment.Total());
        // Rounding must not put the means out of order.
        const double lowest = size > 0 ? std::max(stack[size - 1].mean, value) : value;
        pool.mean = std::min(std::max(pool.moment.Total() / pool.mass.Total(), lowest),
                             highest);
      }
      stack[size++] = pool;
    }
    if (size == 0) stack[size++].mean = NAN;
    for (size_t k = 0; k < size; ++k) {
      const size_t start = k == 0 ? 0 : stack[k].start;
      const size_t stop = k + 1 < size ? stack[k + 1].start : n_;
      std::fill(fit + start, fit + stop, Real(stack[k].mean / scale));
      if (numbers != nullptr) std::fill(numbers + start, numbers + stop, int32_t(k));
    }
  }

 private:
  struct Pool {
    LongSum<Real> moment;
    LongSum<Real> mass;
    double mean;
    size_t start;

    void Absorb(const Pool& before) {
      moment.Add(before.moment);
      mass.Add(before.mass);
      start = before.start;
    }
  };

  // A power of two that keeps sums from overflowing, for weights up to 1; 0 for a bad
  // row.
  [[nodiscard]] double Scale(const Real* y, const Real* weights) const {
    const double room = std::ldexp(4, BitWidth(n_));
    const double safe = std::numeric_limits<double>::max() / room;
    size_t bad = 0;
    size_t large = 0;
    for (size_t i = 0; i < n_; ++i) {
      const Real weight = weights != nullptr ? weights[i] : 1;
      bad += !(weight == 0 || (weight > 0 && std::isfinite(y[i])));
      large += weight > 0 && std::abs(y[i]) > safe;
    }
    if (bad > 0) return 0;
    return large > 0 ? 1 / room : 1;
  }

  size_t n_;
  Buffer<Pool> pools_;
};

}  // namespace jaxperm
