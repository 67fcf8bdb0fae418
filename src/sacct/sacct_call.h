#pragma once

#include <map>
#include <string>
#include <vector>

#include "pricing/calendar.h"

// How to run sacct so that its output can be read exactly.
namespace capacity::billing {

struct SacctCall {
  static constexpr const char* kDelimiter = "\x1f";

  std::vector<std::string> command;
  std::map<std::string, std::string> environment;
};

// No column may be free text, or what users type could break or forge a row.
SacctCall sacct_call(const std::string& columns, const std::vector<std::string>& selection);

// The part of a period that sacct can be asked about.
Interval askable_part(Interval period, Time latest);
// The selection of every job that waited or ran in such a part.
std::vector<std::string> jobs_during(Interval period);

}  // namespace capacity::billing
