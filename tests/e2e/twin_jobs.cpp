#include "tests/e2e/twin_jobs.h"

#include <fmt/core.h>
#include <cmath>

namespace capacity::e2e {
namespace {

std::string pool_text(const std::string& name, const std::string& shape, bool shares, int threads) {
  return fmt::format(
      R"(
[pool.{0}]
{1}
keep_after_failure = 0
threads_per_core = {3}
{2}
[[pool.{0}.source]]
name = "{0}-now"
cloud = "google"
kind = "on-demand"
zones = ["us-central1-a"]
template = "slurm-{0}"
price = 1
)",
      name, shape,
      shares ? fmt::format("semi_static = {{ max_machines = 2, short_job = '30m', idle = '5s' }}\n"
                           "user_exclusive = {{ max_machines = 1, idle = '1s' }}")
             : "",
      threads);
}

class Generator {
 public:
  explicit Generator(std::mt19937& random) : random_(random) {}

  TwinJob generate() {
    pool_ = one_of({"a100", "a100", "a100", "a100", "l4", "h100", "cpu"});
    const bool gpus = pool_ != "cpu" && chance(92);
    typed_ = gpus && chance(50);
    if (gpus) add_gpus();
    add_tasks();
    add_cpus(gpus);
    add_memory(gpus);
    add_layout();
    add_time();
    add_route(gpus);
    return job_;
  }

 private:
  bool chance(unsigned percent) { return random_() % 100 < percent; }
  std::string one_of(std::initializer_list<const char*> words) {
    return *(words.begin() + random_() % words.size());
  }
  void add(const std::string& option, std::initializer_list<const char*> values = {""}) {
    job_.options += ' ' + option + one_of(values);
  }

  void add_gpus() {
    const auto type = typed_ ? pool_ + ':' : "";
    const auto way = random_() % 100;
    if (way < 45 && pool_ == "l4" && chance(80)) {
      add("--gres=gpu:" + type, {"1"});
    } else if (way < 45) {
      add((way < 33 ? "--gres=gpu:" : "--gpus-per-node=") + type,
          {"1", "1", "1", "2", "3", "4", "8"});
      if (chance(6)) add("--gpus=" + type, {"2", "4", "8", "16"});
    } else if (way < 72) {
      add("--gpus=" + type, {"1", "2", "2", "3", "4", "8", "9", "12", "16", "20"});
    } else if (way < 90) {
      add("--gpus-per-task=" + type, {"1", "1", "1", "2", "3", "4"});
      add("--ntasks=", {"1", "2", "3", "4", "5", "8", "12"});
      return;
    } else {
      add("--gpus-per-socket=" + type, {"1", "2", "4"});
      add("--sockets-per-node=", {"1", "2"});
      return;
    }
    if (chance(8)) add("--ntasks-per-gpu=", {"1", "2", "4", "16"});
  }

  void add_tasks() {
    if (chance(30)) add("--nodes=", {"1", "1", "1", "2", "2", "3", "1-2", "1-3", "2-4", "1-9"});
    if (job_.has("--ntasks-per-gpu")) return;
    if (!job_.has("--ntasks=") && chance(45)) {
      add("--ntasks=", {"1", "1", "2", "2", "3", "4", "8", "8", "13", "16", "32", "100"});
    }
    if (chance(18)) add("--ntasks-per-node=", {"1", "2", "3", "4", "8", "16"});
    if (chance(7)) add("--ntasks-per-socket=", {"1", "2", "4", "12"});
    if (chance(3)) add("--ntasks-per-core=", {"1", "2"});
    if (chance(3)) add("--overcommit");
  }

  void add_cpus(bool gpus) {
    if (chance(35)) {
      add("--cpus-per-task=", {"1", "2", "2", "4", "4", "6", "8", "12", "1", "24", "50"});
    } else if (gpus && chance(20)) {
      add("--cpus-per-gpu=", {"1", "2", "4", "8", "12", "16", "48"});
    }
    if (chance(4)) add("--mincpus=", {"2", "8", "20", "100"});
  }

