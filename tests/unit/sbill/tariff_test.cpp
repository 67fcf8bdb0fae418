#include "tests/unit/sbill/office.h"

namespace capacity::billing {
namespace {

using Tariffs = Office;

constexpr const char* kCpuJob = "billing=40,cpu=32,mem=64G,node=2";

std::string rule(const std::string& keys) {
  return "[[billing.rate]]\n" + std::regex_replace(keys, std::regex("; "), "\n") + '\n';
}

TEST_F(Tariffs, EachRuleGivesItsPrice) {
  const std::string two = kTwoAnHour;
  const struct {
    const char* why;
    std::string rates;
    Sample job;  // of ten hours
    const char* cost;
  } cases[] = {
      {"a QOS's factor", two + rule("qos = 'Low'; factor = 0.5"), {.qos = "low"}, "10.00"},
      {"and not another QOS's", two + rule("qos = 'low'; factor = 0.5"), {}, "20.00"},
      {"a class's factor",
       two + rule("class = 'external'; factor = 2"),
       {.account = "acme"},
       "40.00"},
      {"factors multiply",
       two + rule("class = 'external'; factor = 3") + rule("qos = 'low'; factor = 0.5"),
       {.account = "acme", .qos = "low"},
       "30.00"},
      {"a cluster's rate",
       two + rule("cluster = 'rowan'; rate = 3"),
       {.cluster = "rowan"},
       "30.00"},
      {"an owner's partition",
       two + rule("pool = 'condo'; account = 'lab'; factor = 0"),
       {.partition = "condo"},
       "0.00"},
      {"and its guest",
       two + rule("pool = 'condo'; account = 'lab'; factor = 0"),
       {.account = "acme", .partition = "condo"},
       "20.00"},
      {"an account outranks a pool and a type",
       rule("pool = 'gpu'; gpu = 'a100'; rate = 9") + rule("account = 'lab'; rate = 1"),
       {},
       "10.00"},
      {"a factor from midnight",
       two + rule("factor = 3; from = '2027-01-11'"),
       {.start = "01-10T19", .end = "01-11T05"},
       "40.00"},
      {"a sum", two + rule("cpu_rate = 0.1; memory_rate = 0.01"), {}, "34.40"},
      {"a sum with no GPU",
       two + rule("cpu_rate = 0.1; memory_rate = 0.01"),
       {.tres = kCpuJob},
       "38.40"},
      {"the GPU is the largest",
       two + rule("cpu_rate = 0.1; memory_rate = 0.01; combine = 'largest'"),
       {},
       "20.00"},
      {"the memory is",
       two + rule("cpu_rate = 0.1; memory_rate = 0.1; combine = 'largest'"),
       {},
       "64.00"},
      {"a GPU can include its CPUs",
       rule("cpu_rate = 0.1") + rule("gpu = 'a100'; rate = 2; cpu_rate = 0"),
       {},
       "20.00"},
      {"two types pay for each CPU once",
       two + rule("cpu_rate = 1"),
       {.tres = "cpu=3,gres/gpu:a=1,gres/gpu:b=1,gres/gpu=2"},
       "70.00"},
      {"nodes", rule("pool = 'gpu'; node_rate = 0.5"), {.tres = kCpuJob}, "10.00"},
      {"Slurm's billing", rule("billing_rate = 0.01"), {.tres = kCpuJob}, "4.00"},
      {"which stands alone",
       two + rule("cpu_rate = 1") + rule("pool = 'gpu'; billing_rate = 0.01"),
       {.tres = "billing=108,cpu=8,gres/gpu=1"},
       "10.80"},
      {"a service unit has factors too",
       "[[billing.service_unit]]\nname = 'CPU'\ncpus = 1\nmemory = '4G'\nrate = 0.1\n" +
           rule("qos = 'low'; factor = 0.5"),
       {.tres = kCpuJob, .qos = "low"},
       "16.00"},
  };
  for (const auto& c : cases) {
    SCOPED_TRACE(c.why);
    set_up(c.rates, "account,class\nlab,internal\nacme,External\n");
    EXPECT_THAT(costs("2027-01", {export_of({c.job})}), ElementsAre(Pair(c.job.account, c.cost)));
  }
}

TEST_F(Tariffs, AJobsStoryNamesItsRulesAndWhatDecided) {
  set_up(rule("gpu = 'a100'; rate = 2") + rule("memory_rate = 0.1; combine = 'largest'") +
         rule("qos = 'low'; factor = 0.5") + rule("qos = 'high'; factor = 2"));
  EXPECT_THAT(
      sbill({export_of({{.qos = "low"}})}, {.job = "1"}).out,
      AllOf(
          HasSubstr("8 CPUs, 64 GiB"), HasSubstr("64 GiB x 10h x 0.05/h"),
          HasSubstr(
              R"(rate = 2.00 for gpu = "a100"; memory_rate = 0.10, combine = "largest"; factor = 0.50 for qos = "low")"),
          HasSubstr("is of memory"), Not(HasSubstr("high"))));
}

TEST_F(Tariffs, RatesThatMatchNothingAndUsageWithNoRateAreReported) {
  set_up(kTwoAnHour + rule("pool = 'cpu'; rate = 0.5") + rule("gpu = 'h100'; rate = 4") +
         rule("qos = 'lwo'; factor = 0.5") + rule("gpu = 'v100'; rate = 1; until = '2026-12'"));
  const auto jobs = export_of({{}, {.id = 2, .tres = kCpuJob, .partition = "cpu"}});
  const auto outcome = bill("2027-01", {jobs});
  EXPECT_EQ(outcome.status, 0);
  EXPECT_THAT(outcome.errors,
              AllOf(HasSubstr("no rate prices 1 job with no GPU in 'cpu' (320.00 CPU-hours"),
                    HasSubstr("jobs with no GPU need cpu_rate or node_rate"),
                    HasSubstr("the GPU types here are a100"), HasSubstr(R"(qos = "lwo")"),
                    Not(HasSubstr("v100")), Not(HasSubstr("rate = 2.00"))));
  set_up(kTwoAnHour + rule("cpu_rate = 0"));
  EXPECT_EQ(bill("2027-01", {jobs}).errors, "");
  set_up(rule("cpu_rate = 1; account = 'acme'"));
  EXPECT_THAT(bill("2027-01", {jobs}).errors,
              AllOf(HasSubstr("no rate prices 1 job"), HasSubstr("job 1 has no rate")));
  set_up(rule("billing_rate = 1"));
  EXPECT_THAT(bill("2027-01", {jobs}).errors, HasSubstr("job 1 has a rate per billing unit-hour"));
}

TEST_F(Tariffs, AMonthOfCpusAloneIsNoSignOfUntrackedGpus) {
  set_up(rule("cpu_rate = 1"));
  EXPECT_EQ(bill("2027-01", {export_of({{.tres = kCpuJob}})}).errors, "");
}

TEST_F(Tariffs, ARuleNeedsItsColumnAndItsAccounts) {
  set_up(kTwoAnHour + rule("qos = 'low'; factor = 0.5"));
  EXPECT_THAT(sbill({kHeader}).errors, HasSubstr("no column QOS, which a rate needs"));
  set_up(kTwoAnHour + rule("class = 'external'; factor = 2"), "account,class\nacme,external\n");
  EXPECT_THAT(bill("2027-01", {export_of({{}})}).errors, HasSubstr("account lab is not in"));
  put("accounts.csv", "account,class\nlab,externl\nother,internal\n");
  EXPECT_THAT(bill("2027-01", {export_of({{}, {.id = 2, .account = "other"}})}).errors,
              AllOf(HasSubstr("has the class 'externl'"), Not(HasSubstr("internal"))));
  std::filesystem::remove(path("accounts.csv"));
  EXPECT_EQ(bill("2027-01", {export_of({{}})}).status, kExitUsage);
}

TEST_F(Tariffs, ServiceUnitsAreRoundedOnceHoweverManyRatesTheyHad) {
  const std::string unit = "[[billing.service_unit]]\nname = 'CPU'\ncpus = 4\nmemory = '16G'\n";
  set_up(unit + "rate = 10\nuntil = '2027-01-15'\n" + unit + "rate = 12\nfrom = '2027-01-16'\n");
  const auto jobs = [](const char* later) {
    return export_of({{.end = "01-10T10", .tres = "cpu=2"},
                      {.id = 2, .start = "01-20T09", .end = "01-20T10", .tres = later}});
  };
  EXPECT_THAT(costs("2027-01", {jobs("cpu=2")}), ElementsAre(Pair("lab", "11.00")));
  // The quarter of an hour that is added costs what most of the hours did.
  EXPECT_THAT(costs("2027-01", {jobs("cpu=1")}), ElementsAre(Pair("lab", "10.50")));
}

}  // namespace
}  // namespace capacity::billing
