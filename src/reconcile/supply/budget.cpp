#include "reconcile/supply/budget.h"

#include <algorithm>
#include <set>
#include <utility>

#include "capacity/text.h"
#include "model/charges.h"
#include "model/choosing.h"
#include "model/slices.h"
#include "reconcile/admit/holds.h"
#include "reconcile/admit/limits.h"
#include "reconcile/admit/vetting.h"

namespace capacity::reconciling {
namespace {

// So that a job with no time limit does not use up every budget.
constexpr Seconds kLongestCommitment = 31 * kDay;
// Only the gate can tell an srun why it waits, so Slurm gets a round of its scheduler to open one.
constexpr Seconds kTimeToAllocate = 1min;

// Who pays for a machine that is held. A window's has no run that it is kept after, and so no QOS.
struct Holder {
  Payer payer;
  std::optional<Money> most_rate;
};

Holder holder_of(const View& view, const Runs& runs, const std::string& account,
                 const std::optional<RunKey>& after) {
  const std::string& cluster = view.slurm.cluster().setup.cluster;
  if (!after) return {settled({account, "", cluster})};
  const auto* run = runs.all().find(*after);
  if (run == nullptr) return {{account, "", cluster}};
  return {settled({account, run->qos, cluster}), run->record.most_rate};
}

Money rate_for_holding(const View& view, const Holder& holder, const Source& source, Time from,
                       Seconds time) {
  const auto* pool = find_pool(view.config, source.pool);
  const auto rate =
      pool == nullptr ? source.rate.value_or(Money{})
                      : highest_rate(view.config.billing, *pool, source, from, time, holder.payer);
  return std::min(rate, holder.most_rate.value_or(rate));
}

// What a user or a team is charged for holding that many machines.
Money charge_for_holding(const View& view, const Holder& holder, const Source& source, int machines,
                         Time from, Time until) {
  const auto time = std::max(until - from, 0s);
  return charge_for(rate_for_holding(view, holder, source, from, time),
                    whole_machines(*find_pool(view.config, source.pool), machines), time);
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
    if (need.for_window()) time = need.window->to - now;
    if (set != nullptr) {
      const bool stays = !set->idle || !need.for_jobs();
      time = stays ? set->lease : std::min(set->lease, lease_needed(pool, need.limit) + *set->idle);
    }
    return source.traits.prepaid ? Money{} : cost_of(source.price, need.count, time);
  });
}

void alert_over_budget(Effects& out, const Purpose& purpose, const std::string& account,
                       const std::string& cause) {
  out.alert("over-budget", account.empty() ? "site" : "account " + account,
            fmt::format("nothing is ordered for {}: {}", describe(purpose), cause), kDay);
}

Allocation least_size(const Job& job) { return {.machines = job.node_count, .gpus = 1, .cpus = 1}; }

// Whether a budget has held the pending job, and released it since.
bool keeps_its_room(const Listed& listed) {
  return listed.memory->size && !listed.memory->hold && !listed.job->held;
}

// The window's commitment covers its team's jobs.
bool has_open_window(const View& view, const Fleet& fleet, const Job& job, const Pool& pool) {
  return std::ranges::any_of(view.in.windows, [&](const Window& window) {
    return window.pool == pool.name && window.active(view.now) &&
           contains(window.accounts, job.account) && !fleet.earmarked(window.name).empty();
  });
}

std::optional<Money> limit_of(const View& view, const std::string& account) {
  const auto& budget = view.config.budget;
  const auto own = budget.accounts.find(account);
  return own != budget.accounts.end() ? own->second : budget.per_account;
}

Money amount_of(const Cost& cost, const std::string& account) {
  const auto found = cost.charged.find(account);
  return found == cost.charged.end() ? Money{} : found->second;
}

}  // namespace

std::optional<Money> left_in_budget(const View& view, const Outlook& outlook,
                                    const std::string& account) {
  const auto name = budget_name(view.config, view.slurm.cluster().setup, account);
  const auto limit = limit_of(view, name);
  if (!limit) return std::nullopt;
  if (!outlook.committed) return Money{};
  return *limit - amount_of(outlook.spent, name) - amount_of(*outlook.committed, name);
}

