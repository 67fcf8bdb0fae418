#include <pwd.h>
#include <csignal>
#include <set>
#include <thread>

#include "api/client.h"
#include "capacity/pool.h"
#include "capacity/text.h"
#include "scapacity/checks.h"
#include "scapacity/probe.h"
#include "scapacity/scontrol.h"
#include "system/clock.h"

// Takes one real job along the whole path, as a user's would go.
namespace capacity::cli {
namespace {

constexpr auto kLaunchPoll = 500ms;
constexpr Seconds kTimeToRelease = 20min;
constexpr Seconds kQuietAtMost = 30s;
// A job fails a moment before its machine has said why.
constexpr Seconds kTimeToExplain = 8s;
constexpr std::size_t kUsersProbed = 50;

volatile std::sig_atomic_t launch_interrupted = 0;

// The caller, and as many of Slurm's other users as it may see and this host knows.
std::map<std::string, Uid> users_to_probe(const Config& config) {
  std::map<std::string, Uid> users;
  if (const auto* self = getpwuid(geteuid())) users[self->pw_name] = {self->pw_uid};
  for (const auto& record : show_users(config)) {
    const auto name = record.get("UserName").substr(0, record.get("UserName").find('('));
    const auto* entry = users.size() < kUsersProbed ? getpwnam(name.c_str()) : nullptr;
    if (entry != nullptr) users[name] = {entry->pw_uid};
  }
  return users;
}

class Trial {
 public:
  Trial(const Config& config, std::string job, std::set<std::string> older, ProbeTarget target,
        Findings& findings)
      : config_(config),
        job_(std::move(job)),
        older_(std::move(older)),
        target_(std::move(target)),
        findings_(findings) {}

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
      if (!machine.address.empty()) target_.address = machine.address;
      if (older_.contains(machine.name)) borrowed_ = machine.name;
      if (older_.contains(machine.name) || !machines_.insert(machine.name).second) continue;
      source_ = machine.source;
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

  std::string boot_advice(const std::string& outcome) const {
    if (outcome.find("did not ask to join") == std::string::npos) {
      return "mend the image or the template; docs/nodes.md lists what a machine needs";
    }
    return fmt::format(
        "if it is only slow, raise boot_allowance; else check that its image was prepared, has the "
        "cluster's munge key, and can reach {}:{}",
        config_.broker.host, config_.broker.port);
  }

  // Text that differs only in its numbers, such as the time waited, is no news.
  void show_progress(const std::string& text) {
    std::string gist;
    for (const auto word : split(text, ' ')) {
      if (word.find_first_of("0123456789") == std::string_view::npos) gist += word;
    }
    if (gist == last_gist_ && wall_clock() < last_shown_ + kQuietAtMost) return;
    findings_.progress("launch", text);
    last_gist_ = gist;
    last_shown_ = wall_clock();
  }

  Finding outcome_of(const Explanation& why) {
    const auto state = slurm_state();
    if (state != "COMPLETED") {
      return {
          Finding::Level::kError, why.text,
          state == "CANCELLED"
              ? "run it again; if it had waited too long, try another --source or a longer "
                "--max-wait"
              : "the image needs the cluster's users, and Slurm's commands on the PATH of jobs"};
    }
    if (!borrowed_.empty()) {
      return {Finding::Level::kError,
              fmt::format("job {} ran on {}, which had booted earlier, so the image is not proven",
                          job_, borrowed_),
              "restart capacityd, if it is older than this scapacity"};
    }
    findings_.ok("launch", fmt::format("a machine joined and ran job {}, {} after it was submitted",
                                       job_, since_start()));
    const auto comment = run_slurm(config_, "squeue",
                                   {"--noheader", "--states=all", "--format=%k", "--jobs=" + job_});
    for (const auto& finding : judge_probe(comment.value_or(""), target_))
      findings_.add("launch", finding);
    return {};
  }

  // Returns what went wrong, if anything did.
  Finding wait_for_job(Seconds max_wait) {
    for (std::optional<Time> ended;; std::this_thread::sleep_for(kLaunchPoll)) {
      if (launch_interrupted != 0) return {Finding::Level::kError, "interrupted", "run it again"};
      const auto status = look();
      const auto why = api::ask(config_.broker, api::Why{job_});
      // A user's job would be given two more machines.
      for (const auto& attempt : why ? why->attempts : std::vector<Attempt>()) {
        if (attempt.outcome.starts_with("failed to boot")) {
          return {Finding::Level::kError, attempt.outcome, boot_advice(attempt.outcome)};
        }
      }
      if (why && why->state == "ended") {
        ended = ended.value_or(wall_clock());
        const auto state = slurm_state();
        const bool may_be_explained =
            state != "COMPLETED" && !machines_.empty() && wall_clock() < *ended + kTimeToExplain;
        if (state != "COMPLETING" && !may_be_explained) return outcome_of(*why);
      } else if (why) {
        // Its last line is about the cost.
        show_progress(why->text.substr(0, why->text.rfind('\n')));
      }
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

  std::string describe_release(const Status& status) const {
    const auto source = std::ranges::find(status.sources, source_, &SourceStatus::name);
    const auto problem = source == status.sources.end() ? "" : source->problem;
    return "waiting for its machine to be released" +
           (problem.empty() ? "" : fmt::format(" ({}: {})", source_, problem));
  }

  void wait_for_release() {
    launch_interrupted = 0;
    for (const auto until = wall_clock() + kTimeToRelease;
         wall_clock() < until && launch_interrupted == 0;
         std::this_thread::sleep_for(kLaunchPoll)) {
      // A machine is kept for the owner of a job that failed early.
      static_cast<void>(api::ask(config_.broker, api::Release{.job = job_}));
      const auto status = look();
      if (status && is_clear(*status)) return;
      if (status && !machines_.empty()) show_progress(describe_release(*status));
    }
    findings_.error("launch", "its release has not been confirmed yet",
                    "watch `scapacity status`: the broker keeps trying");
  }

  const Config& config_;
  const std::string job_;
  const std::set<std::string> older_;  // the machines that there were before our job
  ProbeTarget target_;
  Findings& findings_;
  const Time began_ = wall_clock();
  std::set<std::string> machines_;
  std::string source_;
  std::string borrowed_;
  std::string last_gist_;
  Time last_shown_;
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
  const auto users = users_to_probe(config);
  const auto settings =
      parse_live_settings(run_slurm(config, "scontrol", {"show", "config"}).value_or(""));
  const ProbeTarget target{
      .pool = &pool,
      .users = users.size(),
      .writes_etc_hosts = config.node.hosts_file == NodeConfig{}.hosts_file,
      .real_hardware = LiveSlurm{settings}.setting("SlurmdParameters").find("config_overrides") ==
                       std::string::npos};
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
                  "--wrap=" + probe_script(users)};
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
  Trial(config, job, std::move(older), target, findings).follow(*max_wait);
}

}  // namespace capacity::cli
