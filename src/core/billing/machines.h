#pragma once

#include <map>
#include <string>
#include <vector>

#include "capacity/books.h"
#include "core/billing/slicer.h"

namespace capacity::billing {

// The cloud machines in the broker's books. Runs take their share of each stint, and what is left
// goes to whoever held the machine, so that every machine-second has one owner.
class Machines {
 public:
  // A time for which a machine served one node of a run.
  struct Served {
    std::size_t stint = 0;
    Interval when;
  };

  // A stint that has not ended counts until `now`.
  Machines(const Books& books, Time now, const Config& config, Names& names);

  const RunRecord* record_of(const Run& run) const;
  // Empty unless the run started on all its nodes.
  Result<std::vector<Served>> served(const Run& run, Mode mode) const;
  // Moves a run's holding to a machine: all of it for an exclusive job, else the run's share.
  void take(const Served& served, const Run& run, Holding& holding);
  // Lets time that was kept after this run show under its name.
  void remember(const Run& run);
  // Once all runs have taken their share.
  void charge_rest(Slicer& slicer) const;

 private:
  struct Taken {
    Interval when;
    std::int64_t parts = 0;
    Line line;
  };

  Interval span_of(const Stint& stint) const { return {stint.from, stint.to.value_or(now_)}; }
  Result<std::map<std::string, std::vector<std::size_t>>> stints_by_node(const Run& run,
                                                                         Mode mode) const;
  void place(const Stint& stint, Holding& holding) const;
  Line owner_of_rest(const Stint& stint, const Taken* first_job) const;
  void charge_rest_of(std::size_t index, Slicer& slicer) const;

  const Books& books_;
  Time now_;
  const Config& config_;
  Names& names_;
  std::map<RunKey, const RunRecord*> records_;
  std::map<RunKey, std::vector<std::size_t>> exclusive_;  // stints by the run that they serve
  std::map<std::string, std::vector<std::size_t>> warm_;  // stints by their node
  std::map<RunKey, std::pair<JobRef, Name>> kept_after_;  // the run's id and cluster
  std::vector<std::vector<Taken>> taken_;                 // by stint
};

}  // namespace capacity::billing
