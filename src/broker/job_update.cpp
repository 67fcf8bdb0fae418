#include "broker/job_update.h"

#include <algorithm>

#include "capacity/cloud_names.h"
#include "capacity/text.h"
#include "model/charges.h"
#include "model/slices.h"

namespace capacity {
namespace {

using Records = std::vector<const Job*>;

template <class... Args>
tl::unexpected<Answer> decline(int status, fmt::format_string<Args...> format, Args&&... args) {
  return tl::unexpected(Answer{status, fmt::format(format, std::forward<Args>(args)...)});
}

// Slurm has one record, such as "42_[3-9]", for all the tasks that it has yet to look at.
std::int64_t tasks_in(const Job& job) {
  const auto list = job.label.find('[');
  if (list == std::string::npos) return 1;
  return count_array_tasks(
      std::string_view(job.label).substr(list + 1, job.label.size() - list - 2));
}

// A job that Slurm has made larger than its quote has been offered one for its present size.
std::optional<Quote> quote_in(const Partition& partition, const Tag& tag, const JobMemory& memory) {
  if (memory.hold && memory.hold->offer) return memory.hold->offer;
  if (memory.quote) return memory.quote;
  if (const auto* choice = find_choice(tag, partition.pool->name))
    return choice->mode == partition.mode ? std::optional(choice->quote) : std::nullopt;
  return tag.pool == partition.pool->name && tag.mode == partition.mode ? tag.quote : std::nullopt;
}

WaitingJob waiting_job(const Config& config, const SlurmSetup& slurm, const Job& job,
                       const JobMemory& memory, Time now) {
  WaitingJob waiting{.tag = find_tag(job.admin_comment).value_or(memory.tag.value_or(Tag{})),
                     .in = first_cloud_partition(config, job.partition),
                     .site = site_partitions(config, job.partition),
                     .allocated = job.allocated(),
                     .size = job.allocated() ? allocation_of(job) : job.asked,
                     .account = job.account,
                     .qos = job.qos,
                     .cluster = slurm.cluster,
                     .limit = job.limit,
                     .earliest_start = std::clamp(job.begin, now, now + kLongestDuration),
                     .deadline = deadline_of(job, memory),
                     .tasks = tasks_in(job),
                     .in_family = job.in_family(),
                     .requeueable = job.requeueable};
  if (waiting.in) waiting.quote = quote_in(*waiting.in, waiting.tag, memory);
  if (const auto& resumable = waiting.tag.resumable) {
    waiting.limit = std::max<Seconds>(resumable->work - memory.progress.done, 1min);
    waiting.done = memory.progress.cost;
  }
  // A resumable job stays in the pool in which it has begun.
  const auto* here = waiting.in ? find_choice(waiting.tag, waiting.in->pool->name) : nullptr;
  if (here != nullptr && memory.progress.slices > 0) {
    waiting.tag = with_choice(waiting.tag, *here);
    waiting.tag.choices.clear();
  }
  return waiting;
}

// Tasks that are alike get one line of the quote between them.
struct Alike {
  WaitingJob waiting;
  Records records;
};

std::vector<Alike> group_alike(const Config& config, const State& state, const SlurmSetup& slurm,
                               const Records& records, Time now) {
  std::vector<Alike> groups;
  std::map<std::string, std::size_t> known;
  for (const auto* job : records) {
    auto waiting = waiting_job(config, slurm, *job, state.jobs.memory.get(job->id), now);
    const auto key = fmt::format("{} {} {} {} {} {} {} {}", job->heterogeneous ? job->label : "",
                                 job->partition, format_tag(waiting.tag), waiting.limit.count(),
                                 format_quote(waiting.quote.value_or(Quote{})), waiting.done.micros,
                                 name_as_word(job->account), name_as_word(job->qos));
    const auto [entry, is_new] = known.try_emplace(key, groups.size());
    if (is_new) {
      groups.push_back({std::move(waiting), {job}});
      continue;
    }
    Alike& group = groups[entry->second];
    group.records.push_back(job);
    // The quote must cover the largest, and only an allocation says exactly what that is.
    WaitingJob& all = group.waiting;
    all.tasks += waiting.tasks;
    all.allocated = all.allocated && waiting.allocated;
    all.size = {std::max(all.size.machines, waiting.size.machines),
                std::max(all.size.gpus, waiting.size.gpus),
                std::max(all.size.cpus, waiting.size.cpus),
                std::max(all.size.memory_mb, waiting.size.memory_mb)};
  }
  return groups;
}

// What the family has spent, and what the runs that are not being changed may yet.
Money used_by_others(const Jobs& jobs, const Records& records) {
  Money used = jobs.spent.get(records.front()->family);
  std::set<JobId> changing;
  for (const auto* job : records) changing.insert(job->id);
  for (const auto* run : jobs.runs.of_family(records.front()->family)) {
    if (!run->ended && !changing.contains(run->record.key.job)) used += run->ceiling;
  }
  return used;
}

// What a job that Slurm has allocated is past changing.
Result<> check_in_time(const State& state, const Job& job, const Requote& terms,
                       const OptionChange& change, Time now) {
  if (!job.allocated()) return {};
  const auto& claimed = state.fleet.claimed_by(job_purpose(job.id));
  const auto* machine = claimed.empty() ? state.fleet.serving(job.nodes.front()) : *claimed.begin();
  if (machine != nullptr &&
      (terms.destination || !contains(terms.tag.sources, machine->stint.source))) {
    return fail("its machines have already come from {}; let it run, or cancel it",
                machine->stint.source);
  }
  const auto* run = state.jobs.runs.all().find(job.run());
  if (run == nullptr || !change.given.max_wait || now < run->allocated + *change.given.max_wait)
    return {};
  return fail("it has waited {} already; give a longer --max-wait, or cancel it",
              format_duration(now - run->allocated));
}

// The broker withdraws by itself an order whose source the job no longer accepts.
std::vector<OrderKey> outdated_orders(const Config& config, const Fleet& fleet, const Job& job,
                                      const Tag& old, const Tag& tag) {
  std::vector<OrderKey> keys;
  if (!job.allocated() || tag.mode != Mode::kExclusive) return keys;
  const Pool& pool = *find_pool(config, tag.pool);
  const auto& first = tag.sources.front();
  for (const auto* order : fleet.open_orders(pool.name)) {
    if (order->purpose != job_purpose(job.id)) continue;
    // A source that the job had put first before has had its turn.
    const auto* before = find_choice(old, pool.name);
    const auto& earlier = before != nullptr ? before->sources : old.sources;
    const bool is_passed_over =
        order->source != first &&
        std::ranges::find(earlier, first) > std::ranges::find(earlier, order->source);
    const bool is_short =
        tag.keep > old.keep &&
        order->lease < lease_wanted(pool, *find_source(pool, order->source), job.limit, tag.keep);
    if (is_passed_over || is_short || !contains(tag.sources, order->source))
      keys.push_back(order->key);
  }
  return keys;
}

JobChange change_of(const Config& config, const State& state, const Job& job, const Tag& old,
                    const Requote& terms) {
  JobChange change{job, terms.tag};
  if (const auto& to = terms.destination) {
    change.must_leave = job.allocated() || terms.tag.burst || job.slurm_state == "COMPLETING";
    change.relocation = {job.id, partition_name(*find_pool(config, to->pool), to->mode), to->layout,
                         terms.tag.shares && to->mode != Mode::kExclusive};
  }
  // A dearer quote, and more boots after failed ones, are for the owner to accept. A budget lets
  // its own jobs go.
  const JobMemory& memory = state.jobs.memory.get(job.id);
  change.releases = memory.hold && !memory.hold->offer && !memory.hold->over_budget &&
                    memory.failed_boots == 0 && job.held && !job.held_by_admin;
  change.outdated = outdated_orders(config, state.fleet, job, old, terms.tag);
  return change;
}

tl::expected<Records, Answer> changeable_records(const Config& config, const Reading& slurm,
                                                 const Viewer& viewer, const std::string& label,
                                                 const OptionChange& change) {
  auto records = records_named(slurm, label);
  const auto family = label.substr(0, label.find_first_of("_+"));
  const auto whole = records_named(slurm, family);
  if (whole.empty() || !viewer.may_see(whole.front()->uid, whole.front()->account)) {
    return decline(404,
                   "no job {} that you may see has asked for capacity; check the id with squeue. A "
                   "job that waits only for the site's own nodes must be submitted again",
                   one_line(label, 40));
  }
  const auto is_anothers = [&](const Job* job) {
    return !viewer.admin && job->uid != viewer.uid && !contains(viewer.coordinates, job->account);
  };
  if (std::ranges::any_of(whole, is_anothers)) {
    return decline(403,
                   "only its owner, a coordinator of its account or a Slurm administrator "
                   "may change job {}",
                   family);
  }
  if (whole.front()->cron)
    return decline(409, "Slurm lets nobody change a scrontab job; change its line with scrontab");
  if (records.empty()) {
    return decline(409,
                   "Slurm does not list {} by itself; `scapacity update {}` changes all of "
                   "the job that still waits",
                   one_line(label, 40), family);
  }
  if (label != family && change.changes_max_cost())
    return decline(409, "all of job {0} shares one --max-cost; use `scapacity update {0}`", family);
  const Job& first = *records.front();
  std::erase_if(records, [&](const Job* job) { return !waits_for_pool(config, *job); });
  if (!records.empty()) return records;
  if (first.state == Job::State::kPending) {
    return decline(409,
                   "job {} waits only for the site's own nodes; submit it again with those "
                   "options",
                   label);
  }
  return decline(409, "job {} has {}, and only one that waits can be changed", label,
                 first.state == Job::State::kEnded ? "ended" : "started");
}

}  // namespace

std::vector<const Job*> records_named(const Reading& slurm, const std::string& label) {
  const auto number =
      parse_count(std::string_view(label).substr(0, label.find_first_of("_+"))).value_or(0);
  const JobId id{static_cast<std::uint32_t>(number > UINT32_MAX ? 0 : number)};
  const bool is_bare = parse_count(label).has_value();
  Records records;
  for (const auto* job : slurm.family(id)) {
    if (is_bare || job->label == label) records.push_back(job);
  }
  if (const auto* job = slurm.job(id); is_bare && job != nullptr && !job->in_family())
    records.push_back(job);
  return records;
}

bool waits_for_pool(const Config& config, const Job& job) {
  if (job.state != Job::State::kPending && job.state != Job::State::kWaiting) return false;
  if (first_cloud_partition(config, job.partition)) return true;
  return !job.allocated() && !find_tag(job.admin_comment).value_or(Tag{}).choices.empty();
}

bool has_same_terms(std::optional<Tag> one, std::optional<Tag> other) {
  for (auto* tag : {&one, &other}) {
    if (!*tag) continue;
    (*tag)->left.reset();
    (*tag)->signalled.reset();
    if (!(*tag)->choices.empty()) *tag = with_choice(**tag, (*tag)->choices.front());
  }
  return one == other;
}

tl::expected<JobUpdate, Answer> plan_update(const Config& config, const State& state,
                                            const Reading& slurm, const Viewer& viewer,
                                            const std::string& label, const OptionChange& change,
                                            Time now) {
  const auto records = changeable_records(config, slurm, viewer, label, change);
  if (!records) return tl::unexpected(records.error());
  JobUpdate update;
  Money used = used_by_others(state.jobs, *records);
  auto groups = group_alike(config, state, slurm.cluster().setup, *records, now);
  for (auto& [waiting, alike] : groups) {
    const auto name = groups.size() > 1 ? alike.front()->label : label;
    waiting.used = used;
    const auto terms = requote(config, waiting, change);
    if (!terms) return decline(409, "job {} was not changed: {}", name, terms.error());
    used += terms->most;
    for (const auto& line : terms->lines)
      update.lines.push_back(groups.size() > 1 ? fmt::format("{}: {}", name, line) : line);
    for (const auto* job : alike) {
      if (const auto timely = check_in_time(state, *job, *terms, change, now); !timely)
        return decline(409, "job {} was not changed: {}", job->label, timely.error());
      update.changes.push_back(change_of(config, state, *job, waiting.tag, *terms));
    }
  }
  return update;
}

}  // namespace capacity
