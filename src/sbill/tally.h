#pragma once

#include <array>
#include <map>
#include <optional>
#include <string>
#include <string_view>
#include <unordered_map>
#include <vector>

#include "pricing/charge.h"

// Sums of charges.
namespace capacity::billing {

enum class Dimension {
  kAccount,
  kUser,
  kJob,
  kPool,
  kSource,
  kDay,
  kCluster,
  kGpu,
  kQos,
  kDepartment,
  kMonth
};
constexpr std::array<std::string_view, 11> kDimensionNames{
    "account", "user", "job", "pool",       "source", "day",
    "cluster", "gpu",  "qos", "department", "month"};

constexpr std::string_view name_of(Dimension by) {
  return kDimensionNames[static_cast<std::size_t>(by)];
}
std::string label_of(const Line& line, Dimension by, const Names& names);
// Job ids and days by number, the others by name.
bool comes_before(const Line& a, const Line& b, const std::vector<Dimension>& by,
                  const Names& names);

// One row of a report.
struct Totals {
  std::array<Wide, static_cast<std::size_t>(Kind::kOverhead) + 1> gpu_time{};  // by Kind
  Wide service_units = 0;
  Wide cost = 0;  // with its credits and corrections
  Wide credits = 0;
  Wide corrections = 0;
  Wide fees = 0;

  void add(const Line& line, const Amounts& amounts);
  Wide time_of(Kind kind) const { return gpu_time.at(static_cast<std::size_t>(kind)); }
  Wide charged_time() const;
  // Whether any sample has told used time from idle.
  bool is_sampled() const { return time_of(Kind::kUsed) != 0 || time_of(Kind::kIdle) != 0; }
  bool operator==(const Totals&) const = default;
};

// Totals by some dimensions.
class Groups {
 public:
  using Row = std::pair<const Line, Totals>;

  explicit Groups(std::vector<Dimension> by);
  Groups(const Groups&) = delete;

  void add(const Line& line, const Amounts& amounts);
  const std::vector<Dimension>& by() const { return by_; }
  std::vector<const Row*> sorted(const Names& names) const;

 private:
  Totals& row_of(const Line& line);

  std::vector<Dimension> by_;
  bool of_people_;  // so the site's own time has no row
  std::unordered_map<Line, Totals, LineHash> rows_;
  // The usual bill is by one name, which finds its row with no hashing.
  Name Line::*only_name_;
  std::vector<Totals*> by_name_;
};

// Service-unit hours are summed by month, account and unit, and rounded up once.
class UnitRounding {
 public:
  void add(const Line& line, const Amounts& amounts);
  // The lines that bring each sum up to whole hours, at the rate that most of its hours had, and
  // its cost to whole cents.
  LineSums lines() const;

 private:
  struct Sum {
    Amounts amounts;
    Day last_day;
    std::map<Money, Wide> by_rate;
  };
  std::unordered_map<Line, Sum, LineHash> sums_;
};

}  // namespace capacity::billing
