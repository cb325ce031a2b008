// Runs kernels/merges.h over a Gram: each x against strips of y, a sample in each lane.
//
// A large tied group of x, such as its zeros, is left out. List the items above it, B,
// and then those below it, A. With an item's lead the sum of its signs against all
// others in y, the score is that of the list, plus the leads of B, less those of A.
#include <algorithm>
#include <numeric>
#include <utility>
#include <vector>

#include "core/count.h"

namespace jaxperm {
namespace {

// A sorted sample, without the group that is left out.
struct Listed {
  std::vector<uint32_t> items;
  size_t above = 0;  // how many of them stand above that group
  std::vector<int16_t> keys;
  std::vector<int32_t> leads;
  int16_t common_key = 0;  // of the items that are left out
  int32_t common_lead = 0;
  std::vector<Span> small;  // tied groups, by size, so that their loops are predictable
  std::vector<Span> large;  // by place
  size_t levels = 0;
  int64_t tied = 0;
  int64_t tied_in_list = 0;
  double time = 0;  // against one strip

  [[nodiscard]] bool IsOneGroup() const {
    return tied_in_list == NumPairs(items.size());
  }
};

template <class Visit>
void ForGroups(const Sorter& sorter, size_t start, size_t stop, Visit visit) {
  const uint32_t* starts = sorter.starts();
  while (start < stop) {
    size_t end = start + 1;
    if (start + 16 < stop && starts[start + 16] == start) end = sorter.Stop(start);
    while (end < stop && starts[end] == start) ++end;
    visit(start, end);
    start = end;
  }
}

double SortingTime(const Backend& backend, size_t n) {
  const double bits = BitWidth(n - 1);
  // The keys leave the first cache at about 2,048.
  return double(n) * backend.merge_time *
         (bits * (bits + 1) / 2 + 10 + std::max(bits - 11, 0.0) * 6);
}

Listed List(const Backend& backend, const CountJob& job, const Sorter& sorter) {
  const size_t n = job.n();
  Listed list;
  size_t start = n;
  size_t stop = n;
  size_t common_level = 0;
  ForGroups(sorter, 0, n, [&](size_t from, size_t to) {
    if (job.formula.NeedsOnlyScores() && to - from > std::max(stop - start, n / 8)) {
      start = from;
      stop = to;
      common_level = list.levels;
    }
    list.tied += NumPairs(to - from);
    ++list.levels;
  });
  const auto key = [](size_t level) { return int16_t(uint16_t(2 * level) ^ 0x8000); };
  const auto lead = [n](size_t from, size_t to) {
    return int32_t(from + to) - int32_t(n);
  };
  list.common_key = key(common_level);
  list.common_lead = lead(start, stop);
  list.above = n - stop;
  list.tied_in_list = list.tied - NumPairs(stop - start);
  list.items.assign(sorter.items() + stop, sorter.items() + n);
  list.items.insert(list.items.end(), sorter.items(), sorter.items() + start);
  list.keys.resize(list.items.size());
  list.leads.resize(list.items.size());

  size_t at = 0;
  size_t level = common_level + 1;
  const auto add = [&](size_t from, size_t to) {
    const Span group{uint32_t(at), uint32_t(to - from)};
    for (; at < group.start + group.size; ++at) {
      list.keys[at] = key(level);
      list.leads[at] = lead(from, to);
    }
    ++level;
    if (group.size == 1) return;
    const bool is_small = group.size <= kMaxSmallGroup;
    (is_small ? list.small : list.large).push_back(group);
    list.time += is_small ? 3 * backend.merge_time * double(NumPairs(group.size + 2))
                          : SortingTime(backend, group.size);
  };
  ForGroups(sorter, stop, n, add);
  level = 0;
  ForGroups(sorter, 0, start, add);
  std::sort(list.small.begin(), list.small.end(),
            [](Span a, Span b) { return a.size < b.size; });

  list.time = list.IsOneGroup() ? 0 : list.time + SortingTime(backend, at);
  list.time += double(16 * backend.lanes + (at < n ? 3 * at : 0));
  if (at > kMaxMergedKeys) list.time = INFINITY;
  return list;
}

size_t StripWidth(const Backend& backend) { return 2 * backend.lanes; }

// The keys and leads of some samples, item by item.
class Strip {
 public:
  Strip(size_t n, size_t width, bool with_leads)
      : n_(n), width_(width), keys_(n * width), leads_(with_leads ? n * width : 0) {}

