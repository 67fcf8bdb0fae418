#include "tests/unit/sbill/desk.h"

namespace capacity::billing {
namespace {

// At kFlatRate job 1 costs 7.20, job 2 3.60 in January and 3.60 in February, and job 3 3.60.
constexpr const char* kJob1 =
    "1|u|a|p|COMPLETED|2027-01-10T00:00:00|2027-01-10T00:00:00|2027-01-10T02:00:00|7200|gres/"
    "gpu=1\n";
constexpr const char* kJob2 =
    "2|v|b|q|COMPLETED|2027-01-31T23:00:00|2027-01-31T23:00:00|2027-02-01T01:00:00|7200|gres/"
    "gpu=1\n";
constexpr const char* kJob3 =
    "3|u|a|p|COMPLETED|2027-01-20T00:00:00|2027-01-20T00:00:00|2027-01-20T01:00:00|3600|gres/"
    "gpu=1\n";

class Bookkeeping : public Desk {
 protected:
  void SetUp() override {
    Desk::SetUp();
    settings("");
  }
  void settings(const std::string& more, const std::string& rates = kFlatRate) {
    configure(fmt::format("[billing]\ntime_zone = \"UTC\"\ndirectory = \"{}\"\n{}\n{}",
                          path("books"), more, rates));
  }
  Outcome credit(Options options) {
    options.command = Options::Command::kCredit;
    if (options.reason.empty()) options.reason = "scratch was full";
    return sbill({jobs}, options);
  }
  // These jobs leave most months empty.
  Outcome close(const char* month) {
    return sbill({jobs}, {.command = Options::Command::kClose, .month = month, .force = true});
  }
  Outcome bill(const char* month, const char* by = "account") {
    return sbill({jobs}, {.month = month, .by = by, .format = "csv"});
  }

