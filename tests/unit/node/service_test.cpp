#include <fstream>

#include "capacity/text.h"
#include "node/spool.h"
#include "scripted_broker.h"
#include "system/clock.h"

namespace capacity {
namespace {

using testing::HasSubstr;

class NodeService : public ScriptedBroker {
 protected:
  void SetUp() override {
    start_broker();
    script("slurmd", "echo $$ >slurmd.pid; echo \"$@\" >>starts; exec sleep 300");
    write_config(
        fmt::format("node = {{ spool = '{}', slurmd_command = ['{}'], poweroff_command = ['{}'], "
                    "nvml_library = '/nonexistent.so', hosts_file = '{}', wait_for = [] "
                    "}}\nslurm.scontrol = '{}'",
                    path("spool"), path("slurmd"), script("poweroff", "echo off >off"),
                    path("hosts"), script("scontrol", "echo \"$@\" >>notices")));
    reply_to<api::Meter>({});
  }

  void start(const Command& options = {}) {
    service_ = start_service(options, {{"PATH", path("") + ":/usr/bin:/bin"},
                                       {"CAPACITY_SANDBOX_GPUS", "2"},
                                       {"CAPACITY_SANDBOX_MACHINE", path("")}});
  }

  void stop(int signal = SIGKILL) {
    if (service_ == 0) return;
    kill(service_, signal);
    wait_for_exit(std::exchange(service_, 0), 60s);
  }

  void serve(int generation, const std::string& node, int gpus = 0) {
    reply_to<api::Join>({generation, node, wall_clock() + 1h, gpus});
  }

  void set_ready_command(const std::string& lines, const std::string& boot_allowance) {
    auto config = contents("capacity.toml");
    config.insert(config.find("spool = "),
                  fmt::format("ready_command = ['{}'], ", script("ready", lines)));
    config.insert(config.find("[[pool"), fmt::format("boot_allowance = '{}'\n", boot_allowance));
    ASSERT_TRUE(write_file(path("capacity.toml"), config));
  }

  void set_health_command(const std::string& lines, const std::string& timeout = "10m") {
    auto config = contents("capacity.toml");
    config.insert(config.find("spool = "),
                  fmt::format("health_command = ['{}'], health_timeout = '{}', ",
                              script("health", lines), timeout));
    ASSERT_TRUE(write_file(path("capacity.toml"), config));
  }

  void ask_for_check(int number) {
    reply_to<api::Join>(
        {.generation = 1, .node = "n1", .lease_end = wall_clock() + 1h, .check = number});
  }

  HealthReport health() {
    const auto joins = heard<api::Join>();
    return joins.empty() ? HealthReport{} : joins.back().health;
  }

  // Of the process whose id is in that file.
  bool has_ended(const std::string& pid_file) {
    const auto stat = read_file(fmt::format("/proc/{}/stat", trim(contents(pid_file))));
    return !stat || stat->find(") Z") != std::string::npos;
  }

  bool started(const std::string& lines) {
    return soon([&] { return contents("starts") == lines; });
  }

  pid_t slurmd() { return static_cast<pid_t>(parse_count(trim(contents("slurmd.pid"))).value()); }

  void meter(MeterRecord::Kind kind, std::uint32_t job) {
    ASSERT_TRUE(append_record(path("spool"), {kind, "n1", JobId{job}, 0, wall_clock(), {0}}));
  }

  std::size_t records_heard() {
    std::size_t count = 0;
    for (const auto& call : heard<api::Meter>()) count += call.records.size();
    return count;
  }

  bool joins_again(std::size_t times) {
    const auto before = heard<api::Join>().size();
    return soon([&] { return heard<api::Join>().size() >= before + times; });
  }

  std::string fault() {
    EXPECT_TRUE(soon(
        [&] { return !heard<api::Join>().empty() && !heard<api::Join>().back().fault.empty(); }));
    return heard<api::Join>().back().fault;
  }

