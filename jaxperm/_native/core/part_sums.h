// A sum of many arrays that comes out the same on any number of threads.
#pragma once

#include <algorithm>

#include "core/buffer.h"

namespace jaxperm {

// One thread sums each part, which has every `parts()`-th term. The parts are then
// added in a fixed order.
class PartSums {
 public:
  PartSums(size_t terms, size_t size)
      : terms_(terms),
        size_(size),
        parts_(std::min({CeilDiv(terms, kFewestTerms), kMostParts,
                         std::max<size_t>(kMostBytes / sizeof(double) / size, 4)})),
        sums_(parts_ * size) {}

  [[nodiscard]] size_t parts() const { return parts_; }
  [[nodiscard]] double PartTime(double term_time) const {
    return term_time * double(CeilDiv(terms_, parts_));
  }

  // The part's sum, set to zero.
  [[nodiscard]] double* Begin(size_t part) const {
    std::fill_n(&sums_[part * size_], size_, 0.0);
    return &sums_[part * size_];
  }

  // To be called once, when every part is done.
  [[nodiscard]] double* Total() const {
    const size_t size = size_;
    double* total = sums_.data();
    for (size_t part = 1; part < parts_; ++part) {
      for (size_t k = 0; k < size; ++k) total[k] += total[part * size + k];
    }
    return total;
  }

 private:
  static constexpr size_t kFewestTerms = 4;
  static constexpr size_t kMostParts = 64;
  static constexpr size_t kMostBytes = size_t{1} << 26;

  size_t terms_;
  size_t size_;
  size_t parts_;
  Buffer<double> sums_;
};

}  // namespace jaxperm
