#include <set>

#include "sbill/statement.h"
#include "tests/unit/sbill/office.h"

namespace capacity::billing {
namespace {

constexpr const char* kLabs =
    "account,name,contact,department,class,cost code,percent\n"
    "lab,Vision Lab,vision@example.org,Computing,internal,007,70\nlab,,,,,008,30\n"
    "other,Genomics,genomics@example.org,Biology,internal,009,\n";

class Statements : public Office {
 protected:
  void SetUp() override {
    Office::SetUp();
    set_up(kTwoAnHour, kLabs, "issuer = 'Birch Computing'\nissuer_address = ['1 College Road']");
  }
  Outcome prepay(const char* month, const char* amount) const {
    return run(Options::Command::kPrepay, {},
               {.month = month, .amount = amount, .reason = "order 12", .account = "lab"});
  }
  static std::string month_of_jobs(int month, const char* account = "lab") {
    return export_of({{.id = month,
                       .start = fmt::format("{:02}-10T09", month),
                       .end = fmt::format("{:02}-10T19", month),
                       .account = account}});
  }
};

TEST_F(Statements, HoldTheirOwnAccountsMonthAndNothingElse) {
  const auto jobs =
      export_of({{.tres = "gres/gpu:a100=64"},
                 {.id = 2, .user = "u2"},
                 {.id = 3, .user = "u2", .state = "FAILED"},
                 {.id = 4444, .tres = "gres/gpu:h100=1", .account = "other", .user = "stranger"}});
  ASSERT_EQ(credit({jobs}, {.job = "2"}).status, 0);
  ASSERT_EQ(credit({jobs}, {.job = "1", .amount = "0.99", .reason = "slow network"}).status, 0);
  ASSERT_EQ(credit({jobs}, {.job = "4444", .amount = "1", .reason = "a secret"}).status, 0);
  ASSERT_EQ(statements("2027-01", {jobs}).status, 0);
  EXPECT_THAT(statement("2027-01-lab"), AllOf(HasSubstr("Number|DRAFT|"), Not(HasSubstr("0001"))));

  ASSERT_EQ(close("2027-01", {jobs}).status, 0);
  ASSERT_EQ(statements("2027-01").status, 0);
  const auto text = statement("2027-01-lab");
  for (const char* part :
       {"Birch Computing|1 College Road", "Vision Lab|vision@example.org|Computing",
        "Number|2027-01-0001|Date|2027-06-15|Period|January 2027|Due|$1,299.01|",
        "a100 GPUs|gpu|normal|660.00|GPU-hours|2.00|1,320.00|",
        "Credit for job 1|slow network|-0.99|",
        "Refund for job 2 (10.00 GPU-hours)|scratch was full|-20.00|", "007|70%|909.31|",
        "008|30%|389.70|", "not sampled", "error of their own: 10.00 GPU-hours, $20.00"}) {
    EXPECT_THAT(text, HasSubstr(part));
  }
  for (const char* part :
       {"DRAFT", "other", "Genomics", "stranger", "4444", "secret", "h100", "nknown"})
    EXPECT_THAT(text, Not(HasSubstr(part)));
  EXPECT_THAT(
      journal("2027-01").out,
      HasSubstr("2027-01,2027-06-15,2027-01-0001,lab,Vision "
                "Lab,vision@example.org,Computing,internal,007,70,909.31,0.00,909.31,USD\n"));
  EXPECT_THAT(bill("2027-01", {}, {.format = "focus", .account = "other"}).out,
              HasSubstr(",2027-01-0002,"));
}

TEST_F(Statements, OfAClosedMonthNeverChange) {
  ASSERT_EQ(close("2027-01", {month_of_jobs(1)}).status, 0);
  ASSERT_EQ(statements("2027-01").status, 0);
  const auto before = statement("2027-01-lab") + journal("2027-01").out;
  ASSERT_EQ(credit({}, {.job = "1"}).status, 0);
  ASSERT_EQ(prepay("2027-02", "5").status, 0);
  set_up("[[billing.rate]]\nrate = 9\n", "account,name,cost code\nlab,Renamed,1\n",
         "issuer = 'Another'");
  ASSERT_EQ(statements("2027-01").status, 0);
  EXPECT_EQ(statement("2027-01-lab") + journal("2027-01").out, before);
}

TEST_F(Statements, GiveEachCorrectionItsReason) {
  ASSERT_EQ(close("2027-01",
                  {export_of({{}, {.id = 2}, {.id = 3, .tres = "gres/gpu:h100=1"}, {.id = 4}})})
                .status,
            0);
  ASSERT_EQ(credit({}, {.job = "1"}).status, 0);
  set_up(std::string(kTwoAnHour) + "[[billing.rate]]\ngpu = 'h100'\nrate = 3\n", kLabs);
  ASSERT_EQ(statements("2027-02", {export_of({{.id = 4, .state = "NODE_FAIL"}, {.id = 5}})}).status,
            0);
  EXPECT_THAT(statement("2027-02-lab"),
              AllOf(HasSubstr("Correction to 2027-01 for job 1|scratch was full|-20.00|"),
                    HasSubstr("for job 3|the rate has changed|10.00|"),
                    HasSubstr("for job 4|the record of this time has changed|-20.00|"),
                    HasSubstr("for job 5|it was recorded after the month was closed|20.00|"),
                    Not(HasSubstr("job 2"))));
}

TEST_F(Statements, CarryAPrepaidBalanceOverUntilItIsUsedUp) {
  ASSERT_EQ(prepay("2027-01", "30").status, 0);
  const Files all{month_of_jobs(1), month_of_jobs(2, "other"), month_of_jobs(3),
                  month_of_jobs(4, "other"), month_of_jobs(5)};
  ASSERT_EQ(statements("2027-03", all).status, 0);
  EXPECT_THAT(statement("2027-03-lab"), HasSubstr("Due|$10.00|"));
  for (const char* month : {"2027-01", "2027-02", "2027-03", "2027-04"}) {
    ASSERT_EQ(close(month, all).status, 0);
    ASSERT_EQ(statements(month).status, 0);
  }
  EXPECT_THAT(statement("2027-01-lab"),
              AllOf(HasSubstr("Paid in: order 12|30.00|"), HasSubstr("Due|$0.00|"),
                    HasSubstr("Carried over|10.00|")));
  EXPECT_THAT(statement("2027-02-lab"),
              AllOf(HasSubstr("Nothing was used"), HasSubstr("Carried over|10.00|")));
  EXPECT_THAT(statement("2027-03-lab"),
              AllOf(HasSubstr("Due|$10.00|"), HasSubstr("Carried over|0.00|")));
  EXPECT_THAT(journal("2027-03").out, HasSubstr(",007,70,14.00,7.00,7.00,"));
  EXPECT_EQ(statement("2027-04-lab"), "");
  // What was drawn from a payment that never came falls due.
  ASSERT_EQ(credit({}, {.withdraw = "1"}).status, 0);
  ASSERT_EQ(statements("2027-05", all).status, 0);
  EXPECT_THAT(statement("2027-05-lab"),
              AllOf(HasSubstr("Due|$50.00|"), HasSubstr("prepayment was withdrawn|-30.00|")));
}

TEST_F(Statements, SayWhatIdleGpusCost) {
  Names names;
  Issue issue{.closing = {.month = *parse_month("2027-01"), .currency = "USD"}};
  const Line line{.job = *parse_job("42"),
                  .account = names.of("lab"),
                  .user = names.of("u1"),
                  .rate = {2'000'000}};
  for (const auto& [kind, hours] : {std::pair(Kind::kUsed, 7), std::pair(Kind::kIdle, 3)}) {
    auto part = line;
    part.kind = kind;
    issue.months["lab"].add(part, {kHour * hours, kHour * hours, kCurrencyUnit * 2 * hours});
  }
  std::ostringstream page;
  write_statement(page, issue, {"lab", 1}, names);
  EXPECT_THAT(
      page.str(),
      HasSubstr(
          "idle in running jobs: 3.00 GPU-hours, $6.00. The most was in job 42 of u1 ($6.00)."));
}

TEST_F(Statements, KeepUsersTextAsText) {
  set_up(kTwoAnHour, "account,name,contact,cost code\nlab,<script>x</script>,@SUM(1),\"=1+1\"\n",
         "issuer = '<i>'");
  const std::string longest(300, 'x');
  std::vector<Sample> jobs;
  for (const auto& account : Files{"lab", "Lab", "../../up", "-rf", "a b", "journal", "=cmd", "",
                                   longest + "1", longest + "2"})
    jobs.push_back(
        {.id = static_cast<int>(jobs.size()) + 1, .account = account, .user = "<u>", .qos = "<q>"});
  ASSERT_EQ(credit({export_of(jobs)}, {.job = "1", .reason = "<img src=x>\nnext"}).status, 0);
  ASSERT_EQ(statements("2027-01", {export_of(jobs)}).status, 0);
  std::set<std::string> files;
  for (const auto& entry : std::filesystem::directory_iterator(path("out"))) {
    files.insert(lower(entry.path().filename().string()));
    if (entry.path().extension() != ".html") continue;
    EXPECT_FALSE(
        std::regex_search(read_file(entry.path()).value(), std::regex("<(script|img|i>|u>|q>)")));
  }
  EXPECT_EQ(files.size(), jobs.size() + 1);
  EXPECT_TRUE(files.contains("2027-01-..%2f..%2fup.html"));
  EXPECT_THAT(journal("2027-01").out, AllOf(HasSubstr(",'@SUM(1),"), HasSubstr(",'=1+1,"),
                                            HasSubstr(",'=cmd,"), HasSubstr(",'-rf,")));
}

TEST_F(Statements, AreNeverWrittenFromAnIncompleteBill) {
  EXPECT_THAT(statements("2027-01", {month_of_jobs(1) + "birch|2\n"}).errors,
              HasSubstr("nothing was written"));
  EXPECT_FALSE(std::filesystem::exists(path("out")));
  ASSERT_EQ(statements("2027-01", {month_of_jobs(1), export_of({{.id = 2, .account = "other"}})},
                       {.account = "other"})
                .status,
            0);
  EXPECT_EQ(statement("2027-01-lab") + journal("2027-01").out, "");
  EXPECT_THAT(statements("2027-01", {month_of_jobs(1)}).errors,
              HasSubstr("2027-01-other.html is not among"));
}

TEST_F(Statements, TheReportsPageAndFocusShowRatesAndRefunds) {
  set_up(
      std::string(kTwoAnHour) +
      "[[billing.rate]]\npool = 'condo'\nrate = 0\n[[billing.rate]]\npool = 'cpu'\ncpu_rate = 1\n");
  const auto brief =
      fmt::format("birch|5|u1|lab|gpu|normal|FAILED|{0}|{0}|{1}|1|UNLIMITED|gres/gpu=1\n",
                  to_epoch(hour_of("01-10T09")), to_epoch(hour_of("01-10T09")) + 1);
  const auto jobs =
      export_of(
          {{}, {.id = 2, .partition = "condo"}, {.id = 3, .tres = "cpu=200", .partition = "cpu"}}) +
      brief;
  ASSERT_EQ(credit({jobs}, {.job = "1"}).status, 0);
  const auto page = bill("2027-01", {jobs}, {.format = "html"});
  EXPECT_THAT(page.out,
              AllOf(HasSubstr("a100 GPUs"), HasSubstr("CPU-hours"), HasSubstr("2,000.00"),
                    HasSubstr("scratch was full"), HasSubstr("No job is known to have wasted"),
                    Not(HasSubstr("nknown")), Not(HasSubstr("GPU bill"))));
  EXPECT_THAT(page.errors, Not(HasSubstr("0.00 GPU-hours")));
  EXPECT_THAT(bill("2027-01", {jobs}, {.format = "focus"}).out,
              AllOf(HasSubstr("\n-20.0000000000,lab,"), HasSubstr("\n20.0000000000,lab,"),
                    HasSubstr(",a100,condo/a100@0.00,"), HasSubstr(",a100,gpu/a100@2.00,"),
                    HasSubstr(",InvoiceId,SkuMeter,SkuPriceDetails,")));
}

}  // namespace
}  // namespace capacity::billing
