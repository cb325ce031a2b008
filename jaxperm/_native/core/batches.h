// A loop that writes to places which it must first look up.
#pragma once

#include <cstddef>

namespace jaxperm {

// Calls `write(i, look_up(i))` for each i below n. No look-up may depend on a write.
//
// A CPU may hold each load until it knows the addresses of all earlier stores, as many
// virtual machines make it do. Looking up a batch first lets those waits overlap.
template <class LookUp, class Write>
[[gnu::always_inline]] inline void InBatches(size_t n, LookUp look_up, Write write) {
  constexpr size_t kBatch = 8;
  size_t first = 0;
  for (; first + kBatch <= n; first += kBatch) {
    decltype(look_up(0)) found[kBatch];
#pragma GCC unroll 8
    for (size_t k = 0; k < kBatch; ++k) found[k] = look_up(first + k);
#pragma GCC unroll 8
    for (size_t k = 0; k < kBatch; ++k) write(first + k, found[k]);
  }
  for (; first < n; ++first) write(first, look_up(first));
}

}  // namespace jaxperm
