#include "reconcile/admit/admission.h"

#include <algorithm>

#include "capacity/text.h"
#include "model/charges.h"
#include "model/choosing.h"
#include "model/slices.h"
#include "reconcile/admit/expiry.h"
#include "reconcile/admit/holds.h"
#include "reconcile/admit/limits.h"
#include "reconcile/admit/moves.h"
#include "reconcile/admit/vetting.h"
#include "reconcile/observe/machines.h"
#include "reconcile/supply/pacing.h"

namespace capacity::reconciling {
namespace {

constexpr int kMostPreemptions = 2;
constexpr const char* kHadItsTime = "it has had all of its --time";
// If AdminComment has lost the tag, the gate's copy is on its way.
constexpr Seconds kTimeForTag = 3s;

// Puts Spot last for a job that has lost it too often, and first the source that it overtook for.
void order_sources(const JobMemory& memory, std::vector<std::string>& sources) {
  if (memory.overtaking) {
    std::stable_partition(sources.begin(), sources.end(),
                          [&](const auto& name) { return name == memory.overtaking->source; });
  }
  if (memory.preemptions.empty() || resumable_of(memory) != nullptr) return;
  std::stable_partition(sources.begin(), sources.end(), [&](const std::string& name) {
    const auto losses = memory.preemptions.find(name);
    return losses == memory.preemptions.end() || losses->second < kMostPreemptions;
  });
}

Purpose purpose_of(const Listed& listed) {
  return listed.partition->mode == Mode::kExclusive ? job_purpose(listed.job->id)
                                                    : node_purpose(listed.job->nodes.front());
}

// Of the jobs on one warm node, the one in the greatest hurry chooses the sources.
auto hurry_of(const Need& need) {
  return std::tuple(is_at_last_call(need), !need.paced, need.paced ? need.sources.size() : 0,
                    need.limit);
}

Need need_of(const Listed& listed, const Tag& tag, std::vector<std::string> sources, Time now) {
  const Job& job = *listed.job;
  Need need{.kind = Need::Kind::kJobs,
            .purpose = purpose_of(listed),
            .pool = listed.partition->pool,
            .mode = tag.mode,
            .count = static_cast<int>(job.nodes.size()),
            .keep = tag.mode == Mode::kExclusive ? tag.keep : 0s,
            .sources = std::move(sources),
            .nodes = job.nodes,
            .jobs = {&job}};
  size_need(listed, need.sources, now, need);
  return need;
}

struct Admission {
  const View& view;
  const Sourcing& sourcing;
  const Nodes& nodes;
  Fleet& fleet;
  Jobs& jobs;
  Needs& needs;
  Effects& out;
  std::map<Purpose, std::size_t> need_index;
  std::map<JobId, Money> committed;  // What each family with a --max-cost has spent, or may yet.

  // "; it was waiting in Google's queue (...)", or nothing.
  std::string last_wait(const Listed& listed) const {
    const Wait& wait = sourcing.searches.get(purpose_of(listed)).wait;
    return wait ? "; it was waiting " + describe(wait) : "";
  }

  // It is empty unless the job has nothing more to wait for.
  std::string reason_to_end(const Listed& listed, bool has_machines) {
    const Job& job = *listed.job;
    const Run& run = *listed.run;
    if (!run.ending.empty()) return run.ending;
    // A client that was never seen may be behind a firewall, or have a name that misleads.
    if (const auto client = view.in.clients.find(job.id); client != view.in.clients.end()) {
      if (!client->second && run.had_client)
        return "the srun or salloc that waited for it has gone";
      jobs.runs.edit(run).had_client = client->second;
    }
    // Slurm looks at a deadline only until it allocates the job.
    if (const auto missed = missed_deadline(job, *listed.memory, view.now); !missed.empty())
      return missed + last_wait(listed);
    if (has_used_its_time(jobs.runs, job, *listed.memory)) return kHadItsTime;
    if (resumable_of(*listed.memory) != nullptr && listed.memory->progress.slices > 0) return "";
    if (bursts(*listed.memory) && can_take_back(job)) return "";
    const auto max_wait = listed.memory->tag ? listed.memory->tag->max_wait : std::nullopt;
    if (has_machines || !max_wait || view.now < run.allocated + *max_wait) return "";
    return fmt::format("no machine came within its --max-wait of {}{}", format_duration(*max_wait),
                       last_wait(listed));
  }

  // A job with --time-min gives up time as its deadline nears. True if its limit fits as it is.
  bool fit_to_deadline(const Job& job) {
    if (!job.deadline) return true;
    const auto left =
        std::chrono::floor<std::chrono::minutes>(*job.deadline - view.now - kTimeToStart);
    if (job.limit <= left) return true;
    out.act(UpdateJob{job.id, Change::kLimitInMinutes, static_cast<std::uint32_t>(left.count())});
    return false;
  }

