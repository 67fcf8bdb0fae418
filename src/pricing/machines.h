#pragma once

#include <map>
#include <string>
#include <tuple>
#include <vector>

#include "model/books.h"
#include "pricing/slicer.h"

namespace capacity::billing {

// A stretch of a job at one size, within one of its runs.
struct Piece {
  SacctRow run;
  const RunRecord* record = nullptr;
  bool listed = true;  // else sacct has no row for it, and `run` has another row's size and nodes
};

// The cloud machines in the broker's books. Runs take their share of each stint, and what is left
// goes to whoever held the machine, so that every machine-second has one owner.
class Machines {
 public:
  // A time for which a machine served one node of a run.
  struct Served {
    std::size_t stint = 0;
    Interval when;
  };
  struct Service {
    std::vector<Served> times;  // empty unless the run started on all its nodes
    // From when the last of its nodes had a machine until the last lost it, also outside the piece.
    // None if the books have no machine for some node.
    std::optional<Interval> known;
    Time first_loss = Time::max();
  };

  // A stint that has not ended counts until `now`.
  Machines(const Books& books, Time now, const Config& config, Names& names);

  bool has_records() const { return !records_.empty(); }
  const RunRecord* record_of(const SacctRow& run) const;
  // In order of time.
  std::vector<const RunRecord*> records_of(JobId job) const;
  // While some machine served that exclusive run, and its meters had not all closed.
  Interval held_for(const RunRecord& record) const;
  Result<Service> service(const Piece& piece, Mode mode) const;
  const Stint& stint_of(const Served& served) const { return books_.stints[served.stint]; }
  // Moves a holding to a machine, of which it takes that many parts.
  void take(const Served& served, std::int64_t parts, Holding& holding);
  // Lets time that was kept after this run show under its name.
  void remember(const Piece& piece);
  // Once all runs have taken their share.
  void charge_rest(Slicer& slicer) const;

 private:
  struct Taken {
    Interval when;
    std::int64_t parts = 0;
    Line line;
    std::optional<Money> most_rate;
    bool is_excess = false;
  };
  struct Warm {
    std::size_t stint = 0;
    Time reach;  // The latest end of this stint and those before it.
  };
  using Nodes = std::map<std::string, std::vector<std::size_t>>;  // their stints

  Interval span_of(const Stint& stint) const { return {stint.from, stint.to.value_or(now_)}; }
  Result<Nodes> stints_by_node(const Piece& piece, Mode mode) const;
  void keep_remaining(const Piece& piece, Nodes& nodes) const;
  void place(const Stint& stint, Holding& holding) const;
  Holding owner_of_rest(const Stint& stint, const Taken* first_job) const;
  void charge_rest_of(std::size_t index, Slicer& slicer) const;

  const Books& books_;
  Time now_;
  const Config& config_;
  Names& names_;
  std::map<RunKey, const RunRecord*> records_;
  std::map<RunKey, std::vector<std::size_t>> exclusive_;  // stints by the run that they serve
  std::map<std::string, std::vector<Warm>> warm_;         // by their node, in order of time
  std::map<RunKey, std::tuple<JobRef, Name, Name>> kept_after_;  // the run's id, cluster and QOS
  std::vector<std::vector<Taken>> taken_;                        // by stint
};

// When the first of a run's meters opened, and when the last closed if all have.
std::optional<Time> first_opened(const RunRecord& record);
std::optional<Time> last_closed(const RunRecord& record);

}  // namespace capacity::billing
