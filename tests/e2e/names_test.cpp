#include "capacity/text.h"
#include "tests/e2e/harness/sandbox.h"

namespace capacity::e2e {
namespace {

// Each node of each component looks up every node, in the job's first moment and in no DNS.
constexpr const char* kLookUp = R"sh(#!/bin/bash
nodes=$(scontrol show hostnames "$(env | sed -n 's/^SLURM_JOB_NODELIST[A-Z_0-9]*=//p' | paste -sd ,)" | sort -u)
look="getent -s files hosts $(echo $nodes) | awk '{ print \$2 \"=\" \$1 }' | xargs"
eval "$look"
for group in $(seq 0 $((${SLURM_HET_SIZE:-1} - 1))); do
  srun ${SLURM_HET_SIZE:+--het-group=$group} --ntasks-per-node=1 bash -c "$look"
done
for node in $nodes; do echo "$node=$(scontrol show node $node | sed -n 's/.*NodeAddr=\([^ ]*\).*/\1/p')"; done | xargs
)sh";

class Names : public SandboxTest {
 protected:
  // The script's line and each node's must be the same as the last, which is Slurm's.
  void expect_all_resolve(const std::string& options, std::size_t nodes) const {
    const auto job = sh("sbatch --parsable " + options + " look-up.sh");
    wait_until("the job has ended", [&] { return sh("squeue -h -j " + job).empty(); });
    const auto lines = lines_of(output_of(job));
    ASSERT_EQ(lines.size(), nodes + 2) << output_of(job);
    EXPECT_EQ(split(lines.back(), ' ').size(), nodes);
    EXPECT_THAT(lines, testing::Each(lines.back()));
  }
};

TEST_F(Names, ResolveOnEveryNodeOfAJobAlsoAfterAHandOverAndAcrossComponents) {
  SKIP_UNLESS_ROOT();
  up();
  put("look-up.sh", kLookUp);
  expect_all_resolve("--dws -N2 --gres=gpu:a100:8 -t 90 --keep=2m", 2);
  expect_all_resolve("--dws -w a100-excl-[3-4] --gres=gpu:a100:8 -t 30", 2);
  EXPECT_EQ(machines_booted(), 2);
  // The second time, the shared machine is up before the job comes.
  for (int round = 0; round < 2; ++round) {
    expect_all_resolve("--dws --gres=gpu:a100:1 -t 20 : --dws --gres=gpu:l4:1 --exclusive -t 20",
                       2);
  }
}

TEST_F(Names, AreKeptInALoginNodesFileWhileTheirMachinesServe) {
  up();
  start("follow", "scapacity hosts --follow");
  const auto file = "cat " + dir() + "/state/hosts 2>/dev/null || true";
  const auto job = submit("--dws --gres=gpu:l4:1 -t 20", kUntilFinished);
  wait_for_state(job, "RUNNING");
  const auto node = job_field(job, "NodeList");
  wait_for_output(file, address_of(node) + ' ' + node + ' ');
  EXPECT_EQ(sh("scapacity hosts"), address_of(node) + ' ' + node);
  finish(job);
  wait_until("the name has gone", [&] { return sh(file).empty(); });
}

}  // namespace
}  // namespace capacity::e2e
