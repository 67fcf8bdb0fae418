#include "pricing/machines.h"

#include <algorithm>
#include <set>
#include <tuple>

#include "capacity/pool.h"
#include "capacity/text.h"
#include "config/values.h"

namespace capacity::billing {
namespace {

// A lost machine is booked as that from its last sighting, which can be before a short run began.
constexpr Seconds kLongestBackdating = 2min;

RunKey key_of(const SacctRow& run) { return {run.raw, run.submit}; }

std::int64_t parts_of(const Stint& stint) { return kWhole * std::max(stint.gpus, 1) * stint.count; }

std::pair<Kind, Cause> site_use(Use use) {
  switch (use) {
    case Use::kBoot:
    case Use::kJob: return {Kind::kOverhead, Cause::kBoot};
    case Use::kLostRace: return {Kind::kOverhead, Cause::kLostRace};
    case Use::kOverlap: return {Kind::kOverhead, Cause::kOverlap};
    case Use::kFault: return {Kind::kSiteFault, Cause::kFailedBoot};
    case Use::kLost: return {Kind::kSiteFault, Cause::kLostMachine};
    case Use::kUnusedReservation: return {Kind::kOverhead, Cause::kUnusedReservation};
    default: return {Kind::kOverhead, Cause::kWarm};
  }
}

bool can_be_in_window(Use use) {
  return use == Use::kJob || use == Use::kShared || use == Use::kLocked || use == Use::kWindow;
}

}  // namespace

std::optional<Time> first_opened(const RunRecord& record) {
  std::optional<Time> first;
  for (const auto& meter : record.nodes) {
    if (meter.opened) first = std::min(*meter.opened, first.value_or(*meter.opened));
  }
  return first;
}

std::optional<Time> last_closed(const RunRecord& record) {
  std::optional<Time> last;
  for (const auto& meter : record.nodes) {
    if (!meter.closed) return std::nullopt;
    last = std::max(last, meter.closed);
  }
  return last;
}

Machines::Machines(const Books& books, Time now, const Config& config, Names& names)
    : books_(books), now_(now), config_(config), names_(names), taken_(books.stints.size()) {
  for (const auto& record : books.runs) records_[record.key] = &record;
  for (std::size_t i = 0; i < books.stints.size(); ++i) {
    const auto& stint = books.stints[i];
    if (stint.use == Use::kJob && stint.run) exclusive_[*stint.run].push_back(i);
    if (stint.use == Use::kShared || stint.use == Use::kLocked) warm_[stint.node].push_back({i});
    if (stint.use == Use::kKept && stint.run) {
      std::get<JobRef>(kept_after_[*stint.run]) = {.id = stint.run->job.value,
                                                   .form = JobRef::Form::kPlain};
    }
  }
  for (auto& [node, all] : warm_) {
    std::ranges::stable_sort(all, {},
                             [&](const Warm& one) { return books.stints[one.stint].from; });
    auto reach = Time::min();
    for (auto& one : all) one.reach = reach = std::max(reach, span_of(books.stints[one.stint]).to);
  }
}

const RunRecord* Machines::record_of(const SacctRow& run) const {
  const auto found = records_.find(key_of(run));
  return found == records_.end() ? nullptr : found->second;
}

std::vector<const RunRecord*> Machines::records_of(JobId job) const {
  std::vector<const RunRecord*> records;
  for (auto at = records_.lower_bound({job, Time::min()});
       at != records_.end() && at->first.job == job; ++at) {
    records.push_back(at->second);
  }
  return records;
}

Interval Machines::held_for(const RunRecord& record) const {
  auto held = kNoTime;
  const auto found = exclusive_.find(record.key);
  if (found == exclusive_.end()) return held;
  for (const auto i : found->second) held = held.with(span_of(books_.stints[i]));
  held.to = std::min(held.to, last_closed(record).value_or(held.to));
  return held;
}

void Machines::remember(const Piece& piece) {
  const auto& run = piece.run;
  const auto found = kept_after_.find(piece.record != nullptr ? piece.record->key : key_of(run));
  if (found != kept_after_.end()) found->second = {run.job, run.cluster, run.qos};
}

Result<Machines::Nodes> Machines::stints_by_node(const Piece& piece, Mode mode) const {
  const auto& [run, record, listed] = piece;
  if (run.raw == JobId{} || run.submit == Time{}) {
    return fail("the input lacks the columns JobIDRaw and Submit, by which the broker knows it");
  }
  Nodes nodes;
  if (record != nullptr) {
    for (const auto& metered : record->nodes) nodes[metered.node];
  }
  if (nodes.empty()) {
    const auto in_row = parse_node_list(names_[run.nodes]);
    for (const auto& node : in_row.value_or(std::vector<std::string>())) nodes[node];
  }
  if (mode == Mode::kExclusive) {
    const auto found = exclusive_.find(record != nullptr ? record->key : key_of(run));
    if (found == exclusive_.end()) return nodes;
    std::set<std::string> earlier;
    for (const auto i : found->second) {
      // Slurm can overwrite a run with the next, whose key is then on the last one's machines too.
      const auto& stint = books_.stints[i];
      if (run.continues() || span_of(stint).to >= run.held.from) {
        nodes[stint.node].push_back(i);
      } else if (record != nullptr && record->started) {
        earlier.insert(stint.node);
      }
    }
    // A run can carry on without a node that it lost before the part that --truncate shows.
    std::erase_if(nodes, [&](const auto& node) {
      return node.second.empty() && earlier.contains(node.first);
    });
    if (run.continues()) keep_remaining(piece, nodes);
    return nodes;
  }
  if (nodes.empty()) return fail("neither the broker nor the column NodeList says where it ran");
  for (auto& [node, stints] : nodes) {
    const auto found = warm_.find(node);
    if (found == warm_.end()) continue;
    const auto& all = found->second;
    for (auto one =
             std::ranges::lower_bound(all, run.held.from - kLongestBackdating, {}, &Warm::reach);
         one != all.end() && books_.stints[one->stint].from <= run.held.to; ++one)
      stints.push_back(one->stint);
  }
  return nodes;
}

// A machine that a job gave back is the site's from that moment, however late the broker saw it.
void Machines::keep_remaining(const Piece& piece, Nodes& nodes) const {
  const auto held_until = [&](const Nodes::value_type& node) {
    auto until = Time::min();
    for (const auto i : node.second) until = std::max(until, span_of(books_.stints[i]).to);
    return until;
  };
  std::erase_if(nodes, [](const auto& node) { return node.second.empty(); });
  if (!piece.listed) return;
  const auto in_row = parse_node_list(names_[piece.run.nodes]).value_or(std::vector<std::string>());
  if (std::ranges::any_of(in_row, [&](const auto& name) { return nodes.contains(name); })) {
    std::erase_if(nodes, [&](const auto& node) { return !contains(in_row, node.first); });
  }
  while (piece.run.node_count > 0 && nodes.size() > piece.run.node_count) {
    nodes.erase(std::ranges::min_element(nodes, {}, held_until));
  }
}

Result<Machines::Service> Machines::service(const Piece& piece, Mode mode) const {
  const auto& [run, record, listed] = piece;
  if (run.held.empty()) return {};
  const auto nodes = stints_by_node(piece, mode);
  if (!nodes) return tl::unexpected(nodes.error());
  const bool started = record != nullptr && record->started;
  if (nodes->empty() || (nodes->size() < run.node_count && !started)) return {};
  // Machines can be given to a run whose slurmd never registers, or that ends before it does.
  if (record != nullptr && !started && !first_opened(*record) && run.state != RowState::kRunning)
    return {};

  Service service;
  Interval known{Time::min(), Time::min()};
  for (const auto& [node, stints] : *nodes) {
    auto up = kNoTime;
    for (const auto i : stints) {
      const auto span = span_of(books_.stints[i]);
      const auto when = span.within(run.held);
      const bool touches = span.to >= run.held.from && span.from <= run.held.to;
      if (!when.empty() || (started && (touches || mode == Mode::kExclusive))) up = up.with(span);
      if (!when.empty()) service.times.push_back({i, when});
    }
    if (up == kNoTime && started && !stints.empty()) up = span_of(books_.stints[stints.back()]);
    if (up == kNoTime) return {};
    // No node works before the last is up.
    known = {std::max(known.from, up.from), std::max(known.to, up.to)};
    if (up.to > run.held.from || !run.continues()) {
      service.first_loss = std::min(service.first_loss, up.to);
    }
  }
  service.known = known;
  for (auto& one : service.times) {
    one.when.from = std::max(one.when.from, known.from);
    if (record == nullptr) continue;
    const auto meter = std::ranges::find(record->nodes, stint_of(one).node, &Metered::node);
    if (meter == record->nodes.end()) continue;
    one.when.from = std::max(one.when.from, meter->opened.value_or(one.when.from));
    // The End of a resized job's row can be that of a later wait.
    if (run.continues()) one.when.to = std::min(one.when.to, meter->closed.value_or(one.when.to));
  }
  std::erase_if(service.times, [](const Served& one) { return one.when.empty(); });
  return service;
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

void Machines::take(const Served& served, std::int64_t parts, Holding& holding) {
  const auto& stint = stint_of(served);
  holding.stint_parts = std::min(parts, parts_of(stint));
  holding.when = served.when;
  place(stint, holding);
  taken_[served.stint].push_back({served.when, holding.stint_parts, holding.line, holding.most_rate,
                                  holding.side == Holding::Side::kCharge});
}

Holding Machines::owner_of_rest(const Stint& stint, const Taken* first_job) const {
  Holding rest;
  auto& line = rest.line;
  const auto found = stint.run ? records_.find(*stint.run) : records_.end();
  const auto* record = found == records_.end() ? nullptr : found->second;
  if (stint.use == Use::kLocked && first_job != nullptr) {
    line = first_job->line;
    rest.most_rate = first_job->most_rate;
    if (is_charged(line.kind))
      std::tie(line.kind, line.cause) = std::pair(Kind::kHeld, Cause::kUserExclusive);
  } else if (stint.use == Use::kKept || (can_be_in_window(stint.use) && !stint.account.empty())) {
    line.account = names_.of(stint.account);
    line.kind = Kind::kHeld;
    line.cause = stint.use == Use::kKept ? Cause::kKept : Cause::kWindow;
    if (stint.use == Use::kKept) line.user = names_.of(stint.user);
    if (stint.use == Use::kKept && stint.run) {
      std::tie(line.job, line.cluster, line.qos) = kept_after_.at(*stint.run);
      line.submit = stint.run->submit;
      if (record != nullptr) rest.most_rate = record->most_rate;
      // The run may have ended before the period, and so have no row.
      if (record != nullptr && line.qos == Name{}) line.qos = names_.of(record->qos);
    }
  } else {
    // A machine can fail to boot after it was given its node.
    const bool unbooted = stint.use == Use::kJob && record != nullptr && !record->started &&
                          record->verdict == Verdict::kSiteFault;
    std::tie(line.kind, line.cause) = site_use(unbooted ? Use::kFault : stint.use);
  }
  return rest;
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
  auto free = parts_of(stint);
  auto since = stint.from;
  for (const auto& [time, jobs] : changes) {
    auto left = free;
    const auto book = [&, until = time](Holding holding, std::int64_t parts) {
      holding.when = {since, until};
      holding.stint_parts = parts;
      place(stint, holding);
      left -= parts;
      // Time that seems nobody's to an ordinary user may be that of a job hidden from them.
      if (books_.whole || holding.line.job || is_charged(holding.line.kind)) slicer.charge(holding);
    };
    const Taken* first_job = nullptr;
    for (const auto* job : present) {
      // A job that is past its limit is charged no more, so the next one keeps the others out.
      if (first_job == nullptr || first_job->line.cause == Cause::kPastLimit) first_job = job;
      if (!job->is_excess || left <= 0) continue;
      book({.line = job->line, .most_rate = job->most_rate, .side = Holding::Side::kPayment},
           std::min(left, job->parts));
    }
    if (left > 0) book(owner_of_rest(stint, first_job), left);
    for (const auto* job : jobs) {
      const bool arrives = present.insert(job).second;
      if (!arrives) present.erase(job);
      if (!job->is_excess) free += arrives ? -job->parts : job->parts;
    }
    since = time;
  }
}

void Machines::charge_rest(Slicer& slicer) const {
  for (std::size_t i = 0; i < books_.stints.size(); ++i) charge_rest_of(i, slicer);
}

}  // namespace capacity::billing
