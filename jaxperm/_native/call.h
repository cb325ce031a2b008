// The buffers and options that XLA hands to a routine, with their shapes checked.
//
// Every array may have leading batch axes, all the same number of them. Where an
// operand's has length 1, it serves the whole of that axis.
#pragma once

#include <initializer_list>
#include <stdexcept>

#include "core/sort.h"
#include "xla/ffi/api/ffi.h"

namespace jaxperm {

namespace ffi = xla::ffi;
using ffi::DataType;

template <class Real>
constexpr DataType kRealType = sizeof(Real) == 4 ? DataType::F32 : DataType::F64;

inline void Require(bool holds, const char* what) {
  if (!holds) throw std::invalid_argument(what);
}

// A buffer whose last axes belong to one job, and whose others number the jobs.
class Array {
 public:
  Array(ffi::AnyBuffer buffer, size_t job_axes) : buffer_(buffer) {
    Require(buffer.dimensions().size() >= job_axes, "an array has too few axes");
    batch_axes_ = buffer.dimensions().size() - job_axes;
    for (size_t axis = 0; axis < job_axes; ++axis) job_size_ *= Length(axis);
    Require(buffer.element_count() > 0, "an array is empty");
  }

  [[nodiscard]] size_t Length(size_t job_axis) const {
    return buffer_.dimensions()[batch_axes_ + job_axis];
  }
  [[nodiscard]] size_t jobs() const { return buffer_.element_count() / job_size_; }
  [[nodiscard]] size_t bytes() const { return ffi::ByteWidth(buffer_.element_type()); }
  [[nodiscard]] DataType type() const { return buffer_.element_type(); }

  void Expect(DataType wanted, std::initializer_list<size_t> shape) const {
    Require(type() == wanted, "an array has the wrong type");
    size_t axis = 0;
    for (const size_t length : shape) {
      Require(Length(axis++) == length, "an array has the wrong shape");
    }
  }

  // This array's part of job `number`, where `whole` has all the jobs.
  template <class T>
  [[nodiscard]] T* Part(const Array& whole, size_t number) const {
    Require(batch_axes_ == whole.batch_axes_, "the batch axes differ");
    size_t offset = 0;
    size_t stride = job_size_;
    for (size_t axis = batch_axes_; axis-- > 0;) {
      const size_t length = buffer_.dimensions()[axis];
      const size_t all = whole.buffer_.dimensions()[axis];
      Require(length == all || length == 1, "the batch axes do not broadcast");
      if (length > 1) offset += number % all * stride;
      number /= all;
      stride *= length;
    }
    return reinterpret_cast<T*>(data<char>() + offset * bytes());
  }

  // The same for `all` the samples that this array holds.
  [[nodiscard]] Samples PartOf(Samples all, const Array& whole, size_t number) const {
    all.values = Part<char>(whole, number);
    all.rows = Length(0);
    return all;
  }

  template <class T>
  [[nodiscard]] T* data() const {
    return static_cast<T*>(buffer_.untyped_data());
  }

 private:
  ffi::AnyBuffer buffer_;
  size_t batch_axes_;
  size_t job_size_ = 1;
};

// What a handler is given. `options` are its own small integers.
struct Call {
  Machine machine;
  ffi::RemainingArgs operands;
  ffi::RemainingRets results;
  ffi::Span<const int32_t> options;

  [[nodiscard]] Array Operand(size_t index, size_t job_axes) const {
    const auto buffer = operands.get<ffi::AnyBuffer>(index);
    Require(buffer.has_value(), "an operand is missing");
    return {*buffer, job_axes};
  }

  [[nodiscard]] Array Result(size_t index, size_t job_axes) const {
    auto buffer = results.get<ffi::AnyBuffer>(index);
    Require(buffer.has_value(), "a result is missing");
    return {**buffer, job_axes};
  }

  [[nodiscard]] int32_t Option(size_t index) const {
    Require(index < options.size(), "an option is missing");
    return options[index];
  }

  // All the rows of a `(rows, n)` operand, described by the three options from `first`.
  // The values may come as pairs of 32-bit words.
  [[nodiscard]] Samples SamplesOf(const Array& array, size_t first) const {
    const int32_t kind = Option(first);
    const auto bytes = size_t(Option(first + 1));
    const size_t row_bytes = array.Length(1) * array.bytes();
    Require(kind >= 0 && kind <= int(Kind::kUnsigned), "unknown kind of values");
    Require((bytes == 4 || bytes == 8) && row_bytes % bytes == 0,
            "unknown size of values");
    Require(row_bytes / bytes <= INT32_MAX, "a sample has too many items");
    return {array.data<void>(),
            array.jobs() * array.Length(0),
            row_bytes / bytes,
            Kind(kind),
            bytes,
            Option(first + 2) != 0};
  }
};

}  // namespace jaxperm
