// Runs kernels/paired.h over a batch of small Grams, with an entry in each lane.
#include <algorithm>

#include "core/count.h"
#include "core/lanes.h"

namespace jaxperm {
namespace {

// One side of a vector of entries.
struct Strip {
  Strip(Machine machine, const Samples& samples)
      : reader(machine, samples), keys(samples.n * machine.backend.lanes) {}

  bool has_nan[kMaxLanes] = {};
  LaneReader reader;
  Buffer<int32_t> keys;
};

// An entry of a batch of Grams, and its rows among all of x and all of y.
struct EntryWalk {
  size_t i = 0;
  size_t j = 0;
  size_t x_row = 0;
  size_t y_row = 0;

  static EntryWalk At(const CountJob& job, size_t entry) {
    const size_t x_row = entry / job.p;
    return {x_row % job.m, entry % job.p, x_row, x_row / job.m * job.p + entry % job.p};
  }

  // Spares a division for each entry, which would cost as much as a short pair does.
  void Advance(const CountJob& job) {
    ++y_row;
    if (++j < job.p) return;
    j = 0;
    ++x_row;
    if (++i < job.m) {
      y_row -= job.p;
    } else {
      i = 0;
    }
  }
};

// Counts the entries from `first` on, one in each lane.
void CountVector(const Backend& backend, const CountJob& job, size_t first,
                 size_t entries, Strip& x, Strip& y) {
  const EntryWalk start = EntryWalk::At(job, first);
  EntryWalk at = start;
  for (size_t lane = 0; lane < entries; ++lane, at.Advance(job)) {
    x.has_nan[lane] = x.reader.Read(at.x_row, &x.keys[lane]);
    y.has_nan[lane] = y.reader.Read(at.y_row, &y.keys[lane]);
  }
  for (size_t lane = entries; lane < backend.lanes; ++lane) {
    x.reader.Pad(&x.keys[lane]);
    y.reader.Pad(&y.keys[lane]);
  }

  LaneCounts counts;
  backend.compare_paired(x.keys.data(), y.keys.data(), job.n(), &counts);

  const Formula& formula = job.formula;
  const auto pairs = int32_t(NumPairs(job.n()));
  at = start;
  for (size_t lane = 0; lane < entries; ++lane, at.Advance(job)) {
    const int32_t count =
        formula.Combine(pairs - counts.tied_in_either[lane], counts.discordant[lane]);
    const Summary left =
        formula.Summarize(pairs - counts.tied_in_x[lane], x.has_nan[lane]);
    const Summary right =
        formula.Summarize(pairs - counts.tied_in_y[lane], y.has_nan[lane]);
    formula.Write(left, &right, &count, 1, job.At(first + lane));
    if (at.j == 0) job.x.has_nan[at.x_row] = x.has_nan[lane];
    if (at.i == 0 && !job.symmetric) job.y.has_nan[at.y_row] = y.has_nan[lane];
  }
}

}  // namespace

void CountPaired(Machine machine, const CountJob& job) {
  const Backend& backend = machine.backend;
  const size_t entries = job.batch * job.m * job.p;
  const double time = double(NumPairs(job.n())) * backend.pack_time +
                      double(2 * backend.lanes * (job.n() + 10));
  machine.threads.Share(CeilDiv(entries, backend.lanes), time, [&](Tasks& tasks) {
    Strip x(machine, job.x.samples);
    Strip y(machine, job.y.samples);
    for (size_t vector = 0; tasks.Next(vector);) {
      const size_t first = vector * backend.lanes;
      CountVector(backend, job, first, std::min(backend.lanes, entries - first), x, y);
    }
  });
}

}  // namespace jaxperm
