#pragma once

#include <condition_variable>
#include <deque>
#include <functional>
#include <map>
#include <mutex>
#include <set>
#include <string>
#include <thread>
#include <vector>

#include "broker/task_queue.h"
#include "capacity/result.h"
#include "model/cluster.h"

namespace capacity {

// Updates jobs' records from a thread of its own. After a restart, slurmctld can take 5 s to refuse
// each update of one job for minutes on end, and nodes and machines must not wait for that.
class JobUpdater {
 public:
  using Perform = std::function<Result<>(const SlurmAction&)>;

  explicit JobUpdater(Perform perform) : perform_(std::move(perform)) {}
  ~JobUpdater();

  // `urgent` updates are each tried once, before any comment. `comments` take the place of those
  // still in line, since each pass asks again for all that it wants.
  void submit(const std::vector<SlurmAction>& urgent, std::vector<SlurmAction> comments);
  // Returns once the urgent updates are done, so that the next reading shows them, or after a
  // moment if slurmctld is slow.
  void await_urgent();
  // What Slurm has refused lately.
  std::set<std::string> refusals();

 private:
  struct Refusal {
    std::string text;
    Clock::time_point until;  // the job's updates are left out until then
  };

  void work();

  Perform perform_;
  std::mutex mutex_;
  std::condition_variable changed_;
  std::deque<SlurmAction> urgent_;  // the first stays here while it is under way
  std::deque<SlurmAction> comments_;
  std::map<JobId, Refusal> refusals_;
  Clock::time_point call_began_ = Clock::time_point::max();  // of the one under way
  bool stopping_ = false;
  std::thread thread_{[this] { work(); }};
};

}  // namespace capacity
