#pragma once

#include <map>
#include <set>
#include <string>
#include <vector>

#include "pricing/names.h"
#include "pricing/sacct_row.h"

namespace capacity::billing {

// Judges whether exports hold the whole of a month. None says what it was asked for, so this goes
// by what is in them.
class Coverage {
 public:
  struct Doubt {
    std::string text;
    bool is_grave = false;  // The month should not be closed.
  };

  Coverage(Month month, const Zone& zone);

  // A row of the input, or one that a closed month has kept.
  void add_row(const SacctRow& row);
  // The runs and their parts once they are merged, with those of one job together.
  void add_run(const SacctRow& run);
  // One export that reaches across the month would hold any job that ran in it.
  std::vector<Doubt> doubts(const Names& names, bool is_one_export) const;

 private:
  struct Cluster {
    bool is_expected = false;  // It ran jobs in this month or the last.
    bool is_in_input = false;
    bool is_spanned = false;  // by one job
    std::set<Time> hours;     // in which a job of the input started
  };

  std::optional<Doubt> gap_in(const Cluster& cluster, const std::string& whose) const;

  const Zone& zone_;
  Interval month_;
  Interval since_last_month_;
  Interval starts_ = kNoTime;
  std::map<Name, Cluster> clusters_;
  std::map<std::pair<JobRef, Name>, Time> unfinished_;  // last seen running before the month's end
};

}  // namespace capacity::billing
