#include "core/dominance.h"

#include <algorithm>
#include <cmath>

#include "core/part_sums.h"

namespace jaxperm {
namespace {

// A job's sorted samples, and its weights as doubles.
class Prepared {
 public:
  template <class Real>
  Prepared(Machine machine, const DominanceJob<Real>& job)
      : n_(job.x.samples.n),
        x_rank_(job.x.rank),
        y_rank_(job.y.rank),
        first_y_(job.symmetric ? 0 : job.x.samples.rows),
        y_weights_(job.symmetric ? 0 : 2 * x_rank_ * n_),
        sorted_((first_y_ + job.y.samples.rows) * 3 * n_),
        has_nan_(first_y_ + job.y.samples.rows),
        weights_(num_weights()) {
    std::copy_n(job.x.left, x_rank_ * n_, Earlier(weights_.data(), 0, 0).x);
    std::copy_n(job.x.right, x_rank_ * n_, Later(weights_.data(), 0, 0).x);
    std::copy_n(job.y.left, y_rank_ * n_, Earlier(weights_.data(), 0, 0).y);
    std::copy_n(job.y.right, y_rank_ * n_, Later(weights_.data(), 0, 0).y);

    const size_t bytes = std::max(job.x.samples.bytes, job.y.samples.bytes);
    machine.threads.Share(
        first_y_ + job.y.samples.rows, SortTime(n_), [&](Tasks& tasks) {
          Sorter sorter(machine, n_, bytes);
          for (size_t k = 0; tasks.Next(k);) {
            const bool in_x = k < first_y_;
            const Samples& samples = in_x ? job.x.samples : job.y.samples;
            has_nan_[k] = sorter.Sort(samples, in_x ? k : k - first_y_) > 0;
            std::copy_n(sorter.items(), n_, Items(k));
            std::copy_n(sorter.starts(), n_, Starts(k));
            for (size_t at = 0; at < n_; ++at)
              ByItem(k)[sorter.items()[at]] = sorter.starts()[at];
          }
        });
  }

  [[nodiscard]] size_t n() const { return n_; }
  [[nodiscard]] size_t num_weights() const { return y_weights_ + 2 * y_rank_ * n_; }
  [[nodiscard]] const double* weights() const { return weights_.data(); }
  [[nodiscard]] double EntryTime() const {
    return SortTime(n_) * double(x_rank_ * y_rank_);
  }

  [[nodiscard]] bool HasNan(size_t i, size_t j) const {
    return has_nan_[i] || has_nan_[first_y_ + j];
  }

  // Factor a of x and factor b of y, within the weights or an array of their shape.
  template <class T>
  [[nodiscard]] ByPosition<T> Earlier(T* all, size_t a, size_t b) const {
    return {all + a * n_, all + y_weights_ + b * n_};
  }

  template <class T>
  [[nodiscard]] ByPosition<T> Later(T* all, size_t a, size_t b) const {
    return Earlier(all, x_rank_ + a, y_rank_ + b);
  }

  // Calls `term(sweep, a, b)` for every pair of factors of entry (i, j).
  template <class Term>
  void ForEachTerm(size_t i, size_t j, uint32_t* list, double* tree, Term term) const {
    const size_t n = n_;
    const uint32_t* items = Items(i);
    const uint32_t* y_starts = ByItem(first_y_ + j);
#pragma GCC unroll 8
    for (size_t at = 0; at < n; ++at) list[at] = y_starts[items[at]];
    for (size_t a = 0; a < x_rank_; ++a) {
      for (size_t b = 0; b < y_rank_; ++b) term(Sweep{n, Starts(i), list, tree}, a, b);
    }
  }

 private:
  [[nodiscard]] uint32_t* Items(size_t k) const { return &sorted_[3 * k * n_]; }
  // Where each tied group starts, by position and by item.
  [[nodiscard]] uint32_t* Starts(size_t k) const { return Items(k) + n_; }
  [[nodiscard]] uint32_t* ByItem(size_t k) const { return Items(k) + 2 * n_; }

  size_t n_;
  size_t x_rank_;
  size_t y_rank_;
  size_t first_y_;
  size_t y_weights_;
  Buffer<uint32_t> sorted_;
  Buffer<bool> has_nan_;
  Buffer<double> weights_;
};

}  // namespace

template <class Real>
void DominanceGram(Machine machine, const DominanceJob<Real>& job, bool minimum,
                   Real* gram) {
  const Prepared data(machine, job);
  const size_t p = job.y.samples.rows;
  machine.threads.Share(job.x.samples.rows * p, data.EntryTime(), [&](Tasks& tasks) {
    const Buffer<uint32_t> list(data.n());
    const Buffer<double> tree(TreeSize(data.n()));
    for (size_t entry = 0; tasks.Next(entry);) {
      const size_t i = entry / p;
      const size_t j = entry % p;
      if (job.symmetric && j < i) continue;
      double sum = data.HasNan(i, j) ? NAN : 0;
      data.ForEachTerm(i, j, list.data(), tree.data(),
                       [&](Sweep sweep, size_t a, size_t b) {
                         sum += machine.backend.dominance_sum(
                             sweep, data.Earlier(data.weights(), a, b),
                             data.Later(data.weights(), a, b), minimum);
                       });
      gram[entry] = Real(sum);
      if (job.symmetric) gram[j * p + i] = Real(sum);
    }
  });
}

template <class Real>
void DominancePullback(Machine machine, const DominanceJob<Real>& job,
                       const Real* cotangent, Real* const* gradients) {
  const Prepared data(machine, job);
  const size_t p = job.y.samples.rows;
  const size_t entries = job.x.samples.rows * p;
  const PartSums sums(entries, data.num_weights());
  machine.threads.Share(
      sums.parts(), sums.PartTime(2 * data.EntryTime()), [&](Tasks& tasks) {
        const Buffer<uint32_t> list(data.n());
        const Buffer<double> tree(TreeSize(data.n()));
        for (size_t part = 0; tasks.Next(part);) {
          double* sum = sums.Begin(part);
          for (size_t entry = part; entry < entries; entry += sums.parts()) {
            const size_t i = entry / p;
            const size_t j = entry % p;
            if (job.symmetric && j < i) continue;
            double scale = cotangent[entry];
            if (job.symmetric && j > i) scale += cotangent[j * p + i];
            if (scale == 0 || data.HasNan(i, j)) continue;
            data.ForEachTerm(i, j, list.data(), tree.data(),
                             [&](Sweep sweep, size_t a, size_t b) {
                               machine.backend.dominance_gradient(
                                   sweep, data.Earlier(data.weights(), a, b),
                                   data.Later(data.weights(), a, b), scale,
                                   data.Earlier(sum, a, b), data.Later(sum, a, b));
                             });
          }
        }
      });

  double* total = sums.Total();
  const ByPosition<double> left = data.Earlier(total, 0, 0);
  const ByPosition<double> right = data.Later(total, 0, 0);
  std::copy_n(left.x, job.x.rank * data.n(), gradients[0]);
  std::copy_n(right.x, job.x.rank * data.n(), gradients[1]);
  if (job.symmetric) return;
  std::copy_n(left.y, job.y.rank * data.n(), gradients[2]);
  std::copy_n(right.y, job.y.rank * data.n(), gradients[3]);
}

template void DominanceGram(Machine, const DominanceJob<float>&, bool, float*);
template void DominanceGram(Machine, const DominanceJob<double>&, bool, double*);
template void DominancePullback(Machine, const DominanceJob<float>&, const float*,
                                float* const*);
template void DominancePullback(Machine, const DominanceJob<double>&, const double*,
                                double* const*);

}  // namespace jaxperm
