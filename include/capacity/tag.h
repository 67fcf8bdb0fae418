#pragma once

#include <algorithm>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "capacity/choice.h"

namespace capacity {

// job_submit also puts the tag in the job's SPANK environment under this name, because other tools
// overwrite AdminComment. PrologSlurmctld sees it with the prefix SPANK_.
constexpr std::string_view kTagVariable = "CAPACITY_TAG";
// The same for the "ADDRESS PORT" at which a job's srun or salloc listens to slurmctld.
constexpr std::string_view kClientVariable = "CAPACITY_CLIENT";

// A job's --signal. Slurm does not show it to its clients.
struct Signal {
  int number = 0;
  Seconds ahead{};        // of the job's end
  bool to_shell = false;  // "B:". Otherwise it goes to the job's steps.

  bool operator==(const Signal&) const = default;
};

// What --resumable asks for.
struct Resumable {
  Seconds work{};     // its --time
  Seconds at_risk{};  // the most work that an unannounced loss can cost it
  // Slurm would end a requeued job that is late, so it is not told of this.
  std::optional<Time> deadline;

  bool operator==(const Resumable&) const = default;
};

// What a resumable job had left to do when one of its runs began.
struct WorkLeft {
  Seconds work{};
  int restarts = 0;  // tells which run

  bool operator==(const WorkLeft&) const = default;
};

// A job's capacity request.
struct Tag {
  std::string pool;
  Mode mode = Mode::kExclusive;
  std::vector<std::string> sources;  // in the order to try them
  std::optional<Seconds> max_wait;
  std::optional<Money> max_cost;
  Seconds keep{};
  std::optional<Quote> quote;  // none for a scrontab job, whose runs are priced as they come
  std::optional<Signal> signal;
  std::optional<Resumable> resumable;
  // Every pool that it may run in, in order, if it may change pools or burst. The members above
  // repeat the one that it is in.
  std::vector<Choice> choices;
  std::string site;  // the site's own partitions that such a job lists, with commas between
  std::optional<Burst> burst;
  bool shares =
      false;  // it did not ask for whole nodes, which Slurm forgets in a partition of them
  // These two are written later, so that the job's nodes can act on them with the broker down.
  std::optional<WorkLeft> left;
  std::optional<int> signalled;  // the restart count of the last run that we sent its signal

  bool operator==(const Tag&) const = default;
};

// "capacity:v1 pool=a100 mode=exclusive sources=flex max_wait=2h max_cost=500.00 keep=15m
// quote=245.00,20.00,2.50 signal=B:10@2m resumable=10d,30m deadline=2027-01-11T08:00:00Z
// left=3d@1 signalled=1 site=gpu burst=auto,asked shares=1 choice=... choice=...
// quoted_for=vision,low"
std::string format_tag(const Tag& tag);
// The tag anywhere in an AdminComment.
std::optional<Tag> find_tag(std::string_view comment);
// A quick test for a tag with a `burst`.
inline bool may_burst(std::string_view comment) {
  return comment.find(" burst=") != std::string_view::npos;
}
// Puts the tag in place of any old one, and keeps all other text.
std::string with_tag(std::string_view comment, const Tag& tag);
// The job's choice of that pool, or null.
const Choice* find_choice(const Tag& tag, std::string_view pool);
// The tag of the same job once it is in the pool of that choice.
Tag with_choice(Tag tag, const Choice& choice);
// The time limit that a job has in a pool, where it has `limit` now.
inline Seconds limit_in_pool(const Tag& tag, Seconds limit) {
  return tag.burst && tag.burst->limit > 0s ? std::min(limit, tag.burst->limit) : limit;
}
// Whether a run that has ended by itself after `ran` was a slice with more to come. That is so if
// it had its signal, from us or from Slurm, whatever its exit status: it may only have saved and
// left.
bool has_more_slices(const Tag& tag, int restarts, Seconds limit, Seconds ran);
// How long before a run's time limit Slurm may send it its --signal.
Seconds earliest_warning(const Tag& tag);

// Any name as one word with no punctuation, and back: "r&d lab" is "r%26d%20lab".
std::string name_as_word(std::string_view name);
std::string name_from_word(std::string_view word);

// Puts "[capacity: NOTE]" first, where squeue's narrow column shows it, in place of any old note.
// An empty note only removes the old one.
std::string with_note(std::string_view comment, std::string_view note);

}  // namespace capacity
