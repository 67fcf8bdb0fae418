#pragma once

#include <array>
#include <chrono>
#include <ctime>
#include <map>
#include <string>

#include "model/user_names.h"
#include "slurm/interface.h"
#include "system/users.h"

namespace capacity {

// The real slurmctld, through libslurm. A process may have only one.
class SlurmClient : public Slurm {
 public:
  SlurmClient();
  ~SlurmClient() override;
  SlurmClient(const SlurmClient&) = delete;
  SlurmClient& operator=(const SlurmClient&) = delete;

  // It fails unless we are an administrator, because Slurm would otherwise answer with a short list
  // and no error.
  Result<Read> read(const Config& config, bool afresh) override;
  std::optional<Job> look_up(JobId job) override;
  Result<> perform(const SlurmAction& action) override;

 private:
  void note_cost(std::uint32_t records, std::chrono::steady_clock::time_point began);
  Result<> read_rights();
  Result<> read_accounts(const Config& config);
  Result<> read_partitions(const Config& config);
  Result<> read_user_caps(const std::multimap<std::string, const Pool*>& pools_by_qos);
  Result<> read_reservations();
  Result<> read_nodes(const Config& config);
  Result<> read_jobs(const Config& config);
  void correct_nodes();

  Cluster cluster_;
  Cluster reported_;  // The caller has been told this much.
  UserNames users_{find_user_name};
  std::chrono::microseconds cost_{};
  std::array<double, 5> costs_per_record_{};  // Those of the last large reads, in microseconds.
  std::map<std::string, Seconds> resume_timeouts_;  // By partition.
  bool enforces_limits_ = false;
  Seconds resume_timeout_{};
  Seconds slurmd_timeout_{};  // It is 0 if there is none.
  std::map<std::string, std::chrono::steady_clock::time_point> not_responding_since_;
  std::chrono::steady_clock::time_point refresh_at_;
  // Slurm sends nothing if nothing has changed since these.
  std::time_t reservations_as_of_ = 0;
  std::time_t nodes_as_of_ = 0;
  std::time_t jobs_as_of_ = 0;
};

}  // namespace capacity
