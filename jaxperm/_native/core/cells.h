// Counting the rows in each cell of a cross.
#pragma once

#include <algorithm>
#include <cstddef>
#include <cstdint>

namespace jaxperm {

// Counts each row at `places[row] + step * codes[row]`, unless that is past the table.
template <class Code>
void CountCells(const int32_t* places, const Code* codes, uint32_t step, size_t rows,
                int32_t* table, size_t size) {
  std::fill_n(table, size, 0);
#pragma GCC unroll 4
  for (size_t row = 0; row < rows; ++row) {
    const uint32_t place = uint32_t(places[row]) + step * uint32_t(codes[row]);
    if (place < size) ++table[place];
  }
}

}  // namespace jaxperm
