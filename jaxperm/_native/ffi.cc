// The routines on orders that XLA calls, and the choice of an instruction set.
#include <vector>

#include "core/backends.h"
#include "core/correlations.h"
#include "core/count.h"
#include "core/dominance.h"
#include "core/isotonic.h"
#include "core/lists.h"
#include "core/quantiles.h"
#include "core/shapes.h"
#include "handler.h"

namespace jaxperm {
namespace {

// Changes whenever a handler's arguments do. jaxperm/_native/library.py has it too.
constexpr int kInterface = 6;

// Operand: the samples. Options: their description, then a `Field` for each result.
void Sort(const Call& call) {
  const Samples samples = call.SamplesOf(call.Operand(0, 2), 0);
  std::vector<Output> outputs;
  for (size_t k = 0; k < call.results.size(); ++k) {
    const int32_t field = call.Option(3 + k);
    Require(field >= 0 && field <= int(Field::kPresent), "unknown field");
    const Array result = call.Result(k, 0);
    const size_t per_row = Field(field) == Field::kPresent ? 1 : samples.n;
    Require(result.jobs() == samples.rows * per_row, "a result has the wrong shape");
    Require(result.bytes() == 2 || result.bytes() == 4, "a result has the wrong type");
    outputs.push_back({Field(field), result.data<void>(), result.bytes()});
  }
  Describe(call.machine, samples, outputs.data(), outputs.size());
}

// Operands: x, and y unless it is x. Options: their descriptions, then a `Statistic`.
// Results: the Gram, then each operand's flags for NaN.
void Count(const Call& call) {
  const size_t sides = call.operands.size();
  Require(sides == 1 || sides == 2, "there must be one or two operands");
  const Array gram = call.Result(0, 2);
  Require(gram.bytes() == 4 || gram.bytes() == 8, "the Gram has the wrong type");
  const auto side = [&](size_t index, size_t rows) {
    const Samples samples = call.SamplesOf(call.Operand(index, 2), 3 * index);
    const Array has_nan = call.Result(1 + index, 0);
    has_nan.Expect(DataType::PRED, {});
    Require(samples.rows == gram.jobs() * rows && has_nan.jobs() == samples.rows,
            "the samples do not match the Gram");
    return CountSide{samples, has_nan.data<bool>()};
  };
  const CountSide x = side(0, gram.Length(0));
  const CountSide y = side(sides - 1, gram.Length(1));
  const size_t n = x.samples.n;
  Require(n == y.samples.n && n >= 2 && n <= kMaxCountedItems,
          "the number of items is out of range");
  const int32_t statistic = call.Option(3 * sides);
  Require(statistic >= 0 && statistic <= int(Statistic::kNormalizedDistance),
          "unknown statistic");
  const Formula formula(Statistic(statistic), n, gram.bytes());
  const CountJob job{gram.jobs(), gram.Length(0), gram.Length(1), x,
                     y,           sides == 1,     formula,        gram.data<void>()};
  // 0 asks for the fastest method, and any other number forces one.
  const int32_t forced = call.Option(3 * sides + 1);
  if (forced == 0) {
    return CountPairs(call.machine, job, FastestMethod(call.machine, job));
  }
  Require(forced > 0 && forced <= 4, "unknown method");
  const auto method = CountMethod(forced - 1);
  Require(
      method == CountMethod::kSplits ||
          n <= (method == CountMethod::kMerges ? kMaxItemsToMerge : kMaxItemsInLanes),
      "too many items for this method");
  CountPairs(call.machine, job, method);
}

// Operands: x, and y unless it is x. Options: their descriptions, a `Correlation`, and
// `omit`. Result: a Gram for each `Moment`.
template <class Real>
void Correlations(const Call& call) {
  const size_t sides = call.operands.size();
  Require(sides == 1 || sides == 2, "there must be one or two operands");
  const Array x = call.Operand(0, 2);
  const Array y = call.Operand(sides - 1, 2);
  const Samples left = call.SamplesOf(x, 0);
  const Samples right = call.SamplesOf(y, 3 * (sides - 1));
  Require(left.n == right.n && left.n >= 2 && left.n <= kMaxCountedItems,
          "the number of items is out of range");
  const Array out = call.Result(0, 3);
  const size_t moments = out.Length(0);
  out.Expect(kRealType<Real>, {moments, x.Length(0), y.Length(0)});
  const int32_t kind = call.Option(3 * sides);
  const bool omit = call.Option(3 * sides + 1) != 0;
  Require(moments <= size_t(Moment::kStep) + 1 && kind >= 0 &&
              kind <= int(Correlation::kRho),
          "unknown correlation");
  const double time = double(x.Length(0) * y.Length(0)) * SortTime(left.n);
  call.machine.threads.ForEach(out.jobs(), time, [&](size_t number) {
    const CorrelationJob job{x.PartOf(left, out, number),
                             y.PartOf(right, out, number),
                             sides == 1,
                             Correlation(kind),
                             omit,
                             moments};
    Correlate(call.machine, job, out.Part<Real>(out, number));
  });
}

// Operand: the samples. Options: their description. Results: the ranks, and the shapes.
template <class Real>
void Shapes(const Call& call) {
  const Samples samples = call.SamplesOf(call.Operand(0, 2), 0);
  const Array ranks = call.Result(0, 1);
  const Array shapes = call.Result(1, 1);
  ranks.Expect(kRealType<Real>, {samples.n});
  shapes.Expect(kRealType<Real>, {4});
  Require(ranks.jobs() == samples.rows && shapes.jobs() == samples.rows,
          "a result has the wrong shape");
  RanksAndShapes(call.machine, samples, ranks.data<Real>(), shapes.data<Real>());
}

// Calls `run(job, number)` for each Gram of lists. The operands from `first` on are a,
// and b unless it is a.
template <class Run>
void ForListJobs(const Call& call, size_t first, const Array& gram, Run run) {
  const Array a = call.Operand(first, 2);
  const Array b = call.Operand(call.operands.size() - 1, 2);
  a.Expect(DataType::S32, {gram.Length(0)});
  b.Expect(DataType::S32, {gram.Length(1)});
  const size_t size = a.Length(0) * a.Length(1) + b.Length(0) * b.Length(1);
  Require(size <= UINT32_MAX, "the lists are too long");
  call.machine.threads.ForEach(
      gram.jobs(), 500 + 10 * double(size), [&](size_t number) {
        const auto lists = [&](const Array& side) {
          return Lists{side.Part<int32_t>(gram, number), side.Length(0),
                       side.Length(1)};
        };
        run(ListJob{lists(a), lists(b), call.operands.size() == first + 1}, number);
      });
}

// Operands: the lists. Results: the shared items, and the opposed pairs.
void Overlaps(const Call& call) {
  const Array shared = call.Result(0, 2);
  const Array opposed = call.Result(1, 2);
  for (const Array& gram : {shared, opposed}) {
    gram.Expect(DataType::S32, {shared.Length(0), shared.Length(1)});
  }
  ForListJobs(call, 0, shared, [&](const ListJob& job, size_t number) {
    Require(job.longest() <= kMaxCountedLength, "the lists are too long");
    CountOverlaps(call.machine, job, shared.Part<int32_t>(shared, number),
                  opposed.Part<int32_t>(shared, number));
  });
}

// Operands: both tables, then the lists. Results: the sums, and the flags.
template <class Real>
void Depths(const Call& call) {
  const Array tables = call.Operand(0, 2);
  const Array sums = call.Result(0, 2);
  const Array nested = call.Result(1, 2);
  sums.Expect(kRealType<Real>, {});
  nested.Expect(DataType::PRED, {sums.Length(0), sums.Length(1)});
  ForListJobs(call, 1, sums, [&](const ListJob& job, size_t number) {
    tables.Expect(kRealType<Real>, {2, job.longest() + 1});
    const Real* by_depth = tables.Part<Real>(sums, number);
    SumDepths(call.machine, job, by_depth, by_depth + job.longest() + 1,
              sums.Part<Real>(sums, number), nested.Part<bool>(sums, number));
  });
}

// Operands: the weights, then the lists.
template <class Real>
void PairWeights(const Call& call) {
  const Array weights = call.Operand(0, 2);
  const Array sums = call.Result(0, 2);
  sums.Expect(kRealType<Real>, {});
  ForListJobs(call, 1, sums, [&](const ListJob& job, size_t number) {
    weights.Expect(kRealType<Real>, {job.longest(), job.longest()});
    SumPairWeights(call.machine, job, weights.Part<Real>(sums, number),
                   sums.Part<Real>(sums, number));
  });
}

// The operands that both dominance handlers start with: x and its left and right
// weights, and the same for y unless it is x. The options start with their
// descriptions.
template <class Real>
class DominanceOperands {
 public:
  DominanceOperands(const Call& call, size_t sides, const Array& gram) {
    Require(sides == 1 || sides == 2, "there must be one or two sides");
    for (size_t side = 0; side < sides; ++side) {
      for (size_t k = 0; k < 3; ++k) arrays_.push_back(call.Operand(3 * side + k, 2));
      samples_.push_back(call.SamplesOf(arrays_[3 * side], 3 * side));
      for (size_t k = 1; k < 3; ++k) {
        arrays_[3 * side + k].Expect(kRealType<Real>, {Rank(side), n()});
      }
    }
    Require(samples_.back().n == n() && n() <= kMaxWeightedItems,
            "the number of items is out of range");
    gram.Expect(kRealType<Real>,
                {arrays_[0].Length(0), arrays_[3 * sides - 3].Length(0)});
  }

