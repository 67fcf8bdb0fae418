#pragma once

#include <cmath>
#include <string_view>
#include <vector>

#include "base/json.h"
#include "capacity/result.h"

namespace capacity::api {

// Requests hold only whole numbers. The library would cast any other, and a huge one is undefined.
inline Result<Json> parse_request(std::string_view body) {
  constexpr double kLargest = 1e17;
  auto json = Json::parse(body, nullptr, false);
  if (json.is_discarded()) return fail("it is not JSON");
  for (std::vector<const Json*> unread{&json}; !unread.empty();) {
    const Json& value = *unread.back();
    unread.pop_back();
    if (value.is_structured()) {
      for (const auto& part : value) unread.push_back(&part);
    } else if (value.is_number_float() ||
               (value.is_number() && std::abs(value.get<double>()) > kLargest)) {
      return fail("a number in it has a fraction, or is over 10^17");
    }
  }
  return json;
}

}  // namespace capacity::api
