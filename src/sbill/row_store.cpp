#include "sbill/row_store.h"

#include <algorithm>
#include <cstring>
#include <queue>
#include <type_traits>
#include <utility>

#include "system/files.h"

namespace capacity::billing {
namespace {

static_assert(std::is_trivially_copyable_v<SacctRow>);

using Word = std::uint32_t;
constexpr std::size_t kWords = sizeof(SacctRow) / sizeof(Word);
static_assert(kWords <= 32);
constexpr std::size_t kLongestPacked = sizeof(Word) + sizeof(SacctRow);
constexpr std::size_t kBlockSize = 32U << 10U;
constexpr std::size_t kRowsAhead = 16;

// A batch was last used by the other core, so its rows are slow to come unless they are asked for.
// GCC drops a call to this unless it is inlined first.
[[gnu::always_inline]] inline void prefetch(const SacctRow* run) {
  const auto* bytes = reinterpret_cast<const char*>(run);
  __builtin_prefetch(bytes);
  __builtin_prefetch(bytes + sizeof(SacctRow) / 2);
  __builtin_prefetch(bytes + sizeof(SacctRow) - 1);
}

// A row is stored as a mask of the words in which it differs from the last, and then those words.
char* pack(const SacctRow& run, const SacctRow& last, char* out) {
  char* end = out + sizeof(Word);
  Word mask = 0;
#pragma GCC unroll 32
  for (std::size_t i = 0; i < kWords; ++i) {
    const auto word = load_word<Word>(reinterpret_cast<const char*>(&run) + i * sizeof(Word));
    const Word differs =
        word != load_word<Word>(reinterpret_cast<const char*>(&last) + i * sizeof(Word));
    std::memcpy(end, &word, sizeof word);
    end += differs * sizeof word;
    mask |= differs << i;
  }
  std::memcpy(out, &mask, sizeof mask);
  return end;
}

// Turns the last row into the next, and gives the number of bytes that it took.
std::size_t unpack(const char* in, SacctRow& run) {
  std::size_t size = sizeof(Word);
  for (auto mask = load_word<Word>(in); mask != 0; mask &= mask - 1, size += sizeof(Word)) {
    std::memcpy(reinterpret_cast<char*>(&run) + std::countr_zero(mask) * sizeof(Word), in + size,
                sizeof(Word));
  }
  return size;
}

// The rows stay where they are, since they are ten times the size of their keys.
std::vector<std::pair<JobRef, std::uint32_t>> order_by_job(const std::vector<SacctRow>& runs) {
  std::vector<std::pair<JobRef, std::uint32_t>> order;
  order.reserve(runs.size());
  for (const auto& run : runs) order.emplace_back(run.job, order.size());
  const auto earlier = [](const auto& a, const auto& b) {
    return a.first.id != b.first.id ? a.first.id < b.first.id : a.first < b.first;
  };
  if (!std::ranges::is_sorted(order, earlier)) std::ranges::sort(order, earlier);
  return order;
}

}  // namespace

void RowStore::add(const SacctRow& run) {
  if (batch_.size() == batch_size_) {
    if (writing_.valid()) writing_.get();
    batch_.swap(full_batch_);
    writing_ = std::async([this] { write_batch(full_batch_); });
  }
  if (batch_.size() + kRowsAhead < batch_.capacity())
    prefetch(batch_.data() + batch_.size() + kRowsAhead);
  batch_.push_back(run);
}

void RowStore::write_batch(std::vector<SacctRow>& batch) {
  const auto order = order_by_job(batch);
  // sacct's rows are mostly in order already, so that one stretch can go on.
  if (stretches_.empty() || order.front().first < last_written_.job) {
    const auto written = stretches_.empty() ? 0 : stretches_.back().end;
    stretches_.push_back({.next = written, .end = written});
    std::memcpy(&stretches_.back().run, &last_written_, sizeof(SacctRow));
  }
  packed_.resize(batch.size() * kLongestPacked);
  char* end = packed_.data();
  const auto* last = &last_written_;
  for (std::size_t i = 0; i < order.size(); ++i) {
    if (i + kRowsAhead < order.size()) prefetch(&batch[order[i + kRowsAhead].second]);
    const auto& run = batch[order[i].second];
    end = pack(run, *std::exchange(last, &run), end);
  }
  std::memcpy(&last_written_, last, sizeof(SacctRow));
  const auto size = static_cast<std::size_t>(end - packed_.data());
  stretches_.back().end += size;
  batch.clear();

  if (!file_ && error_ == 0) {
    file_ = open_unnamed_file();
    if (!file_) error_ = errno;
  }
  if (error_ == 0 && !file_.write_all({packed_.data(), size})) error_ = errno;
}

bool RowStore::advance(Stretch& stretch) {
  auto& block = stretch.block;
  if (const auto left = block.size() - stretch.at;
      left < kLongestPacked && stretch.next < stretch.end) {
    stretch.next -= left;
    block.resize(std::min(kBlockSize, stretch.end - stretch.next));
    const auto got =
        pread(file_.get(), block.data(), block.size(), static_cast<off_t>(stretch.next));
    if (error_ == 0 && got != std::ssize(block)) error_ = got < 0 ? errno : EIO;
    stretch.next += block.size();
    stretch.at = 0;
  }
  if (error_ != 0 || stretch.at == block.size()) return false;
  stretch.at += unpack(&block[stretch.at], stretch.run);
  return true;
}

void RowStore::merge_stretches(const RowSink& sink) {
  // With nothing to merge, it costs more to hand rows from core to core than to unpack them here.
  if (stretches_.size() == 1) {
    while (advance(stretches_.front())) sink(stretches_.front().run);
    return;
  }
  const auto later = [](const Stretch* a, const Stretch* b) { return b->run.job < a->run.job; };
  std::priority_queue<Stretch*, std::vector<Stretch*>, decltype(later)> heads(later);
  for (auto& stretch : stretches_) {
    if (advance(stretch)) heads.push(&stretch);
  }
  const auto fill = [&](std::vector<SacctRow>& batch) {
    batch.clear();
    while (!heads.empty() && batch.size() < batch_size_) {
      auto* head = heads.top();
      heads.pop();
      bool more = true;
      for (; more && batch.size() < batch_size_ && (heads.empty() || !later(head, heads.top()));
           more = advance(*head))
        batch.push_back(head->run);
      if (more) heads.push(head);
    }
  };
  // The second thread merges the next batch while this one is used.
  for (fill(batch_); !batch_.empty(); batch_.swap(full_batch_)) {
    auto filling = std::async(fill, std::ref(full_batch_));
    for (std::size_t i = 0; i < batch_.size(); ++i) {
      if (i + kRowsAhead < batch_.size()) prefetch(&batch_[i + kRowsAhead]);
      sink(batch_[i]);
    }
    filling.get();
  }
}

Result<> RowStore::each_job(const Visit& visit) {
  if (writing_.valid()) writing_.get();
  std::vector<SacctRow> rows;
  const RowSink gather = [&](const SacctRow& run) {
    if (!rows.empty() && rows.back().job != run.job) {
      visit(rows);
      rows.clear();
    }
    rows.push_back(run);
  };
  if (stretches_.empty()) {
    for (const auto& [job, at] : order_by_job(batch_)) gather(batch_[at]);
  } else {
    write_batch(batch_);
    merge_stretches(gather);
  }
  if (error_ != 0) {
    return fail("cannot sort this much input in {}: {}; set TMPDIR to a folder with room",
                temporary_folder(), std::strerror(error_));
  }
  if (!rows.empty()) visit(rows);
  return {};
}

}  // namespace capacity::billing
