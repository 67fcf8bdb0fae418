#include "node/outbox.h"

#include <algorithm>
#include <set>

#include "capacity/text.h"
#include "node/journal.h"
#include "node/spool.h"
#include "system/files.h"

namespace capacity::node {
namespace {

namespace fs = std::filesystem;

constexpr std::size_t kRecordsPerCall = 500;
// The meter fills a file this large only on a node where the service never ran.
constexpr std::size_t kLargestSpool = 256U << 20U;

struct Contents {
  std::vector<MeterRecord> records;
  std::string problem;  // the first, if anything could not be read
};

Contents read_records(const fs::path& path) {
  const auto text = read_file(path, kLargestSpool);
  if (!text) return {.problem = text.error()};
  Contents contents;
  int number = 0;
  for (const auto line : split(*text, '\n')) {
    ++number;
    if (trim(line).empty()) continue;
    auto record = parse_record(line);
    if (record) contents.records.push_back(std::move(*record));
    if (!record && contents.problem.empty()) {
      contents.problem = fmt::format("line {} was not sent: {}", number, record.error());
    }
  }
  return contents;
}

void track(std::vector<MeterRecord>& runs, const MeterRecord& record) {
  const bool opens = record.kind == MeterRecord::Kind::kProlog;
  if (!opens && record.kind != MeterRecord::Kind::kEpilog) return;
  // A GPU given to another job also ends a run whose epilog never ran.
  std::erase_if(runs, [&](const MeterRecord& run) {
    return run.job == record.job ||
           (opens && std::ranges::find_first_of(run.gpus, record.gpus) != run.gpus.end());
  });
  if (opens && !record.gpus.empty()) runs.push_back(record);
}

Result<> send_in_parts(const std::vector<MeterRecord>& records, const Outbox::Send& send) {
  for (auto from = records.begin(); from != records.end();) {
    const auto to = from + std::min<std::ptrdiff_t>(kRecordsPerCall, records.end() - from);
    if (auto sent = send({from, to}); !sent) return sent;
    from = to;
  }
  return {};
}

// What could not be read is kept for an admin to look at.
void retire(const fs::path& file, const std::string& problem) {
  std::error_code ignored;
  if (problem.empty()) {
    fs::remove(file, ignored);
    return;
  }
  const auto kept =
      fs::path(file).replace_extension(fmt::format("{}.unread", to_epoch(wall_clock())));
  fs::rename(file, kept, ignored);
  journal("{}: {}", kept.string(), problem);
}

}  // namespace

Outbox::Outbox(fs::path spool, fs::path home)
    : spool_(std::move(spool)),
      home_(std::move(home)),
      runs_(read_records(home_ / "runs").records) {
  for (const auto& file : waiting_files()) {
    last_number_ = std::max(last_number_, parse_count(file.stem().string()).value_or(0));
    for (const auto& record : read_records(file).records) track(runs_, record);
  }
}

Result<std::size_t> Outbox::collect(const std::string& node) {
  const std::lock_guard lock(mutex_);
  const auto file = home_ / fmt::format("{:012}.unsent", last_number_ + 1);
  const auto taken = take_records(spool_, node, file);
  if (!taken) return tl::unexpected(taken.error());
  if (!*taken) return 0;
  ++last_number_;
  const auto before = runs_;
  const auto records = read_records(file).records;
  for (const auto& record : records) track(runs_, record);
  if (runs_ != before) save_runs();
  return records.size();
}

Result<> Outbox::ship(const Send& send) {
  const std::lock_guard lock(shipping_);
  const auto files = waiting_files();
  for (auto next = files.begin(); next != files.end();) {
    std::vector<MeterRecord> batch;
    std::vector<std::pair<fs::path, std::string>> read;
    for (; next != files.end() && batch.size() < kRecordsPerCall; ++next) {
      const auto contents = read_records(*next);
      batch.insert(batch.end(), contents.records.begin(), contents.records.end());
      read.emplace_back(*next, contents.problem);
    }
    if (auto sent = send_in_parts(batch, send); !sent) return sent;
    for (const auto& [file, problem] : read) retire(file, problem);
  }
  return {};
}

std::vector<MeterRecord> Outbox::runs() const {
  const std::lock_guard lock(mutex_);
  return runs_;
}

void Outbox::forget_runs() {
  const std::lock_guard lock(mutex_);
  if (runs_.empty()) return;
  runs_.clear();
  save_runs();
}

std::vector<fs::path> Outbox::waiting_files() const {
  // Under the lock, so that a file is never seen without those before it.
  const std::lock_guard lock(mutex_);
  std::set<fs::path> files;
  std::error_code ignored;
  for (const auto& entry : fs::directory_iterator(home_, ignored)) {
    if (entry.path().extension() == ".unsent") files.insert(entry.path());
  }
  return {files.begin(), files.end()};
}

void Outbox::save_runs() const {
  std::string text;
  for (const auto& run : runs_) text += format_record(run);
  if (const auto saved = write_file(home_ / "runs", text, 0600); !saved)
    journal("{}", saved.error());
}

}  // namespace capacity::node