  void add_memory(bool gpus) {
    const auto way = random_() % 100;
    if (way < 20) {
      add("--mem=", {"100M", "4G", "4G", "16G", "16G", "32G", "200G", "640G", "1T", "0"});
    } else if (way < 40) {
      add("--mem-per-cpu=", {"100M", "1G", "2G", "4G", "8G", "16G", "100G"});
    } else if (way < 52 && gpus) {
      add("--mem-per-gpu=", {"1G", "10G", "40G", "100G", "300G"});
    }
  }

  void add_layout() {
    if (!job_.has("--sockets-per-node") && chance(4)) add("--sockets-per-node=", {"1", "2", "3"});
    if (chance(4)) add("--cores-per-socket=", {"2", "8", "16", "64"});
    if (chance(3)) add("--threads-per-core=", {"1", "1", "2"});
    if (chance(5)) add("--spread-job");
    if (chance(job_.has("--nodes") ? 15 : 1)) add("--use-min-nodes");
    if (chance(8)) add("--exclusive", {"", "", "=user"});
    if (chance(3)) add("--distribution=", {"cyclic", "block", "block:block"});
  }

  void add_time() {
    if (chance(85)) add("--time=", {"10", "30", "120", "1-0"});
    if (chance(5)) add("--time-min=", {"5", "60"});
  }

  void add_route(bool gpus) {
    const auto way = random_() % 100;
    job_.partitions = {pool_};
    job_.route = "-p " + pool_;
    if (way < 45 && gpus) {
      job_.route = "";
      if (!typed_) job_.partitions = {"l4", "a100", "h100"};
    } else if (way < 55) {
      job_.route += "-excl";
    } else if (way < 63 && pool_ != "h100") {
      job_.route += ",h100";
      // Without a GPU option a job takes a pool that has no GPUs, if it names one.
      if (pool_ != "cpu") job_.partitions.emplace_back("h100");
    } else if (way < 73) {
      job_.route += ",site";
      job_.partitions.emplace_back("site");
    } else if (way < 80) {
      add("--nodelist=" + pool_ + "-excl-", {"1", "2", "[1-2]", "[1,3]"});
      if (chance(50)) job_.route = "";
    } else if (way < 85) {
      add("--exclude=" + pool_ + "-excl-", {"1", "[1-2]", "[2-3]"});
    } else if (way < 90 && pool_ == "h100") {
      add("--reservation=booked");
    }
  }

  std::mt19937& random_;
  TwinJob job_;
  std::string pool_;
  bool typed_ = false;
};

}  // namespace

std::string twin_config(int threads_per_core) {
  return R"(install_id = "5a4db0c5"
route_gpu_jobs = true

[slurm]
resume_timeout = "18h"

[cloud.google]
kind = "gce"
project = "sandbox"
credentials = "/etc/slurm-capacity/gce-key.json"
)" +
         pool_text(
             "a100",
             "cpus = 96\nmemory = '680G'\ngpu = 'a100'\ngpus = 8\nmax_machines = 4\nrate = 2.5",
             true, threads_per_core) +
         pool_text("l4",
                   "cpus = 8\nmemory = '30G'\ngpu = 'l4'\ngpus = 1\nmax_machines = 5\nrate = 0.8",
                   false, threads_per_core) +
         pool_text(
             "h100",
             "cpus = 192\nmemory = '1900G'\ngpu = 'h100'\ngpus = 8\nmax_machines = 6\nrate = 6",
             false, threads_per_core) +
         pool_text("cpu", "cpus = 16\nmemory = '64G'\nmax_machines = 4\nrate = 0.9", true,
                   threads_per_core);
}

std::int64_t number_after(const std::string& text, const std::string& label) {
  const auto at = text.find(label);
  if (at == std::string::npos) return 0;
  char* unit = nullptr;
  const auto number = std::strtod(text.c_str() + at + label.size(), &unit);
  return std::llround(number * (*unit == 'T' ? 1024 * 1024 : *unit == 'G' ? 1024 : 1));
}

std::int64_t TwinJob::count(const std::string& option) const {
  const auto at = options.find(option + '=');
  if (at == std::string::npos) return 0;
  const auto word = options.substr(at, options.find(' ', at) - at);
  return number_after(word.substr(word.find_last_of(":=") + 1), "");
}

TwinJob generate_job(std::mt19937& random) { return Generator(random).generate(); }

}  // namespace capacity::e2e
