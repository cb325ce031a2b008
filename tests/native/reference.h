// Samples to test with, and definitions that share no code with the library.
#pragma once

#include <algorithm>
#include <cmath>
#include <cstdint>
#include <cstring>
#include <limits>
#include <numeric>
#include <random>
#include <type_traits>
#include <vector>

namespace reference {

using Random = std::mt19937_64;

enum Pattern : uint8_t {
  kAnyBits,
  kDistinct,
  kOneTie,
  kFewTies,
  kSmallGroups,
  kFiveValues,
  kMostlyZero,
  kConstant,
  kFalling,
  kNearNeighbours,
  kAwkward,
  kNumPatterns,
};

template <class T>
std::vector<T> Draw(Random& random, size_t n, int pattern) {
  using Limits = std::numeric_limits<T>;
  const T awkward[] = {Limits::lowest(),
                       Limits::max(),
                       Limits::infinity(),
                       T(-Limits::infinity()),
                       Limits::quiet_NaN(),
                       T(-Limits::quiet_NaN()),
                       Limits::denorm_min(),
                       T(-T(0)),
                       T(0),
                       T(1)};
  std::vector<T> row(n);
  for (size_t i = 0; i < n; ++i) {
    uint64_t bits = random();
    if (pattern == kNearNeighbours) {
      // Two far clusters, whose members differ in their last bits alone.
      bits =
          (bits >> 63 != 0 ? 0x4000000040000000 : 0x0100000001000000) + bits % (n + 1);
    }
    if (pattern == kAnyBits || pattern == kNearNeighbours)
      std::memcpy(&row[i], &bits, sizeof(T));
    if (pattern == kDistinct || pattern == kOneTie || pattern == kFewTies)
      row[i] = T(i);
    if (pattern == kFewTies && i % 150 < 4) row[i] = T(i - i % 150);
    if (pattern == kSmallGroups) row[i] = T(bits % (n / 3 + 1));
    if (pattern == kFiveValues) row[i] = T(int(bits % 5) - 2);
    if (pattern == kMostlyZero) row[i] = T(bits >> 62 == 0 ? bits % n : 0);
    if (pattern == kFalling) row[i] = T(n - i);
    if (pattern == kAwkward) row[i] = awkward[bits % std::size(awkward)];
  }
  if (pattern == kOneTie) row[0] = row[n - 1];
  if (pattern != kFalling) std::shuffle(row.begin(), row.end(), random);
  return row;
}

template <class T>
bool Before(T a, T b, bool descending) {
  if (a != a || b != b) return a == a;
  return descending ? b < a : a < b;
}

// For each item, the number of items that are strictly before it.
template <class T>
std::vector<size_t> Starts(const std::vector<T>& row, bool descending) {
  const auto before = [=](T a, T b) { return Before(a, b, descending); };
  std::vector<T> sorted = row;
  std::sort(sorted.begin(), sorted.end(), before);
  std::vector<size_t> starts;
  for (const T value : row) {
    starts.push_back(std::lower_bound(sorted.begin(), sorted.end(), value, before) -
                     sorted.begin());
  }
  return starts;
}

using Ranks = std::vector<size_t>;

inline std::vector<size_t> Ordering(const Ranks& x) {
  std::vector<size_t> items(x.size());
  std::iota(items.begin(), items.end(), 0);
  std::stable_sort(items.begin(), items.end(),
                   [&](size_t i, size_t j) { return x[i] < x[j]; });
  return items;
}

// Σ g_i h_j over the items with x_i < x_j and y_i < y_j. Long samples, for which all
// pairs would take too long, use a Fenwick tree.
template <class G, class H>
double DominanceSum(const Ranks& x, const Ranks& y, G g, H h) {
  const size_t n = x.size();
  double total = 0;
  if (n <= 300) {
    for (size_t i = 0; i < n; ++i) {
      for (size_t j = 0; j < n; ++j)
        total += x[i] < x[j] && y[i] < y[j] ? g(i) * h(j) : 0;
    }
    return total;
  }
  const std::vector<size_t> items = Ordering(x);
  std::vector<double> tree(n + 1);
  size_t entered = 0;
  for (const size_t j : items) {
    for (; x[items[entered]] < x[j]; ++entered) {
      const size_t i = items[entered];
      for (size_t node = y[i] + 1; node <= n; node += node & -node) tree[node] += g(i);
    }
    for (size_t node = y[j]; node > 0; node &= node - 1) total += tree[node] * h(j);
  }
  return total;
}

inline int64_t Concordant(const Ranks& x, const Ranks& y) {
  const auto one = [](size_t) { return 1.0; };
  return int64_t(DominanceSum(x, y, one, one));
}

inline int64_t Discordant(const Ranks& x, Ranks y) {
  for (size_t& rank : y) rank = y.size() - 1 - rank;
  return Concordant(x, y);
}

// The isotonic fit at i: the largest, over a ≤ i, of the least mean of a..b with b ≥ i.
template <class Real>
double IsotonicAt(const std::vector<Real>& y, const std::vector<Real>& weights,
                  size_t i) {
  double largest = -HUGE_VAL;
  for (size_t a = 0; a <= i; ++a) {
    double least = HUGE_VAL;
    double moment = 0;
    double mass = 0;
    for (size_t b = a; b < y.size(); ++b) {
      moment += double(weights[b]) * y[b];
      mass += weights[b];
      if (b >= i) least = std::min(least, moment / mass);
    }
    largest = std::max(largest, least);
  }
  return largest;
}

}  // namespace reference
