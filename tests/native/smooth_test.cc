// Smoothed ranks and the smoothed loss, against sums in long double.
#include "core/smooth.h"

#include <cmath>
#include <memory>
#include <random>

#include "harness.h"

namespace jaxperm {
namespace {

using Exact = std::vector<long double>;

long double SignAt(long double t, bool logistic) {
  if (logistic) return std::tanh(t / 2);
  return std::abs(t) < 1 ? t * (2 - std::abs(t)) : std::copysign(1.0L, t);
}

long double SlopeAt(long double t, bool logistic) {
  if (logistic) return 1 / (1 + std::cosh(t));
  return 2 * std::max(1 - std::abs(t), 0.0L);
}

// Relative to the largest of them.
template <class Real>
bool Near(const std::vector<Real>& found, const Exact& expected, long double least) {
  for (const long double value : expected) least = std::max(least, std::abs(value));
  const long double room =
      std::max<long double>(32 * std::numeric_limits<Real>::epsilon(), 1e-12) * least;
  return std::equal(found.begin(), found.end(), expected.begin(),
                    [=](Real a, long double b) { return std::abs(a - b) <= room; });
}

template <class Real>
void TestList(size_t n, Real width, bool logistic, bool weighted) {
  std::mt19937 random(n);
  std::vector<Real> values(n);
  std::vector<Real> changes(n);
  std::vector<Real> factors[4];
  std::vector<int32_t> keys(n);
  const auto mask = std::make_unique<bool[]>(n);
  for (size_t i = 0; i < n; ++i) {
    values[i] = Real(random() % 200) / 7;
    changes[i] = Real(random() % 9) - 4;
    keys[i] = int32_t(random() % (n > 700 ? n : 6)) - 3;
    mask[i] = n % 2 == 0 || random() % 5 > 0;
    for (auto& factor : factors) factor.push_back(Real(random() % 10) / 10);
  }
  Exact signs(n);
  Exact changed(n);
  Exact gradient(n);
  Exact loss(2);
  for (size_t i = 0; i < n; ++i) {
    for (size_t j = 0; j < n; ++j) {
      if (!mask[i] || !mask[j]) continue;
      const long double t = (static_cast<long double>(values[j]) - values[i]) / width;
      const long double sign = SignAt(t, logistic);
      const long double slope = SlopeAt(t, logistic) / width;
      signs[j] += sign;
      changed[j] += slope * (changes[j] - changes[i]);
      if (keys[i] >= keys[j]) continue;
      const long double weight =
          weighted ? factors[0][i] * factors[2][j] + factors[1][i] * factors[3][j] : 1;
      loss[0] += weight * (1 - sign);
      loss[1] += weight;
      gradient[i] += weight * slope;
      gradient[j] -= weight * slope;
    }
  }

  OnEveryMachine([&](Machine machine) {
    const SmoothJob<Real> job{values.data(), mask.get(), width, logistic};
    Smoother<Real> smoother(machine, n, 4);
    std::vector<Real> out(n, 7);
    smoother.Signs(job, out.data());
    Check(Near(out, signs, 0), "smooth signs", machine, n);
    smoother.Changes(job, changes.data(), out.data());
    Check(Near(out, changed, 1 / width), "changes of smooth signs", machine, n);
    std::vector<const Real*> columns;
    for (const auto& factor : factors) columns.push_back(factor.data());
    columns.resize(weighted ? 4 : 0);
    const auto [wrong, ordered] =
        smoother.Disorder(job, keys.data(), columns, out.data());
    Check(Near<Real>({Real(wrong), Real(ordered)}, loss, 0), "loss", machine, n);
    Check(Near(out, gradient, 1 / width), "gradient of the loss", machine, n);
  });
}

}  // namespace

void TestSmoothing() {
  for (const bool logistic : {false, true}) {
    for (const size_t n : {1, 2, 3, 7, 8, 9, 16, 17, 63, 64, 65, 130}) {
      TestList<float>(n, 3, logistic, n % 3 == 0);
      TestList<double>(n, 3, logistic, n % 3 != 0);
    }
    // From signs that are all ±1 to signs that are all tiny.
    for (const float width : {1e-37F, 0.2F, 1e12F}) {
      TestList<float>(41, width, logistic, true);
      TestList<double>(41, width, logistic, false);
    }
  }
  for (const bool logistic : {false, true}) {
    for (const SmoothSum sum : {SmoothSum::kSigns, SmoothSum::kLoss}) {
      for (const size_t n : {FewestToSort<float>(sum, logistic) - 1,
                             FewestToSort<float>(sum, logistic)}) {
        TestList<float>(n, 3, logistic, n % 2 == 0);
        TestList<double>(n / 2, 3, logistic, n % 2 == 1);
      }
    }
    // At a smaller width, the true sums of so many slopes overflow a float.
    for (const float width : {1e-35F, 0.2F, 1e12F}) {
      TestList<float>(701, width, logistic, true);
      TestList<double>(401, width, logistic, false);
    }
  }
  TestList<float>(5000, 1, false, false);  // Long enough to be shared among threads.
}

}  // namespace jaxperm
