#include "system/users.h"

#include <pwd.h>
#include <array>
#include <cstdint>

#include "capacity/text.h"

namespace capacity {

std::optional<std::string> find_user_name(Uid uid) {
  passwd storage{};
  passwd* entry = nullptr;
  std::array<char, 16384> buffer{};
  getpwuid_r(uid.value, &storage, buffer.data(), buffer.size(), &entry);
  return entry == nullptr ? std::nullopt : std::optional<std::string>(entry->pw_name);
}

std::optional<Uid> find_user(const std::string& name) {
  passwd storage{};
  passwd* entry = nullptr;
  std::array<char, 16384> buffer{};
  getpwnam_r(name.c_str(), &storage, buffer.data(), buffer.size(), &entry);
  if (entry != nullptr) return Uid{entry->pw_uid};
  const auto number = parse_count(name).value_or(INT64_MAX);
  return number < UINT32_MAX ? std::optional(Uid{static_cast<std::uint32_t>(number)})
                             : std::nullopt;
}

}  // namespace capacity
