#include "base/json.h"
#include "capacity/text.h"
#include "tests/e2e/harness/sandbox.h"

namespace capacity::e2e {
namespace {

using ::testing::AllOf;
using ::testing::HasSubstr;
using ::testing::IsEmpty;
using ::testing::UnorderedElementsAreArray;

constexpr const char* kFiveClouds = R"(install_id = "5a4db0c5"

[cloud.google]
kind = "gce"
project = "sandbox"
credentials = "/etc/slurm-capacity/gce-key.json"

[cloud.aws]
kind = "ec2"
region = "us-east-1"
credentials = "/etc/slurm-capacity/aws-credentials"

[cloud.azure]
kind = "azure"
subscription = "sub-1"
credentials = "/etc/slurm-capacity/azure.json"

[cloud.campus]
kind = "openstack"
credentials = "/etc/slurm-capacity/clouds.yaml"

[cloud.castle]
kind = "terraform"
workspace = "ws-1"
credentials = "/etc/slurm-capacity/tfe-token"

[pool.small]
cpus = 4
memory = "8G"
gpu = "t4"
gpus = 1
max_machines = 5
rate = 0.50

[[pool.small.source]]
name = "on-google"
cloud = "google"
kind = "on-demand"
zones = ["us-central1-a"]
template = "slurm-t4"
price = 12

[[pool.small.source]]
name = "on-aws"
cloud = "aws"
kind = "job-reservation"
zones = ["us-east-1a"]
template = "slurm-t4"
instance_type = "g4dn.xlarge"
price = 12

[[pool.small.source]]
name = "team"
cloud = "aws"
kind = "reservation"
zones = ["us-east-1a"]
template = "slurm-t4"
instance_type = "g4dn.xlarge"
reservation = "cr-0123456789abcdef0"
price = 12

[[pool.small.source]]
name = "on-azure"
cloud = "azure"
kind = "on-demand"
resource_group = "Slurm"
location = "eastus"
size = "Standard_NC4as_T4_v3"
image = "/subscriptions/sub-1/resourceGroups/Slurm/providers/Microsoft.Compute/images/node"
subnet = "/subscriptions/sub-1/resourceGroups/Slurm/providers/Microsoft.Network/virtualNetworks/v/subnets/s"
price = 12

[[pool.small.source]]
name = "on-campus"
cloud = "campus"
kind = "on-demand"
flavor = "g1"
image = "3f1c0c1e-8f0b-4f6e-9d55-0a1b2c3d4e5f"
price = 12

[[pool.small.source]]
name = "on-castle"
cloud = "castle"
kind = "listed"
instances = ["node1"]
price = 12
)";

class Invoices : public SandboxTest {
 protected:
  static constexpr std::array kClouds{"google", "aws", "azure", "campus", "castle"};

  Json reconciled() const {
    for (const char* cloud : kClouds)
      sandbox(fmt::format("control invoice --cloud {0} | gzip >{0}.csv.gz", cloud));
    return Json::parse(sh("sbill reconcile --format json *.csv.gz 2>/dev/null"));
  }

  static std::vector<std::string> findings_in(const Json& result) {
    std::vector<std::string> lines;
    for (const auto& source : result.at("sources")) {
      for (const auto& item : source.at("findings")) {
        lines.push_back(fmt::format("{} {} {}", source.at("source").get<std::string>(),
                                    item.at("cause").get<std::string>(),
                                    item.at("resource").get<std::string>()));
      }
    }
    return lines;
  }
};

TEST_F(Invoices, EachStandInsExportAgreesUntilADiscountAnHourAndADiskArePlanted) {
  up({.config = kFiveClouds});
  std::vector<std::string> jobs;
  jobs.reserve(kClouds.size());
  for (const char* cloud : kClouds)
    jobs.push_back(
        submit(fmt::format("-p small --gres=gpu:1 -t 10 --capacity=on-{}", cloud), "sleep 1"));
  for (const auto& job : jobs) wait_for_state(job, "COMPLETED");
  wait_until_nothing_billable();

  const auto clean = reconciled();
  EXPECT_THAT(findings_in(clean), IsEmpty()) << clean.dump(1);
  EXPECT_THAT(clean.at("warnings"), IsEmpty());
  ASSERT_EQ(clean.at("sources").size(), kClouds.size() + 1) << clean.dump(1);
  for (const auto& source : clean.at("sources")) {
    EXPECT_GT(source.at("booked"), 0) << source;
    EXPECT_GT(source.at("invoiced"), 0) << source;
  }
  for (const auto& invoice : clean.at("invoices"))
    EXPECT_GT(invoice.at("other_peoples").at("rows"), 0) << invoice;

  std::vector<std::string> planted;
  for (const std::string cloud : kClouds) {
    const auto control = [&](const char* word, const char* value) {
      return sandbox(fmt::format("control {} on-{} {} --cloud {}", word, cloud, value, cloud));
    };
    control("discount", "25");
    const auto machine = control("bill-longer", "1h");
    planted.push_back(fmt::format("on-{} discounts {}", cloud, machine));
    planted.push_back(fmt::format("on-{} time {}", cloud, machine));
    if (cloud == "campus" || cloud == "castle") continue;
    planted.push_back(fmt::format("on-{} leaks {}", cloud, lower(control("leak-disk", "3d"))));
  }
  const auto spoiled = reconciled();
  EXPECT_THAT(findings_in(spoiled), UnorderedElementsAreArray(planted)) << spoiled.dump(1);
  for (const auto& source : spoiled.at("sources")) {
    if (source.at("source") == "team") continue;
    EXPECT_EQ(source.at("config_line"), "price = 9.00") << source;
    EXPECT_NEAR(source.at("causes").at("time").get<double>(), 12, 0.5) << source;
  }
  EXPECT_THAT(sh("sbill reconcile - <aws.csv.gz 2>&1"),
              AllOf(HasSubstr("1 leak in aws"), HasSubstr("Not compared: google")));

  if (geteuid() == 0) {
    const auto as_user = attempt("sbill reconcile aws.csv.gz", kUser1);
    EXPECT_EQ(as_user.status, 1);
    EXPECT_THAT(as_user.errors, HasSubstr("only Slurm's admins"));
  }
  sandbox("broker stop");
  const auto no_books = attempt("sbill reconcile aws.csv.gz");
  EXPECT_EQ(no_books.status, 1);
  EXPECT_THAT(no_books.errors, HasSubstr("cannot get the broker's books"));
  EXPECT_EQ(attempt("sbill reconcile --no-broker aws.csv.gz").status, 0);
  EXPECT_EQ(attempt("sbill reconcile --format html aws.csv.gz").status, 2);
}

}  // namespace
}  // namespace capacity::e2e
