#include "scapacity/restart.h"

#include <thread>

#include "api/client.h"
#include "capacity/text.h"
#include "scapacity/scontrol.h"
#include "system/clock.h"
#include "system/process.h"

namespace capacity::cli {
namespace {

constexpr Seconds kTimeToRestart = 5min;

bool systemd_says(const std::string& question, const std::string& unit) {
  const auto ran = run_program({"systemctl", "--quiet", question, unit});
  return ran && ran->status == 0;
}

Result<> tell_systemd(Command words) {
  words.insert(words.begin(), "systemctl");
  fmt::print("Running {}\n", join(words, " "));
  std::fflush(stdout);
  const auto ran = run_program(words, {.timeout = kTimeToRestart});
  if (ran && ran->status == 0) return {};
  return fail("that failed: {}", ran ? one_line(trim(ran->errors), 1000) : ran.error());
}

}  // namespace

Result<> restart_slurm(const Config& config) {
  if (!systemd_says("is-enabled", "slurmctld") && !systemd_says("is-active", "slurmctld")) {
    return fail("systemd does not run slurmctld on this host, so restart it yourself");
  }
  if (auto done = tell_systemd({"restart", "slurmctld"}); !done) return done;
  for (const auto until = wall_clock() + kTimeToRestart;
       !run_slurm(config, "scontrol", {"show", "config"});) {
    if (!systemd_says("is-active", "slurmctld") || wall_clock() > until) {
      return fail(
          "slurmctld has not come back. Its log says why, and `scapacity setup --undo --apply "
          "--restart` goes back");
    }
    std::this_thread::sleep_for(1s);
  }
  return systemd_says("is-active", "slurmd") ? tell_systemd({"restart", "slurmd"}) : Result<>();
}

Result<> start_broker(const Config& config) {
  if (!systemd_says("cat", "capacityd")) {
    fmt::print(
        "The broker is not installed here. On its host, run systemctl enable --now capacityd\n");
    return {};
  }
  if (!systemd_says("is-enabled", "capacityd")) {
    if (auto done = tell_systemd({"enable", "capacityd"}); !done) return done;
  }
  const auto status = api::ask(config.broker, api::GetStatus{});
  const bool wants_restart =
      !status || std::ranges::any_of(status->problems, [](const std::string& problem) {
        return problem.ends_with("when it restarts");
      });
  return wants_restart ? tell_systemd({"restart", "capacityd"}) : Result<>();
}

Result<> stop_our_units() {
  for (const auto* unit : {"scapacity-hosts", "capacityd"}) {
    if (!systemd_says("is-enabled", unit) && !systemd_says("is-active", unit)) continue;
    if (auto done = tell_systemd({"disable", "--now", unit}); !done) return done;
  }
  return {};
}

}  // namespace capacity::cli
