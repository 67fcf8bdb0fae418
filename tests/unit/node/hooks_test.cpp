#include <future>

#include "scripted_broker.h"

namespace capacity {
namespace {

class Hooks : public ScriptedBroker {
 protected:
  void SetUp() override {
    start_broker();
    configure("");
  }

  void configure(const std::string& mistake) {
    write_config(
        fmt::format("[slurm]\n# previous_prolog = '/old'\nprevious_prolog = "
                    "\"{0}\"\r\nprevious_resume = '{0}'\n"
                    "previous_suspend=\"{0}\" # ours\nscontrol = '{1}'\n{2}",
                    script("previous",
                           "echo ran \"$@\"; [ -z \"$SLURM_RESUME_FILE\" ] || cat "
                           "\"$SLURM_RESUME_FILE\"; exit 7"),
                    script("scontrol", "echo \"$@\" >>notices"), mistake));
  }

  Finished gate(const std::string& partition, const std::string& tag = "") {
    return run({"capacity-gate"}, {{"SLURM_JOB_PARTITION", partition},
                                   {"SLURM_JOB_ID", "42"},
                                   {"SLURM_JOB_RESTART_COUNT", "2"},
                                   {"SPANK_CAPACITY_TAG", tag}});
  }
};

TEST_F(Hooks, TheGateWaitsForTheBrokerAndTellsEachReasonOnce) {
  reply_to<api::Gate>({false, "in the queue"});
  auto done = std::async(std::launch::async, [&] { return gate("a100-excl,site", "the tag"); });
  EXPECT_TRUE(soon([&] { return heard<api::Gate>().size() >= 3; }));
  reply_to<api::Gate>({true, ""});
  const auto finished = done.get();
  EXPECT_EQ(finished.status, 0);
  EXPECT_EQ(finished.output, "");
  EXPECT_EQ(contents("notices"), "notify 42 capacity: in the queue\n");
  EXPECT_EQ(Json(heard<api::Gate>().back()),
            Json(api::Gate{JobId{42}, 2, "the tag", "in the queue"}));
}

TEST_F(Hooks, TheGateSucceedsForOurJobsWhateverIsBroken) {
  server.reset();
  EXPECT_EQ(gate("a100-excl").status, 0) << "no broker";
  configure("= oops");
  EXPECT_EQ(gate("a100-excl", "the tag").status, 0) << "a broken config";
  std::filesystem::remove(path("capacity.toml"));
  EXPECT_EQ(gate("a100-excl").status, 0) << "no config";
  EXPECT_EQ(gate("site").status, 0) << "no config";

  configure("");
  std::filesystem::copy(program("capacity-gate"), path("capacity-gate"));
  const auto alone =
      run_program({path("capacity-gate")}, {{{"SLURM_JOB_PARTITION", "a100-excl"},
                                             {"CAPACITY_CONF", path("capacity.toml")},
                                             {"SPANK_CAPACITY_TAG", "the tag"}}});
  EXPECT_EQ(alone->status, 0) << "no helper";
}

TEST_F(Hooks, OtherJobsAndNodesGoToThePreviousProgramsEvenWithABrokenConfig) {
  for (const char* mistake : {"", "= oops"}) {
    SCOPED_TRACE(mistake);
    configure(mistake);
    for (const char* partition : {"site", "power-user", "site,a100-excl"}) {
      EXPECT_EQ(gate(partition).status, 7) << partition;
    }
    for (const char* hook : {"capacity-resume", "capacity-suspend"}) {
      const auto mixed = run({hook, "c[1,3-4],a100-excl-[1,3],r[1-2]n[1,5],a100-excl-4,a100-9"});
      EXPECT_EQ(mixed.output, "ran c[1,3-4],r[1-2]n[1,5],a100-9\n");
      EXPECT_EQ(mixed.status, 7);
      const auto ours = run({hook, "a100-excl-1"});
      EXPECT_EQ(ours.output, "");
      EXPECT_EQ(ours.status, 0);
    }
  }
  EXPECT_TRUE(heard<api::Gate>().empty());
}

TEST_F(Hooks, NoneRunsItselfAndAKeyGivenTwiceRunsTheFirst) {
  write_config(fmt::format("[slurm]\nprevious_prolog = '{}'\nprevious_resume = '{}'",
                           program("capacity-gate"), program("capacity-resume")));
  EXPECT_EQ(gate("site").status, 0);
  EXPECT_EQ(run({"capacity-resume", "c1"}).status, 0);
  configure("previous_prolog = '/bin/true'");
  EXPECT_EQ(gate("site").status, 7);
}

TEST_F(Hooks, OnlyOurNodesWakeTheBroker) {
  run({"capacity-resume", "c1"});
  EXPECT_TRUE(heard<api::Wake>().empty());
  run({"capacity-suspend", "a100-excl-1"});
  EXPECT_EQ(heard<api::Wake>().at(0).hook, "suspend");
}

TEST_F(Hooks, ThePreviousProgramsResumeFileHasNoneOfOurNodes) {
  ASSERT_TRUE(write_file(path("resume.json"), R"({"all_nodes": "a100-excl-1,c1", "jobs": [
      {"job_id": 1, "nodes": "a100-excl-1"}, {"job_id": 2, "nodes": "c1"}]})"));
  EXPECT_EQ(run({"capacity-resume", "a100-excl-1,c1"}, {{"SLURM_RESUME_FILE", path("resume.json")}})
                .output,
            "ran c1\n"
            R"({"all_nodes":"c1","jobs":[{"job_id":2,"nodes":"c1"}]})");
}

}  // namespace
}  // namespace capacity
