#include <algorithm>

#include "broker/routes.h"
#include "capacity/pool.h"
#include "capacity/text.h"
#include "model/amend.h"
#include "system/clock.h"
#include "views/views.h"

namespace capacity {
namespace {

Answer no_such_pool(const std::string& name) {
  return {404,
          fmt::format("there is no pool '{}'; `scapacity status` lists them", one_line(name, 40))};
}

void narrow_to_pool(Status& status, const Pool& pool) {
  const auto other = [&](const auto& row) { return row.pool != pool.name; };
  std::erase_if(status.pools, [&](const PoolStatus& row) { return row.name != pool.name; });
  std::erase_if(status.orders,
                [&](const OrderStatus& row) { return find_source(pool, row.source) == nullptr; });
  std::erase_if(status.sources, other);
  std::erase_if(status.machines, other);
  std::erase_if(status.windows, other);
}

void note_unknown_pools(const Config& config, const Cluster& cluster, Status& status) {
  for (const auto& pool : config.pools) {
    for (const auto mode : modes_of(pool)) {
      const auto last = node_name(pool, mode, node_count(pool, mode));
      if (!cluster.nodes.contains(node_name(pool, mode, 1))) {
        status.problems.push_back(
            fmt::format("Slurm does not have partition {} of pool {} yet, so it gets no jobs; "
                        "`scapacity setup` adds it",
                        partition_name(pool, mode), pool.name));
      } else if (!cluster.nodes.contains(last)) {
        status.problems.push_back(fmt::format(
            "Slurm does not have the nodes up to {} yet; `scapacity setup` adds them", last));
      }
    }
  }
}

// Admins see all. Others see the accounts that they coordinate or have a job in.
bool may_see_budget(const Broker& broker, const Viewer& viewer, const std::string& account) {
  if (viewer.admin || contains(viewer.coordinates, account)) return true;
  return !account.empty() && broker.inputs.cluster != nullptr &&
         std::ranges::any_of(broker.inputs.cluster->jobs, [&](const auto& entry) {
           return entry.second.uid == viewer.uid &&
                  budget_name(broker.config, *broker.inputs.cluster, entry.second.account) ==
                      account;
         });
}

// An array's or heterogeneous job's own id stands for the member that has most to explain.
const Job* find_job(const State& state, const Cluster& cluster, const std::string& label) {
  const auto interest = [&](const Job& job) {
    constexpr std::array kByState{2, 3, 1, 0};  // in the order of Job::State
    return std::pair(kByState.at(static_cast<std::size_t>(job.state)),
                     !job.heterogeneous || wait_reason(state, job) != kForSiblings);
  };
  const auto family = parse_count(std::string_view(label).substr(0, label.find('_')));
  const bool is_task = label.find('_') != std::string::npos;
  const Job* best = nullptr;
  for (const auto& [id, job] : cluster.jobs) {
    if (job.label == label) return &job;
    const bool pending_tasks = job.label.ends_with(']');
    const bool member = job.family.value == family && (!is_task || pending_tasks);
    if (!member && (is_task || id.value != family)) continue;
    if (best == nullptr || interest(job) > interest(*best)) best = &job;
  }
  return best;
}

Answer answer_why(const Broker& broker, const Viewer& viewer, const std::string& label) {
  if (broker.inputs.cluster == nullptr) return {503, broker.slurm_problem};
  const auto* job = find_job(broker.state, *broker.inputs.cluster, label);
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
  auto why = explain(broker.config, broker.state, job, run, wall_clock());
  if (job != nullptr && job->label != label && parse_count(label) == job->family.value) {
    why.text.insert(0, sum_up_family(broker.config, broker.state, *broker.inputs.cluster,
                                     job->family, wall_clock()) +
                           '\n');
  }
  return reply(why);
}

Answer read_books(const std::string& path, const Viewer& viewer, const api::GetBooks& period) {
  const auto ledger = Ledger::snapshot(path);
  if (!ledger) return {500, ledger.error()};
  const auto runs = (*ledger)->runs_between(period.from, period.to);
  auto stints = (*ledger)->stints_between(period.from, period.to);
  if (!runs || !stints) return {500, runs ? stints.error() : runs.error()};
  return reply(books_for(viewer, *runs, std::move(*stints)));
}

}  // namespace

Refusal handle(Broker& broker, const api::GetStatus& request, Waiter& waiter) {
  waiter.needs_commit = false;
  waiter.is_question = true;
  waiter.answer = [&broker, request, viewer = viewer_of(broker, waiter)](bool) -> Answer {
    const auto now = wall_clock();
    auto status = status_of(broker.config, broker.state, broker.windows(now), viewer, now);
    status.version = CAPACITY_VERSION;
    for (const auto* problem : {&broker.config_problem, &broker.slurm_problem,
                                &broker.ledger_problem, &broker.budget_problem}) {
      if (!problem->empty()) status.problems.push_back(*problem);
    }
    if (const auto* cluster = broker.inputs.cluster)
      note_unknown_pools(broker.config, *cluster, status);
    if (viewer.admin)
      std::ranges::copy(broker.slurm.refusals(), std::back_inserter(status.problems));
    for (const auto& budget : broker.budgets) {
      if (may_see_budget(broker, viewer, budget.account)) status.budgets.push_back(budget);
    }
    if (request.pool.empty()) return reply(status);
    const auto* pool = find_pool(broker.config, request.pool);
    if (pool == nullptr) return no_such_pool(request.pool);
    narrow_to_pool(status, *pool);
    return reply(status);
  };
  return std::nullopt;
}

Refusal handle(Broker& broker, const api::Why& request, Waiter& waiter) {
  waiter.needs_commit = false;
  waiter.needs_slurm = waiter.is_question = true;
  waiter.answer = [&broker, request, viewer = viewer_of(broker, waiter)](bool) {
    return answer_why(broker, viewer, request.job);
  };
  return std::nullopt;
}

Refusal handle(Broker& broker, const api::GetBooks& request, Waiter& waiter) {
  waiter.answer = [&broker, request, call = waiter.call, viewer = viewer_of(broker, waiter)](bool) {
    broker.historian.post([=, ledger = broker.config.broker.ledger] {
      const auto answer = read_books(ledger, viewer, request);
      call.answer(answer.status, answer.body);
    });
    return Answer{Answer::kHandedOn};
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

Refusal handle(Broker& broker, const api::SetPause& request, Waiter& waiter) {
  if (auto refusal = unless_admin(broker, waiter, "pause or resume orders")) return refusal;
  if (!request.pool.empty() && find_pool(broker.config, request.pool) == nullptr) {
    return no_such_pool(request.pool);
  }
  const auto user = viewer_of(broker, waiter).user;
  const auto what = request.pool.empty() ? "every pool" : "pool " + request.pool;
  if (request.paused) {
    pause_orders(broker.state, request.pool, {user, wall_clock(), request.cancel_orders});
    answer_with(
        waiter,
        fmt::format("Paused {}: nothing more is ordered, and running jobs go on. {}", what,
                    request.cancel_orders ? "Orders that wait are cancelled."
                                          : "Orders that wait keep their place, and may deliver."));
  } else {
    resume_orders(broker.config, broker.state, request.pool);
    answer_with(waiter, fmt::format("Resumed {}.", what));
  }
  broker.events.push_back(
      {.time = wall_clock(),
       .topic = "pause",
       .text = fmt::format("{} {} {}", user, request.paused ? "paused" : "resumed", what)});
  return std::nullopt;
}

}  // namespace capacity
