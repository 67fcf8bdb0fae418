// The part of SlurmModel that deals with the site's own nodes.
#include <utility>

#include "capacity/text.h"
#include "replay/slurm_model.h"

namespace capacity::model {
namespace {

// Slurm's bf_interval and bf_max_job_test.
constexpr Seconds kBackfillRound = 30s;
constexpr std::size_t kBackfillDepth = 500;

int number_of(const std::string& node, const std::string& partition) {
  return std::stoi(node.substr(partition.size())) - 1;
}

}  // namespace

void SlurmModel::add_site_nodes(const std::string& partition, const SiteNodes& nodes) {
  site_[partition].add(nodes);
  replans_ = true;
}

bool SlurmModel::is_on_site(const Job& job) const {
  return job.state == Job::State::kRunning && site_.contains(job.partition);
}

void SlurmModel::take_site_nodes(const Job& job) {
  for (const auto& name : job.nodes) {
    site_.at(job.partition)
        .take(job.id, number_of(name, job.partition), fit_in(job.id, nullptr).each, job.end);
  }
}

void SlurmModel::give_back_site_nodes(const Job& job) {
  replans_ = true;
  for (const auto& name : job.nodes)
    site_.at(job.partition).give_back(job.id, number_of(name, job.partition));
}

void SlurmModel::begin_backfill() {
  if (!std::exchange(replans_, false)) return;
  for (auto& [name, partition] : site_) partition.forget_plans();
  expected_.clear();
}

std::optional<SlurmModel::SiteSlot> SlurmModel::find_site_slot(const Job& job, Time now) const {
  if (site_.empty() || job.heterogeneous || expected_.size() >= kBackfillDepth ||
      expected_.contains(job.id))
    return std::nullopt;
  std::optional<SiteSlot> first;
  for (const auto name : split(job.partition, ',')) {
    const auto partition = site_.find(name);
    if (partition == site_.end()) continue;
    const Fit fit = fit_in(job.id, nullptr);
    SiteAsk ask{fit.nodes, fit.each, submissions_.at(job.id).site_gpu, job.limit};
    auto slot = partition->second.find(ask, now);
    if (!slot.nodes.empty() && (!first || slot.start < first->slot.start))
      first = {partition->first, std::move(ask), std::move(slot)};
  }
  return first;
}

void SlurmModel::start_on_site(JobId id, const SiteSlot& found, Time now) {
  std::vector<std::string> names;
  names.reserve(found.slot.nodes.size());
  for (const int node : found.slot.nodes)
    names.push_back(found.partition + std::to_string(node + 1));
  resize(edit(id), fit_in(id, nullptr));
  allocate(id, found.partition, std::move(names), now);
  on_change(cluster.jobs.at(id), "RUNNING");
}

void SlurmModel::plan_on_site(const Job& job, const SiteSlot& found, Time now) {
  site_.at(found.partition).plan(found.ask, found.slot, now);
  expected_[job.id] = found.slot.start;
  has_news_ = has_news_ || (job.start != found.slot.start && !job.admin_comment.empty());
}

// Slurm shows what it expects only after a round of backfill. Nobody asks of a job with no tag.
void SlurmModel::show_expected_starts(Time now) {
  if (next_backfill(now - 1s) != now) return;
  has_news_ = false;
  for (const auto& [id, start] : expected_) {
    const Job& job = cluster.jobs.at(id);
    if (job.start != start && !job.admin_comment.empty()) edit(id).start = start;
  }
}

Time SlurmModel::next_backfill(Time now) const {
  return has_news_ ? now - now.time_since_epoch() % kBackfillRound + kBackfillRound : Time::max();
}

}  // namespace capacity::model