  [[nodiscard]] size_t n() const { return samples_[0].n; }
  [[nodiscard]] size_t Rank(size_t side) const {
    return arrays_[3 * side + 1].Length(0);
  }

  [[nodiscard]] DominanceJob<Real> Job(const Array& whole, size_t number) const {
    const auto side = [&](size_t index) {
      const Array* own = &arrays_[3 * index];
      const Samples samples = own[0].PartOf(samples_[index], whole, number);
      return WeightedSide<Real>{samples, Rank(index), own[1].Part<Real>(whole, number),
                                own[2].Part<Real>(whole, number)};
    };
    return {side(0), side(samples_.size() - 1), samples_.size() == 1};
  }

 private:
  std::vector<Array> arrays_;
  std::vector<Samples> samples_;
};

// The last option is `minimum`. Result: the Gram.
template <class Real>
void Dominance(const Call& call) {
  const size_t sides = call.operands.size() / 3;
  const Array gram = call.Result(0, 2);
  const DominanceOperands<Real> operands(call, sides, gram);
  const bool minimum = call.Option(3 * sides) != 0;
  call.machine.threads.ForEach(gram.jobs(), operands.Job(gram, 0).Time(),
                               [&](size_t number) {
                                 DominanceGram(call.machine, operands.Job(gram, number),
                                               minimum, gram.Part<Real>(gram, number));
                               });
}

// The last operand is the Gram's cotangent. Results: the gradients of the weights.
template <class Real>
void Pullback(const Call& call) {
  const size_t sides = call.operands.size() / 3;
  const Array cotangent = call.Operand(3 * sides, 2);
  const DominanceOperands<Real> operands(call, sides, cotangent);
  std::vector<Array> results;
  for (size_t k = 0; k < 2 * sides; ++k) {
    results.push_back(call.Result(k, 2));
    results[k].Expect(kRealType<Real>, {operands.Rank(k / 2), operands.n()});
    Require(results[k].jobs() == results[0].jobs(), "the batch axes differ");
  }
  const Array& whole = results[0];
  call.machine.threads.ForEach(
      whole.jobs(), operands.Job(whole, 0).Time(), [&](size_t number) {
        Real* gradients[4] = {};
        for (size_t k = 0; k < results.size(); ++k) {
          gradients[k] = results[k].Part<Real>(whole, number);
        }
        DominancePullback(call.machine, operands.Job(whole, number),
                          cotangent.Part<Real>(whole, number), gradients);
      });
}

// Operands: a row, and its weights if it has any. Results: the fit, and perhaps the
// pools.
template <class Real>
void Pool(const Call& call) {
  const bool weighted = call.operands.size() > 1;
  const Array y = call.Operand(0, 1);
  const Array weights = call.Operand(weighted ? 1 : 0, 1);
  const Array fit = call.Result(0, 1);
  const bool numbered = call.results.size() > 1;
  const Array pools = call.Result(numbered ? 1 : 0, 1);
  const size_t n = y.Length(0);
  for (const Array& reals : {y, weights, fit}) reals.Expect(kRealType<Real>, {n});
  if (numbered) pools.Expect(DataType::S32, {n});
  Require(n <= INT32_MAX && pools.jobs() == fit.jobs(), "the shapes are out of range");
  call.machine.threads.Share(fit.jobs(), 8 * double(n), [&](Tasks& tasks) {
    const Isotonic<Real> isotonic(n);
    for (size_t row = 0; tasks.Next(row);) {
      isotonic.Fit(
          y.Part<Real>(fit, row), weighted ? weights.Part<Real>(fit, row) : nullptr,
          fit.Part<Real>(fit, row), numbered ? pools.Part<int32_t>(fit, row) : nullptr,
          call.machine.threads);
    }
  });
}

// Operands: the samples and the target. Options: their description, then `midrank`.
template <class Real>
void Normalized(const Call& call) {
  const Array x = call.Operand(0, 2);
  const Array target = call.Operand(1, 1);
  const Array out = call.Result(0, 2);
  const Samples samples = call.SamplesOf(x, 0);
  target.Expect(kRealType<Real>, {samples.n});
  out.Expect(kRealType<Real>, {x.Length(0), samples.n});
  const double time = double(x.Length(0)) * SortTime(samples.n);
  call.machine.threads.ForEach(out.jobs(), time, [&](size_t number) {
    Normalize(call.machine, x.PartOf(samples, out, number),
              target.Part<Real>(out, number), call.Option(3) != 0,
              out.Part<Real>(out, number));
  });
}

// Operands: the samples, and a weight for each. Options: their description.
template <class Real>
void Mean(const Call& call) {
  const Array x = call.Operand(0, 2);
  const Array weights = call.Operand(1, 1);
  const Array out = call.Result(0, 1);
  const Samples samples = call.SamplesOf(x, 0);
  x.Expect(kRealType<Real>, {x.Length(0), samples.n});
  weights.Expect(kRealType<Real>, {x.Length(0)});
  out.Expect(kRealType<Real>, {samples.n});
  const double time = double(x.Length(0)) * SortTime(samples.n);
  call.machine.threads.ForEach(out.jobs(), time, [&](size_t number) {
    MeanQuantiles(call.machine, x.PartOf(samples, out, number),
                  weights.Part<Real>(out, number), out.Part<Real>(out, number));
  });
}

}  // namespace
}  // namespace jaxperm

