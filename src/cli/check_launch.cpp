#include <csignal>
#include <set>
#include <thread>

#include "api/client.h"
#include "capacity/pool.h"
#include "capacity/text.h"
#include "cli/checks.h"
#include "cli/scontrol.h"
#include "common/clock.h"

// Takes one real job along the whole path, as a user's would go.
namespace capacity::cli {
namespace {

constexpr auto kLaunchPoll = 500ms;
constexpr Seconds kTimeToRelease = 20min;
constexpr const char* kBootAdvice =
    "read the machine's console and journalctl -u scapacity-node there; docs/nodes.md lists what "
    "it needs";

volatile std::sig_atomic_t launch_interrupted = 0;

class Trial {
 public:
  Trial(const Config& config, std::string job, std::set<std::string> older, Findings& findings)
      : config_(config), job_(std::move(job)), older_(std::move(older)), findings_(findings) {}

  void follow(Seconds max_wait) {
    const auto failure = wait_for_job(max_wait);
    if (!failure.what.empty()) {
      findings_.add("launch", failure);
      static_cast<void>(run_slurm(config_, "scancel", {job_}));
    }
    wait_for_release();
  }

 private:
  std::string purpose() const { return "job " + job_; }
  std::string since_start() const { return format_duration(wall_clock() - began_); }

  // Notes the machines that are for our job. None if the broker does not answer just now.
  std::optional<Status> look() {
    auto status = api::ask(config_.broker, api::GetStatus{});
    if (!status) return std::nullopt;
    for (const auto& machine : status->machines) {
      if (machine.purpose != purpose()) continue;
      if (older_.contains(machine.name)) borrowed_ = machine.name;
      if (older_.contains(machine.name) || !machines_.insert(machine.name).second) continue;
      findings_.ok("launch", fmt::format("{} delivered {} after {}", machine.source, machine.name,
                                         since_start()));
    }
    return std::move(*status);
  }

  std::string slurm_state() const {
    const auto shown = run_slurm(config_, "scontrol", {"--oneliner", "show", "job", job_});
    const auto jobs = parse_live_records(shown.value_or(""), "JobId=");
    return jobs.empty() ? "" : jobs.front().get("JobState");
  }

  Finding outcome_of(const Explanation& why) {
    const auto state = slurm_state();
    if (state != "COMPLETED") {
      return {Finding::Level::kError, why.text,
              machines_.empty() ? "try another --source, or a longer --max-wait"
                                : "read slurmd's log on the machine: it needs the cluster's users"};
    }
    if (!borrowed_.empty()) {
      return {Finding::Level::kError,
              fmt::format("job {} ran on {}, which had booted earlier, so the image is not proven",
                          job_, borrowed_),
              "restart capacityd, if it is older than this scapacity"};
    }
    findings_.ok("launch", fmt::format("a machine joined and ran job {}, {} after it was submitted",
                                       job_, since_start()));
    return {};
  }

  // Returns what went wrong, if anything did.
  Finding wait_for_job(Seconds max_wait) {
    for (;; std::this_thread::sleep_for(kLaunchPoll)) {
      if (launch_interrupted != 0) return {Finding::Level::kError, "interrupted", "run it again"};
      const auto status = look();
      const auto why = api::ask(config_.broker, api::Why{job_});
      // A user's job would be given two more machines.
      for (const auto& attempt : why ? why->attempts : std::vector<Attempt>()) {
        if (attempt.outcome.starts_with("failed to boot")) {
          return {Finding::Level::kError, attempt.outcome, kBootAdvice};
        }
      }
      if (why && why->state == "ended" && slurm_state() != "COMPLETING") return outcome_of(*why);
      if ((why && why->state == "held") || wall_clock() > began_ + max_wait + 1min) {
        return {Finding::Level::kError, why ? why->text : why.error().message,
                "mend that, and run it again"};
      }
    }
  }

  // Whether nothing that was obtained for our job is still held for it, or for nobody.
  bool is_clear(const Status& status) {
    bool handed_on = false;
    for (const auto& machine : status.machines) {
      if (!machines_.contains(machine.name)) continue;
      if (machine.purpose == purpose() || machine.state != "serving") return false;
      handed_on = true;
    }
    if (!handed_on && std::ranges::count(status.orders, purpose(), &OrderStatus::purpose) > 0)
      return false;
    findings_.ok("launch", handed_on ? "its machine was handed on to a waiting job"
                                     : "the cloud confirms that nothing of it is left");
    return true;
  }

  void wait_for_release() {
    launch_interrupted = 0;
    for (const auto until = wall_clock() + kTimeToRelease;
         wall_clock() < until && launch_interrupted == 0;
         std::this_thread::sleep_for(kLaunchPoll)) {
      // A machine is kept for the owner of a job that failed early.
      static_cast<void>(api::ask(config_.broker, api::Release{.job = job_}));
      if (const auto status = look(); status && is_clear(*status)) return;
    }
    findings_.error("launch", "its release has not been confirmed yet",
                    "watch `scapacity status`: the broker keeps trying");
  }

  const Config& config_;
  const std::string job_;
  const std::set<std::string> older_;  // the machines that there were before our job
  Findings& findings_;
  const Time began_ = wall_clock();
  std::set<std::string> machines_;
  std::string borrowed_;
};

}  // namespace

void check_launch(const Config& config, const Launch& launch, Findings& findings) {
  const auto max_wait = parse_duration(launch.max_wait);
  if (!max_wait) return findings.error("launch", max_wait.error(), "correct --max-wait");
  const auto& pool = *find_pool(config, launch.pool);
  const auto before = api::ask(config.broker, api::GetStatus{});
  if (!before) return findings.error("launch", before.error().message, "start capacityd");
  std::set<std::string> older;
  for (const auto& machine : before->machines) older.insert(machine.name);
  // The broker gives a job of this name only a machine that was ordered for it.
  Command options{"--parsable",
                  "--job-name=capacity-check",
                  "--partition=" + partition_name(pool, Mode::kExclusive),
                  "--nodes=1",
                  "--time=5",
                  "--chdir=/",
                  "--output=/dev/null",
                  "--no-requeue",
                  "--max-wait=" + format_duration(*max_wait),
                  "--wrap=true"};
  if (pool.gpus > 0) options.push_back(fmt::format("--gres=gpu:{}:{}", pool.gpu, pool.gpus));
  if (!launch.source.empty()) options.push_back("--capacity=" + launch.source);
  if (!launch.account.empty()) options.push_back("--account=" + launch.account);
  // So that an interrupt cancels the job, and does not leave it to order a machine later.
  for (const int signal : {SIGINT, SIGTERM})
    std::signal(signal, [](int) { launch_interrupted = 1; });
  const auto printed = run_slurm(config, "sbatch", options);
  if (!printed) {
    return findings.error("launch", printed.error(),
                          "if the pool is only for some accounts, name one with --account");
  }
  const std::string job(trim(std::string_view(*printed).substr(0, printed->find(';'))));
  findings.ok("launch", fmt::format("submitted job {0}; `scapacity why {0}` follows it", job));
  Trial(config, job, std::move(older), findings).follow(*max_wait);
}

}  // namespace capacity::cli
