#include "placement/requote.h"

#include <algorithm>

#include "capacity/text.h"
#include "placement/sources.h"

namespace capacity {
namespace {

// One pool in which the job may run, before and after the change.
struct Requoted {
  Choice choice;
  Result<std::string> line;
};

Result<> check_changeable(const WaitingJob& job, const JobOptions& given) {
  if (!given.node_class.empty())
    return fail("--node-class decides where a job is placed; submit it again with that option");
  if (given.resumable && !job.tag.resumable) {
    return fail(
        "--resumable changes a job's time limit, deadline and output as it is submitted; submit it "
        "again with that option");
  }
  const auto differs = [&](const Choice& choice) { return choice.mode != given.mode; };
  if (given.mode && !job.tag.site.empty() && std::ranges::any_of(job.tag.choices, differs)) {
    return fail("another --capacity-mode would change what it asks of {} too; submit it again",
                job.tag.site);
  }
  if (given.burst_after && !job.tag.burst && job.tag.site.empty()) {
    return fail(
        "--burst-after is for a job that was submitted to one of the site's partitions and quoted "
        "for a pool as well; submit it again with that option");
  }
  return {};
}

Tag with_new_limits(Tag tag, const OptionChange& change) {
  const JobOptions& given = change.given;
  if (given.max_wait || change.no_max_wait) tag.max_wait = given.max_wait;
  if (change.changes_max_cost()) tag.max_cost = given.max_cost;
  tag.keep = given.keep.value_or(tag.keep);
  if (given.burst_after)
    tag.burst = Burst{*given.burst_after, true, tag.burst.value_or(Burst{}).limit};
  if (given.resumable && tag.resumable)
    tag.resumable->at_risk = std::min(*given.resumable, tag.resumable->work);
  return tag;
}

// Slurm may give a pending job more than the least that it expects, and its quote has counted that.
Allocation grown_to_quote(const Partition& partition, Allocation size, const Quote& quote) {
  const Pool& pool = *partition.pool;
  const auto is_short = [&](const Allocation& some) {
    return charge_for(quote.rate, share_of(pool, partition.mode, some), 1h) < quote.per_hour;
  };
  if (partition.mode == Mode::kExclusive) {
    while (size.machines < pool.max_machines && is_short(size)) ++size.machines;
  } else if (partition.mode == Mode::kSemiStatic && is_short(size)) {
    size.memory_mb = usable_memory_mb(pool);
    for (std::int64_t step = 1LL << 32; step > 0; step /= 2) {
      auto less = size;
      less.memory_mb -= step;
      if (less.memory_mb > 0 && !is_short(less)) size = less;
    }
  }
  return size;
}

// A job at the site may have been given more GPUs or nodes than its choice counted.
void grow_to(Allocation& size, const Pool& pool, const Allocation& asked) {
  if (pool.gpus == 0 || (asked.gpus <= size.gpus && asked.machines <= size.machines)) return;
  const auto gpus = std::max(asked.gpus, size.gpus);
  size = {std::max(asked.machines, static_cast<int>((gpus + pool.gpus - 1) / pool.gpus)), gpus,
          std::max(size.cpus, asked.cpus), std::max(size.memory_mb, asked.memory_mb)};
}

// The job's choices as they stand. Anyone may have moved it or changed its size with scontrol.
std::vector<Choice> present_choices(const WaitingJob& job) {
  auto choices = job.tag.choices;
  if (!job.in) return choices;
  const auto& [pool, mode] = *job.in;
  auto here = std::ranges::find(choices, pool->name, &Choice::pool);
  if (here == choices.end()) {
    choices = {{.pool = pool->name, .mode = mode, .size = job.size}};
    here = choices.begin();
    if (job.tag.pool == pool->name) here->sources = job.tag.sources;
    // What Slurm expects may be for the site's nodes, which can be smaller.
    if (!job.site.empty()) here->size.machines = 1;
  }
  here->mode = mode;
  if (job.site.empty()) here->size.machines = std::max(here->size.machines, job.size.machines);
  if (job.quote) here->size = grown_to_quote(*job.in, here->size, *job.quote);
  if (job.allocated) here->size = job.size;
  return choices;
}

// A request that placement gives just that size.
JobRequest request_for(const WaitingJob& job, const Tag& tag, const Pool& pool,
                       const Choice& choice) {
  JobRequest request{.options = {.max_wait = tag.max_wait},
                     .account = job.account,
                     .qos = job.qos,
                     .cluster = job.cluster,
                     .has_defaults = true,
                     .time_limit = job.in ? job.limit : limit_in_pool(tag, job.limit),
                     .earliest_start = job.earliest_start,
                     .signal = tag.signal,
                     .min_nodes = choice.size.machines,
                     .max_nodes = choice.size.machines,
                     .array_tasks = job.tasks};
  if (tag.keep > 0s) request.options.keep = tag.keep;
  if (tag.resumable) request.options.resumable = tag.resumable->at_risk;
  // A job that is late is for the broker to end, or to carry on with.
  if (job.deadline >= job.earliest_start + job.limit) request.deadline = job.deadline;
  const bool pays_part = choice.mode == Mode::kSemiStatic;
  if (pool.gpus > 0) {
    request.gpus_per_node = {
        pays_part ? std::clamp<std::int64_t>(choice.size.gpus, 1, pool.gpus) : pool.gpus, pool.gpu};
  }
  if (pays_part) {
    request.tasks = 1;
    request.cpus_per_task = std::clamp<std::int64_t>(choice.size.cpus, 1, pool.cpus);
    request.mb_per_node =
        std::clamp<std::int64_t>(choice.size.memory_mb, 1, usable_memory_mb(pool));
  }
  return request;
}

// A tag lists its sources by name, and one's name may be another's kind.
Config without_kinds(Config config) {
  for (auto& pool : config.pools) {
    for (auto& source : pool.sources) source.kind = source.name;
  }
  return config;
}

Result<> choose_new_sources(JobOptions& options, const Pool& pool, const Choice& choice,
                            const OptionChange& change) {
  if (change.names_sources()) {
    options.dws = change.given.dws;
    options.reservation_pool = change.given.reservation_pool;
    options.capacity = change.given.capacity;
    return {};
  }
  for (const auto& name : choice.sources) {
    if (find_source(pool, name) != nullptr) options.capacity.push_back(name);
  }
  if (!options.capacity.empty() || choice.sources.empty()) return {};
  return fail("pool {} no longer has its sources ({}); --capacity can name {}", pool.name,
              join(choice.sources, ", "), describe_sources(pool));
}

Result<Placement> place_again(const Config& config, const JobRequest& request) {
  auto placed = place(config, request);
  if (!placed) return tl::unexpected(placed.error().text);
  if (*placed && (*placed)->tag) return std::move(**placed);
  return fail("{} is no longer a pool's partition; submit the job again", request.partitions);
}

// Placement knows nothing of what the job's other runs have taken from its ceiling.
Result<Placement> place_within(const Config& config, JobRequest request, const WaitingJob& job,
                               std::optional<Money> ceiling) {
  if (ceiling) request.options.max_cost = std::max(*ceiling - job.used, Money{});
  auto placed = place_again(config, request);
  if (placed || !ceiling || job.used == Money{}) return placed;
  request.options.max_cost.reset();
  return place_again(config, request).and_then([&](const Placement& free) -> Result<Placement> {
    const auto most = cost_of(free.tag->quote.value_or(Quote{}).most, job.tasks, 1h);
    return fail(
        "it may charge {} on top of {} spent or committed, which is over --max-cost={}; raise it "
        "to {}",
        format_money(most, config.currency), format_money(job.used, config.currency),
        format_exact(*ceiling), format_cents(most + job.used + Money{9'999}));
  });
}

// Only a whole machine is sure to hold a job whose request is no longer known.
Result<> change_mode(Choice& choice, const Pool& pool, std::optional<Mode> mode) {
  if (mode.value_or(choice.mode) == choice.mode) return {};
  if (mode != Mode::kExclusive) {
    return fail(
        "only a job as it is submitted can be fitted to a shared machine; submit it again "
        "with that --capacity-mode");
  }
  choice.mode = Mode::kExclusive;
  choice.size = {1, pool.gpus, pool.cpus, usable_memory_mb(pool)};
  choice.layout.memory = Layout::Memory::kPerNode;
  choice.layout.memory_mb = 0;
  return {};
}

// Gives the choice its new terms, and returns its line of the quote.
Result<std::string> requote_choice(const Config& config, const WaitingJob& job, const Tag& tag,
                                   const OptionChange& change, Choice& choice) {
  const auto* pool = find_pool(config, choice.pool);
  if (pool == nullptr) return fail("pool {} has left the config", choice.pool);
  if (!job.in) grow_to(choice.size, *pool, job.size);
  if (const auto changed = change_mode(choice, *pool, change.given.mode); !changed)
    return tl::unexpected(changed.error());
  const auto partition = partition_name(*pool, choice.mode);
  auto request = request_for(job, tag, *pool, choice);
  request.partitions = partition;
  return choose_new_sources(request.options, *pool, choice, change)
      .and_then([&] { return place_within(config, request, job, tag.max_cost); })
      .map([&](const Placement& placed) {
        choice.sources = placed.tag->sources;
        choice.quote = placed.tag->quote.value_or(Quote{});
        choice.quote.most += job.done;
        return placed.quote;
      });
}

// A --capacity list that spans pools gives their order too.
void order_as_named(std::vector<Requoted>& all, const Config& config, const JobOptions& given) {
  std::ranges::stable_sort(all, {}, [&](const Requoted& one) {
    const auto* first = one.line ? find_source(config, one.choice.sources.front()) : nullptr;
    return std::ranges::find_if(given.capacity, [&](const std::string& word) {
      return first != nullptr && (first->name == word || first->kind == word);
    });
  });
}

// Slurm changes the partition of a job only while it is pending.
Result<> check_movable(const WaitingJob& job, const std::string& cause) {
  const bool lists_site = !job.tag.burst && (!job.site.empty() || !job.tag.site.empty());
  if (!job.in_family && !lists_site && (!job.allocated || job.requeueable)) return {};
  return fail("this job cannot leave {}, so submit it again: {}",
              partition_name(*job.in->pool, job.in->mode), cause);
}

// The choice that the tag's own members repeat.
Result<Choice> settle_choice(const WaitingJob& job, const std::vector<Requoted>& all,
                             Requote& result) {
  const auto& first = result.tag.choices.front();
  if (!job.in) return first;
  const auto here = std::ranges::find(all, job.in->pool->name,
                                      [](const Requoted& one) { return one.choice.pool; });
  if (here->line && here->choice.mode == job.in->mode) return here->choice;
  result.destination = here->line ? here->choice : first;
  return check_movable(job,
                       here->line ? "--capacity-mode needs another partition" : here->line.error())
      .map([&] { return *result.destination; });
}

// The tag does not say whether a source was left out by the owner, or for an earlier --max-cost.
std::string sources_left_out(const Config& config, const Tag& tag) {
  auto others = default_sources(*find_pool(config, tag.pool));
  std::erase_if(others, [&](const auto& name) { return contains(tag.sources, name); });
  if (others.empty() || tag.mode != Mode::kExclusive) return "";
  return fmt::format("it keeps its sources; --capacity=any would also allow {}",
                     join(others, ", "));
}

void add_remarks(Requote& result, const Config& config, const WaitingJob& job,
                 const OptionChange& change) {
  const Tag& tag = result.tag;
  auto& lines = result.lines;
  if (job.done > Money{}) {
    lines.push_back(fmt::format("that is for the work that is left, on top of {} so far",
                                format_money(job.done, config.currency)));
  }
  if (tag.burst) {
    const auto& after = tag.burst->after;
    lines.push_back(after.never() ? fmt::format("it does not burst, and waits for {}", tag.site)
                                  : fmt::format("unless it starts in {} first; --burst-after={}",
                                                tag.site, format_burst_after(after)));
  } else if (const auto& site = tag.site.empty() ? job.site : tag.site; !site.empty()) {
    lines.push_back("unless it starts in " + site);
  }
  const bool is_raised = job.tag.max_cost && (!tag.max_cost || tag.max_cost > job.tag.max_cost);
  if (is_raised && !change.names_sources()) lines.push_back(sources_left_out(config, tag));
  std::erase(lines, "");
}

}  // namespace

bool OptionChange::names_sources() const { return any_source || narrows_sources(given); }

Result<OptionChange> read_option_change(const Config& config,
                                        const std::vector<std::string>& words) {
  if (words.empty()) return fail("give at least one option to change, such as --max-cost=500");
  OptionChange change;
  for (const auto& word : words) {
    const auto clean = lower(word);
    if (clean == "--max-wait=none") {
      change.no_max_wait = true;
    } else if (clean == "--max-cost=none") {
      change.no_max_cost = true;
    } else if (clean == "--keep=none") {
      change.given.keep = 0s;
    } else if (clean == "--capacity=any" && find_source(config, "any") == nullptr) {
      change.any_source = true;
    } else if (auto read = read_option_words(change.given, word, "the command"); !read) {
      return tl::unexpected(read.error());
    }
  }
  return check_source_names(config, change.given).map([&] { return change; });
}

Result<Requote> requote(const Config& config, const WaitingJob& job, const OptionChange& change) {
  if (const auto allowed = check_changeable(job, change.given); !allowed)
    return tl::unexpected(allowed.error());
  Requote result{with_new_limits(job.tag, change)};
  const auto judged = change.names_sources() ? config : without_kinds(config);
  std::vector<Requoted> all;
  for (auto& choice : present_choices(job)) {
    auto line = requote_choice(judged, job, result.tag, change, choice);
    all.push_back({std::move(choice), std::move(line)});
  }
  order_as_named(all, config, change.given);

  result.tag.choices.clear();
  std::vector<std::string> refusals;
  for (const auto& [choice, line] : all) {
    if (!line) {
      refusals.push_back(all.size() == 1 ? line.error()
                                         : fmt::format("{}: {}", choice.pool, line.error()));
      continue;
    }
    result.lines.push_back((result.lines.empty() ? "" : "or ") + *line);
    result.most = std::max(result.most, cost_of(choice.quote.most - job.done, job.tasks, 1h));
    result.tag.choices.push_back(choice);
  }
  if (all.empty()) return fail("it has no quote for any pool; submit it again");
  if (result.lines.empty()) return tl::unexpected(join(refusals, "\n  "));
  for (const auto& refusal : refusals) result.lines.push_back("drops " + refusal);

  const auto settled = settle_choice(job, all, result);
  if (!settled) return tl::unexpected(settled.error());
  result.tag = with_choice(std::move(result.tag), *settled);
  if (job.tag.choices.empty()) result.tag.choices.clear();
  add_remarks(result, config, job, change);
  return result;
}

}  // namespace capacity
