#include "reconcile/choose/bidding.h"

#include <algorithm>

#include "capacity/cloud_names.h"
#include "capacity/text.h"
#include "model/charges.h"
#include "model/choosing.h"
#include "reconcile/admit/limits.h"
#include "reconcile/admit/moves.h"
#include "reconcile/admit/vetting.h"
#include "reconcile/supply/budget.h"

namespace capacity::reconciling {

using Seat = Seats::Kind;

Bidding::Bidding(const View& view, const Scope& scope, const Sourcing& sourcing,
                 const Outlook& outlook, Fleet& fleet, const Jobs& jobs, Effects& out)
    : view_(view),
      scope_(scope),
      sourcing_(sourcing),
      outlook_(outlook),
      fleet_(fleet),
      jobs_(jobs),
      out_(out) {
  const auto hand_over = [&](const Order& order, const Purpose& from) {
    auto purpose = purpose_in(from, order.pool);
    if (order.purpose == from && purpose != from)
      fleet.update(order, [&](Order& next) { next.purpose = purpose; });
    if (purpose.kind == Purpose::Kind::kBid) ordered_.insert(purpose);
    return purpose;
  };
  for (const auto* order : scope.open_orders(fleet)) {
    if (order->purpose.job != JobId{} && !order->orphaned)
      hand_over(*order, Purpose(order->purpose));
  }
  for (const auto* machine : scope.machines) {
    if (!machine->claim || machine->claim->job == JobId{}) continue;
    const auto purpose = hand_over(fleet.order_of(*machine), *machine->claim);
    if (purpose != machine->claim)
      fleet.update(*machine, [&](Machine& next) { next.claim = purpose; });
  }
}

// What a job has in a pool is its own need's while it waits there, and its bid's once it leaves.
Purpose Bidding::purpose_in(const Purpose& purpose, const std::string& pool) const {
  const auto* job = view_.slurm.job(purpose.job);
  const JobMemory& memory = jobs_.memory.get(purpose.job);
  if (job == nullptr || !has_choices(memory)) return purpose;
  const auto partition = first_cloud_partition(view_.config, job->partition);
  const bool is_here = partition && partition->pool->name == pool;
  const bool is_leaving =
      job->state == Job::State::kPending
          ? memory.choosing.first_tried || (!memory.choosing.target.empty() && !bursts(memory))
          : is_being_taken_back(*job, memory) && (memory.move->cause == Move::Cause::kOtherPool ||
                                                  memory.move->cause == Move::Cause::kToSite);
  if (!is_here || is_leaving) return bid_purpose(job->id, pool);
  // A warm node takes any free machine, and any orphan.
  const bool has_come = job->state == Job::State::kWaiting && partition->mode == Mode::kExclusive;
  return has_come ? job_purpose(job->id) : purpose;
}

bool Bidding::is_on(const Purpose& bid) const {
  return ordered_.contains(bid) || sourcing_.searches.contains(bid);
}

bool Bidding::has_bid(const Listed& listed) const {
  return std::ranges::any_of(listed.memory->tag->choices, [&](const Choice& choice) {
    return is_on(bid_purpose(listed.id, choice.pool));
  });
}

Seats* Bidding::seats_of(const Choice& choice) {
  const auto* pool = find_pool(view_.config, choice.pool);
  if (pool == nullptr || !contains(modes_of(*pool), choice.mode)) return nullptr;
  const Partition partition{pool, choice.mode};
  return &seats_.try_emplace({pool, choice.mode}, view_, fleet_, sourcing_, jobs_, out_, partition)
              .first->second;
}

// The need that the job would have in that pool, checked as it would be there.
Result<Need> Bidding::bid_for(const Listed& listed, const Choice& choice) {
  const Choosing& choosing = listed.memory->choosing;
  if (choosing.declined.contains(choice.pool))
    return fail("pool {} could not start it when it last had the chance", choice.pool);
  if (const auto* rule = find_burst_rule(view_.config, site_of(*listed.memory));
      bursts(*listed.memory) && !listed.memory->tag->burst->asked && rule != nullptr &&
      !rule->pools.empty() && !contains(rule->pools, choice.pool))
    return fail("its partition no longer bursts to pool {}", choice.pool);
  if (listed.job->asked.gpus > choice.size.gpus)
    return fail("it has more GPUs than it was quoted for; `scapacity update` gives it a new quote");
  Job job = *listed.job;
  job.limit = limit_in_pool(*listed.memory->tag, job.limit);
  job.nodes.clear();
  job.too_wide = false;
  const JobMemory memory{.tag = with_choice(*listed.memory->tag, choice)};
  const Partition partition{find_pool(view_.config, choice.pool), choice.mode};
  const Listed there{.job = &job, .id = job.id, .memory = &memory, .partition = partition};
  const auto pricing = view_.pricing(job, memory);
  if (most_rate_of(pricing, partition, job.limit) > choice.quote.rate) {
    return fail(
        "it has a dearer account or QOS than it was quoted for; `scapacity update` gives it a new "
        "quote");
  }
  auto sources = allowed_sources(there, *memory.tag);
  if (!sources) return tl::unexpected(sources.error());
  Need bid{.kind = Need::Kind::kBid,
           .purpose = bid_purpose(job.id, choice.pool),
           .pool = partition.pool,
           .mode = choice.mode,
           .count = choice.size.machines,
           .keep = choice.mode == Mode::kExclusive ? memory.tag->keep : 0s,
           .sources = std::move(*sources),
           .bidder = listed.job};
  size_need(there, bid.sources, view_.now, bid);
  bid.least = bid.least_limit();
  bid.limit += kTimeToArrive;
  for (const auto& name : bid.sources) {
    const Source& source = view_.source(name);
    const auto price =
        price_on(pricing, partition, source, choice.size, longest_run(there, source));
    bid.charge = std::max(bid.charge, price.most);
  }
  return check_limits(listed, bid, choice).map([&] { return std::move(bid); });
}

Allocation& Bidding::held_by(Uid user, const Pool& pool) {
  const auto [users, is_new] = held_.try_emplace(&pool);
  for (const auto& [id, job] : view_.slurm.cluster().jobs) {
    if (!is_new) break;
    const auto partition =
        job.allocated() ? find_partition(view_.config, job.partition) : std::nullopt;
    if (!partition || partition->pool != &pool || is_being_taken_back(job, jobs_.memory.get(id)))
      continue;
    auto& held = users->second.try_emplace(job.uid, Allocation{0}).first->second;
    held.machines += static_cast<int>(job.nodes.size());
    held.gpus += job.gpus;
  }
  return users->second.try_emplace(user, Allocation{0}).first->second;
}

// Machines must not be bought, or a warm one taken, for a job that would then be stopped.
Result<> Bidding::check_limits(const Listed& listed, const Need& bid, const Choice& choice) {
  const Job& job = *listed.job;
  const auto money = [&](Money amount) { return format_money(amount, view_.config.currency); };
  if (const auto& most = listed.memory->tag->max_cost;
      most && jobs_.spent.get(job.family) + bid.charge > *most)
    return fail("a run in pool {} could take it past its --max-cost", choice.pool);
  const auto& caps = view_.slurm.cluster().setup.user_caps;
  if (const auto cap = caps.find(choice.pool); cap != caps.end()) {
    const Allocation& held = held_by(job.uid, *bid.pool);
    if (held.gpus + choice.size.gpus > cap->second.gpus.value_or(INT64_MAX) ||
        held.machines + choice.size.machines > cap->second.nodes.value_or(INT64_MAX))
      return fail("its user has all that one user may have of pool {}", choice.pool);
  }
  // The budgets judge a bid when it orders, and have counted it from then on.
  if (std::ranges::any_of(listed.memory->tag->choices, [&](const Choice& one) {
        return ordered_.contains(bid_purpose(job.id, one.pool));
      }))
    return {};
  const auto left = left_in_budget(view_, outlook_, job.account);
  const auto committed = listed.run != nullptr ? listed.run->ceiling : Money{};
  if (!left || offered_[job.account] + bid.charge - committed <= *left) return {};
  return fail("it could cost {}, and the monthly budget of its account has too little left",
              money(bid.charge));
}

void Bidding::count_against_limits(const Need& bid, const Choice& choice) {
  if (!ordered_.contains(bid.purpose)) offered_[bid.bidder->account] += bid.charge;
  if (!view_.slurm.cluster().setup.user_caps.contains(choice.pool)) return;
  Allocation& held = held_by(bid.bidder->uid, *bid.pool);
  held.machines += choice.size.machines;
  held.gpus += choice.size.gpus;
}

void Bidding::place(Need bid, const Choice& choice, Race& race) {
  const auto& claimed = fleet_.claimed_by(bid.purpose);
  const auto suits_it = [&](const Machine* machine) { return fits(view_, fleet_, *machine, bid); };
  if (std::ssize(claimed) == bid.count && all_ready(claimed) &&
      std::ranges::all_of(claimed, suits_it))
    race.won = &choice;
  needs_.push_back(std::move(bid));
}

Race Bidding::race(const Listed& listed, const Choice* skipped, bool may_open) {
  Race race;
  for (const auto& choice : listed.memory->tag->choices) {
    const auto purpose = bid_purpose(listed.id, choice.pool);
    const bool has_machines = !fleet_.claimed_by(purpose).empty();
    const bool opens = may_open && !race.hopeful;
    auto* seats = &choice == skipped || !(opens || is_on(purpose)) ? nullptr : seats_of(choice);
    if (seats == nullptr) continue;
    const auto limit = limit_in_pool(*listed.memory->tag, listed.job->limit);
    auto seat = seats->best_for(choice.size, limit);
    auto bid = seat ? bid_for(listed, choice) : fail("pool {} is full", choice.pool);
    if (!bid) {
      if (race.obstacle.empty()) race.obstacle = bid.error();
      continue;
    }
    // A bid keeps its place in the cloud's queue, until a seat is there for the taking.
    if (is_on(purpose) && (seat != Seat::kReady || has_machines)) seat = Seat::kEmpty;
    const Time stalls = has_machines ? Time::max() : stalls_at(sourcing_.searches.get(purpose));
    if (stalls != Time::max()) out_.wake_at(stalls);
    const Seat own = view_.now >= stalls ? Seat::kAwaited : Seat::kComing;
    if (!seats->take(*seat, choice.size, limit, own)) continue;
    count_against_limits(*bid, choice);
    race.runs = true;
    race.hopeful = race.hopeful || (seat == Seat::kEmpty ? own : *seat) != Seat::kAwaited;
    if (seat == Seat::kReady) race.won = &choice;
    if (seat == Seat::kEmpty) place(std::move(*bid), choice, race);
    // The pools after one that has delivered have lost.
    if (race.won != nullptr || has_machines) break;
  }
  return race;
}

void Bidding::keep(const Listed& listed, const Choice& target) {
  Race ignored;
  for (const auto& choice : listed.memory->tag->choices) {
    const bool is_ordered = ordered_.contains(bid_purpose(listed.id, choice.pool));
    auto* seats = &choice == &target || is_ordered ? seats_of(choice) : nullptr;
    if (seats == nullptr) continue;
    const auto limit = limit_in_pool(*listed.memory->tag, listed.job->limit);
    seats->take(
        is_ordered ? Seat::kEmpty : seats->best_for(choice.size, limit).value_or(Seat::kEmpty),
        choice.size, limit, &choice == &target ? Seat::kComing : Seat::kAwaited);
    auto bid = bid_for(listed, choice);
    if (bid) count_against_limits(*bid, choice);
    if (bid && is_ordered) place(std::move(*bid), choice, ignored);
  }
}

const Choice* Bidding::find_cheaper(const Listed& listed, const Choice& present) {
  for (const auto& choice : listed.memory->tag->choices) {
    if (choice.quote.most < present.quote.most && seats_of(choice) != nullptr &&
        bid_for(listed, choice))
      return &choice;
  }
  return nullptr;
}

Race Bidding::find_seat(const Listed& listed, const Choice* skipped, const Choice* held) {
  Race found;
  std::optional<Need> best;
  int best_rank = -1;
  const auto limit = limit_in_pool(*listed.memory->tag, listed.job->limit);
  for (const auto& choice : listed.memory->tag->choices) {
    auto* seats = &choice == skipped ? nullptr : seats_of(choice);
    if (seats == nullptr) continue;
    const auto seat = seats->best_for(choice.size, limit);
    auto bid = seat ? bid_for(listed, choice) : fail("pool {} is full", choice.pool);
    if (const auto* pause = pause_of(view_.paused, choice.pool);
        pause != nullptr && seat != Seat::kReady)
      bid = fail("pool {} is paused{}", choice.pool,
                 pause->reason.empty() ? "" : ": " + pause->reason);
    if (!bid) {
      if (found.obstacle.empty()) found.obstacle = bid.error();
      continue;
    }
    if (!queues_) queues_.emplace(view_, scope_, fleet_, sourcing_);
    const bool is_open =
        seat < Seat::kAwaited || queues_->open_source(*bid->pool, bid->sources, 0s) != nullptr;
    const int rank = &choice == held ? 2 : static_cast<int>(is_open);
    if (rank <= best_rank) continue;
    best_rank = rank;
    best = std::move(*bid);
    found.won = &choice;
  }
  if (!best) return found;
  Seats& seats = *seats_of(*found.won);
  seats.take(*seats.best_for(found.won->size, limit), found.won->size, limit);
  count_against_limits(*best, *found.won);
  return {found.won};
}

}  // namespace capacity::reconciling
