#include "scapacity/probe.h"

#include <gmock/gmock.h>

namespace capacity {
namespace {

// The first value of a key counts, so each row puts what differs before this.
constexpr const char* kSoundMachine =
    " node=t4-excl-1 address=10.0.0.11 names=yes strangers= cpus=4 cores=2 sockets=1 | step=ran "
    "gpus=0,1 seen=2 \n";

TEST(Probe, NamesWhatIsWrongWithAMachine) {
  const Pool pool{.name = "t4", .cpus = 4, .sockets = 1, .threads_per_core = 2, .gpus = 2};
  const struct {
    const char* differs;
    const char* found;
  } cases[] = {
      {"", ""},
      {"address=", "error: in the job, t4-excl-1 does not resolve"},
      {"address=127.0.1.1", "error: in the job, t4-excl-1 resolves to 127.0.1.1 and not 10.0.0.11"},
      {"address= names=", "warning: in the job, t4-excl-1 does not resolve"},
      {"strangers=games,man",
       "error: the machine lacks these users, or has other uids for them: games,man"},
      {"step=", "error: srun could not run a step"},
      {"gpus=", "error: Slurm gave the step 0 of its 2 GPUs"},
      {"seen=1", "error: nvidia-smi in the step sees 1 of its 2 GPUs"},
      {"cores=4", "warning: the machine has 4 CPUs, in 1 socket with 1 thread a core"},
  };
  for (const auto& c : cases) {
    std::vector<std::string> problems;
    for (const auto& finding :
         judge_probe(c.differs + std::string(kSoundMachine), {&pool, "10.0.0.11"})) {
      if (finding.level != Finding::Level::kOk)
        problems.push_back((finding.level == Finding::Level::kError ? "error: " : "warning: ") +
                           finding.what);
    }
    ASSERT_EQ(problems.size(), *c.found == '\0' ? 0U : 1U) << c.differs;
    EXPECT_THAT(problems, testing::Each(testing::StartsWith(c.found)));
  }
  EXPECT_EQ(judge_probe("(null)\n", {&pool}).front().what, "the job left no report");
}

TEST(Probe, PutsNoNameInItsScriptThatAShellWouldRead) {
  EXPECT_THAT(probe_script({{"games", {5}}, {"$(reboot)", {6}}, {"a b", {7}}}),
              testing::HasSubstr("for user in games:5; do"));
}

}  // namespace
}  // namespace capacity
