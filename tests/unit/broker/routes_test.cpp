#include <gmock/gmock.h>

#include "tests/simulator/world.h"

namespace capacity::model {
namespace {

using ::testing::Contains;
using ::testing::ElementsAre;
using ::testing::Field;
using ::testing::HasSubstr;
using ::testing::IsEmpty;
using ::testing::SizeIs;

JobId start_long_job(World& w) {
  auto lasting = exclusive_job();
  lasting.runs_for = 50min;
  const auto job = w.submit(lasting);
  EXPECT_TRUE(w.reaches(job, kRunning));
  w.run_for(5s);
  return job;
}

TEST(Gates, AComponentWaitsUntilAnothersWarmMachineHasItsName) {
  for (const bool answers : {true, false}) {
    World w;
    auto small = small_job();
    small.runs_for = 50min;
    const auto first = w.submit(small);
    ASSERT_TRUE(w.reaches(first, kRunning));
    Vm& warm = w.vm_of(first);
    warm.ready = Time::max();  // Its service stops calling.

    auto large = exclusive_job();
    small.family = large.family = w.slurm.next_id();
    w.submit(small);
    const auto cold = w.submit(large);
    ASSERT_TRUE(w.reaches(cold, kWaiting));
    ASSERT_TRUE(w.run_until([&] { return w.slurm.cluster.nodes.at(w.job(cold).nodes[0]).up(); }));
    w.run_for(4s);
    EXPECT_TRUE(w.is(cold, kWaiting));
    if (answers) warm.ready = w.now;
    EXPECT_TRUE(w.reaches(cold, kRunning, answers ? 3s : 10s));
  }
}

TEST(Questions, StartNoPass) {
  std::vector<int> readings;
  for (const int each_second : {0, 20}) {
    World w;
    w.cloud.stock["flex"] = 0;
    w.submit(exclusive_job());
    w.run_for(10s);
    for (int second = 0; second < 10; ++second) {
      for (int i = 0; i < each_second; ++i) {
        ASSERT_THAT(w.ask(api::Why{"1"})->text, HasSubstr("Google's queue"));
        ASSERT_THAT(w.ask(api::GetStatus{})->orders, SizeIs(1));
      }
      w.run_for(1s);
    }
    readings.push_back(w.broker.readings);
  }
  EXPECT_EQ(readings[0], readings[1]);
}

TEST(Questions, NeverContradictSlurm) {
  World w;
  const auto job = start_long_job(w);
  w.slurm.cancel(job, w.now);
  EXPECT_THAT(w.ask(api::Why{"1"})->text, HasSubstr("CANCELLED"));
}

TEST(Meters, ARecordOfAnotherNodeHoldsUpNoOther) {
  World w;
  const auto job = start_long_job(w);
  w.vm_of(job).outbox.push_back({MeterRecord::Kind::kEpilog, "a100-excl-6", job, 0, w.now});
  const auto run = w.job(job).run();
  w.break_gpu(job);
  w.run_for(3s);
  EXPECT_EQ(w.state().jobs.runs.all().at(run).record.verdict, Verdict::kSiteFault);
}

TEST(Meters, ASiteNodeIsKnownByItsAddressAndASlowLookupHoldsUpNothing) {
  World w;
  w.slurm.cluster.setup.site_addresses["own-1"] = "10.0.0.1";
  w.broker.lookups_take = 1min;
  w.run_for(2s);
  std::vector<std::string> outcomes;
  const auto send_from = [&](const std::string& address) {
    w.broker.call(
        api::Meter{{{.node = "own-1", .job = {7}}}},
        [&](const auto& reply) { outcomes.push_back(reply ? "taken" : reply.error()); }, address);
  };
  send_from("10.0.0.1");
  EXPECT_TRUE(w.reaches(w.submit(exclusive_job()), kRunning, 30s));
  w.run_for(45s);
  send_from("10.0.0.2");
  send_from("10.0.0.1");
  w.run_for(3s);
  EXPECT_THAT(outcomes, ElementsAre(HasSubstr("cannot be looked up"),
                                    HasSubstr("is not the address of node own-1"), "taken"));
}

TEST(Releasing, WorksForAUserWhoseNameCouldNotBeLookedUp) {
  World w;
  auto typo = exclusive_job();
  typo.fails = true;
  const auto job = w.submit(typo);
  w.slurm.cluster.jobs.at(job).user = "1000";
  ASSERT_TRUE(w.reaches(job, kEnded));
  w.run_for(5s);
  EXPECT_EQ(w.ask(api::Release{}, {1001})->message, "No machine is kept for user1001.");
  EXPECT_THAT(w.ask(api::Release{"user1000"}, {1001}).error(),
              HasSubstr("only a Slurm administrator"));
  EXPECT_EQ(w.ask(api::Release{}, {1000})->message, "Stopped keeping 1 machine for user1000.");
  EXPECT_TRUE(w.run_until([&] { return w.is_clean(); }, 20s));
}

TEST(FullDisk, RaisesAnAlertAndLetsAnAdminPause) {
  World w;
  w.broker.disk_full = true;
  w.run_for(3s);
  EXPECT_THAT(w.broker.notified, ElementsAre(Field(&Event::topic, "ledger")));
  EXPECT_THAT(w.ask(api::SetPause{})->message,
              HasSubstr("This holds now, but a restart would forget it"));
  w.broker.disk_full = false;
  w.run_for(3s);
  w.broker.start();
  w.submit(exclusive_job());
  w.run_for(1min);
  EXPECT_THAT(w.cloud.placed, IsEmpty());
}

TEST(FullDisk, LosesNothingOfARunThatEndsMeanwhile) {
  World w;
  const auto job = start_long_job(w);
  w.broker.disk_full = true;
  w.slurm.cancel(job, w.now);
  const auto ended = w.now;
  w.run_for(30min);
  w.broker.disk_full = false;
  ASSERT_TRUE(w.run_until([&] { return w.is_clean(); }));
  EXPECT_EQ(w.broker.real().ledger->find_run(job, 0).value()->ended, ended);
}

TEST(Budgets, BindWhileTheMonthCannotBeAddedUp) {
  auto config = example_config();
  config.budget.site = Money{60'000'000};
  World w(config);
  w.run_for(5s);
  w.broker.spoil_credits(true);
  auto hour = exclusive_job();
  hour.runs_for = 1h;
  for (int job = 0; job < 5; ++job) {
    w.submit(hour);
    w.run_for(70min);
  }
  // Each costs the site $16, and could cost it $19.
  EXPECT_THAT(w.cloud.placed, SizeIs(3));
  EXPECT_THAT(w.broker.notified, Contains(Field(&Event::topic, "tally")));
}

TEST(Windows, OneThatIsCancelledWhileItIsBoughtStaysCancelled) {
  World w;
  const Window window{"team", "a100", w.now + 1h, w.now + 2h, 1min, 1, {"vision"}, {"plain"}};
  std::string answer;
  w.broker.call(api::AddWindow{window, Offer{"7"}},
                [&](const auto& reply) { answer = reply.error(); });
  w.run_for(2s);
  ASSERT_TRUE(w.ask(api::CancelWindow{"team"}));
  w.run_for(10s);
  EXPECT_THAT(answer, HasSubstr("was cancelled while booking-7 was being bought"));
  EXPECT_TRUE(w.state().windows.empty());
}

TEST(JobList, ThatStaysShortRaisesAnAlert) {
  World w;
  w.cloud.stock["flex"] = 0;
  w.submit(exclusive_job());
  w.run_for(5s);
  w.broker.odds.short_job_list = 100;
  w.broker.odds.job_left_out = 100;
  w.run_for(20s);
  EXPECT_THAT(w.broker.notified, IsEmpty());
  w.run_for(15s);
  EXPECT_THAT(w.broker.notified, ElementsAre(Field(&Event::topic, "job-list")));
  EXPECT_THAT(w.ask(api::GetStatus{})->problems, Contains(HasSubstr("does not list a job")));
  EXPECT_THAT(w.cloud.requests, SizeIs(1));
}

}  // namespace
}  // namespace capacity::model
