#pragma once

#include <cstdint>
#include <optional>
#include <string>

#include "base/json.h"
#include "capacity/text.h"

// Reads a cloud's reply, in which any member may be missing. Each takes a path of member names.
namespace capacity {

// Null if it is not there, and a loop over null runs no times.
template <class... Names>
const Json& json_at(const Json& json, const Names&... names) {
  static const Json missing;
  const Json* at = &json;
  ((at = at->contains(names) ? &(*at)[names] : &missing), ...);
  return *at;
}

template <class... Names>
std::string text_at(const Json& json, const Names&... names) {
  const Json& value = json_at(json, names...);
  return value.is_string() ? value.get<std::string>() : "";
}

// Clouds write large integers as strings.
template <class... Names>
std::optional<std::int64_t> count_at(const Json& json, const Names&... names) {
  const Json& value = json_at(json, names...);
  if (value.is_number_integer()) return value.get<std::int64_t>();
  return parse_count(text_at(value));
}

template <class... Names>
std::optional<Time> time_at(const Json& json, const Names&... names) {
  const auto time = parse_time(text_at(json, names...));
  return time ? std::optional(*time) : std::nullopt;
}

// Null for text that is not JSON. The parser's own message could quote a secret.
inline Json json_or_null(const std::string& text) {
  auto json = Json::parse(text, nullptr, false);
  return json.is_discarded() ? Json() : json;
}

}  // namespace capacity
