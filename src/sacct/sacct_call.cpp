#include "sacct/sacct_call.h"

namespace capacity::billing {

SacctCall sacct_call(const std::string& columns, const std::vector<std::string>& selection) {
  SacctCall call{{"sacct", "-a", "-X", "-D", "-P", "--noconvert",
                  std::string("--delimiter=") + SacctCall::kDelimiter, "-o", columns},
                 {{"TZ", "UTC"}, {"SLURM_TIME_FORMAT", "%s"}}};
  call.command.insert(call.command.end(), selection.begin(), selection.end());
  return call;
}

// sacct takes the epoch for "not given", and a period that has not begun for a mistake.
Interval askable_part(Interval period, Time latest) {
  return period.within({kAllTime.from + kDay, latest});
}

std::vector<std::string> jobs_during(Interval period) {
  const auto in_utc = [](Time time) { return format_time(time).substr(0, 19); };
  // With no states, sacct leaves out a job that was put on hold while it ran.
  return {"-s", "R,S,PD", "-S", in_utc(period.from), "-E", in_utc(period.to)};
}

}  // namespace capacity::billing
