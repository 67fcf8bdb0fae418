#include <gtest/gtest.h>

#include "capacity/money.h"
#include "capacity/text.h"
#include "capacity/time.h"

namespace capacity {
namespace {

TEST(Duration, ReadsOurFormsAndSlurms) {
  const std::pair<const char*, Seconds> cases[] = {
      {"90m", 90min},      {"7d", 7 * kDay},      {"1H 30m", 90min}, {"45s", 45s},
      {"90", 90min},       {"1:30", 90s},         {"12:00:00", 12h}, {"1-12", 36h},
      {"1-0:30", 1470min}, {"1-0:0:1", kDay + 1s}};
  for (const auto& [text, want] : cases) {
    SCOPED_TRACE(text);
    EXPECT_EQ(parse_duration(text), want);
    EXPECT_EQ(parse_duration(format_duration(want)), want);
    EXPECT_EQ(parse_duration(format_slurm_duration(want)), want);
  }
}

TEST(Duration, RefusesWhatItCannotReadExactly) {
  for (const char* text :
       {"", "m", "1.5h", "-5", "5x", "30m1h", "1:2:3:4", "1-", "99999999999999d"}) {
    EXPECT_FALSE(parse_duration(text)) << text;
  }
}

TEST(Timestamp, ReadsFractionsOffsetsAndGooglesNever) {
  EXPECT_EQ(format_time(*parse_time("2024-09-23T02:27:09.575-07:00")), "2024-09-23T09:27:09Z");
  EXPECT_EQ(format_time(*parse_time("9999-12-31T23:59:59.999999999Z")), "9999-12-31T23:59:59Z");
  EXPECT_EQ(format_time(*parse_time("0001-01-01T00:00:00.0000000+00:00")), "0001-01-01T00:00:00Z");
  EXPECT_EQ(format_time(*parse_time("2024-09-23 02:27:09-0700")), "2024-09-23T09:27:09Z");
  for (const std::string offset : {"", "-", "-x", "--7", "07:00"}) {
    EXPECT_FALSE(parse_time("2024-09-23T02:27:09" + offset)) << offset;
  }
}

TEST(Amount, IsReadAndPrintedWithoutFloatingPoint) {
  EXPECT_EQ(parse_money("$2.50"), Money{2'500'000});
  EXPECT_EQ(parse_money(".013"), Money{13'000});
  for (const char* text : {"", ".", "-1", "1,50", "1e3", "0.1234567", "99999999999999"}) {
    EXPECT_FALSE(parse_money(text)) << text;
  }
  EXPECT_EQ(format_exact(Money{812'500}), "0.8125");
  EXPECT_EQ(format_exact(Money{500'000'000}), "500.00");
  EXPECT_EQ(format_money(Money{-6'235'000}, "USD"), "-$6.24");
  EXPECT_EQ(format_money(Money{4'999}, "EUR"), "0.00 EUR");
}

TEST(Amount, AnAbsurdCostSaturates) {
  EXPECT_EQ(cost_of(Money{2'500'000}, 8, 12h), Money{240'000'000});
  EXPECT_GT(cost_of(Money{2'500'000}, 1LL << 50, kLongestDuration), *parse_money("10000000000"));
}

TEST(OneLine, DropsControlCharactersAndCutsBetweenCharacters) {
  EXPECT_EQ(one_line("a\nb\x1b[0m"), "a b [0m");
  EXPECT_EQ(one_line("aéé", 2), "a...");
}

}  // namespace
}  // namespace capacity
