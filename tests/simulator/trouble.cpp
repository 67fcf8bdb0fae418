#include "tests/simulator/trouble.h"

#include <algorithm>

#include "capacity/pool.h"
#include "capacity/text.h"
#include "tests/simulator/bill_check.h"
#include "tests/simulator/choosing_jobs.h"
#include "tests/simulator/long_jobs.h"
#include "tests/simulator/tariffs.h"
#include "tests/simulator/world.h"

namespace capacity::model {
namespace {

constexpr int kTroubles = 12;
// One seed in so many has a long history.
constexpr unsigned kLongEvery = 250;
constexpr int kJobsInLongHistory = 200;
// In one of so many seeds with long jobs, no Spot machine lives for more than a few minutes.
constexpr unsigned kChurnEvery = 4;

constexpr Money units(std::int64_t count) { return {count * 1'000'000}; }

// Small, so that limits and leases are reached, and with each kind of source.
Config troubled_config(Dice& dice) {
  auto config = example_config();
  Pool& a100 = config.pools[0];
  a100.max_machines = 4;
  a100.boot_allowance = a100.keep_after_failure = 1min;
  a100.sources[0].wait = 1min;
  for (auto* set : {&*a100.semi_static, &*a100.user_exclusive}) {
    set->max_machines = 1 + dice.below(2);
    set->lease = 30min;
    set->idle = 1min;
  }
  if (dice.chance(40)) {
    a100.semi_static->follows_demand = true;
    a100.semi_static->idle = 3min;
  }
  Pool l4{.name = "l4", .gpus = 1, .max_machines = 2, .rate = a100.rate, .boot_allowance = 1min};
  const auto source = [&](std::string name, Traits traits) {
    return Source{std::move(name), "l4", "other", "", {""}, l4.rate, {}, {}, traits};
  };
  l4.sources = {
      source("team", {.reservation = true, .prepaid = true, .backstop = Backstop::kCloud}),
      source("listed", {.idempotent = false, .fixed_names = true})};
  config.pools.push_back(std::move(l4));
  config.broker.source_pause = 2min;
  if (dice.chance(10)) config.broker.retention = 32 * kDay;
  if (dice.chance(70)) config.clouds = {{"google", {"google"}}, {"other", {"other"}}};
  if (dice.chance(25)) config.budget.per_account = units(3 + dice.below(20));
  if (dice.chance(20)) config.budget.site = units(5 + dice.below(25));
  if (dice.chance(30)) config.usage = {.idle_warn = 30s, .idle_cancel = 1min, .idle_grace = 20s};
  return config;
}

Submission random_job(Dice& dice) {
  const std::vector<std::string> a100[] = {
      {"flex"}, {"flex", "plain"}, {"plain"}, {"spot", "plain"}};
  const std::vector<std::string> l4[] = {{"team"}, {"listed"}, {"team", "listed"}};
  Submission job;
  if (dice.chance(35)) {
    job = small_job();
    job.gpus = 1 + dice.below(8);
    if (dice.chance(40)) job.tag.mode = Mode::kUserExclusive;
  } else if (dice.chance(25)) {
    job = {.tag = {.pool = "l4", .sources = *dice.one_of(l4)}, .gpus = 1};
    job.nodes += dice.below(2);
  } else {
    job = exclusive_job(*dice.one_of(a100));
    job.nodes += dice.below(3);
    if (dice.chance(12)) job.tag.keep = 1min;
  }
  job.limit = 4min * (1 + dice.below(6));
  job.runs_for = dice.up_to(3min);
  if (dice.chance(12)) job.tag.max_wait = 90s;
  if (dice.chance(12))
    job.tag.max_cost = cost_of(Money{2'600'000}, std::int64_t{8} * job.nodes, job.limit + 1min);
  job.fails = dice.chance(25);
  job.uid = {static_cast<std::uint32_t>(dice.below(3))};
  job.account = job.uid.value == 0 ? "vision" : "speech";
  job.requeueable = dice.chance(80);
  if (dice.chance(15)) job.other_partition = "site";
  return job;
}

// As job_submit does, which reads the file at once. False if it would refuse the job.
bool place(World& w, Submission& job, const std::string& qos) {
  const auto* pool = find_pool(w.broker.file(), job.tag.pool);
  const bool is_shared = job.tag.mode != Mode::kExclusive;
  if (pool == nullptr || (is_shared && warm_set(*pool, job.tag.mode) == nullptr)) return false;
  std::erase_if(job.tag.sources, [&](const auto& name) { return !find_source(*pool, name); });
  const std::int64_t gpus = job.tag.mode == Mode::kSemiStatic ? job.gpus : pool->gpus * job.nodes;
  const auto kept = is_shared ? 0s : std::max(job.tag.keep, pool->keep_after_failure);
  const auto& billing = w.broker.file().billing;
  const auto payer = as_typed(w.config, {job.account, qos}, w.dice);
  const auto rate = highest_rate(billing, *pool, {}, w.now, job.limit, payer);
  job.tag.quote = {cost_of(rate, gpus, job.limit + kept), cost_of(rate, gpus, 1h), rate,
                   quoted_for(billing, payer)};
  return !job.tag.sources.empty() &&
         job.tag.quote->most <= job.tag.max_cost.value_or(job.tag.quote->most);
}

// Submits a job, an array or a heterogeneous job, and returns how many jobs that made.
int submit_some(World& w) {
  std::vector jobs{random_job(w.dice)};
  if (w.dice.chance(10)) {
    jobs.front().in_array = true;
    jobs.resize(2 + w.dice.below(3), jobs.front());
  } else if (w.dice.chance(10)) {
    jobs = {exclusive_job({"flex", "plain"}),
            {.tag = {.pool = "l4", .sources = {"team", "listed"}}, .gpus = 1}};
    for (auto& job : jobs) job.limit = 8min;
  }
  const auto qos = random_qos(w.config, w.dice);
  if (!std::ranges::all_of(jobs, [&](Submission& job) { return place(w, job, qos); })) return 0;
  const auto first = w.slurm.next_id();
  for (auto& job : jobs) {
    if (jobs.size() > 1) job.family = first;
    const auto id = w.submit(job);
    w.slurm.cluster.jobs.at(id).qos = qos;
    if (w.dice.chance(15)) w.idlers.insert(id);
    w.note(fmt::format("job {} of family {} asks for {} x {} GPUs for {}: {}", id.value,
                       w.job(id).family.value, job.nodes, job.gpus, format_duration(job.limit),
                       format_tag(job.tag)));
  }
  return static_cast<int>(jobs.size());
}

void edit_config(World& w) {
  Config next = w.config;
  Pool& a100 = next.pools[0];
  switch (w.dice.below(8)) {
    case 0: next.pools.erase(next.pools.begin() + w.dice.below(2)); break;
    case 1:
      a100.sources.erase(a100.sources.begin() + 1);
      a100.semi_static->sources = a100.user_exclusive->sources = {"flex"};
      break;
    case 2: a100.max_machines = 2; break;
    case 3: a100.semi_static.reset(); break;
    case 4: a100.semi_static->min_machines = 1; break;
    case 5: a100.rate = units(3); break;
    case 6: next.budget.per_account = units(2); break;
    default: break;  // The first config is put back.
  }
  w.broker.write_file(std::move(next));
  w.was_edited = true;
}

void end_a_machine(World& w) {
  auto* vm = w.dice.one_of(w.cloud.vms);
  if (vm == nullptr) return;
  using enum CloudMachine::State;
  w.cloud.end(vm->second, vm->second.source == "spot" ? kPreempted : kGone, w.now);
}

void take_a_node_out(World& w) {
  auto& [name, node] = *w.dice.one_of(w.slurm.cluster.nodes);
  if (!w.slurmctld_up || node.power != Node::Power::kUp) return;
  for (const auto& [id, job] : w.slurm.cluster.jobs) {
    if (job.allocated() && contains(job.nodes, name)) w.meddled[id] = w.now;
  }
  if (w.dice.chance(50)) {
    w.slurm.perform(SetNodeState{name, SetNodeState::To::kDrain, "admin"}, w.now);
  } else {
    node.down = true;
    node.taken_out = w.now;
    w.slurm.fail_jobs_on(name, w.now);
  }
}

void cancel_a_job(World& w) {
  const auto* job = w.dice.one_of(w.slurm.cluster.jobs);
  if (job == nullptr || !w.slurmctld_up) return;
  w.meddled[job->first] = w.now;
  w.slurm.cancel(job->first, w.now);
}

// Returns null if slurmctld would not take the change.
Job* job_to_change(World& w) {
  auto* job = w.dice.one_of(w.slurm.cluster.jobs);
  const bool open = job != nullptr && w.slurmctld_up && job->second.state != Job::State::kEnded;
  if (open) w.meddled[job->first] = w.now;
  return open ? &job->second : nullptr;
}

void hold_a_job(World& w) {
  if (auto* job = job_to_change(w)) job->held = true;
}

void requeue_a_job(World& w) {
  if (const auto* job = job_to_change(w)) w.slurm.requeue(job->id, w.now);
}

void change_stock(World& w) {
  const char* scopes[] = {"flex", "flex", "flex", "plain/a", "plain", "spot", "team"};
  const auto* scope = *w.dice.one_of(scopes);
  w.cloud.stock[scope] = w.dice.below(4);
}

void spoil_boots(World& w) {
  const Boot failures[] = {Boot::kHangs, Boot::kLacksGpu, Boot::kSlurmdSilent};
  w.cloud.failure = *w.dice.one_of(failures);
  w.cloud.failing_boots = w.dice.below(5);
}

void shrink_a_job(World& w) {
  const auto* job = job_to_change(w);
  if (job != nullptr && !w.slurm.is_on_site(*job)) w.slurm.shrink(job->id, w.now);
}

void break_a_gpu(World& w) {
  const auto* job = job_to_change(w);
  if (job != nullptr && !w.has_long_jobs) w.break_gpu(job->id);
  if (job != nullptr && w.has_long_jobs && job->state == kRunning) w.break_gpu(w.vm_of(job->id));
}

void add_foreign_record(World& w) {
  auto* vm = w.dice.one_of(w.cloud.vms);
  if (vm != nullptr && !vm->second.node.empty())
    vm->second.outbox.push_back({MeterRecord::Kind::kEpilog, "elsewhere", {999}, 0, w.now});
}

// Its state is up to half a minute old.
void restart_slurmctld(World& w) {
  const auto saved = w.slurm;
  w.run_for(w.dice.up_to(30s));
  w.note("slurmctld goes back to its saved state");
  w.restore_slurm(saved);
}

template <class Request>
void call(World& w, const Request& request, Uid caller = {}) {
  w.broker.call(
      request, [](const auto&) {}, "controller", caller);
}

void add_window(World& w) {
  call(w,
       api::AddWindow{
           {"team", "a100", w.now + 1min, w.now + 4min, 1min, 2, {"vision"}, {"flex", "plain"}}});
}

void ask_questions(World& w) {
  const Uid user{static_cast<std::uint32_t>(w.dice.below(3))};
  call(w, api::GetStatus{}, user);
  call(w, api::Why{std::to_string(1 + w.dice.below(w.slurm.next_id().value))}, user);
  call(w, api::Release{}, user);
}

void recover(World& w) {
  w.slurmctld_up = true;
  w.broker.disk_full = false;
  if (!w.broker.is_up()) w.broker.start();
}

const struct Trouble {
  const char* name;
  int weight;
  void (*strike)(World&);
} kKinds[] = {
    {"the broker is stopped", 3, [](World& w) { w.broker.stop(); }},
    {"slurmctld goes down", 3, [](World& w) { w.slurmctld_up = false; }},
    {"the disk fills", 2, [](World& w) { w.broker.disk_full = true; }},
    {"the ledger is backed up", 3, [](World& w) { w.broker.back_up(); }},
    {"the ledger is lost, and any backup restored", 2, [](World& w) { w.broker.restore_backup(); }},
    {"the controller stands still", 2, [](World& w) { w.suspend_controller(w.dice.up_to(20min)); }},
    {"the broker's clock is set", 2,
     [](World& w) {
       w.broker.clock_error = w.dice.up_to(2 * kLargestClockError) - kLargestClockError;
     }},
    {"the config is edited", 2, edit_config},
    {"stock changes", 10, change_stock},
    {"boots fail", 4, spoil_boots},
    {"a job is cancelled", 5, cancel_a_job},
    {"a job is held", 3, hold_a_job},
    {"a job is requeued", 4, requeue_a_job},
    {"the cloud ends a machine", 5, end_a_machine},
    {"an admin takes a node out", 5, take_a_node_out},
    {"a window is added", 2, add_window},
    {"a window is cancelled", 1, [](World& w) { call(w, api::CancelWindow{"team"}); }},
    {"a job shrinks", 4, shrink_a_job},
    {"a GPU breaks", 3, break_a_gpu},
    {"a spool holds another node's record", 2, add_foreign_record},
    {"slurmctld is about to lose its latest state", 2, restart_slurmctld},
    {"the credits cannot be read", 2, [](World& w) { w.broker.spoil_credits(true); }},
    {"orders are paused or resumed", 3,
     [](World& w) {
       call(w, api::SetPause{"", w.dice.chance(50), w.dice.chance(50)});
     }},
    {"people ask", 3, ask_questions},
    {"what was down comes back", 28, recover},
};

void make_trouble(World& w) {
  int total = 0;
  for (const auto& kind : kKinds) total += kind.weight;
  int roll = w.dice.below(total);
  const auto* kind =
      std::ranges::find_if(kKinds, [&](const Trouble& t) { return (roll -= t.weight) < 0; });
  w.note(fmt::format("TROUBLE: {}", kind->name));
  kind->strike(w);
}

// What people do once they are told. Returns whether every job has ended.
bool tidy_up(World& w) {
  for (auto& [name, node] : w.slurm.cluster.nodes) {
    if (node.drain == Node::Drain::kAdmin) node.drain = Node::Drain::kNone;
  }
  bool ended = true;
  for (auto& [id, job] : w.slurm.cluster.jobs) {
    ended = ended && job.state == Job::State::kEnded;
    if (job.state == Job::State::kEnded || !job.held) continue;
    const auto& hold = w.state().jobs.memory.get(id).hold;
    if (job.admin_comment.find("over its --max-cost") != std::string::npos) {
      w.slurm.cancel(id, w.now);
    } else if (!hold || !hold->over_budget) {
      if (hold && hold->offer) w.requoted[id] = hold->offer->most;
      w.slurm.perform(UpdateJob{id, UpdateJob::Change::kRelease}, w.now);
    }
  }
  return ended;
}

void stop_faults(World& w) {
  w.note("CALM");
  w.broker.odds = {};
  w.broker.clock_error = 0s;
  w.broker.spoil_credits(false);
  auto generous = w.config;
  for (auto* budget : {&generous.budget.site, &generous.budget.per_account}) {
    if (*budget) *budget = units(1'000'000);
  }
  if (generous.budget.any() || w.broker.file().billing.issuer != "1") w.broker.write_file(generous);
  w.cloud.failing_boots = 0;
  w.cloud.stock.clear();
  recover(w);
  call(w, api::SetPause{.paused = false});
}

void calm_down(World& w) {
  stop_faults(w);
  // At least once, for the calls of a dead broker to arrive.
  for (const auto end = w.now + 6h;;) {
    w.run_for(40s);
    if (tidy_up(w) && w.is_clean()) return;
    if (w.now > end)
      throw std::runtime_error("once faults stop, every job ends and nothing is left");
  }
}

void set_odds(World& w) {
  // Each seed has only some of these, so that none always drowns out the rest.
  const auto maybe = [&](int percent) { return w.dice.chance(50) ? percent : 0; };
  w.broker.odds = {maybe(2), maybe(20), maybe(15), maybe(20),
                   maybe(5), maybe(30), maybe(5),  maybe(10)};
}

void make_jobs_and_trouble(World& w, bool is_long) {
  w.stride = 10s;
  w.cloud.time_to_delete = 1s * w.dice.below(8);
  set_odds(w);
  w.sweeps_first = w.dice.chance(30);
  w.slurm.cluster.reservations["admins"] = {"admins", {"elsewhere"}, {"root"}, w.now, w.now + kDay};
  for (int step = 0, jobs = 0; is_long ? jobs < kJobsInLongHistory : step < kTroubles; ++step) {
    if (w.slurmctld_up && w.dice.chance(is_long ? 90 : 45)) jobs += submit_some(w);
    make_trouble(w);
    w.run_for(w.dice.up_to(40s));
  }
}

// Half of these seeds have only the clouds' whims, so that few deadlines have an excuse.
void make_long_jobs_and_trouble(World& w, bool churns) {
  w.has_long_jobs = true;
  w.stride = 10s;
  w.cloud.time_to_delete = 1s * w.dice.below(8);
  w.cloud.boot = w.config.pools[0].boot_allowance * (1 + w.dice.below(3)) / 3;
  w.slurm.epilog_requeues = w.dice.chance(70);
  w.sweeps_first = w.dice.chance(15);
  const bool is_rough = w.dice.chance(50);
  if (is_rough && w.dice.chance(50)) set_odds(w);
  for (const auto* source : {"spot", "flex"}) {
    if (w.dice.chance(40)) w.cloud.stock[source] = 0;
  }
  for (int step = 0; step < kTroubles; ++step) {
    if (w.slurmctld_up && step < kTroubles / 2 && w.dice.chance(60)) submit_placed(w);
    w.run_for(w.dice.up_to(90s));
    if (is_rough && w.dice.chance(50)) make_trouble(w);
    w.run_for(1s);
    churns ? churn_spot(w) : change_weather(w);
    w.run_for(w.dice.up_to(2min));
    if (is_rough && w.dice.chance(70)) recover(w);
  }
}

// Half of these seeds have only the pools' whims. All end with one pool dry, and no other trouble.
void make_choosers_and_trouble(World& w) {
  w.has_choices = true;
  w.stride = 10s;
  w.cloud.time_to_delete = 1s * w.dice.below(8);
  w.sweeps_first = w.dice.chance(20);
  add_site(w);
  const bool is_rough = w.dice.chance(50);
  if (is_rough) set_odds(w);
  for (int pools = w.dice.below(5); pools > 0; --pools) change_pools(w);
  for (int step = 0; step < kTroubles; ++step) {
    for (int jobs = w.dice.below(3); jobs > 0 && w.slurmctld_up; --jobs) submit_chooser(w);
    w.run_for(w.dice.up_to(40s));
    is_rough&& w.dice.chance(60) ? make_trouble(w) : change_pools(w);
    w.run_for(w.dice.up_to(20s));
  }
  stop_faults(w);
  const auto dry = dry_one_pool(w);
  for (const auto end = w.now + 2h; w.choices.kept_waiting(dry) != JobId{}; tidy_up(w)) {
    w.run_for(40s);
    if (w.now < end) continue;
    throw std::runtime_error(
        fmt::format("job {} waits for a dry pool", w.choices.kept_waiting(dry).value));
  }
}

void note_what_is_left(World& w) {
  for (const auto& [id, job] : w.slurm.cluster.jobs) {
    if (job.state == Job::State::kEnded) continue;
    w.note(fmt::format("job {} is on [{}]: {}", id.value, join(job.nodes, ","), job.admin_comment));
  }
  for (const auto& [name, node] : w.slurm.cluster.nodes) {
    if (node.power != Node::Power::kOff || node.down) w.note("node " + name + " is on, or down");
    if (node.drain != Node::Drain::kNone) w.note("node " + name + " is drained");
  }
  for (const auto& [name, reservation] : w.slurm.cluster.reservations) w.note("Slurm has " + name);
  for (const auto& [key, order] : w.state().fleet.orders())
    w.note("the ledger has order " + key.value);
  for (const auto& [key, request] : w.cloud.requests) w.note("the cloud has order " + key.value);
}

}  // namespace

Life live_through(unsigned seed, bool tells_all) {
  Dice dice(~seed);
  auto config = troubled_config(dice);
  const bool has_tariff = seed > kTariffsAbove;
  if (has_tariff) {
    add_tariff(config, dice);
  } else if (seed > kChoicesAbove) {
    add_pools(config, dice);
  } else if (seed > kLongJobsAbove) {
    shorten_leases(config, dice);
  }
  World w(std::move(config), seed);
  w.tells_all = tells_all;
  const auto began = w.now;
  Life life;
  try {
    if (has_tariff) {
      make_jobs_and_trouble(w, false);
    } else if (seed > kChoicesAbove) {
      make_choosers_and_trouble(w);
    } else if (seed > kLongJobsAbove) {
      make_long_jobs_and_trouble(w, seed % kChurnEvery == 0);
    } else {
      make_jobs_and_trouble(w, seed % kLongEvery == 0);
    }
    calm_down(w);
    w.slices.check_end();
    life.deadlines = w.deadlines.check_end();
    life.choices = w.choices.check_end();
    check_bill(w);
  } catch (const std::exception& error) {
    life.broken = error.what();
    note_what_is_left(w);
  }
  for (const auto& [time, line] : w.story) {
    life.story += fmt::format("{:5} {}\n", (time - began).count(), line);
  }
  return life;
}

}  // namespace capacity::model
