#include "replay/history.h"

#include <algorithm>
#include <array>
#include <map>
#include <sstream>

#include "capacity/cloud_names.h"
#include "capacity/text.h"
#include "pricing/sacct_values.h"
#include "replay/trace.h"

namespace capacity::model {
namespace {

constexpr std::array<Seconds, 5> kUsualLimits{1h, 4h, kDay, 6 * kDay, 30 * kDay};

PastJob past_job(const billing::SacctRow& run, const billing::Names& names) {
  PastJob job{.label = billing::format_job(run.job),
              .user = names[run.user],
              .account = names[run.account],
              .submit = run.submit == Time{} ? run.held.from : run.submit,
              .runs_for = run.held.length(),
              .limit = run.limit,
              .cpus = run.cpus,
              .memory_mb = run.memory_mb,
              .nodes = run.node_count,
              .failed = run.state == billing::RowState::kJobError,
              .partition = names[run.partition]};
  if (run.submit != Time{} && !run.continues()) job.waited = run.held.from - run.submit;
  for (const auto& gres : billing::list_gres(names[run.gres])) {
    // No pool divides a GPU, so a share of one takes it all.
    job.gpus += gres.kind == billing::Gres::Kind::kGpu ? gres.count : 1;
    if (job.gpu.empty()) job.gpu = gres.type;
  }
  // Slurm gave it whole nodes, and what it holds says nothing of what it needs.
  if (run.requested_gpus > 0 && run.requested_gpus < job.gpus) {
    job.gpus = run.requested_gpus;
    job.cpus = job.memory_mb = 0;
  }
  return job;
}

// sacct shows the wait of a job that the broker sent elsewhere as a run of its own.
bool was_moved(const billing::SacctRow& run, const billing::SacctRow& next,
               const billing::Names& names) {
  return run.state == billing::RowState::kEnded && names[run.partition] != names[next.partition] &&
         may_name_cloud_nodes(std::string(names[run.partition]) + "-");
}

void add_job(History& history, PastJob job) {
  if (job.gpus == 0) {
    ++history.without_gpus;
  } else {
    history.jobs.push_back(std::move(job));
  }
}

}  // namespace

Result<History> read_history(std::vector<InputFile> files, billing::SacctOptions options,
                             billing::Problems& problems) {
  options.needs.dates = "a replay";
  options.from_eligible = true;
  History history;
  billing::Names names;
  std::map<billing::JobRef, std::vector<billing::SacctRow>> rows;
  std::size_t jobs = 0;
  const auto keep_row = [&](const billing::SacctRow& run) {
    if (!run.step && ++jobs <= kMostPastJobs) rows[run.job].push_back(run);
  };
  for (auto& file : files) {
    if (is_trace(file.text)) {
      auto trace = read_trace(file);
      if (!trace) return tl::unexpected(trace.error());
      history.start = kTraceStart;
      jobs += trace->size();
      for (auto& job : *trace) add_job(history, std::move(job));
    } else {
      std::istringstream input(std::move(file.text));
      const auto read = billing::read_sacct(input, file.name, options, {names, problems, keep_row});
      if (!read) {
        return fail("{}. A trace needs a header with submit_s and duration_s", read.error());
      }
    }
    if (jobs > kMostPastJobs) {
      return fail("{} takes the history past the limit of {} jobs; replay a shorter period",
                  file.name, kMostPastJobs);
    }
  }
  for (auto& [id, runs] : rows) {
    billing::merge_copies(runs, names, problems);
    for (auto run = runs.begin(); run != runs.end(); ++run) {
      if (const auto next = std::next(run); next != runs.end() && was_moved(*run, *next, names)) {
        next->submit = run->submit;
      } else if (run->started && run->dated) {
        add_job(history, past_job(*run, names));
      } else {
        ++history.never_started;
      }
    }
  }
  std::ranges::stable_sort(history.jobs, {}, &PastJob::submit);
  return history;
}

Seconds time_limit_of(const PastJob& job) {
  // Slurm lets a job run on for a moment past its limit.
  if (job.limit > 0s) {
    return std::max<Seconds>(job.limit, std::chrono::ceil<std::chrono::minutes>(job.runs_for));
  }
  const auto* usual = std::ranges::lower_bound(kUsualLimits, job.runs_for);
  return usual != kUsualLimits.end() ? *usual : std::chrono::ceil<std::chrono::days>(job.runs_for);
}

std::string usual_time_limits() {
  std::vector<std::string> limits;
  limits.reserve(kUsualLimits.size());
  for (const auto limit : kUsualLimits) limits.push_back(format_duration(limit));
  return join(limits, ", ");
}

}  // namespace capacity::model
