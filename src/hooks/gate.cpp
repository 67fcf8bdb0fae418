#include <cstdlib>
#include <thread>

#include "api/client.h"
#include "api/notify.h"
#include "capacity/pool.h"
#include "capacity/tag.h"
#include "capacity/text.h"
#include "config/load.h"
#include "hooks/client_probe.h"
#include "hooks/hooks.h"
#include "system/local_time.h"

namespace capacity::hooks {
namespace {

// As capacity-gate reads them.
constexpr int kLeave = 0;
constexpr int kNoConfig = 1;
constexpr int kNotOurs = 3;
constexpr int kAgain = 75;

constexpr Seconds kRound = 1min;
constexpr Seconds kWithoutBroker = 5s;

std::string job_variable(const std::string& name) {
  const char* value = std::getenv(name.c_str());
  return value != nullptr ? value : "";
}

int wait_one_round(const Config& config, api::Gate request) {
  using Clock = std::chrono::steady_clock;
  const auto round_end = Clock::now() + kRound;
  std::optional<Clock::time_point> give_up;
  const auto client = job_variable(fmt::format("SPANK_{}", kClientVariable));
  // A round never ends in an outage, or the next would start the count again.
  while (give_up || Clock::now() < round_end) {
    request.client_listens = client_listens(client);
    const auto asked = Clock::now();
    const auto reply =
        api::ask(config.broker, request, {.timeout = api::kLongPoll + kWithoutBroker});
    if (reply) {
      if (reply->leave) {
        // The client may have gone during the poll, and then its job must not start.
        if (!request.client_listens.value_or(false) || client_listens(client).value_or(true)) {
          return kLeave;
        }
        continue;
      }
      give_up.reset();
      if (reply->reason != request.reason && !reply->reason.empty()) {
        static_cast<void>(
            api::notify_job(config.slurm, request.job, with_local_times(reply->reason)));
      }
      request.reason = reply->reason;
    } else {
      // A broker that hung has had its seconds already.
      const bool hung = Clock::now() - asked >= api::kLongPoll + kWithoutBroker;
      if (!give_up) give_up = Clock::now() + kWithoutBroker;
      if (hung || Clock::now() >= *give_up) return kLeave;
    }
    std::this_thread::sleep_until(asked + 200ms);
  }
  fmt::print("{}", request.reason);
  return kAgain;
}

}  // namespace

int run_gate_helper(const char* argument) {
  const auto tag = job_variable(fmt::format("SPANK_{}", kTagVariable));
  auto config = load_config();
  // A job submitted to several partitions has the one that it runs in first.
  const auto partitions = job_variable("SLURM_JOB_PARTITION");
  if (config && !find_partition(*config, partitions.substr(0, partitions.find(','))))
    return kNotOurs;
  // An error in the file must not let a job past the broker's checks.
  if (!config && !tag.empty()) config = load_contacts();
  if (!config) return kNoConfig;
  const auto job = parse_count(job_variable("SLURM_JOB_ID"));
  if (!job) return kLeave;
  const auto restarts = parse_count(job_variable("SLURM_JOB_RESTART_COUNT")).value_or(0);
  return wait_one_round(*config, {JobId{static_cast<std::uint32_t>(*job)},
                                  static_cast<int>(restarts), tag, argument});
}

}  // namespace capacity::hooks
