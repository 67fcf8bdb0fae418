#include "tests/unit/reconcile/world.h"

#include <algorithm>

#include "capacity/pool.h"
#include "capacity/text.h"

namespace capacity::model {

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
  Pool pool{.name = "a100",
            .gpus = 8,
            .max_machines = 6,
            .rate = Money{2'500'000},
            .boot_allowance = 2min,
            .keep_after_failure = 3min,
            .semi_static = set,
            .user_exclusive = set,
            .sources = {
                source("flex", {"a"}, {.queues = true, .min_lease = 10min, .max_lease = 7 * kDay}),
                source("plain", {"a", "b"}, {}), source("spot", {"a"}, {.preemptible = true})}};
  pool.sources[0].wait = 5min;
  return {.install_id = "test", .slurm = {.resume_timeout = 4min}, .pools = {pool}};
}

Submission exclusive_job(std::vector<std::string> sources, int nodes) {
  return {.tag = {.pool = "a100", .sources = std::move(sources)}, .nodes = nodes};
}

Submission small_job() {
  return {.tag = {.pool = "a100", .mode = Mode::kSemiStatic, .sources = {"flex"}}, .gpus = 1};
}

World::World(Config site, unsigned seed) : config(std::move(site)), random(seed) {
  restart_broker();
  cloud.on_delete = [this](const Vm& vm) {
    for (const auto& [id, running] : slurm.cluster.jobs) {
      EXPECT_FALSE(running.state == Job::State::kRunning && contains(running.nodes, vm.node) &&
                   slurm.cluster.nodes.at(vm.node).address == vm.seen.name)
          << vm.seen.name << " was released under job " << id.value;
    }
  };
}

void World::restart_broker() {
  state.renewed.clear();
  state.observed.clear();
  state.orders_made = 0;
  inputs_ = {.up_since = now, .key_prefix = fmt::format("k{}x", ++starts_)};
  broker_up = true;
}

Vm& World::vm_of(JobId id) {
  return cloud.vms.at(slurm.cluster.nodes.at(job(id).nodes.front()).address);
}

bool World::alerted(const std::string& topic) const {
  return std::ranges::any_of(
      events, [&](const Event& e) { return e.kind == Event::Kind::kAlert && e.topic == topic; });
}

void World::pass() {
  inputs_.now = now;
  inputs_.cluster = slurm_readable ? &slurm.cluster : nullptr;
  inputs_.windows.clear();
  for (const auto& [name, window] : state.windows) {
    if (window.to > now) inputs_.windows.push_back(window);
  }
  inputs_.check_ins.clear();
  for (const auto& [id, machine] : state.machines) {
    const Vm& vm = cloud.vms.at(machine.name);
    if (vm.up() && vm.ready && *vm.ready <= now) inputs_.check_ins.push_back({id, 8});
  }
  auto plan = reconcile(config, std::move(state), inputs_);
  state = std::move(plan.state);
  stints.insert(stints.end(), plan.closed_stints.begin(), plan.closed_stints.end());
  events.insert(events.end(), plan.events.begin(), plan.events.end());

  inputs_.reports.clear();
  auto work = cloud_work(state);
  for (const auto& source : config.pools[0].sources) {
    auto report = cloud.round(source, work[source.name], now);
    if (static_cast<int>(random() % 100) < cloud_errors) {
      report = {source.name, report.asked,
                tl::unexpected(CloudError{CloudError::Kind::kUnknown, "lost"})};
    }
    inputs_.reports.push_back(std::move(report));
  }
  if (static_cast<int>(random() % 100) < crashes) {
    plan.actions.resize(random() % (plan.actions.size() + 1));
    restart_broker();
  }
  for (const auto& action : plan.actions) slurm.perform(action, now);
}

void World::run_machines() {
  for (const auto& [id, machine] : state.machines) {
    Vm& vm = cloud.vms.at(machine.name);
    const bool hears =
        broker_up && vm.ready && *vm.ready <= now && !state.orders.at(machine.order).stray();
    if (!hears || vm.generation == machine.generation) continue;
    vm.generation = machine.generation;
    vm.node = machine.node;
    vm.slurmd_started = now;
  }
  for (const auto& [name, vm] : cloud.vms) {
    if (vm.up() && !vm.node.empty()) slurm.register_node(vm.node, vm.slurmd_started);
  }
}

void World::check_promises() {
  for (const auto& [id, started] : slurm.cluster.jobs) {
    if (started.state != Job::State::kRunning || started.start != now) continue;
    const Vm& first = vm_of(id);
    for (const auto& node : started.nodes) {
      const Vm& vm = cloud.vms.at(slurm.cluster.nodes.at(node).address);
      EXPECT_LE(now + started.limit, *vm.seen.ends)
          << "job " << id.value << " may outlive its lease";
      EXPECT_TRUE(vm.source == first.source && vm.zone == first.zone)
          << "job " << id.value << " is split";
      EXPECT_TRUE(contains(find_tag(started.admin_comment)->sources, vm.source))
          << "job " << id.value;
    }
  }
  std::map<Purpose, int> live;
  for (const auto& [key, order] : state.orders) {
    if (order.open() && !order.stray()) {
      EXPECT_LE(++live[order.purpose], 2) << order.purpose.value;
    }
  }
}

void World::tick() {
  now += 1s;
  cloud.tick(now);
  slurm.tick(now);
  check_promises();
  if (broker_up) pass();
  run_machines();
}

void World::run_for(Seconds duration) {
  for (const auto end = now + duration; now < end;) tick();
}

bool World::run_until(const std::function<bool()>& condition, Seconds limit) {
  for (const auto end = now + limit; now < end && !condition();) tick();
  return condition();
}

bool World::is_clean() const {
  return cloud.is_empty() && cloud.machines_up() == 0 && state.orders.empty() &&
         slurm.cluster.reservations.empty() &&
         std::ranges::all_of(slurm.cluster.nodes, [](const auto& entry) {
           const Node& node = entry.second;
           return node.power == Node::Power::kOff && !node.down && node.drain == Node::Drain::kNone;
         });
}

void World::check_books() const {
  std::map<std::string, Time> booked_until;
  for (const auto& stint : stints) {
    const auto start = *cloud.vms.at(stint.machine).seen.started;
    auto& until = booked_until.try_emplace(stint.machine, start).first->second;
    EXPECT_EQ(to_epoch(stint.from), to_epoch(until)) << "a gap or overlap for " << stint.machine;
    until = *stint.to;
  }
}

}  // namespace capacity::model