  void Fill(const Listed* const* samples, size_t count) {
    FillWith(keys_.data(), samples, count, &Listed::common_key, &Listed::keys);
    if (leads_.data() == nullptr) return;
    FillWith(leads_.data(), samples, count, &Listed::common_lead, &Listed::leads);
  }

  [[nodiscard]] LaneTable table() const { return {keys_.data(), leads_.data()}; }

 private:
  template <class T>
  void FillWith(T* table, const Listed* const* samples, size_t count,
                T Listed::* common, std::vector<T> Listed::* own) const {
    for (size_t lane = 0; lane < width_; ++lane) {
      table[lane] = lane < count ? samples[lane]->*common : 0;
    }
    for (size_t done = 1; done < n_; done += std::min<size_t>(done, 256)) {
      const size_t rows = std::min({done, n_ - done, size_t{256}});
      std::copy_n(table, rows * width_, table + done * width_);
    }
    for (size_t lane = 0; lane < count; ++lane) {
      const uint32_t* items = samples[lane]->items.data();
      const T* values = (samples[lane]->*own).data();
      InBatches(
          samples[lane]->items.size(),
          [=, width = width_](size_t at) { return items[at] * width + lane; },
          [=](size_t at, size_t place) { table[place] = values[at]; });
    }
  }

