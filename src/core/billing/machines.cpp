#include "core/billing/machines.h"

#include <algorithm>
#include <set>
#include <tuple>

#include "capacity/pool.h"
#include "core/config/values.h"

namespace capacity::billing {
namespace {

RunKey key_of(const Run& run) { return {run.raw, run.submit}; }

std::int64_t parts_of(const Stint& stint) { return kWhole * std::max(stint.gpus, 1) * stint.count; }

std::pair<Kind, Cause> site_use(Use use) {
  switch (use) {
    case Use::kBoot:
    case Use::kJob: return {Kind::kOverhead, Cause::kBoot};
    case Use::kLostRace: return {Kind::kOverhead, Cause::kLostRace};
    case Use::kFault: return {Kind::kSiteFault, Cause::kFailedBoot};
    case Use::kUnusedReservation: return {Kind::kOverhead, Cause::kUnusedReservation};
    default: return {Kind::kOverhead, Cause::kWarm};
  }
}

bool can_be_in_window(Use use) {
  return use == Use::kJob || use == Use::kShared || use == Use::kLocked || use == Use::kWindow;
}

}  // namespace

Machines::Machines(const Books& books, Time now, const Config& config, Names& names)
    : books_(books), now_(now), config_(config), names_(names), taken_(books.stints.size()) {
  for (const auto& record : books.runs) records_[record.key] = &record;
  for (std::size_t i = 0; i < books.stints.size(); ++i) {
    const auto& stint = books.stints[i];
    if (stint.use == Use::kJob && stint.run) exclusive_[*stint.run].push_back(i);
    if (stint.use == Use::kShared || stint.use == Use::kLocked) warm_[stint.node].push_back(i);
    if (stint.use == Use::kKept && stint.run) {
      kept_after_[*stint.run].first = {.id = stint.run->job.value, .form = JobRef::Form::kPlain};
    }
  }
}

const RunRecord* Machines::record_of(const Run& run) const {
  const auto found = records_.find(key_of(run));
  return found == records_.end() ? nullptr : found->second;
}

void Machines::remember(const Run& run) {
  const auto found = kept_after_.find(key_of(run));
  if (found != kept_after_.end()) found->second = {run.job, run.cluster};
}

Result<std::map<std::string, std::vector<std::size_t>>> Machines::stints_by_node(const Run& run,
                                                                                 Mode mode) const {
  if (run.raw == JobId{} || run.submit == Time{}) {
    return fail("the input lacks the columns JobIDRaw and Submit, by which the broker knows it");
  }
  std::map<std::string, std::vector<std::size_t>> nodes;
  if (const auto* record = record_of(run)) {
    for (const auto& metered : record->nodes) nodes[metered.node];
  }
  if (nodes.empty()) {
    const auto listed = parse_node_list(names_[run.nodes]);
    for (const auto& node : listed.value_or(std::vector<std::string>())) nodes[node];
  }
  if (mode == Mode::kExclusive) {
    const auto found = exclusive_.find(key_of(run));
    if (found == exclusive_.end()) return nodes;
    for (const auto i : found->second) {
      // Slurm can overwrite a run with the next, whose key is then on the last one's machines too.
      const auto& stint = books_.stints[i];
      if (span_of(stint).to > run.held.from) nodes[stint.node].push_back(i);
    }
    return nodes;
  }
  if (nodes.empty()) return fail("neither the broker nor the column NodeList says where it ran");
  for (auto& [node, stints] : nodes) {
    if (const auto found = warm_.find(node); found != warm_.end()) stints = found->second;
  }
  return nodes;
}

Result<std::vector<Machines::Served>> Machines::served(const Run& run, Mode mode) const {
  if (run.held.empty()) return {};
  const auto nodes = stints_by_node(run, mode);
  if (!nodes) return tl::unexpected(nodes.error());
  if (nodes->size() < run.node_count) return {};

  const auto* record = record_of(run);
  const bool preempted = record != nullptr && record->verdict == Verdict::kPreempted;
  std::vector<Served> all;
  auto ready = run.held;
  for (const auto& [node, stints] : *nodes) {
    auto up = kNoTime;
    for (const auto i : stints) {
      const auto when = span_of(books_.stints[i]).within(run.held);
      if (when.empty()) continue;
      all.push_back({i, when});
      up = up.with(when);
    }
    // No node works before the last is up, or after the cloud has taken the first away.
    ready.from = std::max(ready.from, up.from);
    if (preempted) ready.to = std::min(ready.to, up.to);
  }
  for (auto& one : all) {
    one.when = one.when.within(ready);
    if (record == nullptr) continue;
    const auto meter =
        std::ranges::find(record->nodes, books_.stints[one.stint].node, &Metered::node);
    if (meter != record->nodes.end() && meter->opened) {
      one.when.from = std::max(one.when.from, *meter->opened);
    }
  }
  std::erase_if(all, [](const Served& one) { return one.when.empty(); });
  return all;
}

void Machines::place(const Stint& stint, Holding& holding) const {
  const auto* pool = find_pool(config_, stint.pool);
  holding.stint = &stint;
  holding.node = names_.of(stint.node);
  holding.line.pool = names_.of(stint.pool);
  holding.line.source = names_.of(stint.source);
  holding.line.cloud = names_.of(stint.cloud);
  holding.line.product = names_.of(pool != nullptr ? pool->gpu : "");
  holding.gpu_parts = stint.gpus > 0 ? holding.stint_parts : 0;
}

void Machines::take(const Served& served, const Run& run, Holding& holding) {
  const auto& stint = books_.stints[served.stint];
  const auto* pool = find_pool(config_, stint.pool);
  auto parts = parts_of(stint);
  if (stint.use != Use::kJob && stint.gpus > 0) {
    parts = holding.gpu_parts / std::max(run.node_count, 1U);
  } else if (stint.use != Use::kJob && pool != nullptr) {
    parts = kWhole * run.cpus / std::max(pool->cpus, 1);
  }
  holding.stint_parts = std::min(parts, parts_of(stint));
  holding.when = served.when;
  place(stint, holding);
  taken_[served.stint].push_back({served.when, holding.stint_parts, holding.line});
}

Line Machines::owner_of_rest(const Stint& stint, const Taken* first_job) const {
  Line line;
  if (stint.use == Use::kLocked && first_job != nullptr) {
    line = first_job->line;
    if (is_charged(line.kind))
      std::tie(line.kind, line.cause) = std::pair(Kind::kHeld, Cause::kUserExclusive);
  } else if (stint.use == Use::kKept || (can_be_in_window(stint.use) && !stint.account.empty())) {
    line.account = names_.of(stint.account);
    line.kind = Kind::kHeld;
    line.cause = stint.use == Use::kKept ? Cause::kKept : Cause::kWindow;
    if (stint.use == Use::kKept) line.user = names_.of(stint.user);
    if (stint.use == Use::kKept && stint.run) {
      std::tie(line.job, line.cluster) = kept_after_.at(*stint.run);
      line.submit = stint.run->submit;
    }
  } else {
    std::tie(line.kind, line.cause) = site_use(stint.use);
  }
  return line;
}

// Walks through the moments at which a job came to the machine or left it.
void Machines::charge_rest_of(std::size_t index, Slicer& slicer) const {
  const auto& stint = books_.stints[index];
  const auto by_arrival = [](const Taken* a, const Taken* b) {
    return std::tie(a->when.from, a->line.job, a->line.submit, a) <
           std::tie(b->when.from, b->line.job, b->line.submit, b);
  };
  std::map<Time, std::vector<const Taken*>> changes{{span_of(stint).to, {}}};
  for (const auto& taken : taken_[index]) {
    changes[taken.when.from].push_back(&taken);
    changes[taken.when.to].push_back(&taken);
  }
  std::set<const Taken*, decltype(by_arrival)> present(by_arrival);
  auto left = parts_of(stint);
  auto since = stint.from;
  for (const auto& [time, jobs] : changes) {
    if (left > 0) {
      Holding rest{.line = owner_of_rest(stint, present.empty() ? nullptr : *present.begin()),
                   .when = {since, time},
                   .stint_parts = left};
      place(stint, rest);
      // Time that seems nobody's to an ordinary user may be that of a job hidden from them.
      if (books_.whole || rest.line.job || is_charged(rest.line.kind)) slicer.charge(rest);
    }
    for (const auto* job : jobs) {
      const bool arrives = present.insert(job).second;
      if (!arrives) present.erase(job);
      left += arrives ? -job->parts : job->parts;
    }
    since = time;
  }
}

void Machines::charge_rest(Slicer& slicer) const {
  for (std::size_t i = 0; i < books_.stints.size(); ++i) charge_rest_of(i, slicer);
}

}  // namespace capacity::billing
