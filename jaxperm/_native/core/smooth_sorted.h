// The sums of core/smooth.h for a long list, in O(n log n), by kernels/sweeps.h
// and core/windows.h.
#pragma once

#include <algorithm>

#include "core/sort.h"
#include "core/windows.h"

namespace jaxperm {

// Twice the weight of the pairs in the wrong order, and the weight of them all.
struct Loss {
  double wrong = 0;
  double ordered = 0;

  void operator+=(Loss other) {
    wrong += other.wrong;
    ordered += other.ordered;
  }
};

// Each method writes a sum for each item, as the kernel of the same name would.
template <class Real>
class SortedList {
 public:
  SortedList(Machine machine, const SmoothKernels<Real>& kernels,
             const SmoothList<Real>& list)
      : machine_(machine),
        kernels_(kernels),
        list_(list),
        by_value_(machine, list.n, sizeof(Real)),
        points_(list.n),
        moments_(list.logistic ? 0 : Spaced(list.n) + 1) {}

  void Signs(double* sums) {
    SortValues();
    Fill([](size_t, Point<Real>&) {});
    if (list_.logistic) {
      kernels_.sweep_signs(Some(points_.data(), list_.n));
    } else {
      const size_t n = list_.n;
      FindWindows(points_.data(), n, list_.per_width);
      ForWindows(&Point<Real>::earlier,
                 [=](Point<Real>& point, Window left, Window right) {
                   point.sum = double(int64_t(point.start + point.stop) - int64_t(n)) +
                               (left.Sign() - right.Sign());
                 });
    }
    // Tied items take one sum, which rounding might otherwise set apart.
    Write(sums, [&](size_t at) { return by_value_.starts()[at]; });
  }

  void Changes(double* sums) {
    SortValues();
    Fill([&](size_t item, Point<Real>& point) { point.later = list_.columns[item]; });
    Prepare();
    if (list_.logistic) {
      kernels_.sweep_slopes(Some(points_.data(), list_.n), {1, 0});
    } else {
      ForWindows(&Point<Real>::earlier,
                 [](Point<Real>& point, Window left, Window right) {
                   point.sum = point.later * (left.Slope() + right.Slope());
                 });
      ForWindows(&Point<Real>::later,
                 [](Point<Real>& point, Window left, Window right) {
                   point.sum -= left.Slope() + right.Slope();
                 });
    }
    Write(sums, [](size_t at) { return at; });
  }

  Loss Disorder(double* sums) {
    const size_t n = list_.n;
    Sorter by_key(machine_, n, sizeof(Real));
    const Buffer<uint32_t> places(n);
    machine_.threads.ForEach(2, SortTime(n), [&](size_t task) {
      if (task == 0) return SortValues();
      by_key.Sort({list_.keys, 1, n, Kind::kSigned, sizeof(Real), false}, 0);
      InBatches(
          n, [&](size_t at) { return by_key.items()[at]; },
          [&](size_t at, size_t item) { places[item] = uint32_t(at); });
    });
    const Buffer<Point<Real>> spare(n);
    const Buffer<uint32_t> highs(Spaced(n) + 1);
    const Buffer<uint32_t> origins(n);

    Loss loss;
    std::fill_n(sums, n, 0);
    for (size_t k = 0; k < std::max<size_t>(list_.rank, 1); ++k) {
      Fill([&](size_t item, Point<Real>& point) {
        point.place = places[item];
        if (list_.rank == 0) return;
        point.earlier = list_.columns[k * list_.stride + item];
        point.later = list_.columns[(list_.rank + k) * list_.stride + item];
      });
      Prepare();
      loss += Split({by_key, sums, highs.data(), origins.data()}, points_.data(),
                    spare.data(), 0, n);
    }
    return loss;
  }

 private:
  // So few points are quickest pair by pair.
  static constexpr size_t kLeaf = 4 * kMaxLanes;

  struct Target {
    const Sorter& by_key;
    double* gradient;
    // Working memory: by index, the high points before it, and where a point came from.
    uint32_t* highs;
    uint32_t* origins;
  };

  struct Halves {
    size_t start;
    size_t middle;
    size_t stop;

