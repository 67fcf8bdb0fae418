#include "sbill/doubts.h"

#include <map>
#include <set>

#include "capacity/text.h"
#include "sbill/corrections.h"

namespace capacity::billing {

// An export may be meant to hold only some jobs, so a run that it lacks is no error.
void report_mismatch(Site& site, const Mismatch& mismatch, Interval when) {
  const auto job = format_job(mismatch.job);
  const auto way_out =
      fmt::format("`sbill credit --job {} --from {} --to {} --reason TEXT` writes it off", job,
                  format_time(when.from), format_time(when.to));
  if (mismatch.lack == Mismatch::Lack::kMachine) {
    site.problems.error(
        "jobs that do not match the broker's books",
        fmt::format("job {} is not billed: sacct shows it running, and the broker's books show no "
                    "machine for it, or none that you may see. Restore the ledger, or bill from "
                    "sacct alone with --no-broker; or {}",
                    job, way_out));
  } else if (site.options.inputs.empty()) {
    site.problems.error(
        "jobs that do not match the broker's books",
        fmt::format("job {} is not billed: the broker saw it run, and sacct has no row for that "
                    "run. Wait for slurmdbd, or load its archive; or {}",
                    job, way_out));
  } else {
    site.problems.warn("jobs that the input lacks",
                       fmt::format("job {} is not billed: the broker saw it run, and the input has "
                                   "no row for that run; export it with sacct -a -D",
                                   job));
  }
}

void report_wrong_credits(Site& site, const std::vector<std::string>& sentences) {
  constexpr std::string_view kTopic = "credits that need attention";
  for (const auto& sentence : sentences)
    site.options.force ? site.problems.warn(kTopic, sentence)
                       : site.problems.error(kTopic, sentence);
}

void warn_of_billed_waits(Site& site) {
  site.problems.warn("warnings",
                     "with --no-broker, jobs in cloud partitions are billed for all the time that "
                     "sacct shows, which can include their wait");
}

void warn_of_no_gpus(Site& site) {
  site.problems.warn("warnings",
                     "no job here has a GPU in AllocTRES; if some had one, add gres/gpu to "
                     "AccountingStorageTRES in slurm.conf");
}

void warn_of_fresh_prices(Site& site) {
  site.problems.warn("warnings",
                     "some of this input is of closed months, and with no period it is priced "
                     "afresh; --month gives what was billed");
}

// A rate that is edited in place reaches back, which is seldom what was meant.
void warn_of_new_rates(Site& site, const LineSums& corrections) {
  std::map<Day, Wide> sums;
  for (const auto& [line, amounts] : corrections) {
    if (site.names[line.reason] == kRateHasChanged) sums[line.corrects] += amounts.cost;
  }
  for (const auto& [month, cost] : sums) {
    site.problems.warn(
        "months whose rates have changed",
        fmt::format("the rates for {} have changed since it was closed, which makes corrections of "
                    "{}; if they are meant for later months, give them from and until",
                    format_month(month_of(month)),
                    format_money(to_cents(cost), site.config.currency)));
  }
}

void warn_of_accounts(Site& site, const std::vector<Name>& accounts) {
  const auto& billing = site.config.billing;
  if (billing.accounts.empty() || !site.accounts) return;
  std::set<std::string> priced;
  for (const auto& rule : billing.rates) priced.insert(rule.customer_class);
  for (const auto& unit : billing.service_units) priced.insert(unit.terms.customer_class);
  for (const auto account : accounts) {
    const auto& name = site.names[account];
    const auto listed = site.accounts->find(lower(name));
    if (listed == site.accounts->end()) {
      site.problems.warn("accounts that the accounts file lacks",
                         fmt::format("account {} is not in {}, so it has no class or cost code",
                                     name, billing.accounts));
      continue;
    }
    // One letter may be wrong. Short names, and those like "tier2", are meant to be that close.
    const auto own = lower(listed->second.customer_class);
    const auto near = std::ranges::find_if(priced, [&](const std::string& other) {
      return other.size() > 5 && edit_distance(own, other) <= 2 &&
             own.find_first_of("0123456789") == std::string::npos;
    });
    if (near == priced.end() || priced.contains(own)) continue;
    site.problems.warn("classes that may be misspelt",
                       fmt::format("account {} has the class '{}', which no rate names; check that "
                                   "it is not meant to be '{}'",
                                   name, own, *near));
  }
}

}  // namespace capacity::billing