void count_until_tallied(const View& view, const Run& run, Outlook& outlook) {
  if (!view.config.budget.any() || !run.started || is_free(run)) return;
  outlook.untallied.push_back(
      {run.account, run.per_hour, {}, *run.started, run.ended.value_or(view.now)});
}

void count_until_tallied(const View& view, const Runs& runs, const Stint& stint, Outlook& outlook) {
  if (!view.config.budget.any()) return;
  const Time to = stint.to.value_or(view.now);
  Money rate;
  if (!stint.account.empty()) {
    const auto after = stint.use == Use::kKept ? stint.run : std::nullopt;
    rate = rate_for_holding(view, holder_of(view, runs, stint.account, after),
                            {.pool = stint.pool, .rate = stint.rate}, stint.from, to - stint.from);
  }
  outlook.untallied.push_back({stint.account, cost_of(rate, std::max(stint.gpus, 1), 1h),
                               cost_of(stint.price, stint.count, 1h), stint.from, to});
}

Budgets::Budgets(const View& view, const Scope& scope, const Needs& needs, const Fleet& fleet,
                 const Sourcing& sourcing, Jobs& jobs, Outlook& outlook, Effects& out)
    : view_(view),
      scope_(scope),
      fleet_(fleet),
      sourcing_(sourcing),
      jobs_(jobs),
      outlook_(outlook),
      out_(out) {
  if (!view.config.budget.any() || !view.in.tally) {
    outlook.committed.reset();
  } else if (scope.sweep) {
    add_up_spent();
    commit_runs();
    commit_machines();
    commit_needs(needs);
    outlook.committed = committed_;
  } else if (outlook.committed) {
    committed_ = *outlook.committed;
  }
}

template <class Visit>
void Budgets::for_each_charge(const Need& need, Visit visit) const {
  for (const auto* job : need.jobs) visit(*job, jobs_.runs.all().at(job->run()).ceiling);
  if (need.bidder != nullptr) visit(*need.bidder, need.charge);
}

std::string Budgets::budget_of(const std::string& account) const {
  return budget_name(view_.config, view_.slurm.cluster().setup, account);
}

// However old the tally is, nothing that has happened since is left out.
void Budgets::add_up_spent() {
  const Tally& tally = *view_.in.tally;
  Cost& spent = outlook_.spent = {.paid = tally.cost.paid};
  for (const auto& [account, amount] : tally.cost.charged)
    spent.charged[budget_of(account)] += amount;
  std::erase_if(outlook_.untallied,
                [&](const Outlook::Past& past) { return past.to <= tally.until; });
  for (const auto& past : outlook_.untallied) {
    const auto time = past.to - std::max(past.from, tally.until);
    spent.paid += cost_of(past.paid_per_hour, 1, time);
    if (past.charged_per_hour != Money{})
      spent.charged[budget_of(past.account)] += cost_of(past.charged_per_hour, 1, time);
  }
}

// This includes the time for which an exclusive job's machines may be kept after it.
Time Budgets::latest_end(const Run& run, const Job* job) const {
  if (run.ended) return *run.ended;
  const auto limit = job == nullptr ? 0s : std::min(job->limit, kLongestCommitment);
  const auto start = run.started.value_or(view_.now);
  const auto* source =
      run.record.mode == Mode::kExclusive ? find_source(view_.config, run.record.source) : nullptr;
  if (source == nullptr) return std::max(start + limit, view_.now);
  const auto& tag = jobs_.memory.get(run.record.key.job).tag;
  return std::max(start + longest_charged(*find_pool(view_.config, source->pool), *source,
                                          Mode::kExclusive, limit, tag ? tag->keep : 0s),
                  view_.now);
}

void Budgets::commit_runs() {
  std::map<std::string, Money> by_account;
  const auto commit = [&](const Run& run, const Job* job) {
    if (run.record.verdict == Verdict::kSiteFault) return;
    if (run.started) {
      const auto left = latest_end(run, job) - std::max(view_.in.tally->until, *run.started);
      by_account[run.account] += cost_of(run.per_hour, 1, std::max(left, 0s));
    } else if (!run.ended && !run.record.nodes.empty() &&
               fleet_.serving(run.record.nodes.front().node) != nullptr) {
      by_account[run.account] += run.ceiling;
    }
  };
  for (const auto* run : scope_.earlier_runs) commit(*run, nullptr);
  for (const auto& listed : scope_.jobs) {
    if (listed.run != nullptr) commit(*listed.run, listed.job);
  }
  for (const auto& [account, amount] : by_account) committed_.charged[budget_of(account)] += amount;
}

