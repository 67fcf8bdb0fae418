#include "tests/e2e/harness/sandbox.h"

namespace capacity::e2e {
namespace {

using ::testing::HasSubstr;
using ::testing::Not;
using ::testing::SizeIs;

constexpr const char* kServer = "11111111-aaaa-4bbb-8ccc-dddddddddddd";

std::string site(const std::string& install_id, const std::string& source) {
  return fmt::format(R"(install_id = "{}"
[cloud.campus]
kind = "openstack"
credentials = "/etc/slurm-capacity/clouds.yaml"
[pool.teach]
cpus = 4
memory = "8G"
max_machines = 2
rate = 0.20
[pool.teach.semi_static]
max_machines = 1
idle = "5s"
[[pool.teach.source]]
cloud = "campus"
price = 0.10
{}
)",
                     install_id, source);
}

std::string creating(const std::string& name) {
  return fmt::format(R"(name = "{}"
kind = "on-demand"
flavor = "c4"
image = "{}")",
                     name, kServer);
}

using OpenStack = SandboxTest;

TEST_F(OpenStack, AJobUnshelvesAServerWhichIsShelvedOnceIdle) {
  up({.config = site("campus01", fmt::format(R"(name = "shelf"
kind = "listed"
release = "shelve"
servers = ["{}"])",
                                             kServer))});
  EXPECT_THAT(sh("scapacity check"), HasSubstr("it keeps its quota"));
  sandbox("stock shelf 0");
  const auto job = submit("-p teach -t 10", "echo hello");
  wait_for_output("scapacity why " + job, "has an error in schedule_instances");
  sandbox("stock shelf 1");
  wait_for_state(job, "COMPLETED");
  EXPECT_EQ(output_of(job), "hello\n");
  wait_until_nothing_left();
  EXPECT_EQ(machines_booted(), 1);
  EXPECT_THAT(sh("scapacity log"), HasSubstr(fmt::format(" shelve server {}", kServer)));

  // Nor does a refused login tell anyone the secret or a token.
  const auto secret =
      sh("grep -ho '[0-9a-f]\\{64\\}' " + dir() + "/state/credentials/*/clouds.yaml");
  sandbox("control revoke-credentials");
  const auto refused = submit("-p teach -t 10");
  wait_for_output("scapacity why " + refused, "its secret is wrong");
  const auto everything =
      attempt(fmt::format("exec 2>&1; scapacity check; scapacity status --json; scapacity log; "
                          "scontrol show job; cat {0}/log/* {0}/state/broker/* {0}/etc/*",
                          dir()))
          .output;
  EXPECT_THAT(everything, HasSubstr("shelve server"));
  EXPECT_EQ(everything.find(secret), std::string::npos);
  EXPECT_EQ(everything.find("gAAAAA"), std::string::npos);
}

TEST_F(OpenStack, TwoClustersTakeTurnsWithOneQuota) {
  up({.config = site("north001", creating("north"))});
  put("south.toml", site("south001", creating("south")));
  const auto south = dir() + "-south";
  const auto up_south = fmt::format("capacity-sandbox up {} --owner {} --clouds-of {} --config ",
                                    south, getpid(), dir());
  EXPECT_THAT(attempt(up_south + "given.toml").errors, HasSubstr("an install_id of its own"));
  sh(up_south + "south.toml");
  const auto in_south = [&](const std::string& script) { return ". " + south + "/env; " + script; };
  sandbox("control quota north 1");
  sandbox("control quota south 1");

  const std::string options = "-p teach --capacity-mode=exclusive -t 10";
  const auto first = submit(options, kUntilFinished);
  wait_for_state(first, "RUNNING");
  wait_for_output("ls", "slurm-" + first + ".out");
  const auto second = sh(in_south("sbatch --parsable " + options +
                                  " -o south.out --wrap 'echo began; "
                                  "until [ -e finish-south ]; do sleep 0.3; done'"));
  wait_for_output(in_south("scapacity why " + second), "Quota exceeded for instances");
  EXPECT_THAT(lines_of(billable()), ::testing::ElementsAre(::testing::StartsWith("north ")));

  finish(first);
  wait_for_state(first, "COMPLETED");
  wait_until("the other cluster's job runs", [&] { return contents("south.out") == "began\n"; });
  const auto third = submit(options);
  wait_for_output("scapacity why " + third, "Quota exceeded for instances");
  EXPECT_THAT(lines_of(billable()), ::testing::ElementsAre(::testing::StartsWith("south ")));

  finish("south");
  wait_for_state(third, "COMPLETED");
  wait_for_output(in_south("sacct -Xn -o State -j " + second), "COMPLETED");
  wait_until_nothing_left();
  EXPECT_THAT(calls("servers.delete"), SizeIs(3));
  EXPECT_THAT(sh("cat " + dir() + "/log/capacityd.log " + south + "/log/capacityd.log"),
              Not(HasSubstr("ledger does not list")));
  sh("capacity-sandbox down " + south);
}

}  // namespace
}  // namespace capacity::e2e
