// The routines that XLA calls to search: for an order, for pairs, and for crosses.
#include "core/cells.h"
#include "core/ordering.h"
#include "core/votes.h"
#include "handler.h"

namespace jaxperm {
namespace {

// Operands: the margins, an order and a seed. Option: the number of kicks.
void Ordering(const Call& call) {
  const Array margins = call.Operand(0, 2);
  const Array start = call.Operand(1, 1);
  const Array seed = call.Operand(2, 0);
  const Array out = call.Result(0, 1);
  const size_t n = out.Length(0);
  Require(n >= 2 && n <= kMaxOrderedItems, "the number of items is out of range");
  margins.Expect(DataType::S32, {n, n});
  for (const Array& order : {start, out}) order.Expect(DataType::S32, {n});
  seed.Expect(DataType::U32, {});
  const auto kicks = uint32_t(call.Option(0));
  const double time = 4 * (1 + double(kicks)) * double(n * n);
  call.machine.threads.ForEach(out.jobs(), time, [&](size_t number) {
    auto* order = out.Part<int32_t>(out, number);
    std::copy_n(start.Part<int32_t>(out, number), n, order);
    ImproveOrder({margins.Part<int32_t>(out, number), n,
                  *seed.Part<uint32_t>(out, number), kicks},
                 order);
  });
}

RankTable TableOf(const Array& ranks, const Array& weights, const Array& whole,
                  size_t number) {
  ranks.Expect(DataType::S32, {weights.Length(0)});
  weights.Expect(DataType::S32, {});
  return {ranks.Part<int32_t>(whole, number), ranks.Length(1)};
}

// Operands: the ranks of two sets of items, and the samples' weights.
void Votes(const Call& call) {
  const Array left = call.Operand(0, 2);
  const Array right = call.Operand(1, 2);
  const Array weights = call.Operand(2, 1);
  const Array out = call.Result(0, 2);
  out.Expect(DataType::S32, {left.Length(1), right.Length(1)});
  for (size_t number = 0; number < out.jobs(); ++number) {
    SumContrasts(call.machine, TableOf(left, weights, out, number),
                 TableOf(right, weights, out, number),
                 {weights.Part<int32_t>(out, number), weights.Length(0)},
                 out.Part<int32_t>(out, number));
  }
}

// Operands: the ranks, the weights, the shifts and the noise. Results: pairs and sums.
void TopPairs(const Call& call) {
  const Array ranks = call.Operand(0, 2);
  const Array weights = call.Operand(1, 1);
  const Array shifts = call.Operand(2, 1);
  const Array noise = call.Operand(3, 0);
  const Array pairs = call.Result(0, 2);
  const Array sums = call.Result(1, 1);
  const size_t n = ranks.Length(1);
  const size_t k = sums.Length(0);
  Require(k <= n * (n - 1) / 2, "there are too few pairs");
  shifts.Expect(DataType::F32, {n});
  noise.Expect(DataType::F32, {});
  pairs.Expect(DataType::S32, {k, 2});
  sums.Expect(DataType::F32, {});
  for (size_t number = 0; number < sums.jobs(); ++number) {
    const TopPairsJob job{TableOf(ranks, weights, sums, number),
                          {weights.Part<int32_t>(sums, number), weights.Length(0)},
                          shifts.Part<float>(sums, number),
                          *noise.Part<float>(sums, number),
                          k};
    FindTopPairs(call.machine, job, pairs.Part<int32_t>(sums, number),
                 sums.Part<float>(sums, number));
  }
}

// Operands: each row's place, the step for a code, the number of candidates in use, the
// store of each and its row there; then the stores. Result: a table for each candidate.
void Cells(const Call& call) {
  const Array places = call.Operand(0, 1);
  const Array out = call.Result(0, 2);
  Require(out.jobs() == 1, "a search cannot be mapped");
  const auto integers = [&](size_t index, size_t length) {
    const Array array = call.Operand(index, 0);
    Require(array.type() == DataType::S32 && array.jobs() == length,
            "an array has the wrong type or shape");
    return array.data<int32_t>();
  };
  const size_t rows = places.Length(0);
  const size_t size = out.Length(1);
  const auto step = uint32_t(*integers(1, 1));
  const auto count = std::min(size_t(*integers(2, 1)), out.Length(0));
  out.Expect(DataType::S32, {});
  std::fill(out.data<int32_t>() + count * size,
            out.data<int32_t>() + out.Length(0) * size, 0);
  call.machine.threads.ForEach(count, double(rows + size), [&](size_t k) {
    const Array store = call.Operand(5 + size_t(integers(3, out.Length(0))[k]), 2);
    const auto row = size_t(integers(4, out.Length(0))[k]);
    Require(row < store.Length(0) && store.Length(1) == rows,
            "a column is out of range");
    const auto run = [&](const auto* codes) {
      CountCells(integers(0, rows), codes + row * rows, step, rows,
                 out.data<int32_t>() + k * size, size);
    };
    if (store.bytes() == 1) return run(store.data<uint8_t>());
    if (store.bytes() == 2) return run(store.data<uint16_t>());
    run(store.data<int32_t>());
  });
}

}  // namespace
}  // namespace jaxperm

#pragma GCC visibility push(default)
extern "C" {

XLA_FFI_Error* jaxperm_ordering(XLA_FFI_CallFrame* frame) {
  return jaxperm::Handler<jaxperm::Ordering>(frame);
}

XLA_FFI_Error* jaxperm_votes(XLA_FFI_CallFrame* frame) {
  return jaxperm::Handler<jaxperm::Votes>(frame);
}

XLA_FFI_Error* jaxperm_top_pairs(XLA_FFI_CallFrame* frame) {
  return jaxperm::Handler<jaxperm::TopPairs>(frame);
}

XLA_FFI_Error* jaxperm_cells(XLA_FFI_CallFrame* frame) {
  return jaxperm::Handler<jaxperm::Cells>(frame);
}

}  // extern "C"
#pragma GCC visibility pop
