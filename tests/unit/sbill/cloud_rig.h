#pragma once

#include <string>
#include <vector>

#include "pricing/pricer.h"
#include "sbill/tally.h"

namespace capacity::billing {

// Seconds after 2027-01-31T00:00:00Z.
constexpr Time at(std::int64_t seconds) { return from_epoch(1'801'353'600 + seconds); }

// A pool "gpu" of 8-GPU machines, a pool "cpu" of 16-CPU ones, and their books.
struct CloudRig {
  CloudRig() {
    const WarmSet warm{.max_machines = 4};
    config.pools = {
        {.name = "gpu",
         .cpus = 96,
         .memory_mb = 100'000,  // of which jobs can have 95,000
         .gpu = "a100",
         .gpus = 8,
         .rate = {9'000'000},
         .semi_static = warm,
         .user_exclusive = warm,
         .sources = {{.name = "flex"}}},
        {.name = "cpu", .cpus = 16, .semi_static = warm, .sources = {{.name = "small"}}}};
  }

  // On node "n", or "n[1-N]".
  SacctRow& run(std::uint32_t id, const char* partition, int start, int end, int gpus,
                const char* account = "a") {
    return runs.emplace_back(
        SacctRow{.job = {.id = id, .form = JobRef::Form::kPlain},
                 .raw = {id},
                 .submit = at(0),
                 .held = {at(start), at(end)},
                 .account = names.of(account),
                 .partition = names.of(partition),
                 .nodes = names.of("n"),
                 .gres = names.of(gpus > 0 ? fmt::format("gres/gpu={}", gpus) : ""),
                 .node_count = 1});
  }

  // A GPU-second is charged 0.001 and costs 0.0005.
  Stint& stint(Use use, int from, int to, std::uint32_t job = 0, const std::string& node = "n") {
    return ledger.books.stints.emplace_back(
        Stint{.pool = "gpu",
              .source = "flex",
              .cloud = "google",
              .gpus = 8,
              .price = {14'400'000},
              .rate = {3'600'000},
              .use = use,
              .from = at(from),
              .to = at(to),
              .node = node,
              .run = job > 0 ? std::optional(RunKey{{job}, at(0)}) : std::nullopt});
  }

  RunRecord& record(std::uint32_t job) {
    return ledger.books.runs.emplace_back(RunRecord{.key = {{job}, at(0)}, .started = true});
  }

  // By all of a line but its day.
  LineSums price(Interval period = kAllTime, bool daily = false) {
    LineSums lines;
    const Terms terms{config, zone, credits, period, daily};
    Pricer pricer(terms, ledger, names, problems, [&](Charge charge) {
      charge.line.day = {};
      if (charge.amounts != Amounts{}) lines[charge.line] += charge.amounts;
    });
    for (auto first = runs.begin(); first != runs.end();) {
      const auto last = std::find_if(first, runs.end(),
                                     [&](const SacctRow& one) { return one.job != first->job; });
      pricer.price({first, last});
      first = last;
    }
    pricer.finish();
    mismatches = pricer.mismatches();
    return lines;
  }

  // GPU-seconds by "account: kind (cause)".
  std::map<std::string, std::int64_t> seconds() {
    std::map<std::string, std::int64_t> sums;
    for (const auto& [line, amounts] : price()) {
      sums[names[line.account] + ": " + describe(line.kind, line.cause)] +=
          to_seconds(amounts.gpu_time);
    }
    return sums;
  }

  Amounts total() {
    Amounts sum;
    for (const auto& line : price()) sum += line.second;
    return sum;
  }

  Config config;
  Zone zone;
  std::vector<Credit> credits;
  CloudBooks ledger{CloudBooks::Access::kRead, {.whole = true}, at(1'000'000)};
  Names names;
  Problems problems;
  std::vector<SacctRow> runs;
  std::vector<Mismatch> mismatches;  // of the last price()
};

}  // namespace capacity::billing
