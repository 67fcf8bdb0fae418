#include <benchmark/benchmark.h>
#include <slurm/slurm.h>
#include <unistd.h>

#include "tests/bench/loading.h"

namespace capacity::bench {
namespace {

// Held jobs into the slurmctld of $SLURM_CONF, with no sbatch process to hide the plugin's share.
void submissions(benchmark::State& run, const char* partition, const char* gres) {
  void* slurm = load("BENCH_SLURM_LIBRARY", RTLD_GLOBAL);
  symbol<void(const char*)>(slurm, "slurm_init")(nullptr);
  job_desc_msg_t job;
  symbol<void(job_desc_msg_t*)>(slurm, "slurm_init_job_desc_msg")(&job);
  char* environment[] = {const_cast<char*>("PATH=/bin")};
  job.environment = environment;
  job.env_size = 1;
  job.script = const_cast<char*>("#!/bin/sh\n");
  job.work_dir = const_cast<char*>("/tmp");
  job.partition = const_cast<char*>(partition);
  job.tres_per_node = const_cast<char*>(gres);
  job.user_id = getuid();
  job.group_id = getgid();
  job.time_limit = 90;
  job.priority = 0;
  auto* submit =
      symbol<int(job_desc_msg_t*, submit_response_msg_t**)>(slurm, "slurm_submit_batch_job");
  auto* release =
      symbol<void(submit_response_msg_t*)>(slurm, "slurm_free_submit_response_response_msg");
  while (run.KeepRunning()) {
    submit_response_msg_t* reply = nullptr;
    if (submit(&job, &reply) != 0) return run.SkipWithError("slurmctld refused the job");
    release(reply);
  }
  run.SetItemsProcessed(run.iterations());
}
BENCHMARK_CAPTURE(submissions, timed, "a100-excl", "gres:gpu:a100:8")
    ->Iterations(150)
    ->UseRealTime();
// This one only fills a queue, for the benchmark of what our reads cost slurmctld.
BENCHMARK_CAPTURE(submissions, filling, "site", nullptr)->Iterations(20'000);

}  // namespace
}  // namespace capacity::bench
