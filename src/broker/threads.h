#pragma once

#include <condition_variable>
#include <map>
#include <mutex>
#include <thread>
#include <utility>
#include <vector>

#include "broker/host.h"
#include "system/clock.h"

// The real clock and the real threads.
namespace capacity {

class SystemClock : public Clock {
 public:
  Time now() const override { return wall_clock(); }
  Instant instant() const override { return std::chrono::steady_clock::now(); }
};

// Hands tasks from any thread to the one that takes them.
class TaskQueue {
 public:
  void post(Task task) {
    const std::lock_guard lock(mutex_);
    tasks_.push_back(std::move(task));
    arrived_.notify_one();
  }

  // It returns none if none came before the deadline.
  std::vector<Task> take(Instant deadline) {
    std::unique_lock lock(mutex_);
    arrived_.wait_until(lock, deadline, [&] { return !tasks_.empty(); });
    return std::exchange(tasks_, {});
  }

 private:
  std::mutex mutex_;
  std::condition_variable arrived_;
  std::vector<Task> tasks_;
};

// Starts a thread for each name as it is first used. Its destructor waits for all their work.
class ThreadPerName : public Threads {
 public:
  // The loop must run what arrives here.
  TaskQueue inbox;

  void run(const std::string& thread, Work work) override {
    workers_[thread].queue.post([this, work = std::move(work)] {
      if (auto task = work()) inbox.post(std::move(task));
    });
  }

 private:
  struct Worker {
    ~Worker() {
      queue.post([this] { stopped = true; });
      thread.join();
    }
    TaskQueue queue;
    bool stopped = false;
    std::thread thread{[this] {
      while (!stopped) {
        for (const auto& task : queue.take(std::chrono::steady_clock::now() + 1h)) task();
      }
    }};
  };

  std::map<std::string, Worker> workers_;
};

}  // namespace capacity
