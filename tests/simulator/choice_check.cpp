#include "tests/simulator/choice_check.h"

#include <algorithm>

#include "capacity/cloud_names.h"
#include "capacity/text.h"
#include "tests/simulator/world.h"

namespace capacity::model {

void ChoiceCheck::check_world() {
  const auto step = w_.now - std::exchange(last_, w_.now);
  for (const auto& [id, job] : w_.slurm.cluster.jobs) {
    if (job.state == kPending && !job.held)
      eligible_[id] += std::min<Seconds>(step, w_.now - job.submit);
    if (job.state == kRunning && started_.insert(job.run()).second) check_start(job);
  }
}

void ChoiceCheck::check_start(const Job& job) {
  const Tag& tag = w_.asked(job.id).tag;
  if (w_.slurm.is_on_site(job)) {
    if (tag.burst)
      ++seen_[came_back_.contains(job.id) ? "came back and ran at the site" : "ran at the site"];
    return;
  }
  const auto& pool = find_partition(w_.config, job.partition)->pool->name;
  if (pool != tag.pool && find_choice(tag, pool) == nullptr)
    w_.promises.fail("one price", "job {} runs in pool {}, for which it has no quote", job.label,
                     pool);
  if (tag.burst) ++seen_[came_back_.contains(job.id) ? "came back and burst" : "burst"];
  if (!tag.burst && tag.choices.size() > 1)
    ++seen_[pool == tag.pool ? "ran in its first pool" : "ran in another pool"];
}

void ChoiceCheck::check_offer(const Job& job) {
  const Burst& burst = *w_.asked(job.id).tag.burst;
  const auto& accounts =
      burst.asked ? std::vector<std::string>() : w_.config.bursts.at("site").accounts;
  if (!accounts.empty() && !contains(accounts, job.account))
    w_.promises.fail("nobody pays unasked", "job {} of {} bursts", job.label, job.account);
  // The broker cannot see a hold that comes and goes while it is away, or between two readings.
  const bool is_known =
      !w_.promises.had_late_news({}, w_.now) && !w_.promises.had_wrong_clock({}, w_.now);
  if (burst.after.kind == BurstAfter::Kind::kTime && is_known && job.restarts == 0 &&
      eligible_[job.id] + w_.stride < burst.after.time) {
    w_.promises.fail("only eligible time counts", "job {} bursts after {} s", job.label,
                     eligible_[job.id].count());
  }
}

void ChoiceCheck::check_requeue(const Job& job) {
  const JobMemory& memory = w_.state().jobs.memory.get(job.id);
  if (!memory.move || w_.promises.is_excused(job)) return;
  const auto cause = memory.move->cause;
  if (cause != Move::Cause::kOtherPool && cause != Move::Cause::kToSite) return;
  if (job.state == kRunning)
    w_.promises.fail("it runs once", "job {} is sent elsewhere as it runs", job.label);
  if (cause == Move::Cause::kToSite) came_back_.insert(job.id);
  const auto& target = memory.choosing.target;
  if (cause == Move::Cause::kToSite || target.empty()) return;
  if (target == memory.choosing.home) return void(++seen_["went back to a full pool"]);
  const bool has_delivered = std::ranges::any_of(w_.cloud.vms, [&](const auto& entry) {
    const Vm& vm = entry.second;
    return find_source(w_.config, vm.source)->pool == target && vm.ready <= w_.now &&
           w_.promises.noticed_by(vm.ended.value_or(w_.now)) >= memory.choosing.since;
  });
  if (!has_delivered)
    w_.promises.fail("it keeps its place", "job {} leaves for {}, which has nothing", job.label,
                     target);
}

// Whether a job that the broker has sent elsewhere gives up its place in a queue on the way.
void ChoiceCheck::check_withdrawal(const State& state, const Order& order) {
  const auto found = w_.slurm.cluster.jobs.find(order.purpose.job);
  if (!order.orphaned || found == w_.slurm.cluster.jobs.end() || w_.was_edited) return;
  const Job& job = found->second;
  const JobMemory& memory = state.jobs.memory.get(job.id);
  if (job.state != kPending || !memory.move || memory.move->cause != Move::Cause::kOtherPool ||
      memory.choosing.target.empty() || order.purpose.kind == Purpose::Kind::kBid ||
      w_.meddled.contains(job.id) || w_.promises.is_excused(job))
    return;
  w_.promises.fail("it keeps its place", "job {} loses its order at {}", job.label, order.source);
}

void ChoiceCheck::check_action(const SlurmAction& action) {
  const auto found = w_.slurm.cluster.jobs.find(job_of(action));
  if (found == w_.slurm.cluster.jobs.end()) return;
  const Job& job = found->second;
  const bool bursts = w_.asked(job.id).tag.burst.has_value();
  if (const auto* move = std::get_if<Relocate>(&action); move != nullptr && bursts) {
    if (!move->partitions.starts_with("site"))
      w_.promises.fail("the site can still take it", "job {} loses its partition", job.label);
    if (first_cloud_partition(w_.config, move->partitions)) check_offer(job);
  }
  if (std::holds_alternative<RequeueJob>(action) && job.allocated()) check_requeue(job);
  const bool is_stopped = std::holds_alternative<CancelJob>(action) ||
                          (std::holds_alternative<UpdateJob>(action) &&
                           std::get<UpdateJob>(action).change == UpdateJob::Change::kHold);
  if (bursts && is_stopped && job.requeueable && !w_.meddled.contains(job.id) &&
      !w_.promises.is_excused(job))
    w_.promises.fail("it goes back to the site", "job {} is held or ended", job.label);
}

JobId ChoiceCheck::kept_waiting(const std::string& dry) const {
  for (const auto& [id, job] : w_.slurm.cluster.jobs) {
    const Tag& tag = w_.asked(id).tag;
    const JobMemory& memory = w_.state().jobs.memory.get(id);
    // A job that has come to a dry pool and cannot be requeued stays there, as it was told.
    if (job.state == kEnded || job.held || !job.requeueable || job.resized || memory.quote ||
        w_.meddled.contains(id))
      continue;
    const auto is_open = [&](const Choice& choice) {
      return choice.pool != dry && !memory.choosing.declined.contains(choice.pool) && !tag.max_cost;
    };
    if (tag.burst || std::ranges::any_of(tag.choices, is_open)) return id;
  }
  return {};
}

Coverage ChoiceCheck::check_end() {
  for (const auto& stint : w_.stints) seen_["lost a race"] += stint.use == Use::kLostRace ? 1 : 0;
  return seen_;
}

}  // namespace capacity::model
