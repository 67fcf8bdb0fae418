#pragma once

#include <deque>
#include <map>
#include <memory>
#include <set>
#include <string>
#include <utility>
#include <vector>

#include "broker/host.h"

namespace capacity {

// The loop's side of the talk with slurmctld, which never waits for it. A reading begins only once
// the last pass's actions have been sent, so that it shows them.
class SlurmLine {
 public:
  explicit SlurmLine(const Host& host) : host_(host) {}

  void configure(std::shared_ptr<const Config> config);
  // Takes a pass's actions, in place of any of the last pass's notes that are still in line.
  void perform(std::vector<SlurmAction> actions);
  // Starts the calls that can start, and a reading if one is `wanted` by now. With no cloud job
  // `at_stake`, a large cluster is read less often. Returns when to call again.
  Instant advance(Instant wanted, bool at_stake);

  // Whether a reading has arrived in time since the last call. Each is good for one pass.
  bool take_fresh_reading() { return std::exchange(fresh_, false); }
  const Reading& reading() const { return reading_; }
  // What the readings have changed. The caller clears it.
  Touched& touched() { return touched_; }
  // Readings are numbered from 1 as they begin.
  std::int64_t readings_begun() const { return begun_; }
  std::int64_t last_reading() const { return arrived_; }
  // Why Slurm cannot be read. It is empty if Slurm answers, or is only slow.
  const std::string& problem() const { return problem_; }
  // What Slurm has refused lately.
  std::set<std::string> refusals() const;

 private:
  struct Refusal {
    std::string text;
    Instant until;  // The job's updates are left out until then.
  };

  void read();
  Instant send(std::vector<SlurmAction> actions);
  void send_updates();
  void refuse(JobId job, std::string text, Duration took);

  Host host_;
  std::shared_ptr<const Config> config_;
  bool afresh_ = true;
  Reading reading_;
  Touched touched_;
  bool fresh_ = false;
  std::int64_t begun_ = 0;
  std::int64_t arrived_ = 0;
  std::string problem_;

  std::optional<Instant> busy_since_;  // A reading or a batch of actions is under way.
  Instant read_at_;                    // When the last reading began.
  Instant retry_at_;
  Duration last_took_{};
  Duration cost_{};
  std::vector<SlurmAction> actions_;
  std::vector<SlurmAction> cancels_;
  std::set<std::string> refused_actions_;

  // Updates of jobs have a thread of their own. After a restart, slurmctld can take 5 s to refuse
  // each update of one job for minutes on end, and nodes and machines must not wait for that.
  std::deque<SlurmAction> urgent_;
  std::deque<SlurmAction> notes_;
  std::optional<Instant> updating_since_;
  bool updating_urgently_ = false;
  bool notes_replaced_ = false;  // A pass has been made since the notes under way were taken.
  std::string last_logged_;
  std::map<JobId, Refusal> refused_updates_;
};

}  // namespace capacity
