#include "node/machine.h"

#include <algorithm>
#include <thread>

#include "api/client.h"
#include "capacity/text.h"
#include "node/hosts_file.h"
#include "node/journal.h"
#include "node/nvml.h"
#include "system/clock.h"
#include "system/files.h"
#include "system/network.h"

namespace capacity::node {

CAPACITY_JSON(ProcessIdentity, pid, started)
CAPACITY_JSON(MachineState, version, boot_id, orders, slurmd, ready, registered, power_off,
              gpu_faults, check, passed, check_failure)

namespace {

constexpr Seconds kSteady = 10s;  // a slurmd that lasts this long has registered
constexpr int kFailuresForAFault = 3;
// It stands for no table of the broker's, so the first reply brings one.
constexpr std::uint32_t kHostsUnknown = UINT32_MAX;

MachineState load_state(const std::filesystem::path& file, const BootSettings& settings) {
  const auto boot_id = this_boot();
  try {
    auto state = Json::parse(read_file(file).value_or("{}")).get<MachineState>();
    if (state.version == 1 && state.boot_id == boot_id && !boot_id.empty()) return state;
  } catch (const Json::exception& e) {
    journal("ignoring {}: {}", file.string(), e.what());
  }
  return {.boot_id = boot_id, .power_off = wall_clock() + settings.time_to_join()};
}

}  // namespace

Machine::Machine(const BootSettings& settings, std::string address,
                 const std::filesystem::path& home, Reporter& reporter)
    : settings_(settings),
      address_(std::move(address)),
      state_file_(home / "machine.json"),
      reporter_(reporter),
      state_(load_state(state_file_, settings)),
      slurmd_(state_.slurmd, home / "slurmd.out"),
      check_(config_.node, home / "health.out", state_.check),
      hosts_id_(kHostsUnknown) {
  reporter_.keep_faults(state_.gpu_faults);
  if (state_.orders.node.empty()) reporter_.outbox().forget_runs();
  reporter_.set_node(state_.orders.node);
  // Without the broker's word, slurmd could revive a name that Slurm has powered down meanwhile.
  confirmed_ = slurmd_.running() || !reporter_.outbox().runs().empty();
  state_.ready = state_.ready || confirmed_;
  slurmd_.listen_as(state_.orders.node, state_.orders.slurmd_log);
  if (config_.node.poweroff_command.empty()) {
    journal("node.poweroff_command is not set, so this machine will never power itself off");
  }
}

void Machine::join_forever() {
  Trouble trouble;
  get_ready();
  for (auto last_reply = Clock::now();;) {
    const auto request = next_join();
    const auto asked = Clock::now();
    const auto reply = api::ask(config_.broker, request, {address_});
    if (reply) {
      trouble.clear();
      obey(*reply);
      last_reply = Clock::now();
      if (reply->generation != request.generation || reply->hosts || reply->check != request.check)
        continue;
    } else {
      trouble.report(fmt::format("cannot join: {}", reply.error().message));
    }
    std::this_thread::sleep_until(asked + pause_after(Clock::now() - last_reply));
  }
}

// Before joining, so that the broker counts the time as boot and gives no job a machine that is not
// ready. The broker gives up on one that takes too long. Only this thread changes `ready`.
void Machine::get_ready() {
  Trouble trouble;
  while (!state_.ready) {
    const auto obstacle = obstacle_to_joining(settings_);
    // A broken machine joins only to say so.
    if (obstacle.empty() || !reporter_.faults().empty()) {
      check_at_boot();
      const std::lock_guard lock(mutex_);
      state_.ready = true;
      return save();
    }
    trouble.report(obstacle);
    static_cast<void>(api::ask(config_.broker, api::Boot{obstacle}, {address_, 5s}));
    std::this_thread::sleep_for(1s);
  }
}

void Machine::check_at_boot() {
  if (config_.node.health_command.empty()) return;
  const auto is_over = [this] {
    const std::lock_guard lock(mutex_);
    if (reporter_.faults().empty()) return advance_check(0);
    check_.stop();
    return true;
  };
  for (bool told = false; !is_over(); std::this_thread::sleep_for(100ms)) {
    told = told || api::ask(config_.broker, api::Boot{"health_command is running"}, {address_, 1s});
  }
}

// Returns whether the check is over.
bool Machine::advance_check(int number) {
  const auto outcome = check_.advance();
  if (outcome && *outcome) state_.passed = number;
  if (outcome && !*outcome) state_.check_failure = outcome->error();
  if (outcome) journal("health_command {}", *outcome ? "passed" : outcome->error());
  const bool is_new = std::exchange(state_.check, check_.process()).pid != check_.process().pid;
  if (outcome || is_new) save();
  return outcome.has_value();
}

// With the broker down a job can start at any time, and then the GPUs are the job's.
void Machine::run_wanted_check() {
  if (!state_.ready) return;
  const bool is_due = state_.orders.check > state_.passed && state_.check_failure.empty() &&
                      !config_.node.health_command.empty() && !reporter_.has_jobs();
  const int wanted = is_due ? state_.orders.check : 0;
  if (std::exchange(checking_, wanted) != wanted) check_.stop();
  if (is_due) advance_check(wanted);
}

api::Join Machine::standing() {
  const auto& errors = slurmd_.errors();
  if (auto faults = reporter_.faults(); faults != state_.gpu_faults) {
    state_.gpu_faults = std::move(faults);
    save();
  }
  HealthReport health{.passed = state_.passed, .failure = state_.check_failure};
  if (!config_.node.health_command.empty()) health.timeout = config_.node.health_timeout;
  if (!state_.gpu_faults.empty()) health.gpu_fault = state_.gpu_faults.front();
  return {.generation = confirmed_ ? state_.orders.generation : -1,
          .gpus = gpus_,
          .fault = fault_,
          .errors = errors.text(),
          .failed_job = errors.failed_job(),
          .hosts_id = hosts_id_,
          .configless = !config_.node.controller.empty(),
          .check = state_.orders.check,
          .health = health};
}

// Before slurmd starts, so that no job runs without its nodes' names.
void Machine::take_hosts(const api::JoinReply& orders) {
  if (!orders.hosts) return;
  const auto written =
      write_hosts(config_.node.hosts_file, *orders.hosts, {orders.node, this_hosts_name()});
  if (!written) journal("node names will not resolve: {}", written.error());
  hosts_id_ = orders.hosts_id;
}

api::Join Machine::next_join() {
  std::unique_lock lock(mutex_);
  if (gpus_ <= 0) {
    lock.unlock();  // a broken GPU can hang the driver, and the timer must still fire
    const auto nvml = Nvml::open(config_.node.nvml_library);
    lock.lock();
    gpus_ = nvml ? nvml->gpu_count() : 0;
    nvml_problem_ = nvml ? "" : ": " + nvml.error();
  }
  return sent_ = standing();
}

void Machine::obey(const api::JoinReply& orders) {
  const std::lock_guard lock(mutex_);
  const bool changed =
      orders.generation != state_.orders.generation || orders.node != state_.orders.node;
  const bool lease_moved = orders.lease_end != state_.orders.lease_end;
  if (changed) {
    leave_node();
    reporter_.set_node(orders.node);
    // The errors under the last name are kept until there is a new one, to explain its end.
    if (!orders.node.empty()) slurmd_.listen_as(orders.node, orders.slurmd_log);
    journal("{}", orders.node.empty() ? "serving no node" : "serving " + orders.node);
  }
  take_hosts(orders);
  state_.orders = orders;
  state_.orders.hosts.reset();
  if (orders.lease_end != Time{}) state_.power_off = orders.lease_end + kPastLease;
  confirmed_ = true;
  // First, because a slurmd outlives this service, whose successor must know the node.
  if (changed || lease_moved) save();
  keep_slurmd_running();
}

void Machine::leave_node() {
  // The broker takes a record only from the machine that serves its node.
  reporter_.flush();
  slurmd_.stop();
  reporter_.set_node("");
  reporter_.outbox().forget_runs();
  state_.slurmd = {};
  state_.registered = false;
  failures_ = 0;
  next_start_ = {};
  fault_.clear();
}

void Machine::tick() {
  std::unique_lock lock(mutex_);
  keep_slurmd_running();
  run_wanted_check();
  power_off_if_due();
  auto report = standing();
  const bool is_news = (!fault_.empty() && fault_ != sent_.fault) ||
                       report.errors != sent_.errors || report.failed_job != sent_.failed_job ||
                       report.health != sent_.health;
  if (!is_news || !confirmed_ || gpus_ < 0) return;
  // The join thread may be some seconds into a long poll.
  report.is_report = true;
  sent_ = report;
  lock.unlock();
  static_cast<void>(api::ask(config_.broker, report, {address_, 2s}));
}

void Machine::keep_slurmd_running() {
  if (!confirmed_ || !state_.ready || gpus_ < 0 || state_.orders.node.empty()) return;
  const bool steady = Clock::now() - slurmd_started_ >= kSteady;
  const bool running = slurmd_.running();
  if (!state_.registered && ((running && steady) || reporter_.has_seen_jobs())) {
    state_.registered = true;
    save();
  }
  if (running) {
    if (steady) failures_ = 0;
    if (steady) fault_.clear();
    return;
  }
  if (std::exchange(state_.slurmd, {}).pid != 0) {
    const auto status = slurmd_.exit_status();
    note_slurmd_failure(status ? fmt::format("it exited with status {}", *status) : "it ended");
  }
  // A job that is running needs its slurmd, whatever has happened to the GPUs since.
  if (!state_.registered && gpus_ < state_.orders.gpus) {
    fault_ = fmt::format("found {} where its pool promises {}{}", counted(gpus_, "GPU"),
                         state_.orders.gpus, nvml_problem_);
    return;
  }
  if (const auto faults = reporter_.faults(); !state_.registered && !faults.empty()) {
    fault_ = describe(faults.front(), "this machine");
    return;
  }
  if (Clock::now() < next_start_) return;
  if (failures_ == 0) fault_.clear();
  const auto started =
      slurmd_.start(config_.node.slurmd_command, state_.orders.node, !state_.registered);
  if (!started) return note_slurmd_failure(started.error());
  slurmd_started_ = Clock::now();
  state_.slurmd = slurmd_.process();
  save();
}

void Machine::note_slurmd_failure(const std::string& how) {
  journal("slurmd is not running: {}", how);
  next_start_ = Clock::now() + 250ms * (1 << std::min(failures_, 6));
  if (++failures_ >= kFailuresForAFault) fault_ = fmt::format("slurmd keeps failing: {}", how);
}

void Machine::power_off_if_due() {
  if (config_.node.poweroff_command.empty() || wall_clock() < state_.power_off) return;
  reporter_.flush();
  power_off(config_.node, state_.orders.lease_end == Time{} ? "the broker never took us in"
                                                            : "the lease has ended");
  state_.power_off = wall_clock() + kPastLease;
}

void Machine::save() const {
  const auto saved = write_file(state_file_, dump_json(state_), 0600);
  if (!saved) journal("{}", saved.error());
}

}  // namespace capacity::node
