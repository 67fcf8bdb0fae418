#include "reconcile/supply/spares.h"

#include <algorithm>
#include <tuple>
#include <utility>

#include "reconcile/observe/failures.h"
#include "reconcile/supply/warm.h"

namespace capacity::reconciling {
namespace {

// How long a need counts on a machine whose job has ended and whose node is still completing.
constexpr Seconds kTimeToComeFree = 30s;
// From when a ready machine is chosen until it serves its new node.
constexpr Seconds kTimeToTakeOver = 30s;

// Machines that began their boot or health check earlier are ready sooner, and the others are ready
// now.
Time boot_began(const Machine* machine) {
  return machine->state == Machine::State::kBooting
             ? machine->since
             : machine->health.checking.value_or(Time::min());
}

Time last_boot_began(const Machines& set) {
  return boot_began(std::ranges::max(set, {}, boot_began));
}

// Drops the machines whose leases will no longer cover the need once all the set is ready. Those
// that were ordered for it have the time.
void drop_short_lived(Machines& set, const Fleet& fleet, const Need& need, Time now) {
  const Time ready = std::max(now, last_boot_began(set) + need.pool->boot_allowance);
  const Time until = ready + kTimeToTakeOver + need.least_limit() + need.pool->margin;
  std::erase_if(set, [&](const Machine* machine) {
    return machine->lease_end < until && fleet.order_of(*machine).purpose != need.purpose;
  });
}

// Those that are paid for anyway come first, then the ready, then the shortest lease that fits.
auto preference(const Machine* machine) {
  return std::tuple(!machine->earmark, boot_began(machine), machine->serves(), machine->lease_end);
}

}  // namespace

Spares::Spares(const View& view, const Scope& scope, const Needs& needs, Fleet& fleet, Jobs& jobs,
               Sourcing& sourcing, Effects& out)
    : view_(view), runs_(jobs.runs), fleet_(fleet), sourcing_(sourcing), out_(out) {
  std::map<Purpose, Machines> claimed;
  Machines free;
  for (const auto* machine : scope.machines) {
    if (!machine->usable() || (machine->serves() && !comes_free(*machine))) continue;
    if (!fleet.order_of(*machine).delivered()) continue;
    if (machine->claim) claimed[*machine->claim].push_back(machine);
    free.push_back(machine);
  }
  std::ranges::stable_sort(free, {}, preference);
  for (const auto* machine : free) {
    const auto rank = ranks_.emplace(machine, ranks_.size()).first->second;
    if (!machine->claim) left_[machine->stint.pool][rank] = machine;
  }
  for (const auto& need : needs) {
    // What was ordered for standby is anyone's.
    if (need.kind == Need::Kind::kStandby) continue;
    if (auto entry = claimed.extract(need.purpose))
      claims_[need.purpose] = confirm_claims(need, entry.mapped(), jobs);
  }
  for (const auto& [purpose, machines] : claimed) {
    for (const auto* machine : machines) {
      set_claim(*machine, std::nullopt);
      fleet.update(fleet.order_of(*machine),
                   [&](Order& next) { next.orphaned = next.orphaned.value_or(view.now); });
    }
  }
}

// Its job has just ended, or it sits idle in a warm set.
bool Spares::comes_free(const Machine& machine) const {
  if (machine.retiring || !view_.slurm.jobs_on(machine.node).empty()) return false;
  const auto* node = view_.slurm.node(machine.node);
  if (node == nullptr || !node->up()) return false;
  if (machine.mode != Mode::kExclusive) return !node->busy;
  const auto& ended = runs_.all().get(machine.run.value_or(RunKey{})).ended;
  return ended && view_.now < *ended + kTimeToComeFree;
}

// Returns the machines if they are still all there and fit, and otherwise none.
Machines Spares::confirm_claims(const Need& need, const Machines& claimed, Jobs& jobs) {
  const auto fitting = std::ranges::count_if(claimed, [&](const Machine* machine) {
    return need.for_window() || fits(view_, fleet_, *machine, need);
  });
  if (fitting == need.count && std::ssize(claimed) == need.count) return claimed;
  for (const auto* machine : claimed) set_claim(*machine, std::nullopt);
  // These were bought for this very need and never used, and it must not buy for ever.
  const Machine& first = *claimed.front();
  if (fitting < std::ssize(claimed) && !first.served() &&
      fleet_.order_of(first).purpose == need.purpose) {
    sourcing_.searches.edit(need.purpose).outwaited = true;
    count_failure(view_, jobs, sourcing_, out_, need.purpose,
                  need.for_jobs() || need.purpose.job != JobId{} ? "" : first.stint.source,
                  "its machines' lease no longer covered its time limit when it could start");
  }
  return {};
}

// They are all from one source and zone, or there are none.
Machines Spares::choose_for(const Need& need) {
  std::map<std::pair<std::string, std::string>, Machines> groups;
  for (const auto& [rank, machine] : left_[need.pool->name]) {
    if (!fits(view_, fleet_, *machine, need)) continue;
    if (machine->serves() &&
        (!need.for_jobs() ||
         !warm_set_can_give(view_, fleet_, sourcing_, out_, *machine, need.mode, need.count)))
      continue;
    auto& group = groups[{machine->stint.source, fleet_.order_of(*machine).zone}];
    group.push_back(machine);
    // A job with a deadline may have no time to start again with other machines.
    if (need.paced) drop_short_lived(group, fleet_, need, view_.now);
    if (std::ssize(group) == need.count) return group;
  }
  return {};
}

void Spares::take(const Need& need, const Machines& chosen) {
  if (std::ranges::any_of(chosen, &Machine::serves)) {
    for (const auto* machine : chosen) {
      left_[need.pool->name].erase(ranks_.at(machine));
      if (machine->serves()) out_.power_down_when_idle(machine->node);
    }
    return sourcing_.searches.set(need.purpose, &Search::wait, Wait{Wait::Kind::kHandOver});
  }
  for (const auto* machine : std::exchange(claims_[need.purpose], chosen))
    set_claim(*machine, std::nullopt);
  for (const auto* machine : chosen) {
    set_claim(*machine, need.purpose);
    out_.log(machine->stint.source, need.purpose, "gets spare " + machine->id.name);
  }
}

void Spares::set_claim(const Machine& machine, const std::optional<Purpose>& claim) {
  fleet_.update(machine, [&](Machine& next) { next.claim = claim; });
  auto& left = left_[machine.stint.pool];
  if (claim) left.erase(ranks_.at(&machine));
  if (!claim) left[ranks_.at(&machine)] = &machine;
}

bool Spares::claim_for(const Need& need) {
  const Machines& own = claimed_by(need);
  if (!own.empty() && (!need.for_jobs() || last_boot_began(own) == Time::min())) return true;
  const auto chosen = choose_for(need);
  if (chosen.empty()) return !own.empty();
  if (own.empty() || last_boot_began(chosen) < last_boot_began(own)) take(need, chosen);
  return true;
}

Machines Spares::left_in(const Pool& pool) const {
  Machines machines;
  if (const auto left = left_.find(pool.name); left != left_.end()) {
    for (const auto& [rank, machine] : left->second) machines.push_back(machine);
  }
  return machines;
}

}  // namespace capacity::reconciling
