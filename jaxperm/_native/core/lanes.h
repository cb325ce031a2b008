// Samples side by side, one in each lane of a vector: a strip.
#pragma once

#include <optional>

#include "core/sort.h"

namespace jaxperm {

// Reads samples as 32-bit keys into the lanes of a strip.
class LaneReader {
 public:
  LaneReader(Machine machine, const Samples& samples)
      : backend_(machine.backend), samples_(samples), keys_(samples.n) {
    if (samples.bytes > 4) sorter_.emplace(machine, samples.n, samples.bytes);
  }

  // Writes `lane[item * lanes]`, and returns whether the sample has NaN.
  bool Read(size_t row, int32_t* lane) {
    const size_t n = samples_.n;
    const size_t lanes = backend_.lanes;
    if (sorter_) {
      const size_t missing = sorter_->Sort(samples_, row);
      for (size_t at = 0; at < n; ++at) {
        lane[sorter_->items()[at] * lanes] = int32_t(sorter_->starts()[at]);
      }
      return missing > 0;
    }
    uint32_t* keys = keys_.data();
    const size_t missing = backend_.narrow.read_keys(
        samples_.Row(row), n, samples_.kind, samples_.descending, keys);
    for (size_t i = 0; i < n; ++i) lane[i * lanes] = int32_t(keys[i] ^ 0x80000000);
    return missing > 0;
  }

  // Fills a lane that has no sample, in a way that holds no tie.
  void Pad(int32_t* lane) const {
    for (size_t i = 0; i < samples_.n; ++i) lane[i * backend_.lanes] = int32_t(i);
  }

 private:
  const Backend& backend_;
  Samples samples_;
  Buffer<uint32_t> keys_;
  std::optional<Sorter> sorter_;
};

}  // namespace jaxperm
