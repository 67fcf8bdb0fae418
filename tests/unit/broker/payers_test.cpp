#include <gmock/gmock.h>

#include "capacity/placement.h"
#include "tests/simulator/world.h"

// The broker prices a job by its real account and QOS, and keeps it to what it was quoted.
namespace capacity::model {
namespace {

using ::testing::AllOf;
using ::testing::ElementsAre;
using ::testing::HasSubstr;
using ::testing::IsEmpty;
using ::testing::Not;

// A machine costs 20.00 an hour before any factor.
Config site_with_factors() {
  auto config = example_config();
  Pool& pool = config.pools.front();
  pool.cpus = 96;
  pool.memory_mb = 680 * 1024LL;
  pool.gpu = "a100";
  config.budget.per_account = Money{1'000'000'000};
  config.billing.accounts = "/accounts.csv";
  config.billing.classes = {{{"speech", "industry"}}};
  config.billing.rates = {{.qos = "low", .factor = Factor{500'000}},
                          {.qos = "high", .factor = Factor{2'000'000}},
                          {.customer_class = "industry", .factor = Factor{3'000'000}}};
  return config;
}

class Payers : public ::testing::Test {
 protected:
  Payers() { w.slurm.cluster.setup.cluster = "alpha"; }

  // It is quoted for an hour on one machine, and Slurm then shows it with the `real` names.
  JobId submit(const Payer& typed, const Payer& real, const std::string& options = "") {
    JobRequest request{.partitions = partitions,
                       .account = typed.account,
                       .qos = typed.qos,
                       .cluster = "alpha",
                       .time_limit = 1h,
                       .gpus_per_node = {8}};
    EXPECT_TRUE(read_option_words(request.options, options, "the test"));
    asked.tag = place(w.config, request).value().value().tag.value();
    asked.account = real.account;
    const auto id = w.submit(asked);
    w.slurm.cluster.jobs.at(id).qos = real.qos;
    return id;
  }
  std::string why(JobId id) { return w.ask(api::Why{w.job(id).label}).value().text; }
  void release(JobId id) { w.slurm.perform(UpdateJob{id, UpdateJob::Change::kRelease}, w.now); }
  const capacity::Run& run(JobId id) { return w.state().jobs.runs.all().at(w.job(id).run()); }
  std::string per_hour_once_running(JobId id) {
    if (!w.reaches(id, kRunning, 10min)) return why(id);
    w.run_for(2s);
    return format_cents(run(id).per_hour);
  }
  std::string committed(const std::string& account) {
    w.run_for(5s);
    return format_cents(w.state().outlook.committed.value().charged[account]);
  }
  std::vector<std::string> problems() {
    w.run_for(3s);
    return w.ask(api::GetStatus{})->problems;
  }

  World w{site_with_factors()};
  Submission asked;
  std::string partitions = "a100-excl";
};

TEST_F(Payers, AJobThatNamedNeitherCountsAtItsOwnRate) {
  w.cloud.stock["flex"] = 0;
  const auto job = submit({}, {"vision", "low"});
  w.run_for(10s);
  EXPECT_EQ(committed("vision"), "10.00");
  EXPECT_THAT(why(job), HasSubstr("quoted at most $120.00 a run. At the rate for its account and "
                                  "QOS, that is $10.00."));
  EXPECT_THAT(w.ask(api::UpdateOptions{"1", {"--max-cost=10"}}).value().message,
              AllOf(HasSubstr("at most $10.00"), Not(HasSubstr("dearest"))));
  w.cloud.stock.clear();
  EXPECT_EQ(per_hour_once_running(job), "10.00");
  EXPECT_EQ(w.broker.real().ledger->find_run(job, 0).value().value().qos, "low");
  EXPECT_EQ(w.ask(api::GetBooks{{}, w.now}).value().cluster, "alpha");
}

TEST_F(Payers, AJobWithNoQosAtAllIsNotTakenForOneWhoseQosIsUnknown) {
  EXPECT_EQ(per_hour_once_running(submit({"vision"}, {"vision", ""})), "20.00");
}

TEST_F(Payers, OnlyThisClustersRulesCount) {
  auto next = w.broker.file();
  next.billing.rates.push_back({.cluster = "alpha", .factor = Factor{100'000}});
  w.broker.write_file(next);
  w.run_for(3s);
  EXPECT_EQ(per_hour_once_running(submit({"vision", "low"}, {"vision", "low"})), "1.00");
  w.run_for(5min);
  EXPECT_EQ(format_cents(w.state().outlook.spent.charged["vision"]), "0.02");
}

TEST_F(Payers, ADearerQosNeedsANewQuoteAlsoIfTheBrokerNeverSawTheOld) {
  w.broker.stop();
  const auto job = submit({"vision", "low"}, {"vision", "normal"});
  w.run_for(10s);
  w.broker.start();
  w.run_for(30s);
  ASSERT_TRUE(w.job(job).held);
  EXPECT_THAT(why(job), HasSubstr("it has a dearer account or QOS than it was quoted for, so it "
                                  "could cost $20.00 and not $10.00"));
  EXPECT_THAT(w.cloud.placed, IsEmpty());

  // What its owner accepts holds only for that QOS, also after a restart.
  w.slurm.cluster.jobs.at(job).qos = "high";
  release(job);
  w.run_for(30s);
  w.broker.start();
  w.run_for(5s);
  ASSERT_TRUE(w.job(job).held);
  EXPECT_THAT(why(job), HasSubstr("could cost $40.00 and not $20.00"));
  release(job);
  EXPECT_EQ(per_hour_once_running(job), "40.00");
  EXPECT_EQ(run(job).record.most_rate, Money{5'000'000});
}

TEST_F(Payers, AnAccountOfADearerClassNeedsOneToo) {
  const auto job = submit({"vision"}, {"speech", "normal"});
  w.run_for(30s);
  EXPECT_THAT(why(job), HasSubstr("could cost $60.00 and not $40.00"));
  release(job);
  EXPECT_EQ(per_hour_once_running(job), "60.00");
}

TEST_F(Payers, AChangeThatStaysWithinTheQuoteNeedsNone) {
  EXPECT_EQ(per_hour_once_running(submit({"vision", "high"}, {"vision", "low"})), "10.00");
  EXPECT_EQ(per_hour_once_running(submit({"vision", "high"}, {"speech", "low"})), "30.00");
}

TEST_F(Payers, ALargerJobNeedsANewQuoteOnlyIfItCostsMoreAtItsOwnRate) {
  asked.nodes = 2;
  const auto cheap = submit({"vision"}, {"vision", "low"});
  EXPECT_EQ(per_hour_once_running(cheap), "20.00");
  EXPECT_EQ(run(cheap).record.most_rate, Money{1'250'000}) << "no new rate takes it past its quote";
  asked.nodes = 3;
  const auto dear = submit({"vision"}, {"vision", "normal"});
  w.run_for(30s);
  EXPECT_THAT(why(dear), HasSubstr("Slurm gave it more than it was quoted for, so it could cost "
                                   "$60.00 and not $40.00"));
}

TEST_F(Payers, NeitherTheConfigNorTheAccountsFileRaisesAQuote) {
  w.cloud.stock["flex"] = 0;
  const auto same = submit({"vision", "low"}, {"vision", "low"}, "--capacity=flex");
  const auto moved = submit({"vision", "normal"}, {"vision", "other"}, "--capacity=flex");
  w.run_for(10s);
  auto next = w.broker.file();
  next.billing.rates.front().factor = Factor{4'000'000};
  w.broker.write_file(next);
  w.broker.accounts_file = Classes{{"vision", "industry"}};
  w.run_for(10s);
  w.cloud.stock.clear();
  EXPECT_EQ(per_hour_once_running(same), "10.00");
  EXPECT_EQ(per_hour_once_running(moved), "20.00");
}

TEST_F(Payers, AChangedJobThatStartsUncheckedPaysItsRealRate) {
  partitions = "a100-semi";
  asked.runs_for = 10s;
  const auto first = submit({"vision", "low"}, {"vision", "low"});
  ASSERT_TRUE(w.reaches(first, kEnded));
  w.slurm.gate_is_open = nullptr;
  const auto job = submit({"vision", "low"}, {"vision", "high"});
  EXPECT_EQ(per_hour_once_running(job), "40.00");
  EXPECT_EQ(run(job).record.most_rate, Money{5'000'000});
}

TEST_F(Payers, AKeptMachineCountsUnderItsRunsQos) {
  const auto job = submit({}, {"vision", "low"}, "--keep=2h");
  ASSERT_TRUE(w.reaches(job, kEnded));
  w.run_for(1h - 5s);
  EXPECT_THAT(committed("vision"), ::testing::StartsWith("10.")) << "an hour is left";
  w.run_for(2h);
  EXPECT_EQ(format_cents(w.state().outlook.spent.charged["vision"]), "20.17") << "with its minute";
}

TEST_F(Payers, AWindowCountsUnderItsAccountWithNoQos) {
  ASSERT_TRUE(w.ask(api::AddWindow{{.name = "course",
                                    .pool = "a100",
                                    .from = w.now + 20min,
                                    .to = w.now + 80min,
                                    .lead = 30min,
                                    .machines = 1,
                                    .accounts = {"speech"},
                                    .sources = {"plain"}}}));
  EXPECT_EQ(committed("speech"), "60.00");
}

TEST_F(Payers, TheBulletinHasTheLastGoodClassesForAsLongAsARuleNeedsThem) {
  const auto posted = [&] {
    const auto read = parse_bulletin(format_bulletin(*w.broker.real().bulletin())).value();
    return read.classes ? std::optional(*read.classes) : std::nullopt;
  };
  Classes many{{"r&d = lab\npause a100", "not for profit"}};
  for (int i = 0; i < 10'000; ++i) many.emplace(fmt::format("account-{}", i), "academic");
  w.broker.accounts_file = many;
  EXPECT_THAT(problems(), IsEmpty());
  EXPECT_EQ(posted(), many);

  w.broker.accounts_file = fail("line 3 is damaged");
  EXPECT_THAT(problems(), ElementsAre("accounts keep their last classes: line 3 is damaged"));
  w.broker.accounts_file = Classes{{std::string(kLargestBulletin / 12, ' '), "x"},
                                   {std::string(kLargestBulletin / 12, '='), "x"}};
  EXPECT_THAT(problems(), ElementsAre(HasSubstr("give a class only to the accounts that need")));
  EXPECT_EQ(posted(), many);

  w.broker.accounts_file = fail("line 3 is damaged");
  w.broker.start();
  EXPECT_THAT(problems(), ElementsAre(HasSubstr("as of the dearest class")));
  EXPECT_EQ(posted(), std::nullopt);
  w.broker.accounts_file = Classes{};
  EXPECT_THAT(problems(), IsEmpty());
  EXPECT_EQ(posted(), Classes{});

  auto next = w.broker.file();
  next.billing.rates.pop_back();
  w.broker.write_file(next);
  w.broker.accounts_file = fail("it is gone");
  EXPECT_THAT(problems(), IsEmpty());
  EXPECT_EQ(posted(), std::nullopt);
}

}  // namespace
}  // namespace capacity::model
