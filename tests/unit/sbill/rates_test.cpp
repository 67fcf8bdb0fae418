#include "tests/unit/sbill/desk.h"

namespace capacity::billing {
namespace {

using Periods = Desk;
using Rates = Desk;
using ServiceUnits = Desk;

std::string one_job(const std::string& times, const std::string& tres = "gres/gpu=1",
                    const std::string& state = "COMPLETED") {
  return fmt::format(
      "JobID|Account|Partition|State|Start|End|ElapsedRaw|AllocTRES\n7|a|p|{}|{}|{}\n", state,
      times, tres);
}

constexpr const char* kOverMonthEnd = "2027-01-31T23:00:00|2027-02-01T02:00:00|10800";
constexpr const char* kOneHour = "2027-01-10T00:00:00|2027-01-10T01:00:00|3600";

TEST_F(Periods, AJobIsClippedToTheMonthInTheBillingZone) {
  const auto text = one_job(kOverMonthEnd);
  EXPECT_EQ(sbill({text}, {.month = "2027-01", .format = "csv"}).sum(), 3600);
  EXPECT_EQ(sbill({text}, {.month = "2027-02", .format = "csv"}).sum(), 7200);
  EXPECT_EQ(
      sbill({text}, {.from = "2027-02-01T00:30", .to = "2027-02-01T01:00:00Z", .format = "csv"})
          .sum(),
      1800);
  configure("[billing]\ntime_zone = \"America/New_York\"\n");
  EXPECT_EQ(sbill({text}, {.month = "2027-01", .format = "csv"}).sum(), 10800);
}

TEST_F(Periods, DaysAreAsLongAsTheClocksSay) {
  const Options oslo{.timezone = "Europe/Oslo", .by = "day", .format = "csv"};
  const auto spring = sbill({one_job("2027-03-27T23:00:00|2027-03-29T01:00:00|90000")}, oslo);
  EXPECT_THAT(spring.column("gpu_seconds"),
              ElementsAre(Pair("2027-03-27", "3600"), Pair("2027-03-28", "82800"),
                          Pair("2027-03-29", "3600")));
  EXPECT_EQ(spring.errors, "");
  // Havana has no midnight on this day.
  const auto havana = sbill({one_job("2027-03-13T23:00:00|2027-03-14T02:00:00|7200")},
                            {.timezone = "America/Havana", .by = "day", .format = "csv"});
  EXPECT_THAT(havana.column("gpu_seconds"),
              ElementsAre(Pair("2027-03-13", "3600"), Pair("2027-03-14", "3600")));
}

TEST_F(Periods, ElapsedTimeSaysWhichOfAutumnsTwoHoursItWas) {
  const Options second_hour{
      .timezone = "Europe/Oslo", .from = "2027-10-31T01:00:00Z", .format = "csv"};
  EXPECT_EQ(sbill({one_job("2027-10-31T02:30:00|2027-10-31T03:30:00|3600")}, second_hour).sum(),
            3600);
  EXPECT_EQ(sbill({one_job("2027-10-31T02:30:00|2027-10-31T03:30:00|7200")}, second_hour).sum(),
            5400);
  EXPECT_EQ(sbill({one_job("2027-10-31T02:50:00|2027-10-31T02:10:00|1200")}, second_hour).sum(),
            600);
}

TEST_F(Periods, AWrongZoneIsNoticedAndChangesNoTotal) {
  for (const char* times : {"2027-03-28T01:00:00|2027-03-28T04:00:00|7200",
                            "2027-10-31T02:30:00|2027-10-31T03:30:00|7200"}) {
    const auto bill = sbill({one_job(times)});
    EXPECT_EQ(bill.sum(), 7200);
    EXPECT_THAT(bill.errors, HasSubstr("--timezone"));
  }
}

TEST_F(Periods, WhatIsTypedMustBeClear) {
  for (const auto& options :
       std::vector<Options>{{.month = "January"},
                            {.from = "01/02/2027"},
                            {.from = "2027-02-01", .to = "2027-02-01"},
                            {.timezone = "Europe/Oslo", .from = "2027-10-31T02:30"},
                            {.timezone = "Oslo"},
                            {.job = "7.batch"},
                            {.by = "colour"},
                            {.format = "pdf"}}) {
    const auto bill = sbill({one_job(kOneHour)}, options);
    EXPECT_EQ(bill.status, 2) << bill.errors;
    EXPECT_EQ(bill.out, "");
  }
  EXPECT_THAT(sbill({"JobID|Account|ElapsedRaw|AllocTRES\n"}, {.month = "2027-01"}).errors,
              HasSubstr("Start"));
}

TEST_F(Periods, OnlyAJobThatStillRunsFarPastItsLimitIsCapped) {
  const auto bill =
      sbill({"JobID|State|ElapsedRaw|TimelimitRaw|AllocTRES\n"
             "1|RUNNING|900000|60|gres/gpu=1\n2|RUNNING|3700|60|gres/gpu=1\n"
             "3|TIMEOUT|900000|60|gres/gpu=1\n4|RUNNING|900000|UNLIMITED|gres/gpu=1\n"},
            {.by = "job", .format = "csv"});
  EXPECT_EQ(bill.status, 0);
  EXPECT_THAT(bill.column("gpu_seconds"), ElementsAre(Pair("1", "3600"), Pair("2", "3700"),
                                                      Pair("3", "900000"), Pair("4", "900000")));
  EXPECT_THAT(bill.errors, AllOf(HasSubstr("job 1 is a runaway"), Not(HasSubstr("job 2"))));
}

TEST_F(Periods, SuspensionIsAPolicy) {
  const auto text =
      "JobID|Account|Start|End|Elapsed|Suspended|AllocTRES\n"
      "7|a|2027-01-31T23:00:00|2027-02-01T02:00:00|01:30:00|01:30:00|gres/gpu=1\n";
  EXPECT_EQ(sbill({text}).sum(), 5400);
  EXPECT_EQ(sbill({text}, {.month = "2027-01", .format = "csv"}).sum(), 1800);
  EXPECT_EQ(sbill({one_job("2027-01-31T23:00:00|2027-02-01T02:00:00|5400")}).sum(), 5400);
  configure("[billing]\nsuspended = \"charged\"\n");
  EXPECT_EQ(sbill({text}).sum(), 10800);
}

TEST_F(Rates, TheMostSpecificOneInForceApplies) {
  configure(R"(currency = "EUR"
[billing]
rate = [{rate = 1}, {gpu = "A100", rate = 2, until = "2027-01"}, {gpu = "a100", rate = 3, from = 2027-02-01},
        {gpu = "a100_3g.20gb", rate = 0.5}, {pool = "p", gpu = "h100", rate = 7}, {gpu = "h100", rate = 9}]
)");
  const auto cost = [&](const char* times, const char* tres) {
    return sbill({one_job(times, tres)}).column("cost").at("a");
  };
  EXPECT_EQ(cost(kOneHour, "gres/gpu=2"), "2.00");
  EXPECT_EQ(cost(kOneHour, "gres/gpu:a100=2,gres/gpu=3"), "5.00");
  EXPECT_EQ(cost(kOneHour, "gres/gpu:a100_3g.20gb=1,gres/gpu=1"), "0.50");
  EXPECT_EQ(cost(kOneHour, "gres/gpu:h100=1"), "7.00");
  EXPECT_EQ(cost(kOverMonthEnd, "gres/gpu:a100=1"), "8.00");
  EXPECT_THAT(sbill({one_job(kOneHour)}, {}).out, HasSubstr("1.00 EUR"));
}

TEST_F(Rates, AJobWithNoneIsAnErrorAndKeepsItsTime) {
  configure("[[billing.rate]]\ngpu = \"a100\"\nrate = 2\n");
  const auto bill = sbill({one_job(kOneHour, "gres/gpu:l4=1")});
  EXPECT_EQ(bill.status, 1);
  EXPECT_THAT(bill.errors, HasSubstr(R"(job 7 has no rate for gpu = "l4")"));
  EXPECT_EQ(bill.sum(), 3600);
  EXPECT_EQ(sbill({one_job(kOneHour, "cpu=4")}).status, 0);
}

TEST_F(Rates, WithNoneAtAllTheCostIsEmptyAndNotZero) {
  EXPECT_THAT(sbill({one_job(kOneHour)}).column("cost"), ElementsAre(Pair("a", "")));
}

TEST_F(Rates, SharesOfAGpuNeedADivisor) {
  const auto shards = one_job(kOneHour, "gres/shard:a100=1,gres/shard=1");
  EXPECT_THAT(sbill({shards}).errors, AllOf(HasSubstr("warning"), HasSubstr("shards_per_gpu")));
  configure(kFlatRate);
  EXPECT_EQ(sbill({shards}).status, 1);
  configure(std::string(kFlatRate) +
            "[[billing.share]]\ngpu = \"a100\"\nshards_per_gpu = 3\n"
            "[[billing.share]]\nshards_per_gpu = 8\nmps_per_gpu = 100\n");
  EXPECT_THAT(sbill({shards}).column("cost"), ElementsAre(Pair("a", "1.20")));
  EXPECT_EQ(sbill({one_job(kOneHour, "gres/shard=2")}).sum(), 900);
  EXPECT_EQ(sbill({one_job(kOneHour, "gres/mps=50")}).sum(), 1800);
}

TEST_F(Rates, APoolOfTheSitesOwnNodesIsChargedByTheMachine) {
  configure("[pool.p]\nnodes = [\"n1\"]\nclass = \"mpi\"\ncpus = 48\nrate = 4\n");
  EXPECT_THAT(sbill({one_job(kOneHour, "cpu=24")}).column("cost"), ElementsAre(Pair("a", "2.00")));
}

TEST_F(Rates, GpusThatCameWithAnExclusiveNodeAreHeld) {
  const auto bill =
      sbill({"JobID|Account|ElapsedRaw|ReqTRES|AllocTRES\n7|a|10|gres/gpu=1|gres/gpu=8\n"});
  EXPECT_EQ(bill.sum(), 80);
  EXPECT_EQ(bill.sum("held_gpu_seconds"), 70);
}

TEST_F(Rates, ABadConfigIsRefusedWithItsLine) {
  const struct {
    const char* toml;
    const char* says;
  } cases[] = {
      {"[[billing.rate]]\nrate = 1\nuntil = \"2027-01\"\n[[billing.rate]]\nrate = 2\nfrom = "
       "2027-01-31\n",
       ":4: billing.rate: another rate"},
      {"[[billing.rate]]\nrate = 1\nfrom = \"1/2/2027\"\n", ":3: billing.rate.from"},
      {"[[billing.rate]]\nrate = 1\nfrom = \"2027-02\"\nuntil = \"2027-01\"\n",
       ":4: billing.rate.until"},
      {"[[billing.rate]]\nrate = \"2,50\"\n", ":2: billing.rate.rate"},
      {"[[billing.rate]]\ngpu = \"a100\"\n", "required"},
      {"[billing]\ntimezone = \"UTC\"\n", "'time_zone'"},
      {"[billing]\ntime_zone = \"Mars\"\n", "billing.time_zone"},
      {"[billing]\ncurrency = \"EUR\"\n", "top of the file"},
  };
  for (const auto& c : cases) {
    configure(c.toml);
    const auto bill = sbill({one_job(kOneHour)});
    EXPECT_EQ(bill.status, 2);
    EXPECT_THAT(bill.errors, HasSubstr(c.says));
  }
}

constexpr const char* kUnits = R"(
[[billing.service_unit]]
name = "A100"
gpu = "a100"
cpus = 31
memory = "245760M"
rate = 2.078
[[billing.service_unit]]
name = "CPU"
cpus = 1
memory = "4G"
rate = 0.013
)";

TEST_F(ServiceUnits, AJobHoldsItsLargestShareRoundedUp) {
  configure(kUnits);
  const auto bill = sbill({one_job("2027-01-10T00:00:00|2027-01-10T01:30:00|5400",
                                   "cpu=40,gres/gpu:a100=1,gres/gpu=1,mem=100G")});
  EXPECT_THAT(bill.column("service_unit_hours"), ElementsAre(Pair("a", "3.0000")));
  EXPECT_THAT(bill.column("cost"), ElementsAre(Pair("a", "6.23")));
  EXPECT_EQ(bill.sum(), 5400);
}

TEST_F(ServiceUnits, CpuUnitsStayFractionalAndHoursRoundUpOnce) {
  configure(kUnits);
  std::string text = "JobID|Account|Start|ElapsedRaw|AllocTRES\n";
  for (int job = 1; job <= 3; ++job)
    text += fmt::format("{}|a|1800000000|3600|cpu=1,mem=6G\n", job);
  EXPECT_THAT(sbill({text}, {.by = "job", .format = "csv"}).column("service_unit_hours"),
              ElementsAre(Pair("", "0.5000"), Pair("1", "1.5000"), Pair("2", "1.5000"),
                          Pair("3", "1.5000")));
  EXPECT_THAT(sbill({text}).column("cost"), ElementsAre(Pair("a", "0.07")));
}

}  // namespace
}  // namespace capacity::billing
