// Sums of the logistic smooth sign over a sorted list, in O(n).
//
// That sign is a short sum of exponentials, each of which is one running sum.
#pragma once

#include "kernels/smooth.h"

namespace jaxperm {
namespace {

// 1 - tanh(t / 2) ≈ Σ tail[k] exp(-(k + 1) t), as `_tail_terms` in _pairs/sweeps.py.
template <size_t kTerms, size_t kRoom>
struct Series {
  double tail[kRoom] = {};
  double slope[kRoom] = {};

  constexpr Series() {
    // The sizes of the coefficients of Chebyshev's T(1 - 2u), by their ratios.
    double sizes[kTerms + 1] = {1};
    for (size_t k = 0; k + 1 < kTerms; ++k) {
      const double degree = kTerms - 1;
      const auto j = double(k);
      sizes[k + 1] = sizes[k] * (degree + j) * (degree - j) / ((j + 0.5) * (j + 1));
    }
    double total = 0;
    for (const double size : sizes) total += 2 * size;
    double rest = total;
    for (size_t k = 0; k < kTerms; ++k) {
      rest -= sizes[k] + (k > 0 ? sizes[k - 1] : 0);
      tail[k] = (k % 2 == 0 ? 2 : -2) * rest / total;
      slope[k] = double(k + 1) * tail[k];
    }
  }
};

// A number for each exponential, in whole vectors.
template <class Isa, class Real>
struct Terms {
  using Reals = typename Isa::Reals;
  static constexpr size_t kLanes = Isa::kBytes / sizeof(double);
  static constexpr size_t kTerms = sizeof(Real) == 4 ? 12 : 20;
  static constexpr size_t kVectors = (kTerms + kLanes - 1) / kLanes;
  static constexpr Series<kTerms, kVectors * kLanes> kSeries{};

  Reals part[kVectors];

  template <class Run>
  [[gnu::always_inline]] static void Each(Run run) {
#pragma GCC unroll 16
    for (size_t k = 0; k < kVectors; ++k) run(k);
  }

  // `first`, joined with itself once, twice and so on.
  template <class Join>
  [[gnu::always_inline]] static Terms Powers(double first, Join join) {
    double lanes[kLanes] = {first};
#pragma GCC unroll 8
    for (size_t k = 1; k < kLanes; ++k)
      lanes[k] = join(lanes[k / 2], lanes[(k - 1) / 2]);
    Terms powers;
#pragma GCC unroll 8
    for (size_t k = 0; k < kLanes; ++k) powers.part[0][k] = lanes[k];
    const Reals stride = Reals{} + lanes[kLanes - 1];
    Each([&](size_t k) {
      if (k > 0) powers.part[k] = join(powers.part[k - 1], stride);
    });
    return powers;
  }

  [[gnu::always_inline]] Reals Times(const double* factors, double origin = 0) const {
    Reals sums = (part[0] - origin) * Load<Reals>(factors);
    Each([&](size_t k) {
      if (k > 0) sums += (part[k] - origin) * Load<Reals>(factors + k * kLanes);
    });
    return sums;
  }

  [[gnu::always_inline]] static double Total(Reals sums) {
    double total = sums[0] + sums[1];
#pragma GCC unroll 4
    for (size_t k = 2; k < kLanes; k += 2) total += sums[k] + sums[k + 1];
    return total;
  }

  // The same for the tail. It is exact if all terms are equal, as they are at width 0.
  [[nodiscard]] double Tail() const {
    return part[0][0] + Total(Times(kSeries.tail, part[0][0]));
  }
};

// Sets each point's `scaled` to exp(-gap) from the one before, or to 1 less that.
template <class Isa, class Real>
void Decays(Points<Real> list, bool complement) {
  using Reals = typename Isa::Reals;
  constexpr size_t kLanes = Isa::kBytes / sizeof(double);
  list.points[0].scaled = 0;
  for (size_t first = 1; first < list.n; first += kLanes) {
    Reals gaps{};
    for (size_t k = 0; k < kLanes; ++k) {
      const Point<Real>* point = list.points + Min(first + k, list.n - 1);
      gaps[k] = double(point->value) - double(point[-1].value);
    }
    const auto [power, excess] = Exponential<double>(gaps * list.per_width);
    const Reals decays = complement ? 1 - power - excess : power + excess;
    for (size_t k = 0; k < kLanes; ++k) {
      list.points[Min(first + k, list.n - 1)].scaled = decays[k];
    }
  }
}

// A list from either end. The gap before a point is that in the direction of travel.
template <class Real, int kStep>
struct Walk {
  Points<Real> list;

