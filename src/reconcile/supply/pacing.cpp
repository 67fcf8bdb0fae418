#include "reconcile/supply/pacing.h"

#include <algorithm>

#include "capacity/text.h"
#include "model/slices.h"
#include "reconcile/admit/moves.h"

namespace capacity::reconciling {
namespace {

// From the decision to order until the order is placed, and from a boot until the job starts.
constexpr Seconds kTimeToReact = 20s;
// From the end of one run until Slurm has allocated the next.
constexpr Seconds kTimeToChange = 1min;
// A loss with no notice is found only at the next look at its cloud.
constexpr Seconds kTimeToNotice = 1min;

bool is_reliable(const Source* source) { return source->traits.reliable(); }
bool preempts(const Source* source) { return source->traits.preemptible; }

// The last moment at which ordering from a reliable source keeps the job on time.
Time last_call_of(const Course& course) {
  Seconds slice = kLongestDuration;
  for (const auto* source : course.sources)
    slice = std::min(slice, longest_limit(*course.pool, *source).value_or(slice));
  const auto changes = course.at_risk ? course.left / slice + (course.current ? 1 : 0) : 0;
  const auto boot = course.pool->boot_allowance;
  // In a pool too small for both, its next machines are ordered only once the last have gone.
  const bool overlaps = 2 * course.machines <= course.pool->max_machines;
  const auto change = kTimeToChange + (overlaps ? 0s : boot);
  return *course.deadline - course.left - changes * change - boot - kTimeToReact;
}

// How much before the last call a job must be able to start on Spot, so that it survives a loss.
// One that is not resumable would then have to run all over again.
Seconds slack_for_spot(const Course& course) {
  const auto boot = course.current != nullptr ? course.warning : course.pool->boot_allowance;
  return boot + course.at_risk.value_or(course.left) + kTimeToNotice + kTimeToChange;
}

}  // namespace

Course course_of(const Listed& listed, const std::vector<std::string>& sources, Time now) {
  const JobMemory& memory = *listed.memory;
  Course course{.pool = listed.partition->pool,
                .deadline = deadline_of(*listed.job, memory),
                .from = now,
                .left = listed.job->limit,
                .warning = warning_of(memory),
                .machines = listed.job->node_count};
  for (const auto& name : sources) course.sources.push_back(find_source(*course.pool, name));
  if (const auto* terms = resumable_of(memory)) {
    course.left = work_left_at(memory, listed.run, now);
    course.at_risk = terms->at_risk;
  }
  // A job that cannot be requeued would end with its Spot machine.
  if (course.deadline && !can_take_back(*listed.job) &&
      std::ranges::any_of(course.sources, is_reliable))
    std::erase_if(course.sources, preempts);
  if (course.deadline) {
    std::ranges::stable_sort(course.sources, [&](const Source* a, const Source* b) {
      return is_cheaper(*course.pool, *a, *b);
    });
  }
  return course;
}

std::vector<std::string> Timetable::open_at(Time now) const {
  std::vector<std::string> names;
  for (const auto& [source, at] : openings) {
    if (at <= now) names.push_back(source->name);
  }
  return names;
}

Time Timetable::next_change(Time now) const {
  Time next = changes;
  for (const auto& opening : openings) next = opening.at > now ? std::min(next, opening.at) : next;
  return next;
}

Timetable timetable_of(const Sourcing& sourcing, const Course& course, Time now) {
  Timetable table;
  auto sources = course.sources;
  if (!course.deadline) {
    for (const auto* source : sources) table.openings.push_back({source, Time{}});
    return table;
  }
  const Time last_call = last_call_of(course);
  if (std::ranges::any_of(sources, is_reliable)) table.last_call = last_call;
  Seconds kept{};
  if (std::ranges::any_of(sources, preempts) && !std::ranges::all_of(sources, preempts)) {
    const Time spot_closes = last_call - slack_for_spot(course);
    if (course.from > spot_closes) {
      std::erase_if(sources, preempts);
    } else {
      if (course.current == nullptr) table.changes = spot_closes + 1s;
      if (course.at_risk) kept = slack_for_spot(course) + slack_to_keep(course);
    }
  }
  for (const auto* source : sources) {
    const bool is_cheapest = !is_cheaper(*course.pool, *sources.front(), *source);
    table.openings.push_back({source, is_cheapest || preempts(source)
                                          ? Time{}
                                          : last_call - kept - time_in_queue(sourcing, *source)});
  }
  if (now < last_call) {
    table.changes = std::min(table.changes, last_call);
  } else {
    std::stable_partition(table.openings.begin(), table.openings.end(),
                          [](const Opening& opening) { return is_reliable(opening.source); });
  }
  return table;
}

void set_pace(const View& view, const Fleet& fleet, const Sourcing& sourcing, const Course& course,
              const Timetable& timetable, Need& need, Effects& out) {
  need.sources = timetable.open_at(view.now);
  need.paced = course.deadline.has_value();
  need.last_call = timetable.last_call;
  for (const auto* machine : fleet.claimed_by(need.purpose)) {
    const auto& name = machine->stint.source;
    if (contains(course.sources, &view.source(name)) && !contains(need.sources, name))
      need.sources.push_back(name);
  }
  Course idle = course;
  idle.current = nullptr;
  for (const auto* source : course.sources) {
    if (course.at_risk && contains(need.sources, source->name))
      need.zones.try_emplace(source->name, zones_worth_asking(sourcing, idle, *source, view.now));
  }
  out.wake_at(timetable.next_change(view.now));
}

bool is_at_last_call(const Need& need) {
  return need.paced && is_reliable(find_source(*need.pool, need.sources.front()));
}

}  // namespace capacity::reconciling
