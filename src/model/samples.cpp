#include "model/samples.h"

#include <algorithm>
#include <array>
#include <utility>

#include "capacity/text.h"

namespace capacity {
namespace {

struct XidMeaning {
  int xid;
  bool hardware;  // NVIDIA lists no application among its causes.
  const char* words;
};

// Any other Xid, such as the clean-up after one of these, says nothing of whose fault it was.
constexpr std::array<XidMeaning, 14> kXids{{
    {13, false, "engine exception"},
    {31, false, "memory page fault"},
    {43, false, "stopped processing"},
    {48, true, "double-bit ECC error"},
    {62, true, "controller halt"},
    {64, true, "row remapping failed"},
    {74, true, "NVLink error"},
    {79, true, "fell off the bus"},
    {94, true, "contained ECC error"},
    {95, true, "uncontained ECC error"},
    {119, true, "GSP timeout"},
    {120, true, "GSP error"},
    {140, true, "unrecovered ECC error"},
    {143, true, "start-up failure"},
}};

void count_sample(Run& run, const MeterRecord& sample) {
  auto& node = run.usage.nodes[sample.node];
  if (sample.time <= node.sampled || sample.span <= 0s) return;
  const Time from = std::max(sample.time - sample.span, node.sampled);
  // Time with no sample is unknown, so it ends a row of idle ones.
  const auto before = std::exchange(node.idle_since, {});
  for (const int gpu : sample.idle) {
    const bool goes_on = from == node.sampled && before.contains(gpu);
    if (contains(sample.gpus, gpu)) node.idle_since[gpu] = goes_on ? before.at(gpu) : from;
  }
  node.sampled = sample.time;
  run.record.sampled_gpu_seconds += std::ssize(sample.gpus) * (sample.time - from).count();
  run.record.idle_gpu_seconds += std::ssize(node.idle_since) * (sample.time - from).count();
}

void judge_xid(Run& run, const MeterRecord& record) {
  const auto* meaning = std::ranges::find(kXids, record.xid, &XidMeaning::xid);
  if (meaning == kXids.end() || record.gpus.empty()) return;
  const auto evidence =
      fmt::format("GPU {} of node {} reported Xid {} ({}) at {}, {}", record.gpus.front(),
                  record.node, record.xid, meaning->words, format_time(record.time),
                  meaning->hardware ? "a hardware fault" : "which is usually the job's own error");
  if (!meaning->hardware) {
    if (run.record.evidence.empty()) run.record.evidence = evidence;
    return;
  }
  auto& fault = run.usage.nodes[record.node].fault;
  if (fault.empty()) fault = evidence;
  if (run.record.verdict == Verdict::kSiteFault) return;
  run.record.verdict = Verdict::kSiteFault;
  run.record.evidence = evidence;
}

}  // namespace

void apply_record(Run& run, const MeterRecord& record) {
  // No clock shows such a time, and sums with it would overflow.
  constexpr Time kYear3000 = from_epoch(32'503'680'000);
  if (record.time < Time{} || record.time > kYear3000) return;
  const auto metered = std::ranges::find(run.record.nodes, record.node, &Metered::node);
  if (metered == run.record.nodes.end()) return;
  if (record.kind == MeterRecord::Kind::kProlog && !metered->opened) metered->opened = record.time;
  if (record.kind == MeterRecord::Kind::kEpilog && !metered->closed) metered->closed = record.time;
  if (metered->closed && record.time > *metered->closed) return;
  if (record.kind == MeterRecord::Kind::kSample) count_sample(run, record);
  if (record.kind == MeterRecord::Kind::kXid) judge_xid(run, record);
  // It names the notice by its time, so that a late one cannot vouch for a later warning.
  auto& warning = run.usage.warning;
  if (record.kind == MeterRecord::Kind::kTold && warning && warning->notice.time == record.time) {
    warning->told = true;
  }
  if (record.kind == MeterRecord::Kind::kTold && run.notice && run.notice->time == record.time)
    run.notice.reset();
}

}  // namespace capacity
