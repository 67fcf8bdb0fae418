#pragma once

#include <map>
#include <vector>

#include "pricing/terms.h"

namespace capacity::billing {

// The credits for jobs and outages that are in force in a period. It notes what each has met.
class Refunds {
 public:
  Refunds(const Terms& terms, const Names& names, Problems& problems);

  // When the time that some credit covers starts or ends.
  std::vector<Time> changes() const;
  // The credit that makes that moment of the line's time the site's, or null.
  const Credit* excusing(const Line& line, Time time) {
    return excuses_.empty() ? nullptr : find_excuse(line, time);
  }
  // The amounts that are dated while a run held its resources.
  std::vector<const Credit*> amounts_of(const Line& line, Interval held);
  // The credits for jobs that no job has met.
  std::vector<int> unmet() const;

 private:
  const Credit* find_excuse(const Line& line, Time time);
  void meet(const Credit& credit, const Line& line);

  const Names& names_;
  Problems& problems_;
  std::vector<const Credit*> excuses_;
  std::multimap<JobRef, const Credit*> amounts_;
  std::map<const Credit*, Name> met_;  // with the job's cluster
};

}  // namespace capacity::billing
