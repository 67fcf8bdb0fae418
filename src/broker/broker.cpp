#include "broker/broker.h"

#include <date/tz.h>
#include <spdlog/spdlog.h>
#include <csignal>
#include <random>

#include "api/messages.h"
#include "broker/config_watch.h"
#include "broker/routes.h"
#include "broker/tally.h"
#include "capacity/text.h"
#include "common/clock.h"
#include "common/process.h"

namespace capacity {
namespace {

// Hooks wake the broker for what is urgent; only a cancel must be found by looking.
constexpr auto kLook = 1s;
constexpr auto kCloseLook = 40ms;
// However many calls arrive, slurmctld is read no more often than this.
constexpr auto kShortestGap = 10ms;
// libslurm takes many seconds to give up, during which no call is answered.
constexpr auto kSlurmRetry = 2s;

std::string random_key_prefix() {
  std::random_device random;
  std::string prefix;
  for (int i = 0; i < 8; ++i) prefix += static_cast<char>('a' + random() % 26);
  return prefix;
}

void set_problem(std::string& slot, const std::string& problem) {
  if (problem == slot) return;
  if (problem.empty()) spdlog::info("mended: {}", slot);
  if (!problem.empty()) spdlog::error("{}", problem);
  slot = problem;
}

class Loop {
 public:
  explicit Loop(const std::filesystem::path& config_file) : watch_(config_file) {}
  Result<> run(const sigset_t& signals);

 private:
  void read_slurm();
  void pass();
  bool commit();
  void announce(const Event& event);
  void act(const std::vector<SlurmAction>& actions);
  void answer_waiters(bool committed);

