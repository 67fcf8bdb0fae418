#include <algorithm>

#include "api/bulletin.h"
#include "broker/routes.h"
#include "capacity/pool.h"
#include "capacity/text.h"
#include "ledger/history.h"
#include "model/amend.h"
#include "model/charges.h"
#include "views/budgets.h"
#include "views/explain.h"
#include "views/status.h"

namespace capacity {
namespace {

// An sbill of release 0.1 does not ask for pages, and gets no more rows than this.
constexpr std::size_t kMostRowsUnpaged = 100'000;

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
      const auto* set = warm_set(pool, mode);
      if (set != nullptr && set->removed) continue;
      if (!cluster.nodes.contains(node_name(pool, mode, 1))) {
        status.problems.push_back(
            fmt::format("Slurm does not have partition {} of pool {} yet, so it gets no jobs; "
                        "`scapacity setup` adds it",
                        partition_name(pool, mode), pool.name));
      } else if (!cluster.nodes.contains(last)) {
        status.problems.push_back(
            fmt::format("Slurm does not show the nodes up to {}; `scapacity setup` adds them, and "
                        "the settings that show them",
                        last));
      }
    }
  }
}

// Until the month has been added up, an account with no row may have spent anything.
bool knows_spending(const Broker& broker) {
  return !broker.config().budget.any() ||
         (broker.state.outlook.committed && broker.has_seen_slurm_after(0));
}

Answer answer_why(const Broker& broker, const Reading& slurm, const Viewer& viewer,
                  const std::string& label) {
  const auto* job = find_job(broker.state, slurm, label);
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
  const auto now = broker.host.clock.now();
  auto why = explain(broker.config(), broker.state, slurm.cluster().setup, job, run, now);
  if (job != nullptr && job->label != label && parse_count(label) == job->family.value)
    why.text.insert(0,
                    sum_up_family(broker.config(), broker.state, slurm, job->family, now) + '\n');
  return reply(why);
}

// Asks Slurm about this one job, so that an answer never contradicts what squeue has just shown.
void check_if_current(Broker& broker, const Job& job, Instant deadline,
                      const std::shared_ptr<bool>& is_current) {
  const auto gist = [](const Job& of) {
    return std::tie(of.state, of.slurm_state, of.slurm_reason, of.held, of.restarts, of.limit,
                    of.partition, of.nodes);
  };
  broker.host.threads.run("slurm questions", [=, &broker, host = broker.host]() -> Task {
    const auto now = host.clock.instant() < deadline ? host.slurm.look_up(job.id) : std::nullopt;
    return [&broker, is_current, is_same = now && gist(*now) == gist(job)] {
      *is_current = is_same;
      if (!is_same) broker.expect_new_reading();
    };
  });
}

Answer read_books(const std::string& ledger, const std::string& cluster, const Viewer& viewer,
                  const api::GetBooks& request) {
  Books books{.next = request.page.value_or(Bookmark{})};
  do {
    auto page = history::read_page(ledger, viewer, {request.from, request.to}, *books.next);
    if (!page) return {500, page.error()};
    add_page(books, std::move(*page));
    if (!request.page && books.runs.size() + books.stints.size() > kMostRowsUnpaged)
      return {413, "the period has too many jobs for this sbill; use the broker's own release"};
  } while (!request.page && books.next);
  books.cluster = cluster;
  return reply(books);
}

// A user who cannot be looked up goes by number. None while the answer is on its way.
std::optional<std::string> name_of(Broker& broker, Uid uid, bool last) {
  const auto* name = broker.user_names.get(uid);
  if (name == nullptr && !last) return std::nullopt;
  return name != nullptr && *name ? **name : std::to_string(uid.value);
}

}  // namespace

Refusal handle(Broker& broker, const api::GetStatus& request, Waiter& waiter) {
  waiter.needs_commit = false;
  waiter.is_question = true;
  waiter.answer = [&broker, request, call = waiter.call,
                   viewer = viewer_of(broker, waiter)](bool) -> Answer {
    const auto* pool = find_pool(broker.config(), request.pool);
    if (pool == nullptr && !request.pool.empty()) return no_such_pool(request.pool);
    auto status =
        status_of(broker.config(), broker.state, broker.windows(), viewer, broker.host.clock.now());
    status.version = CAPACITY_VERSION;
    std::ranges::copy(broker.problems(), std::back_inserter(status.problems));
    if (const auto* slurm = broker.seen())
      note_unknown_pools(broker.config(), slurm->cluster(), status);
    if (viewer.admin)
      std::ranges::copy(broker.slurm.refusals(), std::back_inserter(status.problems));
    if (knows_spending(broker)) {
      status.budgets = budgets_of_viewer(broker.config(), broker.budgets(),
                                         broker.slurm.reading().cluster(), viewer)
                           .rows;
    }
    if (pool != nullptr) narrow_to_pool(status, *pool);
    return hand_on(broker, "replies", call, [status = std::move(status)] { return reply(status); });
  };
  return std::nullopt;
}

Refusal handle(Broker& broker, const api::GetBudgets& request, Waiter& waiter) {
  waiter.needs_commit = false;
  waiter.is_question = true;
  waiter.answer = [&broker, account = lower(request.account),
                   viewer = viewer_of(broker, waiter)](bool last) -> std::optional<Answer> {
    if (!knows_spending(broker)) {
      if (!last && !broker.is_slurm_down()) return std::nullopt;
      return Answer{503, "this month's spending has not been added up; see `scapacity status`"};
    }
    const Config& config = broker.config();
    const Cluster& cluster = broker.slurm.reading().cluster();
    const auto view = account.empty()
                          ? budgets_of_viewer(config, broker.budgets(), cluster, viewer)
                          : budget_of_account(config, broker.budgets(), cluster, viewer, account);
    if (!view) return Answer{403, view.error()};
    return reply(api::BudgetsReply{view->rows, view->notes, config.currency});
  };
  return std::nullopt;
}

