// From exact counts to the numbers in a Gram.
//
// Doing this here leaves XLA nothing to compile. Each formula rounds just as its twin
// in jaxperm/_pairs/statistics.py does, so that both paths give the same bits.
#pragma once

#include <algorithm>
#include <cmath>
#include <cstddef>
#include <cstdint>
#include <limits>
#include <tuple>

namespace jaxperm {

constexpr int64_t NumPairs(size_t n) { return int64_t(n * (n - 1) / 2); }

// The first two are integers, and -1 for a sample with NaN. The others are floats, and
// all but the score are NaN for such a sample.
enum class Statistic : uint8_t {
  kConcordant,
  kDiscordant,
  kScore,  // concordant less discordant pairs
  kTauA,
  kTauB,
  kDistance,
  kNormalizedDistance,
};

// What the formulas need to know of one sample.
struct Summary {
  int64_t untied;  // the pairs that it orders
  bool has_nan;
  // For tau-b, untied^(-1/2) in the type of the Gram.
  float float_scale;
  double double_scale;
};

class Formula {
 public:
  // The Gram holds numbers of `bytes` bytes, 4 or 8.
  Formula(Statistic statistic, size_t n, size_t bytes)
      : statistic_(statistic), pairs_(NumPairs(n)), bytes_(bytes) {}

  [[nodiscard]] size_t bytes() const { return bytes_; }

  [[nodiscard]] bool NeedsOnlyScores() const { return statistic_ >= Statistic::kScore; }

  // The one count that the statistic needs, from the pairs that both samples order and
  // those that they order differently. It is linear, so parts can be added up.
  template <class Count>
  [[nodiscard]] Count Combine(Count untied, Count discordant) const {
    if (statistic_ == Statistic::kDiscordant) return discordant;
    return untied - discordant -
           (statistic_ == Statistic::kConcordant ? 0 : discordant);
  }

  [[nodiscard]] Summary Summarize(int64_t untied, bool has_nan) const {
    Summary summary{untied, has_nan, NAN, NAN};
    if (statistic_ == Statistic::kTauB && untied > 0 && !has_nan) {
      if (bytes_ == 4) summary.float_scale = std::pow(float(untied), -0.5F);
      if (bytes_ == 8) summary.double_scale = std::pow(double(untied), -0.5);
    }
    return summary;
  }

  // Writes `length` entries of a row, from the `Combine`d counts of x with each y.
  template <class Count>
  void Write(const Summary& x, const Summary* y, const Count* counts, size_t length,
             void* out) const {
    if (bytes_ == 4) return WriteAs<float, int32_t>(x, y, counts, length, out);
    WriteAs<double, int64_t>(x, y, counts, length, out);
  }

 private:
  template <class Real, class Integer, class Count>
  void WriteAs(Summary x, const Summary* y, const Count* counts, size_t length,
               void* out) const {
    const auto each = [&](auto formula) {
      auto* row = static_cast<decltype(formula(0, x))*>(out);
      for (size_t j = 0; j < length; ++j) row[j] = formula(counts[j], y[j]);
    };
    const auto marked = [&](auto mark, auto formula) {
      each([&](int64_t count, const Summary& other) {
        return x.has_nan || other.has_nan ? mark : formula(count, other);
      });
    };
    const auto distance = [&](int64_t score, const Summary& other) {
      return Real(x.untied + other.untied - 2 * score) / 4;
    };
    const auto share = [pairs = Real(pairs_),
                        reciprocal = 1 / Real(pairs_)](Real count) {
      return AtMostOne(count * reciprocal, std::abs(count) == pairs);
    };
    constexpr Real kNan = std::numeric_limits<Real>::quiet_NaN();
    switch (statistic_) {
      case Statistic::kScore:
        return each([](int64_t score, const Summary&) { return Real(score); });
      case Statistic::kTauA:
        return marked(
            kNan, [&](int64_t score, const Summary&) { return share(Real(score)); });
      case Statistic::kTauB:
        return each([&](int64_t score, const Summary& other) {
          return TauB(Real(score), x, other);
        });
      case Statistic::kDistance:
        return marked(kNan, distance);
      case Statistic::kNormalizedDistance:
        return marked(kNan, [&](int64_t score, const Summary& other) {
          return share(distance(score, other));
        });
      default:
        return marked(Integer{-1},
                      [](int64_t count, const Summary&) { return Integer(count); });
    }
  }

  template <class Real>
  static Real TauB(Real score, const Summary& x, const Summary& y) {
    constexpr auto kScale = std::get<Real Summary::*>(
        std::tuple(&Summary::float_scale, &Summary::double_scale));
    const Real ratio = score * (x.*kScale * y.*kScale);
    if (!(std::abs(ratio) > Real(0.99))) return ratio;
    return AtMostOne(
        ratio, std::abs(score) == Real(x.untied) && Real(x.untied) == Real(y.untied));
  }

  // Rounding must neither leave [-1, 1], nor miss an end that is reached exactly.
  template <class Real>
  static Real AtMostOne(Real ratio, bool is_whole) {
    return is_whole ? std::copysign(Real{1}, ratio) : std::clamp<Real>(ratio, -1, 1);
  }

  Statistic statistic_;
  int64_t pairs_;
  size_t bytes_;
};

}  // namespace jaxperm