  std::string jobs = std::string(kHeader) + kJob1 + kJob2;
};

TEST_F(Bookkeeping, ARefundMakesAJobsTimeTheSites) {
  ASSERT_EQ(credit({.job = "1"}).status, 0);
  EXPECT_THAT(bill("2027-01").column("cost"), ElementsAre(Pair("a", "0.00"), Pair("b", "3.60")));
  EXPECT_EQ(bill("2027-01").sum("site_fault_gpu_seconds"), 7200);
  EXPECT_THAT(sbill({jobs}, {.job = "1"}).out,
              AllOf(HasSubstr("site fault (refund)"), HasSubstr("scratch was full")));
  EXPECT_THAT(credit({.job = "1"}).errors, HasSubstr("no charge left"));
  EXPECT_THAT(credit({.list = true}).out,
              HasSubstr("job 1, 2027-01-10 00:00:00 to 2027-01-10 02:00:00: scratch was full"));
}

TEST_F(Bookkeeping, AmountsNeverAddUpToMoreThanTheCharge) {
  ASSERT_EQ(credit({.job = "1", .amount = "5"}).status, 0);
  EXPECT_EQ(bill("2027-01").column("cost").at("a"), "2.20");
  EXPECT_EQ(bill("2027-01").column("credits").at("a"), "-5.00");
  EXPECT_THAT(credit({.job = "1", .amount = "5"}).errors,
              HasSubstr("at most the job's charge, $2.20"));
  ASSERT_EQ(credit({.job = "1"}).status, 0);
  EXPECT_EQ(bill("2027-01").column("cost").at("a"), "0.00");
}

TEST_F(Bookkeeping, OutagesThatOverlapAreTakenOffOnce) {
  ASSERT_EQ(credit({.from = "2027-01-10T00:30", .to = "2027-01-10T01:00", .outage = true}).status,
            0);
  ASSERT_EQ(credit({.from = "2027-01-10T00:45", .to = "2027-01-10T01:30", .outage = true}).status,
            0);
  ASSERT_EQ(
      credit({.from = "2027-01-01", .to = "2027-01-31T23:30", .outage = true, .pool = "q"}).status,
      0);
  EXPECT_THAT(bill("2027-01").column("gpu_seconds"),
              ElementsAre(Pair("a", "3600"), Pair("b", "1800")));
}

TEST_F(Bookkeeping, AnOutageCannotRefundWhatAnAmountHasRefunded) {
  ASSERT_EQ(credit({.job = "1", .amount = "3"}).status, 0);
  EXPECT_THAT(credit({.from = "2027-01-10", .to = "2027-01-11", .outage = true}).errors,
              HasSubstr("job 1 would get back $3.00 more than it was charged"));
  ASSERT_EQ(credit({.from = "2027-01-10", .to = "2027-01-10T01:00", .outage = true}).status, 0);
  EXPECT_EQ(bill("2027-01").column("cost").at("a"), "0.60");
}

TEST_F(Bookkeeping, ACreditThatMakesNoSenseRecordsNothing) {
  EXPECT_THAT(
      credit({.from = "2027-01-10", .to = "2027-01-11", .outage = true, .pool = "pp"}).errors,
      AllOf(HasSubstr("no job was billed in 'pp'"), HasSubstr("--pool can be p\n")));
  EXPECT_THAT(credit({.job = "1", .reason = " "}).errors, HasSubstr("--reason"));
  EXPECT_THAT(credit({.job = "9"}).errors, HasSubstr("no job 9"));
  EXPECT_THAT(credit({.job = "1", .amount = "0.001"}).errors, HasSubstr("at least 0.01"));
  EXPECT_THAT(credit({.from = "2027-01-01", .outage = true}).errors, HasSubstr("--to"));
  EXPECT_THAT(credit({.from = "2027-01-01", .to = "2072-01-02", .outage = true}).errors,
              HasSubstr("may last 31d"));
  EXPECT_THAT(credit({}).errors, HasSubstr("either"));
  EXPECT_EQ(credit({.list = true}).out, "");
  configure(kFlatRate);
  EXPECT_THAT(credit({.job = "1"}).errors, HasSubstr("set directory"));
}

TEST_F(Bookkeeping, AClosedMonthStaysAndChangesShowInTheNext) {
  const auto by_job = bill("2027-01", "job,day").out;
  ASSERT_EQ(close("2027-01").status, 0);
  EXPECT_THAT(bill("2027-02").column("corrections"), ElementsAre(Pair("b", "0.00")));

  EXPECT_THAT(credit({.job = "1"}).out, HasSubstr("correction in 2027-02"));
  jobs += kJob3;
  EXPECT_EQ(bill("2027-01", "job,day").out, by_job);
  const auto february = bill("2027-02", "job");
  EXPECT_THAT(february.column("corrections"),
              ElementsAre(Pair("1", "-7.20"), Pair("2", "0.00"), Pair("3", "3.60")));
  EXPECT_THAT(february.column("gpu_seconds"),
              ElementsAre(Pair("1", "-7200"), Pair("2", "3600"), Pair("3", "3600")));
  EXPECT_THAT(sbill({jobs}, {.from = "2027-01-01", .format = "csv"}).column("cost"),
              ElementsAre(Pair("a", "3.60"), Pair("b", "7.20")));
  EXPECT_THAT(sbill({jobs}, {.month = "2027-02", .format = "focus"}).out,
              HasSubstr(",Usage,Correction,"));

  ASSERT_EQ(close("2027-02").status, 0);
  EXPECT_EQ(bill("2027-02", "job").out, february.out);
  EXPECT_THAT(bill("2027-03").column("cost"), IsEmpty());
}

TEST_F(Bookkeeping, ANewRateCorrectsEvenAJobThatSlurmHasPurged) {
  ASSERT_EQ(close("2027-01").status, 0);
  settings("", "[[billing.rate]]\nrate = 4\n");
  jobs = std::string(kHeader) + kJob2;
  EXPECT_THAT(bill("2027-02").column("corrections"),
              ElementsAre(Pair("a", "0.80"), Pair("b", "0.40")));
  EXPECT_THAT(
      bill("2027-02").errors,
      HasSubstr(
          "rates for 2027-01 have changed since it was closed, which makes corrections of $1.20"));
  EXPECT_THAT(bill("2027-01").column("cost"), ElementsAre(Pair("a", "7.20"), Pair("b", "3.60")));
}

TEST_F(Bookkeeping, ACreditThatWouldNeverShowIsRefused) {
  settings("correction_months = 1");
  ASSERT_EQ(close("2027-01").status, 0);
  ASSERT_EQ(close("2027-02").status, 0);
  EXPECT_THAT(credit({.job = "1"}).errors, HasSubstr("correction_months to at least 2"));
}

TEST_F(Bookkeeping, OnlyTheNextWholeMonthWithACompleteBillCloses) {
  EXPECT_THAT(close("2027-06").errors, HasSubstr("not over"));
  EXPECT_THAT(close("2017-01").errors, HasSubstr("no charges"));
  ASSERT_EQ(close("2027-01").status, 0);
  EXPECT_THAT(close("2027-01").errors, HasSubstr("closed already"));
  EXPECT_THAT(close("2027-03").errors, HasSubstr("next is 2027-02"));
  EXPECT_THAT(sbill({jobs}, {.from = "2027-01-10T01:00"}).errors, HasSubstr("kept by the day"));
  jobs += "4|u|a\n";
  EXPECT_THAT(close("2027-02").errors, HasSubstr("incomplete"));
  EXPECT_FALSE(std::filesystem::exists(path("books/2027-02.jsonl")));
}

TEST_F(Bookkeeping, DamagedOrNewerRecordsAreNeverUsed) {
  ASSERT_EQ(close("2027-01").status, 0);
  const auto month = read_file(path("books/2027-01.jsonl")).value();
  put("books/2027-01.jsonl", month.substr(0, month.rfind("\n{") + 1));
  EXPECT_THAT(bill("2027-01").errors, HasSubstr("lines were added or lost"));
  put("books/2027-01.jsonl", month);
  put("books/credits.json", R"({"version": 3})");
  EXPECT_THAT(bill("2027-01").errors, HasSubstr("newer sbill"));
  put("books/credits.json", "{");
  EXPECT_THAT(bill("2027-01").errors, HasSubstr("credits.json is damaged; restore it"));
}

}  // namespace
}  // namespace capacity::billing
