#include <map>

#include "capacity/text.h"
#include "scapacity/checks.h"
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

}  // namespace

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

void check_accounts(const Config& config, const LiveSlurm& live, Findings& findings) {
  const auto named = named_accounts(config);
  if (!named.empty() || config.budget.any()) check_enforcement(live, findings);
  if (!named.empty()) check_accounts_exist(config, named, findings);
}

}  // namespace capacity::cli