    // Where one side's first point from `index` on goes, with so many high ones before.
    [[nodiscard]] size_t Moved(size_t index, size_t highs, bool is_high) const {
      const size_t low = index - highs;
      return low + ((middle + highs - low) & -size_t(is_high));
    }
  };

  // An index that leaves each part of more than `kLeaf` points one place to spare.
  static size_t Spaced(size_t index) { return index + index / kLeaf; }

  [[nodiscard]] Points<Real> Some(Point<Real>* points, size_t n) const {
    return {points, n, list_.per_width};
  }

  void SortValues() {
    by_value_.Sort({list_.values, 1, list_.n, Kind::kFloat, sizeof(Real), false}, 0);
  }

  template <class Finish>
  void Fill(Finish finish) {
    machine_.threads.ForRanges(list_.n, 5, [&](size_t start, size_t stop) {
      for (size_t at = start; at < stop; ++at) {
        const size_t item = by_value_.items()[at];
        points_[at] = {0, 0, list_.values[item], 1, 1, 0, 0, 0};
        finish(item, points_[at]);
      }
    });
  }

  void Prepare() {
    if (list_.logistic) return kernels_.decays(Some(points_.data(), list_.n), false);
    FindWindows(points_.data(), list_.n, list_.per_width);
  }

  template <class Source>
  void Write(double* sums, Source source) const {
    InBatches(
        list_.n, [&](size_t at) { return by_value_.items()[at]; },
        [&](size_t at, size_t item) { sums[item] = points_[source(at)].sum; });
  }

  // Shows each point the others in its two windows.
  template <class Visit>
  void ForWindows(Real Point<Real>::* weight, Visit visit) {
    Point<Real>* points = points_.data();
    Moments* sums = moments_.data();
    const int turns = points[list_.n - 1].start > 0;
    sums[0] = {};
    Accumulate(points, list_.n, weight, sums);
    for (size_t at = 0; at < list_.n; ++at) {
      Point<Real>& point = points[at];
      visit(point, Between<1>(sums[point.start], sums[at], point.scaled, turns),
            Between<-1>(sums[at + 1], sums[point.stop], point.scaled));
    }
  }

  // The loss among the points whose places in the keys' order run from `start` to
  // `stop`. They stand at those indices, by value. Each half then moves to `spare`,
  // still so.
  Loss Split(Target target, Point<Real>* points, Point<Real>* spare, size_t start,
             size_t stop) const {
    const uint32_t* groups = target.by_key.starts();
    const size_t n = stop - start;
    if (groups[stop - 1] == start) {  // All tie, so no pair counts.
      Finish(target, points + start, n, nullptr);
      return {};
    }
    if (n <= kLeaf) return PairByPair(target, points + start, n);

    const size_t half = start + n / 2;
    const size_t middle =
        groups[half] > start ? groups[half] : target.by_key.Stop(half);
    const Halves halves{start, middle, stop};
    Loss loss = list_.logistic ? SplitDecays(points, spare, halves)
                               : SplitWindows(points, spare, halves, target);
    Loss parts[2];
    machine_.threads.ForEach(2, 5.0 * double(n * BitWidth(n / kLeaf)), [&](size_t k) {
      parts[k] =
          Split(target, spare, points, k == 0 ? start : middle, k == 0 ? middle : stop);
    });
    for (const Loss& part : parts) loss += part;
    return loss;
  }

  // Each of these two sums the pairs between the halves, and moves the halves apart.
  Loss SplitDecays(Point<Real>* points, Point<Real>* spare, Halves halves) const {
    const auto [start, middle, stop] = halves;
    const Sides sides{uint32_t(middle), uint32_t(middle)};
    Loss loss{kernels_.sweep_slopes(Some(points + start, stop - start), sides), 0};
    // For the two sides, the decay since its last point, and its weight so far.
    double decays[2] = {};
    double weights[2] = {};
    for (size_t at = start, highs = 0; at < stop; ++at) {
      constexpr double kCounts[] = {1, 0, 1};
      const Point<Real>& point = points[at];
      const bool is_high = point.place >= middle;
      const double low = kCounts[is_high];
      const double high = kCounts[1 + is_high];
      Point<Real>& moved = spare[halves.Moved(at, highs, is_high)] = point;
      moved.scaled = (low * decays[0] + high * decays[1]) * point.scaled;
      decays[0] = decays[0] * (high * point.scaled) + low;
      decays[1] = decays[1] * (low * point.scaled) + high;
      loss.wrong += 2 * low * point.earlier * weights[1];
      weights[0] += low * point.earlier;
      weights[1] += high * point.later;
      highs += is_high;
    }
    loss.ordered = weights[0] * weights[1];
    return loss;
  }

