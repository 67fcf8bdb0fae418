#include "tests/simulator/callers.h"

#include "capacity/pool.h"
#include "tests/simulator/world.h"

namespace capacity::model {
namespace {

constexpr Seconds kWithoutBroker = 5s;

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

void Callers::join(const std::string& address, Vm& vm) {
  vm.is_joining = true;
  const auto gpus = find_pool(w_.config, find_source(w_.config, vm.source)->pool)->gpus;
  w_.broker.call(
      api::Join{.generation = vm.generation,
                .gpus = gpus - (vm.boot == Boot::kLacksGpu ? 1 : 0),
                .hosts_id = vm.hosts_id},
      [this, &vm](const Result<api::JoinReply>& reply) {
        vm.is_joining = false;
        if (!reply || !vm.up()) return;
        vm.hosts_id = reply->hosts_id;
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
      [&vm, sent = std::ssize(vm.outbox)](const Result<api::MeterReply>& reply) {
        vm.is_shipping = false;
        if (!reply) return;
        vm.outbox.erase(vm.outbox.begin(), vm.outbox.begin() + sent);
        vm.unsent_since.reset();
        for (const auto& notice : reply->notices) {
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
    if (job.state != kRunning || w_.now <= job.start) continue;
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
    if (!vm.up() || vm.outbox.empty()) continue;
    if (!vm.unsent_since) vm.unsent_since = w_.now;
    if (!vm.is_shipping) ship(address, vm);
  }
}

}  // namespace capacity::model
