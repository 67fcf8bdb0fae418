#pragma once

#include <optional>
#include <string>
#include <vector>

#include "capacity/provider.h"

// The config that `scapacity init` writes.
namespace capacity {

struct Starter {
  std::string install_id;
  std::string broker_host;
  std::string machine_type;
  std::vector<std::string> keys;  // "KEY=VALUE", of the cloud or of its source
  std::vector<std::string> zones;
  std::string pool;  // these two are chosen if empty
  std::string source_kind;
  Money price;
  std::optional<Money> rate;
  int max_machines = 2;
  MachineShape shape;
};

// "a100" for "nvidia-tesla-a100" or "A100 80GB".
std::string gres_type(std::string_view cloud_name);

// Its one cloud has the kind's name. The error names any key that is unknown or missing.
Result<std::string> starter_config(const CloudKind& cloud, const Starter& starter);

}  // namespace capacity