  Loss SplitWindows(const Point<Real>* points, Point<Real>* spare, Halves halves,
                    Target target) const {
    const auto [start, middle, stop] = halves;
    Moments* sums = moments_.data() + (Spaced(start) - start);
    uint32_t* highs = target.highs + (Spaced(start) - start);
    uint32_t* origins = target.origins;
    highs[start] = 0;
    for (size_t at = start, count = 0; at < stop; ++at) {
      const bool is_high = points[at].place >= middle;
      const size_t to = halves.Moved(at, count, is_high);
      spare[to] = points[at];
      origins[to] = uint32_t(at);
      highs[at + 1] = uint32_t(count += is_high);
    }
    sums[start] = {};
    Accumulate(spare + start, middle - start, &Point<Real>::earlier, sums + start);
    Accumulate(spare + middle, stop - middle, &Point<Real>::later, sums + middle);

    double wrong = 0;
    const auto visit = [&, halves](auto is_high, size_t at, Point<Real>& point) {
      const auto moved = [&](size_t index, bool side) {
        return halves.Moved(index, highs[index], side);
      };
      const Moments& here = sums[moved(at, !is_high)];
      const Window left =
          Between<1>(sums[moved(point.start, !is_high)], here, point.scaled);
      const Window right =
          Between<-1>(here, sums[moved(point.stop, !is_high)], point.scaled);
      point.sum +=
          (is_high ? point.later : -point.earlier) * (left.Slope() + right.Slope());
      point.start = uint32_t(moved(point.start, is_high));
      point.stop = uint32_t(moved(point.stop, is_high));
      if (!is_high) return;
      const double after = sums[halves.middle].weight - here.weight;
      wrong += point.later * ((left.weight - left.Sign()) +
                              (2 * after - right.weight + right.Sign()));
    };
    for (size_t at = start; at < middle; ++at)
      visit(std::false_type(), origins[at], spare[at]);
    for (size_t at = middle; at < stop; ++at)
      visit(std::true_type(), origins[at], spare[at]);
    const double earlier = sums[middle].weight;
    return {wrong, earlier * (sums[stop].weight - earlier)};
  }

  Loss PairByPair(Target target, const Point<Real>* points, size_t n) const {
    Real reals[3 * kLeaf] = {};
    SameSizeInt<Real> keys[kLeaf] = {};
    for (size_t k = 0; k < n; ++k) {
      reals[k] = points[k].value;
      reals[kLeaf + k] = points[k].earlier;
      reals[2 * kLeaf + k] = points[k].later;
      keys[k] = SameSizeInt<Real>(target.by_key.starts()[points[k].place]);
    }
    double sums[3 * kLeaf];
    kernels_.loss({n, kLeaf, list_.per_width, list_.logistic, reals, keys,
                   reals + kLeaf, std::min<size_t>(list_.rank, 1)},
                  sums);
    Finish(target, points, n, sums);
    Loss loss;
    for (size_t k = 0; k < n; ++k) loss += {sums[kLeaf + k], sums[2 * kLeaf + k]};
    return loss;
  }

  // Hands over the gradient of points that are split no further.
  static void Finish(Target target, const Point<Real>* points, size_t n,
                     const double* more) {
    for (size_t k = 0; k < n; ++k) {
      target.gradient[target.by_key.items()[points[k].place]] +=
          (more != nullptr ? more[k] : 0) - points[k].sum;
    }
  }

  Machine machine_;
  const SmoothKernels<Real>& kernels_;
  SmoothList<Real> list_;
  Sorter by_value_;
  Buffer<Point<Real>> points_;
  Buffer<Moments> moments_;
};

}  // namespace jaxperm
