#include "core/count.h"

#include <algorithm>
#include <limits>

namespace jaxperm {
namespace {

// The estimated nanoseconds for each Gram of a job.
double GramTime(const Backend& backend, const CountJob& job, CountMethod method) {
  const auto n = double(job.n());
  const auto m = double(job.m);
  const auto p = double(job.p);
  const double samples = job.symmetric ? m : m + p;
  if (method == CountMethod::kSplits) {
    const double bits = BitWidth(job.n() - 1);
    const double split = n * (0.7 + bits * backend.split_time) + 15 * bits;
    // Each sample of the shorter side is also split once alone.
    const double splits = job.symmetric ? m * (m + 1) / 2 : m * p + std::min(m, p);
    return 1500 + samples * (SortTime(job.n()) + 3 * n) + splits * split;
  }
  if (job.n() > kMaxItemsInLanes) return std::numeric_limits<double>::infinity();

  const auto pairs = double(NumPairs(job.n()));
  const double pack = pairs * backend.pack_time;
  // Ties double the comparisons, and are not known yet.
  const double compare = 1.4 * (pairs / 32 + 8) * backend.compare_time;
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

CountMethod FastestMethod(const Backend& backend, const CountJob& job) {
  return std::min({CountMethod::kSplits, CountMethod::kBits, CountMethod::kPaired},
                  [&](auto a, auto b) {
                    return GramTime(backend, job, a) < GramTime(backend, job, b);
                  });
}

void CountPairs(Machine machine, const CountJob& job, CountMethod method) {
  if (method == CountMethod::kPaired) return CountPaired(machine, job);
  machine.threads.ForEach(job.batch, GramTime(machine.backend, job, method),
                          [&](size_t number) {
                            if (method == CountMethod::kSplits)
                              return CountBySplits(machine, job.Gram(number));
                            CountByBits(machine, job.Gram(number));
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
