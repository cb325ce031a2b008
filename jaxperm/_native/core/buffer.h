// Working memory that is aligned for vectors, and not filled.
#pragma once

#include <cstddef>
#include <cstdint>
#include <memory>
#include <new>

#ifdef __linux__
#include <sys/mman.h>
#endif

#include "core/backend.h"

namespace jaxperm {

template <class T>
class Buffer {
 public:
  // Throws std::bad_alloc if there is no room.
  explicit Buffer(size_t size) {
    if (size == 0) return;
    if (size > PTRDIFF_MAX / sizeof(T)) throw std::bad_alloc();
    data_.reset(static_cast<T*>(::operator new(size * sizeof(T), kAlignment)));
    AskForHugePages(size * sizeof(T));
  }

  [[nodiscard]] T* data() const { return data_.get(); }
  T& operator[](size_t i) const { return data_.get()[i]; }

 private:
  static constexpr std::align_val_t kAlignment{kMaxVectorBytes};

  struct Free {
    void operator()(T* data) const { ::operator delete(data, kAlignment); }
  };

  // Sorting jumps about in memory, and would spend much of its time on page faults and
  // on translating addresses. The advice may be refused, which does no harm.
  void AskForHugePages([[maybe_unused]] size_t bytes) const {
#ifdef __linux__
    constexpr size_t kHugePage = size_t{1} << 21;
    const size_t skip = -reinterpret_cast<uintptr_t>(data()) % kHugePage;
    if (bytes >= skip + kHugePage) {
      madvise(reinterpret_cast<char*>(data()) + skip,
              (bytes - skip) / kHugePage * kHugePage, MADV_HUGEPAGE);
    }
#endif
  }

  std::unique_ptr<T, Free> data_;
};

constexpr size_t CeilDiv(size_t a, size_t b) { return (a + b - 1) / b; }

}  // namespace jaxperm
