#include "conformance/preflight.h"

#include "capacity/text.h"
#include "conformance/terms.h"

namespace capacity::conformance {
namespace {

Result<> try_rights(const Source& source, Driver& driver, Report& report) {
  const auto rights = driver.ask([](Provider& provider) { return provider.rights(); });
  if (!rights || rights->empty()) {
    report.judge("rights", Outcome::kSkipped,
                 "it is not known beforehand that machines can be released: " +
                     (rights ? "this cloud cannot be asked" : rights.error().message));
    return {};
  }
  std::vector<std::string> lacking;
  bool can_release = true;
  for (const auto& right : *rights) {
    if (!right.held) lacking.push_back(right.name);
    if (!right.held && right.releases) can_release = false;
  }
  if (lacking.empty()) {
    report.judge("rights", Outcome::kPassed,
                 fmt::format("all {} that the cloud can answer for are held", rights->size()));
    const auto late = driver.ask([&](Provider& provider) -> CloudResult<std::vector<std::string>> {
      return unanswered(provider.late_rights(), *rights);
    });
    if (late && !late->empty()) {
      report.tell(
          fmt::format("It is not known beforehand that machines can be released: the cloud cannot "
                      "say for {} until "
                      "there is one.",
                      join(*late, " and ")));
    }
    return {};
  }
  report.judge("rights", Outcome::kFailed, "these are not held: " + join(lacking, ", "));
  if (can_release) return {};
  return fail("it could not release what it ordered; grant what scapacity policy {} prints",
              source.cloud);
}

void try_check(Driver& driver, Report& report) {
  const auto findings = driver.ask(
      [](Provider& provider) -> CloudResult<std::vector<Finding>> { return provider.check(); });
  if (!findings) return report.judge("check", Outcome::kFailed, findings.error().message);
  std::vector<std::string> errors;
  for (const auto& finding : *findings) {
    const auto text = finding.fix.empty() ? finding.what : finding.what + "; " + finding.fix;
    report.log("check: " + text);
    if (finding.level == Finding::Level::kError) errors.push_back(text);
  }
  report.judge("check", errors.empty() ? Outcome::kPassed : Outcome::kFailed,
               errors.empty() ? "the source's own check finds no error" : join(errors, ". "));
}

}  // namespace

Result<> first_look(const Host& host, Driver& driver) {
  if (driver.until([&] { return driver.has_looked(); }, host.now() + 10s)) return {};
  return fail("the source cannot be listed: {}", one_line(driver.trouble(), 1000));
}

Result<> preflight(const Source& source, const Host& host, Driver& driver, Report& report) {
  if (auto rights = try_rights(source, driver, report); !rights) return rights;
  try_check(driver, report);
  if (auto looked = first_look(host, driver); !looked) return looked;
  if (driver.strangers().empty()) return {};
  return fail("another run has {} in the cloud; let it finish, or if it has died, run {}",
              counted(std::ssize(driver.strangers()), "order"), clean_command(source));
}

}  // namespace capacity::conformance
