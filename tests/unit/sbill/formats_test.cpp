#include "base/json.h"
#include "system/process.h"
#include "tests/unit/sbill/desk.h"

namespace capacity::billing {
namespace {

class Formats : public Desk {
 protected:
  void SetUp() override {
    Desk::SetUp();
    configure(kFlatRate);
  }

  const std::string jobs =
      read_file(CAPACITY_SOURCE_DIR "/tests/unit/sbill/corpus/parsable.txt").value();
};

std::string job_of(const std::string& account) {
  return fmt::format(
      "JobID|Account|State|Start|ElapsedRaw|AllocTRES\n7|{}|FAILED|1800000000|60|gres/gpu=1\n",
      account);
}

TEST_F(Formats, TheTableShowsWhatWasChargedAndWhatWasNot) {
  EXPECT_EQ(sbill({jobs}, {.month = "2027-02"}).out, R"(Bill for 2027-02 (UTC)

ACCOUNT  GPU-HOURS  CHARGED  JOB ERROR  HELD     COST
speech        0.92     0.83       0.08  0.00    $3.30
vision       98.00    97.00       0.00  1.00  $352.80
Total        98.92    97.83       0.08  1.00  $356.10

GPU-hours not charged: waiting 0.17, site fault 0.50, overhead 0.17.
)");
}

TEST_F(Formats, TheTitleNamesAPeriodWithAnOpenEnd) {
  EXPECT_THAT(sbill({jobs}, {.from = "2027-02-02"}).out, HasSubstr("Bill for 2027-02-02 onward"));
  EXPECT_THAT(sbill({jobs}, {.to = "2027-02-20T12:00"}).out,
              HasSubstr("Bill for the time before 2027-02-20"));
}

TEST_F(Formats, CsvHasOneHeaderTheGroupFirstAndNoTotal) {
  EXPECT_EQ(sbill({jobs}, {.by = "user", .format = "csv"}).out,
            "user,gpu_seconds,cost,currency,used_gpu_seconds,idle_gpu_seconds,unknown_gpu_seconds,"
            "job_error_gpu_seconds,held_gpu_seconds,waiting_gpu_seconds,site_fault_gpu_seconds,"
            "overhead_gpu_seconds,service_unit_hours,credits,corrections\n"
            "user1,360000,360.00,USD,0,0,352800,0,7200,21620,0,0,0.0000,0.00,0.00\n"
            "user2,3300,3.30,USD,0,0,3000,300,0,600,1800,600,0.0000,0.00,0.00\n");
}

TEST_F(Formats, NamesStayTextEverywhere) {
  EXPECT_THAT(sbill({job_of(R"(=SUM(1,"2"))")}).out, HasSubstr("\n\"'=SUM(1,\"\"2\"\")\",60,"));
  for (const std::string name : {"+1", "-1", "@x"}) {
    EXPECT_THAT(sbill({job_of(name)}).out, HasSubstr("\n'" + name + ","));
    EXPECT_THAT(sbill({job_of(name)}, {.format = "focus"}).out, HasSubstr(",'" + name + ","));
  }
  EXPECT_THAT(sbill({job_of("a\x1b[2Jb")}, {}).out, Not(HasSubstr("\x1b")));
  EXPECT_THAT(sbill({job_of("<script>")}, {.format = "html"}).out, Not(HasSubstr("<script")));
  EXPECT_EQ(Json::parse(sbill({job_of("\"\xFF")}, {.format = "json"}).out).at("rows").size(), 1U);
}

TEST_F(Formats, JsonSaysWhetherItIsComplete) {
  const auto json = Json::parse(
      sbill({jobs + "oops\n"}, {.month = "2027-01", .by = "job", .format = "json"}).out);
  EXPECT_EQ(json.at("complete"), false);
  EXPECT_EQ(json.at("errors").size(), 1U);
  EXPECT_EQ(json.at("to"), "2027-02-01T00:00:00Z");
  EXPECT_EQ(json.at("total").at("cost"), 7.2);
  EXPECT_EQ(json.at("rows").at(0).at("job"), "1");
  EXPECT_EQ(json.at("rows").at(0).at("gpu_seconds"), 7200);
}

TEST_F(Formats, FocusRowsHaveTheMandatoryColumnsAndMultiplyOut) {
  const auto text = sbill({jobs}, {.format = "focus"}).out;
  const auto lines = split(trim(text), '\n');
  const auto header = split(lines.front(), ',');
  double total = 0;
  for (std::size_t i = 1; i < lines.size(); ++i) {
    const auto cells = split(lines[i], ',');
    ASSERT_EQ(cells.size(), header.size());
    const auto cell = [&](const char* name) {
      return std::string(cells.at(std::ranges::find(header, name) - header.begin()));
    };
    for (const char* name :
         {"BilledCost", "BillingAccountId", "BillingCurrency", "BillingPeriodStart",
          "BillingPeriodEnd", "ChargeCategory", "ChargePeriodStart", "ChargePeriodEnd",
          "ContractedCost", "EffectiveCost", "InvoiceIssuerName", "ListCost", "ProviderName",
          "PublisherName", "ServiceCategory", "ServiceName"}) {
      EXPECT_NE(cell(name), "") << name;
    }
    EXPECT_EQ(cell("ChargeClass"), "");
    EXPECT_LE(cell("BillingPeriodStart"), cell("ChargePeriodStart"));
    EXPECT_LT(parse_time(cell("ChargePeriodStart")).value(),
              parse_time(cell("ChargePeriodEnd")).value());
    EXPECT_NEAR(std::stod(cell("ListUnitPrice")) * std::stod(cell("PricingQuantity")),
                std::stod(cell("ListCost")), 1e-8);
    total += std::stod(cell("BilledCost"));
  }
  EXPECT_NEAR(total, 363.30, 1e-8);
  configure("[billing]");
  EXPECT_THAT(sbill({jobs}, {.format = "focus"}).errors, HasSubstr("need a cost"));
}

TEST_F(Formats, OneJobShowsItsArithmetic) {
  EXPECT_THAT(sbill({jobs}, {.job = "5"}).out,
              AllOf(HasSubstr("ended in NODE_FAIL"), HasSubstr("site fault (node failure)"),
                    HasSubstr("1 GPU x 5m x 3.60/h"), HasSubstr("$0.30")));
  EXPECT_THAT(sbill({jobs}, {.job = "2", .format = "csv"}).column("gpu_seconds"),
              ElementsAre(Pair("2_1", "3000")));
}

TEST_F(Formats, AJobThatIsNotThereIsAnErrorInEveryFormat) {
  for (const char* format : {"table", "csv", "json", "focus", "html"}) {
    const auto outcome = sbill({jobs}, {.job = "99", .format = format});
    EXPECT_EQ(outcome.status, 1) << format;
    EXPECT_THAT(outcome.errors, HasSubstr("no job 99 in the input")) << format;
  }
}

TEST_F(Formats, WhatWasPaidIsRefusedWithItsCause) {
  EXPECT_THAT(sbill({jobs}, {.paid = true}).errors, HasSubstr("this bill uses none"));
  EXPECT_THAT(sbill({jobs}, {.job = "5", .paid = true}).errors, HasSubstr("leave out --job"));
}

TEST_F(Formats, ChromiumShowsThePageWithItsChartsAndNoScript) {
  const auto page = sbill({jobs, job_of("<img src=x>")}, {.format = "html"}).out;
  EXPECT_THAT(page, AllOf(Not(HasSubstr("://")), Not(HasSubstr("href"))));
  std::vector<std::string> command{"chromium",
                                   "--headless",
                                   "--disable-gpu",
                                   "--disable-quic",
                                   "--no-first-run",
                                   "--disable-background-networking",
                                   "--disable-component-update",
                                   "--disable-sync",
                                   "--host-resolver-rules=MAP * ~NOTFOUND",
                                   "--user-data-dir=" + path("profile"),
                                   "--dump-dom",
                                   "file://" + put("report.html", page)};
  if (geteuid() == 0) command.emplace_back("--no-sandbox");
  if (!run_program({"chromium", "--version"})) {
    ASSERT_STRNE(std::getenv("CI"), "true") << "CI needs chromium; run scripts/install-deps";
    GTEST_SKIP() << "chromium is not installed";
  }
  const auto shown = run_program(command, {.timeout = 4min});
  ASSERT_TRUE(shown) << shown.error();
  EXPECT_THAT(shown->output,
              AllOf(HasSubstr("<title>2027-02-14, vision: $215.98</title></rect>"),
                    HasSubstr("<b>$363.36</b>"), HasSubstr("<span>1 (user1, vision)</span>"),
                    HasSubstr("&lt;img src=x&gt;</td>"), Not(HasSubstr("><img"))))
      << shown->errors;
}

TEST_F(Formats, TheProgramReadsStandardInputAndSaysWhatIsWrongWithItsOptions) {
  const auto run = [&](std::vector<std::string> command) {
    command.insert(command.begin(), CAPACITY_BUILD_DIR "/bin/sbill");
    return run_program(command,
                       {{{"CAPACITY_CONF", path("capacity.toml")}, {"TZ", "Asia/Tokyo"}}, jobs})
        .value();
  };
  EXPECT_THAT(run({"--input", "-", put("more", jobs), "--month", "2027-01"}).output,
              AllOf(HasSubstr("Asia/Tokyo"), HasSubstr("$7.20")));
  EXPECT_EQ(run({"--month", "2027-01", "--from", "2027-01-01"}).status, 2);
  EXPECT_EQ(run({"--input", path("absent")}).status, 1);
  for (const char* command : {"--help", "credit", "close"})
    EXPECT_THAT(run({command, "--help"}).output, HasSubstr("Example"));
}

}  // namespace
}  // namespace capacity::billing
