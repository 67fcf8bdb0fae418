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
Result<> check_sources(const Partition& partition, const Job& job, const Tag& tag) {
  const Pool& pool = *partition.pool;
  const auto* set = warm_set(pool, partition.mode);
  if (!pool.allow_accounts.empty() && !contains(pool.allow_accounts, job.account)) {
    return fail("account '{}' may not use pool {}; use one of {}", job.account, pool.name,
                join(pool.allow_accounts, ", "));
  }
  const auto accepted = [&](const auto& name) { return contains(tag.sources, name); };
  if (set != nullptr && !std::ranges::all_of(set->sources, accepted)) {
    return fail("it asked for {}, but machines in {} come from {}; move it to {}",
                join(tag.sources, ", "), job.partition, join(set->sources, ", "),
                partition_name(pool, Mode::kExclusive));
  }
  std::optional<Seconds> longest;
  for (const auto& name : set != nullptr ? set->sources : tag.sources) {
    if (const auto* source = find_source(pool, name)) {
      longest = std::max(longest.value_or(0s), longest_served(pool, *source, set));
    }
  }
  if (!longest) {
    return fail("pool {} has none of the sources that it asked for; submit it again with -p {}",
                pool.name, pool.name);
  }
  if (job.limit <= *longest) return {};
  return fail("no lease covers its time limit; lower it to {}", format_slurm_duration(*longest));
}

std::vector<std::string> allowed_sources(const Partition& partition, const Job& job,
                                         const Tag& tag) {
  const auto* set = warm_set(*partition.pool, partition.mode);
  auto sources = set != nullptr ? set->sources : tag.sources;
  std::erase_if(sources, [&](const auto& name) {
    const auto* source = find_source(*partition.pool, name);
    return source == nullptr || job.limit > longest_served(*partition.pool, *source, set);
  });
  return sources;
}

// Drops the sources on which this run could take its family past --max-cost.
Result<> apply_max_cost(const Pass& pass, const Listed& listed, const Tag& tag, Money& committed,
                        std::vector<std::string>& sources) {
  const Partition& partition = *listed.partition;
  const Job& job = *listed.job;
  Run& run = *listed.run;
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
  if (memory.preemptions.empty()) return;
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

bool has_machine(const Pass& pass, const std::string& name) {
  const auto* node = pass.node(name);
  return pass.serving.contains(name) || (node != nullptr && node->power == Node::Power::kUp);
}

// If the ledger is lost while a job's machines join, nothing else would replace one that never
// does.
void give_up_on_stragglers(Pass& pass, const Job& job, JobMemory& memory) {
  if (pass.now < pass.in.up_since + kTimeToRegister) return;
  for (const auto& name : job.nodes) {
    if (has_machine(pass, name) || pass.state.nodes[name].dead) continue;
    pass.state.nodes[name].dead = pass.now;
    memory.hurry = true;
  }
}

// What each family that has a --max-cost has spent, or may yet.
std::map<JobId, Money> commitments(const Pass& pass, const std::vector<const Listed*>& waiting) {
  std::map<JobId, Money> committed;
  for (const auto* listed : waiting) {
    if (!listed->memory->tag || !listed->memory->tag->max_cost) continue;
    const auto spent = pass.state.spent.find(listed->job->family);
    committed[listed->job->family] = spent == pass.state.spent.end() ? Money{} : spent->second;
  }
  if (committed.empty()) return committed;
  for (const auto& [key, run] : pass.state.runs) {
    if (!run.ended && committed.contains(run.family)) committed[run.family] += run.ceiling;
  }
  return committed;
}

void refuse(Pass& pass, const Listed& listed, std::string reason) {
  hold(pass, listed.id, std::move(reason));
  enforce_hold(pass, *listed.job, *listed.memory);
}

void vet_pending(Pass& pass, const Listed& listed) {
  const Job& job = *listed.job;
  JobMemory& memory = *listed.memory;
  if (job.cron) {
    // It cannot be changed while it is pending, and each of its times has --max-cost to itself.
    pass.state.spent.erase(job.family);
    return;
  }
  // Slurm's delay starts again when a requeued job leaves its last node.
  if (job.slurm_state != "COMPLETING" && std::exchange(memory.hurry, false)) {
    pass.act({.kind = SlurmAction::Kind::kStartNow, .job = job.id});
  }
  if (memory.hold) enforce_hold(pass, job, memory);
  if (memory.hold || !listed.partition || job.held || !memory.tag) return;
  const auto allowed = check_sources(*listed.partition, job, *memory.tag);
  if (!allowed) refuse(pass, listed, allowed.error());
}

// A job with no tag takes what its partition has.
Tag tag_of(const Listed& listed) {
  const auto& [pool, mode] = *listed.partition;
  const auto* set = warm_set(*pool, mode);
  auto tag = listed.memory->tag.value_or(Tag{});
  if (!listed.memory->tag) tag.sources = set != nullptr ? set->sources : default_sources(*pool);
  tag.mode = mode;
  return tag;
}

void admit(Pass& pass, const Listed& listed, std::map<Purpose, std::size_t>& index,
           Money& committed) {
  const Job& job = *listed.job;
  JobMemory& memory = *listed.memory;
  if (memory.hold) enforce_hold(pass, job, memory);
  if (memory.hold || !listed.partition) return;
  if (std::ranges::any_of(job.nodes, [&](const auto& name) { return has_machine(pass, name); })) {
    return give_up_on_stragglers(pass, job, memory);
  }
  if (!memory.tag && pass.now < listed.run->allocated + kTimeForTag) return;
  const auto tag = tag_of(listed);
  const auto allowed = check_sources(*listed.partition, job, tag);
  if (!allowed) return refuse(pass, listed, allowed.error());
  if (waited_too_long(pass, job, tag)) return;
  auto sources = allowed_sources(*listed.partition, job, tag);
  const auto affordable = apply_max_cost(pass, listed, tag, committed, sources);
  if (!affordable) return refuse(pass, listed, affordable.error());
  avoid_preemptions(memory, sources);
  add_need(pass, index, *listed.partition, job, tag, std::move(sources));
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
  std::vector<const Listed*> waiting;
  for (const auto& listed : pass.listed) {
    if (listed.memory == nullptr) continue;
    if (listed.state == Job::State::kPending) vet_pending(pass, listed);
    if (listed.state == Job::State::kWaiting && listed.run != nullptr) waiting.push_back(&listed);
  }
  std::ranges::stable_sort(waiting, std::greater{},
                           [](const Listed* listed) { return listed->job->priority; });
  auto committed = commitments(pass, waiting);
  std::map<Purpose, std::size_t> index;
  for (const auto* listed : waiting) admit(pass, *listed, index, committed[listed->job->family]);
}

}  // namespace capacity::reconciling
