#include "reconcile/supply/next_machines.h"

#include <algorithm>

#include "capacity/text.h"
#include "model/slices.h"
#include "reconcile/admit/interruptions.h"
#include "reconcile/admit/limits.h"
#include "reconcile/admit/moves.h"
#include "reconcile/admit/vetting.h"
#include "reconcile/releases.h"
#include "reconcile/supply/pacing.h"
#include "reconcile/supply/warm.h"

namespace capacity::reconciling {
namespace {

// A requeued job that Slurm has not allocated by then is behind others, who can use its machines.
constexpr Seconds kTimeToReturn = 5min;

// No slice is cut to less than half, however early its next machines might have to be ordered.
Time middle_of_run(const Job& job) { return job.start + job.limit / 2; }

struct NextMachines {
  const View& view;
  const Sourcing& sourcing;
  Fleet& fleet;
  Jobs& jobs;
  Needs& needs;
  Effects& out;

  bool is_searching(JobId job) const { return sourcing.searches.contains(job_purpose(job)); }

  // The sources that have delivered for the job, or have its order.
  std::vector<std::string> sources_engaged(const Listed& listed) const {
    std::vector<std::string> names;
    if (!is_searching(listed.id)) return names;
    for (const auto* machine : fleet.claimed_by(job_purpose(listed.id)))
      names.push_back(machine->stint.source);
    for (const auto* order : fleet.open_orders(listed.partition->pool->name)) {
      if (order->purpose == job_purpose(listed.id)) names.push_back(order->source);
    }
    return names;
  }

  Need need_ahead_of(const Listed& listed, const std::vector<std::string>& sources) const {
    const Job& job = *listed.job;
    const auto tag = tag_of(listed);
    // While a job completes, Slurm counts only the nodes that have yet to finish with it.
    const int count = listed.run != nullptr ? listed.run->node_count : job.node_count;
    Need need{.kind = Need::Kind::kNext,
              .purpose = job_purpose(job.id),
              .pool = listed.partition->pool,
              .mode = tag.mode,
              .count = count,
              .keep = tag.mode == Mode::kExclusive ? tag.keep : 0s,
              .ahead_of = &job};
    size_need(listed, sources, view.now, need);
    return need;
  }

  void add(Need need) {
    jobs.looking_ahead[need.ahead_of->id] = {need.pool->name};
    needs.push_back(std::move(need));
  }

  void keep_while_requeued(const Listed& listed) {
    const Job& job = *listed.job;
    const bool is_back = job.state == Job::State::kPending && job.slurm_state != "COMPLETING";
    // The move of a job that has left on its signal is planned later in this pass.
    const bool is_leaving =
        listed.memory->move ||
        (listed.run != nullptr && is_to_go_on(*listed.run, *listed.memory, job.limit));
    if (is_back ? job.restarts == 0 || view.now > job.submit + kTimeToReturn : !is_leaving) return;
    const auto engaged = sources_engaged(listed);
    auto sources = allowed_sources(listed, tag_of(listed)).value_or(std::vector<std::string>());
    auto need = need_ahead_of(listed, sources);
    std::erase_if(sources, [&](const auto& name) { return !contains(engaged, name); });
    // One that was taken back while it waited leaves an orphan, which others may have.
    if (sources.empty() || !has_run(listed)) return;
    need.sources = std::move(sources);
    out.wake_at(job.submit + kTimeToReturn + 1s);
    add(std::move(need));
  }

  bool has_run(const Listed& listed) const {
    const auto runs = jobs.runs.of_job(listed.id);
    return runs.empty() ? listed.memory->progress.slices > 0 : runs.back()->started.has_value();
  }

  // One machine replaces a warm one, so only one of the jobs on that looks for it.
  bool leaves_search_to_another(const Listed& listed) const {
    const Job& job = *listed.job;
    if (listed.partition->mode == Mode::kExclusive || is_searching(job.id)) return false;
    return is_interrupted(job, *listed.memory) ||
           std::ranges::any_of(view.slurm.jobs_on(job.nodes.front()), [&](const Job* other) {
             return other != &job && jobs.looking_ahead.contains(other->id);
           });
  }

