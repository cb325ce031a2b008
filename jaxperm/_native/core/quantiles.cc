#include "core/quantiles.h"

#include <cmath>
#include <utility>
#include <vector>

#include "core/long_sum.h"
#include "core/part_sums.h"

namespace jaxperm {
namespace {

// The first `length` values of `table(k)`, joined by lines, at one of so many `places`.
template <class Table>
double Stretched(Table table, size_t length, double place, size_t places) {
  const auto span = double(length - 1);
  place = places > 1 ? place * span / double(places - 1) : span / 2;
  const size_t below = std::min(size_t(place), length - 1);
  const double share = place - double(below);
  // A whole place must give the value itself, even beside an infinite one.
  if (share == 0 || below + 1 == length) return table(below);
  return (1 - share) * table(below) + share * table(below + 1);
}

// Normalises one sample at a time, in working memory of its own.
template <class Real>
class Normalizer {
 public:
  Normalizer(const Real* target, size_t n, bool midrank)
      : target_(target), n_(n), midrank_(midrank), edges_(n + 1), values_(n) {}

  void Write(const Sorter& sorter, size_t present, Real* out) {
    std::fill_n(out, n_, NAN);
    const uint32_t* starts = sorter.starts();
    uint32_t* edges = edges_.data();
    size_t groups = 0;
    InBatches(
        present,
        [&](size_t at) { return std::exchange(groups, groups + (starts[at] == at)); },
        [=](size_t at, size_t group) { edges[group] = at; });
    edges[groups] = present;
    const Real* values = groups == n_ ? target_ : ValuesOf(groups, present);
    InBatches(
        present, [items = sorter.items()](size_t at) { return items[at]; },
        [=](size_t at, size_t item) { out[item] = values[starts[at]]; });
  }

 private:
  // The value of each tied group, at its first position.
  const Real* ValuesOf(size_t groups, size_t present) {
    const auto target_at = [target = target_, n = n_, present](double place) {
      return Stretched([=](size_t k) { return target[k]; }, n, place, present);
    };
    const uint32_t* edges = edges_.data();
    Real* values = values_.data();
    if (midrank_) {
      for (size_t k = 0; k < groups; ++k) {
        values[edges[k]] =
            Real(target_at((double(edges[k]) + double(edges[k + 1]) - 1) / 2));
      }
      return values;
    }
    if (table_.size() != present) {
      table_.resize(present);
      sums_.assign(present + 1, LongSum<double>(0));
      for (size_t at = 0; at < present; ++at) {
        table_[at] = present == n_ ? target_[at] : target_at(double(at));
        sums_[at + 1] = sums_[at];
        sums_[at + 1].Add(LongSum<double>(table_[at]));
      }
    }
    const double* table = table_.data();
    const LongSum<double>* sums = sums_.data();
    for (size_t k = 0; k < groups; ++k) {
      const uint32_t size = edges[k + 1] - edges[k];
      // A lone item gets its value unrounded. Picking by index leaves no branch to
      // miss.
      const double choices[] = {table[edges[k]],
                                sums[edges[k + 1]].Since(sums[edges[k]]) / size};
      values[edges[k]] = Real(choices[size > 1]);
    }
    return values;
  }

  const Real* target_;
  size_t n_;
  bool midrank_;
  Buffer<uint32_t> edges_;
  Buffer<Real> values_;
  // The target for as many values as the last tied sample had, and its running sums.
  std::vector<double> table_;
  std::vector<LongSum<double>> sums_;
};

}  // namespace

template <class Real>
void Normalize(Machine machine, const Samples& samples, const Real* target,
               bool midrank, Real* out) {
  const size_t n = samples.n;
  if (!std::all_of(target, target + n,
                   [](Real value) { return std::isfinite(value); })) {
    return void(std::fill_n(out, samples.rows * n, NAN));
  }
  machine.threads.Share(samples.rows, SortTime(n), [&](Tasks& tasks) {
    Sorter sorter(machine, n, samples.bytes);
    Normalizer<Real> normalizer(target, n, midrank);
    for (size_t row = 0; tasks.Next(row);) {
      const size_t missing = sorter.Sort(samples, row);
      normalizer.Write(sorter, n - missing, out + row * n);
    }
  });
}

template <class Real>
void MeanQuantiles(Machine machine, const Samples& samples, const Real* weights,
                   Real* out) {
  const size_t n = samples.n;
  // The weights are summed in the last place.
  const PartSums sums(samples.rows, n + 1);
  machine.threads.Share(sums.parts(), sums.PartTime(SortTime(n)), [&](Tasks& tasks) {
    Sorter sorter(machine, n, samples.bytes);
    for (size_t part = 0; tasks.Next(part);) {
      double* sum = sums.Begin(part);
      for (size_t row = part; row < samples.rows; row += sums.parts()) {
        const double weight = weights[row];
        if (weight == 0) continue;
        const size_t present = n - sorter.Sort(samples, row);
        const auto sorted = [values = static_cast<const Real*>(samples.Row(row)),
                             items = sorter.items()](size_t at) {
          return values[items[at]];
        };
        if (present == n) {
          for (size_t at = 0; at < n; ++at) sum[at] += weight * sorted(at);
        } else if (present > 0) {
          for (size_t at = 0; at < n; ++at) {
            sum[at] += weight * Stretched(sorted, present, double(at), n);
          }
        }
        sum[n] += weight * double(present > 0);
      }
    }
  });
  const double* total = sums.Total();
  for (size_t at = 0; at < n; ++at) out[at] = Real(total[at] / total[n]);
}

template void Normalize(Machine, const Samples&, const float*, bool, float*);
template void Normalize(Machine, const Samples&, const double*, bool, double*);
template void MeanQuantiles(Machine, const Samples&, const float*, float*);
template void MeanQuantiles(Machine, const Samples&, const double*, double*);

}  // namespace jaxperm
