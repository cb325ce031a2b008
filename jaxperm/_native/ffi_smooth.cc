// The routines that XLA calls for smoothed ranks and the smoothed loss.
#include <vector>

#include "core/smooth.h"
#include "handler.h"

namespace jaxperm {
namespace {

// The lists of a call. Its first operands are the values, the width and the mask; its
// options are the number of axes that the values have, and whether g is logistic. Its
// first result, and every other operand, has a number for each item.
template <class Real>
class Lists {
 public:
  explicit Lists(const Call& call)
      : call_(call),
        axes_(size_t(call.Option(0))),
        out_(call.Result(0, axes_)),
        n_(call.Result(0, 1).Length(0)),
        count_(call.Result(0, 1).jobs()) {
    out_.Expect(kRealType<Real>, {});
    call.Operand(1, 0).Expect(kRealType<Real>, {});
  }

  [[nodiscard]] size_t count() const { return count_; }

  // An operand that has the shape of the result.
  [[nodiscard]] Array ByItem(size_t index, DataType type) const {
    const Array array = call_.Operand(index, axes_);
    array.Expect(type, {});
    for (size_t axis = 0; axis < axes_; ++axis) {
      Require(array.Length(axis) == out_.Length(axis), "an array has the wrong shape");
    }
    return array;
  }

  template <class T>
  [[nodiscard]] T* Row(const Array& array, size_t list) const {
    const size_t per_job = count_ / out_.jobs();
    return array.Part<T>(out_, list / per_job) + list % per_job * n_;
  }

  // Calls `run(smoother, job, list, out)` for each list.
  template <class Run>
  void ForEach(size_t columns, const Run& run) const {
    const Array values = ByItem(0, kRealType<Real>);
    const Array width = call_.Operand(1, 0);
    const Array mask = ByItem(2, DataType::PRED);
    const bool logistic = call_.Option(1) != 0;
    // Many lists share out well enough alone.
    const Threads alone;
    const Threads& threads = call_.machine.threads;
    const Machine each{call_.machine.backend,
                       count_ < 8 * threads.size() ? threads : alone};
    threads.Share(count_, SmoothTime(n_), [&](Tasks& tasks) {
      Smoother<Real> smoother(each, n_, columns);
      for (size_t list = 0; tasks.Next(list);) {
        const SmoothJob<Real> job{
            Row<Real>(values, list), Row<bool>(mask, list),
            *width.Part<Real>(out_, list / (count_ / out_.jobs())), logistic};
        run(smoother, job, list, Row<Real>(out_, list));
      }
    });
  }

 private:
  const Call& call_;
  size_t axes_;
  Array out_;
  size_t n_;
  size_t count_;
};

template <class Real>
void Signs(const Call& call) {
  Lists<Real>(call).ForEach(0, [](auto& smoother, const auto& job, size_t, Real* out) {
    smoother.Signs(job, out);
  });
}

// A further operand: the changes in the values.
template <class Real>
void SignChanges(const Call& call) {
  const Lists<Real> lists(call);
  const Array changes = lists.ByItem(3, kRealType<Real>);
  lists.ForEach(1, [&](auto& smoother, const auto& job, size_t list, Real* out) {
    smoother.Changes(job, lists.template Row<Real>(changes, list), out);
  });
}

// Further operands: the keys, and the factors of any weights. Results: the gradient,
// and for each list the two sums of a `Loss`.
template <class Real>
void Disorder(const Call& call) {
  const Lists<Real> lists(call);
  const Array keys = lists.ByItem(3, DataType::S32);
  std::vector<Array> factors;
  for (size_t index = 4; index < call.operands.size(); ++index) {
    factors.push_back(lists.ByItem(index, kRealType<Real>));
  }
  const Array wrong = call.Result(1, 0);
  const Array ordered = call.Result(2, 0);
  for (const Array& sums : {wrong, ordered}) {
    sums.Expect(kRealType<Real>, {});
    Require(sums.jobs() == lists.count(), "a result has the wrong shape");
  }
  const auto run = [&](auto& smoother, const auto& job, size_t list, Real* out) {
    std::vector<const Real*> rows(factors.size());
    for (size_t k = 0; k < rows.size(); ++k) {
      rows[k] = lists.template Row<Real>(factors[k], list);
    }
    const auto loss =
        smoother.Disorder(job, lists.template Row<int32_t>(keys, list), rows, out);
    wrong.data<Real>()[list] = Real(loss.wrong);
    ordered.data<Real>()[list] = Real(loss.ordered);
  };
  lists.ForEach(factors.size(), run);
}

}  // namespace
}  // namespace jaxperm

#pragma GCC visibility push(default)
extern "C" {

XLA_FFI_Error* jaxperm_signs(XLA_FFI_CallFrame* frame) {
  using namespace jaxperm;
  return Handler<ByResultType<Signs<float>, Signs<double>>>(frame);
}

XLA_FFI_Error* jaxperm_sign_changes(XLA_FFI_CallFrame* frame) {
  using namespace jaxperm;
  return Handler<ByResultType<SignChanges<float>, SignChanges<double>>>(frame);
}

XLA_FFI_Error* jaxperm_disorder(XLA_FFI_CallFrame* frame) {
  using namespace jaxperm;
  return Handler<ByResultType<Disorder<float>, Disorder<double>>>(frame);
}

}  // extern "C"
#pragma GCC visibility pop