  bool has_machine(const std::string& name) const {
    const auto* node = view.slurm.node(name);
    return (node != nullptr && node->up()) || fleet.serving(name) != nullptr;
  }

  bool has_any_machine(const Job& job) const {
    return std::ranges::any_of(job.nodes, [&](const auto& name) { return has_machine(name); });
  }

  // Slurm accepts a hold of a waiting job, and would start it all the same. One that cannot be
  // requeued stays where it is and gets no machine, unless its node gets one anyway.
  bool obeys_hold(const Job& job, bool has_machines) {
    if (!job.held) return false;
    if (!can_take_back(job))
      return !has_machines &&
             std::ranges::all_of(view.slurm.jobs_on(job.nodes.front()), &Job::held);
    take_back(jobs, job, Move::Cause::kHold);
    return true;
  }

  // Forcing a dead node down ends a job that cannot be requeued, so an order for it would be
  // wasted.
  bool is_doomed(const Job& job) const {
    return !job.requeueable && std::ranges::any_of(job.nodes, [&](const std::string& name) {
      return nodes.memory.get(name).dead >= job.start;
    });
  }

  void refuse(const Job& job, Hold terms) {
    hold(jobs, out, job.id, std::move(terms));
    enforce_hold(jobs, out, job);
  }

  Hold hold_for_new_quote(const Listed& listed, const Quote& offer) const {
    const auto money = [&](Money amount) { return format_money(amount, view.config.currency); };
    const auto way_on = can_take_back(*listed.job)
                            ? fmt::format("`scontrol release {}` accepts that", listed.job->label)
                            : "submit it again as you now want it";
    const auto quote = quote_of(*listed.memory).value_or(Quote{});
    return {.reason = fmt::format(
                "{} than it was quoted for, so it could cost {} and not {}; {}",
                offer.rate > quote.rate ? "it has a dearer account or QOS" : "Slurm gave it more",
                money(offer.most), money(quote.most), way_on),
            .offer = offer};
  }

  Hold hold_for_losses(const Listed& listed, const Quote& offer) const {
    return {.reason =
                fmt::format("it has lost as much work on Spot as its quote allows for, and may use "
                            "no other source; `scontrol release {}` accepts a quote of {}",
                            listed.job->label, format_money(offer.most, view.config.currency)),
            .offer = offer};
  }

  // Sets the most that the run can cost, within what is left of its family's --max-cost.
  Result<> set_ceiling(const Listed& listed, std::vector<std::string>& sources) {
    const JobId family = listed.job->family;
    const bool bounded = listed.memory->tag && listed.memory->tag->max_cost;
    if (bounded && committed.try_emplace(family, jobs.spent.get(family)).second) {
      for (const auto* run : jobs.runs.of_family(family))
        committed[family] += run->ended ? Money{} : run->ceiling;
    }
    const auto others = bounded ? committed[family] - listed.run->ceiling : Money{};
    const auto ceiling = apply_max_cost(view, listed, others, sources);
    if (listed.run->ceiling != ceiling.value_or(Money{}))
      jobs.runs.edit(*listed.run).ceiling = ceiling.value_or(Money{});
    if (bounded) committed[family] = others + listed.run->ceiling;
    return ceiling.map([](Money) {});
  }

  // The sources that the job may use, or else the hold that it gets.
  tl::expected<std::vector<std::string>, Hold> vet_waiting(const Listed& listed, const Tag& tag) {
    auto sources = allowed_sources(listed, tag);
    if (!sources) return tl::unexpected(Hold{sources.error()});
    if (const auto room = check_reservations(view, sourcing, *listed.job, *sources); !room)
      return tl::unexpected(
          Hold{.reason = room.error(), .machines = static_cast<int>(listed.job->nodes.size())});
    if (auto offer = dearer_quote(view, listed, *sources)) {
      const auto quote = quote_of(*listed.memory).value_or(Quote{});
      if (offer->per_hour > quote.per_hour)
        return tl::unexpected(hold_for_new_quote(listed, *offer));
      // Its own rate is so far under the quoted one that its owner has nothing to accept.
      if (resumable_of(*listed.memory) != nullptr) offer->most = quote.most;
      jobs.memory.edit(listed.id).quote = offer;
    }
    if (const auto offer = keep_losses_within_quote(view, listed, *sources))
      return tl::unexpected(hold_for_losses(listed, *offer));
    if (const auto affordable = set_ceiling(listed, *sources); !affordable)
      return tl::unexpected(Hold{affordable.error()});
    order_sources(*listed.memory, *sources);
    return std::move(*sources);
  }

