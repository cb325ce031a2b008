#include "core/ordering.h"

#include <algorithm>
#include <utility>
#include <vector>

namespace jaxperm {
namespace {

using Order = std::vector<int32_t>;

constexpr uint32_t kLongestKick = 100;
constexpr int kMostSweeps = 1000;

uint32_t Hash(uint32_t seed, uint32_t number) {
  uint32_t bits = seed + number * 0x9E3779B9U;
  bits = (bits ^ (bits >> 16)) * 0x85EBCA6BU;
  bits = (bits ^ (bits >> 13)) * 0xC2B2AE35U;
  return bits ^ (bits >> 16);
}

// Moves one item to the first of its best places, unless its own is as good. Adds the
// margins that it lost in its own place to `lost`.
bool Move(const int32_t* margins, int32_t item, Order& order, int64_t& lost) {
  // The sum of the margins so far, with their number in the low bits. One minimum then
  // finds both the least sum and its place.
  constexpr int64_t kUnit = 2 * kMaxOrderedItems;
  int64_t sum = 0;
  int64_t least = 0;
  const auto pass = [&](int32_t other) {
    sum += margins[other] * kUnit + 1;
    least = std::min(least, sum);
  };
  auto own = order.begin();
  for (; *own != item; ++own) pass(*own);
  const int64_t here = sum - (own - order.begin());
  std::for_each(own, order.end(), pass);
  lost += here / kUnit;
  if (least >= here) return false;
  const auto target = order.begin() + (least & (kUnit - 1));
  if (target < own) {
    std::rotate(target, own, own + 1);
  } else {
    std::rotate(own, own + 1, target);
  }
  return true;
}

// Sweeps over the items until none moves, and returns the margins that are then lost.
int64_t Descend(const OrderingJob& job, Order& order, Order& turns) {
  for (int sweep = 0; sweep < kMostSweeps; ++sweep) {
    turns = order;
    int64_t lost = 0;
    bool moved = false;
    for (const int32_t item : turns) {
      moved |= Move(job.margins + item * job.n, item, order, lost);
    }
    if (!moved) return lost;
  }
  int64_t lost = 0;
  for (size_t b = 0; b < job.n; ++b) {
    for (size_t a = 0; a < b; ++a) lost += job.margins[order[b] * job.n + order[a]];
  }
  return lost;
}

bool FollowsEveryMargin(const OrderingJob& job, const Order& order) {
  for (size_t b = 0; b < job.n; ++b) {
    for (size_t a = 0; a < b; ++a) {
      if (job.margins[order[b] * job.n + order[a]] > 0) return false;
    }
  }
  return true;
}

// Shuffles a stretch of the order.
void Kick(uint32_t seed, Order& order) {
  const auto n = uint32_t(order.size());
  const uint32_t length = 2 + Hash(seed, 0) % (std::min(n, kLongestKick) - 1);
  const uint32_t first = Hash(seed, 1) % (n - length + 1);
  // One seed never gives two numbers the same hash.
  std::pair<uint32_t, int32_t> keyed[kLongestKick];
  for (uint32_t k = 0; k < length; ++k)
    keyed[k] = {Hash(seed, 2 + k), order[first + k]};
  std::sort(keyed, keyed + length);
  for (uint32_t k = 0; k < length; ++k) order[first + k] = keyed[k].second;
}

}  // namespace

void ImproveOrder(const OrderingJob& job, int32_t* order) {
  Order best(order, order + job.n);
  Order trial;
  Order turns;
  int64_t least = Descend(job, best, turns);
  const uint32_t kicks = FollowsEveryMargin(job, best) ? 0 : job.kicks;
  for (uint32_t kick = 0; kick < kicks; ++kick) {
    trial = best;
    Kick(Hash(job.seed, kick), trial);
    const int64_t lost = Descend(job, trial, turns);
    if (lost <= least) {
      least = lost;
      best.swap(trial);
    }
  }
  std::copy(best.begin(), best.end(), order);
}

}  // namespace jaxperm
