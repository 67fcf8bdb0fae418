#include "tests/e2e/harness/sandbox.h"

namespace capacity::e2e {
namespace {

using ::testing::AllOf;
using ::testing::Each;
using ::testing::HasSubstr;
using ::testing::IsEmpty;
using ::testing::Not;
using ::testing::StartsWith;

// Beside the default's GCE and EC2.
constexpr const char* kOtherClouds = R"(
[cloud.azure]
kind = "azure"
subscription = "sub-1"
credentials = "/key"
[cloud.campus]
kind = "openstack"
credentials = "/key"
[cloud.castle]
kind = "terraform"
workspace = "ws-1"
credentials = "/key"

[pool.t4]
cpus = 4
memory = "28G"
gpu = "t4"
gpus = 1
max_machines = 8
rate = 0.50
source = [
  { name = "vms", cloud = "azure", kind = "listed", price = 1, resource_group = "g", vms = ["gpu-1"] },
  { name = "made", cloud = "azure", kind = "on-demand", price = 1, resource_group = "g", location = "eastus", size = "Standard_NC4as_T4_v3", image = "/subscriptions/sub-1/resourceGroups/g/providers/Microsoft.Compute/images/node", subnet = "/subscriptions/sub-1/resourceGroups/g/providers/Microsoft.Network/virtualNetworks/v/subnets/s" },
  { name = "shelf", cloud = "campus", kind = "listed", price = 1, release = "shelve", servers = ["11111111-aaaa-4bbb-8ccc-dddddddddddd"] },
  { name = "nova", cloud = "campus", kind = "on-demand", price = 1, flavor = "g1", image = "11111111-aaaa-4bbb-8ccc-dddddddddddd" },
  { name = "nodes", cloud = "castle", kind = "listed", price = 1, instances = ["node1", "node2"] },
]
)";

using Teardown = SandboxTest;

TEST_F(Teardown, EmptiesEveryCloudWithNeitherBrokerNorLedgerAndSparesRunningJobs) {
  up({.config = default_config() + kOtherClouds});
  sandbox("stock flex 0");
  const auto queued = submit("--dws --gres=gpu:a100:8 -t 90");
  std::vector<std::string> ending{
      submit("--dws --gres=gpu:l4:1 -t 20", kUntilFinished),
      submit("--capacity=per-job --gres=gpu:h100:8 -t 20", kUntilFinished)};
  for (const std::string source : {"vms", "made", "shelf", "nova", "nodes"}) {
    ending.push_back(submit("--gres=gpu:t4:1 -t 20 --capacity=" + source, kUntilFinished));
  }
  // Terraform's one variable holds this machine and one that is to go.
  const auto running = submit("--gres=gpu:t4:1 -t 20 --capacity=nodes", kUntilFinished);
  wait_until_queued(queued);
  wait_for_state(running, "RUNNING");
  for (const auto& job : ending) wait_for_state(job, "RUNNING");
  sandbox("broker kill");
  sh("rm " + dir() + "/state/broker/*");
  for (const auto& job : ending) finish(job);
  for (const auto& job : ending) wait_for_state(job, "COMPLETED");

  const auto held = billable();
  const auto listed = sh("scapacity teardown --dry-run");
  for (const std::string source :
       {"flex", "l4-flex", "per-job", "vms", "made", "shelf", "nova", "nodes"}) {
    EXPECT_THAT('\n' + listed, HasSubstr('\n' + source + ": would remove order"));
  }
  EXPECT_THAT(listed, HasSubstr("nodes: would spare"));
  EXPECT_EQ(billable(), held);

  const auto first = attempt("scapacity teardown");
  EXPECT_EQ(first.status, 1);
  EXPECT_THAT(first.errors, HasSubstr("spared 1 order;"));
  EXPECT_THAT(lines_of(billable()), AllOf(::testing::SizeIs(1), Each(StartsWith("nodes "))));
  EXPECT_EQ(job_field(running, "State"), "RUNNING");

  // What Slurm cannot vouch for stays.
  sh(R"(sed "/^\[slurm\]/a scontrol = '/nonexistent/scontrol'" $CAPACITY_CONF >blind.toml)");
  EXPECT_THAT(attempt("scapacity --config blind.toml teardown").output,
              HasSubstr("Slurm cannot say"));
  EXPECT_THAT(billable(), Not(IsEmpty()));

  EXPECT_THAT(sh("scapacity teardown --force"), HasSubstr("Nothing of ours is left"));
  EXPECT_THAT(sandbox("resources"), IsEmpty());
}

TEST_F(Teardown, PausesARunningBrokerSoThatNothingIsOrderedAgain) {
  up({.config = replaced(default_config(), "short_job", "min_machines = 1\nshort_job")});
  sandbox("stock l4-flex 0");
  const auto queued = submit("--dws --gres=gpu:l4:1 -t 10");
  wait_until_queued(queued);
  wait_for_output("sinfo -h -p a100-semi -o %T", "idle\n");

  EXPECT_THAT(sh("scapacity teardown"), HasSubstr("Paused the broker"));
  wait_for_output("scapacity why " + queued, "paused at");
  wait_for_output("scapacity status --json | jq -c .orders", "[]");
  EXPECT_THAT(sandbox("resources"), IsEmpty());

  sandbox("stock l4-flex 1");
  sh("scapacity resume");
  wait_for_state(queued, "COMPLETED");
}

using Init = SandboxTest;

TEST_F(Init, TakesEachCloudsShapeAndWritesAConfigThatWorks) {
  up({.config = default_config() + kOtherClouds, .flags = "--no-broker"});
  // The keys of one of the sandbox's clouds, which lead to its stand-in.
  const auto init = [&](const std::string& cloud, const std::string& arguments) {
    return attempt(fmt::format(
        R"sh(scapacity init {} --price 16 -o {}.toml $(sed -n '/^\[cloud.{}\]/,/^\[/s/^\([a-z_]*\) = "\(.*\)"/\1=\2/p' $CAPACITY_CONF | grep -v '^kind=\|^poll='))sh",
        arguments, cloud, cloud));
  };
  EXPECT_THAT(init("google", "gce a9-nonesuch --zone us-central1-a template=t").errors,
              HasSubstr("us-central1-a has no such machine type"));
  // The broker's own role does not reach the subscription's list of sizes.
  EXPECT_THAT(
      init("azure",
           "azure Standard_NC4as_T4_v3 --kind listed --zone eastus resource_group=g vms=gpu-1")
          .errors,
      AllOf(HasSubstr("Microsoft.Compute/skus/read"), HasSubstr("give --cpus and --memory")));
  const struct {
    const char* cloud;
    const char* arguments;
    const char* shape;
  } cases[] = {
      {"google", "gce a2-highgpu-8g --zone us-central1-a template=slurm-a100 --sockets 2",
       "[pool.a100]\ncpus = 96\nsockets = 2\nthreads_per_core = 2\nmemory = \"680G\"\ngpu = "
       "\"a100\"\ngpus = 8\n"},
      {"aws", "ec2 p5.48xlarge --zone us-east-1a template=slurm-h100",
       "[pool.h100]\ncpus = 192\nsockets = 2\nthreads_per_core = 2\nmemory = \"1900G\"\ngpu = "
       "\"h100\"\ngpus = 8\n"},
      {"campus", "openstack g1 --gpus 1 --gpu T4 image=11111111-aaaa-4bbb-8ccc-dddddddddddd",
       "tests\nmemory = \"28G\"\ngpu = \"t4\"\ngpus = 1\n"},
      {"castle",
       "terraform any --cpus 4 --sockets 1 --threads-per-core 1 --memory 7500M "
       "instances=node1,node2",
       "[pool.cpu]\ncpus = 4\nsockets = 1\nthreads_per_core = 1\nmemory = \"7500M\"\n#"},
  };
  for (const auto& c : cases) {
    SCOPED_TRACE(c.cloud);
    EXPECT_EQ(init(c.cloud, c.arguments).errors, "");
    EXPECT_THAT(contents(std::string(c.cloud) + ".toml"), HasSubstr(c.shape));
  }
  EXPECT_THAT(init("google", cases[0].arguments).errors, HasSubstr("exists already"));
  const std::string add = "scapacity init --add -o google.toml --price 1 --zone us-central1-a ";
  EXPECT_THAT(attempt(add + "gce a2-highgpu-8g template=t").errors,
              HasSubstr("name this one with --pool"));
  EXPECT_THAT(sh(add + "gce a2-highgpu-8g --pool more template=t"), HasSubstr("with pool more"));
  EXPECT_THAT(sh(add + "gce any --cpus 2 --memory 4G template=t project=other credentials=/key"),
              HasSubstr("policy gce-2"));

  sh("capacity-sandbox down " + dir() + " && rm -r " + dir());
  up({.config = contents("google.toml")});
  EXPECT_THAT(sh("srun -p a100 --dws --gres=gpu:a100:8 -t 60 echo ran 2>&1"),
              AllOf(HasSubstr("via a100-dws; at most $16.00"), HasSubstr("ran")));
}

}  // namespace
}  // namespace capacity::e2e
