// Sums of smooth signs, with an item in each lane and all the others in turn.
//
// Each pair is thus visited twice. In return nothing is scattered, and tied items get
// exactly equal sums.
#pragma once

#include "simd/vector.h"

namespace jaxperm {
namespace {

// A smooth sign g at some distances that are not negative.
template <class Lanes>
struct Curve {
  Lanes sign;
  Lanes tail;  // 1 - sign, without cancellation
  Lanes slope;
};

template <class Lanes>
Curve<Lanes> Uniform(Lanes distance) {
  const Lanes near = distance < 1 ? distance : Lanes{} + 1;
  return {near * (2 - near), (1 - near) * (1 - near), 2 * (1 - near)};
}

// exp(-distance) as a sum, so that 1 - exp(-distance) keeps its digits too.
template <class Lanes>
struct Decay {
  Lanes power;  // of two
  Lanes excess;
};

// From exp(-distance) = 2^k exp(r), with |r| ≤ log(2) / 2.
template <class Real, class Lanes>
[[gnu::always_inline]] inline Decay<Lanes> Exponential(Lanes distance) {
  constexpr bool kDouble = sizeof(Real) == 8;
  using Bits = Vector<std::make_unsigned_t<SameSizeInt<Real>>, sizeof(Lanes)>;
  // `SATURATED` in _pairs/sweeps.py. From here on, the sign is exactly 1.
  const auto is_near = distance < 64;
  const Lanes near = is_near ? distance : Lanes{};
  // Adding this rounds to an integer, and leaves the exponent of 2^k in the low bits.
  constexpr Real kRounder = kDouble ? Real(0x1.8p52 + 1023) : Real(0x1.8p23 + 127);
  const Lanes rounded = kRounder - near * Real(1.4426950408889634);
  const Lanes k = rounded - kRounder;
  // log(2) in two parts, of which the first has exact multiples.
  const Lanes r = k * Real(-0.693359375) - near + k * Real(2.1219444005469058e-4);
  const Lanes power = is_near ? Lanes(Bits(rounded) << (kDouble ? 52 : 23)) : Lanes{};

  // Taylor's series for exp(r) - 1, by Horner's rule.
  constexpr int kDegree = kDouble ? 13 : 7;
  double coefficient = kDouble ? 1 / 6227020800.0 : 1 / 5040.0;
  Lanes series = Lanes{} + Real(coefficient);
#pragma GCC unroll 16
  for (int degree = kDegree; degree > 1; --degree) {
    coefficient = degree == 2 ? 1 : coefficient * degree;
    series = series * r + Real(coefficient);
  }
  return {power, power * r * series};
}

// tanh(distance / 2).
template <class Lanes>
Curve<Lanes> Logistic(Decay<Lanes> decay) {
  const Lanes whole = decay.power + decay.excess;
  const Lanes share = 1 / (1 + whole);
  const Lanes tail = 2 * whole * share;
  return {(1 - decay.power - decay.excess) * share, tail, tail * share};
}

// The weights of the pairs of the items from `first` with one other, where `above`
// marks those with the larger key.
template <class Lanes, class Real, class Mask>
[[gnu::always_inline]] inline Lanes PairWeights(const SmoothList<Real>& list,
                                                size_t first, size_t other,
                                                Mask above) {
  Lanes as_earlier{};
  Lanes as_later{};
  for (size_t k = 0; k < list.rank; ++k) {
    const Real* earlier = list.columns + k * list.stride;
    const Real* later = earlier + list.rank * list.stride;
    as_earlier += Load<Lanes>(earlier + first) * later[other];
    as_later += earlier[other] * Load<Lanes>(later + first);
  }
  return above ? as_later : as_earlier;
}

template <class Isa, class Real, SmoothSum kSum, bool kLogistic>
void SumAgainstAll(const SmoothList<Real>& list, size_t first, double* sums) {
  using Lanes = Vector<Real, Isa::kBytes>;
  using Keys = Vector<SameSizeInt<Real>, Isa::kBytes>;
  constexpr size_t kLanes = Isa::kBytes / sizeof(Real);
  constexpr size_t kSums = kSum == SmoothSum::kLoss ? 3 : 1;
  // Longer sums go on in double precision.
  constexpr size_t kStretch = 64;
  const auto values = Load<Lanes>(list.values + first);
  const auto keys = kSum == SmoothSum::kLoss ? Load<Keys>(list.keys + first) : Keys{};
  const Keys minus = Keys(-Lanes{});
  double totals[kSums][kLanes] = {};
  for (size_t start = 0; start < list.n; start += kStretch) {
    Lanes part[kSums] = {};
    const size_t stop = Min(start + kStretch, list.n);
    const auto gap = [&](size_t other) {
      return (values - list.values[other]) * list.per_width;
    };
    // In two passes, since a CPU overlaps more turns of a short loop.
    Decay<Lanes> decays[kLogistic ? kStretch : 1];
    for (size_t other = start; kLogistic && other < stop; ++other) {
      decays[other - start] = Exponential<Real>(Lanes(Keys(gap(other)) & ~minus));
    }
    for (size_t other = start; other < stop; ++other) {
      const Lanes t = gap(other);
      const Curve<Lanes> at = kLogistic ? Logistic(decays[other - start])
                                        : Uniform(Lanes(Keys(t) & ~minus));
      if constexpr (kSum == SmoothSum::kSigns) {
        part[0] += Lanes(Keys(at.sign) ^ (Keys(t) & minus));
      } else if constexpr (kSum == SmoothSum::kChanges) {
        part[0] += at.slope * (Load<Lanes>(list.columns + first) - list.columns[other]);
      } else {
        const auto above = keys > list.keys[other];
        const Lanes weight = list.rank == 0
                                 ? Lanes{} + 1
                                 : PairWeights<Lanes>(list, first, other, above);
        const Lanes as_later = above ? weight : Lanes{};
        const Lanes as_earlier = keys < list.keys[other] ? weight : Lanes{};
        part[0] += (as_earlier - as_later) * at.slope;
        part[1] += as_later * (t > 0 ? at.tail : 2 - at.tail);
        part[2] += as_later;
      }
    }
    for (size_t k = 0; k < kSums; ++k) {
      for (size_t lane = 0; lane < kLanes; ++lane) totals[k][lane] += part[k][lane];
    }
  }
  for (size_t k = 0; k < kSums; ++k) {
    __builtin_memcpy(sums + k * list.stride + first, totals[k], sizeof(totals[k]));
  }
}

// Writes each item's sums over all the items, as columns of the list's stride.
template <class Isa, class Real, SmoothSum kSum>
void SmoothSums(const SmoothList<Real>& list, double* sums) {
  for (size_t first = 0; first < list.n; first += Isa::kBytes / sizeof(Real)) {
    if (list.logistic) {
      SumAgainstAll<Isa, Real, kSum, true>(list, first, sums);
    } else {
      SumAgainstAll<Isa, Real, kSum, false>(list, first, sums);
    }
  }
}

}  // namespace
}  // namespace jaxperm