  Broker broker_;
  ConfigWatch watch_;
  Worker notifier_;
  std::vector<Stint> stints_;  // closed and not yet committed
  std::set<std::string> refusals_;
  Clock::time_point next_pass_;
  Clock::time_point next_slurm_try_;
  Clock::time_point next_config_look_;
};

void Loop::read_slurm() {
  broker_.inputs.cluster = nullptr;
  if (Clock::now() < next_slurm_try_) return;
  const auto cluster = broker_.slurm.read(broker_.config);
  set_problem(broker_.slurm_problem, cluster ? "" : cluster.error());
  if (cluster) broker_.inputs.cluster = *cluster;
  if (!cluster) next_slurm_try_ = Clock::now() + kSlurmRetry;
}

void Loop::announce(const Event& event) {
  const auto about = event.purpose.empty() ? event.topic : event.topic + " " + event.purpose;
  spdlog::log(event.kind == Event::Kind::kAlert ? spdlog::level::warn : spdlog::level::info,
              "{}: {}", trim(about), one_line(event.text, 4000));
  if (event.kind != Event::Kind::kAlert || broker_.config.notify_command.empty()) return;
  const Json alert{{"time", format_time(event.time)},
                   {"alert", event.topic},
                   {"subject", event.purpose},
                   {"text", event.text}};
  notifier_.post([command = broker_.config.notify_command, input = dump_json(alert) + "\n"] {
    const auto finished = run_program(command, {.input = input});
    if (!finished) spdlog::error("notify_command: {}", finished.error());
    if (finished && finished->status != 0) {
      spdlog::error("notify_command exited with {}", finished->status);
    }
  });
}

bool Loop::commit() {
  const auto written = broker_.ledger->commit(broker_.state, stints_, broker_.events);
  set_problem(broker_.ledger_problem,
              written ? "" : written.error() + "; nothing is ordered or released until it can be");
  if (!written) return false;
  stints_.clear();
  for (const auto& event : std::exchange(broker_.events, {})) announce(event);
  return true;
}

void Loop::act(const std::vector<SlurmAction>& actions) {
  std::set<std::string> refusals;
  for (const auto& action : actions) {
    const auto done = perform(action);
    if (done) continue;
    // It is asked for again in every pass, and logged once.
    if (!refusals_.contains(done.error())) spdlog::error("{}", done.error());
    refusals.insert(done.error());
  }
  refusals_ = std::move(refusals);
  broker_.slurm_refusals.assign(refusals_.begin(), refusals_.end());
}

void Loop::answer_waiters(bool committed) {
  const auto now = Clock::now();
  std::erase_if(broker_.waiters, [&](const Waiter& waiter) {
    // A node must not be told what a restart would forget.
    const auto answer = committed || !waiter.needs_commit ? waiter.answer(now >= waiter.deadline)
                                                          : Answer{503, broker_.ledger_problem};
    if (answer) waiter.call.answer(answer->status, answer->body);
    return answer.has_value();
  });
}

void Loop::pass() {
  read_slurm();
  Inputs& inputs = broker_.inputs;
  inputs.now = wall_clock();
  inputs.windows = broker_.windows(inputs.now);
  inputs.reports = broker_.sources.take_reports();
  inputs.check_ins.clear();
  for (const auto& waiter : broker_.waiters) {
    if (waiter.check_in) inputs.check_ins.push_back(*waiter.check_in);
  }
  auto plan = reconcile(broker_.config, std::move(broker_.state), inputs);
  if (inputs.cluster != nullptr) inputs.tags.clear();
  if (inputs.cluster != nullptr) broker_.budgets = std::move(plan.budgets);
  broker_.state = std::move(plan.state);
  stints_.insert(stints_.end(), plan.closed_stints.begin(), plan.closed_stints.end());
  broker_.events.insert(broker_.events.end(), plan.events.begin(), plan.events.end());
  for (auto& waiter : broker_.waiters) {
    if (waiter.amend) std::exchange(waiter.amend, {})();
  }

  const bool committed = commit();
  if (committed) broker_.sources.dispatch(broker_.state);
  // Even with a full disk, waiting jobs must keep their place.
  act(plan.actions);
  answer_waiters(committed);
  if (committed && inputs.cluster != nullptr) {
    const auto tallied = refresh_spending(broker_);
    set_problem(broker_.budget_problem, tallied ? "" : tallied.error());
  }

  const bool acted = plan.actions.size() > refusals_.size();
  next_pass_ = Clock::now() + (plan.watch_closely ? Clock::duration(kCloseLook)
                               : acted            ? Clock::duration(kLook) / 4
                                                  : kLook);
  if (committed) next_pass_ = std::min(next_pass_, broker_.sources.next_due());
}

Result<> Loop::run(const sigset_t& signals) {
  if (auto started = watch_.start(broker_); !started) return started;
  broker_.inputs.up_since = wall_clock();
  broker_.inputs.key_prefix = random_key_prefix();
  read_slurm();
  const auto server = api::start_server(broker_.config.broker, [this](api::Call call) {
    broker_.inbox.post([this, call = std::move(call)] { accept_call(broker_, call); });
  });
  if (!server) return tl::unexpected(server.error());
  spdlog::info("listening on {}:{}", broker_.config.broker.host, broker_.config.broker.port);

  bool stopping = false;
  std::thread listener([&] {
    int signal = 0;
    while (sigwait(&signals, &signal) == 0 && signal == SIGHUP) {
      broker_.inbox.post([this] { watch_.refresh(broker_, true); });
    }
    broker_.inbox.post([&] { stopping = true; });
  });
  while (!stopping) {
    const auto began = Clock::now();
    if (began >= next_config_look_) {
      watch_.refresh(broker_, false);
      next_config_look_ = began + kLook;
    }
    pass();
    std::this_thread::sleep_until(began + kShortestGap);
    for (const auto& task : broker_.inbox.take(next_pass_)) task();
  }
  listener.join();
  broker_.waiters.clear();
  spdlog::info("stopping; machines and orders stay as they are");
  return {};
}

}  // namespace

std::vector<Window> Broker::windows(Time now) const {
  std::vector<Window> all;
  for (const auto& pool : config.pools) {
    for (const auto& window : pool.windows) {
      all.push_back(next_occurrence(pool, window, *date::locate_zone(window.time_zone), now));
    }
  }
  for (const auto& [name, window] : state.windows) {
    if (window.to > now) all.push_back(window);
  }
  return all;
}

Result<> run_broker(const std::filesystem::path& config_file) {
  // Blocked before any thread starts, so that only the listener hears them.
  sigset_t signals;
  sigemptyset(&signals);
  for (const int signal : {SIGHUP, SIGINT, SIGTERM}) sigaddset(&signals, signal);
  pthread_sigmask(SIG_BLOCK, &signals, nullptr);
  std::signal(SIGPIPE, SIG_IGN);
  return Loop(config_file).run(signals);
}

}  // namespace capacity
