#pragma once

#include <compare>
#include <cstdint>
#include <functional>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "pricing/calendar.h"
#include "pricing/names.h"
#include "pricing/problems.h"

namespace capacity::billing {

// A job as users name it: "7", the array task "7_3" or the component "7+1".
struct JobRef {
  enum class Form : std::uint8_t { kNone, kPlain, kTask, kComponent };
  std::uint32_t id = 0;
  std::uint32_t index = 0;
  Form form = Form::kNone;

  explicit operator bool() const { return form != Form::kNone; }
  // "7" covers all its tasks and components.
  bool covers(const JobRef& other) const {
    return form == Form::kPlain ? other && id == other.id : *this == other;
  }
  friend constexpr auto operator<=>(const JobRef&, const JobRef&) = default;
};

[[gnu::always_inline]] inline std::optional<JobRef> parse_job(std::string_view text) {
  JobRef job{.form = JobRef::Form::kPlain};
  if (!take_number(text, job.id)) return std::nullopt;
  if (text.empty()) return job;
  job.form = text[0] == '_' ? JobRef::Form::kTask : JobRef::Form::kComponent;
  if ((text[0] != '_' && text[0] != '+') || !read_number(text.substr(1), job.index))
    return std::nullopt;
  return job;
}

std::string format_job(JobRef job);

// Slurm's states, as far as they matter to a bill.
enum class RowState : std::uint8_t {
  kPending,
  kRunning,
  kEnded,
  kJobError,
  kNodeFailed,
  kBootFailed,
  kRevoked,
  kResized,  // and no row says what became of it
};

// What is wrong with the rows of a job that changed size.
enum class Flaw : std::uint8_t {
  kNone,
  kEarlierSizeMissing,
  kOverwritten,  // the row goes on through a requeue, and holds the wait and the next run too
};

// One row of sacct. Millions are sorted and written to disk as bytes, so it is small and flat.
struct SacctRow {
  using Span = std::chrono::duration<std::int32_t>;
  // The age of a row that a newer one has replaced. It is kept only to be known if it comes again.
  static constexpr std::uint8_t kReplaced = 255;

  JobRef job;
  JobId raw;    // 0 if the input does not say
  Time submit;  // the epoch if the input does not say
  // While it runs, this ends where the dump was made. If it never started, both ends are at the
  // last moment that it is known to have waited.
  Interval held;
  Span suspended{};
  Span limit{};  // 0 for none
  Name cluster;
  Name account;
  Name user;
  Name partition;
  Name qos;
  Name nodes;  // only in partitions whose machines come from a cloud
  Name gres;   // the GPU, shard and MPS entries of its TRES
  std::uint32_t requested_gpus = 0;
  std::uint32_t cpus = 0;
  std::uint32_t memory_mb = 0;
  std::uint32_t node_count = 0;
  std::uint32_t billing = 0;  // Slurm's TRES of that name
  std::uint32_t dump = 0;     // the same for the rows that one call of sacct printed; 0 if unknown
  bool more_to_come = false;  // its state says that the job has a later row; only if it is undated
  bool pointed = false;       // its id was "101.0": step 0, or the job as a spreadsheet saved it
  RowState state = RowState::kEnded;
  bool started = true;
  bool open = false;     // Slurm had recorded no end
  bool dated = true;     // else only the length of `held` is known
  bool step = false;     // a mere note that some step of this job was seen
  bool resized = false;  // the row ended where its run changed size
  bool follows = false;  // it is known to be a later size of a run
  Flaw flaw = Flaw::kNone;
  std::uint8_t age = 0;  // 0 in the input; a closed month kept it if not, and 1 is the last of them

  // Its Submit is then the moment of the change, and not the one by which the broker knows the run.
  bool continues() const { return follows || (started && dated && submit > held.from); }
};

using RowSink = std::function<void(const SacctRow&)>;

// Whether two rows of one run name another account, user or GPUs.
bool contradict(const SacctRow& a, const SacctRow& b, const Names& names);

// Reduces all the rows with one job id to its runs and their sizes, each once, in order of time.
// The result does not depend on the order of the rows.
void merge_copies(std::vector<SacctRow>& rows, const Names& names, Problems& problems);

}  // namespace capacity::billing
