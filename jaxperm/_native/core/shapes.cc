#include "core/shapes.h"

#include <cmath>
#include <utility>

namespace jaxperm {

std::vector<Run> RunsOf(const Sorter& sorter, size_t items,
                        std::vector<uint32_t>* run_of) {
  std::vector<Run> runs;
  const uint32_t* starts = sorter.starts();
  size_t first = 0;
  for (size_t at = 1; at <= items; ++at) {
    if (at < items && starts[at] != at) continue;
    const auto size = uint32_t(at - std::exchange(first, at));
    if (size > 1 || runs.empty() || runs.back().tied) runs.push_back({0, size > 1});
    runs.back().size += size;
    if (run_of != nullptr) run_of->push_back(runs.size() - 1);
  }
  return runs;
}

Shape ShapeOf(const Run* runs, size_t num_runs, const uint32_t* dropped, size_t items) {
  // Of twice the centred ranks, which lie 2 apart in a run without ties.
  double squares = 0;
  double cubes = 0;
  double fourths = 0;
  double largest[2] = {1, 1};
  const auto n = double(items);
  double before = 0;
  for (size_t k = 0; k < num_runs; ++k) {
    const double size = runs[k].size - (dropped != nullptr ? dropped[k] : 0);
    const double centre = 2 * before + size - n;
    const double square = centre * centre;
    const double spread = runs[k].tied ? 0 : (size * size - 1) * (1.0 / 3);
    squares += size * (square + spread);
    cubes += size * centre * (square + 3 * spread);
    fourths +=
        size * (square * square + spread * (6 * square + 0.6 * size * size - 1.4));
    const double group = runs[k].tied ? size : 1;
    largest[1] = std::max(largest[1], std::min(largest[0], group));
    largest[0] = std::max(largest[0], group);
    before += size;
  }
  Shape shape;
  if (squares == 0) return shape;
  const double root = std::sqrt(n - 1);
  const double norm = std::sqrt(squares);
  shape.step = (largest[0] + largest[1]) / norm * std::sqrt(root);
  if (items > 2)
    shape.skewness = cubes / (squares * norm) * std::sqrt(n * root / (n - 2));
  if (items > 3) {
    shape.kurtosis = (n * (n + 1) * fourths / (squares * squares) - 3 * (n - 1)) *
                     root / std::sqrt((n + 1) * n * (n - 2) * (n - 3));
  }
  return shape;
}

Shape UntiedShape(size_t items) {
  const Run all{uint32_t(items), false};
  return ShapeOf(&all, 1, nullptr, items);
}

template <class Real>
void RanksAndShapes(Machine machine, const Samples& samples, Real* ranks,
                    Real* shapes) {
  const size_t n = samples.n;
  machine.threads.Share(samples.rows, SortTime(n), [&](Tasks& tasks) {
    Sorter sorter(machine, n, samples.bytes);
    for (size_t row = 0; tasks.Next(row);) {
      sorter.Sort(samples, row);
      const uint32_t* starts = sorter.starts();
      int64_t tied_pairs = 0;
      for (size_t at = 0; at < n; ++at) tied_pairs += int64_t(at - starts[at]);
      InBatches(
          n, [items = sorter.items()](size_t at) { return items[at]; },
          [own = ranks + row * n, starts, n, stop = size_t{0}](size_t at,
                                                               size_t item) mutable {
            while (stop < n && starts[stop] <= at) ++stop;
            own[item] = Real(int64_t(starts[at] + stop) - int64_t(n));
          });
      Shape shape = UntiedShape(n);
      const Tied tied = HowTied(tied_pairs, n);
      if (tied == Tied::kMany) {
        const std::vector<Run> runs = RunsOf(sorter, n, nullptr);
        shape = ShapeOf(runs.data(), runs.size(), nullptr, n);
      }
      const double values[] = {double(tied), shape.skewness, shape.kurtosis,
                               shape.step};
      for (size_t k = 0; k < 4; ++k) shapes[4 * row + k] = Real(values[k]);
    }
  });
}

template void RanksAndShapes(Machine, const Samples&, float*, float*);
template void RanksAndShapes(Machine, const Samples&, double*, double*);

}  // namespace jaxperm
