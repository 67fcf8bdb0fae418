#include "tests/e2e/harness/sandbox.h"

namespace capacity::e2e {
namespace {

using ::testing::AllOf;
using ::testing::ElementsAre;
using ::testing::HasSubstr;
using ::testing::Not;
using ::testing::StartsWith;

// With no broker, Slurm allocates cloud nodes and nothing is ever ordered.
class Submit : public SandboxTest {
 protected:
  void up_without_broker(const std::string& config = "") {
    up({.config = config, .flags = "--no-broker"});
  }
  std::string said_by(const std::string& command) const { return attempt(command).errors; }
  std::string tag_of(const std::string& job) const {
    const auto tag = job_field(job, "admin_comment");
    return tag.substr(0, tag.find(" quote="));
  }
};

TEST_F(Submit, SlurmAllocatesWhatWasQuotedForEveryWayOfAskingForGpus) {
  up_without_broker();
  const struct {
    const char* options;
    const char* partition;
    int machines;
    int gpus;
  } cases[] = {
      {"--gres=gpu", "l4-excl", 1, 1},
      {"--gpus=2", "l4-excl", 2, 2},
      {"--gres=gpu:1 -c 24", "a100-semi", 1, 1},
      {"--gres=gpu:1 --mem=100G", "a100-semi", 1, 1},
      {"--gres=gpu:a100", "a100-semi", 1, 1},
      {"--gres=gpu:a100:1 --exclusive", "a100-excl", 1, 8},
      {"--gres=gpu:a100:1 --mem=0", "a100-excl", 1, 8},
      {"--gres=gpu:a100:1 -N 2-3", "a100-excl", 3, 24},
      {"--gres=gpu:a100:1 -n 200", "a100-excl", 3, 24},
      {"--gres=gpu:a100:1 -n 3 -c 50", "a100-excl", 3, 24},
      {"-p a100 -n 3 -c 50", "a100-excl", 3, 24},
      {"--gpus=a100:17", "a100-excl", 3, 24},
      {"--gpus=a100:2 --cpus-per-gpu=3 --mem-per-gpu=10G", "a100-semi", 1, 2},
      {"--gpus=a100:4 --ntasks-per-gpu=2", "a100-semi", 1, 4},
      {"--gpus-per-node=a100:8 -N 2", "a100-excl", 2, 16},
      {"--gpus-per-node=3", "a100-semi", 1, 3},
      {"--gpus-per-task=a100:3 -n 5", "a100-excl", 3, 24},
      {"--gpus-per-task=1 -n 2 -N 1", "a100-semi", 1, 2},
      {"--gpus-per-socket=a100:4 --sockets-per-node=2", "a100-excl", 1, 8},
      {"--gpus-per-socket=1 --sockets-per-node=2", "a100-semi", 1, 2},
      {"-p a100 --ntasks-per-gpu=2 -n 32", "a100-excl", 2, 16},
      {"-p site,l4 --gres=gpu:1", "l4-excl", 1, 1},
  };
  for (const auto& c : cases) {
    SCOPED_TRACE(c.options);
    const auto done = attempt(fmt::format("sbatch --parsable -t 90 {} --wrap true", c.options));
    ASSERT_EQ(done.status, 0) << done.errors;
    EXPECT_THAT(done.errors, AllOf(HasSubstr(fmt::format("capacity: {} x ", c.machines)),
                                   HasSubstr(fmt::format("({} GPU", c.gpus))));
    const auto job = lines_of(done.output).at(0);
    wait_for_state(job, "CONFIGURING");
    EXPECT_EQ(job_field(job, "Partition"), c.partition);
    EXPECT_THAT(job_field(job, "tres-alloc"), AllOf(HasSubstr(fmt::format("node={},", c.machines)),
                                                    HasSubstr(fmt::format("gpu={},", c.gpus))));
    sh("scancel " + job);
  }
}

TEST_F(Submit, EightOneGpuJobsThatNameNoMemoryShareOneMachine) {
  up_without_broker();
  EXPECT_THAT(said_by("sbatch --array=1-8 --gres=gpu:a100:1 -t 3:00:00 --wrap true"),
              HasSubstr("semi-static, via flex; at most $60.00 for 8 tasks"));
  wait_for_output("squeue -h -r -t CF -O NodeList,admin_comment:80 | uniq -c", " 8 a100-semi-");
}

TEST_F(Submit, OptionsWorkFromEveryPlaceThatTakesThem) {
  up_without_broker();
  for (const std::string command : {"sbatch", "salloc", "srun"}) {
    const auto help = sh(command + " --help");
    for (const auto* option : {"--dws ", "--reservation-pool=NAME", "--capacity=", "--keep=TIME",
                               "--capacity-mode=", "--max-wait=", "--max-cost=", "--node-class="}) {
      EXPECT_THAT(help, HasSubstr(option)) << command;
    }
  }
  const std::string quote = "capacity: 1 x a100 (8 GPUs), exclusive, via flex; at most $240.00\n";
  const std::string shape = " --gres=gpu:a100:8 -t 12:00:00 ";
  EXPECT_THAT(said_by("sbatch --test-only --dws" + shape + "--wrap true"),
              StartsWith("sbatch: " + quote));
  EXPECT_EQ(sh("squeue -h"), "");

  const std::string options = "--dws --max-cost=500 --max-wait=2h";
  put("job.sh", "#!/bin/sh\n#SBATCH " + options + "\n");
  sh("sbatch" + shape + "job.sh");
  submit(options + shape);
  submit("--comment='nightly; capacity: " + options + "'" + shape);
  start("srun", "srun " + options + shape + "true");
  start("salloc", "salloc --wait-all-nodes=1 " + options + shape + "true");
  wait_for_output(
      "squeue -h -O admin_comment:200 | uniq -c",
      " 5 capacity:v1 pool=a100 mode=exclusive sources=flex max_wait=2h max_cost=500.00");
  wait_for_output("cat srun.out", "srun: " + quote);
  wait_for_output("cat salloc.out", "salloc: " + quote);

  EXPECT_EQ(tag_of(submit("-H --reservation-pool=team --gres=gpu:8 --keep=10m")),
            "capacity:v1 pool=h100 mode=exclusive sources=team keep=10m");
  EXPECT_EQ(tag_of(submit("-H --gres=gpu:a100:1 --exclusive=user")),
            "capacity:v1 pool=a100 mode=user-exclusive sources=flex");
  const auto job = submit("-H -p a100 --capacity=on-demand,flex --capacity-mode=exclusive");
  EXPECT_EQ(tag_of(job), "capacity:v1 pool=a100 mode=exclusive sources=gce-on-demand,flex");
  EXPECT_EQ(job_field(job, "TimeLimit"), "1:00:00");
}

TEST_F(Submit, AJobThatCanNeverRunIsRefusedWithWhatWouldWork) {
  up_without_broker();
  const std::pair<const char*, const char*> cases[] = {
      {"--gres=gpu:v100:1", "the pools are: a100 (8 x gpu:a100), l4"},
      {"--gres=gpu:l4:1 --mem=1T", "at most --mem=29184M"},
      {"--dws --gres=gpu:a100:8 -t 7-0", "the longest limit that fits is --time=6-23:45:00"},
      {"--gres=gpu:l4:1 -t 0", "the longest limit that fits is --time=6-23:45:00"},
      {"--gres=gpu:h100:8 -t 0", "like --time=12:00:00"},
      {"--gres=gpu:l4:1 -t 60 --array=1-10 --max-cost=4", "raise it to 8.00, or use --time=00:30"},
      {"--gres=gpu:1 --capacity=flx", "this site has: flex (dws, pool a100)"},
      {"--gres=gpu:1 --max-wait=soon", "write it like 90m"},
      {"--gres=gpu:1 --comment='capacity: --max-costs=1'", "is not one of --dws"},
      {"--dws -p site", "drop --partition"},
  };
  for (const auto& [options, advice] : cases) {
    const auto done = attempt(fmt::format("sbatch {} --wrap true", options));
    EXPECT_NE(done.status, 0) << options;
    EXPECT_THAT(done.errors, HasSubstr(advice));
  }
  EXPECT_THAT(said_by("srun --gres=gpu:v100:1 true"), HasSubstr("no pool has gpu:v100"));
  EXPECT_EQ(sh("squeue -h -t all"), "");
  for (const auto* advised : {"--gres=gpu:l4:1 --mem=29184M", "--dws -G a100:8 -t 6-23:45:00",
                              "--gres=gpu:l4:1 -t 30 --array=1 --max-cost=0.4"}) {
    wait_for_state(submit(advised), "CONFIGURING");
  }
}

TEST_F(Submit, AnImpossibleRequestGetsSlurmsOwnError) {
  up_without_broker();
  const std::pair<const char*, const char*> cases[] = {
      {"-p l4 --mincpus=9999", "Requested node configuration is not available"},
      {"-p l4 -N 9", "Node count specification invalid"},
      {"-p l4 -t 8-0", "Requested time limit is invalid"},
      {"-p l4 -t 30 --deadline=now+10minutes", "Requested time limit is invalid"},
      {"-p l4 -w site-1", "Requested nodes not in this partition"},
      {"-p l4,nowhere", "Invalid partition name specified"},
  };
  for (const auto& [options, error] : cases) {
    EXPECT_THAT(said_by(fmt::format("sbatch {} --wrap true", options)),
                AllOf(HasSubstr(error), Not(HasSubstr("at most $"))))
        << options;
  }
}

TEST_F(Submit, ALimitThatTheJobLeavesOpenFitsItsDeadlineAndItsLease) {
  up_without_broker();
  wait_for_state(submit("-p l4 --deadline=now+10minutes"), "CONFIGURING");
  const auto job = submit("-H -p l4 -t 10-0 --time-min=1-0");
  EXPECT_EQ(job_field(job, "TimeLimit"), "6-23:45:00");
}

TEST_F(Submit, AJobThatOnlyTheSiteCanRunRunsThere) {
  up_without_broker();
  const auto done = attempt("srun -p l4,site -t 0 printenv SLURM_JOB_PARTITION");
  EXPECT_EQ(done.output, "site\n");
  EXPECT_THAT(done.errors, HasSubstr("drops l4, and leaves the job to site: pool l4 "));
}

TEST_F(Submit, APoolThatSlurmDoesNotHaveYetIsSkipped) {
  up_without_broker();
  sh("scontrol delete partition=l4-excl");
  EXPECT_EQ(job_field(submit("-H --gres=gpu:1"), "Partition"), "a100-semi");
  EXPECT_THAT(said_by("sbatch -p l4 --wrap true"), HasSubstr("pool l4 is not in Slurm yet"));
}

class SiteMemoryDefault : public SandboxTest, public ::testing::WithParamInterface<const char*> {};

TEST_P(SiteMemoryDefault, BreaksNoStepAndTakesNoMemoryFromACloudJob) {
  up({.slurm_lines = GetParam()});
  put("step", "#!/bin/sh\nsrun \"$@\" true && echo ran >>ran-$SLURM_JOB_ID\n");
  const std::string whole = "--gres=gpu:l4:1 -t 5";
  const std::string shared = "--gres=gpu:a100:2 -t 5";
  const auto chain = [](const std::string& next) { return "sbatch " + next + " step; ./step"; };
  const auto whole_job = submit(whole, chain("-p site -n 1"));
  const auto shared_job = submit(shared, chain("-p site -n 1"));
  submit(whole + " --mem-per-gpu=10G", chain(shared));
  submit(shared + " --mem-per-gpu=10G", chain(whole));
  submit("-p site -n 1", chain("-p a100 " + shared));
  submit(shared + " : -p site -n 1", "./step --het-group=0,1");
  submit(whole + " : " + shared + " --mem=1G", "./step --het-group=0,1");
  // Each of these steps waits for the other, so they must run side by side.
  submit(whole + " -n 2",
         "s='srun --exact -n 1 --gres=none sh -c'; $s 'touch a; until [ -e b ]; do sleep 0.2; "
         "done' & $s 'touch b; until [ -e a ]; do sleep 0.2; done'; wait; ./step");
  wait_for_output("cat ran-* | wc -l", "13");
  EXPECT_THAT(job_field(whole_job, "tres-alloc"), ::testing::ContainsRegex("mem=(29184M|28.50G)"));
  EXPECT_THAT(job_field(shared_job, "tres-alloc"), HasSubstr("cpu=24,mem=165360M"));
}

INSTANTIATE_TEST_SUITE_P(Each, SiteMemoryDefault,
                         ::testing::Values("DefMemPerCPU=256", "DefMemPerNode=1024",
                                           "DefMemPerGPU=1024"));

TEST_F(Submit, EachComponentOfAHeterogeneousJobIsPlacedOnItsOwn) {
  up_without_broker();
  submit("-H --dws -t 90 --gres=gpu:l4:1 : -p site : --gres=gpu:a100:8 : -n 1");
  EXPECT_THAT(
      lines_of(sh("squeue -h -O HetJobOffset:2,Partition:10,admin_comment:80 | sort | "
                  "tr -s ' ' | sed 's/ quote=.*//; s/ $//'")),
      ElementsAre("0 l4-excl capacity:v1 pool=l4 mode=exclusive sources=l4-flex", "1 site (null)",
                  "2 a100-excl capacity:v1 pool=a100 mode=exclusive sources=flex",
                  "3 site (null)"));
}

TEST_F(Submit, OtherJobsAreUntouchedEvenWhenOneOfOursSubmitsThem) {
  up_without_broker();
  const auto outer = submit("-W --node-class=mpi -n 1",
                            "sbatch --parsable --comment='capacity: plans' "
                            "--wrap true >inner 2>said; srun echo step");
  EXPECT_EQ(output_of(outer), "step\n");
  EXPECT_EQ(contents("said"), "");
  const auto inner = sh("cat inner");
  wait_for_state(inner, "COMPLETED");
  EXPECT_EQ(job_field(inner, "Partition"), "site");
  EXPECT_EQ(job_field(inner, "TimeLimit"), "UNLIMITED");
  EXPECT_EQ(tag_of(inner), "(null)");
}

TEST_F(Submit, AUserCannotWriteTheirOwnTag) {
  SKIP_UNLESS_ROOT();
  put("prolog", "#!/bin/sh\necho \"[$SPANK_CAPACITY_TAG]\" >" + work() + "/seen-$SLURM_JOB_ID\n");
  up({.slurm_lines = "PrologSlurmctld=" + work() + "/prolog", .flags = "--no-broker"});
  const std::string own = "capacity:v1 pool=a100 mode=exclusive sources=gce-on-demand";
  const std::string real = "capacity:v1 pool=l4 mode=exclusive sources=l4-flex";
  const auto srun = "SLURM_SPANK_CAPACITY_TAG='" + own + "' srun --comment='" + own + "' ";
  start("cloud", srun + "--gres=gpu:l4:1 true", kUser1);
  wait_for_output("cat seen-*", "[" + real + " quote=0.80,0.80,0.80]");
  const auto job = sh("squeue -h -o %i");
  EXPECT_NE(attempt("scontrol update job " + job + " AdminComment='" + own + "'", kUser1).status,
            0);
  EXPECT_EQ(tag_of(job), real);

  const auto plain = sh(srun + "printenv SLURM_JOB_ID", kUser1);
  wait_for_output("cat seen-" + plain, "[]");
}

TEST_F(Submit, TheSitesOwnJobsOutliveTheBrokerAndABrokenConfig) {
  up();
  const auto site_job_runs = [&] {
    EXPECT_EQ(output_of(submit("-W", "echo ran")), "ran\n");
    EXPECT_EQ(sh("srun echo ran"), "ran");
  };
  const std::string ours = "sbatch --test-only --dws --gres=gpu:l4:1 -t 60 --wrap true 2>&1";
  sandbox("broker kill");
  site_job_runs();

  sh("cp $CAPACITY_CONF good.toml; echo '[pool' >>$CAPACITY_CONF");
  wait_for_output("cat " + dir() + "/log/slurmctld.log", "keeping the running config");
  EXPECT_THAT(sh(ours), HasSubstr("at most $0.80"));
  sh("scontrol reconfigure");
  site_job_runs();

  sandbox("slurmctld stop");
  sandbox("slurmctld start");
  site_job_runs();
  EXPECT_THAT(attempt(ours).output, AllOf(HasSubstr("until an admin mends the config"),
                                          HasSubstr("not valid TOML"), Not(HasSubstr("at most"))));

  sh("sed 's/rate = 0.80/rate = 0.90/' good.toml >$CAPACITY_CONF");
  wait_for_output(ours, "at most $0.90");
}

}  // namespace
}  // namespace capacity::e2e
