#include "tests/e2e/harness/sandbox.h"

// The quote, the budget and the bill follow the same rules.
namespace capacity::e2e {
namespace {

using ::testing::AllOf;
using ::testing::ContainsRegex;
using ::testing::HasSubstr;
using Tariff = SandboxTest;

// A GPU-second costs vision 2 cents in the QOS low, and 4 in any other. It costs speech 3 and 6.
constexpr const char* kRules = R"(
[budget]
per_account = 1000
[billing]
directory = "{0}/books"
accounts = "{0}/accounts.csv"
[[billing.rate]]
pool = "l4"
cluster = "sandbox"
rate = 72
[[billing.rate]]
cluster = "another"
factor = 100
[[billing.rate]]
pool = "l4"
account = "vision"
rate = 144
[[billing.rate]]
qos = "low"
factor = 0.5
[[billing.rate]]
class = "industry"
factor = 3
)";

TEST_F(Tariff, AQosAnAccountAndAClassEachShowInTheQuoteTheBudgetAndTheBill) {
  put("accounts.csv", "Account,Class\r\nvision,Academic\r\nspeech,Industry\r\n");
  up({.config = default_config() + fmt::format(kRules, work())});
  sh("sacctmgr -i add qos low; sacctmgr -i add account vision,speech;"
     "sacctmgr -i add user $(id -un) account=vision,speech qos=normal,low");
  const auto quote = [](const std::string& options) {
    return fmt::format("sbatch --test-only {} {} --wrap true 2>&1 || true", kOneL4, options);
  };
  wait_for_output(quote("-A vision -q low"), "at most $12.00\n");
  EXPECT_THAT(sh(quote("-A speech -q normal")), HasSubstr("at most $36.00\n"));
  EXPECT_THAT(sh(quote("-A vision -q low,normal")),
              HasSubstr("at most $24.00; that is at the dearest rate, which a single --qos may"));
  EXPECT_THAT(sh(quote("")), HasSubstr("sbatch: capacity: 1 x l4 (1 GPU), exclusive, via l4-flex; "
                                       "at most $36.00; that is at the dearest rate, which "
                                       "--account and --qos may lower\n"));

  sandbox("stock l4-flex 0");
  const auto cheap = submit(kOneL4 + std::string(" -A vision -q low"), kUntilFinished);
  const auto changed = submit(kOneL4 + std::string(" -A speech -q low --hold"), kUntilFinished);
  sh(fmt::format("scontrol update job={0} qos=normal; scontrol release {0}", changed));
  wait_for_output("scapacity why " + changed, "is held: it has a dearer account or QOS");
  EXPECT_THAT(why(changed), HasSubstr("could cost $36.00 and not $18.00"));
  sh("scontrol release " + changed);
  wait_for_output("scapacity budget --json -A vision", "\"committed\": 12000000");
  wait_for_output("scapacity budget --json -A speech", "\"committed\": 36000000");

  sandbox("stock l4-flex 2");
  for (const auto& [job, account, cents] :
       {std::tuple(cheap, "vision", 2), std::tuple(changed, "speech", 6)}) {
    wait_until_chargeable(job);
    finish(job);
    const auto cost = cents * std::stoi(billed(job));
    EXPECT_GT(cost, 0);
    EXPECT_EQ(billed(job, "cost"), fmt::format("{}.{:02}", cost / 100, cost % 100));
    wait_for_output(fmt::format("scapacity budget --json -A {}", account),
                    fmt::format("\"spent\": {}0000", cost));
  }

  put("accounts.csv", "Account,Class\nspeech,academic\n");
  wait_for_output(quote("-A speech -q normal"), "at most $12.00\n");
  EXPECT_THAT(attempt("scapacity check").output,
              AllOf(ContainsRegex("ok +billing: [^\n]*accounts.csv has 1 account"),
                    ContainsRegex("warning +billing: [^\n]*the class industry")));
  sh("rm accounts.csv");
  wait_for_output("scapacity status 2>&1", "accounts keep their last classes");
  EXPECT_THAT(sh(quote("-A speech -q normal")), HasSubstr("at most $12.00\n"));
  EXPECT_THAT(attempt("scapacity check").output,
              ContainsRegex("error +billing: [^\n]*accounts.csv"));
}

}  // namespace
}  // namespace capacity::e2e