  // Whether a member of the warm set has the GPUs and the lease for all the jobs on this one's
  // node.
  bool set_has_room(const Listed& listed, Time until) const {
    const auto& [pool, mode] = *listed.partition;
    if (mode == Mode::kExclusive || !sources_engaged(listed).empty()) return false;
    const auto gpus_on = [&](const std::string& node) {
      int gpus = 0;
      for (const auto* job : view.slurm.jobs_on(node)) gpus += job->gpus;
      return gpus;
    };
    const int wanted = gpus_on(listed.job->nodes.front());
    const int size = pool->gpus;
    const bool shares = mode == Mode::kSemiStatic && size > 0;
    return std::ranges::any_of(members(fleet, *pool, mode), [&](const Machine* machine) {
      const bool has_gpus = shares ? gpus_on(machine->node) + wanted <= size
                                   : view.slurm.jobs_on(machine->node).empty();
      return has_gpus && !machine->retiring && !machine->earmark &&
             machine->node != listed.job->nodes.front() && !out.is_leaving(machine->node) &&
             until + listed.partition->pool->margin <= machine->lease_end;
    });
  }

  // Each source is asked just early enough to have a machine ready when the job must save.
  Timetable before_lease_end(const Listed& listed, Course course) const {
    const Job& job = *listed.job;
    if (work_left_at(*listed.memory, listed.run, end_of_run(job)) == 0s) return {};
    // It may leave as soon as Slurm signals it.
    course.from = end_of_run(job) - earliest_warning(*listed.memory->tag);
    course.left = work_left_at(*listed.memory, listed.run, course.from);
    auto table = timetable_of(sourcing, course, view.now);
    const Time boot = course.from - course.pool->boot_allowance;
    for (auto& [source, at] : table.openings)
      at = std::max({at, boot - time_in_queue(sourcing, *source), middle_of_run(job)});
    return table;
  }

  // Opens the sources to which a move would repay, in the zones where it would.
  void add_cheaper(const Listed& listed, const Course& course, Timetable& table, Need& need) const {
    const auto engaged = sources_engaged(listed);
    const auto due = table.open_at(view.now);
    const auto current = std::ranges::find(course.sources, course.current);
    auto place = table.openings.begin();
    const auto from_now = timetable_of(sourcing, course, view.now);
    // A move takes time, which a job past its last call does not have.
    if (view.now >= from_now.last_call) return;
    for (const auto& opening : from_now.openings) {
      const Source& source = *opening.source;
      if (contains(due, source.name) || !is_cheaper(*course.pool, source, *course.current) ||
          std::ranges::find(course.sources, &source) > current)
        continue;
      auto zones = zones_worth_asking(sourcing, course, source, view.now);
      // A machine that is on its way has been paid for, unless the job is about to finish.
      const bool is_coming = contains(engaged, source.name) &&
                             course.left > course.warning + course.pool->boot_allowance;
      if (zones.empty() && !is_coming) continue;
      need.zones[source.name] = std::move(zones);
      place = std::next(table.openings.insert(place, {&source, Time{}}));
    }
  }

  // The source of the need's machines, once all are ready.
  const Source* delivered(const Need& need) const {
    const auto& claimed = fleet.claimed_by(need.purpose);
    const bool ready =
        std::ssize(claimed) == need.count &&
        std::ranges::all_of(claimed, [&](const Machine* machine) {
          return machine->state == Machine::State::kSpare && fits(view, fleet, *machine, need);
        });
    return ready ? &view.source((*claimed.begin())->stint.source) : nullptr;
  }

