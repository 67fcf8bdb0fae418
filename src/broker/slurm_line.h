#pragma once

#include <atomic>
#include <future>
#include <memory>
#include <set>
#include <string>
#include <vector>

#include "broker/job_updater.h"
#include "broker/task_queue.h"
#include "slurm/slurm_client.h"

namespace capacity {

// Talks to slurmctld from a thread of its own, because libslurm takes many seconds to give up. The
// caller waits only while slurmctld is answering.
class SlurmLine {
 public:
  // `inbox` is woken when a call that was left behind has ended.
  explicit SlurmLine(TaskQueue& inbox) : inbox_(inbox) {}

  void configure(const Config& config);
  // A reading begun during this call, valid until the next, or null. If it is null and there is no
  // problem(), Slurm is only slow.
  const Cluster* read();
  void perform(std::vector<SlurmAction> actions);

  const std::string& problem() const { return problem_; }
  // What Slurm refused of the last actions.
  const std::set<std::string>& refusals() const { return refusals_; }
  const SlurmRights& rights() const { return rights_; }
  // Only after a read() that succeeded.
  std::string address_of(const std::string& node) const { return client_.address_of(node); }

 private:
  void begin(std::function<Task()> work);
  bool finish(Clock::duration patience);
  std::vector<SlurmAction> hand_on_updates(std::vector<SlurmAction> actions);
  void note_refusals(std::set<std::string> refusals);

  TaskQueue& inbox_;
  std::shared_ptr<const Config> config_;
  const Cluster* cluster_ = nullptr;
  SlurmRights rights_{.private_jobs = true};
  std::string problem_;
  std::set<std::string> refusals_;
  bool read_failed_ = false;
  Clock::duration last_read_{};
  Clock::time_point next_try_;
  std::future<Task> under_way_;  // yields what takes its outcome in, on the caller's thread

  // Shared with the worker:
  SlurmClient client_;
  JobUpdater updater_{capacity::perform};
  std::atomic<Clock::time_point> last_heard_;
  std::atomic<bool> left_behind_ = false;
  Worker worker_;
};

}  // namespace capacity
