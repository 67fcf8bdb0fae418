#include "broker/broker.h"

#include <date/tz.h>
#include <spdlog/spdlog.h>
#include <csignal>
#include <mutex>
#include <random>

#include "api/messages.h"
#include "broker/config_watch.h"
#include "broker/routes.h"
#include "broker/systemd.h"
#include "broker/tally.h"
#include "broker/waiters.h"
#include "capacity/text.h"
#include "system/clock.h"
#include "system/process.h"
#include "views/metrics.h"

namespace capacity {
namespace {

// Hooks wake the broker for what is urgent; only a cancel must be found by looking.
constexpr auto kLook = 1s;
constexpr auto kCloseLook = 40ms;
// However many calls arrive, slurmctld is read no more often than this.
constexpr auto kShortestGap = 10ms;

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
  void update_metrics();
  std::string metrics_page();

  Broker broker_;
  ConfigWatch watch_;
  Worker notifier_;
  std::vector<Stint> stints_;  // closed and not yet committed
  Metrics metrics_{wall_clock()};
  Time metrics_updated_;
  std::mutex page_mutex_;
  std::string page_;  // a scrape gets this copy, and so costs the loop nothing
  Clock::time_point next_pass_;

  Clock::time_point next_config_look_;
};

void Loop::read_slurm() {
  broker_.inputs.cluster = broker_.slurm.read();
  set_problem(broker_.slurm_problem, broker_.slurm.problem());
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

void Loop::update_metrics() {
  if (broker_.config.broker.metrics_port == 0) return;
  for (const auto& report : broker_.inputs.reports) metrics_.count_errors(report);
  if (std::exchange(metrics_updated_, broker_.inputs.now) == broker_.inputs.now) return;
  metrics_.count_time(broker_.state, broker_.inputs.now);
  auto page = metrics_.text(broker_.config, broker_.state,
                            {CAPACITY_VERSION,
                             broker_.budgets,
                             {{"config", !broker_.config_problem.empty()},
                              {"slurm", !broker_.slurm_problem.empty()},
                              {"ledger", !broker_.ledger_problem.empty()},
                              {"budget", !broker_.budget_problem.empty()}}});
  const std::lock_guard lock(page_mutex_);
  page_ = std::move(page);
}

std::string Loop::metrics_page() {
  const std::lock_guard lock(page_mutex_);
  return page_;
}

void Loop::pass() {
  read_slurm();
  Inputs& inputs = broker_.inputs;
  inputs.now = wall_clock();
  inputs.ledger_stuck = !broker_.ledger_problem.empty();
  inputs.windows = broker_.windows(inputs.now);
  inputs.reports = broker_.sources.take_reports();
  inputs.check_ins.clear();
  for (const auto& waiter : broker_.waiters) {
    if (waiter.check_in) inputs.check_ins.push_back(*waiter.check_in);
  }
  auto plan = reconcile(broker_.config, std::move(broker_.state), inputs);
  if (inputs.cluster != nullptr) inputs.tags.clear();
  if (inputs.cluster != nullptr) inputs.clients.clear();
  if (inputs.cluster != nullptr) broker_.budgets = std::move(plan.budgets);
  broker_.state = std::move(plan.state);
  stints_.insert(stints_.end(), plan.closed_stints.begin(), plan.closed_stints.end());
  broker_.events.insert(broker_.events.end(), plan.events.begin(), plan.events.end());
  run_amendments(broker_);
  broker_.peers.reset();
  broker_.hosts.reset();

  const bool committed = commit();
  if (committed) broker_.sources.dispatch(broker_.state);
  // Even with a full disk, waiting jobs must keep their place.
  const auto actions = plan.actions.size();
  broker_.slurm.perform(std::move(plan.actions));
  const bool questions_left = answer_waiters(broker_, committed);
  update_metrics();
  if (committed && inputs.cluster != nullptr) {
    const auto tallied = refresh_spending(broker_);
    set_problem(broker_.budget_problem, tallied ? "" : tallied.error());
  }

  const bool acted = actions > broker_.slurm.refusals().size();
  next_pass_ = Clock::now() + (plan.watch_closely ? Clock::duration(kCloseLook)
                               : acted            ? Clock::duration(kLook) / 4
                                                  : kLook);
  if (committed) next_pass_ = std::min(next_pass_, broker_.sources.next_due());
  if (questions_left) next_pass_ = Clock::now();
}

Result<> Loop::run(const sigset_t& signals) {
  if (auto started = watch_.start(broker_); !started) return started;
  broker_.inputs.up_since = wall_clock();
  broker_.inputs.key_prefix = random_key_prefix();
  // Slurm says who may call, so we listen only once it has answered or is known to be down.
  for (read_slurm(); broker_.inputs.cluster == nullptr && broker_.slurm_problem.empty();
       read_slurm()) {
    std::this_thread::sleep_for(kCloseLook);
  }
  const auto server = api::start_server(
      broker_.config.broker,
      [this](api::Call call) {
        broker_.inbox.post([this, call = std::move(call)] { accept_call(broker_, call); });
      },
      {}, [this] { return metrics_page(); });
  if (!server) return tl::unexpected(server.error());
  spdlog::info("listening on {}:{}", broker_.config.broker.host, broker_.config.broker.port);

  notify_systemd("READY=1");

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
  notify_systemd("STOPPING=1");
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
