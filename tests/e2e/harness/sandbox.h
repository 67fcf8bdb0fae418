#pragma once

#include <gmock/gmock.h>
#include <gtest/gtest.h>
#include <unistd.h>
#include <functional>
#include <string>
#include <vector>

#include "capacity/time.h"
#include "system/process.h"

// End-to-end tests type what a user types, in a sandbox of their own. A helper that cannot do its
// job throws, which fails the test; the sandbox's logs are then printed, and it always goes down.
namespace capacity::e2e {

// Accounts that every Debian system has. Only root can act as them.
constexpr const char* kUser1 = "games";
constexpr const char* kUser2 = "man";

#define SKIP_UNLESS_ROOT()                                                                   \
  if (geteuid() != 0 && std::getenv("CI") != nullptr) FAIL() << "CI must run this, as root"; \
  if (geteuid() != 0) GTEST_SKIP() << "acting as several users needs root"

constexpr const char* kOneL4 = "--dws --gres=gpu:l4:1 -t 10";
// A job script that runs until finish(job).
constexpr const char* kUntilFinished = "until [ -e finish-$SLURM_JOB_ID ]; do sleep 0.3; done";

constexpr Seconds kPatience = 120s;

struct UpOptions {
  std::string config;       // capacity.toml's text; empty for the default
  std::string slurm_lines;  // added to slurm.conf
  std::string flags;        // of `capacity-sandbox up`, such as --no-broker
};

// One call that a stand-in cloud received.
struct CloudCall {
  std::int64_t unix_micros = 0;
  std::string action;
  std::string target;
  std::string body;
  int status = 0;
};

std::string default_config();
// Replaces the first `from`, which must be there.
std::string replaced(std::string text, const std::string& from, const std::string& to);
std::string shell_quoted(const std::string& text);
std::vector<std::string> lines_of(const std::string& text);
void wait_until(const std::string& what, const std::function<bool()>& condition,
                Seconds patience = kPatience);

class SandboxTest : public ::testing::Test {
 protected:
  void SetUp() override;
  void TearDown() override;

  void up(const UpOptions& options = {});
  const std::string& dir() const { return dir_; }    // the sandbox's DIR
  const std::string& work() const { return work_; }  // where commands and jobs run; open to all

  // bash, in work(), with the sandbox's environment once it is up. `user` is empty for our own.
  Finished attempt(const std::string& script, const std::string& user = "") const;
  // The same, but it must succeed. Returns its output, trimmed.
  std::string sh(const std::string& script, const std::string& user = "") const;
  // Starts it and returns. NAME.out in work() gets its output and errors, and NAME.status its exit
  // status. It is ended with the test.
  void start(const std::string& name, const std::string& script, const std::string& user = "");
  int wait_for_status(const std::string& name) const;
  void wait_for_output(const std::string& script, const std::string& part) const;
  // Files in work(). One that is missing reads as empty.
  void put(const std::string& name, const std::string& text) const;
  std::string contents(const std::string& name) const;

  // sandbox("stock flex 0") runs `capacity-sandbox stock DIR flex 0`.
  std::string sandbox(const std::string& verb_and_arguments) const;
  std::string billable() const { return sandbox("billable"); }
  void wait_until_nothing_billable(Seconds patience = kPatience) const;
  // Free resources too, such as groups and templates, and no machine is on.
  void wait_until_nothing_left() const;
  // How many cloud machines have ever booted.
  int machines_booted() const;
  std::vector<CloudCall> calls(const std::string& action = "") const;

  // sbatch OPTIONS --wrap SCRIPT. Returns the job's id.
  std::string submit(const std::string& options, const std::string& script = "true",
                     const std::string& user = "") const;
  void finish(const std::string& job) const { put("finish-" + job, ""); }
  std::string output_of(const std::string& job) const { return contents("slurm-" + job + ".out"); }
  // A field of `squeue -O`, such as State, Reason, NodeList or admin_comment.
  std::string job_field(const std::string& job, const std::string& field) const;
  // Fails at once if the job ends in another state.
  void wait_for_state(const std::string& job, const std::string& state,
                      Seconds patience = kPatience) const;
  // Until its script has run into a new second. Bills count whole seconds, so a job that is
  // finished at once may be charged nothing.
  void wait_until_chargeable(const std::string& job) const;
  // Fields of the job's last run in sacct, joined by |, once sacct shows that it has ended.
  std::string accounted(const std::string& job, const std::string& fields) const;
  // A column of the job's row in `sbill --by job --format csv`, once the job has ended.
  std::string billed(const std::string& job, const std::string& column = "gpu_seconds") const;
  std::string why(const std::string& job) const { return sh("scapacity why " + job); }
  // Until `scapacity why` says that the job waits in a cloud's queue.
  void wait_until_queued(const std::string& job) const {
    wait_for_output("scapacity why " + job, "'s queue");
  }
  // The 127.x address of the machine that serves this node.
  std::string address_of(const std::string& node) const;

 private:
  std::vector<std::string> command_for(const std::string& script, const std::string& user) const;
  void print_evidence() const;

  std::string folder_;
  std::string dir_;
  std::string work_;
  std::vector<pid_t> started_;
};

}  // namespace capacity::e2e
