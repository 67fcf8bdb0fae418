#pragma once

#include <functional>
#include <optional>
#include <vector>

#include "model/books.h"
#include "pricing/archive.h"
#include "pricing/pricer.h"
#include "sacct/sacct.h"
#include "sbill/site.h"

namespace capacity::billing {

// What to bill.
struct Request {
  std::optional<Interval> period;  // none for the whole input, or the whole job
  std::optional<JobRef> job;
  bool daily = false;  // each line must know its day
  Needs needs;
  bool writing_off = false;  // the job's mismatches go into the basis, and are no errors
};

struct Listener {
  // Lines of closed months, corrections and rounding have no `when`.
  ChargeSink charge;
  std::function<void(const Piece&)> run;  // may be empty
};

// What a bill rests on.
struct Basis {
  bool priced = false;       // else it shows time alone
  bool with_clouds = false;  // it holds all that the site paid
  std::vector<Closing> closings;
  std::vector<Credit> credits;
  std::vector<Mismatch> mismatches;
};

// Reads sacct, the broker's books and the archive, and hands over every line of the bill. What is
// doubtful or missing is in the site's problems. Fails if the request's job is not in the input.
Result<Basis> make_bill(Site& site, const Request& request, const Listener& listener);

}  // namespace capacity::billing