  size_t n_;
  size_t width_;
  Buffer<int16_t> keys_;
  Buffer<int32_t> leads_;
};

using Side = std::vector<const Listed*>;

// Nanoseconds for `rows` samples like `lists` against `columns` like `strips`.
double TimeOf(const Backend& backend, const CountJob& job, const Side& lists,
              size_t rows, const Side& strips, size_t columns) {
  double each = 0;
  double entries = 0;
  for (const Listed* list : lists) each += list->time / double(lists.size());
  for (const Listed* list : strips) {
    if (list->levels > kMaxMergedKeys) return INFINITY;
    entries += double(list->items.size()) / double(strips.size());
  }
  const auto count = double(CeilDiv(columns, StripWidth(backend)));
  return double(rows) * each * (job.symmetric ? (count + 1) / 2 : count) +
         double(columns) * (0.5 * double(job.n()) + 6 * entries);
}

// The `Combine`d count of a listed x with the y in one lane.
int64_t CountOf(const CountJob& job, const Listed& x, const Listed& y,
                const LaneTally& tally, size_t lane) {
  if (x.IsOneGroup()) return tally.leads[lane];
  const int64_t y_tied = x.items.size() == job.n() ? y.tied : tally.tied[lane];
  const int64_t untied =
      NumPairs(x.items.size()) - x.tied_in_list - y_tied + tally.joint_ties[lane];
  return job.formula.Combine<int64_t>(untied, tally.discordant[lane]) +
         tally.leads[lane];
}

}  // namespace

Probe ProbeSamples(Machine machine, const CountJob& job) {
  std::vector<Listed> probed;
  probed.reserve(2 * kProbes);
  Side sides[2];
  Probe probe{};
  Sorter sorter(machine, job.n(), std::max(job.x.samples.bytes, job.y.samples.bytes));
  for (size_t side = 0; side < (job.symmetric ? 1 : 2); ++side) {
    const Samples& samples = side == 0 ? job.x.samples : job.y.samples;
    for (size_t k = 0; k < kProbes; ++k) {
      sorter.Sort(samples, samples.rows * (2 * k + 1) / (2 * kProbes));
      sides[side].push_back(&probed.emplace_back(List(machine.backend, job, sorter)));
      probe.levels[side] = std::max(probe.levels[side], probed.back().levels);
      probe.has_many_ties |= probed.back().tied > int64_t(job.n() / 16);
    }
  }
  if (job.symmetric) {
    sides[1] = sides[0];
    probe.levels[1] = probe.levels[0];
  }
  probe.merge_time =
      std::min(TimeOf(machine.backend, job, sides[0], job.m, sides[1], job.p),
               TimeOf(machine.backend, job, sides[1], job.p, sides[0], job.m));
  return probe;
}

void CountByMerges(Machine machine, const CountJob& job, const SortVisitor& visit) {
  const Backend& backend = machine.backend;
  const size_t n = job.n();
  const size_t first_y = job.symmetric ? 0 : job.m;
  std::vector<Listed> listed(first_y + job.p);
  std::vector<Summary> summaries(listed.size());
  SortEach(machine, job, [&](size_t k, const Sorter& sorter, size_t missing) {
    (k < job.m ? job.x.has_nan[k] : job.y.has_nan[k - job.m]) = missing > 0;
    if (visit) visit(k, sorter, missing);
    listed[k] = List(backend, job, sorter);
    summaries[k] = job.formula.Summarize(NumPairs(n) - listed[k].tied, missing > 0);
  });

  Side lists(job.m);
  Side strips(job.p);
  std::iota(lists.begin(), lists.end(), listed.data());
  std::iota(strips.begin(), strips.end(), listed.data() + first_y);
  const double times[] = {TimeOf(backend, job, lists, job.m, strips, job.p),
                          TimeOf(backend, job, strips, job.p, lists, job.m)};
  const double time = std::min(times[0], times[1]);
  if (time == INFINITY) return CountBySplits(machine, job);
  const bool swapped = times[1] < times[0];
  if (swapped) lists.swap(strips);
  if (job.symmetric) {  // Each pair is counted from its quicker sample.
    std::sort(lists.begin(), lists.end(), [](const Listed* a, const Listed* b) {
      return std::pair(a->time, a) < std::pair(b->time, b);
    });
    strips = lists;
  }
  const bool with_leads =
      std::any_of(lists.begin(), lists.end(),
                  [n](const Listed* list) { return list->items.size() < n; });

  const auto put = [&](size_t a, size_t b, int64_t count) {
    job.formula.Write(summaries[a], &summaries[b], &count, 1,
                      job.At(a * job.p + b - first_y));
  };
  // Strips are cut from the end, so that a short one meets the fewest rows. Each is
  // shared among threads only if there are too few to go round.
  const size_t width = StripWidth(backend);
  const size_t num_strips = CeilDiv(strips.size(), width);
  const size_t parts = CeilDiv(3 * machine.threads.size() - 2, num_strips);
  const size_t num_tasks = num_strips * parts;
  machine.threads.Share(num_tasks, time / double(num_tasks), [&](Tasks& tasks) {
    Strip strip(n, width, with_leads);
    const Buffer<int16_t> room((2 * std::min(n, kMaxMergedKeys) + 8) * width);
    for (size_t task = 0, filled = 0; tasks.Next(task);) {
      const size_t stop = strips.size() - task / parts * width;
      const size_t start = stop - std::min(stop, width);
      if (std::exchange(filled, stop) != stop) strip.Fill(&strips[start], stop - start);
      for (size_t row = task % parts; row < (job.symmetric ? stop : lists.size());
           row += parts) {
        const Listed& x = *lists[row];
        LaneTally tally;
        backend.count_by_merges(
            {x.items.data(), x.items.size(), x.above, x.small.data(), x.small.size(),
             x.large.data(), x.large.size(), x.items.size() == n, x.IsOneGroup()},
            strip.table(), room.data(), &tally);
        for (size_t k = job.symmetric ? std::max(start, row) : start; k < stop; ++k) {
          const int64_t count = CountOf(job, x, *strips[k], tally, k - start);
          const auto own = size_t(&x - listed.data());
          const auto other = size_t(strips[k] - listed.data());
          if (!swapped) put(own, other, count);
          if (swapped || job.symmetric) put(other, own, count);
        }
      }
    }
  });
}

}  // namespace jaxperm
