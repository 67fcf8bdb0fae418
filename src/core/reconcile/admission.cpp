#include <algorithm>

#include "capacity/text.h"
#include "core/reconcile/pass.h"

// Decides which waiting jobs may have machines, and holds or ends the others.
namespace capacity::reconciling {
namespace {

constexpr int kMostPreemptions = 2;
// If AdminComment has lost the tag, the gate's copy is on its way.
constexpr Seconds kTimeForTag = 3s;
// A requeue turns our hold into an admin's within this time. A later one is really an admin's.
constexpr Seconds kTimeToRequeue = 2min;

Seconds longest_served(const Pool& pool, const Source& source, const WarmSet* set) {
  const auto longest = longest_limit(pool, source).value_or(Seconds::max());
  return set == nullptr ? longest : std::min(longest, set->lease - lease_needed(pool, 0s));
}

// The partition and the config say what is allowed; the tag only narrows it.
Result<std::vector<std::string>> allowed_sources(const Partition& partition, const Job& job,
                                                 const std::optional<Tag>& tag) {
  const Pool& pool = *partition.pool;
  const auto* set = warm_set(pool, partition.mode);
  if (!pool.allow_accounts.empty() && !contains(pool.allow_accounts, job.account)) {
    return fail("account '{}' may not use pool {}; use one of {}", job.account, pool.name,
                join(pool.allow_accounts, ", "));
  }
  const auto accepted = [&](const auto& name) { return contains(tag->sources, name); };
  if (set != nullptr && tag && !std::ranges::all_of(set->sources, accepted)) {
    return fail("it asked for {}, but machines in {} come from {}; move it to {}",
                join(tag->sources, ", "), job.partition, join(set->sources, ", "),
                partition_name(pool, Mode::kExclusive));
  }
  auto sources = set != nullptr ? set->sources : tag ? tag->sources : default_sources(pool);
  std::erase_if(sources, [&](const auto& name) { return find_source(pool, name) == nullptr; });
  if (sources.empty()) {
    return fail("pool {} has none of the sources that it asked for; submit it again with -p {}",
                pool.name, pool.name);
  }
  Seconds longest{};
  std::erase_if(sources, [&](const auto& name) {
    const auto most = longest_served(pool, *find_source(pool, name), set);
    longest = std::max(longest, most);
    return job.limit > most;
  });
  if (sources.empty()) {
    return fail("no lease covers its time limit; lower it to {}", format_slurm_duration(longest));
  }
  return sources;
}

// Drops the sources on which this run could take its family past --max-cost.
Result<> apply_max_cost(Pass& pass, const Partition& partition, const Job& job, const Tag& tag,
                        Money& committed, std::vector<std::string>& sources) {
  Run& run = pass.state.runs.at(job.run());
  const Money others = committed - run.ceiling;
  Money ceiling;
  Money least{std::numeric_limits<std::int64_t>::max()};
  const auto dropped = std::erase_if(sources, [&](const auto& name) {
    const auto most = ceiling_on(partition, *find_source(*partition.pool, name), job, tag);
    least = std::min(least, most);
    if (tag.max_cost && others + most > *tag.max_cost) return true;
    ceiling = std::max(ceiling, most);
    return false;
  });
  // A warm machine may come from any source of its set.
  const bool refused = sources.empty() || (dropped > 0 && partition.mode != Mode::kExclusive);
  run.ceiling = refused ? Money{} : ceiling;
  committed = others + run.ceiling;
  if (!refused) return {};
  const auto& currency = pass.config.currency;
  return fail(
      "this run could cost {} on top of {} spent or committed, which is over its --max-cost of {}; "
      "lower its time limit and release it, or submit it again",
      format_money(least, currency), format_money(others, currency),
      format_money(*tag.max_cost, currency));
}

void avoid_preemptions(const JobMemory& memory, std::vector<std::string>& sources) {
  std::stable_partition(sources.begin(), sources.end(), [&](const std::string& name) {
    const auto losses = memory.preemptions.find(name);
    return losses == memory.preemptions.end() || losses->second < kMostPreemptions;
  });
}

// Slurm cannot take back an allocation except by failing a node under it.
void enforce_hold(Pass& pass, const Job& job, JobMemory& memory) {
  const bool pending = job.state == Job::State::kPending;
  if (!job.held && memory.hold->seen) {
    memory.hold.reset();
    memory.failed_boots = 0;
    return;
  }
  if (!pending && (!job.requeueable || job.cron)) {
    cancel(pass, job, memory.hold->reason);
    return;
  }
  pass.notes[job.id] = "held: " + memory.hold->reason;
  if (!job.held) {
    pass.act({.kind = SlurmAction::Kind::kHold, .job = job.id});
  } else if (pending) {
    memory.hold->seen = true;
    if (job.held_by_admin && pass.now < job.submit + kTimeToRequeue) {
      pass.act({.kind = SlurmAction::Kind::kHold, .job = job.id});
    }
  } else if (!pass.serving.contains(job.nodes.front())) {
    pass.state.nodes[job.nodes.front()].dead = pass.now;
    for (const auto* other : pass.jobs_of(job.nodes.front()))
      pass.state.jobs[other->id].hurry = true;
  }
}

void skip_requeue_delay(Pass& pass, const Job& job, JobMemory& memory) {
  if (job.state != Job::State::kPending || !memory.hurry) return;
  pass.act({.kind = SlurmAction::Kind::kStartNow, .job = job.id});
  memory.hurry = false;
}

bool waited_too_long(Pass& pass, const Job& job, const Tag& tag) {
  if (!tag.max_wait || pass.now < pass.state.runs.at(job.run()).allocated + *tag.max_wait) {
    return false;
  }
  const auto search = pass.state.searches.find(
      tag.mode == Mode::kExclusive ? job_purpose(job.id) : node_purpose(job.nodes.front()));
  const bool known = search != pass.state.searches.end() && !search->second.reason.empty();
  cancel(
      pass, job,
      fmt::format("no machine came within its --max-wait of {}{}", format_duration(*tag.max_wait),
                  known ? "; it was waiting " + search->second.reason : ""));
  return true;
}

void add_need(Pass& pass, std::map<Purpose, std::size_t>& index, const Partition& partition,
              const Job& job, const Tag& tag, std::vector<std::string> sources) {
  const bool exclusive = partition.mode == Mode::kExclusive;
  const auto purpose = exclusive ? job_purpose(job.id) : node_purpose(job.nodes.front());
  const auto [entry, is_new] = index.try_emplace(purpose, pass.needs.size());
  if (is_new) {
    pass.needs.push_back({.purpose = purpose,
                          .pool = partition.pool,
                          .mode = partition.mode,
                          .count = static_cast<int>(job.nodes.size()),
                          .keep = exclusive ? tag.keep : 0s,
                          .sources = sources,
                          .nodes = job.nodes});
  }
  Need& need = pass.needs[entry->second];
  if (job.limit > need.limit) need.sources = std::move(sources);
  need.limit = std::max(need.limit, job.limit);
  need.jobs.push_back(&job);
}

bool lacks_machines(const Pass& pass, const Job& job) {
  return job.state == Job::State::kWaiting &&
         std::ranges::none_of(job.nodes, [&](const std::string& name) {
           const auto* node = pass.node(name);
           return pass.serving.contains(name) ||
                  (node != nullptr && node->power == Node::Power::kUp);
         });
}

using Queue = std::vector<std::pair<const Job*, JobMemory*>>;

// The pending jobs in any order, and then the waiting ones by priority.
Queue queue_of(Pass& pass) {
  Queue jobs;
  Queue waiting;
  for (auto& [id, memory] : pass.state.jobs) {
    const auto* job = pass.job(id);
    if (job == nullptr) continue;
    if (job->state == Job::State::kPending) jobs.emplace_back(job, &memory);
    if (job->state == Job::State::kWaiting) waiting.emplace_back(job, &memory);
  }
  std::ranges::stable_sort(waiting, std::greater{},
                           [](const auto& entry) { return entry.first->priority; });
  jobs.insert(jobs.end(), waiting.begin(), waiting.end());
  return jobs;
}

// What each family that has a --max-cost has spent, or may yet.
std::map<JobId, Money> commitments(const Pass& pass, const Queue& queue) {
  std::map<JobId, Money> committed;
  for (const auto& [job, memory] : queue) {
    if (job->state != Job::State::kWaiting || !memory->tag || !memory->tag->max_cost) continue;
    const auto spent = pass.state.spent.find(job->family);
    committed[job->family] = spent == pass.state.spent.end() ? Money{} : spent->second;
  }
  if (committed.empty()) return committed;
  for (const auto& [key, run] : pass.state.runs) {
    if (!run.ended && committed.contains(run.family)) committed[run.family] += run.ceiling;
  }
  return committed;
}

}  // namespace

Money ceiling_on(const Partition& partition, const Source& source, const Job& job, const Tag& tag) {
  const Pool& pool = *partition.pool;
  if (partition.mode == Mode::kExclusive) {
    return most_charged(pool, source, static_cast<int>(job.nodes.size()), job.limit, tag.keep);
  }
  const int units = partition.mode == Mode::kSemiStatic ? job.gpus : pool.gpus;
  return cost_of(rate_of(pool, source), std::max(units, 1), job.limit);
}

void hold(Pass& pass, JobId job, std::string reason) {
  auto& memory = pass.state.jobs[job];
  if (memory.hold) return;
  pass.log("", job_purpose(job), "held: " + reason);
  memory.hold = Hold{.reason = std::move(reason)};
}

void cancel(Pass& pass, const Job& job, const std::string& reason) {
  Run& run = pass.state.runs.at(job.run());
  if (run.ending.empty()) {
    run.ending = reason;
    pass.log("", job_purpose(job.id), "ended: " + reason);
  }
  pass.notes[job.id] = "ended: " + run.ending;
  // A bare id would take an array's other tasks with it; components can only go together.
  pass.act({.kind = SlurmAction::Kind::kCancel,
            .job = job.id,
            .text = job.heterogeneous ? std::to_string(job.family.value) : job.label});
}

void admit_jobs(Pass& pass) {
  const auto queue = queue_of(pass);
  auto committed = commitments(pass, queue);
  std::map<Purpose, std::size_t> index;
  for (const auto& [job, remembered] : queue) {
    auto& memory = *remembered;
    if (job->cron && job->state == Job::State::kPending) {
      // It cannot be changed while it is pending, and each of its times has --max-cost to itself.
      pass.state.spent.erase(job->family);
      continue;
    }
    skip_requeue_delay(pass, *job, memory);
    if (memory.hold) enforce_hold(pass, *job, memory);
    const auto partition = find_partition(pass.config, job->partition);
    if (memory.hold || !partition) continue;
    const bool pending = job->state == Job::State::kPending;
    if (pending ? job->held || !memory.tag : !lacks_machines(pass, *job)) continue;

    auto sources = allowed_sources(*partition, *job, memory.tag);
    if (!pending && sources) {
      if (!memory.tag && pass.now < pass.state.runs.at(job->run()).allocated + kTimeForTag)
        continue;
      auto tag = memory.tag.value_or(Tag{});
      tag.mode = partition->mode;
      if (waited_too_long(pass, *job, tag)) continue;
      const auto affordable =
          apply_max_cost(pass, *partition, *job, tag, committed[job->family], *sources);
      if (affordable) {
        avoid_preemptions(memory, *sources);
        add_need(pass, index, *partition, *job, tag, *sources);
      } else {
        sources = tl::unexpected(affordable.error());
      }
    }
    if (sources) continue;
    hold(pass, job->id, sources.error());
    enforce_hold(pass, *job, memory);
  }
}

}  // namespace capacity::reconciling
