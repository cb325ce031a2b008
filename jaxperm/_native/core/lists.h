// Sums over the items that two top-k lists share.
#pragma once

#include "core/threads.h"

namespace jaxperm {

// The counts of `CountOverlaps` fit in 32 bits for lists up to this long.
constexpr size_t kMaxCountedLength = size_t{1} << 15;

// `rows` lists of k item numbers each. A list ends at its first negative number.
struct Lists {
  const int32_t* items;
  size_t rows;
  size_t k;
};

// A Gram of lists. Together they number their items from 0, so that no number reaches
// their total size; one that does also ends its list.
struct ListJob {
  Lists a;
  Lists b;
  bool symmetric;  // b is a copy of a

  [[nodiscard]] size_t longest() const { return std::max(a.k, b.k); }
};

// Writes how many items each pair shares; and the pairs of items that they order
// differently, among those that one list holds both of.
void CountOverlaps(Machine machine, const ListJob& job, int32_t* shared,
                   int32_t* opposed);

// Rank-biased overlap, from two tables of `longest()` + 1 numbers. A shared item adds
// `by_depth` at the later of its positions, and `by_length` at the shorter length that
// reaches that position. Also writes whether either list starts with all of the other.
template <class Real>
void SumDepths(Machine machine, const ListJob& job, const Real* by_depth,
               const Real* by_length, Real* sums, bool* nested);

// The weighted Kendall kernel of the shared items, for a square of `longest()` weights.
template <class Real>
void SumPairWeights(Machine machine, const ListJob& job, const Real* weights,
                    Real* sums);

}  // namespace jaxperm
