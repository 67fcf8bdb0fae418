#include "providers/kinds.h"
#include "slurm/slurm_client.h"
#include "tests/e2e/harness/sandbox.h"

namespace capacity::e2e {
namespace {

using ::testing::AllOf;
using ::testing::ContainsRegex;
using ::testing::HasSubstr;
using ::testing::Not;
using ::testing::SizeIs;

constexpr const char* kWholeA100 = "--dws --gres=gpu:a100:8 -t 120";

class Spending : public SandboxTest {
 protected:
  // All that a command says, whether or not it succeeds.
  std::string said(const std::string& script, const std::string& user = "") const {
    return attempt(script + " 2>&1", user).output;
  }
  void associate(const std::string& user, const std::string& account) const {
    sh(fmt::format("sacctmgr -i add account {1}; sacctmgr -i add user {0} account={1}", user,
                   account));
  }
};

TEST_F(Spending, ClientsShowWhyAPoolIsPausedAlsoWithTheBrokerDown) {
  up();
  const auto quoted = fmt::format("sbatch --test-only {} --wrap true 2>&1", kWholeA100);
  sh("scapacity pause a100 --reason $'quota review\\nuntil Monday'");
  const std::string line = "an admin has paused orders for pool a100: quota review until Monday";
  wait_for_output(quoted, line);
  EXPECT_THAT(sh("scapacity status"), HasSubstr(": quota review until Monday\n"));
  EXPECT_THAT(said(fmt::format("sbatch --test-only {} --wrap true", kOneL4)),
              Not(HasSubstr("paused")));

  sandbox("broker stop");
  sandbox("slurmctld stop");
  sandbox("slurmctld start");
  EXPECT_THAT(said("srun --test-only -p h100,a100 --gres=gpu:8 -t 120 true; " + quoted),
              HasSubstr(line));
  start("salloc", fmt::format("salloc {} true", kWholeA100));
  wait_for_output("cat salloc.out", line);
  sh("scancel --me");

  sandbox("broker start");
  sh("scapacity resume");
  wait_until("the line is gone", [&] { return sh(quoted).find("paused") == std::string::npos; });
  sh("scontrol update NodeName=site-1 AvailableFeatures=ib,big");
  wait_for_output("cat " + dir() + "/state/public/bulletin", "feature big\nfeature ib");
}

TEST_F(Spending, SetupGivesAnEarlierReleasesNodesTheirFeatures) {
  up();
  const std::string constrained = "sbatch --test-only -p l4 -C l4 --gres=gpu:1 --wrap true";
  sh("sed -i 's/ Features=[^ ]*//' \"$SLURM_CONF\"");
  sandbox("slurmctld stop");
  sandbox("slurmctld start");
  ASSERT_NE(attempt(constrained).status, 0);
  EXPECT_THAT(sh("scapacity check"), ContainsRegex("warning +slurm: [^\n]*l4-excl-8 Features="));

  sh("scapacity setup --apply");
  sandbox("slurmctld stop");
  sandbox("slurmctld start");
  EXPECT_THAT(sh("scapacity check"), Not(HasSubstr("Features=")));
  wait_for_state(submit("-p l4 -C l4 --gres=gpu:1 -t 10"), "COMPLETED");
}

TEST_F(Spending, UsersSeeWhatIsLeftOfTheirOwnBudgetsBeforeTheySubmit) {
  SKIP_UNLESS_ROOT();
  up({.config =
          default_config() +
          "[budget]\nsite = 9000\nper_account = 100\n[budget.account.speech]\nmonthly = 70\n"});
  EXPECT_THAT(sh("scapacity budget", kUser1),
              AllOf(ContainsRegex("\\(none\\) .*\\$100.00\n"), Not(HasSubstr("speech"))));
  EXPECT_THAT(sh("scapacity budget -A speech", kUser1), ContainsRegex("speech .*\\$70.00"));

  associate(kUser1, "vision");
  wait_until("the broker knows the association",
             [&] { return sh("scapacity budget", kUser1).find("vision") != std::string::npos; });
  for (const auto* command : {"scapacity budget", "scapacity status"}) {
    EXPECT_THAT(sh(command, kUser1), AllOf(ContainsRegex("vision .*\\$100.00"),
                                           Not(ContainsRegex("speech|\\(site|\\(none"))));
  }
  EXPECT_THAT(said("scapacity budget -A speech", kUser1), HasSubstr("not one of your accounts"));

  sandbox("stock flex 0");
  wait_until_queued(submit(std::string(kWholeA100) + " -A vision", "true", kUser1));
  wait_for_output("scapacity budget --json -A vision", "\"left\": 60000000");
  EXPECT_THAT(sh("scapacity budget"), AllOf(HasSubstr("(site)"), HasSubstr("speech")));
}

TEST_F(Spending, APoolsQosCapsOneUser) {
  SKIP_UNLESS_ROOT();
  up({.slurm_lines = "AccountingStorageEnforce=associations,limits\n"});
  associate(kUser1, "vision");
  associate(kUser2, "speech");
  sh(R"(sed -i 's/^\[pool.l4\]$/&\nqos = "share"/' "$CAPACITY_CONF")");
  const std::string command = "sacctmgr add qos share MaxTRESPerUser=gres/gpu=1";
  EXPECT_THAT(said("scapacity check"), HasSubstr("fix: " + command));
  EXPECT_THAT(said("scapacity setup --apply --force"),
              AllOf(HasSubstr("nothing was changed"), HasSubstr(command)));
  sh("sacctmgr -i add qos share");
  EXPECT_THAT(said("scapacity check"), HasSubstr("fix: sacctmgr modify qos share set MaxTRES"));
  sh("sacctmgr -i modify qos share set MaxTRESPerUser=gres/gpu=1; scapacity setup --apply");
  sandbox("slurmctld stop");
  sandbox("slurmctld start");
  EXPECT_THAT(sh("scapacity check"), HasSubstr("its QOS share allows one user gres/gpu=1"));

  setenv("SLURM_CONF", sh("echo $SLURM_CONF").c_str(), 1);
  const auto config = parse_config(sh("cat $CAPACITY_CONF"), "", cloud_kinds()).value();
  const auto caps = SlurmClient().read(config, true).value().changes.setup.value().user_caps;
  EXPECT_THAT(caps, ::testing::ElementsAre(::testing::Pair("l4", UserCap{.gpus = 1})));

  const auto first = submit(kOneL4, kUntilFinished, kUser1);
  const auto second = submit(kOneL4, "true", kUser1);
  const auto others = submit(kOneL4, kUntilFinished, kUser2);
  wait_for_state(first, "RUNNING");
  wait_for_state(others, "RUNNING");
  EXPECT_EQ(job_field(second, "Reason"), "QOSMaxGRESPerUser");
  EXPECT_THAT(sh("scapacity log"), Not(HasSubstr("job " + second)));
  EXPECT_EQ(machines_booted(), 2);
  finish(first);
  wait_for_state(second, "COMPLETED");
}

TEST_F(Spending, TheEnvironmentGivesDefaultsAndABadOneHarmsNoStep) {
  up();
  const std::string with = "CAPACITY_OPTIONS='--capacity=gce-on-demand --max-wait=3h' ";
  for (const auto* client : {"sbatch --export=NONE --wrap true --test-only", "srun --test-only"}) {
    EXPECT_THAT(said(fmt::format("{}{} -p a100 --gres=gpu:8 -t 120{}", with, client,
                                 client[1] == 'r' ? " true" : "")),
                HasSubstr("via gce-on-demand;"));
  }
  EXPECT_THAT(said(with + "salloc -p a100 --gres=gpu:8 -t 120 --max-cost=1 true"),
              HasSubstr("may charge $40.00"));
  EXPECT_THAT(said("CAPACITY_OPTIONS=--bad salloc -p a100 --gres=gpu:8 true"),
              HasSubstr("CAPACITY_OPTIONS: '--bad'"));
  EXPECT_EQ(sh("salloc -p site env CAPACITY_OPTIONS=--bad srun echo ran"), "ran");

  // A job's own jobs go by its environment as it then is.
  const auto parent = sh(with +
                         "sbatch --parsable -p site --wrap 'unset CAPACITY_OPTIONS SLURM_JOB_ID "
                         "SLURM_JOBID; srun --test-only -p a100 --gres=gpu:8 -t 120 true'");
  wait_for_state(parent, "COMPLETED");
  EXPECT_THAT(output_of(parent), HasSubstr("via flex, then gce-on-demand"));
}

TEST_F(Spending, AWaitingJobsOrderFollowsItsNewOptions) {
  SKIP_UNLESS_ROOT();
  up();
  sandbox("stock flex 0");
  const auto job = submit(std::string(kWholeA100) + " --max-cost=45", kUntilFinished, kUser1);
  wait_until_queued(job);
  const auto update = "scapacity update " + job;
  EXPECT_THAT(said(update + " --max-wait=1h", kUser2), HasSubstr("only its owner"));
  EXPECT_THAT(said(update + " --keep=1h", kUser1), HasSubstr("raise it to 60.00"));
  EXPECT_THAT(sh(update + " --keep 1h --max-cost=none", kUser1), HasSubstr("at most $60.00"));
  EXPECT_THAT(job_field(job, "admin_comment"),
              AllOf(HasSubstr(" keep=1h"), Not(HasSubstr("max_cost"))));

  EXPECT_THAT(sh(update + " --capacity=on-demand --keep=none", kUser1),
              HasSubstr("1 x a100 (8 GPUs), exclusive, via gce-on-demand; at most $40.00"));
  wait_for_state(job, "RUNNING");
  EXPECT_THAT(why(job), HasSubstr("from gce-on-demand"));
  EXPECT_THAT(said(update + " --dws", kUser1), HasSubstr("has started"));
  finish(job);
  wait_until_nothing_billable();
}

TEST_F(Spending, AnUpdateReachesEveryTaskComponentAndPool) {
  up();
  sandbox("stock flex 0");
  const auto array = submit(std::string(kWholeA100) + " --array=1-5%2");
  wait_until_queued(array + "_2");
  EXPECT_THAT(said("scapacity update " + array + "_1 --max-cost=5"), HasSubstr("shares one"));
  EXPECT_THAT(said("scapacity update " + array + "_4 --dws"), HasSubstr("does not list"));
  EXPECT_THAT(sh("scapacity update " + array + " --max-wait=7h"),
              HasSubstr("at most $200.00 for 5 tasks"));
  EXPECT_THAT(lines_of(sh("squeue -h -O admin_comment:900 | grep max_wait=7h")), SizeIs(3));
  sh("scancel " + array);

  const auto both = submit(fmt::format("{} : --gres=gpu:l4:1 -t 120", kWholeA100));
  EXPECT_THAT(lines_of(sh("scapacity update " + both + " --max-wait=8h")), SizeIs(2));
  EXPECT_THAT(lines_of(sh("squeue -h -O admin_comment:900 | grep max_wait=8h")), SizeIs(2));
  sh("scancel " + both);

  sandbox("stock l4-flex 0");
  for (const std::string pools : {"a100", "l4,a100"}) {
    const auto job = submit("--gres=gpu:1 -t 60 -p " + pools);
    wait_until_queued(job);
    EXPECT_THAT(sh("scapacity update " + job + " --capacity=on-demand --capacity-mode=exclusive"),
                AllOf(HasSubstr("1 x a100 (8 GPUs), exclusive"), Not(HasSubstr("held"))));
    wait_for_state(job, "COMPLETED", 60s);
    EXPECT_EQ(accounted(job, "Partition"), "a100-excl");
  }
}

TEST_F(Spending, AnUpdateSendsABurstOffAndThenToAnotherPool) {
  up({.config = default_config() +
                "[pool.own]\nnodes = 'g1'\nclass = 'gpu'\ncpus = 96\ngpu = 'a100'\ngpus = 8\n"});
  sandbox("stock flex 0");
  sandbox("stock gce-on-demand 0");
  sandbox("stock l4-flex 0");
  wait_for_state(submit("-p own --gres=gpu:8", kUntilFinished), "RUNNING");
  const auto job = submit("-p own,l4,a100 --gres=gpu:1 -t 60 --burst-after=1d");
  EXPECT_THAT(sh("scapacity update " + job + " --burst-after=1s"), HasSubstr("--burst-after=1s"));
  wait_until_queued(job);
  ASSERT_EQ(job_field(job, "Partition"), "l4-excl");
  EXPECT_THAT(sh("scapacity update " + job + " --capacity=flex"), HasSubstr("drops l4"));
  sandbox("stock flex 1");
  wait_for_state(job, "COMPLETED");
  EXPECT_EQ(accounted(job, "Partition"), "a100-semi");
}

}  // namespace
}  // namespace capacity::e2e
