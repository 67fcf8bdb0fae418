#include "sbill/row_store.h"

#include <fcntl.h>
#include <algorithm>
#include <cstdlib>
#include <cstring>
#include <queue>
#include <type_traits>

namespace capacity::billing {
namespace {

static_assert(std::is_trivially_copyable_v<SacctRow>);

using Word = std::uint32_t;
constexpr std::size_t kWords = sizeof(SacctRow) / sizeof(Word);
static_assert(kWords <= 32);
constexpr std::size_t kLongestPacked = sizeof(Word) + sizeof(SacctRow);
constexpr std::size_t kBlockSize = 32U << 10U;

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

std::string temporary_folder() {
  const char* folder = std::getenv("TMPDIR");
  return folder != nullptr && *folder != '\0' ? folder : "/tmp";
}

void sort_by_job(std::vector<SacctRow>& runs) {
  if (!std::ranges::is_sorted(runs, {}, &SacctRow::job))
    std::ranges::sort(runs, {}, &SacctRow::job);
}

}  // namespace

void RowStore::add(const SacctRow& run) {
  if (batch_.size() == batch_size_) {
    if (writing_.valid()) writing_.get();
    batch_.swap(full_batch_);
    writing_ = std::async([this] { write_batch(full_batch_); });
  }
  batch_.push_back(run);
}

void RowStore::write_batch(std::vector<SacctRow>& batch) {
  sort_by_job(batch);
  // sacct's rows are mostly in order already, so that one stretch can go on.
  if (stretches_.empty() || batch.front().job < last_written_.job) {
    const auto written = stretches_.empty() ? 0 : stretches_.back().end;
    stretches_.push_back({.next = written, .end = written});
    std::memcpy(&stretches_.back().run, &last_written_, sizeof(SacctRow));
  }
  packed_.resize(batch.size() * kLongestPacked);
  char* end = packed_.data();
  const auto* last = &last_written_;
  for (const auto& run : batch) end = pack(run, *std::exchange(last, &run), end);
  std::memcpy(&last_written_, last, sizeof(SacctRow));
  const auto size = static_cast<std::size_t>(end - packed_.data());
  stretches_.back().end += size;
  batch.clear();

  if (!file_ && error_ == 0) {
    auto path = temporary_folder() + "/sbill.XXXXXX";
    file_ = Descriptor(mkostemp(path.data(), O_CLOEXEC));
    if (!file_ || unlink(path.c_str()) != 0) error_ = errno;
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
  const auto later = [](const Stretch* a, const Stretch* b) { return b->run.job < a->run.job; };
  std::priority_queue<Stretch*, std::vector<Stretch*>, decltype(later)> heads(later);
  for (auto& stretch : stretches_) {
    if (advance(stretch)) heads.push(&stretch);
  }
  while (!heads.empty()) {
    auto* head = heads.top();
    heads.pop();
    bool more = true;
    for (; more && (heads.empty() || !later(head, heads.top())); more = advance(*head))
      sink(head->run);
    if (more) heads.push(head);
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
    sort_by_job(batch_);
    std::ranges::for_each(batch_, std::cref(gather));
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
