#include "node/machine.h"

#include <algorithm>
#include <thread>

#include "api/client.h"
#include "capacity/text.h"
#include "common/clock.h"
#include "common/files.h"
#include "common/process.h"
#include "node/journal.h"
#include "node/nvml.h"

namespace capacity::node {

CAPACITY_JSON(ProcessIdentity, pid, started)
CAPACITY_JSON(MachineState, version, boot_id, orders, slurmd, ready, registered, power_off)

namespace {

constexpr Seconds kPastLease = 1min;      // the broker and the cloud get to end the machine first
constexpr Seconds kSteady = 10s;          // a slurmd that lasts this long has registered
constexpr Seconds kReadyPatience = 1min;  // for a mount or a driver that is still on its way
constexpr int kFailuresForAFault = 3;

// A machine does not know its pool until it has joined.
Seconds longest_boot(const Config& config) {
  Seconds boot{};
  for (const auto& pool : config.pools) boot = std::max(boot, pool.boot_allowance);
  return boot;
}

// Long enough that a broker outage which Slurm would wait out costs no machine.
Seconds time_to_join(const Config& config) {
  return config.slurm.resume_timeout + longest_boot(config);
}

Result<> run_ready_command(const Config& config) {
  const auto ran = run_program(config.node.ready_command, {.timeout = longest_boot(config)});
  if (!ran) return fail("ready_command failed: {}", ran.error());
  if (ran->status == 0) return {};
  const auto said = trim(trim(ran->errors).empty() ? ran->output : ran->errors);
  return fail("ready_command exited with status {}{}{}", ran->status, said.empty() ? "" : ": ",
              one_line(said.substr(said.rfind('\n') + 1)));
}

MachineState load_state(const std::filesystem::path& file, const Config& config) {
  const std::string boot_id(trim(read_file("/proc/sys/kernel/random/boot_id").value_or("")));
  try {
    auto state = Json::parse(read_file(file).value_or("{}")).get<MachineState>();
    if (state.version == 1 && state.boot_id == boot_id && !boot_id.empty()) return state;
  } catch (const Json::exception& e) {
    journal("ignoring {}: {}", file.string(), e.what());
  }
  return {.boot_id = boot_id, .power_off = wall_clock() + time_to_join(config)};
}

}  // namespace

Machine::Machine(const Config& config, std::string address, const std::filesystem::path& home,
                 Reporter& reporter)
    : config_(config),
      address_(std::move(address)),
      state_file_(home / "machine.json"),
      reporter_(reporter),
      state_(load_state(state_file_, config)),
      slurmd_(state_.slurmd) {
  if (state_.orders.node.empty()) reporter_.outbox().forget_runs();
  reporter_.set_node(state_.orders.node);
  // Without the broker's word, slurmd could revive a name that Slurm has powered down meanwhile.
  confirmed_ = slurmd_.running() || !reporter_.outbox().runs().empty();
  state_.ready = state_.ready || confirmed_ || config_.node.ready_command.empty();
  if (config_.node.poweroff_command.empty()) {
    journal("node.poweroff_command is not set, so this machine will never power itself off");
  }
}

void Machine::join_forever() {
  Trouble trouble;
  auto last_reply = Clock::now();
  for (;;) {
    get_ready();
    const auto request = next_join();
    const auto asked = Clock::now();
    const auto reply = api::ask(config_.broker, request, {address_});
    if (reply) {
      trouble.clear();
      obey(*reply);
      last_reply = Clock::now();
      if (reply->generation != request.generation) continue;
    } else {
      trouble.report(fmt::format("cannot join: {}", reply.error().message));
    }
    // The machine is paid for while it waits, so ask often at first.
    std::this_thread::sleep_until(
        asked + std::clamp<Clock::duration>((Clock::now() - last_reply) / 20, 100ms, 5s));
  }
}

// Before joining, so that the broker counts the time as boot and gives no job a machine that is not
// ready. Only this thread changes `ready`.
void Machine::get_ready() {
  if (state_.ready) return;
  const auto report_at = started_ + std::min(kReadyPatience, longest_boot(config_) / 2);
  Trouble trouble;
  auto ran = run_ready_command(config_);
  while (!ran && Clock::now() < report_at) {
    trouble.report(ran.error());
    std::this_thread::sleep_for(1s);
    ran = run_ready_command(config_);
  }
  const std::lock_guard lock(mutex_);
  state_.ready = ran.has_value();
  fault_ = fault_sent_ = ran ? "" : ran.error();
  if (ran) save();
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
  fault_sent_ = fault_;
  return {confirmed_ ? state_.orders.generation : -1, gpus_, fault_};
}

void Machine::obey(const api::JoinReply& orders) {
  const std::lock_guard lock(mutex_);
  const bool changed =
      orders.generation != state_.orders.generation || orders.node != state_.orders.node;
  const bool lease_moved = orders.lease_end != state_.orders.lease_end;
  if (changed) {
    leave_node();
    reporter_.set_node(orders.node);
    journal("{}", orders.node.empty() ? "serving no node" : "serving " + orders.node);
  }
  state_.orders = orders;
  if (orders.lease_end != Time{}) state_.power_off = orders.lease_end + kPastLease;
  confirmed_ = true;
  keep_slurmd_running();
  if (changed || lease_moved) save();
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
  power_off_if_due();
  if (fault_.empty() || fault_ == fault_sent_) return;
  // The join thread may be some seconds into a long poll.
  fault_sent_ = fault_;
  const api::Join report{state_.orders.generation, gpus_, fault_};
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
  journal("powering off: {}", state_.orders.lease_end == Time{} ? "the broker never took us in"
                                                                : "the lease has ended");
  reporter_.flush();
  const auto ran = run_program(config_.node.poweroff_command);
  if (!ran || ran->status != 0) {
    journal("node.poweroff_command failed: {}", ran ? one_line(ran->errors) : ran.error());
  }
  state_.power_off = wall_clock() + kPastLease;
}

void Machine::save() const {
  const auto saved = write_file(state_file_, dump_json(state_), 0600);
  if (!saved) journal("{}", saved.error());
}

}  // namespace capacity::node
