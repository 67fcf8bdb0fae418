#include <algorithm>

#include "reconcile/pass.h"

// Gives every second of every machine to exactly one use.
namespace capacity::reconciling {
namespace {

Use use_of(const Machine& machine, bool earmarked) {
  if (machine.state == Machine::State::kServing) {
    if (machine.mode == Mode::kExclusive) return Use::kJob;
    return machine.mode == Mode::kSemiStatic ? Use::kShared : Use::kLocked;
  }
  if (machine.faulty) return Use::kFault;
  if (machine.lost) return Use::kLost;
  if (machine.state == Machine::State::kBooting) return Use::kBoot;
  if (earmarked) return machine.earmark->window.empty() ? Use::kKept : Use::kWindow;
  if (machine.served() || machine.earmark) return Use::kIdle;
  if (machine.usable()) return Use::kBoot;
  return machine.stint.use == Use::kBoot || machine.stint.use == Use::kLostRace ? Use::kLostRace
                                                                                : Use::kIdle;
}

void close_stint(Pass& pass, Stint stint, Time at) {
  // Even an empty one is kept while it names a node: it shows that a short job did start.
  if (at == stint.from && stint.node.empty()) return;
  stint.to = at;
  pass.plan.closed_stints.push_back(std::move(stint));
}

}  // namespace

Stint first_stint(const Config& config, const Source& source, std::string machine, Time from) {
  const auto& pool = *find_pool(config, source.pool);
  return {.machine = std::move(machine),
          .pool = pool.name,
          .source = source.name,
          .cloud = source.cloud,
          .gpus = pool.gpus,
          .price = source.price,
          .rate = rate_of(pool, source),
          .from = from};
}

void book(Pass& pass, Machine& machine, Time at) {
  Stint& open = machine.stint;
  if (open.to) return;
  at = std::max(at, open.from);
  if (machine.state == Machine::State::kGone) {
    close_stint(pass, open, at);
    open.to = at;
    return;
  }
  const bool serving = machine.state == Machine::State::kServing;
  const auto& earmark = machine.earmark;
  // While it still serves the job that it will be kept after, that job's bill covers it.
  const bool earmarked = earmark && earmark->from <= at && at < earmark->until &&
                         machine.state != Machine::State::kBooting &&
                         (!serving || !earmark->window.empty());
  const Use use = use_of(machine, earmarked);
  const std::string account = earmarked ? earmark->account : "";
  const auto run = use == Use::kKept ? earmark->after : machine.run;
  // A machine outlives changes to the config, and its next jobs are quoted at the new rate.
  const auto* source = use == Use::kJob && open.use == use
                           ? nullptr
                           : find_source(pass.pool_of(machine), open.source);
  const Money rate = source == nullptr ? open.rate : rate_of(pass.pool_of(machine), *source);
  if (use == open.use && machine.node == open.node && account == open.account && run == open.run &&
      rate == open.rate) {
    return;
  }
  // A boot that led to nothing belongs wholly to what wasted it.
  if (open.use != Use::kBoot || (use != Use::kFault && use != Use::kLostRace)) {
    close_stint(pass, open, at);
    open.from = at;
  }
  open.use = use;
  open.rate = rate;
  open.node = machine.node;
  open.account = account;
  open.user = earmarked ? earmark->user : "";
  open.run = run;
}

void reprice(Pass& pass, Machine& machine, Money price, Time at) {
  Stint& open = machine.stint;
  if (open.to || open.price == price) return;
  at = std::max(at, open.from);
  // A boot is booked from the cloud's first charge, so a free start is left out.
  if (at > open.from && (open.use != Use::kBoot || open.price != Money{}))
    close_stint(pass, open, at);
  open.from = at;
  open.price = price;
}

void book_unused(Pass& pass, const Source& source, int unused) {
  auto& open = pass.state.sources[source.name].unused;
  if ((open ? open->count : 0) == unused) return;
  if (open) close_stint(pass, *open, std::max(pass.now, open->from));
  open.reset();
  if (unused == 0) return;
  open = first_stint(pass.config, source, source.name, pass.now);
  open->count = unused;
  open->use = Use::kUnusedReservation;
}

}  // namespace capacity::reconciling