  Point<Real>& operator[](size_t k) const {
    return list.points[kStep > 0 ? k : list.n - 1 - k];
  }
  [[nodiscard]] double DecayBefore(size_t k) const {
    return k == 0 ? 0 : (*this)[kStep > 0 ? k : k - 1].scaled;
  }
};

// A CPU overlaps more turns of a short loop, so each sweep takes some points at a time
// through several loops.
constexpr size_t kPointsAtOnce = 64;

template <class Isa, class Real, int kStep>
void SignsFrom(Walk<Real, kStep> walk) {
  // Sums of 1 - exp(-kt), which keep the digits of tiny signs.
  using Sums = Terms<Isa, Real>;
  Sums sums{};
  for (size_t first = 0; first < walk.list.n; first += kPointsAtOnce) {
    const size_t count = Min(kPointsAtOnce, walk.list.n - first);
    Sums terms[kPointsAtOnce];
    for (size_t at = 0; at < count; ++at) {
      terms[at] = Sums::Powers(walk.DecayBefore(first + at),
                               [](auto a, auto b) { return a + b - a * b; });
    }
    for (size_t at = 0; at < count; ++at) {
      const auto before = double(int64_t(first + at));
      Sums::Each([&](size_t k) {
        const auto share = terms[at].part[k];
        sums.part[k] = terms[at].part[k] = sums.part[k] * (1 - share) + before * share;
      });
    }
    for (size_t at = 0; at < count; ++at)
      walk[first + at].sum += kStep * terms[at].Tail();
  }
}

// Adds to each point's `sum` its signs against all the others.
template <class Isa, class Real>
void SweepSigns(Points<Real> list) {
  Decays<Isa>(list, true);
  SignsFrom<Isa>(Walk<Real, 1>{list});
  SignsFrom<Isa>(Walk<Real, -1>{list});
}

template <class Isa, class Real, int kStep>
double SlopesFrom(Walk<Real, kStep> walk, Sides sides) {
  using Sums = Terms<Isa, Real>;
  Sums earlier{};
  Sums later{};
  Sums total{};
  for (size_t first = 0; first < walk.list.n; first += kPointsAtOnce) {
    const size_t count = Min(kPointsAtOnce, walk.list.n - first);
    Sums decays[kPointsAtOnce];
    double weights[kPointsAtOnce][2];
    typename Sums::Reals slopes[kPointsAtOnce];
    for (size_t at = 0; at < count; ++at) {
      decays[at] = Sums::Powers(walk.DecayBefore(first + at),
                                [](auto a, auto b) { return a * b; });
      // Products, since a branch on the side would be a guess.
      constexpr double kCounts[] = {0, 1};
      const Point<Real>& point = walk[first + at];
      weights[at][0] = point.earlier * kCounts[point.place < sides.earlier_below];
      weights[at][1] = point.later * kCounts[point.place >= sides.later_from];
    }
    for (size_t at = 0; at < count; ++at) {
      const auto [a, b] = weights[at];
      Sums cross;
      Sums::Each([&, a = a, b = b](size_t k) {
        const auto decay = decays[at].part[k];
        cross.part[k] = (b * earlier.part[k] - a * later.part[k]) * decay;
        earlier.part[k] = earlier.part[k] * decay + a;
        later.part[k] = later.part[k] * decay + b;
        if (kStep > 0) total.part[k] += cross.part[k];
      });
      slopes[at] = cross.Times(Sums::kSeries.slope);
    }
    for (size_t at = 0; at < count; ++at)
      walk[first + at].sum += Sums::Total(slopes[at]);
  }
  return total.Tail();
}

// With a and b the weights of `sides`, adds Σ (a[i] b[j] - a[j] b[i]) g'(t) over i to
// the `sum` of each point j. Returns the sum of that factor times 1 - g(t), over i < j.
template <class Isa, class Real>
double SweepSlopes(Points<Real> list, Sides sides) {
  SlopesFrom<Isa>(Walk<Real, -1>{list}, sides);
  return SlopesFrom<Isa>(Walk<Real, 1>{list}, sides);
}

template <class Isa, class Real>
constexpr SmoothKernels<Real> kSmoothKernels = {
    SmoothSums<Isa, Real, SmoothSum::kSigns>,
    SmoothSums<Isa, Real, SmoothSum::kChanges>,
    SmoothSums<Isa, Real, SmoothSum::kLoss>,
    Decays<Isa, Real>,
    SweepSigns<Isa, Real>,
    SweepSlopes<Isa, Real>};

}  // namespace
}  // namespace jaxperm
