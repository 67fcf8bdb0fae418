#pragma once

#include <vector>

#include "pricing/archive.h"
#include "sbill/site.h"

namespace capacity::billing {

// Finds the runs in the input that no month has billed, and that are too old to be corrections.
class LateRuns {
 public:
  // `too_old` is the closed months that are no longer checked for changes.
  LateRuns(Site& site, Interval too_old) : site_(site), too_old_(too_old) {}

  // One job's rows, as the input and the checked months have them. Jobs come in order.
  void add(const std::vector<SacctRow>& rows) {
    if (!too_old_.empty()) weigh(rows);
  }
  // `closed` is all the closed months. The old ones are read only if the input has runs in them.
  Result<> warn(const Archive& archive, Interval closed);

 private:
  // Years of exports may be given at once, so this holds no more of a row than it must.
  struct Suspect {
    JobRef job;
    Name cluster;
    Time submit;
    Interval held;
    bool is_cleared = false;

    bool is(const SacctRow& row) const;
  };

  void weigh(const std::vector<SacctRow>& rows);
  Month first_month_of(const Suspect& suspect) const;
  Result<> clear_those_of(const Archive& archive, Month month);

  Site& site_;
  Interval too_old_;
  std::vector<Suspect> suspects_;  // in order of job
};

}  // namespace capacity::billing
