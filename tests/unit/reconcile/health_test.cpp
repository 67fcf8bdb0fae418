#include <gmock/gmock.h>

#include "model/samples.h"
#include "reconcile/observe/checks.h"
#include "tests/simulator/world.h"
#include "tests/unit/reconcile/small_site.h"

namespace capacity::model {
namespace {

using testing::ElementsAre;
using testing::HasSubstr;

// A world whose machines have a node service that reports its health, as each test dictates.
class Sickness : public testing::Test {
 protected:
  struct Service {
    HealthReport report;
    int check = 0;  // The one that the broker wants.
    bool is_calling = false;
    HealthReport sent;
  };

  static Config site() {
    auto config = example_config();
    config.broker.source_pause = 20min;
    return config;
  }

  void keep_warm(int machines) {
    auto config = w.config;
    config.pools.front().semi_static->min_machines = machines;
    w.broker.write_file(config);
  }

  void join(const std::string& address, Vm& vm, Service& service) {
    const bool is_report = service.is_calling;
    service.is_calling = true;
    service.sent = service.report;
    w.broker.call(
        api::Join{.generation = vm.generation,
                  .gpus = 8,
                  .is_report = is_report,
                  .check = service.check,
                  .health = service.report},
        [this, &vm, &service, is_report](const Result<api::JoinReply>& reply) {
          if (is_report) return;
          service.is_calling = false;
          if (!reply) return;
          service.check = reply->check;
          if (std::exchange(vm.generation, reply->generation) == reply->generation) return;
          vm.node = reply->node;
          vm.slurmd_started = w.now;
        },
        address);
  }

  [[nodiscard]] bool until(const std::function<bool()>& condition, Seconds limit = 15min) {
    return w.run_until(
        [&] {
          for (auto& [address, vm] : w.cloud.vms) {
            vm.is_joining = true;  // So the world's own service makes no call.
            Service& service = services.try_emplace(address, Service{at_boot}).first->second;
            if (vm.asks_to_join(w.now) && (!service.is_calling || service.sent != service.report))
              join(address, vm, service);
          }
          return condition();
        },
        limit);
  }
  void wait(Seconds time) {
    const auto end = w.now + time;
    ASSERT_TRUE(until([&] { return w.now >= end; }, time + 1min));
  }

  JobId start(Submission submission, Seconds work) {
    submission.runs_for = work;
    const auto job = w.submit(submission);
    EXPECT_TRUE(until([&] { return w.is(job, kRunning); }));
    return job;
  }
  std::string address_of(JobId job) {
    return w.state().fleet.serving(w.job(job).nodes.front())->addresses.front();
  }
  // Returns the address of its machine.
  std::string run_to_end(Submission submission) {
    const auto job = start(std::move(submission), 30s);
    auto address = address_of(job);
    EXPECT_TRUE(until([&] { return w.is(job, kEnded); }));
    return address;
  }
  static Submission kept_job() {
    auto job = exclusive_job({"plain"});
    job.tag.keep = 30min;
    job.limit = 10min;
    return job;
  }
  // The addresses of the machines that are in service, and not broken.
  std::vector<std::string> serving() {
    std::vector<std::string> addresses;
    for (const auto& [node, machine] : w.state().fleet.serving()) {
      if (machine->registered && !machine->broken) addresses.push_back(machine->addresses.front());
    }
    return addresses;
  }
  void raise(const std::string& address, int xid = 79, JobId job = {}) {
    services.at(address).report.gpu_fault = GpuFault{3, xid, w.now, job};
  }
  void pass_check(const std::string& address) {
    ASSERT_TRUE(until([&] { return services.at(address).check > 0; }, 1min));
    services.at(address).report.passed = services.at(address).check;
  }
  bool is_released(const std::string& address) { return w.cloud.vms.at(address).released; }
  std::vector<std::string> alerts(const std::string& topic) const {
    std::vector<std::string> texts;
    for (const auto& event : w.events) {
      if (event.kind == Event::Kind::kAlert && event.topic == topic) texts.push_back(event.text);
    }
    return texts;
  }
  // Returns whether the run is to go to a healthy machine.
  bool is_rescued(JobId job) {
    const auto run = w.job(job).run();
    w.break_gpu(job);
    EXPECT_TRUE(until([&] {
      return !w.state().jobs.runs.all().at(run).usage.nodes.empty() &&
             std::ranges::any_of(w.state().jobs.runs.all().at(run).usage.nodes,
                                 [](const auto& on) { return on.second.fault_raised; });
    }));
    return w.state().jobs.runs.all().at(run).on_broken_gpu;
  }

