#pragma once

#include <cstdint>
#include <string>
#include <string_view>

#include "invoice/row.h"

// What a row is a charge for, in each cloud's spelling.
namespace capacity::invoice {

// The kind of cloud, as the config has it, that this ProviderName stands for. Empty for any other.
std::string_view kind_of_provider(std::string_view provider);

struct Resource {
  enum class Type : std::uint8_t { kMachine, kReservation, kOther };
  Type type = Type::kOther;
  // All are in lower case, and without a path.
  std::string id;
  std::string name;   // the id, if the row gives no name
  std::string owner;  // the project or subscription, if the row gives it
  std::string group;  // Azure's resource group
};
Resource resource_of(const Row& row);

// Whether a machine's row is for its traffic or its storage, and not for the machine itself.
bool is_disk_or_network(const Row& row);

// What a row's time was multiplied by. Google bills each core and GPU apart.
enum class Meter : std::uint8_t { kNone, kCores, kGpus, kMachines };
Meter meter_of(const Row& row);

}  // namespace capacity::invoice
