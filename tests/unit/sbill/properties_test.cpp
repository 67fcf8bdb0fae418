#include <rapidcheck.h>
#include <cstring>
#include <random>

#include "tests/unit/sbill/cloud_rig.h"
#include "tests/unit/sbill/desk.h"
#include "tests/unit/sbill/fuzz_target.h"
#include "tests/unit/sbill/property.h"

namespace capacity::billing {
namespace {

using Property = Desk;

SacctRow& any_run(CloudRig& rig, const char* partition, int from, int to, int gpus) {
  const auto id = static_cast<std::uint32_t>(rig.runs.size() + 1);
  const int start = between(from, to);
  auto& run = rig.run(id, partition, start, between(start, to), gpus,
                      *rc::gen::element<const char*>("a", "b"));
  run.state = *rc::gen::element(RowState::kEnded, RowState::kJobError, RowState::kNodeFailed,
                                RowState::kRunning);
  run.suspended = run.held.length() * between(0, 2) / 3;
  run.limit = between(0, 2) * 1h;
  run.requested_gpus = between(0, gpus);
  auto& record = rig.record(id);
  record.limit = between(0, 2) * 1h;
  record.started = true;
  if (between(0, 1) == 1) record.most_rate = Money{between(0, 5'000'000)};
  record.verdict = static_cast<Verdict>(between(0, 2));
  record.sampled_gpu_seconds = between(0, 300'000);
  record.idle_gpu_seconds = between(0, 100'000);
  return run;
}

// A few machines' lives, jobs on them and on the site's own nodes, a change of rate and outages.
void any_history(CloudRig& rig) {
  for (int machine = between(1, 3); machine > 0; --machine) {
    const auto node = fmt::format("n{}", machine);
    int from = between(0, 50'000);
    for (int stints = between(1, 6); stints > 0; --stints) {
      const int to = from + between(0, 60'000);
      const auto use = static_cast<Use>(between(0, static_cast<int>(Use::kLost)));
      std::uint32_t job = 0;
      if (use == Use::kJob) {
        any_run(rig, "gpu-excl", from / 2, to + 100, 8).nodes = rig.names.of(node);
        job = rig.runs.back().job.id;
      }
      for (int free = 8; (use == Use::kShared || use == Use::kLocked) && free > between(0, 8);) {
        const int gpus = between(1, free);
        any_run(rig, use == Use::kShared ? "gpu-semi" : "gpu-user", from, to, gpus).nodes =
            rig.names.of(node);
        free -= gpus;
      }
      rig.stint(use, from, to, job, node).account = *rc::gen::element<std::string>("", "team");
      from = to;
    }
  }
  for (int own = between(0, 3); own > 0; --own) any_run(rig, "site", 0, 300'000, between(1, 7));
  const auto change = rig.zone.day_of(at(86'400));
  rig.config.billing.rates = {{.rate = Money{1'234'567}, .until = change - std::chrono::days{1}},
                              {.rate = Money{777'777}, .from = change}};
  for (int outages = between(0, 2); outages > 0; --outages) {
    rig.credits.push_back({.when = {at(between(0, 200'000)), at(between(0, 300'000))}});
  }
}

TEST_F(Property, AdjacentPeriodsSumToTheWhole) {
  check_property(200, [] {
    CloudRig rig;
    any_history(rig);
    const auto cut = at(between(0, 300'000));
    auto parts = rig.price({kAllTime.from, cut}, *rc::gen::arbitrary<bool>());
    for (const auto& [line, amounts] : rig.price({cut, kAllTime.to})) parts[line] += amounts;
    const bool equal = parts == rig.price();
    RC_ASSERT(equal);
  });
}

TEST_F(Property, WhatIsChargedAndTheSitesShareAreTheLedgersMachineTime) {
  check_property(200, [] {
    CloudRig rig;
    any_history(rig);
    const Interval period{at(between(0, 100'000)), at(between(100'000, 400'000))};
    Amounts ledger;
    for (const auto& stint : rig.ledger.books.stints) {
      const Wide time =
          Wide{kWhole} * Interval{stint.from, *stint.to}.within(period).length().count();
      ledger += {.gpu_time = time * stint.gpus, .paid = time * stint.price.micros};
    }
    Amounts billed;
    for (const auto& [line, amounts] : rig.price(period)) {
      const bool sound = amounts.gpu_time >= 0 && (is_charged(line.kind) || amounts.cost == 0);
      RC_ASSERT(sound);
      if (line.cloud != Name{}) billed += {.gpu_time = amounts.gpu_time, .paid = amounts.paid};
    }
    const bool balanced = billed == ledger;
    RC_ASSERT(balanced);
  });
}

TEST_F(Property, WhatTheSitePaidAddsUpAndNoRunPassesItsQuoteWhateverItsShare) {
  check_property(200, [] {
    CloudRig rig;
    any_history(rig);
    for (auto& run : rig.runs) {
      run.cpus = between(0, 96);
      run.memory_mb = between(0, 95'000);
    }
    Wide paid = 0;
    for (const auto& stint : rig.ledger.books.stints) {
      paid += Wide{kWhole} * (*stint.to - stint.from).count() * stint.price.micros;
    }
    std::map<std::uint32_t, Wide> costs;
    for (const auto& [line, amounts] : rig.price()) {
      paid -= amounts.paid;
      if (line.cloud != Name{}) costs[line.job.id] += amounts.cost;
    }
    const bool balanced = paid == 0;
    RC_ASSERT(balanced);
    for (const auto& run : rig.runs) {
      const auto& record = rig.ledger.books.runs.at(run.job.id - 1);
      const auto place = find_partition(rig.config, rig.names[run.partition]);
      if (!place || !record.most_rate || record.limit == 0s) continue;
      // The rest of a user-exclusive machine is charged also while its job is suspended.
      if (place->mode == Mode::kUserExclusive && run.suspended > 0s) continue;
      const auto gpus = std::stoi(rig.names[run.gres].substr(std::strlen("gres/gpu=")));
      const auto share = share_of(*place->pool, place->mode, {1, gpus, run.cpus, run.memory_mb});
      const auto limit = std::max<Seconds>(record.limit, run.limit);
      const bool within = costs[run.job.id] <= to_cost(charge_for(*record.most_rate, share, limit));
      RC_ASSERT(within);
    }
  });
}

// Few ids and times, so that most rows are copies, reruns or contradictions of each other.
std::string any_row() {
  const int start = 1'800'000'000 + 100 * between(0, 3);
  const int elapsed = 100 * between(0, 3);
  return fmt::format("{}|u|{}|p|{}|{}|{}|{}|{}|gres/gpu={}\n",
                     *rc::gen::element<const char*>("1", "2", "2_1", "1.0"),
                     *rc::gen::element<const char*>("a", "b"),
                     *rc::gen::element<const char*>("RUNNING", "COMPLETED", "FAILED", "NODE_FAIL"),
                     1'799'999'000 + between(0, 1), start,
                     between(0, 2) == 0 ? "Unknown" : std::to_string(start + elapsed), elapsed,
                     between(1, 2));
}

TEST_F(Property, NeitherTheOrderOfTheInputNorARepeatOfItMatters) {
  check_property(100, [&] {
    std::vector<std::string> rows(between(1, 10));
    std::ranges::generate(rows, any_row);
    const auto file = [&] { return kHeader + join(rows, ""); };
    const Options options{.by = "job", .format = "csv"};
    const auto first = file();
    const auto once = sbill({first}, options).out;
    std::shuffle(rows.begin(), rows.end(), std::mt19937(between(0, 1000)));
    RC_ASSERT(sbill({file()}, options).out == once);
    RC_ASSERT(sbill({file(), first}, options).out == once);
  });
}

TEST(Fuzz, DamagedInputIsReadOrRefused) {
  std::vector<std::string> corpus;
  for (const auto& file :
       std::filesystem::directory_iterator(CAPACITY_SOURCE_DIR "/tests/unit/sbill/corpus")) {
    corpus.push_back(read_file(file.path()).value());
  }
  std::ranges::sort(corpus);
  const std::vector<std::string> pieces{
      "|",    "\n",   "\"", ",", "=", "-", ":", "+", ".", "9999999999", "0", std::string(1, '\0'),
      "\xFF", "null", "[",  "{}"};
  std::mt19937 random(2027);
  for (int round = 0; round < 3000; ++round) {
    auto text = corpus[random() % corpus.size()];
    for (auto edits = 1 + random() % 4; edits > 0; --edits) {
      const auto piece = random() % 2 == 0 ? pieces[random() % pieces.size()]
                                           : text.substr(random() % text.size(), random() % 200);
      text.replace(random() % text.size(), random() % 8, piece);
    }
    ASSERT_TRUE(bills_soundly(text)) << text;
  }
}

}  // namespace
}  // namespace capacity::billing
