// Isotonic regression by pooling adjacent violators, in O(n).
#pragma once

#include <algorithm>
#include <cmath>
#include <limits>

#include "core/buffer.h"
#include "core/long_sum.h"
#include "core/threads.h"

namespace jaxperm {

// Fits one row at a time, in working memory of its own.
template <class Real>
class Isotonic {
 public:
  explicit Isotonic(size_t n) : n_(n), pools_(n), sizes_(CeilDiv(n, kStretch)) {}

  // Writes the fit and, unless `numbers` is null, the number of each value's pool. Null
  // weights are all 1. A value of weight 0 joins the pool before it, or else the first
  // pool. The fit is NaN if a weight is bad, or a value that counts is not finite.
  void Fit(const Real* y, const Real* weights, Real* fit, int32_t* numbers,
           const Threads& threads = Threads()) const {
    const double scale = Scale(y, weights);
    Pool* const stack = pools_.data();
    // Any order of pooling gives the same fit, so each stretch is first pooled alone.
    const size_t stretches = scale > 0 ? CeilDiv(n_, kStretch) : 0;
    threads.ForEach(stretches, 10.0 * kStretch, [&](size_t stretch) {
      const size_t first = stretch * kStretch;
      const size_t stop = std::min(first + kStretch, n_);
      size_t size = 0;
      for (size_t start = first; start < stop; start += Block::kLength) {
        Block block(y, weights, scale, start, std::min(start + Block::kLength, stop));
        // A block's sums are plain doubles, which have no digits to spare for doubles.
        if (sizeof(Real) < sizeof(double)) block.PoolFallingRuns();
        for (size_t k = 0; k < block.size; ++k) {
          Push({LongSum<Real>(block.moments[k]), LongSum<Real>(block.masses[k]),
                block.means[k], block.starts[k]},
               stack + first, size);
        }
      }
      sizes_[stretch] = size;
    });
    size_t size = stretches > 0 ? sizes_[0] : 0;
    for (size_t stretch = 1; stretch < stretches; ++stretch) {
      for (size_t k = 0; k < sizes_[stretch]; ++k)
        Push(stack[stretch * kStretch + k], stack, size);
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

  // A few pools that are not yet in order. It starts with one for each value that
  // counts.
  struct Block {
    static constexpr size_t kLength = 512;

    Block(const Real* y, const Real* weights, double scale, size_t start, size_t stop) {
      size_t count = 0;
      for (size_t i = start; i < stop; ++i) {
        const double weight = weights != nullptr ? weights[i] : 1;
        if (weight == 0) continue;
        means[count] = y[i] * scale;
        moments[count] = weight * means[count];
        masses[count] = weight;
        starts[count++] = i;
      }
      size = count;
      starts[count] = stop;
    }

    // On noisy data, `Push` mispredicts most of its branches. These passes have none.
    void PoolFallingRuns() {
      while (size > 1) {
        bool rises[kLength + 1];
        size_t runs = 1;
        for (size_t k = 1; k < size; ++k) runs += rises[k] = means[k - 1] <= means[k];
        // A pass that leaves more would cost more than it saves.
        if (runs > size * 5 / 8) return;
        double moment = 0;
        double mass = 0;
        rises[size] = true;
        for (size_t k = 0, run = 0; k < size; ++k) {
          moments[run] = moment += moments[k];
          masses[run] = mass += masses[k];
          const auto goes_on = double(int(!rises[k + 1]));
          moment *= goes_on;
          mass *= goes_on;
          starts[run + 1] = starts[k + 1];
          run += rises[k + 1];
        }
        size = runs;
        for (size_t k = 0; k < size; ++k) means[k] = moments[k] / masses[k];
      }
    }

    size_t size;
    double means[kLength];
    double moments[kLength];
    double masses[kLength];
    size_t starts[kLength + 1];
  };

  // Each stretch touches a huge page of its own, so shorter ones would cost memory.
  static constexpr size_t kStretch = size_t{1} << 18;

  // Puts a pool on a stack of rising means, after it absorbs those that are higher.
  static void Push(Pool pool, Pool* stack, size_t& size) {
    const double own = pool.mean;
    if (size > 0 && stack[size - 1].mean > own) {
      const double highest = stack[size - 1].mean;
      // A product is quicker to compare than a quotient.
      do {
        pool.Absorb(stack[--size]);
      } while (size > 0 &&
               stack[size - 1].mean * pool.mass.Total() > pool.moment.Total());
      // Rounding must not put the means out of order.
      const double lowest = size > 0 ? std::max(stack[size - 1].mean, own) : own;
      pool.mean =
          std::min(std::max(pool.moment.Total() / pool.mass.Total(), lowest), highest);
    }
    stack[size++] = pool;
  }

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
  Buffer<size_t> sizes_;
};

}  // namespace jaxperm
