// Dominance sums, their gradients and isotonic regression, against brute force.
#include "core/dominance.h"
#include "core/isotonic.h"
#include "harness.h"

namespace jaxperm {
namespace {

// The weights are small integers, so that doubles hold every sum exactly.
void TestDominance(size_t m, size_t p, size_t n, size_t x_rank, size_t y_rank) {
  const bool symmetric = p == 0;
  const Table<int32_t> x(m, n, false);
  const Table<int64_t> other(p, n, false, reference::kFewTies, 4);
  const auto& y_ranks = symmetric ? x.ranks : other.ranks;
  if (symmetric) p = m;
  reference::Random random(n);
  const auto draw = [&](size_t size) {
    std::vector<double> values(size);
    for (double& value : values) value = double(random() % 5) - 2;
    return values;
  };
  using Weights = std::vector<std::vector<double>>;
  const auto draw_weights = [&] {
    Weights all{draw(x_rank * n), draw(x_rank * n), draw(y_rank * n), draw(y_rank * n)};
    return symmetric ? Weights{all[0], all[1], all[0], all[1]} : all;
  };
  const auto define = [&](const Weights& w, bool minimum) {
    std::vector<double> gram(m * p);
    for (size_t term = 0; term < m * p * x_rank * y_rank; ++term) {
      const size_t entry = term % (m * p);
      const size_t a = term / (m * p) / y_rank * n;
      const size_t b = term / (m * p) % y_rank * n;
      const Ranks& u = x.ranks[entry / p];
      const Ranks& v = y_ranks[entry % p];
      gram[entry] += reference::DominanceSum(
          u, v, [&](size_t i) { return w[0][a + u[i]] * w[2][b + v[i]]; },
          [&](size_t j) {
            const double own = w[1][a + u[j]];
            return minimum ? std::min(own, w[3][b + v[j]]) : own * w[3][b + v[j]];
          });
    }
    return gram;
  };
  const auto dot = [](const std::vector<double>& a, const std::vector<double>& b) {
    return std::inner_product(a.begin(), a.end(), b.begin(), 0.0);
  };

  const Weights w = draw_weights();
  const Weights direction = draw_weights();
  const std::vector<double> cotangent = draw(m * p);
  const std::vector<double> expected[] = {define(w, false), define(w, true)};
  // The Gram is linear in each of the four arrays.
  std::vector<double> slopes(symmetric ? 2 : 4);
  for (size_t k = 0; k < 4; ++k) {
    Weights moved = w;
    moved[k] = direction[k];
    slopes[k % slopes.size()] += dot(define(moved, false), cotangent);
  }

  const DominanceJob<double> job{
      {x.samples, x_rank, w[0].data(), w[1].data()},
      {symmetric ? x.samples : other.samples, y_rank, w[2].data(), w[3].data()},
      symmetric};
  OnEveryMachine([&](Machine machine) {
    for (const bool minimum : {false, true}) {
      std::vector<double> gram(m * p);
      DominanceGram(machine, job, minimum, gram.data());
      Check(gram == expected[minimum], "dominance", machine, n);
    }
    Weights gradient = w;
    double* out[] = {gradient[0].data(), gradient[1].data(), gradient[2].data(),
                     gradient[3].data()};
    DominancePullback(machine, job, cotangent.data(), out);
    for (size_t k = 0; k < slopes.size(); ++k) {
      Check(dot(gradient[k], direction[k]) == slopes[k], "gradient", machine, n);
    }
  });
}

template <class Real>
void TestIsotonic(const Machine& machine, size_t n) {
  reference::Random random(n);
  std::vector<Real> y(n), weights(n), fit(n);
  std::vector<int32_t> pools(n);
  for (size_t i = 0; i < n; ++i) {
    y[i] = Real(random() % 40 + i) / 7;
    weights[i] = Real(random() % 4);
  }
  const Isotonic<Real> isotonic(n);
  isotonic.Fit(y.data(), weights.data(), fit.data(), pools.data());
  bool right = pools[0] == 0;
  for (size_t i = 0; i < n; ++i) {
    if (weights[i] > 0)
      right &= std::abs(fit[i] - reference::IsotonicAt(y, weights, i)) < 1e-5;
    if (i > 0)
      right &= pools[i] == pools[i - 1] ? fit[i] == fit[i - 1]
                                        : pools[i] == pools[i - 1] + 1;
  }
  Check(right, "isotonic", machine, n);
  // Bad values must not take it out of bounds.
  y = reference::Draw<Real>(random, n, reference::kAwkward);
  weights = reference::Draw<Real>(random, n, reference::kAwkward);
  isotonic.Fit(y.data(), weights.data(), fit.data(), pools.data());
  Check(size_t(pools.back()) < n, "isotonic on bad values", machine, n);
}

}  // namespace

void TestSums() {
  for (const size_t n : kLengths) {
    TestDominance(n > 300 ? 5 : 11, 0, n, 1, 1);
    TestIsotonic<float>({kScalar, Threads()}, std::min<size_t>(n, 100));
    TestIsotonic<double>({kScalar, Threads()}, std::min<size_t>(n, 100));
  }
  TestDominance(3, 4, 50, 2, 3);
  TestDominance(40, 0, 30, 2, 2);
  for (const size_t n : {8192, 8193, 65537}) TestDominance(1, 2, n, 1, 1);
}

}  // namespace jaxperm
