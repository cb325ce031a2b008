// Kendall's score is counted once, with each sample's NaN tied last. The pairs that
// hold an item which only one sample has are then taken off, in O(1) for each such
// item.
#include "core/correlations.h"

#include <memory>
#include <vector>

#include "core/shapes.h"

namespace jaxperm {
namespace {

// The pairs and the triples of items that are all tied.
struct Ties {
  int64_t pairs = 0;
  double triples = 0;
};

// What is kept of a sorted sample. Its tied groups are numbered from 0, as levels.
struct Profile {
  size_t present = 0;
  Ties ties;
  std::vector<Run> runs;  // kept only for a test
  Shape shape;
  // The rest is kept only to omit items, and for rho.
  std::vector<uint32_t> absent;  // the items that are NaN
  std::vector<uint32_t> levels;  // by item; for an absent one, the last
  std::vector<uint32_t> starts;  // by level; the last is `present`
  std::vector<uint32_t> run_of;  // by level; the last is past the runs

  [[nodiscard]] size_t num_levels() const { return starts.size() - 1; }
  [[nodiscard]] uint32_t Size(size_t level) const {
    return starts[level + 1] - starts[level];
  }
};

bool IsTest(const CorrelationJob& job) { return job.moments > size_t(Moment::kZ); }

bool NeedsLevels(const CorrelationJob& job) {
  return job.omit || job.correlation == Correlation::kRho;
}

Profile ProfileOf(const Sorter& sorter, size_t missing, const CorrelationJob& job) {
  Profile profile;
  const size_t n = job.x.n;
  const size_t present = profile.present = n - missing;
  const uint32_t* starts = sorter.starts();
  for (size_t at = 0; at < present; ++at) {
    const size_t earlier = at - starts[at];
    profile.ties.pairs += int64_t(earlier);
    profile.ties.triples += double(NumPairs(earlier));
  }
  if (IsTest(job)) {
    profile.shape = UntiedShape(present);
    const bool has_many = HowTied(profile.ties.pairs, present) == Tied::kMany;
    if (job.omit || has_many) {
      profile.runs = RunsOf(sorter, present, job.omit ? &profile.run_of : nullptr);
      profile.run_of.push_back(profile.runs.size());
    }
    if (has_many) {
      profile.shape =
          ShapeOf(profile.runs.data(), profile.runs.size(), nullptr, present);
    }
  }
  if (!NeedsLevels(job)) return profile;
  profile.absent.assign(sorter.items() + present, sorter.items() + n);
  profile.levels.resize(n);
  sorter.WriteLevels(profile.levels.data());
  for (size_t at = 0; at < present; ++at) {
    if (starts[at] == at) profile.starts.push_back(at);
  }
  profile.starts.push_back(present);
  return profile;
}

// One sample, less the items that another lacks.
struct Shared {
  size_t items;
  Ties ties;
  int64_t score_of_dropped;  // of the pairs of a kept and a dropped item
};

// Compares one pair of samples at a time, in working memory of its own.
class Comparer {
 public:
  Comparer(size_t n, const CorrelationJob& job)
      : n_(n),
        dropped_(NeedsLevels(job) ? n + 1 : 0),
        ranks_(job.correlation == Correlation::kRho ? 2 * (n + 1) : 0) {}

  Shared Restrict(const Profile& own, const Profile& other) {
    Shared shared{own.present, own.ties, 0};
    if (other.absent.empty()) return shared;
    uint32_t* dropped = dropped_.data();
    const size_t last = own.num_levels();
    int64_t triples = 0;
    for (const uint32_t item : other.absent) {
      const size_t level = own.levels[item];
      if (level == last) continue;
      const size_t rest = own.Size(level) - ++dropped[level];
      --shared.items;
      shared.ties.pairs -= int64_t(rest);
      triples += NumPairs(rest);
      if (triples > int64_t{1} << 62) {
        shared.ties.triples -= double(std::exchange(triples, 0));
      }
      // The signs against all of the sample, since those among the dropped cancel.
      shared.score_of_dropped +=
          int64_t{own.starts[level]} + own.starts[level + 1] - int64_t(own.present);
    }
    shared.ties.triples -= double(triples);
    for (const uint32_t item : other.absent) dropped[own.levels[item]] = 0;
    return shared;
  }

