// What two samples or two lists share, against brute force.
#include <map>
#include <memory>
#include <numeric>

#include "core/correlations.h"
#include "core/lists.h"
#include "core/shapes.h"
#include "harness.h"

namespace jaxperm {
namespace {

using Row = std::vector<double>;

bool Near(double a, double b) {
  return std::abs(a - b) <= 1e-9 * (1 + std::abs(b)) || (a != a && b != b);
}

int Sign(double a, double b) { return int(a < b) - int(b < a); }

// 0 with no ties, 1 with few, and 2 with many.
double TieLevel(const Row& x) {
  const auto n = double(x.size());
  double tied = -n;
  for (const double value : x) tied += double(std::count(x.begin(), x.end(), value));
  return double(tied > 0) + double(128 * tied > n * (n - 1));
}

// The skewness, the kurtosis and the step of one sample, item by item.
Row ShapeByItems(Row x) {
  const auto n = double(x.size());
  if (TieLevel(x) < 2) std::iota(x.begin(), x.end(), 0);
  double powers[5] = {};
  Row groups = {0};
  for (size_t i = 0; i < x.size(); ++i) {
    double rank = 0;
    for (const double other : x) rank += Sign(other, x[i]);
    for (int k = 2; k < 5; ++k) powers[k] += std::pow(rank, k);
    if (std::find(x.begin(), x.end(), x[i]) == x.begin() + int64_t(i)) {
      groups.push_back(double(std::count(x.begin(), x.end(), x[i])));
    }
  }
  if (powers[2] == 0) return {0, 0, 0};
  std::sort(groups.rbegin(), groups.rend());
  const double third = powers[3] / std::pow(powers[2], 1.5);
  const double fourth = n * (n + 1) * powers[4] / std::pow(powers[2], 2) - 3 * (n - 1);
  return {n > 2 ? third * std::sqrt(n * std::sqrt(n - 1) / (n - 2)) : 0,
          n > 3 ? fourth * std::sqrt((n - 1) / ((n + 1) * n * (n - 2) * (n - 3))) : 0,
          (groups[0] + groups[1]) / std::sqrt(powers[2]) * std::pow(n - 1, 0.25)};
}

// The moments of tau-a, tau-b and rho, with the textbook's variance.
std::vector<Row> Correlations(const double* x, const double* y, size_t length) {
  Row a;
  Row b;
  for (size_t i = 0; i < length; ++i) {
    if (std::isnan(x[i]) || std::isnan(y[i])) continue;
    a.push_back(x[i]);
    b.push_back(y[i]);
  }
  const auto n = double(a.size());
  if (n < 2) return std::vector<Row>(3, {NAN, n, NAN, -1, 0, 0, 0});
  double signs[3] = {};
  double ranks[3] = {};
  double ties[2][3] = {};
  for (size_t i = 0; i < a.size(); ++i) {
    double rank[2] = {};
    double others[2] = {-1, -1};
    for (size_t j = 0; j < a.size(); ++j) {
      const double s[] = {double(Sign(a[j], a[i])), double(Sign(b[j], b[i]))};
      for (size_t k = 0; k < 3; ++k) signs[k] += s[k / 2] * s[(k + 1) / 2] / 2;
      for (size_t k = 0; k < 2; ++k) {
        rank[k] += s[k];
        others[k] += s[k] == 0;
      }
    }
    for (size_t k = 0; k < 3; ++k) ranks[k] += rank[k / 2] * rank[(k + 1) / 2];
    for (size_t k = 0; k < 2; ++k) {
      ties[k][0] += others[k];
      ties[k][1] += others[k] * (others[k] - 1);
      ties[k][2] += others[k] * (2 * others[k] + 7);
    }
  }
  const double pairs = n * (n - 1) / 2;
  const double variance =
      (2 * pairs * (2 * n + 5) - ties[0][2] - ties[1][2]) / 18 +
      ties[0][0] * ties[1][0] / (4 * pairs) +
      (n > 2 ? ties[0][1] * ties[1][1] / (18 * pairs * (n - 2)) : 0);
  const double tied = std::max(TieLevel(a), TieLevel(b));
  const double z = signs[0] * signs[2] > 0 ? signs[1] / std::sqrt(variance) : NAN;
  const double minority = tied > 0 ? -tied : (pairs - std::abs(signs[1])) / 2;
  const double rho = ranks[1] / std::sqrt(ranks[0] * ranks[2]);
  std::vector<Row> moments = {
      {signs[1] / pairs, n, z, minority},
      {signs[1] / std::sqrt(signs[0] * signs[2]), n, z, minority},
      {rho, n, rho * std::sqrt(n - 1),
       tied > 0 ? -tied : (ranks[0] - std::abs(ranks[1])) / 4}};
  const Row left = ShapeByItems(a);
  const Row right = ShapeByItems(b);
  for (Row& row : moments) {
    for (size_t k = 0; k < 3; ++k) row.push_back(left[k] * right[k]);
  }
  return moments;
}

void TestShapes(size_t m, size_t n) {
  Table<double> table(m, n, false);
  for (double& value : table.values) value = std::isnan(value) ? 0 : value;
  Row expected_ranks;
  Row expected_shapes;
  for (size_t row = 0; row < m; ++row) {
    const Row x(&table.values[row * n], &table.values[row * n] + n);
    for (const double value : x) {
      expected_ranks.push_back(0);
      for (const double other : x) expected_ranks.back() += Sign(other, value);
    }
    expected_shapes.push_back(TieLevel(x));
    for (const double factor : ShapeByItems(x)) expected_shapes.push_back(factor);
  }
  OnEveryMachine([&](Machine machine) {
    Row ranks(m * n);
    Row shapes(m * 4);
    RanksAndShapes(machine, table.samples, ranks.data(), shapes.data());
    const bool holds =
        ranks == expected_ranks &&
        std::equal(shapes.begin(), shapes.end(), expected_shapes.begin(), Near);
    Check(holds, "shapes", machine, n);
  });
}

// With p = 0, the Gram is symmetric.
void TestCorrelations(size_t m, size_t p, size_t n, bool omit) {
  Table<double> table(m + p, n, false);
  reference::Random random(n);
  Row& values = table.values;
  for (size_t i = 0; i < values.size(); ++i) {
    if (!omit && std::isnan(values[i])) values[i] = 0;
    if (omit && random() % 4 < i / n % 5) values[i] = NAN;
  }
  const Samples x = table.samples.Slice(0, m);
  const Samples y = p == 0 ? x : table.samples.Slice(m, p);
  const size_t entries = m * y.rows;
  std::vector<std::vector<Row>> expected;
  for (size_t k = 0; k < entries; ++k) {
    expected.push_back(Correlations(static_cast<const double*>(x.Row(k / y.rows)),
                                    static_cast<const double*>(y.Row(k % y.rows)), n));
  }
  OnEveryMachine([&](Machine machine) {
    for (size_t kind = 0; kind < (omit ? 3 : 2); ++kind) {
      const size_t moments = size_t(Moment::kStep) + 1;
      Row out(moments * entries, -7);
      Correlate(machine, {x, y, p == 0, Correlation(kind), omit, moments}, out.data());
      bool holds = true;
      for (size_t k = 0; k < out.size(); ++k) {
        holds &= Near(out[k], expected[k % entries][kind][k / entries]);
      }
      Check(holds, "correlations", machine, n);
    }
  });
}

using Positions = std::map<int32_t, size_t>;

// The shared items, the opposed pairs, the sum of depths, its flag, and that of
// weights.
Row Overlaps(const Positions& a, const Positions& b, const Row& table, size_t side) {
  Row sums(5);
  const size_t shorter = std::min(a.size(), b.size());
  size_t aligned = 0;
  for (const auto& [item, here] : a) {
    if (b.count(item) == 0) continue;
    const size_t there = b.at(item);
    const size_t later = std::max(here, there);
    sums[0] += 1;
    sums[2] += table[later] +
               table[1 + (later < shorter ? shorter : std::max(a.size(), b.size()))];
    aligned += here == there;
    for (const auto& [other, at] : b) sums[1] += a.count(other) == 0 && at < there;
    for (const auto& [other, at] : a) {
      const auto found = b.find(other);
      if (at >= here) continue;
      if (found == b.end() || found->second > there) {
        sums[1] += 1;
      } else {
        sums[4] += table[at * side + here] * table[found->second * side + there];
      }
    }
  }
  sums[3] = aligned > 0 && aligned == shorter;
  return sums;
}

// Lists that are not `valid` hold any numbers, and must only stay in bounds.
void TestLists(size_t m, size_t k, size_t p, size_t b_k, bool valid = true) {
  reference::Random random(m + k);
  const size_t side = std::max(k, b_k);
  std::vector<int32_t> items[2];
  std::vector<Positions> positions;
  std::vector<int32_t> catalogue(std::min(side + side / 8 + 1, m * k + p * b_k));
  std::iota(catalogue.begin(), catalogue.end(), 0);
  for (size_t row = 0; row < m + p; ++row) {
    if (row % 3 != 2) std::shuffle(catalogue.begin(), catalogue.end(), random);
    const size_t length = row % 3 == 2 ? random() % side : side;
    positions.emplace_back();
    for (size_t at = 0; at < (row < m ? k : b_k); ++at) {
      const auto any = int32_t(random() % 300 == 0 ? random() : random() % 3);
      items[row >= m].push_back(!valid ? any : at < length ? catalogue[at] : -1);
      if (at < length) positions.back()[catalogue[at]] = at;
    }
  }
  const Lists a{items[0].data(), m, k};
  const ListJob job{a, p == 0 ? a : Lists{items[1].data(), p, b_k}, p == 0};
  const size_t entries = m * job.b.rows;
  Row table(side * side + 2);
  for (double& value : table) value = double(random() % 9);
  Row upper(side * side);
  for (size_t i = 0; i < upper.size(); ++i)
    upper[i] = i / side < i % side ? table[i] : 0;
  std::vector<Row> expected;
  for (size_t e = 0; e < entries; ++e) {
    const size_t other = (p == 0 ? 0 : m) + e % job.b.rows;
    expected.push_back(
        Overlaps(positions[e / job.b.rows], positions[other], table, side));
  }
  OnEveryMachine([&](Machine machine) {
    std::vector<int32_t> shared(entries, -7);
    std::vector<int32_t> opposed(entries, -7);
    Row depths(entries, -7);
    Row weights(entries, -7);
    const auto nested = std::make_unique<bool[]>(entries);
    CountOverlaps(machine, job, shared.data(), opposed.data());
    SumDepths(machine, job, table.data(), &table[1], depths.data(), nested.get());
    SumPairWeights(machine, job, upper.data(), weights.data());
    bool holds = true;
    for (size_t e = 0; e < entries; ++e) {
      const Row found{double(shared[e]), double(opposed[e]), depths[e],
                      double(nested[e]), weights[e]};
      holds &= valid ? found == expected[e] : size_t(shared[e]) <= side;
    }
    Check(holds, "lists", machine, k);
  });
}

}  // namespace

void TestSharedItems() {
  for (const bool omit : {false, true}) {
    for (const size_t n : {2, 3, 9, 65}) TestCorrelations(22, 0, n, omit);
    TestCorrelations(4, 7, 300, omit);
    TestCorrelations(1, 1, 2100, omit);
  }
  TestCorrelations(80, 0, 20, true);
  for (const size_t n : {1, 2, 3, 9, 700}) TestShapes(22, n);
  TestLists(1, 1, 0, 0);
  TestLists(150, 9, 0, 0);
  TestLists(7, 5, 9, 12);
  TestLists(2, 300, 3, 260);
  TestLists(9, 250, 0, 0, false);
  TestLists(4, 250, 5, 200, false);
}

}  // namespace jaxperm
