// Smoothed ranks and the smoothed Kendall loss of one list, with their derivatives.
#pragma once

#include <algorithm>
#include <vector>

#include "core/smooth_sorted.h"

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
constexpr double SmoothTime(size_t n) {
  return 100 + double(n) * std::min(0.5 * double(n), 100.0);
}

// From this many items on, sorting is quicker than visiting every pair.
template <class Real>
constexpr size_t FewestToSort(SmoothSum sum, bool logistic) {
  const size_t floats =
      sum == SmoothSum::kLoss ? (logistic ? 192 : 512) : (logistic ? 48 : 256);
  return floats * sizeof(float) / sizeof(Real);
}

// Takes one list of n items at a time, in working memory of its own. g is the smooth
// sign of the difference of two values, in widths.
template <class Real>
class Smoother {
 public:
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
    const SmoothList<Real> list = Kept(job);
    if (IsLong(list, SmoothSum::kSigns)) {
      Sorted(list).Signs(sums_.data());
    } else {
      kernels().signs(list, sums_.data());
    }
    Write(list, 1, signs);
  }

  // The derivative of those sums along `changes`. It is its own transpose.
  void Changes(const SmoothJob<Real>& job, const Real* changes, Real* out) {
    const SmoothList<Real> list = Kept(job);
    Gather(changes, list.n, &reals_[stride_]);
    if (IsLong(list, SmoothSum::kChanges)) {
      Sorted(list).Changes(sums_.data());
    } else {
      kernels().changes(list, sums_.data());
    }
    Write(list, list.per_width, out);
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
    Loss loss;
    if (IsLong(list, SmoothSum::kLoss)) {
      loss = Sorted(list).Disorder(sums_.data());
    } else {
      kernels().loss(list, sums_.data());
      for (size_t k = 0; k < list.n; ++k) {
        loss += {sums_[stride_ + k], sums_[2 * stride_ + k]};
      }
    }
    Write(list, list.per_width, gradient);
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
      items_[kept] = uint32_t(item);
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

  static bool IsLong(const SmoothList<Real>& list, SmoothSum sum) {
    return list.n >= FewestToSort<Real>(sum, list.logistic);
  }

  [[nodiscard]] SortedList<Real> Sorted(const SmoothList<Real>& list) const {
    return {machine_, kernels(), list};
  }

  // Writes each item's first sum times `scale`.
  void Write(const SmoothList<Real>& list, double scale, Real* by_item) const {
    std::fill_n(by_item, n_, 0);
    for (size_t k = 0; k < list.n; ++k) by_item[items_[k]] = Real(scale * sums_[k]);
  }

  Machine machine_;
  size_t n_;
  size_t stride_;
  Buffer<Real> reals_;
  Buffer<SameSizeInt<Real>> keys_;
  Buffer<uint32_t> items_;
  Buffer<double> sums_;
};

}  // namespace jaxperm
