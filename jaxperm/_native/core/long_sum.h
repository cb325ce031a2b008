// Sums that keep their digits.
#pragma once

namespace jaxperm {

// A sum for values of type `Real`, with about twice their digits.
template <class Real>
class LongSum {
 public:
  explicit LongSum(double value) : value_(value) {}
  void Add(LongSum other) { value_ += other.value_; }
  [[nodiscard]] double Total() const { return value_; }

 private:
  double value_;
};

template <>
class LongSum<double> {
 public:
  explicit LongSum(double value) : value_(value) {}

  // Knuth's two-sum, which recovers what the addition rounds away.
  void Add(LongSum other) {
    const double sum = value_ + other.value_;
    const double share = sum - value_;
    error_ += (value_ - (sum - share)) + (other.value_ - share) + other.error_;
    value_ = sum;
  }

  [[nodiscard]] double Total() const { return value_ + error_; }

  // What has been added since this sum was `earlier`.
  [[nodiscard]] double Since(LongSum earlier) const {
    return (value_ - earlier.value_) + (error_ - earlier.error_);
  }

 private:
  double value_;
  double error_ = 0;
};

}  // namespace jaxperm
