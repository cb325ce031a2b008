// The votes of pairs of items, and the counts of a cross, against brute force.
#include "core/votes.h"

#include <array>
#include <random>

#include "core/cells.h"
#include "harness.h"

namespace jaxperm {
namespace {

void TestPairs(Machine machine, size_t n, size_t k) {
  const int32_t weights[] = {3, -2, 0, 1 << 20, -(1 << 20), 1};
  std::mt19937 random(n);
  std::vector<int32_t> ranks(std::size(weights) * n);
  std::vector<float> shifts(n);
  for (int32_t& rank : ranks) rank = int32_t(random() % 5);
  for (float& shift : shifts) shift = float(random() % 3);
  std::vector<int32_t> expected(n * n);
  std::vector<std::array<int32_t, 4>> all;
  for (size_t i = 0; i < n; ++i) {
    for (size_t j = 0; j < n; ++j) {
      int32_t& sum = expected[i * n + j];
      for (size_t s = 0; s < std::size(weights); ++s) {
        sum += weights[s] * std::clamp(ranks[s * n + j] - ranks[s * n + i], -1, 1);
      }
      const int32_t score = std::abs(sum) > 1 ? sum : 0;
      if (score > 0 || (score == 0 && i < j)) {
        all.push_back({-score, int32_t(shifts[i] - shifts[j]), int32_t(i), int32_t(j)});
      }
    }
  }
  std::sort(all.begin(), all.end());
  const RankTable table{ranks.data(), n};
  const Contrasts contrasts{weights, std::size(weights)};
  std::vector<int32_t> sums(n * n);
  SumContrasts(machine, table, table, contrasts, sums.data());
  Check(sums == expected, "contrasts", machine, n);
  std::vector<int32_t> pairs(2 * k);
  std::vector<float> scores(k);
  FindTopPairs(machine, {table, contrasts, shifts.data(), 1, k}, pairs.data(),
               scores.data());
  bool same = true;
  for (size_t r = 0; r < k; ++r) {
    same &= scores[r] == float(-all[r][0]) && pairs[2 * r] == all[r][2] &&
            pairs[2 * r + 1] == all[r][3];
  }
  Check(same, "top pairs", machine, n);
}

}  // namespace

void TestVotes() {
  OnEveryMachine([](Machine machine) {
    TestPairs(machine, 2, 1);
    TestPairs(machine, 67, 67 * 33);
    TestPairs(machine, 530, 99);
    const int32_t places[] = {0, 1, 1, -9, 0};
    const uint8_t codes[] = {1, 0, 0, 0, 2};
    std::vector<int32_t> table(4, 7);
    CountCells(places, codes, 2, 5, table.data(), 4);
    Check(table == std::vector{0, 2, 1, 0}, "cells", machine, 5);
  });
}

}  // namespace jaxperm
