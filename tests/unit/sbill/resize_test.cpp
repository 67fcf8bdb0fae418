#include <regex>

#include "sacct/sacct.h"
#include "tests/unit/sbill/cloud_rig.h"
#include "tests/unit/sbill/desk.h"

// The files in resized/ are real output of sacct, and slurmctld's own account of what each job
// held.
namespace capacity::billing {
namespace {

std::string recorded(const std::string& name) {
  return read_file(CAPACITY_SOURCE_DIR "/tests/unit/sbill/resized/" + name).value();
}

// A job of three nodes with two GPUs each.
struct History {
  struct Change {
    Time time;
    int gpus = 0;
  };
  std::string name;
  std::vector<Change> changes;

  bool is(std::string_view part) const { return name.find(part) != std::string::npos; }
  // A run that ended NODE_FAIL is free, at all its sizes.
  std::int64_t charged() const {
    if (name == "lost" || name == "shrunk_and_lost") return 0;
    std::int64_t sum = 0;
    for (std::size_t i = name == "lost_and_requeued" ? 3 : 1; i < changes.size(); ++i) {
      sum += changes[i - 1].gpus * (changes[i].time - changes[i - 1].time).count();
    }
    return sum;
  }
  // slurmctld shows the end of a requeued run only as the next one's Submit, up to a second later.
  auto is_right() const {
    return AllOf(::testing::Le(charged()),
                 ::testing::Ge(charged() - (name.starts_with("requeued") ? 4 : 0)));
  }
};

class Resized : public Desk, public ::testing::WithParamInterface<std::string> {
 protected:
  static std::string rows(const std::string& form = "txt") {
    return recorded(GetParam() + '.' + form);
  }

  // By job id. One job was still running, so its account has no end.
  static std::map<std::string, History> histories() {
    std::map<std::string, History> all;
    std::istringstream lines(rows("held"));
    std::string job;
    std::string name;
    std::int64_t time = 0;
    for (int gpus = 0; lines >> job >> name >> time >> gpus;) {
      if (name == "running") continue;
      all[job].name = name;
      all[job].changes.push_back({from_epoch(time), gpus});
    }
    return all;
  }
  static std::string id_of(std::string_view name) {
    for (const auto& [job, history] : histories()) {
      if (history.name == name) return job;
    }
    return "";
  }
  // This release loses the boundaries of the runs that follow a resize.
  static bool is_spoilt(const History& history) {
    return GetParam() == "22.05" && history.name.starts_with("requeued");
  }
  static std::vector<std::string> rows_of(const std::string& job) {
    std::vector<std::string> lines;
    const auto text = rows();
    for (const auto line : split(text, '\n')) {
      if (lines.empty() || line.starts_with(job + '|')) lines.push_back(std::string(line) + '\n');
    }
    return lines;
  }

