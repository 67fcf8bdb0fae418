#include <map>
#include <set>

#include "accounts/accounts.h"
#include "capacity/price.h"
#include "capacity/text.h"
#include "scapacity/checks.h"
#include "scapacity/qos.h"
#include "scapacity/scontrol.h"

// Whether the bounds on spending that the config sets can hold.
namespace capacity::cli {
namespace {

// Each account that the config names, and where it first does.
std::map<std::string, std::string> named_accounts(const Config& config) {
  std::map<std::string, std::string> named;
  for (const auto& [account, budget] : config.budget.accounts) {
    named.emplace(account, fmt::format("[budget.account.{}]", account));
  }
  for (const auto& pool : config.pools) {
    for (const auto& account : pool.allow_accounts) {
      named.emplace(account, "allow_accounts of pool " + pool.name);
    }
    for (const auto& window : pool.windows) {
      for (const auto& account : window.accounts) named.emplace(account, "window " + window.name);
    }
  }
  for (const auto& [partition, rule] : config.bursts) {
    for (const auto& account : rule.accounts)
      named.emplace(account, fmt::format("[burst.{}]", partition));
  }
  for (const auto& rule : config.billing.rates) {
    if (!rule.account.empty() && rule.cluster.empty())
      named.emplace(rule.account, "[[billing.rate]]");
  }
  return named;
}

void check_accounts_exist(const Config& config, const std::map<std::string, std::string>& named,
                          Findings& findings) {
  const auto listed = run_slurm(config, "sacctmgr",
                                {"--noheader", "--parsable2", "list", "account", "format=account"});
  if (!listed) {
    return findings.warn("accounts", listed.error(), "start slurmdbd, and run this again");
  }
  const auto known = split(trim(*listed), '\n');
  bool all = true;
  for (const auto& [account, where] : named) {
    if (contains(known, account)) continue;
    all = false;
    findings.warn(
        "accounts",
        fmt::format("{} names the account {}, which Slurm does not have, or hides from you", where,
                    account),
        "correct the name, or run sacctmgr add account " + account);
  }
  if (all) findings.ok("accounts", "Slurm has every account that the config names");
}

void check_enforcement(const LiveSlurm& live, Findings& findings) {
  // Slurm lists "associations" also where another value implies it.
  const auto enforced = lower(live.setting("AccountingStorageEnforce"));
  if (contains(split(enforced, ','), "associations")) {
    return findings.ok("accounts", "Slurm lets users name only their own");
  }
  findings.warn("accounts",
                "AccountingStorageEnforce lacks associations, so a user can name any account, "
                "and spend its budget or use its pools and windows",
                "give every user an association with sacctmgr, then add associations to "
                "AccountingStorageEnforce in slurm.conf and restart slurmctld");
}

void check_qos_enforcement(const BillingConfig& billing, const LiveSlurm& live,
                           Findings& findings) {
  if (std::ranges::all_of(billing.rates, &std::string::empty, &RateRule::qos)) return;
  const auto enforced = lower(live.setting("AccountingStorageEnforce"));
  if (contains(split(enforced, ','), "qos")) return;
  findings.warn("billing",
                "AccountingStorageEnforce lacks qos, so a user can name any QOS, and get its rate",
                "give every association its QOSs with sacctmgr, then add qos to "
                "AccountingStorageEnforce in slurm.conf and restart slurmctld");
}

void check_user_cap(const Pool& pool, const QosLimits& limits, Findings& findings) {
  const auto subject = "pool " + pool.name;
  const auto found = limits.find(pool.qos);
  if (found == limits.end()) {
    findings.error(subject,
                   fmt::format("Slurm has no QOS {}, and slurmctld does not start with a partition "
                               "that names it",
                               pool.qos),
                   command_for_cap(pool, false));
  } else if (found->second.empty()) {
    findings.warn(
        subject,
        fmt::format("its QOS {} has no MaxTRESPerUser, so one user can take all of it", pool.qos),
        command_for_cap(pool, true));
  } else {
    findings.ok(subject, fmt::format("its QOS {} allows one user {}", pool.qos, found->second));
  }
}

}  // namespace

void check_user_caps(const Config& config, const LiveSlurm& live, Findings& findings) {
  if (std::ranges::all_of(config.pools, &std::string::empty, &Pool::qos)) return;
  const auto limits = read_qos_limits(config);
  if (!limits) return findings.warn("qos", limits.error(), "start slurmdbd, and run this again");
  for (const auto& pool : config.pools) {
    if (!pool.qos.empty()) check_user_cap(pool, *limits, findings);
  }
  const auto enforced = lower(live.setting("AccountingStorageEnforce"));
  if (contains(split(enforced, ','), "limits")) return;
  findings.warn(
      "qos", "AccountingStorageEnforce lacks limits, so Slurm caps nobody",
      fmt::format("give every user an association with sacctmgr, then set "
                  "AccountingStorageEnforce={},limits in slurm.conf and restart slurmctld",
                  enforced.empty() ? "associations" : enforced));
}

void check_bursts(const Config& config, const LiveSlurm& live, Findings& findings) {
  const auto name_of = [](const ConfLine& line) { return line.get("PartitionName"); };
  for (const auto& [partition, rule] : config.bursts) {
    if (std::ranges::count(live.partitions, partition, name_of) > 0) continue;
    findings.warn(
        "burst",
        fmt::format("Slurm has no partition {0}, so no job bursts under [burst.{0}]", partition),
        "name the table after one of your own partitions, as `sinfo` spells it");
  }
}

void check_prices(const Config& config, Findings& findings) {
  for (const auto& pool : config.pools) {
    for (const auto& source : pool.sources) {
      if (source.price != Money{}) continue;
      findings.warn(
          "source " + source.name,
          "its price is 0, so the site's budget and `sbill --paid` count its machines as free",
          "set price to what the cloud charges for one machine-hour");
    }
  }
}

void check_accounts_file(const BillingConfig& billing, Findings& findings) {
  if (billing.accounts.empty()) return;
  const auto accounts = billing::load_accounts(billing.accounts);
  if (!accounts) {
    return findings.error("billing", accounts.error(),
                          "mend the file, or set accounts in [billing] to one that the broker and "
                          "those who run sbill can read");
  }
  const auto classes = billing::classes_of(*accounts);
  findings.ok("billing", fmt::format("{} has {}, {} with a class", billing.accounts,
                                     counted(std::ssize(*accounts), "account"), classes.size()));
  std::set<std::string> unused;
  for (const auto& rule : billing.rates) unused.insert(rule.customer_class);
  for (const auto& unit : billing.service_units) unused.insert(unit.terms.customer_class);
  unused.erase("");
  for (const auto& [account, name] : classes) unused.erase(name);
  for (const auto& name : unused) {
    findings.warn("billing", fmt::format("a rate is for the class {}, which no account has", name),
                  "spell it alike in the config and in " + billing.accounts);
  }
}

void check_accounts(const Config& config, const LiveSlurm& live, Findings& findings) {
  const auto named = named_accounts(config);
  if (!named.empty() || config.budget.any() || needs_classes(config.billing))
    check_enforcement(live, findings);
  check_qos_enforcement(config.billing, live, findings);
  if (!named.empty()) check_accounts_exist(config, named, findings);
}

}  // namespace capacity::cli
