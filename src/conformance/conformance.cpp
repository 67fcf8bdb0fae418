#include "conformance/conformance.h"

#include "capacity/text.h"
#include "conformance/preflight.h"
#include "conformance/trials.h"

namespace capacity::conformance {
namespace {

std::string what_is_left(const Driver& driver) {
  std::vector<std::string> left;
  for (const auto& [key, held] : driver.held()) {
    if (held.gone() && !held.returned) continue;
    const auto& machines = held.spec.machines;
    left.push_back(fmt::format("order {}{}", key.value,
                               machines.empty() ? "" : " (" + join(machines, ", ") + ")"));
  }
  const auto& trouble = driver.trouble();
  return fmt::format("{} may still be in the cloud{}",
                     left.empty() ? "something" : join(left, ", "),
                     trouble.empty() ? "" : "; the last error was " + one_line(trouble, 500));
}

// Whether nothing is left.
bool sweep(Driver& driver, Report& report, Time deadline) {
  constexpr const char* kTrial = "nothing left";
  if (!driver.release_all(deadline)) {
    report.judge(kTrial, Outcome::kFailed, what_is_left(driver));
    return false;
  }
  for (const auto& [key, held] : driver.held()) {
    if (!held.returned && !held.has_surplus()) continue;
    report.judge(kTrial, Outcome::kFailed,
                 fmt::format("order {} {}; it has been released", key.value,
                             held.returned ? "was listed again after it was reported gone"
                                           : "had more machines than were ordered"));
    return true;
  }
  report.judge(kTrial, Outcome::kPassed, "the cloud lists nothing of this run");
  return true;
}

std::string what_was_used(const Request& request, const Driver& driver) {
  std::int64_t machines = 0;
  Seconds time{};
  for (const auto& [key, held] : driver.held()) {
    machines += std::ssize(held.lives);
    for (const auto& [name, life] : held.lives) time += life.second - life.first;
  }
  return fmt::format("It saw {} for {} in all, which is about {}.", counted(machines, "machine"),
                     format_duration(time),
                     format_money(cost_of(request.source.price, 1, time), request.currency));
}

Result<> try_source(const Request& request, const Terms& terms, const Host& host, Report& report) {
  Driver driver(host, report, request.key_prefix);
  if (const auto ready = preflight(request.source, host, driver, report); !ready) {
    return fail("nothing was ordered, because {}", ready.error());
  }
  for (const auto& line : state_terms(request, terms)) report.tell(line);
  if (!host.confirm()) return fail("nothing was ordered; type yes, or add --yes, to go ahead");

  const auto began = host.now();
  try {
    run_trials(request, terms, host, began, driver, report);
  } catch (const std::exception& error) {
    report.judge("run", Outcome::kFailed, error.what());
  }
  if (host.interrupted()) report.tell("Releasing all that was ordered; please wait.");
  // Even a process that was held up past its time has its chance to release.
  const bool clear = sweep(driver, report, std::max(began + terms.lease, host.now() + 5min));
  report.tell(what_was_used(request, driver));
  if (!clear) {
    return fail("machines may still be billing; run {}, and look in the cloud's console",
                clean_command(request.source));
  }
  if (const int failed = report.count(Outcome::kFailed); failed > 0) {
    return fail("{} failed", counted(failed, "trial"));
  }
  if (report.count(Outcome::kUnfinished) > 0) return fail("the trials were not finished");
  return {};
}

}  // namespace

Result<> run(const Request& request, const Host& host) {
  const auto terms = terms_for(request);
  if (!terms) return tl::unexpected(terms.error());
  Report report(host);
  report.tell(request.heading);
  if (const auto saved = report.save(); !saved) {
    return fail("{}; name another file with --output", saved.error());
  }
  auto outcome = try_source(request, *terms, host, report);
  report.log(outcome ? "every trial that applies has passed" : outcome.error());
  auto saved = report.save();
  return outcome ? saved : outcome;
}

Result<> clean(const Source& source, const Host& host) {
  if (auto apart = can_be_told_apart(source); !apart) return apart;
  Report report(host);
  Driver driver(host, report, "");
  if (auto looked = first_look(host, driver); !looked) return looked;
  for (const auto& [key, held] : driver.held()) host.say("Releasing order " + key.value);
  if (!driver.release_all(host.now() + kTimeToRelease)) {
    return fail("{}; run this again", what_is_left(driver));
  }
  host.say(fmt::format("Nothing of a conformance run on {} is left in the cloud.", source.name));
  return {};
}

}  // namespace capacity::conformance