  // Jobs that wait for one warm node share a need.
  void add_need(Need need) {
    const auto [entry, is_new] = need_index.try_emplace(need.purpose, needs.size());
    if (is_new) return needs.push_back(std::move(need));
    Need& shared = needs[entry->second];
    if (hurry_of(need) > hurry_of(shared)) {
      shared.sources = std::move(need.sources);
      shared.paced = need.paced;
    }
    shared.last_call = std::min(shared.last_call, need.last_call);
    shared.limit = std::max(shared.limit, need.limit);
    shared.least.reset();
    shared.jobs.push_back(need.jobs.front());
  }

  // Whether the job has come to a machine that joined for another exclusive run. That can happen in
  // the moment after the other has left, before Slurm closes the node.
  bool has_anothers_machine(const Job& job) const {
    return std::ranges::any_of(job.nodes, [&](const std::string& name) {
      const auto* machine = fleet.serving(name);
      return machine != nullptr && machine->run.value_or(job.run()) != job.run();
    });
  }

  // Makes those machines the job's, if they are just what it would have been given.
  bool take_over_machines(const Need& need) {
    const auto* first = fleet.serving(need.nodes.front());
    for (const auto& name : need.nodes) {
      const auto* machine = fleet.serving(name);
      if (machine == nullptr || machine->retiring || machine->id.order != first->id.order ||
          !fits(view, fleet, *machine, need))
        return false;
    }
    for (const auto& name : need.nodes) {
      fleet.update(*fleet.serving(name), [&](Machine& next) {
        next.run = need.jobs.front()->run();
        if (!next.in_window()) next.earmark.reset();
      });
    }
    return true;
  }

  void start_afresh(const Job& job, Move::Cause cause, const std::string& words) {
    if (can_take_back(job)) return take_back(jobs, job, cause);
    cancel(jobs, out, job, words + ", and it cannot be requeued; submit it again");
  }

  // If the ledger is lost while a job's machines join, nothing else would replace one that never
  // does.
  bool has_straggler(const Job& job) const {
    return view.now >= view.in.up_since + kTimeToRegister &&
           std::ranges::any_of(job.nodes, [&](const auto& name) {
             return !has_machine(name) && !nodes.memory.get(name).dead;
           });
  }

  Need paced(const Listed& listed, Need need) const {
    if (!listed.job->deadline && resumable_of(*listed.memory) == nullptr) return need;
    const auto course = course_of(listed, need.sources, view.now);
    set_pace(view, fleet, sourcing, course, timetable_of(sourcing, course, view.now), need, out);
    return need;
  }

  bool has_doomed_machine(const Job& job) const {
    return std::ranges::any_of(job.nodes, [&](const std::string& name) {
      const auto* machine = fleet.serving(name);
      return machine != nullptr && (machine->notice || machine->broken);
    });
  }

  // Returns whether the job may start once its nodes are up.
  bool admit(const Listed& listed) {
    const Job& job = *listed.job;
    const JobMemory& memory = *listed.memory;
    const Run& run = *listed.run;
    if (listed.borrows) {
      hold(jobs, out, job.id,
           {fmt::format(
               "its partition {} has cloud nodes but is not a pool's, so it has no quote and "
               "gets no machine; submit it to one of the pools that `scapacity status` lists",
               job.partition)});
    }
    if (memory.hold) enforce_hold(jobs, out, job);
    if (memory.hold) return false;
    if (!listed.partition) return true;
    const bool has_machines = has_any_machine(job);
    if (const auto reason = reason_to_end(listed, has_machines); !reason.empty()) {
      cancel(jobs, out, job, reason);
      return false;
    }
    if (obeys_hold(job, has_machines) || is_doomed(job) || is_being_taken_back(job, memory))
      return false;
    if (has_machines && has_doomed_machine(job)) {
      // A warm node is drained only once it is up. Until then Slurm would put the job straight
      // back.
      const auto* node = view.slurm.node(job.nodes.front());
      if (listed.partition->mode != Mode::kExclusive && node != nullptr && !node->up())
        return false;
      start_afresh(job, Move::Cause::kWrongMachine,
                   "its machine failed, or got a notice, as it was to start");
      return false;
    }
    if (!has_machines && !memory.tag && view.now < run.allocated + kTimeForTag) return false;

    // Once its machines have joined, a change to the config comes too late.
    const bool intrudes = has_machines && has_anothers_machine(job);
    if (!has_machines || !run.admitted || intrudes) {
      const auto tag = tag_of(listed);
      auto sources = vet_waiting(listed, tag);
      if (run.admitted != sources.has_value()) jobs.runs.edit(run).admitted = sources.has_value();
      if (!sources) {
        refuse(job, std::move(sources.error()));
        return false;
      }
      auto need = need_of(listed, tag, std::move(*sources), view.now);
      if (intrudes && !take_over_machines(need)) {
        start_afresh(job, Move::Cause::kWrongMachine,
                     "Slurm put it on another job's machine, which does not suit it");
        return false;
      }
      if (!has_machines) add_need(paced(listed, std::move(need)));
    }
    if (has_machines && has_straggler(job)) {
      start_afresh(job, Move::Cause::kWrongMachine, "only some of its machines joined");
      return false;
    }
    return fit_to_lease(view, fleet, listed, purpose_of(listed), out) &&
           (resumable_of(memory) != nullptr || fit_to_deadline(job));
  }

