#include "core/backends.h"

#include "core/count.h"
#include "core/dominance.h"
#include "core/smooth.h"

namespace jaxperm {
namespace {

constexpr size_t kRows = 3;

// Appends the counts for rows of n values. If `tied`, each has fewer levels than the
// last.
template <class T>
void AppendCounts(Machine machine, size_t n, bool tied, CountMethod method,
                  std::vector<double>& out) {
  std::vector<T> values(kRows * n);
  for (size_t i = 0; i < values.size(); ++i) {
    const uint32_t scrambled = uint32_t(i * i + i) * 2654435761U;
    values[i] = T(scrambled >> (tied ? 20 + 4 * (i / n) : 8)) - 9;
  }
  double distances[kRows * kRows] = {};
  bool has_nan[kRows] = {};
  const CountSide side{{values.data(), kRows, n, Kind::kFloat, sizeof(T), false},
                       has_nan};
  const Formula formula(Statistic::kDistance, n, sizeof(double));
  CountPairs(machine, {1, kRows, kRows, side, side, true, formula, distances}, method);
  out.insert(out.end(), std::begin(distances), std::end(distances));
}

// The weights are small integers, so that no sum is rounded.
void AppendWeightedSums(Machine machine, size_t n, std::vector<double>& out) {
  std::vector<double> values(kRows * n);
  for (size_t i = 0; i < values.size(); ++i) values[i] = double(i * i % 251);
  const Samples samples{values.data(), kRows, n, Kind::kFloat, sizeof(double), false};
  const WeightedSide<double> side{samples, 1, &values[0], &values[n]};
  const DominanceJob<double> job{side, side, true};
  std::vector<double> sums(kRows * kRows + 2 * n);
  DominanceGram(machine, job, false, sums.data());
  double* gradients[] = {&sums[kRows * kRows], &sums[kRows * kRows + n]};
  DominancePullback(machine, job, values.data(), gradients);
  out.insert(out.end(), sums.begin(), sums.end());
}

// No sample above is long enough to need 32-bit levels.
void AppendWideSplits(const Backend& backend, size_t n, std::vector<double>& out) {
  std::vector<uint32_t> values(n + kSlackBytes / 4);
  std::vector<uint32_t> scratch(values.size());
  for (size_t i = 0; i < n; ++i) values[i] = uint32_t(i) * 2654435761U >> 12;
  out.push_back(double(backend.split_total(values.data(), 4, n, 20, scratch.data())));
}

void AppendContrasts(const Backend& backend, size_t n, std::vector<double>& out) {
  std::vector<int32_t> ranks(kRows * n);
  std::vector<int32_t> sums(n);
  for (size_t i = 0; i < ranks.size(); ++i) ranks[i] = int32_t(i * i % 7);
  const int32_t weights[kRows] = {1, -4, 16};
  backend.contrast({&ranks[3], n}, {ranks.data(), n}, n, weights, kRows, sums.data());
  out.insert(out.end(), sums.begin(), sums.end());
}

// Each logistic sum is a whole number but for rounding, and each uniform one is exact.
template <class Real, size_t kItems>
void AppendSmoothSums(Machine machine, bool logistic, std::vector<double>& out) {
  Real values[kItems];
  int32_t keys[kItems];
  bool mask[kItems];
  for (size_t i = 0; i < kItems; ++i) {
    values[i] = Real(i * i % 23);
    keys[i] = int32_t(i % 5);
    mask[i] = i != 7;
  }
  const SmoothJob<Real> job{values, mask, Real(logistic ? 1.0 / 64 : 8), logistic};
  Smoother<Real> smoother(machine, kItems, 2);
  Real sums[3][kItems];
  smoother.Signs(job, sums[0]);
  smoother.Changes(job, sums[0], sums[1]);
  out.push_back(smoother.Disorder(job, keys, {values, values}, sums[2]).wrong);
  for (const auto& row : sums) {
    for (const Real sum : row) out.push_back(logistic ? std::round(sum) : sum);
  }
}

std::vector<double> Fingerprint(const Backend& backend) {
  const Threads alone;
  const Machine machine{backend, alone};
  std::vector<double> results;
  AppendCounts<float>(machine, 101, false, CountMethod::kBits, results);
  AppendCounts<float>(machine, 101, true, CountMethod::kBits, results);
  AppendCounts<double>(machine, 45, true, CountMethod::kPaired, results);
  AppendCounts<float>(machine, 701, true, CountMethod::kSplits, results);
  AppendCounts<float>(machine, 701, true, CountMethod::kMerges, results);
  AppendWideSplits(backend, 301, results);
  AppendWeightedSums(machine, 301, results);
  AppendContrasts(backend, 101, results);
  AppendSmoothSums<float, 37>(machine, true, results);
  AppendSmoothSums<double, 37>(machine, false, results);
  AppendSmoothSums<float, 171>(machine, true, results);
  AppendSmoothSums<double, 271>(machine, false, results);
  return results;
}

}  // namespace

std::vector<const Backend*> SupportedBackends() {
  std::vector<const Backend*> backends;
#ifdef __x86_64__
  const bool avx2 = __builtin_cpu_supports("avx2") && __builtin_cpu_supports("fma") &&
                    __builtin_cpu_supports("bmi") && __builtin_cpu_supports("bmi2");
  const bool avx512 =
      avx2 && __builtin_cpu_supports("avx512f") && __builtin_cpu_supports("avx512bw") &&
      __builtin_cpu_supports("avx512dq") && __builtin_cpu_supports("avx512vl");
  if (avx512 && __builtin_cpu_supports("avx512vbmi2") &&
      __builtin_cpu_supports("avx512vpopcntdq")) {
    backends.push_back(&kAvx512Vbmi2);
  }
  if (avx512) backends.push_back(&kAvx512);
  if (avx2) backends.push_back(&kAvx2);
#endif
#ifdef __aarch64__
  backends.push_back(&kNeon);
#endif
  backends.push_back(&kScalar);
  return backends;
}

bool AgreesWithScalar(const Backend& backend) {
  return &backend == &kScalar || Fingerprint(backend) == Fingerprint(kScalar);
}

}  // namespace jaxperm
