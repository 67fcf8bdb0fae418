#include "tests/simulator/broker_model.h"

#include <algorithm>

#include "capacity/pool.h"
#include "model/amend.h"
#include "tests/simulator/world.h"

namespace capacity::model {
namespace {

constexpr Seconds kLatest = 20s;
// As often as the broker looks at a source with no orders.
constexpr Seconds kFullLook = 30s;

}  // namespace

// In memory, where the ledger's syncs cost nothing.
BrokerModel::BrokerModel(World& world)
    : config(world.config), world_(world), folder_("/dev/shm/capacity-simulator-XXXXXX") {
  if (mkdtemp(folder_.data()) == nullptr) throw std::runtime_error("cannot make " + folder_);
}

BrokerModel::~BrokerModel() {
  ledger_.reset();
  std::filesystem::remove_all(folder_);
}

void BrokerModel::stop() {
  for (auto& [name, round] : std::exchange(rounds_, {})) {
    if (!round.called && round.report.seen) orphans_.push_back(std::move(round));
  }
  late_actions_.clear();
  stints_.clear();
  events_.clear();
  restart_.reset();
}

void BrokerModel::start() {
  stop();
  ledger_.reset();
  ledger_ = std::move(Ledger::open(folder_ + "/ledger.db").value());
  state = ledger_->state();
  inputs_ = {.up_since = world_.now + clock_error, .key_prefix = fmt::format("k{}x", ++starts_)};
  next_full_look_ = {};
  world_.broker_up = true;
}

void BrokerModel::lose_ledger() {
  ledger_.reset();
  std::filesystem::remove(folder_ + "/ledger.db");
  world_.promises.excuse_lost_ledger();
  start();
}

void BrokerModel::back_up() {
  std::filesystem::remove(folder_ + "/backup.db");
  const auto done = Ledger::back_up(folder_ + "/ledger.db", folder_ + "/backup.db", world_.now);
  if (!done) throw std::runtime_error(done.error());
}

void BrokerModel::restore_backup() {
  if (!std::filesystem::exists(folder_ + "/backup.db")) return lose_ledger();
  ledger_.reset();
  std::filesystem::rename(folder_ + "/backup.db", folder_ + "/ledger.db");
  world_.promises.excuse_lost_ledger();
  start();
}

bool BrokerModel::dies() {
  if (!busy_ || !world_.dice.chance(odds.crash)) return false;
  world_.note("the broker crashes");
  world_.promises.excuse_outage();
  stop();
  world_.broker_up = false;
  restart_ = world_.now + world_.dice.up_to(kLatest);
  return true;
}

void BrokerModel::take_config() {
  if (!edited || disk_full || !check_successor(config, *edited, state)) return;
  config = *std::exchange(edited, std::nullopt);
  world_.note("the broker takes the new config");
  world_.promises.excuse_other_config();
}

const Cluster* BrokerModel::read_slurm() {
  if (!world_.slurmctld_up) return nullptr;
  const Cluster& truth = world_.slurm.cluster;
  const bool is_short = world_.dice.chance(odds.short_job_list);
  const auto foreign = [&](const auto& entry) { return !partition_of_node(config, entry.first); };
  if (!is_short && !world_.promises.config_has_changed()) return &truth;
  reading_ = truth;
  std::erase_if(reading_.nodes, foreign);
  if (is_short) std::erase_if(reading_.jobs, [&](const auto&) { return world_.dice.chance(50); });
  return &reading_;
}

void BrokerModel::gather_inputs() {
  inputs_.now = world_.now + clock_error;
  inputs_.cluster = read_slurm();
  inputs_.windows.clear();
  for (const auto& [name, window] : state.windows) {
    if (window.to > inputs_.now) inputs_.windows.push_back(window);
  }
  inputs_.check_ins.clear();
  for (const auto& [id, machine] : state.machines) {
    const Vm& vm = world_.vm_of(machine);
    if (!vm.asks_to_join(world_.now) || state.orders.at(machine.order).stray()) continue;
    inputs_.check_ins.push_back({id, machine.stint.gpus - (vm.boot == Boot::kLacksGpu ? 1 : 0)});
  }
  inputs_.reports.clear();
  std::erase_if(rounds_, [&](auto& entry) {
    const Round& round = entry.second;
    if (!round.called || round.due > world_.now) return false;
    busy_ = busy_ || !round.report.steps.empty();
    inputs_.reports.push_back(round.report);
    return true;
  });
}

bool BrokerModel::commit() {
  if (disk_full) return false;
  if (const auto done = ledger_->commit(state, stints_, events_); !done) {
    throw std::runtime_error(done.error());
  }
  world_.stints.insert(world_.stints.end(), stints_.begin(), stints_.end());
  world_.events.insert(world_.events.end(), events_.begin(), events_.end());
  for (const auto& event : events_) world_.note(event.purpose + ": " + event.text);
  for (const auto& stint : stints_) {
    world_.note(fmt::format("{} s of {} went on use {}", (*stint.to - stint.from).count(),
                            stint.machine, static_cast<int>(stint.use)));
  }
  if (!stints_.empty()) world_.promises.check_books(ledger_->state());
  stints_.clear();
  events_.clear();
  return true;
}

void BrokerModel::shorten(Observation& seen, const std::vector<OrderSpec>& asked) {
  for (auto& view : seen.orders) {
    const auto spec = std::ranges::find(asked, view.key, &OrderSpec::key);
    const auto dropped =
        std::erase_if(view.machines, [&](const auto&) { return world_.dice.chance(50); });
    // A provider reports a grant only once it has seen every machine.
    if (dropped > 0 && (spec == asked.end() || std::ssize(spec->machines) < spec->count)) {
      view.phase = OrderView::Phase::kPlaced;
    }
  }
}

bool BrokerModel::call_cloud(Round& round) {
  for (const auto& spec : round.report.asked) {
    const auto step = world_.cloud.advance(round.source, spec, world_.now);
    if (!step) continue;
    round.report.steps.push_back(*step);
    round.called = busy_ = true;
    if (dies()) return false;
  }
  round.called = true;
  if (world_.dice.chance(odds.lost_reply)) {
    round.report.steps.clear();
    round.report.seen = tl::unexpected(CloudError{CloudError::Kind::kUnknown, "lost"});
  }
  if (world_.dice.chance(odds.late_round)) round.due = world_.now + world_.dice.up_to(kLatest);
  return true;
}

bool BrokerModel::dispatch() {
  auto work = cloud_work(state);
  const bool full_look = world_.now >= next_full_look_;
  if (full_look) next_full_look_ = world_.now + kFullLook;
  for (const auto& pool : config.pools) {
    for (const auto& source : pool.sources) {
      if (rounds_.contains(source.name) || !(full_look || work.contains(source.name))) continue;
      Round& round = rounds_[source.name];
      round = {source, {source.name, std::move(work[source.name])}, world_.now};
      round.report.seen = world_.cloud.observe(source, round.report.asked);
      if (world_.dice.chance(odds.short_cloud_list))
        shorten(*round.report.seen, round.report.asked);
      if (world_.dice.chance(odds.late_round)) {
        round.due += world_.dice.up_to(kLatest);
      } else if (!call_cloud(round)) {
        return false;
      }
    }
  }
  return true;
}

bool BrokerModel::act(const std::vector<SlurmAction>& actions) {
  const Cluster& truth = world_.slurm.cluster;
  for (const auto& action : actions) {
    if (!world_.slurmctld_up || (action.job != JobId{} && !truth.jobs.contains(action.job)))
      continue;
    world_.promises.check_action(action);
    world_.slurm.perform(action, world_.now);
    if (dies()) return false;
  }
  return true;
}

void BrokerModel::answer_nodes() {
  for (const auto& arrival : inputs_.check_ins) {
    const auto machine = state.machines.find(arrival.machine);
    if (machine == state.machines.end()) continue;
    Vm& vm = world_.vm_of(machine->second);
    if (vm.generation == machine->second.generation) continue;
    vm.generation = machine->second.generation;
    vm.node = machine->second.node;
    vm.slurmd_started = world_.now;
    busy_ = true;
  }
}

void BrokerModel::pass() {
  take_config();
  gather_inputs();
  auto plan = reconcile(config, std::move(state), inputs_);
  state = std::move(plan.state);
  stints_.insert(stints_.end(), plan.closed_stints.begin(), plan.closed_stints.end());
  events_.insert(events_.end(), plan.events.begin(), plan.events.end());
  busy_ = busy_ || !plan.events.empty() || !plan.actions.empty();
  world_.promises.check_pass(state, inputs_.cluster);
  if (dies()) return;
  const bool committed = commit();
  inputs_.ledger_stuck = !committed;
  if (dies() || (committed && !dispatch())) return;
  if (!plan.actions.empty() && world_.dice.chance(odds.late_actions)) {
    late_actions_ = std::move(plan.actions);
  } else if (!act(plan.actions)) {
    return;
  }
  if (committed) answer_nodes();
}

bool BrokerModel::tick() {
  busy_ = false;
  std::erase_if(orphans_, [&](const Round& round) {
    if (round.due > world_.now) return false;
    for (const auto& spec : round.report.asked) {
      world_.promises.excuse_late_call(spec.key);
      world_.cloud.advance(round.source, spec, world_.now);
    }
    return true;
  });
  if (restart_ && *restart_ <= world_.now) start();
  if (!world_.broker_up) return false;
  for (auto& [name, round] : rounds_) {
    if (!round.called && round.due <= world_.now && !call_cloud(round)) return true;
  }
  if (act(std::exchange(late_actions_, {}))) pass();
  return busy_;
}

}  // namespace capacity::model
