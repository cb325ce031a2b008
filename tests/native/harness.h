// What the tests of the C++ core share.
#pragma once

#include <atomic>
#include <cstdio>
#include <mutex>
#include <thread>

#include "core/backends.h"
#include "core/sort.h"
#include "reference.h"

namespace jaxperm {

extern const Backend kEmulatedAvx512;
extern const Backend kEmulatedVbmi2;

using reference::Ranks;

// Both sides of each vector width, and of each size of the sorting network.
constexpr size_t kLengths[] = {1,  2,   3,   4,   5,   6,   7,   8,    9,
                               15, 16,  17,  31,  32,  33,  63,  64,   65,
                               96, 127, 128, 129, 255, 256, 257, 1024, 1025};

// When positive, counts down to the aligned allocation that fails.
inline std::atomic<int> allocations_left{0};

inline int passed = 0;
inline int failed = 0;

inline void Check(bool holds, const char* what, const Machine& machine, size_t n) {
  ++(holds ? passed : failed);
  if (holds) return;
  std::printf("FAILED: %s, n = %zu, on %s with %zu threads\n", what, n,
              machine.backend.name, machine.threads.size());
}

// Starts a thread for each task, and joins them all in the end.
class Pool {
 public:
  explicit Pool(size_t size)
      : threads_(size, [this](std::function<void()> task) {
          const std::scoped_lock lock(mutex_);
          started_.emplace_back(std::move(task));
        }) {}

  ~Pool() {
    for (std::thread& thread : started_) thread.join();
  }

  [[nodiscard]] const Threads& threads() const { return threads_; }

 private:
  std::mutex mutex_;
  std::vector<std::thread> started_;
  Threads threads_;
};

// Calls `test(machine)` for each instruction set on one thread, and for the best on
// several.
template <class Test>
void OnEveryMachine(Test test) {
  std::vector<const Backend*> backends = SupportedBackends();
#ifndef SEVERAL_THREADS_ONLY
#ifdef __x86_64__
  if (backends[0] == &kAvx2) backends.push_back(&kEmulatedAvx512);
  if (backends[0] == &kAvx2 || backends[0] == &kAvx512) {
    backends.push_back(&kEmulatedVbmi2);
  }
#endif
  for (const Backend* backend : backends) test(Machine{*backend, Pool(1).threads()});
#endif
  for (const size_t size : {2, 5}) test(Machine{*backends[0], Pool(size).threads()});
}

// Rows that take each pattern of ties in turn, from `first` up to the last of
// `patterns`.
template <class T>
struct Table {
  Table(size_t rows, size_t n, bool descending, int first = 0,
        int patterns = reference::kNumPatterns) {
    static reference::Random random(rows);
    for (size_t row = 0; row < rows; ++row) {
      const auto drawn = reference::Draw<T>(random, n, first + int(row % patterns));
      values.insert(values.end(), drawn.begin(), drawn.end());
      ranks.push_back(reference::Starts(drawn, descending));
      missing.push_back(
          std::count_if(drawn.begin(), drawn.end(), [](T v) { return v != v; }));
    }
    // With no spare room, the address sanitizer sees any read past the end.
    values.shrink_to_fit();
    const Kind kind = std::is_floating_point_v<T> ? Kind::kFloat
                      : std::is_signed_v<T>       ? Kind::kSigned
                                                  : Kind::kUnsigned;
    samples = {values.data(), rows, n, kind, sizeof(T), descending};
  }

  std::vector<T> values;
  std::vector<Ranks> ranks;
  std::vector<size_t> missing;
  Samples samples{};
};

void TestSorting();
void TestCounting();
void TestSharedItems();
void TestSums();
void TestOrdering();
void TestVotes();
void TestSmoothing();

}  // namespace jaxperm