  Shape SharedShape(const Profile& own, const Profile& other, const Shared& shared) {
    if (other.absent.empty()) return own.shape;
    if (HowTied(shared.ties.pairs, shared.items) != Tied::kMany)
      return UntiedShape(shared.items);
    uint32_t* dropped = dropped_.data();
    for (const uint32_t item : other.absent) ++dropped[own.run_of[own.levels[item]]];
    const Shape shape =
        ShapeOf(own.runs.data(), own.runs.size(), dropped, shared.items);
    std::fill_n(dropped, own.runs.size() + 1, 0);
    return shape;
  }

  [[nodiscard]] double Rho(const Profile& x, const Profile& y, size_t items) {
    int32_t* x_ranks = ranks_.data();
    int32_t* y_ranks = x_ranks + n_ + 1;
    const double x_squared = CentredRanks(x, y, items, x_ranks);
    const double y_squared = CentredRanks(y, x, items, y_ranks);
    const uint32_t* x_levels = x.levels.data();
    const uint32_t* y_levels = y.levels.data();
    // A product is below 2^54, so this many cannot overflow.
    constexpr size_t kStretch = 256;
    double product = 0;
    for (size_t first = 0; first < n_; first += kStretch) {
      int64_t sum = 0;
      for (size_t i = first; i < std::min(first + kStretch, n_); ++i) {
        sum += int64_t{x_ranks[x_levels[i]]} * y_ranks[y_levels[i]];
      }
      product += double(sum);
    }
    if (x_squared == 0 || y_squared == 0) return NAN;
    return std::clamp(product / std::sqrt(x_squared * y_squared), -1.0, 1.0);
  }

 private:
  // By level, twice the centred rank among the shared items. Returns their squared
  // norm.
  double CentredRanks(const Profile& own, const Profile& other, size_t items,
                      int32_t* ranks) {
    uint32_t* dropped = dropped_.data();
    for (const uint32_t item : other.absent) ++dropped[own.levels[item]];
    const size_t last = own.num_levels();
    auto rank = -int32_t(items);
    double squared = 0;
    for (size_t level = 0; level < last; ++level) {
      const auto size = int32_t(own.Size(level) - std::exchange(dropped[level], 0));
      ranks[level] = rank + size;
      squared += double(size) * double(int64_t{rank + size} * (rank + size));
      rank += 2 * size;
    }
    dropped[last] = 0;
    ranks[last] = 0;
    return squared;
  }

