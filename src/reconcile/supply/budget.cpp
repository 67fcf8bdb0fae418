#include "reconcile/supply/budget.h"

#include <algorithm>

#include "capacity/text.h"
#include "model/charges.h"
#include "reconcile/admit/holds.h"
#include "reconcile/admit/terms.h"
#include "views/views.h"

namespace capacity::reconciling {
namespace {

// So that a job with no time limit does not use up every budget.
constexpr Seconds kLongestCommitment = 31 * kDay;
// Only the gate can tell an srun why it waits, so Slurm gets a round of its scheduler to open one.
constexpr Seconds kTimeToAllocate = 1min;

// What a user or a team is charged for holding that many machines.
Money charge_for_holding(const Pass& pass, const Source& source, int machines, Time from,
                         Time until) {
  const Pool& pool = *find_pool(pass.config, source.pool);
  const auto time = std::max(until - from, 0s);
  return charge_for(highest_rate(pass.config.billing, pool, source, from, time),
                    whole_machines(pool, machines), time);
}

// The most over the sources that might deliver.
template <class Price>
Money dearest(const Pool& pool, const std::vector<std::string>& sources, Price price) {
  Money most;
  for (const auto& source : pool.sources) {
    if (contains(sources, source.name)) most = std::max(most, price(source));
  }
  return most;
}

// What the cloud can bill for new machines until they are given back.
Money most_paid(const Need& need, Time now) {
  const Pool& pool = *need.pool;
  const auto* set = warm_set(pool, need.mode);
  return dearest(pool, need.sources, [&](const Source& source) {
    auto time = lease_wanted(pool, source, need.limit, need.keep);
    if (need.window != nullptr) time = need.window->to - now;
    if (set != nullptr) {
      const bool stays = !set->idle || need.jobs.empty();
      time = stays ? set->lease : std::min(set->lease, lease_needed(pool, need.limit) + *set->idle);
    }
    return source.traits.prepaid ? Money{} : cost_of(source.price, need.count, time);
  });
}

// How long a job's exclusive machines may be kept after it.
Seconds time_kept_after(const Pass& pass, const Run& run) {
  const auto* source = find_source(pass.config, run.record.source);
  const auto memory = pass.state.jobs.find(run.record.key.job);
  if (source == nullptr || run.record.mode != Mode::kExclusive) return 0s;
  const bool tagged = memory != pass.state.jobs.end() && memory->second.tag;
  return time_kept(*find_pool(pass.config, source->pool), *source,
                   tagged ? memory->second.tag->keep : 0s);
}

Time latest_end(const Pass& pass, const Run& run) {
  if (run.ended) return *run.ended;
  const auto* job = pass.job(run.record.key.job);
  const auto limit = job == nullptr ? 0s : std::min(job->limit, kLongestCommitment);
  return std::max(run.started.value_or(pass.now) + limit, pass.now) + time_kept_after(pass, run);
}

Allocation least_size(const Job& job) { return {.machines = job.node_count, .gpus = 1, .cpus = 1}; }

// Completes "the monthly budget of ...".
std::string owner_of(const std::string& budget) {
  if (budget.empty()) return "the site";
  return budget == kNoAccount ? "the group of jobs with no account that Slurm knows"
                              : "account " + budget;
}

// The window's commitment covers its team's jobs.
bool has_open_window(const Pass& pass, const Job& job, const Pool& pool) {
  return std::ranges::any_of(pass.in.windows, [&](const Window& window) {
    return window.pool == pool.name && window.active(pass.now) &&
           contains(window.accounts, job.account) && held_for(pass.state, window) > 0;
  });
}

}  // namespace

Budgets::Budgets(Pass& pass)
    : pass_(pass),
      tally_(pass.config.budget.any() && pass.in.spending ? &*pass.in.spending : nullptr) {
  if (tally_ == nullptr) return;
  for (const auto& [account, amount] : tally_->charged) spent_[budget_of(account)] += amount;
  commit_runs();
  commit_machines();
  commit_needs();
}

std::string Budgets::budget_of(const std::string& account) const {
  return budget_name(pass_.config, *pass_.in.cluster, account);
}

void Budgets::commit(const Cost& cost) {
  for (const auto& [account, amount] : cost.charged) committed_.charged[account] += amount;
  committed_.paid += cost.paid;
}

void Budgets::commit_runs() {
  for (const auto& [key, run] : pass_.state.runs) {
    if (run.record.verdict == Verdict::kSiteFault) continue;
    if (run.started) {
      const auto left = latest_end(pass_, run) - std::max(tally_->until, *run.started);
      committed_.charged[budget_of(run.account)] += cost_of(run.per_hour, 1, std::max(left, 0s));
    } else if (!run.ended && !run.record.nodes.empty() &&
               pass_.serving.contains(run.record.nodes.front().node)) {
      committed_.charged[budget_of(run.account)] += run.ceiling;
    }
  }
}

void Budgets::commit_machines() {
  std::map<const WarmSet*, int> staying;
  for (const auto& [id, machine] : pass_.state.machines) {
    if (machine.state == Machine::State::kGone) continue;
    const Pool& pool = pass_.pool_of(machine);
    Time until = pass_.now;
    for (const auto* job : pass_.jobs_of(machine.node)) {
      until = std::max(until, latest_end(pass_, pass_.state.runs.at(job->run())));
    }
    const auto* set = machine.node.empty() ? nullptr : warm_set(pool, machine.mode);
    if (set != nullptr) {
      until =
          set->idle && ++staying[set] > set->min_machines ? until + *set->idle : machine.lease_end;
    }
    if (machine.earmark && machine.usable()) {
      const Earmark& earmark = *machine.earmark;
      until = std::max(until, earmark.until);
      committed_.charged[budget_of(earmark.account)] +=
          charge_for_holding(pass_, *find_source(pool, machine.stint.source), 1,
                             std::max(tally_->until, earmark.from), earmark.until);
    }
    until = std::max(std::min(until, machine.lease_end), pass_.now);
    // One that is still starting is free for now, and will not be for long.
    const auto price =
        machine.unbilled ? find_source(pool, machine.stint.source)->price : machine.stint.price;
    committed_.paid += cost_of(price, 1, std::max(until - tally_->until, 0s));
  }
}

void Budgets::commit_needs() {
  std::set<Purpose> supplied;
  for (const auto& [key, order] : pass_.state.orders) {
    if (order.open()) supplied.insert(order.purpose);
  }
  for (const auto& [id, machine] : pass_.state.machines) {
    if (machine.claim) supplied.insert(*machine.claim);
  }
  for (const auto& need : pass_.needs) {
    if (supplied.contains(need.purpose)) commit(cost_of_need(need));
  }
}

Budgets::Cost Budgets::cost_of_need(const Need& need) const {
  Cost cost{.paid = most_paid(need, pass_.now)};
  for (const auto* job : need.jobs) {
    cost.charged[budget_of(job->account)] += pass_.state.runs.at(job->run()).ceiling;
  }
  if (const auto* window = need.window) {
    cost.charged[budget_of(window->accounts.front())] =
        dearest(*need.pool, need.sources, [&](const Source& source) {
          return charge_for_holding(pass_, source, need.count, std::max(window->from, pass_.now),
                                    window->to);
        });
  }
  return cost;
}

// Until Slurm has allocated a job once, we know only the least that it needs.
Budgets::Cost Budgets::cost_of_pending(const Listed& listed) const {
  const Job& job = *listed.job;
  const Partition& partition = *listed.partition;
  const Pool& pool = *partition.pool;
  const auto tag = tag_of(listed);
  const auto size = listed.memory->size.value_or(least_size(job));
  const auto charge = dearest(pool, tag.sources, [&](const Source& source) {
    return price_on(pass_.config, partition, source, size, job.limit, *listed.memory, pass_.now)
        .most;
  });
  const Need need{.pool = &pool,
                  .mode = partition.mode,
                  .count = size.machines,
                  .limit = job.limit,
                  .keep = tag.keep,
                  .sources = tag.sources,
                  .jobs = {&job}};
  return {{{budget_of(job.account), charge}}, most_paid(need, pass_.now)};
}

std::optional<Money> Budgets::limit_of(const std::string& account) const {
  const auto& budget = pass_.config.budget;
  const auto own = budget.accounts.find(account);
  return own != budget.accounts.end() ? own->second : budget.per_account;
}

BudgetStatus Budgets::status_of(const std::string& account, Money limit) const {
  if (account.empty()) return {"", limit, tally_->paid, committed_.paid};
  const auto share = [&](const std::map<std::string, Money>& all) {
    return all.contains(account) ? all.at(account) : Money{};
  };
  return {account, limit, share(spent_), share(committed_.charged)};
}

std::optional<Budgets::Shortfall> Budgets::shortfall(const Cost& cost) const {
  const auto money = [&](Money amount) { return format_money(amount, pass_.config.currency); };
  for (const auto& [account, amount] : cost.charged) {
    const auto limit = limit_of(account);
    if (!limit || amount == Money{}) continue;
    const auto budget = status_of(account, *limit);
    if (budget.spent + budget.committed + amount <= *limit) continue;
    if (amount > *limit) {
      return Shortfall{
          account,
          fmt::format("this could cost {}, and the whole monthly budget of {} is only {}",
                      money(amount), owner_of(account), money(*limit)),
          true};
    }
    return Shortfall{
        account,
        fmt::format(
            "{} has spent {} and committed {} of its monthly budget of {}, and this could cost {}",
            owner_of(account), money(budget.spent), money(budget.committed), money(*limit),
            money(amount))};
  }
  // What the site pays is not for every user to see.
  const auto& site = pass_.config.budget.site;
  if (!site || cost.paid == Money{} || tally_->paid + committed_.paid + cost.paid <= *site)
    return {};
  return Shortfall{"", "the site's monthly budget for cloud machines has too little left",
                   cost.paid > *site};
}

void Budgets::hold_for(const Job& job, const Shortfall& shortfall) {
  auto& memory = pass_.state.jobs.at(job.id);
  const char* until = shortfall.for_good ? "; it can never start as it is, and is released if its "
                                           "time limit is lowered or the budget is raised"
                                         : "; it is released when there is room";
  hold(pass_, job.id, {.reason = shortfall.text + until, .over_budget = true});
  memory.size = job.nodes.empty() ? memory.size.value_or(least_size(job)) : allocation_of(job);
}

bool Budgets::allows(const Need& need) const {
  return !pass_.config.budget.any() || (tally_ != nullptr && !shortfall(cost_of_need(need)));
}

bool Budgets::admit(const Need& need) {
  if (!pass_.config.budget.any()) return true;
  auto& reason = pass_.state.searches[need.purpose].reason;
  if (tally_ == nullptr) {
    reason = "for this month's spending to be added up";
    return false;
  }
  const auto cost = cost_of_need(need);
  const auto lack = shortfall(cost);
  if (!lack) {
    commit(cost);
    return true;
  }
  // With no amounts, or each change in them would be sent to the job's terminal.
  reason = lack->account == kNoAccount
               ? "for room in the monthly budget of " + owner_of(lack->account)
               : fmt::format("for room in {}'s monthly budget", owner_of(lack->account));
  if (lack->for_good) reason += ", all of which is too little for it";
  pass_.alert("over-budget", lack->account.empty() ? "site" : "account " + lack->account,
              fmt::format("nothing is ordered for {}: {}", need.purpose.value, lack->text), kDay);
  // A hold would end a job that Slurm cannot requeue, so that one waits where it is.
  // Of several on one warm node, the least urgent goes first, and the others may then fit.
  for (auto job = need.jobs.rbegin(); job != need.jobs.rend(); ++job) {
    if (!(*job)->requeueable ||
        (!lack->account.empty() && budget_of((*job)->account) != lack->account))
      continue;
    hold_for(**job, *lack);
    break;
  }
  return false;
}

// Otherwise they would go on taking over machines that are already there.
void Budgets::hold_pending_jobs() {
  for (const auto& listed : pass_.listed) {
    const Job& job = *listed.job;
    // The site's own nodes may yet take a job that lists them.
    if (!job.runnable || !listed.partition || listed.has_other_partitions || listed.memory->hold)
      continue;
    if (job.interactive && pass_.now < job.submit + kTimeToAllocate) continue;
    if (!limit_of(budget_of(job.account)) || has_open_window(pass_, job, *listed.partition->pool))
      continue;
    if (const auto lack = shortfall({cost_of_pending(listed).charged})) hold_for(job, *lack);
  }
}

void Budgets::release_held_jobs() {
  // Those released earlier keep their room, so that no more are let go than fit.
  for (const bool held : {false, true}) {
    for (const auto& listed : pass_.listed) {
      if (listed.state != Job::State::kPending || listed.memory == nullptr) continue;
      const JobMemory& memory = *listed.memory;
      const Job* job = listed.job;
      if (!memory.size) continue;
      const bool ours = memory.hold && memory.hold->over_budget && memory.hold->seen;
      if (held ? !ours : memory.hold || job->held) continue;
      // One that was moved to another partition is no longer ours to hold.
      if (listed.partition && pass_.config.budget.any()) {
        const auto cost = cost_of_pending(listed);
        if (held && shortfall(cost)) continue;
        commit(cost);
      }
      if (held) pass_.act({.kind = SlurmAction::Kind::kRelease, .job = listed.id});
    }
  }
}

void Budgets::finish() {
  const auto& budget = pass_.config.budget;
  if (tally_ != nullptr) {
    std::set<std::string> accounts;
    for (const auto* some :
         {&budget.accounts, &std::as_const(spent_), &std::as_const(committed_.charged)}) {
      for (const auto& [account, amount] : *some) accounts.insert(account);
    }
    // Whoever has a job that a budget could hold may want to see that budget.
    for (const auto& listed : pass_.listed) {
      if (listed.partition && listed.state != Job::State::kEnded)
        accounts.insert(budget_of(listed.job->account));
    }
    if (budget.site) pass_.plan.budgets.push_back(status_of("", *budget.site));
    for (const auto& account : accounts) {
      if (const auto limit = limit_of(account))
        pass_.plan.budgets.push_back(status_of(account, *limit));
    }
    hold_pending_jobs();
  }
  if (tally_ != nullptr || !budget.any()) release_held_jobs();
}

}  // namespace capacity::reconciling
