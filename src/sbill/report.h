#pragma once

#include <iosfwd>
#include <string>
#include <vector>

#include "sbill/bill.h"
#include "sbill/itemization.h"
#include "sbill/sheet.h"
#include "sbill/tally.h"

namespace capacity::billing {

enum class Format { kTable, kCsv, kJson, kFocus, kHtml };

// A bill's lines, summed as its format needs.
struct Report {
  Report(const Site& of, Request what, std::vector<Dimension> by, Format as);
  void add(const Charge& charge);

  // "2027-01 (Europe/Oslo), closed on 2027-02-03 by root"
  std::string title() const;
  std::string money(Wide cost) const;
  // The total that people see. For a month it is the sum of the statements, each in whole cents.
  Totals billed() const;

  const Site& site;
  Request request;
  Format format;
  Basis basis;
  Totals total;
  Groups groups;
  std::optional<Groups> statements;  // by account, if the bill is of whole statements
  LineSums clouds;                   // by cloud, kind and cause
  Groups days;                       // by day and account, for charts
  Groups waste;             // the jobs with time that was charged and not worked, for charts
  LineSums items;           // FOCUS's rows
  Itemization itemization;  // for the page
};

// What one cloud was paid for one kind of time, against what was charged for it.
struct CloudItem {
  std::string cloud;
  std::string item;  // empty for the cloud's total, which follows its items
  Amounts amounts;
};
// See describe() for `sampled`.
std::vector<CloudItem> cloud_items(const Report& report, bool sampled = true);

// The kinds of time that reports show, in their order.
constexpr std::array<Kind, 8> kTimeKinds{Kind::kUsed,      Kind::kIdle,    Kind::kUnknown,
                                         Kind::kJobError,  Kind::kHeld,    Kind::kWaiting,
                                         Kind::kSiteFault, Kind::kOverhead};

// Its last row is the total. Columns that hold only zeros are left out.
Sheet group_sheet(const Report& report, std::size_t most_rows);
Sheet cloud_sheet(const Report& report);

// Explains the column to a reader who would take it for time that belongs to nobody.
constexpr std::string_view kUnknownMeans =
    "Unknown time is charged as usual; no sample says whether its GPUs were busy.";

// "12.50"
std::string format_hours(Wide time);
// Whether that is more than "0.00".
inline bool shows_as_hours(Wide time) { return time * 200 >= kHour; }
// "job_error_gpu_seconds"
std::string column_of(Kind kind);
// One row of CSV. Text goes through csv_text first.
void write_csv_row(std::ostream& out, const std::vector<std::string>& cells);
// Quoted as needed, and never a formula.
std::string csv_text(std::string_view text);

void write_sheet(std::ostream& out, const Sheet& sheet);
void write_table(std::ostream& out, const Report& report);
void write_csv(std::ostream& out, const Report& report);
void write_cloud_csv(std::ostream& out, const Report& report);
void write_json(std::ostream& out, const Report& report);
void write_focus(std::ostream& out, const Report& report);
void write_html(std::ostream& out, const Report& report);

}  // namespace capacity::billing
