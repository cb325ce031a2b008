// Smoothed ranks and the smoothed Kendall loss of one list, with their derivatives.
#pragma once

#include <algorithm>
#include <vector>

#include "core/buffer.h"
#include "core/threads.h"

namespace jaxperm {

// A list of finite values. Items outside `mask` are in no pair, and their results are
// 0.
template <class Real>
struct SmoothJob {
  const Real* values;
  const bool* mask;
  Real width;
  bool logistic;
};

// Nanoseconds for one list, roughly.
constexpr double SmoothTime(size_t n) { return 100 + 0.5 * double(n) * double(n); }

// Takes one list of n items at a time, in working memory of its own. g is the smooth
// sign of the difference of two values, in widths.
template <class Real>
class Smoother {
 public:
  // Twice the weight of the pairs in the wrong order, and the weight of them all.
  struct Loss {
    double wrong = 0;
    double ordered = 0;
  };

  // Makes room for so many columns of changes or of weights.
  Smoother(Machine machine, size_t n, size_t columns)
      : machine_(machine),
        n_(n),
        stride_(CeilDiv(n, kMaxLanes) * kMaxLanes),
        reals_((1 + columns) * stride_),
        keys_(stride_),
        items_(n),
        sums_(3 * stride_) {}

  // For each item, the sum of g against the others.
  void Signs(const SmoothJob<Real>& job, Real* signs) {
    Sum(kernels().signs, Kept(job), 1, signs);
  }

  // The derivative of those sums along `changes`. It is its own transpose.
  void Changes(const SmoothJob<Real>& job, const Real* changes, Real* out) {
    const SmoothList<Real> list = Kept(job);
    Gather(changes, list.n, &reals_[stride_]);
    Sum(kernels().changes, list, list.per_width, out);
  }

  // Sums weight * (1 - g) over the pairs with rising keys, and writes the gradient.
  // `factors` is empty, or has the r columns of the earlier item and then those of the
  // later one.
  Loss Disorder(const SmoothJob<Real>& job, const int32_t* keys,
                const std::vector<const Real*>& factors, Real* gradient) {
    SmoothList<Real> list = Kept(job);
    list.rank = factors.size() / 2;
    Gather(keys, list.n, keys_.data());
    for (size_t k = 0; k < factors.size(); ++k) {
      Gather(factors[k], list.n, &reals_[(1 + k) * stride_]);
    }
    Sum(kernels().loss, list, list.per_width, gradient);
    Loss loss;
    for (size_t k = 0; k < list.n; ++k) {
      loss.wrong += sums_[stride_ + k];
      loss.ordered += sums_[2 * stride_ + k];
    }
    return loss;
  }

 private:
  [[nodiscard]] const SmoothKernels<Real>& kernels() const {
    if constexpr (sizeof(Real) == 4) {
      return machine_.backend.smooth_floats;
    } else {
      return machine_.backend.smooth_doubles;
    }
  }

  // The items in the mask, side by side.
  SmoothList<Real> Kept(const SmoothJob<Real>& job) {
    size_t kept = 0;
    for (size_t item = 0; item < n_; ++item) {
      items_[kept] = item;
      kept += job.mask[item];
    }
    Gather(job.values, kept, reals_.data());
    return {kept,          stride_,      1 / job.width,           job.logistic,
            reals_.data(), keys_.data(), reals_.data() + stride_, 0};
  }

  template <class From, class To>
  void Gather(const From* by_item, size_t kept, To* column) const {
    for (size_t k = 0; k < kept; ++k) column[k] = by_item[items_[k]];
    std::fill(column + kept, column + stride_, 0);
  }

  // Runs a kernel, and writes each item's first sum times `scale`.
  void Sum(typename SmoothKernels<Real>::Kernel kernel, const SmoothList<Real>& list,
           double scale, Real* by_item) {
    constexpr size_t kItemsPerTask = 4 * kMaxLanes;
    const double time = SmoothTime(list.n) * kItemsPerTask / double(n_);
    machine_.threads.ForEach(CeilDiv(list.n, kItemsPerTask), time, [&](size_t task) {
      const size_t start = task * kItemsPerTask;
      kernel(list, start, std::min(start + kItemsPerTask, list.n), sums_.data());
    });
    std::fill_n(by_item, n_, 0);
    for (size_t k = 0; k < list.n; ++k) by_item[items_[k]] = Real(scale * sums_[k]);
  }

  Machine machine_;
  size_t n_;
  size_t stride_;
  Buffer<Real> reals_;
  Buffer<SameSizeInt<Real>> keys_;
  Buffer<size_t> items_;
  Buffer<double> sums_;
};

}  // namespace jaxperm
