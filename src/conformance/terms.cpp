#include "conformance/terms.h"

#include <algorithm>

#include "capacity/text.h"

namespace capacity::conformance {

Result<> can_be_told_apart(const Source& source) {
  if (!source.traits.fixed_names) return {};
  return fail(
      "{} starts and stops listed machines, so a run's could not be told from the broker's; try "
      "it with scapacity check --launch {} --source {}",
      source.name, source.pool, source.name);
}

Result<Terms> terms_for(const Request& request) {
  const auto& source = request.source;
  if (const auto apart = can_be_told_apart(source); !apart) return tl::unexpected(apart.error());
  if (!request.zone.empty() && !contains(source.zones, request.zone)) {
    return fail("{} has no zone '{}'; {}", source.name, one_line(request.zone, 40),
                source.zones.front().empty() ? "leave --zone out"
                                             : "its zones are " + join(source.zones, ", "));
  }
  const auto longest = std::min(kDay, source.traits.max_lease.value_or(kDay) - kTimeToRelease);
  if (request.timeout < 1min || request.timeout > longest) {
    return fail("--timeout must be from 1m to {}", format_duration(longest));
  }
  Terms terms{.zone = request.zone.empty() ? source.zones.front() : request.zone,
              .main_order = std::clamp(request.pool.max_machines, 1, 2),
              .lease = std::max(request.timeout + kTimeToRelease, source.traits.min_lease)};
  // One is withdrawn, and one more is given up if the cloud cannot recognise a repeat.
  terms.machines = terms.main_order + (source.traits.idempotent ? 1 : 2);
  terms.most = cost_of(source.price, terms.machines, terms.lease);
  if (terms.most <= request.max_cost) return terms;
  // Rounded up to a cent, so that the amount that we suggest is enough.
  const Money enough{(terms.most.micros + 9'999) / 10'000 * 10'000};
  return fail(
      "this could cost {} ({} for {} at {} an hour), which is over --max-cost; raise that to {}, "
      "or shorten --timeout",
      format_money(terms.most, request.currency), counted(terms.machines, "machine"),
      format_duration(terms.lease), format_money(source.price, request.currency),
      format_cents(enough));
}

std::string clean_command(const Source& source) {
  return fmt::format("scapacity conformance {} --clean", source.name);
}

std::vector<std::string> state_terms(const Request& request, const Terms& terms) {
  const auto& source = request.source;
  const auto money = [&](Money amount) { return format_money(amount, request.currency); };
  const char* backstop = source.traits.prepaid ? "Its machines take places in your reservation."
                         : source.traits.backstop == Backstop::kCloud
                             ? "The cloud itself ends each machine after that time."
                             : "The cloud will not end a machine that this fails to release.";
  return {
      fmt::format("This orders up to {} from {}{}, each for at most {} at {} an hour.",
                  counted(terms.machines, "machine"), source.name,
                  terms.zone.empty() ? "" : " in " + terms.zone, format_duration(terms.lease),
                  money(source.price)),
      fmt::format("It can cost at most {}, by the source's price. {}", money(terms.most), backstop),
      "If it is killed, release its machines with: " + clean_command(source)};
}

}  // namespace capacity::conformance