  size_t n_;
  std::vector<uint32_t> dropped_;  // by level; all 0 between calls
  std::vector<int32_t> ranks_;
};

// Kendall's variance of the score, in a form whose terms are all positive.
double Variance(const Shared& x, const Shared& y) {
  const int64_t pairs = NumPairs(x.items);
  const double triples = double(pairs) * (double(x.items) - 2) / 3;
  const double from_pairs =
      double(pairs - x.ties.pairs) * double(pairs - y.ties.pairs) / double(pairs);
  if (x.items < 3) return from_pairs;
  return from_pairs +
         2 * (triples - x.ties.triples) * (triples - y.ties.triples) / (3 * triples);
}

double UnlessTied(double minority, const Shared& x, const Shared& y) {
  const Tied tied = HowTied(std::max(x.ties.pairs, y.ties.pairs), x.items);
  return tied == Tied::kNone ? minority : -double(tied);
}

// Writes the moments of Kendall's tau, given the score of the shared items.
template <class Real>
void KendallMoments(const CorrelationJob& job, const Formula& formula, const Shared& x,
                    const Shared& y, int64_t score, Real* moments) {
  const int64_t pairs = NumPairs(x.items);
  const Summary other = formula.Summarize(pairs - y.ties.pairs, false);
  formula.Write(formula.Summarize(pairs - x.ties.pairs, false), &other, &score, 1,
                moments);
  if (!IsTest(job)) return;
  if (x.ties.pairs < pairs && y.ties.pairs < pairs) {
    moments[size_t(Moment::kZ)] = Real(double(score) / std::sqrt(Variance(x, y)));
  }
  const int64_t minority = (pairs - std::abs(score)) / 2;
  moments[size_t(Moment::kMinority)] = Real(UnlessTied(double(minority), x, y));
}

template <class Real>
void SpearmanMoments(double rho, const Shared& x, const Shared& y, Real* moments) {
  const auto n = double(x.items);
  const double minority = std::round((1 - std::abs(rho)) * n * (n * n - 1) / 12);
  moments[size_t(Moment::kValue)] = Real(rho);
  moments[size_t(Moment::kZ)] = Real(rho * std::sqrt(n - 1));
  moments[size_t(Moment::kMinority)] = Real(UnlessTied(minority, x, y));
}

template <class Real>
void TailMoments(const Shape& x, const Shape& y, Real* moments) {
  moments[size_t(Moment::kSkewness)] = Real(x.skewness * y.skewness);
  moments[size_t(Moment::kKurtosis)] = Real(x.kurtosis * y.kurtosis);
  moments[size_t(Moment::kStep)] = Real(x.step * y.step);
}

}  // namespace

template <class Real>
void Correlate(Machine machine, const CorrelationJob& job, Real* out) {
  const size_t n = job.x.n;
  const size_t m = job.x.rows;
  const size_t p = job.y.rows;
  const size_t first_y = job.symmetric ? 0 : m;
  const bool is_rho = job.correlation == Correlation::kRho;

  std::vector<Profile> profiles(first_y + p);
  const SortVisitor keep = [&](size_t sample, const Sorter& sorter, size_t missing) {
    profiles[sample] = ProfileOf(sorter, missing, job);
  };
  // Doubles hold every score exactly.
  const Buffer<double> scores(is_rho ? 0 : m * p);
  const auto has_nan = std::make_unique<bool[]>(m + p);
  const CountSide left{job.x, has_nan.get()};
  const CountSide right{job.y, has_nan.get() + first_y};
  const Formula score_formula(Statistic::kScore, n, sizeof(double));
  const CountJob counts{
      1, m, p, left, right, job.symmetric, score_formula, scores.data()};
  if (is_rho) {
    SortEach(machine, counts, keep);
  } else {
    CountPairs(machine, counts, FastestMethod(machine, counts), keep);
  }

  const Statistic tau =
      job.correlation == Correlation::kTauA ? Statistic::kTauA : Statistic::kTauB;
  const Formula of_all(tau, n, sizeof(Real));
  const auto compare = [&](Comparer& comparer, size_t i, size_t j, Real* moments) {
    const Profile& x = profiles[i];
    const Profile& y = profiles[first_y + j];
    const Shared x_shared = comparer.Restrict(x, y);
    const size_t items = job.omit ? x_shared.items : n;
    moments[size_t(Moment::kItems)] = Real(items);
    if (items < 2 || (!job.omit && x.present + y.present < 2 * n)) return;
    if (is_rho && !IsTest(job))
      return void(moments[0] = Real(comparer.Rho(x, y, items)));
    const Shared y_shared = comparer.Restrict(y, x);
    if (IsTest(job)) {
      TailMoments(comparer.SharedShape(x, y, x_shared),
                  comparer.SharedShape(y, x, y_shared), moments);
    }
    if (is_rho) {
      return SpearmanMoments(comparer.Rho(x, y, items), x_shared, y_shared, moments);
    }
    const auto only_x = int64_t(x.present - items);
    const auto only_y = int64_t(y.present - items);
    const auto neither = int64_t(n - x.present) - only_y;
    const int64_t score = int64_t(scores[i * p + j]) - x_shared.score_of_dropped -
                          y_shared.score_of_dropped - int64_t(items) * neither +
                          only_x * only_y;
    KendallMoments(job, items == n ? of_all : Formula(tau, items, sizeof(Real)),
                   x_shared, y_shared, score, moments);
  };
  const double time = 40 + double(n) * (is_rho ? 4 : job.omit ? 1 : 0);
  // A task is a stretch of one row.
  const size_t width = std::clamp<size_t>(size_t(1e4 / time), 1, p);
  const size_t stretches = CeilDiv(p, width);
  const double task_time = time * double(width) / (job.symmetric ? 2 : 1);
  machine.threads.Share(m * stretches, task_time, [&](Tasks& tasks) {
    Comparer comparer(n, job);
    for (size_t task = 0; tasks.Next(task);) {
      const size_t i = task / stretches;
      const size_t first = task % stretches * width;
      for (size_t j = job.symmetric ? std::max(first, i) : first;
           j < std::min(first + width, p); ++j) {
        Real moments[] = {NAN, 0, NAN, -1, 0, 0, 0};
        compare(comparer, i, j, moments);
        for (size_t k = 0; k < job.moments; ++k) {
          out[(k * m + i) * p + j] = moments[k];
          if (job.symmetric) out[(k * m + j) * p + i] = moments[k];
        }
      }
    }
  });
}

template void Correlate(Machine, const CorrelationJob&, float*);
template void Correlate(Machine, const CorrelationJob&, double*);

}  // namespace jaxperm
