// Pair counts from samples that are each sorted once.
//
// A sample's levels number its distinct values from 0. List y's levels in x's order,
// and within each tied group of x in rising order: the inversions of that list, which
// kernels/splits.h counts, are the discordant pairs.
#include <algorithm>
#include <optional>
#include <vector>

#include "core/count.h"

namespace jaxperm {
namespace {

// Pairs of items, for one entry of a Gram.
struct Tally {
  int64_t discordant = 0;
  int64_t joint_ties = 0;  // tied in both samples
};

// One sorted sample. `Index` holds any position.
template <class Index>
struct Ranked {
  Index* items;          // by position
  Index* levels;         // by item
  Index* sorted_levels;  // by position
  // With many ties, the first position of each level. With few, that of each level
  // which several items share.
  std::vector<Index> starts;
  size_t num_levels;
  int64_t tied;           // pairs
  bool few_ties;          // so few that it is quickest to visit each tied pair
  uint64_t sorted_total;  // the `split_total` of `sorted_levels`

  [[nodiscard]] int bits() const { return BitWidth(num_levels - 1); }
};

// Counts one entry at a time, in working memory of its own.
template <class Index>
class Counter {
 public:
  Counter(const Backend& backend, size_t n)
      : backend_(backend),
        n_(n),
        list_(n + kSlackBytes / sizeof(Index)),
        scratch_(n + kSlackBytes / sizeof(Index)) {}

  uint64_t SortedTotal(const Ranked<Index>& y) {
    if (y.tied == 0 && untied_total_) return *untied_total_;
    std::copy_n(y.sorted_levels, n_, list_.data());
    const uint64_t total = SplitTotal(y);
    if (y.tied == 0) untied_total_ = total;
    return total;
  }

  Tally Count(const Ranked<Index>& x, const Ranked<Index>& y) {
    if (x.num_levels * y.num_levels <= n_ / 4) return ByTable(x, y);
    Tally tally = x.few_ties ? ListByGathering(x, y) : ListByDealing(x, y);
    tally.discordant += int64_t(SplitTotal(y) - y.sorted_total);
    return tally;
  }

 private:
  uint64_t SplitTotal(const Ranked<Index>& y) {
    return backend_.split_total(list_.data(), sizeof(Index), n_, y.bits(),
                                scratch_.data());
  }

  // Leaves x's tied groups unsorted, and takes their inversions off in advance.
  Tally ListByGathering(const Ranked<Index>& x, const Ranked<Index>& y) {
    const size_t n = n_;
    const Index* items = x.items;
    const Index* levels = y.levels;
    Index* list = list_.data();
#pragma GCC unroll 8
    for (size_t at = 0; at < n; ++at) list[at] = levels[items[at]];

    Tally tally;
    for (const size_t start : x.starts) {
      for (size_t j = start + 1; j < n && x.sorted_levels[j] == x.sorted_levels[start];
           ++j) {
        for (size_t i = start; i < j; ++i) {
          tally.discordant -= list[i] > list[j];
          tally.joint_ties += list[i] == list[j];
        }
      }
    }
    return tally;
  }

  // Walks y's order, and deals each level to the next free place in its group of x.
  Tally ListByDealing(const Ranked<Index>& x, const Ranked<Index>& y) {
    const size_t n = n_;
    // Dealing from both ends halves the wait on the cursor of a large group.
    cursors_.resize(2 * x.num_levels);
    uint32_t* cursors = cursors_.data();
    for (size_t level = 0; level < x.num_levels; ++level) {
      cursors[2 * level] = x.starts[level];
      cursors[2 * level + 1] = level + 1 < x.num_levels ? x.starts[level + 1] : n;
    }
    const Index* items = y.items;
    const Index* sorted = y.sorted_levels;
    const Index* groups = x.levels;
    Index* list = list_.data();
    // Three passes over a few items at a time, so that no load waits for a store's
    // address.
    const auto deal = [=](size_t low, auto count) {
      const size_t high = n - 1 - low;
      size_t places[2 * count];
      for (size_t k = 0; k < count; ++k) {
        places[2 * k] = groups[items[low + k]];
        places[2 * k + 1] = groups[items[high - k]];
      }
      for (size_t k = 0; k < count; ++k) {
        places[2 * k] = cursors[2 * places[2 * k]]++;
        places[2 * k + 1] = --cursors[2 * places[2 * k + 1] + 1];
      }
      for (size_t k = 0; k < count; ++k) {
        list[places[2 * k]] = sorted[low + k];
        list[places[2 * k + 1]] = sorted[high - k];
      }
    };
    size_t low = 0;
    for (; low + 4 <= n / 2; low += 4) deal(low, std::integral_constant<size_t, 4>());
    for (; low < n / 2; ++low) deal(low, std::integral_constant<size_t, 1>());
    if (n % 2 == 1) list[cursors[2 * size_t{groups[items[low]]}]] = sorted[low];
    if (y.tied == 0) return {};
    return {0, int64_t(backend_.joint_ties(x.sorted_levels, list, sizeof(Index), n))};
  }

