#include "reconcile/admit/vetting.h"

#include <algorithm>
#include <limits>

#include "capacity/text.h"
#include "model/charges.h"
#include "model/slices.h"
#include "reconcile/admit/limits.h"
#include "reconcile/admit/moves.h"

namespace capacity::reconciling {
namespace {

// A resumable job's limit is set only once it has machines, so this counts the longest.
Quote price_of(const View& view, const Listed& listed, const std::string& name) {
  const Source& source = *find_source(*listed.partition->pool, name);
  return price_on(view.pricing(*listed.job, *listed.memory), *listed.partition, source,
                  allocation_of(*listed.job), longest_run(listed, source));
}

// What a resumable job can have cost in all, if it loses `lost` more and ends on its dearest
// source.
Money most_in_all(const View& view, const Listed& listed, const std::vector<std::string>& sources,
                  Money lost) {
  const JobMemory& memory = *listed.memory;
  const auto& [pool, mode] = *listed.partition;
  const auto share = share_of(*pool, mode, allocation_of(*listed.job));
  const auto left = work_left_at(memory, listed.run, view.now);
  Money rest;
  for (const auto& name : sources) {
    const auto time =
        longest_charged_in_slices(*pool, view.source(name), mode, left, memory.tag->keep);
    rest = std::max(rest, charge_for(price_of(view, listed, name).rate, share, time));
  }
  const bool is_counted = listed.run->counted.slices > 0;
  return memory.progress.cost + (is_counted ? Money{} : charged_so_far(*listed.run, view.now)) +
         lost + rest;
}

tl::unexpected<std::string> over_max_cost(const View& view, Money run, Money others, Money most) {
  const auto& currency = view.config.currency;
  return fail(
      "this run could cost {} on top of {} spent or committed, which is over its --max-cost of {}; "
      "`scapacity update` can raise that, or lower its time limit and release it",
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
  const auto limit = resumable_of(*listed.memory) == nullptr
                         ? job.limit
                         : std::min(work_before(*listed.memory), warning_of(*listed.memory) + 1s);
  for (const auto& name : set != nullptr ? set->sources : tag.sources) {
    const auto* source = find_source(pool, name);
    if (source == nullptr || source->standing == Source::Standing::kRemoved) continue;
    const auto served = longest_served(*listed.partition, *source);
    longest = std::max(longest.value_or(0s), served);
    if (limit <= served) sources.push_back(name);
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
  if (!quote) return std::nullopt;
  const auto pricing = view.pricing(*listed.job, *listed.memory);
  const auto& [pool, mode] = *listed.partition;
  const auto share = share_of(*pool, mode, allocation_of(*listed.job));
  // Only an operator can raise a time limit, so an owner can make only the size or the rate dearer.
  const auto most_rate =
      most_rate_of(pricing, *listed.partition, listed.job->limit).value_or(quote->rate);
  if (charge_for(most_rate, share, 1h) <= quote->per_hour) return std::nullopt;
  Quote offer{.rate = most_rate, .payer = quoted_for(view.config.billing, pricing.payer)};
  offer.rate = at_own_rate(pricing, *listed.partition, listed.job->limit, offer).rate;
  offer.per_hour = charge_for(offer.rate, share, 1h);
  for (const auto& name : sources)
    offer.most = std::max(offer.most, price_of(view, listed, name).most);
  if (resumable_of(*listed.memory) != nullptr) offer.most = most_in_all(view, listed, sources, {});
  return offer;
}

std::optional<Quote> keep_losses_within_quote(const View& view, const Listed& listed,
                                              std::vector<std::string>& sources) {
  const auto* terms = resumable_of(*listed.memory);
  auto quote = quote_of(*listed.memory);
  if (terms == nullptr || terms->at_risk == 0s || !quote) return std::nullopt;
  const auto with_losses = [&](const std::string& name, int losses) {
    const auto per_hour = price_of(view, listed, name).per_hour;
    return most_in_all(view, listed, sources, cost_of(per_hour, losses, terms->at_risk));
  };
  auto safe = sources;
  std::erase_if(safe, [&](const std::string& name) {
    return view.source(name).traits.preemptible && with_losses(name, 1) > quote->most;
  });
  if (!safe.empty()) {
    sources = std::move(safe);
    return std::nullopt;
  }
  constexpr int kLossesOffered = 3;
  quote->most = with_losses(sources.front(), kLossesOffered);
  return quote;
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
  if (max_cost && listed.job->deadline && resumable_of(*listed.memory) == nullptr &&
      listed.partition->mode == Mode::kExclusive) {
    // To be on time after a preemption, it must be able to pay for a whole run more.
    const auto is_reliable = [&](const auto& name) { return view.source(name).traits.reliable(); };
    const auto risks_too_much = [&](const std::string& name) {
      return view.source(name).traits.preemptible &&
             others + price_of(view, listed, name).most + ceiling > *max_cost;
    };
    if (std::ranges::any_of(sources, is_reliable)) std::erase_if(sources, risks_too_much);
  }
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
  // A resumable job still has the limit of its last slice.
  const auto limit = resumable_of(*listed.memory) == nullptr
                         ? listed.job->limit
                         : std::min(listed.job->limit, work_before(*listed.memory));
  const auto own =
      at_own_rate(view.pricing(*listed.job, *listed.memory), *listed.partition, limit, *quote);
  const auto most = std::min(own.most, cost_of(own.per_hour, 1, limit));
  if (*spent + most <= *max_cost) return {};
  return over_max_cost(view, most, *spent, *max_cost);
}

}  // namespace capacity::reconciling
