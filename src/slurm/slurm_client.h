#pragma once

#include <chrono>
#include <ctime>
#include <map>
#include <string>
#include <vector>

#include "capacity/config.h"
#include "model/cluster.h"
#include "views/views.h"

namespace capacity {

// Who Slurm lets do what.
struct SlurmRights {
  Uid slurm_user;
  Uid slurmd_user;
  bool private_jobs = false;
  std::map<Uid, Viewer> users;  // only those with more than ordinary rights

  Viewer viewer(Uid uid) const;
};

// The broker's line to slurmctld. One per process, used from one thread.
class SlurmClient {
 public:
  SlurmClient();
  ~SlurmClient();
  SlurmClient(const SlurmClient&) = delete;
  SlurmClient& operator=(const SlurmClient&) = delete;

  // Valid until the next call. It fails unless we are an administrator, because Slurm would
  // otherwise answer with a short list and no error.
  Result<const Cluster*> read(const Config& config);
  // Makes the next read start from nothing, as a new config needs.
  void forget();

  const SlurmRights& rights() const { return rights_; }
  // NodeAddr of any node, ours or not; empty if there is no such node.
  std::string address_of(const std::string& node) const;

 private:
  Result<> read_rights();
  Result<> read_accounts(const Config& config);
  Result<> read_timeouts();
  Result<> read_reservations();
  Result<> read_nodes(const Config& config);
  Result<> read_jobs(const Config& config);
  void correct_nodes();

  Cluster cluster_;
  SlurmRights rights_;
  std::map<std::string, Seconds> resume_timeouts_;  // by partition
  Seconds resume_timeout_{};
  Seconds slurmd_timeout_{};  // 0 for none
  std::map<std::string, std::chrono::steady_clock::time_point> not_responding_since_;
  std::map<std::string, std::string> addresses_;
  std::chrono::steady_clock::time_point refresh_at_;
  // Slurm sends nothing if nothing has changed since these.
  std::time_t reservations_as_of_ = 0;
  std::time_t nodes_as_of_ = 0;
  std::time_t jobs_as_of_ = 0;
};

// Whether it is an update of a job's record, which slurmctld can take 5 s to refuse.
bool updates_job(const SlurmAction& action);
// Needs a live SlurmClient, and may be called from any thread.
Result<> perform(const SlurmAction& action);

}  // namespace capacity
