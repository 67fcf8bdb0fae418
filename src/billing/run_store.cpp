#include "billing/run_store.h"

#include <fcntl.h>
#include <algorithm>
#include <cstdlib>
#include <cstring>
#include <queue>
#include <type_traits>

namespace capacity::billing {
namespace {

static_assert(std::is_trivially_copyable_v<Run>);

constexpr std::size_t kBlockRuns = 256;

std::string temporary_folder() {
  const char* folder = std::getenv("TMPDIR");
  return folder != nullptr && *folder != '\0' ? folder : "/tmp";
}

void sort_by_job(std::vector<Run>& runs) {
  if (!std::ranges::is_sorted(runs, {}, &Run::job)) std::ranges::sort(runs, {}, &Run::job);
}

}  // namespace

void RunStore::add(const Run& run) {
  if (batch_.size() == batch_size_) write_batch();
  batch_.push_back(run);
}

void RunStore::write_batch() {
  if (!file_ && error_ == 0) {
    auto path = temporary_folder() + "/sbill.XXXXXX";
    file_ = Descriptor(mkostemp(path.data(), O_CLOEXEC));
    if (!file_ || unlink(path.c_str()) != 0) error_ = errno;
  }
  sort_by_job(batch_);
  const std::string_view bytes(reinterpret_cast<const char*>(batch_.data()),
                               batch_.size() * sizeof(Run));
  if (error_ == 0 && !file_.write_all(bytes)) error_ = errno;
  // sacct's rows are mostly in order already, so that one stretch can go on.
  if (stretches_.empty() || batch_.front().job < last_written_) {
    const auto written = stretches_.empty() ? 0 : stretches_.back().end;
    stretches_.push_back({.next = written, .end = written});
  }
  stretches_.back().end += batch_.size();
  last_written_ = batch_.back().job;
  batch_.clear();
}

bool RunStore::read_block(Stretch& stretch) {
  if (stretch.next == stretch.end || error_ != 0) return false;
  stretch.block.resize(std::min(kBlockRuns, stretch.end - stretch.next));
  const auto size = stretch.block.size() * sizeof(Run);
  const auto got = pread(file_.get(), stretch.block.data(), size,
                         static_cast<off_t>(stretch.next * sizeof(Run)));
  if (got != static_cast<ssize_t>(size)) error_ = got < 0 ? errno : EIO;
  stretch.next += stretch.block.size();
  stretch.at = 0;
  return error_ == 0;
}

Result<> RunStore::each_job(const Visit& visit) {
  const auto later = [](const Stretch* a, const Stretch* b) {
    return b->block[b->at].job < a->block[a->at].job;
  };
  std::priority_queue<Stretch*, std::vector<Stretch*>, decltype(later)> heads(later);
  sort_by_job(batch_);
  Stretch in_memory{.block = std::move(batch_)};
  if (!in_memory.block.empty()) heads.push(&in_memory);
  for (auto& stretch : stretches_) {
    if (read_block(stretch)) heads.push(&stretch);
  }

  std::vector<Run> rows;
  while (!heads.empty() && error_ == 0) {
    auto* head = heads.top();
    heads.pop();
    const auto& run = head->block[head->at];
    if (!rows.empty() && rows.back().job != run.job) {
      visit(rows);
      rows.clear();
    }
    rows.push_back(run);
    if (++head->at < head->block.size() || read_block(*head)) heads.push(head);
  }
  if (error_ != 0) {
    return fail("cannot sort this much input in {}: {}; set TMPDIR to a folder with room",
                temporary_folder(), std::strerror(error_));
  }
  if (!rows.empty()) visit(rows);
  return {};
}

}  // namespace capacity::billing
