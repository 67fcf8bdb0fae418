#pragma once

#include <regex>

#include "tests/unit/sbill/desk.h"

namespace capacity::billing {

// A job of the year 2027, whose times are written like "01-31T23".
struct Sample {
  int id = 1;
  std::string start = "01-10T09";
  std::string end = "01-10T19";
  std::string tres = "cpu=8,gres/gpu:a100=1,gres/gpu=1,mem=64G,node=1";
  std::string account = "lab";
  std::string user = "u1";
  std::string partition = "gpu";
  std::string qos = "normal";
  std::string cluster = "birch";
  std::string state = "COMPLETED";
  std::string submit;  // its start if empty
};

inline Time hour_of(const std::string& text) { return *parse_time("2027-" + text + ":00:00Z"); }

constexpr const char* kExportHeader =
    "Cluster|JobID|User|Account|Partition|QOS|State|Submit|Start|End|ElapsedRaw|TimelimitRaw|"
    "AllocTRES\n";

// A job that is RUNNING was dumped at its `end`.
inline std::string export_of(const std::vector<Sample>& jobs) {
  std::string text = kExportHeader;
  for (const auto& job : jobs) {
    const auto start = hour_of(job.start);
    const auto end = hour_of(job.end);
    text += fmt::format("{}|{}|{}|{}|{}|{}|{}|{}|{}|{}|{}|UNLIMITED|{}\n", job.cluster, job.id,
                        job.user, job.account, job.partition, job.qos, job.state,
                        to_epoch(job.submit.empty() ? start : hour_of(job.submit)), to_epoch(start),
                        job.state == "RUNNING" ? "Unknown" : std::to_string(to_epoch(end)),
                        (end - start).count(), job.tres);
  }
  return text;
}

constexpr const char* kTwoAnHour = "[[billing.rate]]\nrate = 2\n";

// A desk with a billing directory, on the 15th of June 2027.
class Office : public Desk {
 protected:
  using Files = std::vector<std::string>;

  void SetUp() override {
    Desk::SetUp();
    set_up();
  }
  void set_up(const std::string& rates = kTwoAnHour, const std::string& accounts = "",
              const std::string& keys = "") const {
    configure(fmt::format(
        "[billing]\ntime_zone = \"UTC\"\ndirectory = \"{}\"\n{}{}\n{}", path("books"),
        accounts.empty() ? "" : fmt::format("accounts = \"{}\"\n", put("accounts.csv", accounts)),
        keys, rates));
  }
  Outcome run(Options::Command command, const Files& files, Options options) const {
    options.command = command;
    if (options.reason.empty() && !options.list) options.reason = "scratch was full";
    // With no file sbill would ask Slurm.
    return sbill(files.empty() ? Files{kExportHeader} : files, options);
  }
  Outcome credit(const Files& files, const Options& options) const {
    return run(Options::Command::kCredit, files, options);
  }
  Outcome close(const std::string& month, const Files& files, Options options = {}) const {
    options.month = month;
    return run(Options::Command::kClose, files, options);
  }
  Outcome reopen(const std::string& month) const {
    return run(Options::Command::kReopen, {}, {.month = month});
  }
  Outcome bill(const std::string& month, const Files& files, Options options = {}) const {
    options.month = month;
    if (options.format == "table") options.format = "csv";
    return run(Options::Command::kReport, files, options);
  }
  std::map<std::string, std::string> costs(const std::string& month, const Files& files,
                                           const std::string& by = "account") const {
    const auto outcome = bill(month, files, {.by = by});
    EXPECT_EQ(outcome.status, 0) << outcome.errors;
    return outcome.column("cost");
  }
  Outcome statements(const std::string& month, const Files& files = {},
                     Options options = {}) const {
    options.month = month;
    options.output = path("out");
    return run(Options::Command::kStatements, files, options);
  }
  // Its text, with a bar after each cell.
  std::string statement(const std::string& name) const {
    auto page = read_file(path("out/" + name + ".html")).value_or("");
    page.erase(0, page.rfind("</style>"));
    page = std::regex_replace(page, std::regex("</t[dh]>|</d[td]>|<br>"), "|");
    return std::regex_replace(page, std::regex("<[^>]*>"), "");
  }
  Outcome journal(const std::string& month) const {
    return {.out = read_file(path("out/" + month + "-journal.csv")).value_or("")};
  }
};

}  // namespace capacity::billing
