#include "tests/unit/sbill/office.h"

// The folder first_release holds what the first release's sbill stored and printed. It closed
// September with credits for jobs 1 and 2, and October with a refund of September's job 4. It then
// accepted 7.00 for September's job 5.
namespace capacity::billing {
namespace {

class FirstBooks : public Office {
 protected:
  void SetUp() override {
    Office::SetUp();
    set_up(std::string(kTwoAnHour) +
           "[[billing.service_unit]]\nname = 'CPU'\ncpus = 1\nmemory = '4G'\nrate = 0.03\n");
    std::filesystem::copy(std::string(kFolder) + "books", path("books"));
  }
  static std::string stored(const std::string& name) { return read_file(kFolder + name).value(); }

  static constexpr const char* kFolder = CAPACITY_SOURCE_DIR "/tests/unit/sbill/first_release/";
  const std::string september = stored("2026-09.txt");
  // Job 7 began in October, and --truncate has left the ten hours that it ran in November.
  const std::string november =
      "Cluster|JobID|User|Account|Partition|State|Submit|Start|End|ElapsedRaw|AllocTRES\n"
      "birch|7|u2|other|gpu|COMPLETED|2026-10-31T14:00:00|2026-11-01T00:00:00|2026-11-01T10:00:00|"
      "36000|cpu=2,gres/gpu:a100=1,gres/gpu=1\n";
};

TEST_F(FirstBooks, ReadAsTheyDid) {
  const auto report = [&](const char* by, const char* format) {
    return sbill({kHeader}, {.from = "2026-09", .to = "2026-11", .by = by, .format = format}).out;
  };
  EXPECT_EQ(report("job,day", "csv"), stored("bill.csv"));
  EXPECT_EQ(report("account,pool", "json"), stored("bill.json"));
  EXPECT_THAT(costs("2026-10", {}, "gpu"), ElementsAre(Pair("a100", "20.00")));
}

TEST_F(FirstBooks, GiveStatementsWithTheirReasons) {
  ASSERT_EQ(statements("2026-09").status, 0);
  ASSERT_EQ(statements("2026-10").status, 0);
  EXPECT_THAT(statement("2026-09-lab"),
              AllOf(HasSubstr("2026-09-0001"), HasSubstr("slow network|-3.00|"),
                    HasSubstr("Total|$37.06|")));
  EXPECT_THAT(statement("2026-09-other"),
              AllOf(HasSubstr("2026-09-0002"), HasSubstr("bad driver")));
  EXPECT_THAT(statement("2026-10-lab"), HasSubstr("for job 4|scratch was full|-20.00|"));
}

TEST_F(FirstBooks, NameTheCreditThatNeedsAnOldExport) {
  const auto refused = close("2026-11", {november});
  EXPECT_EQ(refused.status, kExitIncomplete);
  EXPECT_THAT(refused.errors,
              AllOf(HasSubstr("credit 4 (late claim) is left out for job 5 of 2026-09"),
                    Not(HasSubstr("credit 3"))));
  ASSERT_EQ(close("2026-11", {september, november}).status, 0);
  EXPECT_THAT(costs("2026-11", {}), ElementsAre(Pair("other", "13.00")));
  EXPECT_THAT(costs("2026-12", {}), IsEmpty());
}

TEST_F(FirstBooks, PayACreditOnceIfItWasSettledForWantOfItsExport) {
  EXPECT_THAT(close("2026-11", {november}).errors, HasSubstr("If there is none, withdraw it"));
  ASSERT_EQ(credit({}, {.withdraw = "4"}).status, 0);
  ASSERT_EQ(close("2026-11", {november}).status, 0);
  EXPECT_THAT(costs("2026-12", {september}), IsEmpty());
}

TEST_F(FirstBooks, KnowACreditThatWasBilledInTheSecondOfTheClosing) {
  const auto month = stored("books/2026-10.jsonl");
  const auto closed = month.substr(month.find("\"closed\":\"") + 10, 20);
  const auto credits = stored("books/credits.json");
  const auto at = credits.rfind("\"recorded\": \"", credits.find("late claim"));
  put("books/credits.json", std::string(credits).replace(at + 13, 20, closed));
  ASSERT_EQ(credit({}, {.withdraw = "4"}).status, 0);
  EXPECT_EQ(close("2026-11", {november}).status, 0);
}

TEST_F(FirstBooks, KeepTheRowsOfEachNewCredit) {
  ASSERT_EQ(credit({}, {.withdraw = "4"}).status, 0);
  ASSERT_EQ(credit({september}, {.job = "1", .amount = "2"}).status, 0);
  ASSERT_EQ(credit({stored("2026-10.txt")},
                   {.from = "2026-10-05T09:00", .to = "2026-10-05T10:00", .outage = true})
                .status,
            0);
  EXPECT_THAT(costs("2026-11", {november}),
              ElementsAre(Pair("lab", "-4.00"), Pair("other", "20.00")));
}

}  // namespace
}  // namespace capacity::billing
