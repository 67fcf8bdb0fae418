#include "capacity/choice.h"
#include "capacity/pool.h"
#include "capacity/text.h"
#include "config/sections.h"

namespace capacity {

BurstRule read_burst(TableReader& table, const Config& config) {
  const auto is_cloud_pool = [&](const std::string& name) {
    const auto* pool = find_pool(config, name);
    return pool != nullptr && !pool->sources.empty();
  };
  if (is_cloud_pool(table.name()) || find_partition(config, table.name()))
    table.refuse("", "jobs burst from a partition of the site's own, and this is a cloud pool's");
  BurstRule rule;
  table.require({"after"});
  table.read_with("after", rule.after, parse_burst_after);
  if (table.read("pools", rule.pools) && rule.pools.empty())
    table.refuse("pools", "list at least one pool, or leave the key out to allow all");
  for (const auto& name : rule.pools) {
    if (is_cloud_pool(name)) continue;
    table.refuse("pools", fmt::format("'{}' is not a pool with sources; the pools are: {}",
                                      one_line(name, 40), choices(config.pools)));
  }
  if (table.read("accounts", rule.accounts) && rule.accounts.empty())
    table.refuse("accounts", "list at least one account, or leave the key out to allow all");
  for (auto& account : rule.accounts) account = lower(account);  // as Slurm keeps them
  return rule;
}

}  // namespace capacity