  // Waiting any longer would have the site pay for both sets of machines.
  void move_to(const Listed& listed, const Source& source, const Course& course, bool is_due) {
    if (!is_due) {
      return interrupt(jobs, out, listed, Move::Cause::kCheaper,
                       fmt::format("cheaper machines from {} were ready for it", source.name));
    }
    const auto* words = "its lease was running out, and its next machines were ready";
    interrupt(jobs, out, listed, Move::Cause::kLeaseEnd, words);
    if (warm_set(*course.pool, listed.partition->mode) == nullptr) return;
    // Otherwise Slurm would put the jobs straight back.
    const auto& node = listed.job->nodes.front();
    if (const auto* old = fleet.serving(node); old != nullptr && !old->retiring)
      retire(fleet, *old, "its jobs have moved to a machine with a new lease");
    for (const auto* job : view.slurm.jobs_on(node)) {
      const Listed other{.job = job,
                         .id = job->id,
                         .memory = jobs.memory.find(job->id),
                         .run = jobs.runs.all().find(job->run())};
      if (job->state == Job::State::kRunning && other.memory != nullptr && other.run != nullptr &&
          resumable_of(*other.memory) != nullptr && can_take_back(*job) &&
          work_before(*other.memory, other.run) > job->limit)
        interrupt(jobs, out, other, Move::Cause::kLeaseEnd, words);
    }
  }

  void look_ahead(const Listed& listed) {
    const Job& job = *listed.job;
    const JobMemory& memory = *listed.memory;
    const auto* terms = resumable_of(memory);
    const auto* noticed = machine_with_notice(fleet, job);
    const bool is_evicted =
        listed.run->on_broken_gpu ||
        (noticed != nullptr && (terms != nullptr || noticed->notice->at < end_of_run(job)));
    if ((terms == nullptr && !is_evicted) || job.heterogeneous || leaves_search_to_another(listed))
      return;
    auto sources = allowed_sources(listed, tag_of(listed));
    if (!sources || keep_losses_within_quote(view, listed, *sources)) return;
    auto course = course_of(listed, *sources, view.now);
    auto need = need_ahead_of(listed, *sources);
    const auto* current = find_source(*course.pool, listed.run->record.source);
    const bool is_leaving = is_evicted || is_interrupted(job, memory);
    Timetable table;
    bool is_due = true;
    Time leaves = view.now;
    if (is_evicted) {
      // A job that is not resumable stays until the cloud takes its machine.
      if (terms == nullptr && noticed != nullptr) leaves = std::max(leaves, noticed->notice->at);
      if (terms == nullptr) need.least = need.least_limit();
      course.from = leaves;
    }
    if (is_leaving) {
      table = timetable_of(sourcing, course, view.now);
    } else if (current != nullptr) {
      course.current = current;
      table = before_lease_end(listed, course);
      is_due = !table.open_at(view.now).empty();
      if (need.mode == Mode::kExclusive) add_cheaper(listed, course, table, need);
      if (need.mode != Mode::kExclusive) leaves = end_of_run(job);
    }
    need.limit += leaves - view.now;
    out.wake_at(table.next_change(view.now));
    if (table.open_at(view.now).empty() || set_has_room(listed, view.now + need.limit)) return;
    set_pace(view, fleet, sourcing, course, table, need, out);
    // A job that works can keep its place in every queue.
    need.paced = need.paced || !is_due;
    if (const auto* source = is_leaving ? nullptr : delivered(need))
      move_to(listed, *source, course, is_due);
    add(std::move(need));
  }
};

}  // namespace

void plan_next_machines(const View& view, const Scope& scope, const Sourcing& sourcing,
                        Fleet& fleet, Jobs& jobs, Needs& needs, Effects& out) {
  NextMachines next{view, sourcing, fleet, jobs, needs, out};
  for (const auto id : scope.unlisted) jobs.looking_ahead.erase(id);
  for (const auto& listed : scope.jobs) {
    if (listed.memory == nullptr) continue;
    jobs.looking_ahead.erase(listed.id);
    if (!listed.partition || listed.memory->hold || listed.state == Job::State::kWaiting) continue;
    const Job& job = *listed.job;
    if (!can_take_back(job) || (job.held && listed.state == Job::State::kPending)) continue;
    const bool runs = listed.state == Job::State::kRunning && listed.run != nullptr &&
                      listed.run->started && listed.run->lost_nodes.empty();
    if (runs) {
      next.look_ahead(listed);
    } else if (next.is_searching(listed.id)) {
      next.keep_while_requeued(listed);
    }
  }
}

}  // namespace capacity::reconciling
