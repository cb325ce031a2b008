// Weighted dominance sums by a tree of prefix sums, in O(n log n).
//
// A sweep visits the items in x's order, and enters each one's weight at its position
// in y. A node has a counter for each child, which holds the weight of the children
// before it. So entering a weight adds one vector at each level, and the weight below a
// position is one counter from each level. Sums are in double precision, whatever the
// weights are.
#pragma once

#include "simd/vector.h"

namespace jaxperm {
namespace {

// The root stays in registers, and can afford to be wider than the other nodes.
constexpr size_t kRootWidth = 16;
constexpr size_t kNodeWidth = 8;
constexpr int kMaxDepth = 8;  // enough for 2^28 items

// Row c has a 1 for each counter that includes child c.
template <bool kAbove>
struct Steps {
  alignas(64) double row[kRootWidth][kRootWidth] = {};

  constexpr Steps() {
    for (size_t child = 0; child < kRootWidth; ++child) {
      for (size_t counter = 0; counter < kRootWidth; ++counter) {
        row[child][counter] = (kAbove ? counter < child : counter > child) ? 1 : 0;
      }
    }
  }
};

template <bool kAbove>
constexpr Steps<kAbove> kSteps{};

// Calls `visit(x, y, sum)` for each item, where x and y are its positions, and the sum
// is of the weights of the items strictly before it in both; or, if `kAbove`, after it.
template <class Isa, int kDepth, bool kAbove, class Visit>
void SweepAtDepth(Sweep sweep, ByPosition<const double> weights, Visit& visitor) {
  using Reals = typename Isa::Reals;
  constexpr size_t kReals = Isa::kBytes / sizeof(double);
  const size_t n = sweep.n;
  Visit visit = visitor;  // A local copy can stay in registers.

  double* levels[kDepth + 1];
  double* end = sweep.tree;
  for (int level = 0; level < kDepth; ++level) {
    levels[level] = end;
    end += (((n - 1) >> (3 * level + 3)) + 1) * kNodeWidth;
  }
  double* const stored_root = end;
  __builtin_memset(sweep.tree, 0, (end + kRootWidth - sweep.tree) * sizeof(double));
  Reals root[kRootWidth / kReals] = {};

  const auto enter = [&](size_t x, size_t y) __attribute__((always_inline)) {
    const double weight = weights.x[x] * weights.y[y];
#pragma GCC unroll 8
    for (int level = 0; level < kDepth; ++level) {
      const size_t child = y >> (3 * level);
      double* node = levels[level] + (child & ~(kNodeWidth - 1));
      const double* step = kSteps<kAbove>.row[child % kNodeWidth];
#pragma GCC unroll 8
      for (size_t k = 0; k < kNodeWidth; k += kReals) {
        Store(node + k, Load<Reals>(node + k) + weight * Load<Reals>(step + k));
      }
    }
    const double* step = kSteps<kAbove>.row[y >> (3 * kDepth)];
#pragma GCC unroll 8
    for (size_t k = 0; k < kRootWidth; k += kReals) {
      root[k / kReals] += weight * Load<Reals>(step + k);
      Store(stored_root + k, root[k / kReals]);
    }
  };

  const auto place = [&](size_t count) { return kAbove ? n - 1 - count : count; };
  size_t entered = 0;
  size_t next_x = sweep.x[place(0)];
  size_t next_y = sweep.y[place(0)];
  for (size_t count = 0; count < n; ++count) {
    // Reading an item ahead keeps the loads from waiting for the stores' addresses.
    const size_t x = next_x;
    const size_t y = next_y;
    next_x = sweep.x[place(Min(count + 1, n - 1))];
    next_y = sweep.y[place(Min(count + 1, n - 1))];
    double sum = stored_root[y >> (3 * kDepth)];
#pragma GCC unroll 8
    for (int level = 0; level < kDepth; ++level) sum += levels[level][y >> (3 * level)];
    visit(x, y, sum);
    // A tied group of x enters only after all its items have been visited.
    if (next_x == x) continue;
    for (; __builtin_expect(entered < count, 0); ++entered)
      enter(x, sweep.y[place(entered)]);
    enter(x, y);
    ++entered;
  }
  visitor = visit;
}

template <class Isa, bool kAbove, int kDepth = 0, class Visit>
void RunSweep(Sweep sweep, ByPosition<const double> weights, Visit& visit) {
  if constexpr (kDepth < kMaxDepth) {
    if (sweep.n > kRootWidth << (3 * kDepth)) {
      return RunSweep<Isa, kAbove, kDepth + 1>(sweep, weights, visit);
    }
  }
  SweepAtDepth<Isa, kDepth, kAbove>(sweep, weights, visit);
}

struct AddToTotal {
  ByPosition<const double> weights;
  bool minimum;
  double total;

  void operator()(size_t x, size_t y, double sum) {
    total +=
        sum * (minimum ? Min(weights.x[x], weights.y[y]) : weights.x[x] * weights.y[y]);
  }
};

struct AddToGradient {
  ByPosition<const double> weights;
  double scale;
  ByPosition<double> gradient;

  void operator()(size_t x, size_t y, double sum) const {
    const double slope = scale * sum;
    gradient.x[x] += slope * weights.y[y];
    gradient.y[y] += slope * weights.x[x];
  }
};

// Σ g_i h_j over the items i that are before j in both samples. Here g is the product
// of an item's two `earlier` weights, and h the product or `minimum` of its `later`
// ones.
template <class Isa>
double DominanceSum(Sweep sweep, ByPosition<const double> earlier,
                    ByPosition<const double> later, bool minimum) {
  AddToTotal add{later, minimum, 0};
  RunSweep<Isa, false>(sweep, earlier, add);
  return add.total;
}

// Adds `scale` times the gradient of that sum, for the product.
template <class Isa>
void DominanceGradient(Sweep sweep, ByPosition<const double> earlier,
                       ByPosition<const double> later, double scale,
                       ByPosition<double> d_earlier, ByPosition<double> d_later) {
  AddToGradient as_later{later, scale, d_later};
  RunSweep<Isa, false>(sweep, earlier, as_later);
  AddToGradient as_earlier{earlier, scale, d_earlier};
  RunSweep<Isa, true>(sweep, later, as_earlier);
}

}  // namespace
}  // namespace jaxperm
