#pragma once

#include <string>
#include <vector>

#include "capacity/config.h"
#include "config/table_reader.h"

// The readers of the config's larger tables. `config` holds what has been read so far.
namespace capacity {

CloudConfig read_cloud(TableReader& table, const std::vector<CloudKind>& kinds);
Source read_source(TableReader& table, const Pool& pool, const Config& config,
                   const std::vector<CloudKind>& kinds);
void read_usage(TableReader& table, UsageConfig& usage);
void read_budget(TableReader& table, BudgetConfig& budget);
Pool read_pool(TableReader& table, const Config& config, const std::vector<CloudKind>& kinds);
BurstRule read_burst(TableReader& table, const Config& config);
BillingConfig read_billing(TableReader& table);

// "a, b", for a message that lists the valid choices.
template <class Named>
std::string choices(const std::vector<Named>& all) {
  std::string text;
  for (const auto& one : all) text += (text.empty() ? "" : ", ") + one.name;
  return text.empty() ? "none" : text;
}

}  // namespace capacity
