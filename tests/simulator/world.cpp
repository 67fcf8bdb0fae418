#include "tests/simulator/world.h"

#include <algorithm>

#include "capacity/pool.h"
#include "capacity/text.h"

namespace capacity::model {
namespace {

constexpr Seconds kSlurmdTimeout = 100s;

}  // namespace

Config example_config() {
  const auto source = [](std::string name, std::vector<std::string> zones, Traits traits) {
    traits.backstop = Backstop::kCloud;
    return Source{.name = std::move(name),
                  .pool = "a100",
                  .cloud = "google",
                  .zones = std::move(zones),
                  .price = Money{16'000'000},
                  .traits = traits};
  };
  const WarmSet set{.max_machines = 2, .lease = 3h, .idle = 5min, .sources = {"flex"}};
  Pool pool{
      .name = "a100",
      .gpus = 8,
      .max_machines = 6,
      .rate = Money{2'500'000},
      .boot_allowance = 2min,
      .keep_after_failure = 3min,
      .semi_static = set,
      .user_exclusive = set,
      .sources = {source("flex", {"a"},
                         {.queues = true,
                          .min_lease = 10min,
                          .max_lease = 7 * kDay,
                          .queue = "Google's queue"}),
                  source("plain", {"a", "b"}, {}), source("spot", {"a"}, {.preemptible = true})}};
  pool.sources[0].wait = 5min;
  return {.install_id = "test",
          .notify_command = {"notify"},
          .broker = {.retention = std::nullopt},
          .slurm = {.resume_timeout = 4min},
          .pools = {pool}};
}

Submission exclusive_job(std::vector<std::string> sources, int nodes) {
  return {.tag = {.pool = "a100", .sources = std::move(sources)}, .nodes = nodes};
}

Submission small_job() {
  return {.tag = {.pool = "a100", .mode = Mode::kSemiStatic, .sources = {"flex"}}, .gpus = 1};
}

World::World(Config site, unsigned seed, const std::string& ledger_parent)
    : config(std::move(site)), dice(seed), broker(*this, ledger_parent) {
  broker.start();
  slurm.gate_is_open = [this](const Job& job) { return callers.gate_is_open(job); };
  slurm.on_change = [this](const Job& job, const std::string& state) { follow(job, state); };
  cloud.on_delete = [this](const Vm& vm) { promises.check_delete(vm); };
}

JobId World::submit(const Submission& submission) {
  const auto id = slurm.submit(submission, now);
  asked_[id] = submission;
  if (has_long_jobs) submitted_[id] = job(id);
  if (has_long_jobs) quiet_ticks_ = 0;
  return id;
}

Tag World::terms_of(const Job& job) const {
  const Tag& tag = asked(job.id).tag;
  const auto partition = find_partition(config, job.partition);
  const auto* choice = partition ? find_choice(tag, partition->pool->name) : nullptr;
  return choice == nullptr ? tag : with_choice(tag, *choice);
}

Vm* World::vm_serving(const std::string& node) {
  const auto vm = cloud.vms.find(slurm.cluster.nodes.at(node).address);
  return vm != cloud.vms.end() && vm->second.node == node ? &vm->second : nullptr;
}

void World::follow(const Job& job, const std::string& state) {
  if (slurm.is_on_site(job)) return;
  if (state == "RUNNING") {
    if (!job.resized) callers.meter(job, {.kind = MeterRecord::Kind::kProlog});
    if (!job.resized) running_.erase(job.id);
    TrueRun& run = running_[job.id];
    run.from = now;
    run.vms.clear();
    for (const auto& node : job.nodes)
      run.vms.push_back(&cloud.vms.at(slurm.cluster.nodes.at(node).address));
    return;
  }
  TrueRun run{.from = job.start};
  if (job.state == kRunning) {
    auto leaving = job;
    if (state == "RESIZING") leaving.nodes = {job.nodes.back()};
    callers.meter(leaving, {.kind = MeterRecord::Kind::kEpilog});
    run = running_[job.id];
    if (state != "RESIZING") running_.erase(job.id);
  }
  const bool held_gpus = job.state == kWaiting && terms_of(job).mode != Mode::kExclusive &&
                         slurm.cluster.nodes.at(job.nodes.front()).up();
  if (keeps_record)
    history.push_back({job, run.from, now, state, run.vms, run.had_gpu_fault, held_gpus});
}

void World::break_gpu(JobId id) {
  if (!running_.contains(id)) return;
  running_.at(id).had_gpu_fault = true;
  callers.meter(job(id), {.kind = MeterRecord::Kind::kXid, .gpus = {0}, .xid = 79});
}

void World::break_gpu(Vm& vm) {
  if (vm.health.gpu_fault || !vm.asks_to_join(now)) return;
  GpuFault fault{.xid = 79, .time = now};
  for (auto& [id, run] : running_) {
    const bool is_on_it = slurm.cluster.jobs.contains(id) && is(id, kRunning) &&
                          contains(job(id).nodes, vm.node) && contains(run.vms, &vm);
    if (!is_on_it || (asked(id).tag.mode != Mode::kExclusive && dice.chance(30))) continue;
    run.had_gpu_fault = true;
    fault.job = id;
    vm.outbox.push_back({MeterRecord::Kind::kXid, vm.node, id, job(id).restarts, now, {0}});
    vm.outbox.back().xid = fault.xid;
    break;
  }
  vm.health.gpu_fault = fault;
  if (!vm.unfit_since) vm.unfit_since = now;
  quiet_ticks_ = 0;
}

void World::give_notice(Vm& vm, const Notice& notice) {
  if (vm.notice) return;
  vm.notice = notice;
  vm.noticed = now;
  if (!vm.unfit_since) vm.unfit_since = std::max(now, vm.ready);
  quiet_ticks_ = 0;
}

void World::restore_slurm(const SlurmModel& saved) {
  for (const auto& [id, job] : slurm.cluster.jobs) {
    const auto old = saved.cluster.jobs.find(id);
    if (old == saved.cluster.jobs.end() || old->second != job) promises.excuse_lost_job(id);
  }
  for (const auto& [id, job] : saved.cluster.jobs) {
    if (!slurm.cluster.jobs.contains(id)) promises.excuse_lost_job(id);
  }
  promises.excuse_outage();
  slurm = saved;
}

void World::note_commit(const std::vector<Stint>& closed, const std::vector<Event>& logged) {
  if (!keeps_record) return;
  stints.insert(stints.end(), closed.begin(), closed.end());
  events.insert(events.end(), logged.begin(), logged.end());
  for (const auto& event : logged) note(event.purpose + ": " + event.text);
  for (const auto& stint : closed) {
    note(fmt::format("{} s of {} went on {}", (*stint.to - stint.from).count(), stint.machine,
                     Json(stint.use).get<std::string>()));
  }
  if (!closed.empty()) promises.check_books(state());
  if (alerted("internal-error"))
    promises.fail("no step is illegal", "the broker says that one was");
}

Vm& World::vm_of(JobId id) {
  return cloud.vms.at(slurm.cluster.nodes.at(job(id).nodes.front()).address);
}

bool World::alerted(const std::string& topic) const {
  return std::ranges::any_of(
      events, [&](const Event& e) { return e.kind == Event::Kind::kAlert && e.topic == topic; });
}

void World::run_slurmds() {
  for (auto& [name, node] : slurm.cluster.nodes) {
    if (node.power != Node::Power::kUp && node.power != Node::Power::kPoweringUp) {
      silent_since_.erase(name);
      continue;
    }
    const auto vm = cloud.vms.find(node.address);
    if (vm != cloud.vms.end() && vm->second.up() && vm->second.node == name &&
        vm->second.boot != Boot::kSlurmdSilent) {
      slurm.register_node(name, vm->second.slurmd_started);
      silent_since_.erase(name);
    } else if (node.power == Node::Power::kUp && !node.down &&
               now > silent_since_.try_emplace(name, now).first->second + kSlurmdTimeout) {
      node.down = true;
      slurm.fail_jobs_on(name, now);
    }
  }
}

void World::note_slurm() {
  const auto tell = [&](const std::string& subject, const std::string& text) {
    if (std::exchange(noted_[subject], text) != text) note(subject + " is " + text);
  };
  constexpr std::array kStates{"pending", "waiting", "running", "ended"};
  for (const auto& [id, job] : slurm.cluster.jobs) {
    tell("job " + job.label,
         fmt::format("{}{} in {} on [{}] from {}, priority {} {}",
                     kStates.at(static_cast<int>(job.state)), job.held ? ", held" : "",
                     job.partition, join(job.nodes, ","), to_epoch(job.begin) % 100'000,
                     job.priority,
                     job.admin_comment.substr(0, job.admin_comment.find("capacity:v1"))));
  }
  constexpr std::array kPowers{"off", "waking", "powering up", "up", "powering down"};
  for (const auto& [name, node] : slurm.cluster.nodes) {
    if (node.power == Node::Power::kOff && !noted_.contains("node " + name)) continue;
    tell("node " + name,
         fmt::format("{} at {}, drain {}{}{}", kPowers.at(static_cast<int>(node.power)),
                     node.address, static_cast<int>(node.drain), node.closing ? ", closed" : "",
                     node.down ? ", DOWN" : ""));
  }
  tell("the number of reservations", std::to_string(slurm.cluster.reservations.size()));
}

Seconds World::next_step() const {
  // Slurm takes up to two ticks to follow an action.
  if (quiet_ticks_ < 2) return 1s;
  if (!has_long_jobs) return stride;
  Time next = std::min(now + stride, slurmctld_up ? slurm.next_change(now) : Time::max());
  const auto stop_at = [&](std::optional<Time> time) {
    if (time > now) next = std::min(next, *time);
  };
  for (const auto& [address, vm] : cloud.vms) {
    if (!vm.up()) continue;
    stop_at(vm.ready);
    stop_at(vm.check_ends);
    if (!vm.notice) continue;
    // The broker moves a job just before its machine goes.
    for (const auto ahead : {5s, 0s}) stop_at(vm.notice->at - ahead);
  }
  return std::max(next - now, 1s);
}

void World::kill_scripts() {
  for (const auto& [id, run] : running_) {
    if (!slurm.cluster.jobs.contains(id) || !is(id, kRunning)) continue;
    for (const auto* vm : run.vms) {
      if (!vm->up() && contains(job(id).nodes, vm->node))
        slurm.kill_scripts_on(vm->node, std::max(std::min(*vm->ended, now), job(id).start));
    }
  }
}

void World::tick() {
  now += next_step();
  cloud.tick(now);
  if (has_long_jobs) kill_scripts();
  if (sweeps_first) broker.look(400ms);
  if (slurmctld_up) slurm.tick(now);
  if (!slurmctld_up || !broker.is_up() || broker.disk_full) promises.excuse_outage();
  promises.check_world();
  callers.tick();
  if (sweeps_first) broker.call(api::Wake{}, [](const auto&) {});
  const bool was_busy = broker.run();
  quiet_ticks_ = callers.take_news() || was_busy ? 0 : quiet_ticks_ + 1;
  if (slurmctld_up) run_slurmds();
  if (tells_all) note_slurm();
  promises.throw_if_broken();
}

void World::run_for(Seconds duration) {
  for (const auto end = now + duration; now < end;) tick();
}

bool World::run_until(const std::function<bool()>& condition, Seconds limit) {
  for (const auto end = now + limit; now < end && !condition();) tick();
  return condition();
}

void World::suspend_controller(Seconds duration) {
  for (const auto end = now + duration; now < end; now = std::min(end, now + 30s))
    promises.excuse_outage();
  promises.excuse_outage();
}

bool World::is_clean() {
  const auto ours = [](const auto& entry) { return entry.first.starts_with("capacity_"); };
  return cloud.is_empty() && state().fleet.orders().empty() && cloud.machines_up() == 0 &&
         std::ranges::none_of(slurm.cluster.reservations, ours) &&
         std::ranges::all_of(slurm.cluster.nodes, [](const auto& entry) {
           const Node& node = entry.second;
           return node.power == Node::Power::kOff && !node.down && node.drain == Node::Drain::kNone;
         });
}

}  // namespace capacity::model