#pragma GCC visibility push(default)
extern "C" {

int jaxperm_interface() { return jaxperm::kInterface; }

// The names of the instruction sets that this CPU has, the best first, and then null.
const char* jaxperm_backend_name(size_t index) {
  const auto backends = jaxperm::SupportedBackends();
  return index < backends.size() ? backends[index]->name : nullptr;
}

// Uses that instruction set from now on, if it passes its check.
bool jaxperm_select_backend(size_t index) {
  const auto backends = jaxperm::SupportedBackends();
  if (index >= backends.size() || !jaxperm::AgreesWithScalar(*backends[index]))
    return false;
  jaxperm::selected.store(backends[index]);
  return true;
}

XLA_FFI_Error* jaxperm_sort(XLA_FFI_CallFrame* frame) {
  return jaxperm::Handler<jaxperm::Sort>(frame);
}

XLA_FFI_Error* jaxperm_count(XLA_FFI_CallFrame* frame) {
  return jaxperm::Handler<jaxperm::Count>(frame);
}

XLA_FFI_Error* jaxperm_correlations(XLA_FFI_CallFrame* frame) {
  using namespace jaxperm;
  return Handler<ByResultType<Correlations<float>, Correlations<double>>>(frame);
}

XLA_FFI_Error* jaxperm_shapes(XLA_FFI_CallFrame* frame) {
  using namespace jaxperm;
  return Handler<ByResultType<Shapes<float>, Shapes<double>>>(frame);
}

XLA_FFI_Error* jaxperm_list_overlaps(XLA_FFI_CallFrame* frame) {
  return jaxperm::Handler<jaxperm::Overlaps>(frame);
}

XLA_FFI_Error* jaxperm_list_depths(XLA_FFI_CallFrame* frame) {
  using namespace jaxperm;
  return Handler<ByResultType<Depths<float>, Depths<double>>>(frame);
}

XLA_FFI_Error* jaxperm_list_weights(XLA_FFI_CallFrame* frame) {
  using namespace jaxperm;
  return Handler<ByResultType<PairWeights<float>, PairWeights<double>>>(frame);
}

XLA_FFI_Error* jaxperm_dominance(XLA_FFI_CallFrame* frame) {
  using namespace jaxperm;
  return Handler<ByResultType<Dominance<float>, Dominance<double>>>(frame);
}

XLA_FFI_Error* jaxperm_dominance_pullback(XLA_FFI_CallFrame* frame) {
  using namespace jaxperm;
  return Handler<ByResultType<Pullback<float>, Pullback<double>>>(frame);
}

XLA_FFI_Error* jaxperm_isotonic(XLA_FFI_CallFrame* frame) {
  using namespace jaxperm;
  return Handler<ByResultType<Pool<float>, Pool<double>>>(frame);
}

XLA_FFI_Error* jaxperm_normalize(XLA_FFI_CallFrame* frame) {
  using namespace jaxperm;
  return Handler<ByResultType<Normalized<float>, Normalized<double>>>(frame);
}

XLA_FFI_Error* jaxperm_mean_quantiles(XLA_FFI_CallFrame* frame) {
  using namespace jaxperm;
  return Handler<ByResultType<Mean<float>, Mean<double>>>(frame);
}

}  // extern "C"
#pragma GCC visibility pop
