#include "core/count.h"

#include <algorithm>
#include <limits>

namespace jaxperm {
namespace {

double SplitsTime(const Backend& backend, const CountJob& job, const Probe& probe) {
  const auto n = double(job.n());
  const auto m = double(job.m);
  const auto p = double(job.p);
  const double bits = BitWidth(std::min(probe.levels[0], probe.levels[1]) - 1);
  double split =
      n * ((probe.has_many_ties ? 1.7 : 0.7) + bits * backend.split_time) + 15 * bits;
  if (probe.levels[0] * probe.levels[1] <= job.n() / 4) split = 0.9 * n;
  // Each sample of the shorter side is also split once alone.
  const double splits = job.symmetric ? m * (m + 1) / 2 : m * p + std::min(m, p);
  return 1500 + (job.symmetric ? m : m + p) * (SortTime(job.n()) + 3 * n) +
         splits * split;
}

// The estimated nanoseconds for each Gram of a job, if it has few ties. Any tie doubles
// the `passes` of bits over each pair.
double GramTime(const Backend& backend, const CountJob& job, CountMethod method,
                double passes = 1.4) {
  const auto n = double(job.n());
  const auto m = double(job.m);
  const auto p = double(job.p);
  const double samples = job.symmetric ? m : m + p;
  if (method >= CountMethod::kSplits) {
    return SplitsTime(backend, job, {{job.n(), job.n()}, false, 0});
  }
  if (job.n() > kMaxItemsInLanes) return std::numeric_limits<double>::infinity();

  const auto pairs = double(NumPairs(job.n()));
  const double pack = pairs * backend.pack_time;
  const double compare = passes * (pairs / 32 + 8) * backend.compare_time;
  const bool sorts = std::max(job.x.samples.bytes, job.y.samples.bytes) > 4;
  const double read = 10 + n + (sorts ? SortTime(job.n()) : 0);
  if (method == CountMethod::kPaired) {
    const auto vectors = double(CeilDiv(job.batch * job.m * job.p, backend.lanes));
    return vectors / double(job.batch) * 1.4 * pack + 2 * m * p * read;
  }
  const auto x_strips = double(CeilDiv(job.m, backend.lanes));
  const auto y_strips = double(CeilDiv(job.p, backend.lanes));
  const double strips = job.symmetric ? x_strips : x_strips + y_strips;
  const double rows = m * (job.symmetric ? (y_strips + 1) / 2 : y_strips);
  return 1500 + samples * read + strips * pack + rows * compare;
}

}  // namespace

CountJob CountJob::Gram(size_t number) const {
  const auto side = [&](const CountSide& whole, size_t rows) {
    const size_t first = number * rows;
    return CountSide{whole.samples.Slice(first, rows), whole.has_nan + first};
  };
  return {1, m, p, side(x, m), side(y, p), symmetric, formula, At(number * m * p)};
}

CountMethod FastestMethod(Machine machine, const CountJob& job) {
  const Backend& backend = machine.backend;
  const auto time = [&](CountMethod method) { return GramTime(backend, job, method); };
  const auto quicker = [&](CountMethod a, CountMethod b) { return time(a) < time(b); };
  const CountMethod unsorted =
      std::min(CountMethod::kBits, CountMethod::kPaired, quicker);
  const CountMethod usual = std::min(CountMethod::kSplits, unsorted, quicker);

  // Merges depend on the ties. They are looked for only where that costs little.
  const double sorting =
      double(job.symmetric ? job.m : job.m + job.p) * SortTime(job.n());
  const double probing = double(2 * kProbes) * SortTime(job.n());
  if (job.n() > kMaxItemsToMerge || job.n() < 128 ||
      std::max(job.m, job.p) < backend.lanes ||
      time(usual) * double(job.batch) < 30 * probing) {
    return usual;
  }
  const Probe probe = ProbeSamples(machine, job.Gram(0));
  const double splits = SplitsTime(backend, job, probe);
  const bool is_tied = std::min(probe.levels[0], probe.levels[1]) < job.n();
  const double direct = GramTime(backend, job, unsorted, is_tied ? 1.6 : 0.8);
  if (sorting + probe.merge_time < std::min(splits, direct)) {
    return CountMethod::kMerges;
  }
  return splits < direct ? CountMethod::kSplits : unsorted;
}

void CountPairs(Machine machine, const CountJob& job, CountMethod method,
                const SortVisitor& visit) {
  if (visit && method < CountMethod::kSplits) SortEach(machine, job, visit);
  if (method == CountMethod::kPaired) return CountPaired(machine, job);
  machine.threads.ForEach(
      job.batch, GramTime(machine.backend, job, method), [&](size_t number) {
        if (method == CountMethod::kBits) return CountByBits(machine, job.Gram(number));
        (method == CountMethod::kSplits ? CountBySplits : CountByMerges)(
            machine, job.Gram(number), visit);
      });
}

void SortEach(Machine machine, const CountJob& job, const SortVisitor& visit) {
  const size_t samples = job.symmetric ? job.m : job.m + job.p;
  const size_t bytes = std::max(job.x.samples.bytes, job.y.samples.bytes);
  machine.threads.Share(samples, SortTime(job.n()), [&](Tasks& tasks) {
    Sorter sorter(machine, job.n(), bytes);
    for (size_t k = 0; tasks.Next(k);) {
      const bool in_x = k < job.m;
      const Samples& side = in_x ? job.x.samples : job.y.samples;
      visit(k, sorter, sorter.Sort(side, in_x ? k : k - job.m));
    }
  });
}

}  // namespace jaxperm
