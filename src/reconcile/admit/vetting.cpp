#include "reconcile/admit/vetting.h"

#include <algorithm>
#include <limits>

#include "capacity/text.h"
#include "model/charges.h"
#include "reconcile/admit/moves.h"

namespace capacity::reconciling {
namespace {

Seconds longest_served(const Pool& pool, const Source& source, const WarmSet* set) {
  const auto longest = longest_limit(pool, source).value_or(Seconds::max());
  return set == nullptr ? longest : std::min(longest, set->lease - lease_needed(pool, 0s));
}

Quote price_of(const View& view, const Listed& listed, const std::string& source) {
  return price_on(view.config, *listed.partition, *find_source(*listed.partition->pool, source),
                  allocation_of(*listed.job), listed.job->limit, *listed.memory, view.now);
}

tl::unexpected<std::string> over_max_cost(const View& view, Money run, Money others, Money most) {
  const auto& currency = view.config.currency;
  return fail(
      "this run could cost {} on top of {} spent or committed, which is over its --max-cost of {}; "
      "lower its time limit and release it, or submit it again",
      format_money(run, currency), format_money(others, currency), format_money(most, currency));
}

}  // namespace

Tag tag_of(const Listed& listed) {
  const auto& [pool, mode] = *listed.partition;
  const auto* set = warm_set(*pool, mode);
  auto tag = listed.memory->tag.value_or(Tag{});
  if (!listed.memory->tag) tag.sources = set != nullptr ? set->sources : default_sources(*pool);
  tag.mode = mode;
  return tag;
}

// The partition and the config say what is allowed; the tag only narrows it.
Result<std::vector<std::string>> allowed_sources(const Listed& listed, const Tag& tag) {
  const Job& job = *listed.job;
  const Pool& pool = *listed.partition->pool;
  const auto* set = warm_set(pool, listed.partition->mode);
  if (!pool.allow_accounts.empty() && !contains(pool.allow_accounts, job.account)) {
    return fail("account '{}' may not use pool {}; use one of {}", job.account, pool.name,
                join(pool.allow_accounts, ", "));
  }
  if (set != nullptr && set->removed)
    return fail("{} has left the config; submit it again with -p {}", job.partition, pool.name);
  const auto accepted = [&](const auto& name) { return contains(tag.sources, name); };
  if (set != nullptr && !std::ranges::all_of(set->sources, accepted)) {
    return fail(
        "it was quoted for {}, but machines in {} come from {}; submit it again, or move it to {}",
        join(tag.sources, ", "), job.partition, join(set->sources, ", "),
        partition_name(pool, Mode::kExclusive));
  }
  if (set != nullptr && (job.too_wide || job.nodes.size() > 1)) {
    return fail(
        "{} runs one-node jobs only; run `scontrol update job={} partition={}`, and release it",
        job.partition, job.label, partition_name(pool, Mode::kExclusive));
  }
  std::vector<std::string> sources;
  std::optional<Seconds> longest;
  for (const auto& name : set != nullptr ? set->sources : tag.sources) {
    const auto* source = find_source(pool, name);
    if (source == nullptr || source->standing == Source::Standing::kRemoved) continue;
    longest = std::max(longest.value_or(0s), longest_served(pool, *source, set));
    if (job.limit <= longest_served(pool, *source, set)) sources.push_back(name);
  }
  if (!sources.empty()) return sources;
  if (longest) {
    return fail("no lease covers its time limit; lower it to {}", format_slurm_duration(*longest));
  }
  return fail(
      "its sources ({}) are not in the config of pool {}; submit it again, or `scontrol release "
      "{}` once they are back",
      join(tag.sources, ", "), pool.name, job.label);
}

bool has_room_for(const View& view, const Sourcing& sourcing,
                  const std::vector<std::string>& sources, int machines) {
  return std::ranges::any_of(sources, [&](const std::string& name) {
    // A size of 0 says only that the reservation has not begun.
    const int size = sourcing.sources.get(name).size.value_or(0);
    return size == 0 || size >= machines || view.source(name).traits.bookable;
  });
}

Result<> check_reservations(const View& view, const Sourcing& sourcing, const Job& job,
                            const std::vector<std::string>& sources) {
  const int machines = static_cast<int>(job.nodes.size());
  if (has_room_for(view, sourcing, sources, machines)) return {};
  // The cloud has the last word, so it is asked once.
  const SourceState& health = sourcing.sources.at(sources.front());
  if (health.rests.empty()) return {};
  return fail(
      "it needs {} and the whole reservation {} has only {}, so it can never start as it is; {} "
      "({})",
      counted(machines, "machine"), sources.front(), health.size.value_or(0),
      can_take_back(job) ? "it is released if the reservation grows" : "ask for fewer",
      describe(health.rests.begin()->second.refusal));
}

std::optional<Quote> dearer_quote(const View& view, const Listed& listed,
                                  const std::vector<std::string>& sources) {
  const auto quote = quote_of(*listed.memory);
  const auto& [pool, mode] = *listed.partition;
  if (!quote) return std::nullopt;
  // Only an operator can raise a time limit, so the size is all that an owner can make dearer.
  Quote offer{
      .per_hour = charge_for(quote->rate, share_of(*pool, mode, allocation_of(*listed.job)), 1h),
      .rate = quote->rate};
  if (offer.per_hour <= quote->per_hour) return std::nullopt;
  for (const auto& name : sources)
    offer.most = std::max(offer.most, price_of(view, listed, name).most);
  return offer;
}

Result<Money> apply_max_cost(const View& view, const Listed& listed, Money others,
                             std::vector<std::string>& sources) {
  const auto max_cost = listed.memory->tag ? listed.memory->tag->max_cost : std::nullopt;
  Money ceiling;
  Money least{std::numeric_limits<std::int64_t>::max()};
  const auto dropped = std::erase_if(sources, [&](const auto& name) {
    const auto most = price_of(view, listed, name).most;
    least = std::min(least, most);
    if (max_cost && others + most > *max_cost) return true;
    ceiling = std::max(ceiling, most);
    return false;
  });
  // A warm machine may come from any source of its set.
  const bool refused =
      sources.empty() || (dropped > 0 && listed.partition->mode != Mode::kExclusive);
  if (!refused) return ceiling;
  return over_max_cost(view, least, others, max_cost.value_or(Money{}));
}

Result<> check_next_run(const View& view, const Jobs& jobs, const Listed& listed) {
  const auto& max_cost = listed.memory->tag->max_cost;
  if (!max_cost || listed.partition->mode == Mode::kExclusive) return {};
  const auto quote = quote_of(*listed.memory);
  const auto* spent = jobs.spent.find(listed.job->family);
  if (!quote || spent == nullptr) return {};
  const auto most = std::min(quote->most, cost_of(quote->per_hour, 1, listed.job->limit));
  if (*spent + most <= *max_cost) return {};
  return over_max_cost(view, most, *spent, *max_cost);
}

}  // namespace capacity::reconciling