void Budgets::commit_machines() {
  std::map<const WarmSet*, int> staying;
  for (const auto* machine : scope_.machines) {
    if (machine->state == Machine::State::kGone) continue;
    const Pool& pool = view_.pool_of(*machine);
    const Source& source = *find_source(pool, machine->stint.source);
    // Its earlier stints have been counted as spent.
    const Time from = std::max(view_.in.tally->until, machine->stint.from);
    Time until = view_.now;
    for (const auto* job : view_.slurm.jobs_on(machine->node))
      until = std::max(until, latest_end(jobs_.runs.all().at(job->run()), job));
    if (const auto* set = machine->serves() ? warm_set(pool, machine->mode) : nullptr)
      until =
          set->idle && ++staying[set] > set->min_machines ? until + *set->idle : machine->lease_end;
    if (const auto& earmark = machine->earmark) {
      until = std::max(until, earmark->until);
      committed_.charged[budget_of(earmark->account)] +=
          charge_for_holding(view_, holder_of(view_, jobs_.runs, earmark->account, earmark->after),
                             source, 1, std::max(from, earmark->from), earmark->until);
    }
    until = std::max(std::min(until, machine->lease_end), view_.now);
    // One that is still starting is free for now, and will not be for long.
    committed_.paid += cost_of(machine->unbilled ? source.price : machine->stint.price, 1,
                               std::max(until - from, 0s));
  }
}

void Budgets::commit_needs(const Needs& needs) {
  std::set<Purpose> ordered;
  for (const auto* order : scope_.open_orders(fleet_)) ordered.insert(order->purpose);
  for (const auto& need : needs) {
    if (ordered.contains(need.purpose) || !fleet_.claimed_by(need.purpose).empty()) commit(need);
  }
}

// A job runs in one pool only, so its account is committed for its dearest need, and not for all.
Cost Budgets::further_cost(const Need& need) const {
  Cost cost = cost_of_need(need);
  for_each_charge(need, [&](const Job& job, Money amount) {
    const auto pledged = pledged_.find(job.id);
    if (pledged == pledged_.end()) return;
    Money& charged = cost.charged[budget_of(job.account)];
    charged = charged - std::min(amount, pledged->second);
  });
  return cost;
}

void Budgets::commit(const Need& need) {
  committed_ += further_cost(need);
  for_each_charge(need, [&](const Job& job, Money amount) {
    if (has_choices(jobs_.memory.get(job.id)))
      pledged_[job.id] = std::max(pledged_[job.id], amount);
  });
}

Cost Budgets::cost_of_need(const Need& need) const {
  Cost cost{.paid = most_paid(need, view_.now)};
  for_each_charge(
      need, [&](const Job& job, Money amount) { cost.charged[budget_of(job.account)] += amount; });
  if (const auto* job = need.ahead_of) {
    // What its present run can still cost has been committed already.
    const JobMemory& memory = jobs_.memory.get(job->id);
    const auto* run = jobs_.runs.all().find(job->run());
    const auto time =
        resumable_of(memory) == nullptr ? job->limit : work_left_at(memory, run, end_of_run(*job));
    const Partition partition{need.pool, need.mode};
    cost.charged[budget_of(job->account)] =
        dearest(*need.pool, need.sources, [&](const Source& source) {
          const auto limit = std::min(time, longest_served(partition, source));
          return price_on(view_.pricing(*job, memory), partition, source, allocation_of(*job),
                          limit)
              .most;
        });
  }
  if (const auto* window = need.window) {
    const auto holder = holder_of(view_, jobs_.runs, window->accounts.front(), std::nullopt);
    cost.charged[budget_of(window->accounts.front())] =
        dearest(*need.pool, need.sources, [&](const Source& source) {
          return charge_for_holding(view_, holder, source, need.count,
                                    std::max(window->from, view_.now), window->to);
        });
  }
  return cost;
}

