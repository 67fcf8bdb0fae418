#pragma once

#include <chrono>
#include <condition_variable>
#include <functional>
#include <mutex>
#include <thread>
#include <utility>
#include <vector>

namespace capacity {

using Clock = std::chrono::steady_clock;
using Task = std::function<void()>;

// Hands work from any thread to the one that takes it.
class TaskQueue {
 public:
  void post(Task task) {
    const std::lock_guard lock(mutex_);
    tasks_.push_back(std::move(task));
    arrived_.notify_one();
  }

  // Empty if none came before the deadline.
  std::vector<Task> take(Clock::time_point deadline) {
    std::unique_lock lock(mutex_);
    arrived_.wait_until(lock, deadline, [&] { return !tasks_.empty(); });
    return std::exchange(tasks_, {});
  }

 private:
  std::mutex mutex_;
  std::condition_variable arrived_;
  std::vector<Task> tasks_;
};

// A thread that runs tasks in order, so that nothing slow runs on the broker's own.
class Worker {
 public:
  ~Worker() {
    post([this] { stopped_ = true; });
    thread_.join();
  }
  void post(Task task) { queue_.post(std::move(task)); }

 private:
  TaskQueue queue_;
  bool stopped_ = false;
  std::thread thread_{[this] {
    while (!stopped_) {
      for (const auto& task : queue_.take(Clock::now() + std::chrono::hours(1))) task();
    }
  }};
};

}  // namespace capacity
