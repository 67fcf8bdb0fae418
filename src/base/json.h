#pragma once

#include <concepts>
#include <nlohmann/json.hpp>
#include <optional>

#include "capacity/ids.h"
#include "capacity/money.h"
#include "capacity/tag.h"

// How our types are written in the ledger and the API: money in micro-units, times in epoch
// seconds. A member that is missing keeps its default, so old records and clients stay readable.
// They are templates so that a file compiles only those that it uses, which halves the build.
#define CAPACITY_JSON(Type, ...)                                                \
  template <std::same_as<nlohmann::json> J>                                     \
  void to_json(J& j, const Type& value) {                                       \
    NLOHMANN_JSON_EXPAND(NLOHMANN_JSON_PASTE(CAPACITY_JSON_WRITE, __VA_ARGS__)) \
  }                                                                             \
  template <std::same_as<nlohmann::json> J>                                     \
  void from_json(const J& j, Type& value) {                                     \
    const auto& members = j.template get_ref<const typename J::object_t&>();    \
    NLOHMANN_JSON_EXPAND(NLOHMANN_JSON_PASTE(CAPACITY_JSON_READ, __VA_ARGS__))  \
  }
#define CAPACITY_JSON_WRITE(member) j[std::string(#member)] = value.member;
#define CAPACITY_JSON_READ(member)                                                     \
  if (const auto found = members.find(std::string(#member)); found != members.end()) { \
    found->second.get_to(value.member);                                                \
  }

namespace nlohmann {

template <class T>
struct adl_serializer<std::optional<T>> {
  static void to_json(json& j, const std::optional<T>& value) { j = value ? json(*value) : json(); }
  static void from_json(const json& j, std::optional<T>& value) {
    value = j.is_null() ? std::nullopt : std::optional<T>(j.get<T>());
  }
};

template <>
struct adl_serializer<capacity::Seconds> {
  static void to_json(json& j, capacity::Seconds value) { j = value.count(); }
  static void from_json(const json& j, capacity::Seconds& value) {
    value = capacity::Seconds{j.get<std::int64_t>()};
  }
};

template <>
struct adl_serializer<capacity::Time> {
  static void to_json(json& j, capacity::Time value) { j = capacity::to_epoch(value); }
  static void from_json(const json& j, capacity::Time& value) {
    value = capacity::from_epoch(j.get<std::int64_t>());
  }
};

}  // namespace nlohmann

namespace capacity {

using Json = nlohmann::json;

// Text from users and clouds may not be UTF-8, which must not make writing it fail.
inline std::string dump_json(const Json& json, int indent = -1) {
  return json.dump(indent, ' ', false, Json::error_handler_t::replace);
}

inline void to_json(Json& j, Money value) { j = value.micros; }
inline void from_json(const Json& j, Money& value) { j.get_to(value.micros); }

template <class Kind, class Value>
void to_json(Json& j, const Id<Kind, Value>& id) {
  j = id.value;
}
template <class Kind, class Value>
void from_json(const Json& j, Id<Kind, Value>& id) {
  j.get_to(id.value);
}

NLOHMANN_JSON_SERIALIZE_ENUM(Mode, {{Mode::kExclusive, "exclusive"},
                                    {Mode::kSemiStatic, "semi-static"},
                                    {Mode::kUserExclusive, "user-exclusive"}})
CAPACITY_JSON(RunKey, job, submit)
CAPACITY_JSON(Quote, most, per_hour, rate)
CAPACITY_JSON(Tag, pool, mode, sources, max_wait, max_cost, keep, quote)

}  // namespace capacity
