#pragma once

#include <gtest/gtest.h>
#include <rapidcheck.h>
#include <sstream>

namespace capacity::billing {

template <class Body>
void check_property(int cases, Body body, bool shrinks = true) {
  const auto result = rc::detail::checkTestable(
      body, rc::detail::TestMetadata{},
      rc::detail::TestParams{.seed = 2027, .maxSuccess = cases, .disableShrinking = !shrinks});
  std::ostringstream message;
  rc::detail::printResultMessage(result, message);
  EXPECT_TRUE(result.template is<rc::detail::SuccessResult>()) << message.str();
}

inline int between(int least, int most) {
  return *rc::gen::resize(100, rc::gen::inRange(least, most + 1));
}

}  // namespace capacity::billing
