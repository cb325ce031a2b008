// Sums of the uniform smooth sign over a sorted list, in O(n).
//
// That sign is a quadratic within one width, so running moments give its sums. They are
// kept in two scales that start again every second width, one width apart. The window
// on either side of a point then lies within one turn of one scale, and no moment is
// large.
#pragma once

#include <utility>

#include "core/backend.h"

namespace jaxperm {

// Σ w, and on each scale Σ w y and Σ w y².
struct Moments {
  double weight;
  double powers[2][2];
};

// Σ w, Σ w t and Σ w t², over the points on one side that are t < 1 widths away.
struct Window {
  double weight;
  double first;
  double second;

  [[nodiscard]] double Sign() const { return 2 * first - second; }
  [[nodiscard]] double Slope() const { return 2 * (weight - first); }
};

// Gives each point its place on the first scale, and the ends of its two windows.
template <class Real>
void FindWindows(Point<Real>* points, size_t n, double per_width) {
  for (size_t first = 0, stop = 1; first < n; first = stop++) {
    // Within a run that has no gap of a width, `sum` holds the distance from its start.
    for (; stop < n; ++stop) {
      const double value = points[stop].value;
      if ((value - points[stop - 1].value) * per_width >= 1) break;
      points[stop].sum = (value - points[first].value) * per_width;
    }
    // A merge with no branch. The last write to each end is the one that counts.
    size_t other = first;
    for (size_t at = first; at < stop;) {
      const bool is_far = points[at].sum - points[other].sum >= 1;
      points[other].stop = uint32_t(at);
      points[at].start = uint32_t(other);
      other += is_far;
      at += !is_far;
    }
    for (; other < stop; ++other) points[other].stop = uint32_t(stop);
  }
  for (size_t at = 0; at < n; ++at) {
    const double distance = std::exchange(points[at].sum, 0);
    points[at].scaled = distance - 2 * double(int64_t(distance / 2));
  }
}

// Goes on from the running moments `sums[0]`, and writes those after each point.
template <class Real>
void Accumulate(const Point<Real>* points, size_t n, Real Point<Real>::* field,
                Moments* sums) {
  Moments total = sums[0];
  for (size_t at = 0; at < n; ++at) {
    const double weight = points[at].*field;
    const double place = points[at].scaled;
    const double places[] = {place, place + 1 - 2 * double(int(place))};
    total.weight += weight;
    for (size_t scale = 0; scale < 2; ++scale) {
      total.powers[scale][0] += weight * places[scale];
      total.powers[scale][1] += weight * places[scale] * places[scale];
    }
    sums[at + 1] = total;
  }
}

// The window between two running moments, from a point at `place` on the first scale.
// With `kStep` = 1 it lies before the point, and with -1 after it. `turns` is 0 if the
// whole list spans less than a width; tiny signs then keep their digits.
template <int kStep>
[[gnu::always_inline]] inline Window Between(const Moments& from, const Moments& to,
                                             double place, int turns = 1) {
  const int whole = int(place);
  const int ahead = kStep > 0 ? turns : 0;
  const int scale = whole ^ ahead;
  const double own = place - whole + ahead;
  const double weight = to.weight - from.weight;
  const double first = to.powers[scale][0] - from.powers[scale][0];
  const double second = to.powers[scale][1] - from.powers[scale][1];
  const double gaps = own * weight - first;
  return {weight, kStep * gaps, (gaps - first) * own + second};
}

}  // namespace jaxperm
