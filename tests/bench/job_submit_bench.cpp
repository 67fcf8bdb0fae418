#include <benchmark/benchmark.h>
#include <slurm/slurm.h>
#include <unistd.h>
#include <filesystem>
#include <fstream>

#include "system/files.h"
#include "tests/bench/loading.h"

// What Slurm's Lua plugin reads of slurmctld. They stay empty, which is its best case.
extern "C" {
void* job_list;
void* part_list;
void* resv_list;
time_t last_job_update;
time_t last_resv_update;
}

namespace capacity::bench {
namespace {

constexpr int kPools = 50;

struct Request {
  const char* gres;
  std::uint32_t nodes;
  std::uint32_t minutes;
  const char* comment;
};
// The last names no type, so all 50 pools bid for it.
constexpr Request kRequests[] = {{"gres:gpu:type3:8", 2, 720, "capacity: --dws"},
                                 {"gres:gpu:type7:1", 1, 30, nullptr},
                                 {"gres:gpu:type9:8", 1, 1440, nullptr},
                                 {"gres:gpu:4", 1, 240, nullptr}};

// The same 50 pools for both plugins: ten types of GPU, in five shapes each.
void write_site(const std::filesystem::path& folder) {
  std::string toml =
      "install_id = 'bench'\nroute_gpu_jobs = true\n[cloud.g]\nkind = 'gce'\nproject = "
      "'p'\ncredentials = '/none'\n";
  std::string lua = "local pools = {\n";
  for (int i = 0; i < kPools; ++i) {
    const int gpus = 1 << (i % 5);
    const double rate = 1 + 0.25 * i;
    toml += fmt::format(
        "[pool.p{0}]\ncpus = 96\nmemory = '680G'\ngpu = 'type{1}'\ngpus = {2}\nmax_machines = "
        "16\nrate = {3}\n"
        "semi_static = {{ max_machines = 4, sources = ['flex{0}'] }}\n",
        i, i / 5, gpus, rate);
    for (const auto& [name, kind] : {std::pair("flex", "dws"), std::pair("plain", "on-demand")}) {
      toml += fmt::format(
          "[[pool.p{0}.source]]\nname = '{1}{0}'\nkind = '{2}'\ncloud = 'g'\nzones = "
          "['us-central1-a']\ntemplate = 't'\nprice = 1\n",
          i, name, kind);
    }
    lua += fmt::format(
        "{{ name = 'p{0}', cpus = 96, gpu = 'type{1}', gpus = {2}, max_machines = 16, rate = {3}, "
        "short_job = 120, warm_sources = {{ 'flex{0}' }}, sources = {{"
        "{{ name = 'flex{0}', kind = 'dws', longest = 10080 }}, {{ name = 'plain{0}', kind = "
        "'on-demand', longest = 172800 }} }} }},\n",
        i, i / 5, gpus, rate);
  }
  lua += "}\n" + read_file(std::getenv("BENCH_LUA_SCRIPT")).value();
  std::ofstream(folder / "capacity.toml") << toml;
  std::ofstream(folder / "job_submit.lua") << lua;
  std::ofstream(folder / "slurm.conf") << "ClusterName=bench\nSlurmctldHost=localhost\n";
}

// Both plugins, loaded and called as slurmctld does.
class Controller {
 public:
  Controller() {
    std::filesystem::create_directory(folder_);
    write_site(folder_);
    setenv("SLURM_CONF", (folder_ / "slurm.conf").c_str(), 1);
    unsetenv("CAPACITY_CONF");
    for (auto** list : {&job_list, &part_list, &resv_list})
      *list = symbol<void*(void*)>(slurm_, "list_create")(nullptr);
    for (auto* plugin : plugins_) symbol<int()>(plugin, "init")();
  }
  ~Controller() {
    for (auto* plugin : plugins_) symbol<void()>(plugin, "fini")();
    std::filesystem::remove_all(folder_);
  }
  Controller(const Controller&) = delete;
  Controller& operator=(const Controller&) = delete;

  // `seen` gets the partition, the tag and the quote.
  void submit(bool lua, const Request& request, std::string* seen = nullptr) const {
    job_desc_msg_t job;
    blank_(&job);
    job.tres_per_node = const_cast<char*>(request.gres);
    job.comment = const_cast<char*>(request.comment);
    job.min_nodes = job.max_nodes = request.nodes;
    job.time_limit = request.minutes;
    char* message = nullptr;
    submit_[lua ? 1 : 0](&job, 1000, &message);
    for (auto** text : {&job.partition, &job.admin_comment, &message}) {
      if (seen != nullptr) *seen += fmt::format("{}|", *text == nullptr ? "" : *text);
      free_(text);
    }
    if (job.spank_job_env != nullptr) free_(&job.spank_job_env[0]);
    free_(&job.spank_job_env);
  }

 private:
  using Submit = int(job_desc_msg_t*, std::uint32_t, char**);
  std::filesystem::path folder_ = fmt::format("/tmp/capacity-bench-{}", getpid());
  void* slurm_ = load("BENCH_SLURM_LIBRARY", RTLD_GLOBAL);
  void* plugins_[2] = {load("BENCH_OUR_PLUGIN", 0), load("BENCH_LUA_PLUGIN", 0)};
  Submit* submit_[2] = {symbol<Submit>(plugins_[0], "job_submit"),
                        symbol<Submit>(plugins_[1], "job_submit")};
  void (*blank_)(job_desc_msg_t*) = symbol<void(job_desc_msg_t*)>(slurm_,
                                                                  "slurm_init_job_desc_msg");
  void (*free_)(void*) = symbol<void(void*)>(slurm_, "slurm_xfree");
};

void job_submit(benchmark::State& run, bool lua) {
  static const Controller controller;
  for (const auto& request : kRequests) {
    std::string ours;
    std::string theirs;
    controller.submit(false, request, &ours);
    controller.submit(true, request, &theirs);
    if (ours != theirs || ours.starts_with('|'))
      run.SkipWithError(fmt::format("{} is not {}", ours, theirs).c_str());
  }
  for (std::size_t i = 0; run.KeepRunning(); ++i)
    controller.submit(lua, kRequests[i % std::size(kRequests)]);
}
BENCHMARK_CAPTURE(job_submit, ours, false)->Unit(benchmark::kMicrosecond);
BENCHMARK_CAPTURE(job_submit, lua, true)->Unit(benchmark::kMicrosecond);

}  // namespace
}  // namespace capacity::bench
