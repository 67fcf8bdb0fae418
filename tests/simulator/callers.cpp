#include "tests/simulator/callers.h"
#include "capacity/text.h"

#include "capacity/pool.h"
#include "tests/simulator/world.h"

namespace capacity::model {
namespace {

constexpr Seconds kWithoutBroker = 5s;
constexpr Seconds kBetweenReports = 5s;
constexpr Seconds kCheckTakes = 15s;

}  // namespace

bool Callers::gate_is_open(const Job& job) const {
  const auto gate = gates_.find(job.run());
  return gate != gates_.end() && gate->second.is_open;
}

void Callers::call_gate(const Job& job, Gate& gate) {
  gate.is_calling = true;
  w_.broker.call(api::Gate{job.id, job.restarts, format_tag(w_.asked(job.id).tag), gate.reason},
                 [this, &gate](const Result<api::GateReply>& reply) {
                   gate.is_calling = false;
                   if (reply) gate = {.is_open = reply->leave, .reason = reply->reason};
                   if (!reply && !gate.give_up) gate.give_up = w_.now + kWithoutBroker;
                   gate.is_open = gate.is_open || w_.now >= gate.give_up.value_or(Time::max());
                   has_news_ = has_news_ || gate.is_open;
                 });
}

api::Join Callers::check_in_of(const Vm& vm) const {
  const auto gpus = find_pool(w_.config, find_source(w_.config, vm.source)->pool)->gpus;
  return {.generation = vm.generation,
          .gpus = gpus - (vm.boot == Boot::kLacksGpu ? 1 : 0),
          .hosts_id = vm.hosts_id,
          .check = vm.check,
          .health = vm.health};
}

void Callers::report_health(const std::string& address, Vm& vm) {
  if (w_.now >= vm.check_ends.value_or(Time::max())) {
    vm.check_ends.reset();
    if (!vm.is_sick) vm.health.passed = vm.check;
    if (vm.is_sick) vm.health.failure = "exited with status 1";
    if (vm.is_sick && !vm.unfit_since) vm.unfit_since = w_.now;
  }
  if (vm.health == vm.reported) return;
  auto report = check_in_of(vm);
  report.is_report = has_news_ = true;
  vm.reported = vm.health;
  w_.broker.call(
      report, [](const auto&) {}, address);
}

void Callers::signal_jobs(const Vm& vm) {
  if (!w_.slurmctld_up || vm.node.empty() || w_.vm_serving(vm.node) != &vm) return;
  for (const auto& [id, job] : w_.slurm.cluster.jobs) {
    auto tag = find_tag(job.admin_comment);
    if (job.state != kRunning || !contains(job.nodes, vm.node) || !tag || !tag->signal) continue;
    tag->signalled = job.restarts;
    w_.slurm.perform(SignalJob{id, job.label, *tag}, w_.now);
  }
}

// The node signals its jobs itself unless the broker takes the notice within a second.
void Callers::report_notice(const std::string& address, Vm& vm) {
  if (vm.telling_since && w_.now > *vm.telling_since) signal_jobs(vm);
  if (w_.now < vm.next_telling) return;
  if (!vm.telling_since) vm.telling_since = w_.now;
  vm.next_telling = w_.now + kBetweenReports;
  w_.broker.call(
      api::ReportNotice{*vm.notice},
      [&vm](const Result<api::Done>& reply) {
        if (reply) vm.telling_since.reset();
      },
      address);
}

void Callers::join(const std::string& address, Vm& vm) {
  vm.is_joining = true;
  if (!w_.config.node.health_command.empty()) vm.health.timeout = w_.config.node.health_timeout;
  vm.reported = vm.health;
  w_.broker.call(
      check_in_of(vm),
      [this, &vm](const Result<api::JoinReply>& reply) {
        vm.is_joining = false;
        if (!reply || !vm.up()) return;
        vm.hosts_id = reply->hosts_id;
        if (std::exchange(vm.check, reply->check) != reply->check)
          vm.check_ends = vm.check > 0 ? std::optional(w_.now + kCheckTakes) : std::nullopt;
        if (std::exchange(vm.generation, reply->generation) == reply->generation) return;
        vm.node = reply->node;
        vm.slurmd_started = w_.now;
        has_news_ = true;
      },
      address);
}

void Callers::ship(const std::string& address, Vm& vm) {
  vm.is_shipping = true;
  w_.broker.call(
      api::Meter{vm.outbox},
      [this, &vm, sent = std::ssize(vm.outbox)](const Result<api::MeterReply>& reply) {
        vm.is_shipping = false;
        if (!reply) return;
        vm.outbox.erase(vm.outbox.begin(), vm.outbox.begin() + sent);
        vm.unsent_since.reset();
        for (const auto& notice : reply->notices) {
          w_.told[notice.job] += notice.text;
          vm.outbox.push_back(
              {MeterRecord::Kind::kTold, notice.node, notice.job, notice.restarts, notice.time});
        }
      },
      address);
}

void Callers::meter(const Job& job, MeterRecord record) {
  record.job = job.id;
  record.restarts = job.restarts;
  record.time = w_.now;
  for (const auto& node : job.nodes) {
    record.node = node;
    if (auto* vm = w_.vm_serving(node); vm != nullptr && vm->up()) vm->outbox.push_back(record);
  }
}

void Callers::sample_gpus() {
  const auto span = w_.config.node.sample_interval;
  const auto before = std::exchange(sampled_, w_.now);
  for (const auto& [id, job] : w_.slurm.cluster.jobs) {
    if (job.state != kRunning || w_.now <= job.start || w_.slurm.is_on_site(job)) continue;
    // Machines do not keep step with each other.
    const Seconds offset{std::hash<std::string>()(job.nodes.front()) % span.count()};
    if (to_epoch(before + offset) / span.count() == to_epoch(w_.now + offset) / span.count())
      continue;
    // Twice the interval, since the world's clock may have taken a stride.
    meter(job, {.kind = MeterRecord::Kind::kSample,
                .gpus = {0},
                .idle = w_.idlers.contains(id) ? std::vector{0} : std::vector<int>(),
                .span = std::min(2 * span, w_.now - job.start)});
  }
}

void Callers::tick() {
  sample_gpus();
  for (const auto& [id, job] : w_.slurm.cluster.jobs) {
    if (job.state != kWaiting) continue;
    if (Gate& gate = gates_[job.run()]; !gate.is_open && !gate.is_calling) call_gate(job, gate);
  }
  for (auto& [address, vm] : w_.cloud.vms) {
    if (vm.asks_to_join(w_.now) && !vm.is_joining) join(address, vm);
    if (vm.asks_to_join(w_.now)) report_health(address, vm);
    if (vm.asks_to_join(w_.now) && vm.notice) report_notice(address, vm);
    if (!vm.up() || vm.outbox.empty()) continue;
    if (!vm.unsent_since) vm.unsent_since = w_.now;
    if (!vm.is_shipping) ship(address, vm);
  }
}

}  // namespace capacity::model
