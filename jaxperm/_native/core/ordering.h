// The local search of jaxperm/consensus/_search.py, which must give the same orders.
#pragma once

#include <cstddef>
#include <cstdint>

namespace jaxperm {

constexpr size_t kMaxOrderedItems = size_t{1} << 14;

struct OrderingJob {
  // What is lost by placing the row's item after the column's, and not before it. The
  // magnitudes in a row add up to less than 2^31.
  const int32_t* margins;
  size_t n;
  uint32_t seed;
  uint32_t kicks;
};

// Improves `order`, which lists each of the n items once, by position.
void ImproveOrder(const OrderingJob& job, int32_t* order);

}  // namespace jaxperm
