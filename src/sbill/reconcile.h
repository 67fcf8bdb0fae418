#pragma once

#include <iosfwd>

#include "invoice/explain.h"
#include "sbill/report.h"

namespace capacity::billing {

// Compares the invoices that the command line names with the broker's books.
Result<> reconcile_invoices(Site& site, std::optional<Interval> period, Format format,
                            std::ostream& out);

// Gives the stints that overlap a period, or none if there are no books to compare with.
using StintSource = std::function<std::optional<std::vector<Stint>>(Interval period)>;
Result<> reconcile_invoices(Site& site, std::optional<Interval> period, Format format,
                            const StintSource& stints_of, std::ostream& out);

struct Reconciliation {
  const Site& site;
  const invoice::Joined& joined;
  invoice::Explanation explanation;
  bool with_books = false;
};

void write_reconciliation(std::ostream& out, const Reconciliation& result, Format format);

}  // namespace capacity::billing
