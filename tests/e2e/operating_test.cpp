#include <arpa/inet.h>
#include <pwd.h>
#include <sys/socket.h>
#include <sys/syscall.h>
#include <sys/un.h>
#include <array>
#include <atomic>
#include <thread>

#include "api/client.h"
#include "config/load.h"
#include "system/descriptor.h"
#include "tests/e2e/harness/sandbox.h"

namespace capacity::e2e {
namespace {

using ::testing::AllOf;
using ::testing::HasSubstr;
using ::testing::IsEmpty;
using ::testing::Not;
using ::testing::SizeIs;

// A port that no other socket is given while this lives, and that a server can still listen on.
class ReservedPort {
 public:
  ReservedPort() {
    const int on = 1;
    setsockopt(socket_.get(), SOL_SOCKET, SO_REUSEADDR, &on, sizeof on);
    sockaddr_in address{AF_INET, 0, {htonl(INADDR_LOOPBACK)}};
    socklen_t size = sizeof address;
    EXPECT_EQ(bind(socket_.get(), reinterpret_cast<sockaddr*>(&address), size), 0);
    getsockname(socket_.get(), reinterpret_cast<sockaddr*>(&address), &size);
    number = ntohs(address.sin_port);
  }
  int number = 0;

 private:
  Descriptor socket_{socket(AF_INET, SOCK_STREAM | SOCK_CLOEXEC, 0)};
};

class Operating : public SandboxTest {
 protected:
  BrokerConfig broker() const { return load_config(dir() + "/etc/capacity.toml").value().broker; }
  std::string broker_user() const { return geteuid() == 0 ? broker().user : ""; }
};

TEST_F(Operating, APauseStopsNewOrdersAloneAndOutlivesARestoredLedger) {
  up();
  sandbox("stock l4-flex 0");
  const auto placed = submit(kOneL4, kUntilFinished);
  wait_until_queued(placed);
  EXPECT_THAT(sh("scapacity pause"), HasSubstr("keep their place"));
  start("salloc", fmt::format("salloc {} true", kOneL4));
  wait_for_output("cat salloc.out", "waiting for pool l4, which ");
  sandbox("stock l4-flex 4");
  wait_for_state(placed, "RUNNING");

  const auto ledger = broker().ledger;
  sh("scapacity backup copy.db");
  EXPECT_EQ(sh("stat -c %a copy.db"), "600");
  EXPECT_THAT(attempt("scapacity backup copy.db").errors, HasSubstr("exists already"));
  sandbox("broker kill");
  sh(fmt::format("rm {0}-* && cat copy.db >{0}", ledger));
  sandbox("broker start");
  wait_for_output("scapacity status | grep serving", "l4-excl");
  EXPECT_THAT(why(placed), HasSubstr("is running on"));

  sh("scapacity resume a100");
  EXPECT_THAT(sh("scapacity status"),
              AllOf(HasSubstr("Paused: pool l4"), Not(HasSubstr("pool a100"))));
  wait_for_state(submit("--capacity=gce-on-demand --gres=gpu:a100:8 -t 90"), "COMPLETED");
  EXPECT_THAT(calls("resizeRequests.insert"), SizeIs(1));
  EXPECT_THAT(attempt("scapacity pause l5").errors, HasSubstr("no pool 'l5'"));
  if (geteuid() == 0) {
    EXPECT_THAT(attempt("scapacity resume", kUser1).errors,
                HasSubstr("only a Slurm administrator"));
  }
  sh("scapacity resume l4");
  EXPECT_EQ(wait_for_status("salloc"), 0);
}

TEST_F(Operating, TheBrokerTellsSystemdReloadsOnSighupAndAnswersWhileSlurmctldHangs) {
  up({.flags = "--no-broker"});
  const Descriptor systemd(socket(AF_UNIX, SOCK_DGRAM | SOCK_NONBLOCK | SOCK_CLOEXEC, 0));
  sockaddr_un address{AF_UNIX};
  (work() + "/notify").copy(address.sun_path, sizeof address.sun_path - 1);
  ASSERT_EQ(bind(systemd.get(), reinterpret_cast<sockaddr*>(&address), sizeof address), 0);
  const auto read_state = [&] {
    std::array<char, 64> state{};
    wait_until("systemd is told",
               [&] { return read(systemd.get(), state.data(), state.size() - 1) > 0; });
    return std::string(state.data());
  };
  int heartbeats = 0;
  const auto next_state = [&] {
    auto state = read_state();
    for (; state == "WATCHDOG=1"; state = read_state()) ++heartbeats;
    return state;
  };
  sh("chmod 666 notify");
  start("broker", "echo $BASHPID >broker.pid; NOTIFY_SOCKET=$PWD/notify exec capacityd",
        broker_user());
  EXPECT_EQ(next_state(), "READY=1");
  EXPECT_THAT(sh("scapacity status"), Not(HasSubstr("Problem")));
  sh("kill -HUP $(cat broker.pid)");
  wait_for_output("grep -c 'running with' broker.out", "2");

  // A frozen slurmctld keeps libslurm waiting for longer than our commands wait for the broker.
  const auto job = submit(kOneL4, kUntilFinished);
  wait_for_state(job, "RUNNING");
  const auto slurmctld = sh("cat " + dir() + "/state/slurm/slurmctld.pid");
  sh("kill -STOP " + slurmctld);
  wait_until("the broker has noticed",
             [&] { return sh("scapacity status").starts_with("Problem"); });
  EXPECT_THAT(sh("scapacity status"),
              AllOf(HasSubstr("slurmctld does not answer"), HasSubstr("serving")));
  EXPECT_THAT(attempt("scapacity why " + job).errors, HasSubstr("slurmctld does not answer"));
  sh("scapacity pause a100 && scapacity log");
  sh("kill -CONT " + slurmctld);
  finish(job);
  wait_until_nothing_left();

  sh("kill $(cat broker.pid)");
  EXPECT_EQ(next_state(), "STOPPING=1");
  EXPECT_GE(heartbeats, 2);
  EXPECT_EQ(wait_for_status("broker"), 0);
}

TEST_F(Operating, MachinesJoinWhileOneUserFloodsTheApi) {
  SKIP_UNLESS_ROOT();
  up();
  const auto config = broker();
  const auto uid = getpwnam(kUser1)->pw_uid;
  const std::string nested = std::string(400'000, '[') + std::string(400'000, ']');
  const std::string too_long(2U << 20U, ' ');
  const struct {
    const char* route;
    std::string body;
    int status;
  } kinds[] = {{api::GetStatus::kRoute, "{}", 200},
               {api::GetBooks::kRoute, R"({"from":0,"to":4000000000})", 200},
               {api::Why::kRoute, R"({"job":"999"})", 404},
               {api::Join::kRoute, "{}", 403},
               {api::Why::kRoute, "{", 400},
               {api::Meter::kRoute, nested, 413},
               {api::Why::kRoute, too_long, 413}};
  std::array<std::atomic<int>, std::size(kinds)> as_expected{};
  std::vector<std::jthread> flood(10 * std::size(kinds));
  for (std::size_t i = 0; i < flood.size(); ++i) {
    flood[i] = std::jthread([&, kind = i % std::size(kinds)](const std::stop_token& stop) {
      // The raw system call changes this thread's user alone, and munged sees that one.
      ASSERT_EQ(syscall(SYS_setresuid, -1, uid, -1), 0);
      while (!stop.stop_requested()) {
        const auto reply = api::post(config, kinds[kind].route, kinds[kind].body, {});
        if ((reply ? 200 : reply.error().status) == kinds[kind].status) ++as_expected[kind];
      }
    });
  }
  for (const auto& count : as_expected)
    wait_until("the flood is under way", [&] { return count > 10; });

  const auto job = submit("--dws -N2 --gres=gpu:a100:8 -t 90", "true", kUser2);
  wait_for_state(job, "COMPLETED");
  EXPECT_THAT(sh("scapacity why " + job, kUser2), HasSubstr("has ended"));
  wait_until_nothing_left();
  EXPECT_EQ(machines_booted(), 2);
  EXPECT_THAT(
      attempt("grep -h 'cannot join' " + dir() + "/log/machine-*.log | grep -v 'no order of ours'")
          .output,
      IsEmpty());
}

TEST_F(Operating, PrometheusScrapesTheBrokerAndRaisesItsAlerts) {
  if (attempt("command -v prometheus promtool").status != 0 && std::getenv("CI") == nullptr) {
    GTEST_SKIP() << "needs Prometheus";
  }
  constexpr const char* kRules = CAPACITY_SOURCE_DIR "/etc/prometheus/slurm-capacity.rules.yml";
  sh(fmt::format("promtool check rules {} && promtool test rules {}/tests/e2e/alert_rules.yml",
                 kRules, CAPACITY_SOURCE_DIR));

  const ReservedPort metrics;
  const ReservedPort web;
  up({.config =
          default_config() +
          fmt::format("[broker]\nmetrics_port = {}\n[budget.account.vision]\nmonthly = 0.85\n",
                      metrics.number)});
  put("prometheus.yml", fmt::format(R"(global: {{scrape_interval: 1s, evaluation_interval: 1s}}
rule_files: [{}]
scrape_configs: [{{job_name: slurm-capacity, static_configs: [{{targets: ["127.0.0.1:{}"]}}]}}]
)",
                                    kRules, metrics.number));
  start("prometheus", fmt::format("exec prometheus --config.file=prometheus.yml "
                                  "--storage.tsdb.path=tsdb --web.listen-address=127.0.0.1:{}",
                                  web.number));
  const auto holds = [&](const std::string& query) {
    wait_for_output(fmt::format("promtool query instant http://127.0.0.1:{} {}", web.number,
                                shell_quoted(query)),
                    "=>");
  };

  sandbox("fault throttle instanceTemplates.insert --cloud google");
  const auto job = submit("--dws --gres=gpu:l4:1 -t 60 -A vision", kUntilFinished);
  sandbox("stock flex 0");
  submit("--dws --gres=gpu:a100:8 -t 90 -A speech");
  holds(R"(capacity_machines{source="l4-flex",state="serving"} == 1)");
  holds(R"(capacity_orders{source="flex",state="queued"} == 1)");
  holds(R"(capacity_jobs_waiting{pool="a100"} == 1 and capacity_longest_wait_seconds > 0)");
  holds(R"(capacity_wait_seconds_count{pool="l4"} == 1)");
  holds(R"(capacity_spend_total{source="l4-flex",use="job"} > 0)");
  holds(R"(capacity_waste_total{source="team"} > 0)");
  holds(R"(sum(capacity_cloud_errors_total{kind="throttled"}) == 1)");
  holds(R"(ALERTS{alertname="CapacityBudgetNearlyUsed",budget="vision",alertstate="firing"})");
  sandbox("boot short 3");
  sandbox("stock flex 1");
  holds(R"(ALERTS{alertname="CapacitySourcePaused",source="flex",alertstate="firing"})");
  sandbox("fault fail instanceGroupManagers.delete --count 1000 --cloud google");
  finish(job);
  holds(R"(capacity_longest_release_seconds{source="l4-flex"} > 2)");

  const auto get = [&](const std::string& path) {
    return fmt::format(
        R"(exec 3<>/dev/tcp/127.0.0.1/{}; printf 'GET {} HTTP/1.0\r\n\r\n' >&3; cat <&3)",
        metrics.number, path);
  };
  sh(get("/metrics") + R"( | sed '1,/^\r$/d' | promtool check metrics)");
  EXPECT_THAT(sh(get("/v1/status")), HasSubstr("404"));
  // A rule over a metric that the broker does not serve would never fire.
  for (const auto& name :
       lines_of(sh(fmt::format("grep -o 'capacity_[a-z_]*' {} | sort -u", kRules))))
    holds(name);
}

}  // namespace
}  // namespace capacity::e2e
