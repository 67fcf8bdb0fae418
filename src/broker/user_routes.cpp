#include <algorithm>

#include "broker/routes.h"
#include "capacity/amend.h"
#include "capacity/pool.h"
#include "capacity/text.h"
#include "capacity/views.h"
#include "common/clock.h"

namespace capacity {
namespace {

void narrow_to_pool(Status& status, const Pool& pool) {
  const auto other = [&](const auto& row) { return row.pool != pool.name; };
  std::erase_if(status.pools, [&](const PoolStatus& row) { return row.name != pool.name; });
  std::erase_if(status.orders,
                [&](const OrderStatus& row) { return find_source(pool, row.source) == nullptr; });
  std::erase_if(status.sources, other);
  std::erase_if(status.machines, other);
  std::erase_if(status.windows, other);
}

// Admins see all. Others see the accounts that they coordinate or have a job in.
bool may_see_budget(const Broker& broker, const Viewer& viewer, const std::string& account) {
  if (viewer.admin || contains(viewer.coordinates, account)) return true;
  return !account.empty() && broker.inputs.cluster != nullptr &&
         std::ranges::any_of(broker.inputs.cluster->jobs, [&](const auto& entry) {
           return entry.second.uid == viewer.uid && entry.second.account == account;
         });
}

// An array's or heterogeneous job's own id stands for the member that has most to explain.
const Job* find_job(const Cluster& cluster, const std::string& label) {
  constexpr std::array kInterest{2, 3, 1, 0};  // in the order of Job::State
  const auto family = parse_count(std::string_view(label).substr(0, label.find('_')));
  const bool is_task = label.find('_') != std::string::npos;
  const Job* best = nullptr;
  for (const auto& [id, job] : cluster.jobs) {
    if (job.label == label) return &job;
    const bool pending_tasks = job.label.ends_with(']');
    const bool member = job.family.value == family && (!is_task || pending_tasks);
    if (!member && (is_task || id.value != family)) continue;
    if (best == nullptr || kInterest.at(static_cast<std::size_t>(job.state)) >
                               kInterest.at(static_cast<std::size_t>(best->state))) {
      best = &job;
    }
  }
  return best;
}

Answer answer_why(const Broker& broker, const Viewer& viewer, const std::string& label) {
  if (broker.inputs.cluster == nullptr) return {503, broker.slurm_problem};
  const auto* job = find_job(*broker.inputs.cluster, label);
  const auto stored = broker.ledger->latest_run(job != nullptr ? job->label : label);
  if (!stored) return {500, stored.error()};
  const Run* run = *stored ? &**stored : nullptr;
  const bool visible = job != nullptr ? viewer.may_see(job->uid, job->account)
                                      : run != nullptr && viewer.may_see(run->uid, run->account);
  if (!visible) {
    return {404, fmt::format(
                     "no job {} that you may see has asked for capacity; check the id with squeue",
                     one_line(label, 40))};
  }
  return reply(explain(broker.config, broker.state, job, run, wall_clock()));
}

}  // namespace

Refusal handle(Broker& broker, const api::GetStatus& request, Waiter& waiter) {
  waiter.needs_commit = false;
  waiter.answer = [&broker, request, viewer = viewer_of(broker, waiter)](bool) -> Answer {
    const auto now = wall_clock();
    auto status = status_of(broker.config, broker.state, broker.windows(now), viewer, now);
    for (const auto* problem : {&broker.config_problem, &broker.slurm_problem,
                                &broker.ledger_problem, &broker.budget_problem}) {
      if (!problem->empty()) status.problems.push_back(*problem);
    }
    if (viewer.admin) std::ranges::copy(broker.slurm_refusals, std::back_inserter(status.problems));
    for (const auto& budget : broker.budgets) {
      if (may_see_budget(broker, viewer, budget.account)) status.budgets.push_back(budget);
    }
    if (request.pool.empty()) return reply(status);
    const auto* pool = find_pool(broker.config, request.pool);
    if (pool == nullptr) {
      return {404, fmt::format("there is no pool '{}'; leave it out to list them",
                               one_line(request.pool, 40))};
    }
    narrow_to_pool(status, *pool);
    return reply(status);
  };
  return std::nullopt;
}

Refusal handle(Broker& broker, const api::Why& request, Waiter& waiter) {
  waiter.needs_commit = false;
  waiter.answer = [&broker, request, viewer = viewer_of(broker, waiter)](bool) {
    return answer_why(broker, viewer, request.job);
  };
  return std::nullopt;
}

Refusal handle(Broker& broker, const api::GetBooks& request, Waiter& waiter) {
  waiter.answer = [&broker, request, viewer = viewer_of(broker, waiter)](bool) -> Answer {
    const auto runs = broker.ledger->runs_between(request.from, request.to);
    auto stints = broker.ledger->stints_between(request.from, request.to);
    if (!runs || !stints) return {500, runs ? stints.error() : runs.error()};
    return reply(books_for(viewer, *runs, std::move(*stints)));
  };
  return std::nullopt;
}

Refusal handle(Broker& broker, const api::Release& request, Waiter& waiter) {
  const auto self = viewer_of(broker, waiter).user;
  const auto user = request.user.empty() ? self : request.user;
  if (user != self) {
    if (auto refusal = unless_admin(broker, waiter, "release another user's machines"))
      return refusal;
  }
  const int released = release_kept(broker.state, user, request.job, wall_clock());
  answer_with(waiter, released == 0 ? fmt::format("No machine is kept for {}.", one_line(user, 40))
                                    : fmt::format("Stopped keeping {} for {}.",
                                                  counted(released, "machine"), user));
  return std::nullopt;
}

Refusal handle(Broker& broker, const api::GetLog& request, Waiter& waiter) {
  waiter.needs_commit = false;
  waiter.answer = [&broker, request](bool) {
    const auto changes = broker.ledger->cloud_changes_since(request.from);
    return changes ? reply(*changes) : Answer{500, changes.error()};
  };
  return unless_admin(broker, waiter, "read the log");
}

}  // namespace capacity
