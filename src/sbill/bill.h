#pragma once

#include <functional>
#include <optional>
#include <vector>

#include "model/books.h"
#include "pricing/archive.h"
#include "pricing/pricer.h"
#include "sacct/sacct.h"
#include "sbill/narrowing.h"
#include "sbill/site.h"

namespace capacity::billing {

// What to bill.
struct Request {
  std::optional<Interval> period;  // none for the whole input, or the whole job
  std::optional<JobRef> job;
  bool daily = false;  // each line must know its day
  Needs needs;
  bool writing_off = false;  // the job's mismatches go into the basis, and are no errors
  Narrowing only;
  enum class DepartmentsWanted { kNo, kIfKnown, kYes } departments = DepartmentsWanted::kNo;
};

struct Listener {
  // Lines of closed months, corrections and rounding have no `when`.
  ChargeSink charge;
  std::function<void(const Piece&)> run;  // This and the next may be empty.
  // One job's rows, as the input and closed months have them. `checked` is the closed time in which
  // they can make corrections.
  std::function<void(const std::vector<SacctRow>& rows, Interval checked)> rows;
};

// What a bill rests on.
struct Basis {
  bool priced = false;       // else it shows time alone
  bool with_clouds = false;  // it holds all that the site paid
  std::vector<Closing> closings;
  std::vector<Credit> credits;
  std::vector<Mismatch> mismatches;
  std::vector<int> unmet_credits;  // the numbers of those whose jobs are not in the input
  std::string cluster;             // the broker's
};

// Reads sacct, the broker's books and the archive, and hands over every line of the bill. What is
// doubtful or missing is in the site's problems. Fails if the request's job is not in the input.
Result<Basis> make_bill(Site& site, const Request& request, const Listener& listener);

}  // namespace capacity::billing