 private:
  pid_t service_ = 0;
};

TEST_F(NodeService, AsksUntilItIsKnownAndThenFollowsEachGeneration) {
  start();
  ASSERT_TRUE(joins_again(3));
  EXPECT_EQ(contents("starts"), "");
  serve(1, "n1");
  ASSERT_TRUE(started("-D -b -N n1\n"));
  const pid_t first = slurmd();
  meter(MeterRecord::Kind::kEpilog, 7);
  serve(2, "");
  ASSERT_TRUE(soon([&] { return heard<api::Join>().back().generation == 2; }));
  EXPECT_NE(kill(first, 0), 0);
  EXPECT_EQ(records_heard(), 1U);
  serve(3, "n2");
  EXPECT_TRUE(started("-D -b -N n1\n-D -b -N n2\n"));
  EXPECT_EQ(contents("off"), "");
}

TEST_F(NodeService, ARestartLeavesSlurmdAloneAndStillStopsItLater) {
  serve(1, "n1");
  start();
  ASSERT_TRUE(started("-D -b -N n1\n"));
  ASSERT_TRUE(joins_again(2));
  stop(SIGTERM);
  start();
  ASSERT_TRUE(joins_again(3));
  EXPECT_EQ(contents("starts"), "-D -b -N n1\n");
  const auto stat = fmt::format("/proc/{}/stat", slurmd());
  EXPECT_THAT(read_file(stat).value_or(""), HasSubstr("(sleep) S"));
  serve(2, "");
  EXPECT_TRUE(soon([&] { return read_file(stat).value_or("").find(") S") == std::string::npos; }));
}

TEST_F(NodeService, RestartsAJobsSlurmdWithNoBrokerAndWithoutClaimingAReboot) {
  serve(1, "n1");
  start();
  ASSERT_TRUE(started("-D -b -N n1\n"));
  meter(MeterRecord::Kind::kProlog, 7);
  ASSERT_TRUE(soon([&] { return records_heard() == 1; }));
  server.reset();
  kill(slurmd(), SIGKILL);
  ASSERT_TRUE(started("-D -b -N n1\n-D -N n1\n"));
  stop();
  kill(slurmd(), SIGKILL);
  start();
  EXPECT_TRUE(started("-D -b -N n1\n-D -N n1\n-D -N n1\n"));
}

TEST_F(NodeService, ReportsASlurmdThatKeepsDying) {
  script("slurmd", "exit 3");
  serve(1, "n1");
  start();
  EXPECT_EQ(fault(), "slurmd keeps failing: it exited with status 3");
}

TEST_F(NodeService, StartsNoSlurmdWithoutThePromisedGpus) {
  serve(1, "n1", 8);
  start();
  EXPECT_THAT(fault(), HasSubstr("found 0 GPUs where its pool promises 8: cannot load NVML"));
  EXPECT_EQ(contents("starts"), "");
}

TEST_F(NodeService, JoinsOnlyOnceTheReadyCommandHasSucceededAndRunsItOnceABoot) {
  set_ready_command("[ -e mounted ] && echo ok >>readied || { echo no >>tries; exit 1; }", "10m");
  serve(1, "n1");
  start();
  ASSERT_TRUE(soon([&] { return contents("tries").starts_with("no\nno\n"); }));
  EXPECT_TRUE(heard<api::Join>().empty());
  ASSERT_TRUE(write_file(path("mounted"), ""));
  ASSERT_TRUE(started("-D -b -N n1\n"));
  ASSERT_TRUE(joins_again(2));
  stop();
  kill(slurmd(), SIGKILL);
  start();
  ASSERT_TRUE(started("-D -b -N n1\n-D -b -N n1\n"));
  EXPECT_EQ(contents("readied"), "ok\n");
}

TEST_F(NodeService, StartsANewSlurmdOnlyOnceTheUptimeHasTicked) {
  script("slurmd", "cut -d . -f 1 /proc/uptime >>starts; exec sleep 300");
  start();
  ASSERT_TRUE(joins_again(1));
  const auto before = std::stoll(read_file("/proc/uptime").value());
  serve(1, "n1");
  ASSERT_TRUE(soon([&] { return !contents("starts").empty(); }));
  EXPECT_GT(std::stoll(contents("starts")), before);
}

TEST_F(NodeService, SaysWhatItWaitsForAndLeavesItToTheBrokerToGiveUp) {
  set_ready_command("printf 'mounting\\n/home is not mounted\\n' >&2; exit 4", "1s");
  serve(1, "n1");
  start();
  ASSERT_TRUE(soon([&] { return heard<api::Boot>().size() >= 3; }));
  EXPECT_EQ(heard<api::Boot>().back().waits_for,
            "ready_command exited with status 4: /home is not mounted");
  EXPECT_TRUE(heard<api::Join>().empty());
}

TEST_F(NodeService, ChecksItsHealthBeforeItJoinsAndOnceForEachTimeItIsAsked) {
  set_health_command("until [ -e pass ]; do sleep 0.1; done; echo ran >>checks");
  serve(1, "n1");
  start();
  ASSERT_TRUE(soon([&] { return !heard<api::Boot>().empty(); }));
  EXPECT_EQ(heard<api::Boot>().back().waits_for, "health_command is running");
  EXPECT_TRUE(heard<api::Join>().empty());
  ASSERT_TRUE(write_file(path("pass"), ""));
  ASSERT_TRUE(started("-D -b -N n1\n"));
  EXPECT_EQ(health(), (HealthReport{.timeout = 10min}));
  ask_for_check(1);
  ASSERT_TRUE(soon([&] { return health().passed == 1; }));
  stop();
  start();
  ASSERT_TRUE(joins_again(5));
  EXPECT_EQ(health().passed, 1);
  EXPECT_EQ(contents("checks"), "ran\nran\n");
}

TEST_F(NodeService, ReportsTheLastWordsOfAFailedCheck) {
  set_health_command("seq 1000; echo '| GPU 3 | Fail |' >&2; echo +-------+; exit 226");
  start();
  ASSERT_TRUE(joins_again(1));
  EXPECT_EQ(health().failure, "exited with status 226: 999; 1000; | GPU 3 | Fail |");
}

TEST_F(NodeService, KillsACheckThatTakesTooLongWithItsChildren) {
  set_health_command("echo testing memory; sleep 300 & echo $! >child; wait", "2s");
  start();
  ASSERT_TRUE(joins_again(1));
  EXPECT_EQ(health().failure, "did not finish within 2s: testing memory");
  EXPECT_TRUE(soon([&] { return has_ended("child"); }));
}

TEST_F(NodeService, ACheckGivesWayToAJobAndNeverOutlivesARestart) {
  set_health_command("[ -e hang ] || exit 0; echo $$ >>checks; exec sleep 300");
  serve(1, "n1");
  start();
  ASSERT_TRUE(started("-D -b -N n1\n"));
  ASSERT_TRUE(write_file(path("hang"), ""));
  ask_for_check(1);
  const auto begins = [&] {
    const bool begun = soon([&] {
      const auto pid = std::string(trim(contents("checks")));
      return !pid.empty() &&
             contents("spool/machine/machine.json").find(":" + pid) != std::string::npos;
    });
    std::filesystem::rename(path("checks"), path("check.pid"));
    return begun;
  };
  ASSERT_TRUE(begins());
  meter(MeterRecord::Kind::kProlog, 7);
  ASSERT_TRUE(soon([&] { return has_ended("check.pid"); }));
  ASSERT_TRUE(joins_again(5));
  EXPECT_EQ(contents("checks"), "");
  meter(MeterRecord::Kind::kEpilog, 7);
  ASSERT_TRUE(begins());
  stop();
  std::filesystem::remove(path("hang"));
  start();
  ASSERT_TRUE(soon([&] { return health().passed == 1; }));
  EXPECT_TRUE(has_ended("check.pid"));
  EXPECT_EQ(health().failure, "");
}

TEST_F(NodeService, KeepsAnIdleGpusXidAcrossARestartAndTellsAJobThatGetsThatGpu) {
  auto config = contents("capacity.toml");
  const std::string none = "/nonexistent.so";
  config.replace(config.find(none), none.size(),
                 CAPACITY_BUILD_DIR "/lib/slurm-capacity/sandbox_nvml.so");
  ASSERT_TRUE(write_file(path("capacity.toml"), config));
  serve(1, "n1");
  start();
  ASSERT_TRUE(started("-D -b -N n1\n"));
  // The stand-in, like the driver, loses an Xid that comes before the service listens.
  ASSERT_TRUE(soon([&] {
    std::ofstream(path("xids"), std::ios::app) << "1 13\n0 79\n";
    return health().gpu_fault.has_value();
  }));
  const auto first = health().gpu_fault;
  EXPECT_EQ(first, (GpuFault{0, 79, first->time}));
  stop();
  start();
  ASSERT_TRUE(joins_again(3));
  EXPECT_EQ(health().gpu_fault, first);
  EXPECT_EQ(records_heard(), 0U);

  meter(MeterRecord::Kind::kProlog, 7);
  ASSERT_TRUE(soon([&] { return records_heard() == 2; }));
  EXPECT_EQ(heard<api::Meter>().back().records.back().xid, 79);
  EXPECT_THAT(contents("notices"),
              HasSubstr("notify 7 capacity: GPU 0 of node n1 reported Xid 79"));
  serve(2, "n2");
  EXPECT_THAT(fault(), HasSubstr("Xid 79"));
  EXPECT_EQ(contents("starts"), "-D -b -N n1\n");
}

TEST_F(NodeService, WaitsForTheCloudsStartupScripts) {
  auto config = contents("capacity.toml");
  ASSERT_TRUE(write_file(path("capacity.toml"), config.erase(config.find(", wait_for = []"), 15)));
  script("systemctl", "[ -e finished ] || echo '93 google-startup-scripts.service start running'");
  serve(1, "n1");
  start();
  ASSERT_TRUE(soon([&] { return heard<api::Boot>().size() >= 2; }));
  EXPECT_EQ(heard<api::Boot>().back().waits_for, "google-startup-scripts.service has not finished");
  EXPECT_TRUE(heard<api::Join>().empty());
  ASSERT_TRUE(write_file(path("finished"), ""));
  EXPECT_TRUE(started("-D -b -N n1\n"));
}

TEST_F(NodeService, AConfiglessImageTakesItsSettingsFromTheBrokerOnceABoot) {
  write_config(
      fmt::format("node = {{ controller = '127.0.0.9', spool = '{}', slurmd_command = ['false'] }}",
                  path("image")));
  serve(1, "n1");
  start();
  ASSERT_TRUE(soon([&] { return heard<api::Boot>().size() >= 2; }));
  EXPECT_TRUE(heard<api::Join>().empty());
  reply_to<api::Boot>({.node = {.wait_for = {},
                                .hosts_file = path("hosts"),
                                .slurmd_command = {path("slurmd"), "-v"},
                                .spool = path("spool")},
                       .resume_timeout = 1h,
                       .boot_allowance = 1min});
  ASSERT_TRUE(started("-v --conf-server 127.0.0.9 -D -b -N n1\n"));
  EXPECT_TRUE(heard<api::Join>().back().configless);
  meter(MeterRecord::Kind::kProlog, 7);
  ASSERT_TRUE(soon([&] {
    return records_heard() == 1 &&
           contents("spool/machine/machine.json").find("\"registered\":true") != std::string::npos;
  }));
  server.reset();
  stop();
  kill(slurmd(), SIGKILL);
  start();
  EXPECT_TRUE(
      started("-v --conf-server 127.0.0.9 -D -b -N n1\n-v --conf-server 127.0.0.9 -D -N n1\n"));
}

TEST_F(NodeService, AConfiglessImagePowersOffIfItNeverGetsItsSettings) {
  write_config(
      fmt::format("node = {{ controller = '127.0.0.9', spool = '{}', poweroff_command = ['{}'] }}",
                  path("image"), path("poweroff")));
  start();
  ASSERT_TRUE(soon([&] { return !heard<api::Boot>().empty(); }));
  stop();
  // A restart must not start the time afresh.
  auto record = Json::parse(contents("image/settings.json"));
  EXPECT_GT(record["power_off"].get<Time>(), wall_clock() + 1h);
  record["power_off"] = wall_clock();
  ASSERT_TRUE(write_file(path("image/settings.json"), dump_json(record)));
  start();
  EXPECT_TRUE(soon([&] { return contents("off") == "off\n"; }));
}

TEST_F(NodeService, WritesItsPeersBeforeSlurmdStartsAndAgainWhenTheyChange) {
  script("slurmd", "cut -d ' ' -f 1,2 hosts >>starts; exec sleep 300");
  reply_to<api::Join>(
      {1, "n1", wall_clock() + 1h, 0, 5, api::Hosts{{"n1", "10.0.0.1"}, {"n2", "10.0.0.2"}}});
  start();
  ASSERT_TRUE(started("10.0.0.1 n1\n10.0.0.2 n2\n"));
  reply_to<api::Join>({1, "n1", wall_clock() + 1h, 0, 6, api::Hosts{{"n1", "10.0.0.1"}}});
  ASSERT_TRUE(soon([&] { return heard<api::Join>().back().hosts_id == 6; }));
  EXPECT_THAT(contents("hosts"), testing::Not(HasSubstr("n2")));
  EXPECT_EQ(contents("starts"), "10.0.0.1 n1\n10.0.0.2 n2\n");
}

TEST_F(NodeService, SendsSlurmdsErrorsFromItsOutputAndItsLog) {
  ASSERT_TRUE(write_file(path("n1.log"), "error: of an earlier slurmd\n"));
  script("slurmd",
         "echo 'error: [job 9] prolog failed status=1:0' >>n1.log; echo 'slurmd: fatal: no such "
         "node' >&2; exit 1");
  reply_to<api::Join>({.generation = 1,
                       .node = "n1",
                       .lease_end = wall_clock() + 1h,
                       .slurmd_log = path("%n.log")});
  start();
  EXPECT_THAT(fault(), HasSubstr("keeps failing"));
  const auto told = heard<api::Join>().back();
  EXPECT_THAT(told.errors, testing::AllOf(HasSubstr("no such node"), HasSubstr("prolog failed"),
                                          testing::Not(HasSubstr("earlier"))));
  EXPECT_EQ(told.failed_job, JobId{9});
}

TEST_F(NodeService, PowersOffAfterItsLease) {
  reply_to<api::Join>({1, "", wall_clock() - 1min, 0});
  start();
  EXPECT_TRUE(soon([&] { return contents("off") == "off\n"; }));
}

TEST_F(NodeService, PowersOffIfItNeverJoins) {
  auto config = contents("capacity.toml");
  config.insert(config.find("[cloud"), "slurm.resume_timeout = '1s'\n");
  config.insert(config.find("[[pool"), "boot_allowance = '1s'\n");
  ASSERT_TRUE(write_file(path("capacity.toml"), config));
  start();
  EXPECT_TRUE(soon([&] { return contents("off") == "off\n"; }));
}

TEST_F(NodeService, OnASiteNodeItOnlyShipsAndTellsEachNoticeOnce) {
  server.reset();
  mkdir(path("spool").c_str(), 0700);
  meter(MeterRecord::Kind::kProlog, 7);
  start({"--site", "n1"});
  ASSERT_TRUE(soon([&] { return !std::filesystem::exists(path("spool/n1.spool")); }));
  reply_to<api::Meter>({{{"n1", JobId{7}, 0, wall_clock(), "idle; $(id)"},
                         {"n1", JobId{8}, 0, wall_clock(), "not here"}}});
  start_broker();
  ASSERT_TRUE(soon([&] { return records_heard() == 2; }));
  EXPECT_EQ(heard<api::Meter>().back().records.back().kind, MeterRecord::Kind::kTold);
  meter(MeterRecord::Kind::kEpilog, 7);
  ASSERT_TRUE(soon([&] { return records_heard() == 3; }));
  EXPECT_EQ(contents("notices"), "notify 7 capacity: idle; $(id)\n");
  EXPECT_TRUE(heard<api::Join>().empty());
  EXPECT_THAT(run({"scapacity", "node", "--site", "n1"}).errors,
              HasSubstr("another scapacity node"));
}

TEST_F(NodeService, RefusesToStartUnsafely) {
  EXPECT_EQ(run({"scapacity", "node", "--site", ""}).status, 2);
  std::filesystem::create_directory(path("spool"));
  std::filesystem::permissions(path("spool"), std::filesystem::perms::all);
  EXPECT_THAT(run({"scapacity", "node"}).errors, HasSubstr("chmod 700"));
}

}  // namespace
}  // namespace capacity