// Until Slurm has allocated a job once, we know only the least that it needs.
Cost Budgets::cost_of_pending(const Listed& listed) const {
  const Job& job = *listed.job;
  const Partition& partition = *listed.partition;
  const Pool& pool = *partition.pool;
  const auto tag = tag_of(listed);
  const auto size = listed.memory->size.value_or(least_size(job));
  const auto charge = dearest(pool, tag.sources, [&](const Source& source) {
    return price_on(view_.pricing(job, *listed.memory), partition, source, size,
                    longest_run(listed, source))
        .most;
  });
  Need need{.kind = Need::Kind::kJobs,
            .pool = &pool,
            .mode = partition.mode,
            .count = size.machines,
            .limit = job.limit,
            .keep = tag.keep,
            .sources = tag.sources,
            .jobs = {&job}};
  std::erase_if(need.sources, [&](const auto& name) { return find_source(pool, name) == nullptr; });
  size_need(listed, need.sources, view_.now, need);
  return {{{budget_of(job.account), charge}}, most_paid(need, view_.now)};
}

// The jobs that it would have to be admitted with, and that are not committed yet. If it were
// released with no room for those, it would be held and requeued again at once.
Cost Budgets::cost_of_company(const Listed& listed) const {
  const auto on_its_node = refused_.find({listed.partition->pool, listed.partition->mode});
  Cost cost = on_its_node == refused_.end() ? Cost{} : on_its_node->second;
  std::erase_if(cost.charged,
                [&](const auto& entry) { return entry.first != budget_of(listed.job->account); });
  if (!listed.job->heterogeneous) return cost;
  for (const auto* component : view_.slurm.family(listed.job->family)) {
    const Listed& other =
        *std::ranges::lower_bound(scope_.jobs, component->id, std::less{}, &Listed::id);
    if (&other != &listed && other.state == Job::State::kPending && other.partition &&
        !keeps_its_room(other))
      cost += cost_of_pending(other);
  }
  return cost;
}

BudgetStatus Budgets::status_of(const std::string& account, Money limit) const {
  if (account.empty()) return {"", limit, outlook_.spent.paid, committed_.paid};
  return {account, limit, amount_of(outlook_.spent, account), amount_of(committed_, account)};
}

std::optional<Budgets::Shortfall> Budgets::shortfall(const Cost& cost) const {
  const auto money = [&](Money amount) { return format_money(amount, view_.config.currency); };
  for (const auto& [account, amount] : cost.charged) {
    const auto limit = limit_of(view_, account);
    if (!limit || amount == Money{}) continue;
    const auto budget = status_of(account, *limit);
    if (budget.spent + budget.committed + amount <= *limit) continue;
    if (amount > *limit) {
      return Shortfall{
          account,
          fmt::format("this could cost {}, and the whole monthly budget of {} is only {}",
                      money(amount), describe_budget_owner(account), money(*limit)),
          true};
    }
    return Shortfall{
        account,
        fmt::format(
            "{} has spent {} and committed {} of its monthly budget of {}, and this could cost {}",
            describe_budget_owner(account), money(budget.spent), money(budget.committed),
            money(*limit), money(amount))};
  }
  // What the site pays is not for every user to see.
  const auto& site = view_.config.budget.site;
  if (!site || cost.paid == Money{} || outlook_.spent.paid + committed_.paid + cost.paid <= *site)
    return {};
  return Shortfall{"", "the site's monthly budget for cloud machines has too little left",
                   cost.paid > *site};
}

void Budgets::hold_for(const Job& job, const Shortfall& shortfall) {
  auto& memory = jobs_.memory.edit(job.id);
  const char* until = shortfall.for_good ? "; it can never start as it is, and is released if its "
                                           "time limit is lowered or the budget is raised"
                                         : "; it is released when there is room";
  hold(jobs_, out_, job.id, {.reason = shortfall.text + until, .over_budget = true});
  memory.size = job.nodes.empty() ? memory.size.value_or(least_size(job)) : allocation_of(job);
}

bool Budgets::allows(const Need& need) const {
  return !view_.config.budget.any() || (outlook_.committed && !shortfall(further_cost(need)));
}