  // With few levels, their contingency table has all that is needed.
  Tally ByTable(const Ranked<Index>& x, const Ranked<Index>& y) {
    const size_t n = n_;
    const size_t width = y.num_levels;
    // Items take turns among copies of a cell, so that a common one is not waited for.
    constexpr size_t kCopies = 4;
    cursors_.assign(kCopies * x.num_levels * width + width, 0);
    uint32_t* above = cursors_.data();  // by column, the items of the rows so far
    uint32_t* cells = above + width;
    const Index* rows = x.levels;
    const Index* columns = y.levels;
    const auto add = [&](size_t i, size_t copy) {
      ++cells[(rows[i] * width + columns[i]) * kCopies + copy];
    };
    for (size_t i = 0; i + kCopies <= n; i += kCopies) {
      for (size_t copy = 0; copy < kCopies; ++copy) add(i + copy, copy);
    }
    for (size_t i = n - n % kCopies; i < n; ++i) add(i, 0);

    Tally tally;
    for (size_t row = 0; row < x.num_levels; ++row) {
      int64_t above_right = 0;
      for (size_t column = width; column-- > 0;) {
        const uint32_t* cell = cells + (row * width + column) * kCopies;
        const uint32_t count = cell[0] + cell[1] + cell[2] + cell[3];
        tally.discordant += count * above_right;
        tally.joint_ties += NumPairs(count);
        above_right += above[column];
        above[column] += count;
      }
    }
    return tally;
  }

  const Backend& backend_;
  size_t n_;
  Buffer<Index> list_;
  Buffer<Index> scratch_;
  std::vector<uint32_t> cursors_;
  std::optional<uint64_t> untied_total_;  // the same for every sample with no tie
};

// Keeps what counting needs of a sorted sample, in room for 3n numbers.
template <class Index>
Ranked<Index> Rank(const Sorter& sorter, size_t n, Index* room) {
  const uint32_t* items = sorter.items();
  const uint32_t* starts = sorter.starts();
  Ranked<Index> sample{room, room + n, room + 2 * n, {}, 0, 0, false, 0};
  std::copy_n(items, n, sample.items);
  sorter.WriteLevels(sample.levels);
  Index* sorted_levels = sample.sorted_levels;
  size_t levels = 0;
  size_t tied = 0;
  for (size_t at = 0; at < n; ++at) {
    levels += starts[at] == at;
    tied += at - starts[at];
    sorted_levels[at] = Index(levels - 1);
  }
  sample.num_levels = levels;
  sample.tied = int64_t(tied);
  sample.few_ties = tied <= n / 16;
  if (!sample.few_ties) {
    sample.starts.resize(levels);
    Index* by_level = sample.starts.data();
    for (size_t at = 0; at < n; ++at) by_level[sorted_levels[at]] = Index(starts[at]);
  } else if (tied > 0) {
    for (size_t at = 1; at < n; ++at) {
      if (starts[at] == at - 1) sample.starts.push_back(Index(at - 1));
    }
  }
  return sample;
}

template <class Index>
void CountWith(Machine machine, const CountJob& job, const SortVisitor& visit) {
  const size_t n = job.n();
  const size_t m = job.m;
  const size_t p = job.p;
  const int64_t pairs = NumPairs(n);
  // x's samples, and then y's unless they are the same.
  const size_t first_y = job.symmetric ? 0 : m;
  const size_t samples = first_y + p;
  const Buffer<Index> room(samples * 3 * n);
  std::vector<Ranked<Index>> ranked(samples);
  const Buffer<Summary> summaries(samples);
  // Splitting a sample's levels needs its `sorted_total`, so the shorter side is split.
  const bool splits_x = m < p;

  const size_t bytes = std::max(job.x.samples.bytes, job.y.samples.bytes);
  machine.threads.Share(samples, SortTime(n), [&](Tasks& tasks) {
    Sorter sorter(machine, n, bytes);
    Counter<Index> counter(machine.backend, n);
    for (size_t k = 0; tasks.Next(k);) {
      const bool in_x = k < m;
      const CountSide& side = in_x ? job.x : job.y;
      const size_t row = in_x ? k : k - m;
      const size_t missing = sorter.Sort(side.samples, row);
      side.has_nan[row] = missing > 0;
      if (visit) visit(k, sorter, missing);
      ranked[k] = Rank(sorter, n, &room[k * 3 * n]);
      summaries[k] = job.formula.Summarize(pairs - ranked[k].tied, side.has_nan[row]);
      if (job.symmetric || in_x == splits_x) {
        ranked[k].sorted_total = counter.SortedTotal(ranked[k]);
      }
    }
  });

  const auto put = [&](size_t i, size_t j, int64_t untied, int64_t discordant) {
    const int64_t count = job.formula.Combine(untied, discordant);
    job.formula.Write(summaries[i], &summaries[first_y + j], &count, 1,
                      job.At(i * p + j));
  };
  const double time = double(n) * (1 + BitWidth(n) * machine.backend.split_time);
  machine.threads.Share(m * p, job.symmetric ? time / 2 : time, [&](Tasks& tasks) {
    Counter<Index> counter(machine.backend, n);
    for (size_t entry = 0; tasks.Next(entry);) {
      // The shorter side changes fastest, since it is the likelier to stay in cache.
      const size_t i = splits_x ? entry % m : entry / p;
      const size_t j = splits_x ? entry / m : entry % p;
      const Ranked<Index>& x = ranked[i];
      const Ranked<Index>& y = ranked[first_y + j];
      if (job.symmetric && i >= j) {
        if (i == j) put(i, i, pairs - x.tied, 0);
        continue;
      }
      // Fewer levels take fewer splits.
      const bool swaps = job.symmetric ? x.num_levels < y.num_levels : splits_x;
      const Tally tally = swaps ? counter.Count(y, x) : counter.Count(x, y);
      const int64_t untied = pairs - x.tied - y.tied + tally.joint_ties;
      put(i, j, untied, tally.discordant);
      if (job.symmetric) put(j, i, untied, tally.discordant);
    }
  });
}

}  // namespace

void CountBySplits(Machine machine, const CountJob& job, const SortVisitor& visit) {
  if (job.n() <= size_t{1} << 16) return CountWith<uint16_t>(machine, job, visit);
  CountWith<uint32_t>(machine, job, visit);
}

}  // namespace jaxperm
