#include <algorithm>

#include "providers/kinds.h"
#include "sandbox/cluster/setup.h"

namespace capacity::sandbox {
namespace {

constexpr std::string_view kGooglePools = R"(install_id = "5a4db0c5"
route_gpu_jobs = true

[cloud.google]
kind = "gce"
project = "sandbox"
credentials = "/etc/slurm-capacity/gce-key.json"

[pool.a100]
cpus = 96
memory = "680G"
gpu = "a100"
gpus = 8
max_machines = 16
rate = 2.50

[pool.a100.semi_static]
max_machines = 4
short_job = "30m"
lease = "7d"
sources = ["flex"]

[pool.a100.user_exclusive]
max_machines = 4
short_job = "30m"
lease = "7d"
sources = ["flex"]

[[pool.a100.source]]
name = "flex"
cloud = "google"
kind = "dws"
zones = ["us-central1-a"]
template = "slurm-a100"
price = 16.00
wait = "30m"

[[pool.a100.source]]
name = "gce-on-demand"
cloud = "google"
kind = "on-demand"
zones = ["us-central1-a"]
template = "slurm-a100"
price = 29.00

[pool.l4]
cpus = 8
memory = "30G"
gpu = "l4"
gpus = 1
max_machines = 8
rate = 0.80
keep_after_failure = 0

[[pool.l4.source]]
name = "l4-flex"
cloud = "google"
kind = "dws"
zones = ["us-central1-a"]
template = "slurm-l4"
price = 0.60
)";

constexpr std::string_view kAwsPools = R"(
[cloud.aws]
kind = "ec2"
region = "us-east-1"
credentials = "/etc/slurm-capacity/aws-credentials"

[pool.h100]
cpus = 192
memory = "1900G"
gpu = "h100"
gpus = 8
max_machines = 8
rate = 6.00

[[pool.h100.source]]
name = "team"
cloud = "aws"
kind = "reservation"
zones = ["us-east-1a"]
template = "slurm-h100"
instance_type = "p5.48xlarge"
reservation = "cr-0123456789abcdef0"
price = 40.00

[[pool.h100.source]]
name = "per-job"
cloud = "aws"
kind = "job-reservation"
zones = ["us-east-1a"]
template = "slurm-h100"
instance_type = "p5.48xlarge"
price = 55.00

[[pool.h100.source]]
name = "ec2-on-demand"
cloud = "aws"
kind = "on-demand"
zones = ["us-east-1a"]
template = "slurm-h100"
instance_type = "p5.48xlarge"
price = 55.00
)";

constexpr std::string_view kSitePools = R"(
[pool.solver]
nodes = ["solver-1"]
class = "mpi"
cpus = 48
share = true
)";

}  // namespace

std::string default_config() {
  std::string text(kGooglePools);
  if (std::ranges::count(cloud_kinds(), "ec2", &CloudKind::name) > 0) text += kAwsPools;
  return text += kSitePools;
}

}  // namespace capacity::sandbox
