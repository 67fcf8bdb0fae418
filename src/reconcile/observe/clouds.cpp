#include <algorithm>

#include "capacity/text.h"
#include "reconcile/pass.h"

// Takes what a provider reports into the ledger.
namespace capacity::reconciling {
namespace {

using ErrorKind = CloudError::Kind;

// A cloud that only fails now and then keeps getting orders.
constexpr Seconds kPatienceWithErrors = 1min;
// A machine that was starting, and has ended by a look this much later, is taken to have run.
constexpr Seconds kLongestFreeGap = 5min;

std::string in_words(const CloudError& error) {
  auto words = one_line(error.message);
  if (error.kind == ErrorKind::kNoCapacity) return fmt::format("{}: {}", kOutOfStock, words);
  if (error.kind == ErrorKind::kQuota) return fmt::format("{}: {}", kOverQuota, words);
  return words;
}

void fail_order(Pass& pass, Order& order, const CloudError& error) {
  if (order.state >= Order::State::kServing) return;
  rest_source(pass, order, error.kind, in_words(error));
  if (error.kind != ErrorKind::kNoCapacity) {
    pass.alert(error.kind == ErrorKind::kQuota ? "quota" : "source-error", order.source,
               fmt::format("{} refused an order: {}", order.source, in_words(error)));
  }
  // Machines that were delivered and cannot be used cost money, so those tries are counted.
  if (!pass.machines_of(order).empty() && error.kind == ErrorKind::kPermanent) {
    count_failure(pass, order.purpose, order.source, in_words(error));
  }
  withdraw(pass, order, in_words(error));
}

Machine& machine_for(Pass& pass, const Order& order, const CloudMachine& seen) {
  const auto [entry, is_new] = pass.state.machines.try_emplace({order.key.value + "/" + seen.name});
  Machine& machine = entry->second;
  if (!is_new) return machine;
  const auto& source = *find_source(pass.config, order.source);
  const auto started = std::min(seen.started.value_or(pass.now), pass.now);
  machine = {.name = seen.name, .order = order.key, .since = pass.now};
  const auto earliest =
      order.stray() ? pass.state.sources[source.name].booked_until : order.created;
  machine.stint = first_stint(pass.config, source, seen.name, std::max(started, earliest));
  machine.lease_end = machine.stint.from + order.lease;
  if (!seen.billed) {
    machine.stint.price = {};
    machine.unbilled = machine.stint.from;
  }
  if (order.state == Order::State::kReleasing) release(pass, machine, order.reason);
  return machine;
}

void mark_gone(Pass& pass, Machine& machine) {
  const auto& source = *find_source(pass.config, machine.stint.source);
  // If we were away, its backstop has ended it long since.
  const bool expired = source.traits.backstop != Backstop::kNothing && pass.now > machine.lease_end;
  machine.state = Machine::State::kGone;
  book(pass, machine, expired ? machine.lease_end : pass.now);
  // Its place in the zone or the quota is free again.
  if (machine.served()) end_rest(pass, pass.order_of(machine));
}

// Billing began at some time since the last look, so the site's bill errs on the high side.
void start_paying(Pass& pass, Machine& machine, const CloudMachine& seen) {
  const bool up = seen.state == CloudMachine::State::kUp;
  const auto from = std::min(
      std::max(machine.unbilled.value_or(pass.now), seen.started.value_or(Time{})), pass.now);
  const bool ran_unseen = !up && (seen.billed || seen.started) && pass.now - from > kLongestFreeGap;
  const bool billed = seen.billed && (up || seen.state == CloudMachine::State::kEnding);
  machine.unbilled = up && !billed ? std::optional(pass.now) : std::nullopt;
  if (machine.stint.price == Money{} && (billed || ran_unseen)) {
    reprice(pass, machine, find_source(pass.config, machine.stint.source)->price, from);
  }
}

void stop_paying(Pass& pass, Machine& machine) {
  if (machine.stint.price == Money{}) return;
  const auto& source = *find_source(pass.config, machine.stint.source);
  // If we were away, its backstop stopped it at the end of its lease.
  const auto backstop = std::max(machine.lease_end, pass.state.observed[source.name]);
  const auto at =
      source.traits.backstop == Backstop::kNothing ? pass.now : std::min(backstop, pass.now);
  // A boot that has failed must be booked as that before it is closed.
  if (machine.stint.use == Use::kBoot) book(pass, machine, at);
  reprice(pass, machine, {}, at);
}

void update_machine(Pass& pass, Machine& machine, const CloudMachine& seen) {
  if (machine.state == Machine::State::kGone) return;
  if (!seen.addresses.empty()) machine.addresses = seen.addresses;
  if (seen.ends) machine.lease_end = std::min(machine.lease_end, *seen.ends);
  start_paying(pass, machine, seen);
  if (seen.state == CloudMachine::State::kUp) {
    if (!seen.billed) stop_paying(pass, machine);
    return;
  }
  if (seen.state == CloudMachine::State::kPreempted) {
    lose(pass, machine, Verdict::kPreempted, "was preempted by the cloud");
  } else {
    lose(pass, machine, Verdict::kSiteFault,
         pass.now >= machine.lease_end ? "reached the end of its lease" : "was ended in the cloud");
  }
  if (seen.state != CloudMachine::State::kEnding) {
    mark_gone(pass, machine);
  } else if (!seen.billed) {
    stop_paying(pass, machine);
  }
}

void grant(Pass& pass, Order& order, std::set<Purpose>& won) {
  order.state = Order::State::kGranted;
  order.reason.clear();
  order.expected.reset();
  end_rest(pass, order);
  pass.state.sources[order.source].queueing = false;
  const bool wins = won.insert(order.purpose).second;
  pass.record_attempt(order, wins ? "granted" : "granted after another source");
  for (auto* machine : pass.machines_of(order)) {
    machine->since = pass.now;
    if (wins && machine->usable()) machine->claim = order.purpose;
  }
}

void note_queued(Pass& pass, Order& order, const OrderView& view) {
  const auto reason = view.error ? in_words(*view.error) : "";
  if (order.state != Order::State::kQueued || order.reason != reason) {
    pass.record_attempt(order, reason.empty() ? "queued" : "queued, " + reason);
  }
  if (view.error && view.error->kind == ErrorKind::kQuota) {
    pass.alert("quota", order.source,
               fmt::format("an order at {} waits: {}", order.source, reason));
  }
  order.state = Order::State::kQueued;
  pass.state.sources[order.source].queueing = true;
  order.reason = reason;
  order.expected = view.expected;
}

void note_absent(Pass& pass, Order& order, bool asked_gone) {
  for (auto* machine : pass.machines_of(order)) {
    update_machine(pass, *machine, {.state = CloudMachine::State::kGone});
  }
  // Absence counts only once the provider knows the goal: before, it may just have placed it.
  if (asked_gone) {
    order.state = Order::State::kGone;
    pass.log(order.source, order.purpose, fmt::format("order {}: gone", order.key.value));
  } else if (order.state == Order::State::kQueued) {
    withdraw(pass, order, "it vanished from the cloud");
  }
}

Order& order_for(Pass& pass, const Source& source, const OrderView& view) {
  const auto [entry, is_new] = pass.state.orders.try_emplace(view.key);
  if (is_new) {
    entry->second = {.key = view.key,
                     .pool = source.pool,
                     .source = source.name,
                     .zone = view.zone,
                     .count = static_cast<int>(view.machines.size()),
                     .lease = kLongestDuration,
                     .created = pass.now};
    pass.alert("stray", view.key.value,
               fmt::format("{} has order {} with our mark, which the ledger does not list; it is "
                           "released once no job runs on it",
                           source.name, view.key.value));
  }
  return entry->second;
}

void absorb_views(Pass& pass, const Source& source, const CloudReport& report) {
  std::set<OrderKey> asked_gone;
  for (const auto& spec : report.asked) {
    if (spec.goal == OrderSpec::Goal::kGone) asked_gone.insert(spec.key);
  }
  std::set<Purpose> won;
  for (const auto& [id, machine] : pass.state.machines) {
    if (machine.claim) won.insert(*machine.claim);
  }
  for (const auto& view : report.seen->orders) {
    Order& order = order_for(pass, source, view);
    for (const auto& seen : view.machines) {
      update_machine(pass, machine_for(pass, order, seen), seen);
    }
    const bool open = order.open() && !order.stray();
    if (view.phase == OrderView::Phase::kAbsent) {
      note_absent(pass, order, asked_gone.contains(order.key));
    } else if (view.phase == OrderView::Phase::kFailed && !order.stray()) {
      fail_order(pass, order, view.error.value_or(CloudError{ErrorKind::kPermanent, "it failed"}));
    } else if (open && view.phase == OrderView::Phase::kGranted) {
      grant(pass, order, won);
    } else if (open && view.phase == OrderView::Phase::kQueued) {
      note_queued(pass, order, view);
    }
  }
}

// Returns an error that concerns the whole source, if there was one.
const CloudError* absorb_steps(Pass& pass, const CloudReport& report) {
  const CloudError* trouble = nullptr;
  for (const auto& step : report.steps) {
    const auto known = pass.state.orders.find(step.key);
    if (known == pass.state.orders.end()) continue;
    Order& order = known->second;
    order.progress = step.progress;
    if (order.state == Order::State::kIntended) order.state = Order::State::kPlaced;
    if (!step.change.empty()) {
      pass.plan.events.push_back(
          {pass.now, Event::Kind::kCloudChange, order.source, order.purpose.value, step.change});
    }
    if (!step.error) continue;
    const auto kind = step.error->kind;
    const bool refused = kind == ErrorKind::kNoCapacity || kind == ErrorKind::kQuota ||
                         kind == ErrorKind::kPermanent;
    if (refused && order.open()) {
      fail_order(pass, order, *step.error);
    } else {
      trouble = &*step.error;
    }
  }
  return trouble;
}

void note_health(Pass& pass, const std::string& source, const CloudError* error) {
  auto& health = pass.state.sources[source];
  if (error == nullptr) {
    health.error.clear();
    health.disabled.reset();
    return;
  }
  if (health.error.empty()) pass.log(source, {}, one_line(error->message));
  health.error = one_line(error->message);
  if (error->kind == ErrorKind::kThrottled) return;
  if (!health.disabled) {
    health.disabled = pass.now + (error->kind == ErrorKind::kUnknown ? kPatienceWithErrors : 0s);
  }
  if (*health.disabled <= pass.now) {
    pass.alert("source-error", source, fmt::format("{} is failing: {}", source, health.error));
  }
}

// An order that the cloud has taken keeps its place, since withdrawing it may be refused too.
void note_rights(Pass& pass, const std::string& source, const std::vector<std::string>& lacks) {
  auto& problem = pass.state.sources[source].cannot_release;
  if (lacks.empty()) return problem.clear();
  problem = fmt::format(
      "its credentials lack {}, so it could not give machines back; grant what `scapacity policy` "
      "prints, and reload the broker",
      one_line(join(lacks, ", ")));
  pass.alert("source-error", source,
             fmt::format("nothing is ordered from {}: {}", source, problem));
  for (auto& [key, order] : pass.state.orders) {
    if (order.source == source && order.state == Order::State::kIntended && !order.stray())
      withdraw(pass, order, problem);
  }
}

}  // namespace

void absorb(Pass& pass, const CloudReport& report) {
  const auto* source = find_source(pass.config, report.source);
  if (source == nullptr) return;
  if (report.lacks) note_rights(pass, source->name, *report.lacks);
  if (!report.seen) {
    note_health(pass, source->name, &report.seen.error());
    return;
  }
  absorb_views(pass, *source, report);
  note_health(pass, source->name, absorb_steps(pass, report));
  pass.state.sources[source->name].size = report.seen->size;
  if (report.seen->unused) book_unused(pass, *source, *report.seen->unused);
  pass.state.observed[source->name] = pass.now;
}

}  // namespace capacity::reconciling
