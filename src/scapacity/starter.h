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
  std::string cloud;          // the name of its [cloud.NAME]; the kind's if empty
  bool cloud_exists = false;  // the file has that table, so none of its keys is given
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

std::string pool_name(const Starter& starter);

// A whole file. The error names any key that is unknown or missing.
Result<std::string> starter_config(const CloudKind& cloud, const Starter& starter);
// What to append to a file, to give it one more pool.
Result<std::string> starter_pool(const CloudKind& cloud, const Starter& starter);
// Points `starter` at a cloud of the file that agrees with the keys given, or else at a new name.
void choose_cloud(const Config& config, const CloudKind& cloud, Starter& starter);

}  // namespace capacity
