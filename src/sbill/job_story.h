#pragma once

#include <iosfwd>
#include <optional>
#include <vector>

#include "sbill/bill.h"

namespace capacity::billing {

// One job's runs and charges, as they would be billed today.
struct JobStory {
  struct Attempt {
    SacctRow run;
    std::optional<RunRecord> record;
    bool listed = true;  // sacct has a row for it
  };

  // Fails if the job is not in the input.
  static Result<JobStory> find(Site& site, JobRef job, std::optional<Interval> period,
                               Narrowing only);

  // The arithmetic, and the evidence for it.
  void write(std::ostream& out, const Site& site) const;

  JobRef job;
  std::vector<Attempt> attempts;
  std::vector<Charge> charges;
  Basis basis;
  std::vector<SacctRow> rows;  // as they were read
};

// "2027-01-31 09:00:00 to 2027-01-31 11:00:00"
std::string format_interval(Interval interval, const Zone& zone);
// "job 42, $10.00: the file system was down (by root on 2027-02-01); credit 3"
std::string describe(const Credit& credit, const Site& site);

}  // namespace capacity::billing