  HealthReport at_boot;
  std::map<std::string, Service> services;  // By address.
  World w{site()};
};

TEST_F(Sickness, AnIdleWarmMachineIsReplacedAlsoIfItBrokeWhileTheBrokerWasDown) {
  keep_warm(1);
  ASSERT_TRUE(until([&] { return serving().size() == 1; }));
  const auto first = serving().front();
  w.broker.stop();
  raise(first);
  wait(30s);
  w.broker.start();
  ASSERT_TRUE(until([&] { return is_released(first) && serving().size() == 1; }));
  EXPECT_THAT(alerts("gpu-fault"),
              ElementsAre(HasSubstr("GPU 3 of node a100-semi-1 reported Xid 79")));
}

TEST_F(Sickness, AKeptMachineIsReleased) {
  const auto address = run_to_end(kept_job());
  wait(2min);
  ASSERT_FALSE(is_released(address));
  raise(address);
  EXPECT_TRUE(until([&] { return is_released(address); }, 1min));
}

TEST_F(Sickness, AnXidWhileItBootsIsAFailedBoot) {
  at_boot.gpu_fault = GpuFault{0, 143, w.now};
  const auto job = w.submit(exclusive_job());
  ASSERT_TRUE(until([&] { return !services.empty(); }));
  at_boot = {};
  ASSERT_TRUE(until([&] { return w.is(job, kRunning); }));
  EXPECT_EQ(services.size(), 2U);
  EXPECT_THAT(alerts("failed-boot"), ElementsAre(HasSubstr("Xid 143")));
}

TEST_F(Sickness, JobsOnOtherGpusFinishAndNoOtherJoinsThem) {
  const auto job = start(small_job(), 10min);
  const auto address = address_of(job);
  raise(address);
  wait(3s);
  EXPECT_NE(address_of(start(small_job(), 1min)), address);
  ASSERT_TRUE(until([&] { return is_released(address); }));
  EXPECT_EQ(w.job(job).slurm_state, "COMPLETED");
  EXPECT_EQ(w.job(job).restarts, 0);
}

TEST_F(Sickness, AnXidThatAProgramCanCauseRetiresItsMachineAndNothingMore) {
  for (int round = 0; round < 3; ++round) {
    const auto job = start(kept_job(), 1min);
    const auto address = address_of(job);
    w.callers.meter(w.job(job), {.kind = MeterRecord::Kind::kXid, .gpus = {0}, .xid = 109});
    ASSERT_TRUE(until([&] { return is_released(address); }, 3min));
    const auto& run = w.state().jobs.runs.all().at(w.job(job).run());
    EXPECT_EQ(run.record.verdict, Verdict::kNone);
    EXPECT_FALSE(run.on_broken_gpu);
  }
  EXPECT_FALSE(w.alerted("many-broken"));
}

TEST_F(Sickness, AKeptMachineIsCheckedOnTheSitesTimeBeforeItsNextJob) {
  at_boot.timeout = 10min;
  const auto address = run_to_end(kept_job());
  const auto next = w.submit(kept_job());
  wait(5min);
  EXPECT_TRUE(w.is(next, kWaiting));
  EXPECT_THAT(w.ask(api::Why{w.job(next).label})->text, HasSubstr("to pass its health check"));
  pass_check(address);
  ASSERT_TRUE(until([&] { return w.is(next, kRunning); }, 1min));
  EXPECT_EQ(address_of(next), address);
  for (const auto& stint : w.stints) {
    if (stint.use == Use::kKept) {
      EXPECT_LT(*stint.to - stint.from, 10s);
    }
  }
}

TEST_F(Sickness, AMachineThatNothingNeedsDoesNotWaitForItsCheck) {
  at_boot.timeout = 10min;
  const auto address = run_to_end(exclusive_job());
  ASSERT_TRUE(until([&] { return is_released(address); }, 1min));
  wait(20min);
  EXPECT_FALSE(w.alerted("health-check"));
}

TEST_F(Sickness, NoJobStartsOnAWarmMachineWhileItIsChecked) {
  at_boot.timeout = 10min;
  const auto address = run_to_end(small_job());
  const auto next = w.submit(small_job());
  wait(3min);
  EXPECT_TRUE(w.is(next, kWaiting));
  pass_check(address);
  ASSERT_TRUE(until([&] { return w.is(next, kRunning); }, 10s));
  EXPECT_EQ(address_of(next), address);
  wait(5s);
  EXPECT_EQ(services.at(address).check, 0);
  const auto& run = w.state().jobs.runs.all().at(w.job(next).run());
  // Unlike the model, Slurm leaves the start of a job on a node that is up where it was.
  Job job = w.job(next);
  const Time start = std::exchange(job.start, run.allocated);
  const Inputs none;
  const reconciling::View view{w.config,         none,  w.broker.real().slurm.reading(),
                               w.state().paused, w.now, true};
  EXPECT_EQ(start_after_check(view, w.state().fleet, run, job), start);
}

TEST_F(Sickness, AJobThatEndsInTheSecondInWhichItsMachineJoinedCallsForACheck) {
  at_boot.timeout = 10min;
  const auto job = start(small_job(), 5min);
  const Machine machine = *w.state().fleet.serving(w.job(job).nodes.front());
  auto run = w.state().jobs.runs.all().at(w.job(job).run());
  run.started = run.ended = machine.since;
  Runs runs;
  runs.put(run);
  Fleet fleet;
  fleet.put(machine);
  const Inputs none;
  const reconciling::View view{w.config,         none,  w.broker.real().slurm.reading(),
                               w.state().paused, w.now, true};
  check_on_leaving(view, runs, fleet, *fleet.serving(machine.node));
  EXPECT_EQ(fleet.serving(machine.node)->health.wanted(), 1);
}

TEST_F(Sickness, ACheckThatFailsOrIsNeverAnsweredRetiresTheMachine) {
  at_boot.timeout = 2min;
  const auto failing = run_to_end(kept_job());
  ASSERT_TRUE(until([&] { return services.at(failing).check > 0; }));
  services.at(failing).report.failure = "exited with status 1: GPU 2 is slow";
  ASSERT_TRUE(until([&] { return is_released(failing); }, 1min));
  EXPECT_THAT(w.ask(api::GetStatus{})->sources.at(1).problem, HasSubstr("GPU 2 is slow"));
  const auto silent = run_to_end(kept_job());
  ASSERT_TRUE(until([&] { return is_released(silent); }, 4min));
  EXPECT_THAT(alerts("health-check"),
              ElementsAre(HasSubstr("GPU 2 is slow"), HasSubstr("not heard from within 3m")));
}

TEST_F(Sickness, ABadHealthCommandStopsTheBuyingUntilAnAdminResumesIt) {
  at_boot = {.timeout = 1min, .failure = "did not start: cannot run dcgmi"};
  keep_warm(1);
  ASSERT_TRUE(until([&] { return w.alerted("many-broken"); }));
  EXPECT_EQ(services.size(), 3U);
  w.broker.stop();
  w.broker.start();
  wait(19min);
  EXPECT_EQ(services.size(), 3U);
  wait(4h);
  EXPECT_EQ(services.size(), 5U) << "each of the first two stops ends with one more try";
  EXPECT_THAT(alerts("many-broken").back(), HasSubstr("until `scapacity resume a100`"));
  at_boot = {};
  ASSERT_TRUE(w.ask(api::SetPause{.pool = "a100", .paused = false}));
  EXPECT_TRUE(until([&] { return serving().size() == 1; }));
}

TEST_F(Sickness, TheThirdBrokenMachineInAnHourSendsNoJobOn) {
  const std::array jobs{start(exclusive_job(), 50min), start(exclusive_job(), 50min),
                        start(exclusive_job(), 50min)};
  EXPECT_TRUE(is_rescued(jobs[0]));
  EXPECT_TRUE(is_rescued(jobs[1]));
  EXPECT_FALSE(w.alerted("many-broken"));
  EXPECT_FALSE(is_rescued(jobs[2]));
  EXPECT_THAT(w.ask(api::GetStatus{})->pools.at(0).paused, HasSubstr("too many broken machines"));
}

TEST(Xids, AMachineWhoseJobFailedInAnOutageGetsAMomentToSayWhy) {
  World w;
  auto submission = exclusive_job();
  submission.runs_for = 40min;
  submission.fails = true;
  const auto job = w.submit(submission);
  ASSERT_TRUE(w.reaches(job, kRunning));
  w.run_for(39min);
  const auto run = w.job(job).run();
  Vm& vm = w.vm_of(job);
  w.broker.stop();
  w.break_gpu(job);
  w.run_for(2min);
  vm.is_shipping = true;  // Its node service is between two tries.
  w.broker.start();
  w.run_for(3s);
  EXPECT_FALSE(vm.released);
  vm.is_shipping = false;
  ASSERT_TRUE(w.run_until([&] { return vm.released; }, 3s));
  EXPECT_EQ(w.state().jobs.runs.all().at(run).record.verdict, Verdict::kSiteFault);
  EXPECT_TRUE(w.reaches(job, kRunning));
}

class Breakages : public SmallSite {
 protected:
  void SetUp() override { cluster.setup.site_addresses["site-1"] = "10.0.0.1"; }
  void raise(Time time) {
    note_broken_gpu(state, nullptr,
                    {MeterRecord::Kind::kXid, "site-1", {}, 0, time, {2}, {}, {}, 79});
    pass();
  }
  std::vector<std::string> drained() const { return nodes_set(plan, SetNodeState::To::kDrain); }
};

TEST_F(Breakages, ASiteNodeIsDrainedOnceForEachEvent) {
  configure("[node]\ndrain_broken = true");
  raise(now);
  EXPECT_THAT(actions_of<SetNodeState>(plan).at(0).reason,
              HasSubstr("GPU 2 of node site-1 reported Xid 79"));
  EXPECT_EQ(plan.events.at(0).topic, "node-drained");
  pass();
  EXPECT_THAT(drained(), ElementsAre("site-1")) << "Slurm has yet to show it";
  EXPECT_TRUE(plan.events.empty());
  cluster.setup.site_nodes_out = {"site-1"};
  pass();
  cluster.setup.site_nodes_out.clear();
  raise(now);
  EXPECT_TRUE(drained().empty()) << "the admin has resumed it, and the record is an old one";
  raise(now + 1s);
  EXPECT_THAT(drained(), ElementsAre("site-1"));
}

TEST_F(Breakages, AnAdminsDrainKeepsItsReason) {
  configure("[node]\ndrain_broken = true");
  cluster.setup.site_nodes_out = {"site-1"};
  raise(now);
  EXPECT_TRUE(drained().empty());
  EXPECT_EQ(plan.events.at(0).topic, "gpu-fault");
  cluster.setup.site_nodes_out.clear();
  pass();
  EXPECT_TRUE(drained().empty());
}

TEST_F(Breakages, ASiteThatDoesNotAskOnlyGetsAnAlert) {
  configure("");
  raise(now);
  EXPECT_TRUE(drained().empty());
  EXPECT_THAT(plan.events.at(0).text, HasSubstr("Xid 79"));
  raise(now + 1s);
  EXPECT_TRUE(plan.events.empty());
}

TEST_F(Breakages, AJobIsSentOnTwiceInADayAndNoMore) {
  configure("");
  int restarts = 0;
  const auto is_rescued = [&](Seconds later) {
    now += later;
    add_job(1, "l4-excl", Job::State::kRunning, 1).restarts = restarts;
    pass();
    apply_record(run(1),
                 {MeterRecord::Kind::kXid, "l4-excl-1", {1}, restarts++, now, {0}, {}, {}, 79});
    pass();
    return run(1).on_broken_gpu;
  };
  EXPECT_TRUE(is_rescued(0s));
  EXPECT_TRUE(is_rescued(2h));
  EXPECT_FALSE(is_rescued(2h));
  EXPECT_THAT(plan.events, testing::Contains(testing::Field(&Event::topic, "many-broken")));
  EXPECT_TRUE(is_rescued(kDay));
}

}  // namespace
}  // namespace capacity::model