  Outcome by_job(const std::vector<std::string>& files, std::string from = "",
                 std::string to = "") const {
    return sbill(files,
                 {.from = std::move(from), .to = std::move(to), .by = "job", .format = "csv"});
  }
  void expect_right(const std::vector<std::string>& files, bool with_requeues = true) const {
    const auto bill = by_job(files);
    EXPECT_EQ(bill.status, 0) << bill.errors;
    for (const auto& [job, history] : histories()) {
      if (is_spoilt(history) || (!with_requeues && history.is("requeued"))) continue;
      SCOPED_TRACE(history.name);
      EXPECT_THAT(std::stoll(bill.column("gpu_seconds").at(job)), history.is_right());
      EXPECT_THAT(bill.errors, Not(HasSubstr("job " + job + ' ')));
    }
  }
};

TEST_P(Resized, EveryFormOfExportBillsWhatWasHeld) {
  ASSERT_EQ(histories().size(), 15U);
  for (const auto* form : {"txt", "json", "truncated.txt"}) {
    SCOPED_TRACE(form);
    expect_right({rows(form)});
  }
  expect_right({rows("truncated.txt"), rows("json"), rows(), rows()});
  expect_right({rows("no-duplicates.txt")}, false);
}

TEST_P(Resized, EitherSubmitOrStateIsEnough) {
  expect_right({std::regex_replace(rows(), std::regex("Submit"), "Eligible")}, false);
  const auto job = id_of("twice");
  const auto stateless =
      std::regex_replace(join(rows_of(job), ""), std::regex("State"), "Priority");
  EXPECT_EQ(by_job({stateless}).sum(), histories().at(job).charged());
}

TEST_P(Resized, APeriodMayEndAtAnySecond) {
  const auto whole = by_job({rows()}).sum();
  const auto start = histories().begin()->second.changes.front().time;
  for (auto cut = start; cut < start + 30s; cut += 1s) {
    const auto before = by_job({rows()}, "", format_time(cut)).sum();
    EXPECT_EQ(before + by_job({rows()}, format_time(cut)).sum(), whole);
  }
}

TEST_P(Resized, AnExportThatLacksARowIsWarnedOfAndNeverBilledTooMuch) {
  const auto job = id_of("twice");
  const auto lines = rows_of(job);
  const auto history = histories().at(job);
  ASSERT_EQ(lines.size(), 4U);
  for (const std::size_t missing : {2, 3}) {
    auto some = lines;
    some.erase(some.begin() + static_cast<int>(missing));
    const auto bill = by_job({join(some, "")});
    EXPECT_LT(bill.sum(), history.charged());
    EXPECT_THAT(bill.errors, HasSubstr("job " + job + " changed size, and no row says"));
  }
  // The last row is all that a later month's export has.
  const auto last = history.changes[2].time;
  const auto later = by_job({lines[0] + lines[3]}, format_time(last));
  EXPECT_EQ(later.sum(), 2 * (history.changes[3].time - last).count());
  EXPECT_THAT(later.errors, IsEmpty());
}

TEST_P(Resized, RowsThatSlurmOverwroteOrNeverWroteAreWarnedOf) {
  const auto errors = by_job({rows()}).errors;
  for (const auto* name : {"requeued_once", "requeued_and_shrunk", "requeued_and_shrunk_by_list"}) {
    const bool warned = errors.find("job " + id_of(name) + " changed size") != std::string::npos;
    EXPECT_EQ(warned, GetParam() == "22.05") << name;
  }
}

// The books that the broker would keep of that history. It sees each machine go five seconds late.
void keep_books(const History& history, const SacctRow& first_row, CloudRig& rig) {
  const auto stem = rig.names[first_row.nodes].substr(0, rig.names[first_row.nodes].find('['));
  std::vector<std::string> nodes;  // the last is the first to go
  auto submit = first_row.submit;
  for (const auto& [time, gpus] : history.changes) {
    if (history.is("suspended") && gpus == 0 && time != history.changes.back().time) continue;
    auto& books = rig.ledger.books;
    if (nodes.empty()) {
      nodes = {stem + "1", stem + "2", stem + "3"};
      if (history.name == "by_list" || history.name == "shrunk_and_lost")
        std::swap(nodes[1], nodes[2]);
      books.runs.push_back({.key = {first_row.raw, submit}, .pool = "gpu", .started = true});
      for (const auto& node : nodes) books.runs.back().nodes.push_back({node, time});
    }
    for (; std::ssize(nodes) > gpus / 2; nodes.pop_back()) {
      auto& meter = *std::ranges::find(books.runs.back().nodes, nodes.back(), &Metered::node);
      meter.closed = time;
      books.stints.push_back({.pool = "gpu",
                              .gpus = 2,
                              .use = Use::kJob,
                              .from = *meter.opened - 1s,
                              .to = time + 5s,
                              .node = meter.node,
                              .run = books.runs.back().key});
    }
    submit = time;
  }
}

TEST_P(Resized, WithTheBrokersBooksEveryShapeIsExactAndSoIsAnyOneRowOfARun) {
  for (const auto& [job, history] : histories()) {
    SCOPED_TRACE(history.name);
    CloudRig rig;
    std::vector<billing::SacctRow> all;
    std::istringstream text(
        std::regex_replace(join(rows_of(job), ""), std::regex("lab\\|p\\d+"), "a|gpu-excl"));
    ASSERT_TRUE(read_sacct(
        text, "rows", {.cloud_partitions = {"gpu-excl"}},
        {rig.names, rig.problems, [&](const billing::SacctRow& row) { all.push_back(row); }}));
    keep_books(history, all.front(), rig);
    const auto charged = [&](std::vector<billing::SacctRow> some) {
      merge_copies(some, rig.names, rig.problems);
      rig.runs = some;
      auto seconds = rig.seconds();
      EXPECT_THAT(rig.mismatches, IsEmpty());
      return seconds["a: unknown"] + seconds["a: job error"] + seconds["a: held (exclusive)"];
    };
    EXPECT_THAT(charged(all), history.is_right());
    if (history.name != "twice") continue;
    for (const auto& row : all) EXPECT_EQ(charged({row}), history.charged());
  }
}

INSTANTIATE_TEST_SUITE_P(Slurm, Resized, ::testing::Values("22.05", "24.11", "26.05"),
                         [](const auto& release) { return release.param.substr(0, 2); });

}  // namespace
}  // namespace capacity::billing
