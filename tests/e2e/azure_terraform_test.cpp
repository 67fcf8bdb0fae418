#include "tests/e2e/harness/sandbox.h"

namespace capacity::e2e {
namespace {

using ::testing::AllOf;
using ::testing::Each;
using ::testing::HasSubstr;
using ::testing::SizeIs;
using ::testing::StartsWith;

constexpr const char* kSmallPool = R"(
[pool.small]
cpus = 4
memory = "8G"
gpu = "t4"
gpus = 1
max_machines = 3
rate = 0.50

[pool.small.semi_static]
max_machines = 1
short_job = "10m"
idle = "3s"
)";

constexpr const char* kAzure = R"(
[cloud.azure]
kind = "azure"
subscription = "sub-1"
credentials = "/etc/slurm-capacity/azure.json"

[[pool.small.source]]
name = "vms"
cloud = "azure"
kind = "listed"
resource_group = "slurm"
vms = ["gpu-1", "gpu-2"]
price = 0.50

[[pool.small.source]]
name = "made"
cloud = "azure"
kind = "on-demand"
resource_group = "slurm"
location = "eastus"
size = "Standard_NC4as_T4_v3"
image = "/subscriptions/sub-1/resourceGroups/slurm/providers/Microsoft.Compute/images/node"
subnet = "/subscriptions/sub-1/resourceGroups/slurm/providers/Microsoft.Network/virtualNetworks/v/subnets/s"
price = 0.50
)";

constexpr const char* kTerraform = R"(
[cloud.castle]
kind = "terraform"
workspace = "ws-1"
credentials = "/etc/slurm-capacity/tfe-token"

[[pool.small.source]]
name = "nodes"
cloud = "castle"
kind = "listed"
instances = ["node1", "node2", "node3"]
price = 0.50
)";

class Elastic : public SandboxTest {
 protected:
  void up_with(const char* cloud) {
    up({.config = std::string("install_id = \"5a4db0c5\"\n") + kSmallPool + cloud});
  }

  void expect_woken_and_released(const std::string& options, const std::string& source,
                                 std::size_t machines) {
    const auto job = submit("-p small --gres=gpu:1 " + options, kUntilFinished);
    wait_for_state(job, "RUNNING");
    EXPECT_THAT(lines_of(billable()), AllOf(SizeIs(machines), Each(StartsWith(source + " "))));
    finish(job);
    wait_for_state(job, "COMPLETED");
    wait_until_nothing_left();
  }

  void expect_never_shown(const std::string& secret) {
    const auto shown =
        "{ scapacity log; scapacity status; scapacity check; cat " + dir() + "/log/*.log; }";
    EXPECT_EQ(attempt(shown + " 2>&1 | grep -E " + shell_quoted(secret)).output, "");
  }
};

TEST_F(Elastic, AzureStartsAndDeallocatesListedVmsAndCreatesAndDeletesOthers) {
  up_with(kAzure);
  expect_woken_and_released("-t 5", "vms", 1);
  expect_woken_and_released("-t 60 -N2", "vms", 2);
  expect_woken_and_released("-t 60 -N3", "made", 3);
  EXPECT_THAT(sh("scapacity log"), AllOf(HasSubstr("started gpu-1"), HasSubstr("deallocated gpu-1"),
                                         HasSubstr("created slurm-"), HasSubstr("deleted slurm-")));
  expect_never_shown("secret~|eyJ[0-9a-f]{8}");
}

TEST_F(Elastic, TerraformMakesAndRemovesInstancesAndAFailedApplyIsTheJobsReason) {
  up_with(kTerraform);
  expect_woken_and_released("-t 5", "nodes", 1);
  expect_woken_and_released("-t 60 -N2", "nodes", 2);
  EXPECT_EQ(sandbox("control variable"), "[]");

  sandbox("stock nodes 0");
  const auto job = submit("-p small --gres=gpu:1 -t 60");
  wait_for_output("scapacity why " + job, "unexpected state");
  expect_never_shown("atlasv1");
}

}  // namespace
}  // namespace capacity::e2e
