#include <dlfcn.h>
#include <array>
#include <filesystem>

#include "tests/e2e/harness/sandbox.h"

namespace capacity::e2e {
namespace {

using ::testing::Each;
using ::testing::HasSubstr;
using ::testing::IsEmpty;
using ::testing::Not;
using ::testing::StartsWith;

class Sandbox : public SandboxTest {
 protected:
  const std::string program_ = shell_quoted(CAPACITY_BUILD_DIR "/bin/capacity-sandbox");

  // Its programs and their keepers have the sandbox's slurm.conf in their environment, as do jobs.
  // The search itself must not, so it runs outside sh().
  static std::vector<std::string> processes_of(const std::string& root) {
    const auto found = run_program(
        {"sh", "-c", "grep -lsz \"^SLURM_CONF=$0/\" /proc/[0-9]*/environ | cut -d/ -f3", root});
    return lines_of(found.value().output);
  }

  std::vector<std::string> listening_addresses() const {
    const auto processes = processes_of(dir());
    std::vector<std::string> addresses;
    for (const auto& line : lines_of(sh("ss -Hltunp | awk '{print $5, $7}'"))) {
      const auto owns = [&](const auto& pid) { return line.find("pid=" + pid + ',') != line.npos; };
      if (std::any_of(processes.begin(), processes.end(), owns)) addresses.push_back(line);
    }
    return addresses;
  }
};

TEST_F(Sandbox, ListensOnLoopbackOnlyAndDownEndsEveryProcess) {
  up();
  EXPECT_EQ(sh("srun -N2 printenv SLURMD_NODENAME | sort"), "site-1\nsite-2");
  submit("--gres=gpu:l4:1", "setsid sleep 1000 & srun sh -c 'touch running; sleep 1000'");
  wait_for_output("ls", "running");

  const auto addresses = listening_addresses();
  EXPECT_GE(addresses.size(), 7U);  // three daemons, three slurmds and srun
  EXPECT_THAT(addresses, Each(StartsWith("127.")));

  sandbox("down");
  EXPECT_THAT(processes_of(dir()), IsEmpty());
  EXPECT_EQ(sandbox("down"), "");
  EXPECT_THAT(attempt("capacity-sandbox billable " + dir()).errors, HasSubstr("no sandbox runs"));
}

TEST_F(Sandbox, PoweringOffEndsThatMachineWithItsJobAndNoOther) {
  up();
  const auto first = submit("--gres=gpu:l4:1", "setsid sleep 1000 & echo $! >first; sleep 1000");
  const auto second = submit("--gres=gpu:l4:1", "touch second; " + std::string(kUntilFinished));
  wait_for_output("cat first second && echo both", "both");
  const auto address = address_of(job_field(first, "NodeList"));
  const auto stray = sh("cat first");
  EXPECT_THAT(sh("cat " + dir() + "/machines/" + address + "/capacity.toml"), HasSubstr(address));

  sandbox("poweroff " + address);
  wait_until("the job's process is gone",
             [&] { return !std::filesystem::exists("/proc/" + stray); });
  EXPECT_THAT(lines_of(sandbox("machines")), Each(Not(StartsWith(address + ' '))));
  finish(second);
  wait_for_state(second, "COMPLETED");
}

TEST_F(Sandbox, TwoStartAtOnceAndOneHasALongPrivateOddlyNamedDirectory) {
  const auto odd = shell_quoted(work() + "/private/it's #" + std::string(120, 'x'));
  sh("mkdir -m 700 private");
  start("odd", fmt::format("{} up {} --owner {}", program_, odd, getpid()));
  up();
  ASSERT_EQ(wait_for_status("odd"), 0) << contents("odd.out");
  const auto root = sh("dirname \"$(readlink " + odd + "/env)\"");

  const auto* job = "srun -A vision --gres=gpu:l4:1 true && sinfo -h -n site-1 -o %o";
  EXPECT_NE(sh(fmt::format(". {}/env; {}", root, job), geteuid() == 0 ? kUser1 : ""), sh(job));
  wait_for_output(". " + odd + "/env; sacct -a -X -n -P -o Account", "vision");
  wait_for_output("sacct -a -X -n -P -o Account", "vision");
  EXPECT_THAT(attempt(program_ + " up " + odd).errors, HasSubstr("already runs"));

  sh(program_ + " down " + odd);
  EXPECT_THAT(processes_of(root), IsEmpty());
  EXPECT_FALSE(std::filesystem::exists(root));
  sh("test -s " + odd + "/log/slurmctld.log");
}

TEST_F(Sandbox, WorksWithoutRoot) {
  SKIP_UNLESS_ROOT();
  sh("cp -r " + shell_quoted(CAPACITY_BUILD_DIR) + "/{bin,lib} .");
  sh(fmt::format("install -d -o {} {}", kUser1, dir()));
  sh(fmt::format("bin/capacity-sandbox up {} --owner {}", dir(), getpid()), kUser1);
  EXPECT_EQ(sh("srun --dws --gres=gpu:l4:1 id -un", kUser1), kUser1);
  const auto down = "bin/capacity-sandbox down " + dir();
  EXPECT_THAT(attempt(down, kUser2).errors, HasSubstr("only the user"));
  sh(down, kUser1);
}

TEST_F(Sandbox, ReplacesEveryEndpointAndCredentialOfAConfigAndKeepsTheRest) {
  const auto config = replaced(default_config(), "project = \"sandbox\"",
                               "project = \"mine\"\npoll = \"7s\"\n"
                               "endpoint = \"http://127.0.0.1:9/compute\"") +
                      "\n[node]\npoweroff_command = [\n  \"touch\",\n  \"host-is-off\"]\n"
                      "[slurm]\nresume_timeout = \"5m\"\n";
  up({.config = "\xEF\xBB\xBF" + config});
  const auto live = sh("grep -v '^#' $CAPACITY_CONF");
  for (const auto* gone : {"127.0.0.1:9/", "/etc/slurm-capacity", "host-is-off"}) {
    EXPECT_THAT(live, Not(HasSubstr(gone)));
  }
  EXPECT_THAT(live, HasSubstr("poll = \"7s\""));
  EXPECT_THAT(sh("grep -c ResumeTimeout=300 $SLURM_CONF"), Not("0"));
  sh("srun --gres=gpu:l4:1 true");
  EXPECT_THAT(calls("resizeRequests.insert").at(0).target, HasSubstr("/projects/mine/"));
}

TEST_F(Sandbox, AFailedStartSaysWhyAndLeavesNothingRunning) {
  put("typo.toml", "route_gpu_job = true\n");
  put("inline.toml", "node = { spool = \"/var/spool/mine\" }\n");
  put("bad.conf", "JobSubmitPlugins=absent\n");
  sh("mkdir -p taken/etc && touch taken/etc/mine");
  const struct {
    std::string arguments;
    const char* cause;
  } cases[] = {{dir() + " --config typo.toml", "typo.toml:1"},
               {dir() + " --config absent.toml", "cannot read absent.toml"},
               {dir() + " --config inline.toml", "under a header of its own"},
               {dir() + " --slurm-lines bad.conf", "job_submit/absent"},
               {"taken", "is in the way"}};
  for (const auto& c : cases) {
    SCOPED_TRACE(c.arguments);
    const auto done = attempt(fmt::format("{} up {} --owner {}", program_, c.arguments, getpid()));
    EXPECT_EQ(done.status, 1);
    EXPECT_THAT(done.errors, HasSubstr(c.cause));
    EXPECT_THAT(processes_of(dir()), IsEmpty());
  }
  sh("test -e taken/etc/mine");
}

TEST_F(Sandbox, ItsNvmlReportsWhatTheGpuVerbSets) {
  up({.flags = "--no-broker"});
  const auto address = address_of("site-1");
  setenv("CAPACITY_SANDBOX_MACHINE", (dir() + "/machines/" + address).c_str(), 1);
  setenv("CAPACITY_SANDBOX_GPUS", "2", 1);
  void* library = dlopen((dir() + "/lib/slurm-capacity/sandbox_nvml.so").c_str(), RTLD_NOW);
  ASSERT_NE(library, nullptr);
  const auto call = [&](const char* name, auto... arguments) {
    return reinterpret_cast<int (*)(decltype(arguments)...)>(dlsym(library, name))(arguments...);
  };
  void* gpu = nullptr;
  void* events = nullptr;
  ASSERT_EQ(call("nvmlInit_v2"), 0);
  EXPECT_EQ(call("nvmlDeviceGetHandleByIndex_v2", 2U, &gpu), 2);
  // The verb goes by the device's number, and NVML counts from the other end.
  ASSERT_EQ(call("nvmlDeviceGetHandleByIndex_v2", 0U, &gpu), 0);

  const auto load_after = [&](const std::string& words) {
    sandbox("gpu " + words);
    std::array<int, 2> rates{};
    return call("nvmlDeviceGetUtilizationRates", gpu, rates.data()) == 0 ? rates[0] : -1;
  };
  EXPECT_EQ(load_after(address + " load 5 --index 0"), 100);
  EXPECT_EQ(load_after("all load 0"), 0);
  EXPECT_EQ(load_after(address + " unknown"), -1);
  EXPECT_EQ(load_after(address + " load 40 --index 1"), 40);

  sandbox("gpu " + address + " xid 13 --index 1");  // before anyone listens, so it is lost
  ASSERT_EQ(call("nvmlEventSetCreate", &events), 0);
  ASSERT_EQ(call("nvmlDeviceRegisterEvents", gpu, 0x8ULL, events), 0);
  sandbox("gpu " + address + " xid 79 --index 1");
  std::array<std::uint64_t, 4> event{};  // device, type, data, instances
  EXPECT_EQ(call("nvmlEventSetWait_v2", events, event.data(), 0U), 0);
  EXPECT_EQ(event[2], 79U);
  EXPECT_EQ(call("nvmlEventSetWait_v2", events, event.data(), 0U), 10);
  call("nvmlEventSetFree", events);
}

}  // namespace
}  // namespace capacity::e2e
