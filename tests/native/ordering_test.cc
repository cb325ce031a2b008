// The search for a linear order, against the costs of every single move.
#include "core/ordering.h"

#include <numeric>
#include <random>

#include "harness.h"

namespace jaxperm {
namespace {

using Numbers = std::vector<int32_t>;

int64_t Cost(const Numbers& margins, const Numbers& order) {
  int64_t cost = 0;
  for (size_t a = 0; a < order.size(); ++a) {
    for (size_t b = a + 1; b < order.size(); ++b) {
      cost += std::max(margins[order[b] * order.size() + order[a]], 0);
    }
  }
  return cost;
}

bool NoMoveHelps(const Numbers& margins, const Numbers& order) {
  const int64_t cost = Cost(margins, order);
  for (size_t from = 0; from < order.size(); ++from) {
    for (size_t to = 0; to < order.size(); ++to) {
      Numbers moved = order;
      moved.erase(moved.begin() + ptrdiff_t(from));
      moved.insert(moved.begin() + ptrdiff_t(to), order[from]);
      if (Cost(margins, moved) < cost) return false;
    }
  }
  return true;
}

}  // namespace

void TestOrdering() {
  const Threads threads;
  const Machine machine{kScalar, threads};
  std::mt19937 random(0);
  for (const size_t n : {2, 3, 17, 40, 101}) {
    const auto most = int32_t(n % 2 ? 2 : INT32_MAX / n);
    Numbers margins(n * n);
    for (size_t i = 0; i < n; ++i) {
      for (size_t j = 0; j < i; ++j) {
        margins[i * n + j] = std::uniform_int_distribution(-most, most)(random);
        margins[j * n + i] = -margins[i * n + j];
      }
    }
    Numbers items(n);
    std::iota(items.begin(), items.end(), 0);
    Numbers descended = items;
    Numbers kicked = items;
    ImproveOrder({margins.data(), n, 1, 0}, descended.data());
    ImproveOrder({margins.data(), n, 1, 50}, kicked.data());
    Check(std::is_permutation(items.begin(), items.end(), kicked.begin()), "items",
          machine, n);
    Check(n > 40 || NoMoveHelps(margins, kicked), "local optimum", machine, n);
    const int64_t gain = Cost(margins, descended) - Cost(margins, kicked);
    Check(n < 40 ? gain >= 0 : gain > 0, "kicks help", machine, n);
  }
}

}  // namespace jaxperm
