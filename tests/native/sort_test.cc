// Sorting, and quantile normalisation, against brute force.
#include "core/quantiles.h"
#include "harness.h"

namespace jaxperm {
namespace {

template <class T, class Out = uint32_t>
void TestSort(size_t n, size_t rows = reference::kNumPatterns) {
  const Table<T> table(rows, n, n % 2 == 0);
  constexpr size_t kFields = size_t(Field::kPresent) + 1;
  std::vector<std::vector<Out>> expected(kFields);
  const auto append = [&](Field field, size_t value) {
    expected[size_t(field)].push_back(value);
  };
  for (size_t row = 0; row < table.ranks.size(); ++row) {
    const Ranks& starts = table.ranks[row];
    const auto items = reference::Ordering(starts);
    std::vector<size_t> sizes(n), levels(n), positions(n);
    for (size_t i = 0; i < n; ++i) ++sizes[starts[i]];
    for (size_t at = 1; at < n; ++at) levels[at] = levels[at - 1] + (sizes[at - 1] > 0);
    for (size_t at = 0; at < n; ++at) positions[items[at]] = at;
    for (size_t k = 0; k < n; ++k) {
      append(Field::kItems, items[k]);
      append(Field::kFirst, starts[items[k]]);
      append(Field::kEnd, starts[items[k]] + sizes[starts[items[k]]]);
      append(Field::kPosition, positions[k]);
      append(Field::kStart, starts[k]);
      append(Field::kStop, starts[k] + sizes[starts[k]]);
      append(Field::kMiddle, 2 * starts[k] + sizes[starts[k]]);
      append(Field::kLevel, levels[starts[k]]);
    }
    append(Field::kPresent, n - table.missing[row]);
  }
  OnEveryMachine([&](Machine machine) {
    std::vector<std::vector<Out>> actual(kFields);
    std::vector<Output> outputs;
    for (size_t k = 0; k < kFields; ++k) {
      actual[k].resize(expected[k].size());
      outputs.push_back({Field(k), actual[k].data(), sizeof(Out)});
    }
    Describe(machine, table.samples, outputs.data(), kFields);
    Check(actual == expected, "sort", machine, n);
  });
}

bool Near(double a, double b) {
  return a == b || std::abs(a - b) < 1e-9 * std::abs(b) || (a != a && b != b);
}

// The line through `values`, at one of so many evenly spread `places`.
double OnLine(const std::vector<double>& values, double place, size_t places) {
  const double at =
      double(values.size() - 1) * (places > 1 ? place / double(places - 1) : 0.5);
  const double low = values[size_t(std::floor(at))];
  return low + (values[size_t(std::ceil(at))] - low) * (at - std::floor(at));
}

void TestNormalize(size_t n, bool midrank) {
  const Table<float> x(reference::kNumPatterns, n, midrank);
  std::vector<double> target(n);
  for (size_t at = 0; at < n; ++at) target[at] = double(1 + at * at % 17);
  std::vector<double> expected;
  for (size_t row = 0; row < x.ranks.size(); ++row) {
    const size_t present = n - x.missing[row];
    for (const size_t start : x.ranks[row]) {
      const size_t size = std::count(x.ranks[row].begin(), x.ranks[row].end(), start);
      double sum = start < present ? 0 : NAN;
      for (size_t k = 0; k < size && start < present; ++k) {
        sum +=
            OnLine(target, double(start) + (midrank ? double(size - 1) / 2 : double(k)),
                   present);
      }
      expected.push_back(sum / double(size));
    }
  }
  OnEveryMachine([&](Machine machine) {
    std::vector<double> actual(expected.size());
    Normalize(machine, x.samples, target.data(), midrank, actual.data());
    Check(std::equal(actual.begin(), actual.end(), expected.begin(), Near), "normalize",
          machine, n);
  });
}

void TestMeanQuantiles(size_t rows, size_t n) {
  reference::Random random(n);
  std::vector<double> values, weights, expected(n);
  double total = 0;
  for (size_t row = 0; row < rows; ++row) {
    // Rows take turns to be whole, to have holes, and to be all NaN.
    std::vector<double> present;
    for (size_t i = 0; i < n; ++i) {
      const bool missing = random() % 2 < row % 3;
      values.push_back(missing ? NAN : double(1 + random() % 50));
      if (!missing) present.push_back(values.back());
    }
    weights.push_back(double((row + 1) % 4));
    if (present.empty()) continue;
    std::sort(present.begin(), present.end());
    total += weights[row];
    for (size_t at = 0; at < n; ++at)
      expected[at] += weights[row] * OnLine(present, double(at), n);
  }
  for (double& value : expected) value /= total;
  values.shrink_to_fit();
  OnEveryMachine([&](Machine machine) {
    std::vector<double> actual(n);
    MeanQuantiles(machine, {values.data(), rows, n, Kind::kFloat, 8, false},
                  weights.data(), actual.data());
    Check(std::equal(actual.begin(), actual.end(), expected.begin(), Near), "mean",
          machine, n);
  });
}

}  // namespace

void TestSorting() {
  for (const size_t n : kLengths) {
    TestSort<float>(n);
    TestSort<double>(n);
    TestSort<int32_t, uint16_t>(n);
    TestSort<uint32_t>(n);
    TestSort<int64_t>(n);
    TestSort<uint64_t>(n);
    if (n < 300) TestNormalize(n, n % 4 < 2);
    TestMeanQuantiles(30, n);
  }
  TestNormalize(2049, false);
  for (const size_t n : {2047, 2048, 2049, 32768, 32769}) TestSort<float>(n);
  for (const size_t n : {2048, 2049, 70001}) TestSort<double>(n);
  // So many buckets that they are dealt again.
  TestSort<float>(1300000, 1);
}

}  // namespace jaxperm
