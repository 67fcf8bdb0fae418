#pragma once

#include <algorithm>
#include <array>
#include <concepts>
#include <nlohmann/json.hpp>
#include <optional>

#include "capacity/ids.h"
#include "capacity/money.h"

// How our types are written as JSON: money in micro-units, and times in epoch seconds. A member
// that is missing keeps its default, so old records and clients stay readable. Each form belongs to
// one JSON type, which keeps the ledger's rows apart from the API's messages. They are templates
// so that a file compiles only those that it uses, which halves the build.
#define CAPACITY_JSON_AS(JsonType, Type, ...)                                   \
  template <std::same_as<JsonType> J>                                           \
  void to_json(J& j, const Type& value) {                                       \
    NLOHMANN_JSON_EXPAND(NLOHMANN_JSON_PASTE(CAPACITY_JSON_WRITE, __VA_ARGS__)) \
  }                                                                             \
  template <std::same_as<JsonType> J>                                           \
  void from_json(const J& j, Type& value) {                                     \
    const auto& members = j.template get_ref<const typename J::object_t&>();    \
    NLOHMANN_JSON_EXPAND(NLOHMANN_JSON_PASTE(CAPACITY_JSON_READ, __VA_ARGS__))  \
  }
#define CAPACITY_JSON_WRITE(member) j[std::string(#member)] = value.member;
#define CAPACITY_JSON_READ(member)                                                     \
  if (const auto found = members.find(std::string(#member)); found != members.end()) { \
    found->second.get_to(value.member);                                                \
  }
// An enum's words, in the order of its values. An unknown word is read as the first.
#define CAPACITY_WORDS_AS(JsonType, Enum, ...)                                     \
  template <std::same_as<JsonType> J>                                              \
  void to_json(J& j, const Enum& value) {                                          \
    j = std::array{__VA_ARGS__}.at(static_cast<std::size_t>(value));               \
  }                                                                                \
  template <std::same_as<JsonType> J>                                              \
  void from_json(const J& j, Enum& value) {                                        \
    constexpr std::array kWords{__VA_ARGS__};                                      \
    const auto* found = std::find(kWords.begin(), kWords.end(), j);                \
    value = static_cast<Enum>(found == kWords.end() ? 0 : found - kWords.begin()); \
  }
#define CAPACITY_JSON(...) CAPACITY_JSON_AS(nlohmann::json, __VA_ARGS__)
#define CAPACITY_WORDS(...) CAPACITY_WORDS_AS(nlohmann::json, __VA_ARGS__)

namespace nlohmann {

template <class T>
struct adl_serializer<std::optional<T>> {
  static void to_json(auto& j, const std::optional<T>& value) {
    if (value) j = *value;
  }
  static void from_json(const auto& j, std::optional<T>& value) {
    value = j.is_null() ? std::nullopt : std::optional<T>(j.template get<T>());
  }
};

template <>
struct adl_serializer<capacity::Seconds> {
  static void to_json(auto& j, capacity::Seconds value) { j = value.count(); }
  static void from_json(const auto& j, capacity::Seconds& value) {
    value = capacity::Seconds{j.template get<std::int64_t>()};
  }
};

template <>
struct adl_serializer<capacity::Time> {
  static void to_json(auto& j, capacity::Time value) { j = capacity::to_epoch(value); }
  static void from_json(const auto& j, capacity::Time& value) {
    value = capacity::from_epoch(j.template get<std::int64_t>());
  }
};

}  // namespace nlohmann

namespace capacity {

using Json = nlohmann::json;

// Text from users and clouds may not be UTF-8, which must not make writing it fail.
inline std::string dump_json(const Json& json, int indent = -1) {
  return json.dump(indent, ' ', false, Json::error_handler_t::replace);
}

void to_json(auto& j, const Money& value) { j = value.micros; }
void from_json(const auto& j, Money& value) { j.get_to(value.micros); }

template <class Kind, class Value>
void to_json(auto& j, const Id<Kind, Value>& id) {
  j = id.value;
}
template <class Kind, class Value>
void from_json(const auto& j, Id<Kind, Value>& id) {
  j.get_to(id.value);
}

}  // namespace capacity
