#include "core/threads.h"

#include <condition_variable>
#include <exception>
#include <memory>
#include <mutex>

namespace jaxperm {
namespace {

// Tasks are claimed this many nanoseconds' worth at a time.
constexpr double kTimePerClaim = 20e3;

// Outlives the call that made it, since a helper may start after all the work is done.
class Job {
 public:
  Job(size_t count, size_t grain, const std::function<void(Tasks&)>& work)
      : count_(count), grain_(grain), work_(work) {}

  void Work() {
    {
      const std::scoped_lock lock(mutex_);
      if (claimed_.load() >= count_) return;
      ++working_;
    }
    try {
      Tasks tasks(claimed_, count_, grain_);
      work_(tasks);
    } catch (...) {
      Abandon(std::current_exception());
    }
    const std::scoped_lock lock(mutex_);
    if (--working_ == 0) idle_.notify_one();
  }

  void Abandon(const std::exception_ptr& error) {
    const std::scoped_lock lock(mutex_);
    claimed_.store(count_);
    error_ = error;
  }

  // For the thread that made the job, after its own `Work`.
  void Finish() {
    std::unique_lock lock(mutex_);
    idle_.wait(lock, [&] { return working_ == 0; });
    if (error_) std::rethrow_exception(std::exchange(error_, nullptr));
  }

 private:
  size_t count_;
  size_t grain_;
  const std::function<void(Tasks&)>& work_;
  std::atomic<size_t> claimed_{0};
  std::mutex mutex_;
  std::condition_variable idle_;
  size_t working_ = 0;
  std::exception_ptr error_;
};

}  // namespace

void Threads::ShareAmong(size_t threads, size_t count, double task_time,
                         const std::function<void(Tasks&)>& work) const {
  const auto job =
      std::make_shared<Job>(count, size_t(kTimePerClaim / task_time) + 1, work);
  try {
    for (size_t helper = 1; helper < threads; ++helper)
      schedule_([job] { job->Work(); });
  } catch (...) {
    job->Abandon(std::current_exception());
  }
  job->Work();
  job->Finish();
}

}  // namespace jaxperm
