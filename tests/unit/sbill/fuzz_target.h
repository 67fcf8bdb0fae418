#pragma once

#include <map>
#include <sstream>
#include <string>

#include "pricing/pricer.h"
#include "sacct/sacct.h"

namespace capacity::billing {

// Whatever the input, no charge is negative, and no job pays for more than its rows held.
inline bool bills_soundly(const std::string& text) {
  // Summer time from March to October 2027.
  const Zone zone("test",
                  {{Time{}, 1h}, {from_epoch(1'806'195'600), 2h}, {from_epoch(1'824'944'400), 1h}});
  Config config;
  config.billing = {.rates = {{.rate = Money{1'000'000'000'000}}},
                    .service_units = {{.name = "cpu",
                                       .cpus = 1,
                                       .memory_mb = 256,
                                       .terms = {.rate = Money{13'000}}}},
                    .shards_per_gpu = {{"", 7}}};
  Names names;
  Problems problems;
  std::map<JobRef, std::vector<SacctRow>> jobs;
  std::istringstream input(text);
  static_cast<void>(
      read_sacct(input, "input", {.zone = zone},
                 {names, problems, [&](const SacctRow& run) { jobs[run.job].push_back(run); }}));

  bool sound = true;
  const std::vector<Credit> credits;
  const Terms terms{config, zone, credits};
  const CloudBooks ledger;
  Pricer pricer(terms, ledger, names, problems, [&](const Charge& charge) {
    sound = sound && charge.amounts.gpu_time >= 0 && charge.amounts.cost >= 0 &&
            charge.seconds <= charge.when.length();
  });
  for (auto& [job, rows] : jobs) {
    Seconds held{};
    for (const auto& row : rows) held += row.held.length();
    merge_copies(rows, names, problems);
    for (const auto& run : rows) held -= run.held.length();
    pricer.price(rows);
    sound = sound && held >= 0s;
  }
  return sound;
}

}  // namespace capacity::billing
