// Sharing numbered tasks between the calling thread and a pool that someone else owns.
#pragma once

#include <algorithm>
#include <atomic>
#include <cstddef>
#include <functional>
#include <utility>

#include "core/backend.h"

namespace jaxperm {

// One thread's view of the tasks that are left.
class Tasks {
 public:
  Tasks(std::atomic<size_t>& claimed, size_t count, size_t grain)
      : claimed_(claimed), count_(count), grain_(grain) {}

  // Gives a task that no other thread gets, or false if none is left.
  bool Next(size_t& task) {
    if (next_ == stop_) {
      next_ = std::min(claimed_.fetch_add(grain_, std::memory_order_relaxed), count_);
      stop_ = std::min(next_ + grain_, count_);
      if (next_ == stop_) return false;
    }
    task = next_++;
    return true;
  }

 private:
  std::atomic<size_t>& claimed_;
  size_t count_;
  size_t grain_;
  size_t next_ = 0;
  size_t stop_ = 0;
};

class Threads {
 public:
  using Schedule = std::function<void(std::function<void()>)>;

  // The calling thread alone.
  Threads() = default;
  Threads(size_t size, Schedule schedule)
      : size_(std::max<size_t>(size, 1)), schedule_(std::move(schedule)) {}

  [[nodiscard]] size_t size() const { return size_; }

  // Runs `work(tasks)` on as many threads as `count` tasks of about `task_time`
  // nanoseconds repay, and passes on any exception. The caller works too, and waits
  // only for helpers that have begun. So a busy pool cannot block it, and calls may
  // nest.
  template <class Work>
  void Share(size_t count, double task_time, const Work& work) const {
    if (count == 0) return;
    const double worth =
        std::min(double(count) * task_time / kTimePerThread, double(size_));
    const size_t threads = std::min(size_t(worth), count);
    if (threads > 1) return ShareAmong(threads, count, task_time, std::cref(work));
    std::atomic<size_t> claimed{0};
    Tasks tasks(claimed, count, count);
    work(tasks);
  }

  // The same for tasks that need no working memory.
  template <class Run>
  void ForEach(size_t count, double task_time, const Run& run) const {
    Share(count, task_time, [&](Tasks& tasks) {
      for (size_t task = 0; tasks.Next(task);) run(task);
    });
  }

  // Calls `run(start, stop)` for ranges that together cover `count` light tasks.
  template <class Run>
  void ForRanges(size_t count, double task_time, const Run& run) const {
    constexpr size_t kRange = size_t{1} << 15;
    if (count <= kRange) return run(size_t{0}, count);
    ForEach((count + kRange - 1) / kRange, kRange * task_time, [&](size_t range) {
      run(range * kRange, std::min(count, (range + 1) * kRange));
    });
  }

 private:
  // Less work than this would not repay waking a thread.
  static constexpr double kTimePerThread = 50e3;

  void ShareAmong(size_t threads, size_t count, double task_time,
                  const std::function<void(Tasks&)>& work) const;

  size_t size_ = 1;
  Schedule schedule_;
};

// What a computation runs on.
struct Machine {
  const Backend& backend;
  const Threads& threads;
};

}  // namespace jaxperm
