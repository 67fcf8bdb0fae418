#include <algorithm>

#include "capacity/text.h"
#include "model/charges.h"
#include "reconcile/admit/holds.h"
#include "reconcile/admit/terms.h"
#include "reconcile/pass.h"

// Decides which waiting jobs may have machines and start, and stops the others.
namespace capacity::reconciling {
namespace {

constexpr int kMostPreemptions = 2;
// If AdminComment has lost the tag, the gate's copy is on its way.
constexpr Seconds kTimeForTag = 3s;
// From a pass that opens a job's gate to the job's start.
constexpr Seconds kTimeToStart = 1s;

// Puts Spot last for a job that has lost it too often, and first the source that it overtook for.
void order_sources(const JobMemory& memory, std::vector<std::string>& sources) {
  if (memory.overtaking) {
    std::stable_partition(sources.begin(), sources.end(),
                          [&](const auto& name) { return name == memory.overtaking->source; });
  }
  if (memory.preemptions.empty()) return;
  std::stable_partition(sources.begin(), sources.end(), [&](const std::string& name) {
    const auto losses = memory.preemptions.find(name);
    return losses == memory.preemptions.end() || losses->second < kMostPreemptions;
  });
}

// "; it was waiting in Google's queue (...)", or nothing.
std::string last_wait(const Pass& pass, const Listed& listed) {
  const bool exclusive = listed.partition->mode == Mode::kExclusive;
  const auto search = pass.state.searches.find(exclusive ? job_purpose(listed.id)
                                                         : node_purpose(listed.job->nodes.front()));
  const bool known = search != pass.state.searches.end() && !search->second.reason.empty();
  return known ? "; it was waiting " + search->second.reason : "";
}

// Empty unless the job has nothing more to wait for.
std::string reason_to_end(const Pass& pass, const Listed& listed, bool has_machines) {
  const Job& job = *listed.job;
  Run& run = *listed.run;
  if (!run.ending.empty()) return run.ending;
  // A client that was never seen may be behind a firewall, or have a name that misleads.
  if (const auto client = pass.in.clients.find(job.id); client != pass.in.clients.end()) {
    if (!client->second && run.had_client) return "the srun or salloc that waited for it has gone";
    run.had_client = client->second;
  }
  // Slurm looks at a deadline only until it allocates the job.
  const auto least = job.least_time > 0s ? std::min(job.least_time, job.limit) : job.limit;
  if (job.deadline && pass.now + kTimeToStart + least > *job.deadline) {
    return fmt::format("no machine came in time to run for {} before its --deadline of {}{}",
                       format_duration(least), format_time(*job.deadline), last_wait(pass, listed));
  }
  const auto max_wait = listed.memory->tag ? listed.memory->tag->max_wait : std::nullopt;
  if (has_machines || !max_wait || pass.now < run.allocated + *max_wait) return "";
  return fmt::format("no machine came within its --max-wait of {}{}", format_duration(*max_wait),
                     last_wait(pass, listed));
}

// A job with --time-min gives up time as its deadline nears. True if its limit fits as it is.
bool fit_to_deadline(Pass& pass, const Job& job) {
  if (!job.deadline) return true;
  const auto left =
      std::chrono::floor<std::chrono::minutes>(*job.deadline - pass.now - kTimeToStart);
  if (job.limit <= left) return true;
  pass.act({.kind = SlurmAction::Kind::kSetLimit,
            .job = job.id,
            .number = static_cast<std::uint32_t>(left.count())});
  return false;
}

bool has_machine(const Pass& pass, const std::string& name) {
  const auto* node = pass.node(name);
  return pass.serving.contains(name) || (node != nullptr && node->power == Node::Power::kUp);
}

// Slurm accepts a hold of a waiting job, and would start it all the same. One that cannot be
// requeued stays where it is and gets no machine, unless its node gets one anyway.
bool obeys_hold(Pass& pass, const Job& job, bool has_machines) {
  if (!job.held) return false;
  if (can_take_back(job)) {
    take_back(pass, job);
    return true;
  }
  return !has_machines && std::ranges::all_of(pass.jobs_of(job.nodes.front()), &Job::held);
}

// Forcing a dead node down ends a job that cannot be requeued, so an order for it would be wasted.
bool is_doomed(const Pass& pass, const Job& job) {
  return !job.requeueable && std::ranges::any_of(job.nodes, [&](const std::string& name) {
    const auto memory = pass.state.nodes.find(name);
    return memory != pass.state.nodes.end() && memory->second.dead >= job.start;
  });
}

void refuse(Pass& pass, const Listed& listed, Hold terms) {
  hold(pass, listed.id, std::move(terms));
  enforce_hold(pass, *listed.job, *listed.memory);
}

// The sources that the job may use. If there are none, it has been refused.
std::vector<std::string> vet_terms(Pass& pass, const Listed& listed, const Tag& tag,
                                   Money& committed) {
  auto sources = allowed_sources(listed, tag);
  if (!sources) {
    refuse(pass, listed, {sources.error()});
    return {};
  }
  if (const auto fits = check_reservations(pass, *listed.job, *sources); !fits) {
    refuse(pass, listed,
           {.reason = fits.error(), .machines = static_cast<int>(listed.job->nodes.size())});
    return {};
  }
  if (const auto offer = dearer_quote(pass, listed, *sources)) {
    const auto money = [&](Money amount) { return format_money(amount, pass.config.currency); };
    const auto way_on = can_take_back(*listed.job)
                            ? fmt::format("`scontrol release {}` accepts that", listed.job->label)
                            : "submit it again as you now want it";
    refuse(pass, listed,
           {.reason = fmt::format(
                "Slurm gave it more than it was quoted for, so it could cost {} and not {}; {}",
                money(offer->most), money(quote_of(*listed.memory).value_or(Quote{}).most), way_on),
            .offer = offer});
    return {};
  }
  if (const auto affordable = apply_max_cost(pass, listed, committed, *sources); !affordable) {
    refuse(pass, listed, {affordable.error()});
    return {};
  }
  order_sources(*listed.memory, *sources);
  return *sources;
}

Need need_of(const Listed& listed, const Tag& tag, std::vector<std::string> sources) {
  const Job& job = *listed.job;
  const bool exclusive = tag.mode == Mode::kExclusive;
  return {.purpose = exclusive ? job_purpose(job.id) : node_purpose(job.nodes.front()),
          .pool = listed.partition->pool,
          .mode = tag.mode,
          .count = static_cast<int>(job.nodes.size()),
          .limit = job.limit,
          .keep = exclusive ? tag.keep : 0s,
          .sources = std::move(sources),
          .nodes = job.nodes,
          .jobs = {&job}};
}

// Jobs that wait for one warm node share a need.
void add_need(Pass& pass, std::map<Purpose, std::size_t>& index, Need need) {
  const auto [entry, is_new] = index.try_emplace(need.purpose, pass.needs.size());
  if (is_new) return pass.needs.push_back(std::move(need));
  Need& shared = pass.needs[entry->second];
  if (need.limit > shared.limit) shared.sources = std::move(need.sources);
  shared.limit = std::max(shared.limit, need.limit);
  shared.jobs.push_back(need.jobs.front());
}

// Whether the job has come to a machine that joined for another exclusive run. That can happen in
// the moment after the other has left, before Slurm closes the node.
bool has_anothers_machine(const Pass& pass, const Job& job) {
  return std::ranges::any_of(job.nodes, [&](const std::string& name) {
    const auto served = pass.serving.find(name);
    return served != pass.serving.end() && served->second->run.value_or(job.run()) != job.run();
  });
}

// Makes those machines the job's, if they are just what it would have been given.
bool take_over_machines(Pass& pass, const Need& need) {
  std::vector<Machine*> machines;
  for (const auto& name : need.nodes) {
    const auto served = pass.serving.find(name);
    if (served == pass.serving.end()) return false;
    machines.push_back(served->second);
    const Machine& machine = *served->second;
    if (machine.retiring || machine.order != machines.front()->order || !fits(pass, machine, need))
      return false;
  }
  for (auto* machine : machines) {
    machine->run = need.jobs.front()->run();
    if (machine->earmark && machine->earmark->window.empty()) machine->earmark.reset();
  }
  return true;
}

void start_afresh(Pass& pass, const Job& job, const std::string& cause) {
  if (can_take_back(job)) return take_back(pass, job);
  cancel(pass, job, cause + ", and it cannot be requeued; submit it again");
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

// Returns whether the job may start once its nodes are up.
bool admit(Pass& pass, const Listed& listed, std::map<Purpose, std::size_t>& index,
           Money& committed) {
  const Job& job = *listed.job;
  JobMemory& memory = *listed.memory;
  Run& run = *listed.run;
  if (listed.borrows) {
    hold(
        pass, job.id,
        {fmt::format("its partition {} has cloud nodes but is not a pool's, so it has no quote and "
                     "gets no machine; submit it to one of the pools that `scapacity status` lists",
                     job.partition)});
  }
  if (memory.hold) enforce_hold(pass, job, memory);
  if (memory.hold) return false;
  if (!listed.partition) return true;
  const bool has_machines =
      std::ranges::any_of(job.nodes, [&](const auto& name) { return has_machine(pass, name); });
  if (const auto reason = reason_to_end(pass, listed, has_machines); !reason.empty()) {
    cancel(pass, job, reason);
    return false;
  }
  if (obeys_hold(pass, job, has_machines) || is_doomed(pass, job)) return false;
  if (!has_machines && !memory.tag && pass.now < run.allocated + kTimeForTag) return false;

  // Once its machines have joined, a change to the config comes too late.
  const bool intrudes = has_anothers_machine(pass, job);
  if (!has_machines || !run.admitted || intrudes) {
    const auto tag = tag_of(listed);
    auto need = need_of(listed, tag, vet_terms(pass, listed, tag, committed));
    run.admitted = !need.sources.empty();
    if (!run.admitted) return false;
    if (intrudes && !take_over_machines(pass, need)) {
      start_afresh(pass, job, "Slurm put it on another job's machine, which does not suit it");
      return false;
    }
    if (!has_machines) add_need(pass, index, std::move(need));
  }
  if (has_machines) give_up_on_stragglers(pass, job, memory);
  return fit_to_deadline(pass, job);
}

// Slurm never starts a job that was suspended while it waited. It stays as it is until it is
// resumed, unless that would keep a machine idle.
void rescue_stranded(Pass& pass, const Listed& listed) {
  const Job& job = *listed.job;
  const std::string cause = "it was suspended while it waited for machines";
  if (job.slurm_state != "SUSPENDED") return start_afresh(pass, job, cause);
  if (std::ranges::any_of(job.nodes, [&](const auto& name) { return has_machine(pass, name); })) {
    const auto way_on = can_take_back(job)
                            ? fmt::format("; `scontrol release {}` lets it go on", job.label)
                            : ", and cannot be requeued";
    refuse(pass, listed, {cause + way_on});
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

void vet_pending(Pass& pass, const Listed& listed) {
  const Job& job = *listed.job;
  JobMemory& memory = *listed.memory;
  if (job.cron) {
    // It cannot be changed while it is pending, and each of its times has --max-cost to itself.
    pass.state.spent.erase(job.family);
    return;
  }
  if (memory.hold) enforce_hold(pass, job, memory);
  if (memory.hold && memory.hold->seen && memory.hold->machines > 0 && listed.partition) {
    const auto sources = allowed_sources(listed, tag_of(listed));
    if (sources && has_room_for(pass, *sources, memory.hold->machines)) {
      pass.act({.kind = SlurmAction::Kind::kRelease, .job = job.id});
    }
  }
  // A job that may also run on the site's own nodes is checked only if Slurm gives it ours.
  if (!memory.hold && listed.partition && !listed.has_other_partitions && !job.held && memory.tag) {
    const auto allowed = allowed_sources(listed, *memory.tag).and_then([&](const auto&) {
      return check_next_run(pass, listed);
    });
    if (!allowed) refuse(pass, listed, {allowed.error()});
  }
  // Slurm's delay starts again when a requeued job leaves its last node.
  if (job.slurm_state != "COMPLETING" && std::exchange(memory.hurry, false)) {
    pass.act({.kind = SlurmAction::Kind::kStartNow, .job = job.id});
  }
}

}  // namespace

void admit_jobs(Pass& pass) {
  std::vector<const Listed*> waiting;
  for (const auto& listed : pass.listed) {
    if (listed.memory == nullptr || listed.state == Job::State::kEnded) continue;
    if (listed.state != Job::State::kRunning)
      keep_hold_the_owners(pass, *listed.job, *listed.memory);
    if (listed.state == Job::State::kPending) {
      vet_pending(pass, listed);
    } else if (listed.run != nullptr && listed.run->stranded) {
      rescue_stranded(pass, listed);
    } else if (listed.run != nullptr && listed.state == Job::State::kWaiting) {
      waiting.push_back(&listed);
    }
  }
  std::ranges::stable_sort(waiting, std::greater{},
                           [](const Listed* listed) { return listed->job->priority; });
  auto committed = commitments(pass, waiting);
  std::map<Purpose, std::size_t> index;
  for (const auto* listed : waiting) {
    listed->run->may_start = admit(pass, *listed, index, committed[listed->job->family]);
  }
}

}  // namespace capacity::reconciling