  // Slurm never starts a job that was suspended while it waited. It stays as it is until it is
  // resumed, unless that would keep a machine idle.
  void rescue_stranded(const Job& job) {
    const std::string cause = "it was suspended while it waited for machines";
    if (job.slurm_state != "SUSPENDED") return start_afresh(job, Move::Cause::kSuspension, cause);
    if (!has_any_machine(job)) return;
    refuse(job, {cause + (can_take_back(job)
                              ? fmt::format("; `scontrol release {}` lets it go on", job.label)
                              : ", and cannot be requeued")});
  }

  // Slurm ends a job that is too late only if it knows the deadline.
  bool end_if_over(const Job& job, const JobMemory& memory) {
    const bool is_done = has_used_its_time(jobs.runs, job, memory);
    if (!is_done && missed_deadline(job, memory, view.now).empty()) return false;
    if (memory.ending.empty()) {
      jobs.memory.edit(job.id).ending =
          is_done
              ? kHadItsTime
              : fmt::format("Slurm did not allocate it in time to run for {} before its --deadline",
                            format_duration(resumable_of(memory)->work));
      out.log("", job_purpose(job.id), "ended: " + memory.ending);
    }
    out.notes[job.id] = "ended: " + memory.ending;
    out.act(CancelJob{job.id, job.name_for_slurm()});
    return true;
  }

  void vet_pending(const Listed& listed) {
    const Job& job = *listed.job;
    const JobMemory& memory = *listed.memory;
    // It cannot be changed while it is pending, and each of its times has --max-cost to itself.
    if (job.cron) return jobs.spent.erase(job.family);
    if (resumable_of(memory) != nullptr && end_if_over(job, memory)) return;
    if (memory.hold) enforce_hold(jobs, out, job);
    if (memory.hold && memory.hold->seen && memory.hold->machines > 0 && listed.partition) {
      const auto sources = allowed_sources(listed, tag_of(listed));
      if (sources && has_room_for(view, sourcing, *sources, memory.hold->machines))
        out.act(UpdateJob{job.id, Change::kRelease});
    }
    // A job that may also run on the site's own nodes is checked only if Slurm gives it ours.
    if (!memory.hold && listed.partition && !listed.has_other_partitions && !job.held &&
        memory.tag) {
      const auto allowed = allowed_sources(listed, *memory.tag).and_then([&](const auto& sources) {
        reset_pending_limit(listed, sources, out);
        return check_next_run(view, jobs, listed);
      });
      if (!allowed) refuse(job, {allowed.error()});
    }
  }
};

}  // namespace

void admit_jobs(const View& view, const Scope& scope, const Sourcing& sourcing, const Nodes& nodes,
                Fleet& fleet, Jobs& jobs, Needs& needs, Effects& out) {
  Admission admission{view, sourcing, nodes, fleet, jobs, needs, out};
  std::vector<const Listed*> waiting;
  for (const auto& listed : scope.jobs) {
    if (listed.memory == nullptr || listed.state == Job::State::kEnded) continue;
    if (listed.state != Job::State::kRunning)
      keep_hold_the_owners(jobs, out, *listed.job, *listed.memory);
    if (listed.state == Job::State::kPending) {
      admission.vet_pending(listed);
    } else if (listed.run != nullptr && listed.run->stranded) {
      admission.rescue_stranded(*listed.job);
    } else if (listed.run != nullptr && listed.state == Job::State::kWaiting) {
      waiting.push_back(&listed);
    }
  }
  std::ranges::stable_sort(waiting, std::greater{},
                           [](const Listed* listed) { return listed->job->priority; });
  for (const auto* listed : waiting) {
    const bool may_start = admission.admit(*listed);
    if (listed->run->may_start != may_start) jobs.runs.edit(*listed->run).may_start = may_start;
  }
}

}  // namespace capacity::reconciling
