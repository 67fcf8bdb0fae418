#include "tests/e2e/harness/sandbox.h"

namespace capacity::e2e {
namespace {

using ::testing::ContainsRegex;
using ::testing::HasSubstr;

constexpr const char* kProgram = R"(#include <mpi.h>
#include <stdio.h>

int main(int argc, char** argv) {
  int rank, size, sum;
  MPI_Init(&argc, &argv);
  MPI_Comm_rank(MPI_COMM_WORLD, &rank);
  MPI_Comm_size(MPI_COMM_WORLD, &size);
  MPI_Reduce(&rank, &sum, 1, MPI_INT, MPI_SUM, 0, MPI_COMM_WORLD);
  if (rank == 0) printf("%d ranks, whose sum is %d\n", size, sum);
  return MPI_Finalize();
}
)";

// The node's 48 CPUs are made up, so ranks must not spin. They talk through shared memory alone.
constexpr const char* kSolverScript = R"(#!/bin/sh
#SBATCH --node-class=mpi
export OMPI_MCA_mpi_yield_when_idle=1 OMPI_MCA_pml=ob1 OMPI_MCA_btl=self,vader OMPI_MCA_osc=sm
export OMPI_MCA_btl_vader_single_copy_mechanism=none OMPI_MCA_mtl=^ofi,psm,psm2
# Segments are named after the job's id, which another sandbox may have too.
export OMPI_MCA_btl_vader_backing_directory=$PWD OMPI_MCA_btl_sm_backing_directory=$PWD
export HWLOC_SYNTHETIC='core:48 pu:1'
echo "start $SLURM_JOB_ID" >>order
# Debian builds Slurm 26.05 without PMIx.
if srun --mpi=list 2>&1 | grep -q pmix; then
  srun --mpi=pmix ./ranks
else
  mpirun --allow-run-as-root --bind-to none ./ranks
fi >>order
echo "end $SLURM_JOB_ID" >>order
)";

class MpiNode : public SandboxTest {
 protected:
  void up_with(const std::string& share) {
    // PMIx names its folder after the job's id, which another sandbox may have too.
    up({.config = replaced(default_config(), "share = true", share),
        .slurm_lines = "TmpFS=" + work(),
        .flags = "--no-broker"});
    put("ranks.c", kProgram);
    put("mpi.sh", kSolverScript);
    sh("mpicc -o ranks ranks.c");
  }

  std::string submit_mpi() const { return sh("sbatch --parsable mpi.sh"); }

  static std::string whole_run_of(const std::string& job) {
    return fmt::format("start {0}\n48 ranks, whose sum is 1128\nend {0}\n", job);
  }
};

TEST_F(MpiNode, SharedItRunsOrdinaryJobsInBetweenAndTheyCannotStarveMpiJobs) {
  up_with("share = true");
  const auto before = submit("-w solver-1", kUntilFinished);
  wait_for_state(before, "RUNNING");
  const auto first = submit_mpi();
  const auto second = submit_mpi();
  // There are 47 idle CPUs for it, but it must not keep the node from the jobs that need all 48.
  const auto later = submit("-w solver-1 -t 120", "echo ordinary >>order");
  wait_until("Slurm has passed over the later job",
             [&] { return job_field(later, "Reason") != "None"; });
  finish(before);

  wait_for_state(later, "COMPLETED", 10min);
  EXPECT_EQ(contents("order"), whole_run_of(first) + whole_run_of(second) + "ordinary\n");
}

TEST_F(MpiNode, UnsharedItRunsOnlyMpiJobsOneAfterTheOther) {
  up_with("share = false");
  EXPECT_NE(attempt("sbatch -w solver-1 --wrap true").status, 0);
  EXPECT_EQ(sh("sinfo -h -n solver-1 -N -o %R"), "solver");
  const auto first = submit_mpi();
  const auto second = submit_mpi();
  wait_for_state(second, "COMPLETED", 10min);
  EXPECT_EQ(contents("order"), whole_run_of(first) + whole_run_of(second));
}

TEST_F(MpiNode, IsFoundAmongTheSitesNodesByItsCpuCount) {
  up({.config = default_config() + "[pool.own]\nnodes = ['own-1']\nclass = 'gpu'\ncpus = 8\n"
                                   "gpu = 't4'\ngpus = 2\n",
      .flags = "--no-broker"});
  EXPECT_EQ(sh("scapacity node classify solver-1"), "mpi");
  EXPECT_EQ(sh("scapacity node classify --all --json | jq -r 'map(.node + \"=\" + .class) | sort | "
               "join(\" \")'"),
            "own-1=gpu site-1=cpu site-2=cpu solver-1=mpi");
  EXPECT_THAT(attempt("scapacity node classify l4-excl-1").errors, HasSubstr("--all lists them"));

  put("here.toml",
      "[pool.here]\nnodes = ['here']\nclass = 'mpi'\ncpus = " + sh("getconf _NPROCESSORS_ONLN"));
  EXPECT_EQ(sh("CAPACITY_CONF=here.toml scapacity node classify"), "mpi");

  put("all.toml",
      "[pool.big]\nnodes = ['site-[1-2]', 'own-1', 'solver-1']\nclass = 'mpi'\n"
      "cpus = 48\n");
  EXPECT_THAT(sh("CAPACITY_CONF=all.toml scapacity slurm-conf"),
              ContainsRegex("PartitionName=big Nodes=solver-1 .*PriorityTier=10"));

  EXPECT_EQ(sh("srun --node-class=gpu --gres=gpu:1 printenv SLURMD_NODENAME"), "own-1");
  EXPECT_THAT(attempt("srun --node-class=mpi true").errors, HasSubstr("only with --ntasks=48"));
}

}  // namespace
}  // namespace capacity::e2e
