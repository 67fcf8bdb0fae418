#pragma once

#include <map>
#include <string>

namespace capacity::model {

struct Life {
  std::string broken;  // the promise, if one was
  std::string story;   // a line for each event
  // How many jobs with a deadline each limit of On time has excused. The rest are under "".
  std::map<std::string, int> deadlines;
  std::map<std::string, int> choices;  // How often jobs with choices met each fate.
};

// The seeds above this have resumable jobs, deadlines, notices and Spot that comes and goes.
constexpr unsigned kLongJobsAbove = 1'000'000;
// Those above this have, instead, several pools for a job and a site to burst from.
constexpr unsigned kChoicesAbove = 2'000'000;
// Those above this have neither, and rates by account, class and QOS.
constexpr unsigned kTariffsAbove = 3'000'000;

// Lives through the jobs and faults that a seed decides, and then through calm, in which every job
// must end and nothing may be left.
Life live_through(unsigned seed, bool tells_all = false);

}  // namespace capacity::model
