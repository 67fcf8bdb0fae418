#include "sbill/rows.h"

#include <map>
#include <utility>

#include "capacity/pool.h"
#include "sbill/input.h"
#include "sbill/kept_rows.h"

namespace capacity::billing {
namespace {

// Rows that name no cluster belong to the only one that is named, if there is just one.
bool has_several_clusters(const std::vector<SacctRow>& runs) {
  Name first;
  return std::ranges::any_of(runs, [&](const SacctRow& run) {
    if (first == Name{}) first = run.cluster;
    return run.cluster != first && run.cluster != Name{};
  });
}

}  // namespace

Result<> Rows::read(const Needs& needs) {
  const RowSink sink = [&](const SacctRow& run) { add(run); };
  if (!site_.options.inputs.empty()) return read_files(site_, needs, sink);
  progress_.say("asking sacct");
  if (!request_.job) {
    // How a run ended, and how long it was suspended, can be in a row outside the period.
    return ask_sacct(site_, period_, sink).and_then([&] {
      return ask_sacct(site_, std::exchange(resized_at_edge_, {}), sink);
    });
  }
  auto read = ask_sacct(site_, std::set{*request_.job}, sink);
  // Which of a user's jobs pays for locking a node depends on the others.
  return read && !locking_.empty() ? ask_sacct(site_, locking_, sink) : read;
}

void Rows::add(const SacctRow& run) {
  progress_.count("read", ++count_);
  const bool wanted = !request_.job || request_.job->covers(run.job);
  if (!wanted && run.nodes == Name{}) return;
  store_.add(run);
  if (!wanted || run.step || !run.started) return;
  any_gpu_ = any_gpu_ || run.gres != Name{};
  span_ = span_.with(run.held);
  if ((run.resized && run.held.to >= period_.to) ||
      (run.continues() && run.submit <= period_.from)) {
    resized_at_edge_.insert(run.job);
  }
  if (run.nodes == Name{}) return;
  if (!run.held.within(period_).empty()) in_clouds_ = in_clouds_.with(run.held);
  const auto partition = find_partition(site_.config, site_.names[run.partition]);
  if (partition && partition->mode == Mode::kUserExclusive) locking_ = locking_.with(run.held);
}

Interval Rows::ledger_span() const {
  if (!request_.period) return request_.job ? Interval{span_.from, site_.now + 1s} : span_;
  return period_.with(in_clouds_);
}

Result<> Rows::each_job(const Visit& raw, const Visit& merged) {
  std::int64_t done = 0;
  return store_.each_job([&](std::vector<SacctRow>& rows) {
    for (std::size_t i = 0; i < rows.size(); ++i) progress_.count("priced", ++done);
    raw(rows);
    drop_replaced(rows, site_);
    merge_copies(rows, site_.names, site_.problems);
    if (rows.size() < 2 || !has_several_clusters(rows)) return merged(rows);
    std::map<std::string_view, std::vector<SacctRow>> by_cluster;
    for (const auto& row : rows) by_cluster[site_.names[row.cluster]].push_back(row);
    for (const auto& entry : by_cluster) merged(entry.second);
  });
}

}  // namespace capacity::billing