Refusal handle(Broker& broker, const api::Why& request, Waiter& waiter) {
  waiter.needs_commit = false;
  waiter.is_question = true;
  // A job that is new, or has just changed, is explained after the next reading that is due anyway.
  const auto is_current = std::make_shared<bool>(false);
  if (const auto* job = find_job(broker.state, broker.slurm.reading(), request.job)) {
    check_if_current(broker, *job, waiter.deadline, is_current);
  } else {
    broker.expect_new_reading();
  }
  waiter.answer = [&broker, request, is_current, before = waiter.readings_before,
                   viewer = viewer_of(broker, waiter)](bool last) -> std::optional<Answer> {
    if (broker.is_slurm_down()) return Answer{503, broker.slurm.problem()};
    if (!*is_current && !broker.has_seen_slurm_after(before) && !last) return std::nullopt;
    return answer_why(broker, broker.slurm.reading(), viewer, request.job);
  };
  return std::nullopt;
}

Refusal handle(Broker& broker, const api::GetBooks& request, Waiter& waiter) {
  // sacct may list a job that has started since the last reading, and sbill needs its run.
  const bool is_first = request.page.value_or(Bookmark{}).part == 0;
  if (is_first) broker.expect_new_reading();
  waiter.answer = [&broker, request, before = is_first ? waiter.readings_before : 0,
                   call = waiter.call,
                   viewer = viewer_of(broker, waiter)](bool last) -> std::optional<Answer> {
    if (!broker.has_seen_slurm_after(before) && !broker.is_slurm_down() && !last)
      return std::nullopt;
    return hand_on(broker, "history", call,
                   [=, ledger = broker.config().broker.ledger, cluster = broker.cluster_name()] {
                     return read_books(ledger, cluster, viewer, request);
                   });
  };
  return std::nullopt;
}

Refusal handle(Broker& broker, const api::Release& request, Waiter& waiter) {
  amend(broker, waiter,
        [&broker, request, self = waiter.call.caller,
         refusal = unless_admin(broker, waiter, "release another user's machines")](
            bool last) -> std::optional<Answer> {
          const auto name = request.user.empty() ? name_of(broker, self, last) : request.user;
          const std::optional<Uid> own = self;
          const auto* uid = request.user.empty() ? &own : broker.users.get(request.user);
          if (!name || (uid == nullptr && !last)) return std::nullopt;
          if (refusal && (uid == nullptr || *uid != self)) return refusal;
          if (uid == nullptr || !*uid)
            return Answer{404,
                          fmt::format("cannot find the user '{}'; check the name, or give the uid",
                                      one_line(*name, 40))};
          const int released = release_kept(broker.state.fleet, broker.state.jobs.runs, **uid,
                                            request.job, broker.host.clock.now());
          return Answer{
              200,
              released == 0
                  ? fmt::format("No machine is kept for {}{}.", *name,
                                request.job.empty()
                                    ? ""
                                    : " after that job; an admin can name its owner with --user")
                  : fmt::format("Stopped keeping {} for {}.", counted(released, "machine"), *name)};
        });
  return std::nullopt;
}

Refusal handle(Broker& broker, const api::GetLog& request, Waiter& waiter) {
  waiter.needs_commit = false;
  waiter.answer = [&broker, request, call = waiter.call](bool) {
    return hand_on(broker, "history", call, [request, ledger = broker.config().broker.ledger] {
      const auto changes = history::cloud_changes_since(ledger, request.from);
      return changes ? reply(*changes) : Answer{500, changes.error()};
    });
  };
  return unless_admin(broker, waiter, "read the log");
}

Refusal handle(Broker& broker, const api::SetPause& request, Waiter& waiter) {
  if (auto refusal = unless_admin(broker, waiter, "pause or resume orders")) return refusal;
  if (!request.pool.empty() && find_pool(broker.config(), request.pool) == nullptr)
    return no_such_pool(request.pool);
  // A long reason is cut and not refused, since nothing may stand in the way of a pause.
  const auto given = trim(request.reason);
  const auto reason =
      one_line(given, kLongestPauseReason - (given.size() > kLongestPauseReason ? 3 : 0));
  // A slow directory must not delay a stop to spending, so the name gets only a moment.
  const auto patience = broker.host.clock.instant() + 500ms;
  amend(broker, waiter,
        [&broker, request, reason, patience,
         uid = waiter.call.caller](bool) -> std::optional<Answer> {
          const auto user = name_of(broker, uid, broker.host.clock.instant() >= patience);
          if (!user) return std::nullopt;
          const auto now = broker.host.clock.now();
          const auto what = request.pool.empty() ? "every pool" : "pool " + request.pool;
          broker.record(
              {.time = now,
               .topic = "pause",
               .text = fmt::format("{} {} {}{}{}", *user, request.paused ? "paused" : "resumed",
                                   what, reason.empty() ? "" : ": ", reason)});
          if (!request.paused) {
            resume_orders(broker.config(), broker.state.paused, request.pool);
            broker.update_bulletin();
            return Answer{200, fmt::format("Resumed {}.", what)};
          }
          pause_orders(broker.state.paused, request.pool,
                       {*user, now, request.cancel_orders, reason});
          broker.update_bulletin();
          return Answer{
              200,
              fmt::format("Paused {}: nothing more is ordered, and running jobs go on. {}", what,
                          request.cancel_orders
                              ? "Orders that wait are cancelled."
                              : "Orders that wait keep their place, and may deliver.")};
        });
  return std::nullopt;
}

}  // namespace capacity
