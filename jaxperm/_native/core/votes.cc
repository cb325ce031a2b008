#include "core/votes.h"

#include <cmath>
#include <mutex>
#include <tuple>
#include <vector>

#include "core/buffer.h"

namespace jaxperm {
namespace {

// The ranks of this many items stay in cache while other items pass by.
constexpr size_t kStrip = 256;
constexpr double kTimePerVote = 0.1;

struct Pair {
  float sum;
  float shift;
  int32_t i;
  int32_t j;

  // Whether this pair is the better one.
  bool operator<(const Pair& other) const {
    return std::tie(other.sum, other.shift, i, j) <
           std::tie(sum, shift, other.i, other.j);
  }
};

// Keeps the k best pairs in a heap, with the worst of them on top.
void Offer(const Pair& pair, size_t k, std::vector<Pair>& heap) {
  if (heap.size() == k) {
    if (!(pair < heap.front())) return;
    std::pop_heap(heap.begin(), heap.end());
    heap.pop_back();
  }
  heap.push_back(pair);
  std::push_heap(heap.begin(), heap.end());
}

// Offers the pairs of item i with the later items of a strip, whose sums are given.
void OfferRow(const TopPairsJob& job, size_t i, size_t first, size_t count,
              const int32_t* sums, std::vector<Pair>& heap) {
  const float least = heap.size() == job.k ? heap.front().sum : 0;
  int contenders = 0;
  for (size_t k = 0; k < count; ++k) contenders += std::abs(float(sums[k])) >= least;
  for (size_t j = std::max(first, i + 1); contenders > 0 && j < first + count; ++j) {
    const auto sum = float(sums[j - first]);
    if (std::abs(sum) < least) continue;
    const auto [a, b] = sum < -job.noise ? std::pair(j, i) : std::pair(i, j);
    const float size = std::abs(sum) > job.noise ? std::abs(sum) : 0;
    Offer({size, job.shifts[b] - job.shifts[a], int32_t(a), int32_t(b)}, job.k, heap);
  }
}

}  // namespace

void SumContrasts(Machine machine, RankTable left, RankTable right, Contrasts contrasts,
                  int32_t* sums) {
  const double time = kTimePerVote * double(kStrip * contrasts.samples);
  const size_t tasks = CeilDiv(right.items, kStrip) * left.items;
  machine.threads.ForEach(tasks, time, [&](size_t task) {
    const size_t i = task % left.items;
    const size_t first = task / left.items * kStrip;
    machine.backend.contrast({left.ranks + i, left.items},
                             {right.ranks + first, right.items},
                             std::min(kStrip, right.items - first), contrasts.weights,
                             contrasts.samples, sums + i * right.items + first);
  });
}

void FindTopPairs(Machine machine, const TopPairsJob& job, int32_t* pairs,
                  float* sums) {
  const size_t n = job.table.items;
  const size_t strips = CeilDiv(n, kStrip);
  const double time = kTimePerVote * double(kStrip * n * job.contrasts.samples) / 2;
  std::vector<Pair> best;
  std::mutex mutex;
  machine.threads.Share(strips, time, [&](Tasks& tasks) {
    std::vector<Pair> heap;
    int32_t row[kStrip];
    for (size_t task = 0; tasks.Next(task);) {
      // The last strips meet the most items, so they go first.
      const size_t first = (strips - 1 - task) * kStrip;
      const size_t count = std::min(kStrip, n - first);
      for (size_t i = 0; i < first + count; ++i) {
        machine.backend.contrast({job.table.ranks + i, n}, {job.table.ranks + first, n},
                                 count, job.contrasts.weights, job.contrasts.samples,
                                 row);
        OfferRow(job, i, first, count, row, heap);
      }
    }
    const std::scoped_lock lock(mutex);
    for (const Pair& pair : heap) Offer(pair, job.k, best);
  });
  std::sort_heap(best.begin(), best.end());
  for (size_t k = 0; k < best.size(); ++k) {
    pairs[2 * k] = best[k].i;
    pairs[2 * k + 1] = best[k].j;
    sums[k] = best[k].sum;
  }
}

}  // namespace jaxperm