std::optional<Wait> Budgets::admit(const Need& need) {
  if (!view_.config.budget.any()) return std::nullopt;
  if (!outlook_.committed) return Wait{Wait::Kind::kTally};
  const auto cost = further_cost(need);
  const auto lack = shortfall(cost);
  if (!lack) {
    commit(need);
    return std::nullopt;
  }
  // The sums may have counted an order twice since the last sweep, so the next one judges.
  if (!scope_.sweep) return sourcing_.searches.at(need.purpose).wait;
  alert_over_budget(out_, need.purpose, lack->account, lack->text);
  if (need.for_jobs() && need.mode != Mode::kExclusive) refused_[{need.pool, need.mode}] = cost;
  // A hold would end a job that Slurm cannot requeue, so that one waits where it is.
  // Of several on one warm node, the least urgent goes first, and the others may then fit.
  for (auto job = need.jobs.rbegin(); job != need.jobs.rend(); ++job) {
    if (!(*job)->requeueable ||
        (!lack->account.empty() && budget_of((*job)->account) != lack->account))
      continue;
    hold_for(**job, *lack);
    break;
  }
  return Wait{.kind = Wait::Kind::kBudget, .name = lack->account, .for_good = lack->for_good};
}

void Budgets::note_ordered(const Need& need) {
  if (outlook_.committed) *outlook_.committed += cost_of_need(need);
}

// Otherwise they would go on taking over machines that are already there.
void Budgets::hold_pending_jobs() {
  for (const auto& listed : scope_.jobs) {
    if (listed.state != Job::State::kPending) continue;
    const Job& job = *listed.job;
    // The site's own nodes may yet take a job that lists them.
    if (!job.runnable || !listed.partition || listed.has_other_partitions || listed.memory->hold)
      continue;
    if (pledged_.contains(job.id)) continue;
    if (job.interactive && view_.now < job.submit + kTimeToAllocate) continue;
    if (!limit_of(view_, budget_of(job.account)) ||
        has_open_window(view_, fleet_, job, *listed.partition->pool))
      continue;
    const auto lack = shortfall({cost_of_pending(listed).charged});
    if (!lack) continue;
    alert_over_budget(out_, job_purpose(job.id), lack->account, lack->text);
    hold_for(job, *lack);
  }
}

void Budgets::release_held_jobs() {
  // Those released earlier keep their room, so that no more are let go than fit.
  for (const bool held : {false, true}) {
    for (const auto& listed : scope_.jobs) {
      if (listed.state != Job::State::kPending || listed.memory == nullptr) continue;
      const JobMemory& memory = *listed.memory;
      const bool ours = memory.size && memory.hold && memory.hold->over_budget && memory.hold->seen;
      if (held ? !ours : !keeps_its_room(listed)) continue;
      // One that was moved to another partition is no longer ours to hold.
      if (listed.partition && view_.config.budget.any()) {
        const auto cost = cost_of_pending(listed);
        if (held && shortfall(cost_of_company(listed) += cost)) continue;
        committed_ += cost;
      }
      if (held) out_.act(UpdateJob{listed.id, Change::kRelease});
    }
  }
}

void Budgets::show_budgets() {
  const auto& budget = view_.config.budget;
  std::set<std::string> accounts;
  for (const auto* some : {&budget.accounts, &std::as_const(outlook_.spent.charged),
                           &std::as_const(committed_.charged)}) {
    for (const auto& [account, amount] : *some) accounts.insert(account);
  }
  // Whoever has a job that a budget could hold may want to see that budget.
  for (const auto& listed : scope_.jobs) {
    if (listed.partition && listed.state != Job::State::kEnded)
      accounts.insert(budget_of(listed.job->account));
  }
  if (budget.site) out_.plan.budgets.push_back(status_of("", *budget.site));
  for (const auto& account : accounts) {
    if (const auto limit = limit_of(view_, account))
      out_.plan.budgets.push_back(status_of(account, *limit));
  }
}

void Budgets::review_pending_jobs() {
  if (outlook_.committed) {
    show_budgets();
    hold_pending_jobs();
  }
  if (outlook_.committed || !view_.config.budget.any()) release_held_jobs();
}

}  // namespace capacity::reconciling
