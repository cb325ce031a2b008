// Pair counts against brute force, and with allocations that fail.
#include "core/count.h"

#include <memory>
#include <string>

#include "harness.h"

namespace jaxperm {
namespace {

// `y` is null for symmetric Grams.
template <class X, class Y>
void TestCounts(size_t batch, const Table<X>& x, const Table<Y>* y,
                std::initializer_list<CountMethod> methods) {
  const size_t n = x.samples.n;
  const auto& y_ranks = y != nullptr ? y->ranks : x.ranks;
  const auto& y_missing = y != nullptr ? y->missing : x.missing;
  const size_t m = x.ranks.size() / batch;
  const size_t p = y_ranks.size() / batch;
  std::vector<double> scores;
  std::vector<int32_t> discordant;
  for (size_t i = 0; i < batch * m; ++i) {
    for (size_t j = i / m * p; j < (i / m + 1) * p; ++j) {
      const int64_t opposite = reference::Discordant(x.ranks[i], y_ranks[j]);
      scores.push_back(
          double(reference::Concordant(x.ranks[i], y_ranks[j]) - opposite));
      discordant.push_back(x.missing[i] + y_missing[j] > 0 ? -1 : int32_t(opposite));
    }
  }
  // This one shows that each sample's own untied pairs are right too.
  std::vector<double> distances;
  const auto untied = [](const std::vector<Ranks>& rows) {
    std::vector<double> counts;
    for (const Ranks& row : rows)
      counts.push_back(double(reference::Concordant(row, row)));
    return counts;
  };
  const std::vector<double> x_untied = untied(x.ranks);
  const std::vector<double> y_untied = untied(y_ranks);
  for (size_t k = 0; k < scores.size(); ++k) {
    const double sum = x_untied[k / p] + y_untied[k / (m * p) * p + k % p];
    distances.push_back(discordant[k] == -1 ? NAN : (sum - 2 * scores[k]) / 4);
  }

  OnEveryMachine([&](Machine machine) {
    const auto test = [&](CountMethod method, Statistic statistic,
                          const auto& expected) {
      std::decay_t<decltype(expected)> gram(expected.size(), -7);
      const auto x_nan = std::make_unique<bool[]>(batch * m);
      const auto y_nan = std::make_unique<bool[]>(batch * p);
      const CountSide left{x.samples, x_nan.get()};
      const CountSide right = y ? CountSide{y->samples, y_nan.get()} : left;
      const Formula formula(statistic, n, sizeof(gram[0]));
      CountPairs(machine, {batch, m, p, left, right, !y, formula, gram.data()}, method);
      const auto same = [](auto a, auto b) { return a == b || (a != a && b != b); };
      const auto flags = [](size_t missing, bool flag) {
        return flag == (missing > 0);
      };
      Check(std::equal(gram.begin(), gram.end(), expected.begin(), same) &&
                std::equal(x.missing.begin(), x.missing.end(), left.has_nan, flags) &&
                std::equal(y_missing.begin(), y_missing.end(), right.has_nan, flags),
            ("count by method " + std::to_string(int(method))).c_str(), machine, n);
    };
    for (const CountMethod method : methods) {
      test(method, Statistic::kScore, scores);
      test(method, Statistic::kDistance, distances);
      if (n <= 2000) test(method, Statistic::kDiscordant, discordant);
    }
  });
}

template <class X, class Y = X>
void TestCounts(size_t batch, size_t m, size_t p, size_t n,
                std::initializer_list<CountMethod> methods, int first = 0,
                int patterns = reference::kNumPatterns) {
  const Table<X> x(batch * m, n, n % 2 == 0, first, patterns);
  const Table<Y> y(batch * p, n, n % 2 == 0, first, patterns);
  TestCounts(batch, x, p == 0 ? nullptr : &y, methods);
}

// Fails each allocation in turn, whichever thread makes it.
void TestFailedAllocations(CountMethod method, size_t m, size_t n) {
  const Table<double> x(m, n, false);
  const Pool pool(3);
  const Machine machine{*SupportedBackends()[0], pool.threads()};
  std::vector<float> gram(m * m);
  const Formula formula(Statistic::kTauB, n, sizeof(float));
  const auto has_nan = std::make_unique<bool[]>(m);
  const CountSide side{x.samples, has_nan.get()};
  for (int allowed = 1; allowed < 16; ++allowed) {
    allocations_left = allowed;
    bool thrown = false;
    try {
      CountPairs(machine, {1, m, m, side, side, true, formula, gram.data()}, method);
    } catch (const std::bad_alloc&) {
      thrown = true;
    }
    Check(thrown == (allocations_left.exchange(0) <= 0), "failed allocation", machine,
          n);
  }
}

}  // namespace

void TestCounting() {
  const auto every = {CountMethod::kBits, CountMethod::kPaired, CountMethod::kSplits,
                      CountMethod::kMerges};
  const auto splits = {CountMethod::kSplits, CountMethod::kMerges};
  for (const size_t n : kLengths) {
    if (n > 1) TestCounts<float>(1, 11, 0, n, n > 300 ? splits : every);
  }
  for (const size_t m : {1, 3, 4, 5, 7, 8, 9, 15, 16, 17}) {
    TestCounts<int32_t, double>(1, m, 18 - m, 21, every);
    TestCounts<uint64_t, float>(m, 1, 1, 95, every);
  }
  TestCounts<float>(3, 5, 0, 40, every);
  TestCounts<double>(4, 2, 3, 40, every);
  TestCounts<float>(1, 400, 0, 5, every);
  TestCounts<float>(1, 70, 2000, 3, every);
  // Strips with no tie and chunks with none, and then several rounds of chunks.
  TestCounts<float>(1, 19, 0, 200, every, reference::kDistinct, 1);
  TestCounts<float>(1, 17, 3, 200, every, reference::kDistinct, 2);
  TestCounts<float>(1, 3, 0, 3400, {CountMethod::kBits}, reference::kDistinct, 3);
  TestCounts<float>(1, 2, 3, 2700, {CountMethod::kBits}, reference::kDistinct, 3);
  TestCounts<float>(1, 11, 0, 13001, splits);
  for (const size_t n : {32768, 32769, 65536, 65537}) {
    TestCounts<float>(1, 2, 0, n, splits, reference::kDistinct, 2);
    TestCounts<int32_t>(1, 1, 2, n, splits, reference::kSmallGroups, 2);
  }
  TestCounts<double>(1, 5, 0, 140001, splits, reference::kFewTies, 5);

  TestFailedAllocations(CountMethod::kBits, 64, 300);
  TestFailedAllocations(CountMethod::kPaired, 11, 100);
  TestFailedAllocations(CountMethod::kMerges, 40, 3000);
  TestFailedAllocations(CountMethod::kSplits, 2, 40000);
}

}  // namespace jaxperm
