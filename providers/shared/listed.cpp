#include "providers/shared/listed.h"

#include <cstdint>

#include "capacity/text.h"
#include "providers/shared/http.h"

namespace capacity {

// FNV-1a, because the key is stored and std::hash may differ from one build to the next.
OrderKey listed_stray_key(std::string_view source, std::string_view machine) {
  std::uint64_t hash = 0xcbf29ce484222325;
  for (const char c : fmt::format("{}/{}", source, machine)) {
    hash = (hash ^ static_cast<unsigned char>(c)) * 0x100000001b3;
  }
  return {fmt::format("x{:016x}", hash)};
}

std::vector<std::string> adopted_machines(const OrderSpec& order, std::string_view source,
                                          const std::vector<std::string>& listed) {
  auto machines = listed;
  std::erase_if(machines, [&](const std::string& name) {
    return order.key != listed_stray_key(source, name) && !contains(order.machines, name);
  });
  return machines;
}

CloudResult<std::vector<std::string>> claim_listed(std::vector<std::string>& free, int count) {
  if (std::ssize(free) < count) {
    return cloud_error(CloudError::Kind::kNoCapacity,
                       fmt::format("{} needed, and {} of those listed free",
                                   counted(count, "machine"), free.size()));
  }
  std::vector<std::string> claimed(free.begin(), free.begin() + count);
  free.erase(free.begin(), free.begin() + count);
  return claimed;
}

}  // namespace capacity
