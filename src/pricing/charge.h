#pragma once

#include <array>
#include <cstdint>
#include <functional>
#include <optional>
#include <string>
#include <string_view>
#include <unordered_map>

#include "capacity/money.h"
#include "capacity/price.h"
#include "pricing/sacct_row.h"

namespace capacity::billing {

using capacity::kWhole;

// Whose time it was, and what it went on.
enum class Kind : std::uint8_t {
  kUsed,  // the first five are charged
  kIdle,
  kUnknown,
  kJobError,
  kHeld,
  kWaiting,
  kSiteFault,
  kOverhead,
  kCredit,    // money alone
  kRounding,  // of service units, up to whole hours
  kFee,       // money alone, charged to an account for something that Slurm does not count
};
constexpr std::array<std::string_view, 11> kKindNames{
    "used",       "idle",     "unknown", "job error", "held", "waiting",
    "site fault", "overhead", "credit",  "rounding",  "fee"};

// Why time was held, a site fault or overhead.
enum class Cause : std::uint8_t {
  kNone,
  kExclusive,
  kUserExclusive,
  kKept,
  kWindow,
  kNodeFailure,
  kFailedBoot,
  kMachineFault,
  kOutage,
  kRefund,
  kBoot,
  kWarm,
  kUnusedReservation,
  kLostRace,
  kSuspended,
  kCpus,
  kMemory,
  kPastLimit,
  kLostMachine,
  kOverlap,
};
constexpr std::array<std::string_view, 20> kCauseNames{"",
                                                       "exclusive",
                                                       "user-exclusive",
                                                       "kept",
                                                       "window",
                                                       "node failure",
                                                       "failed boot",
                                                       "machine fault",
                                                       "outage",
                                                       "refund",
                                                       "boot",
                                                       "warm and idle",
                                                       "unused reservation",
                                                       "lost race",
                                                       "suspended",
                                                       "CPUs",
                                                       "memory",
                                                       "past its limit",
                                                       "lost machine",
                                                       "overlap"};

constexpr bool is_charged(Kind kind) { return kind <= Kind::kHeld; }
constexpr std::string_view name_of(Kind kind) { return kKindNames[static_cast<std::size_t>(kind)]; }
constexpr std::string_view name_of(Cause why) { return kCauseNames[static_cast<std::size_t>(why)]; }
// "held (kept)". Where nothing was `sampled`, unknown time is simply "charged".
std::string describe(Kind kind, Cause cause = Cause::kNone, bool sampled = true);

// What a rate is per hour of.
enum class Unit : std::uint8_t { kGpu, kMachine, kServiceUnit, kCpu, kMemory, kNode, kBilling };
constexpr std::array<std::string_view, 7> kUnitNames{"GPU", "machine", "service unit", "CPU",
                                                     "GiB", "node",    "billing unit"};
constexpr std::string_view name_of(Unit unit) { return kUnitNames[static_cast<std::size_t>(unit)]; }

// All that a bill can be grouped by.
struct Line {
  JobRef job;   // none for a machine's time that no job caused
  Time submit;  // tells the job's runs apart
  Name cluster;
  Name account;  // empty with no job: the site's
  Name user;
  Name pool;  // the partition, on the site's own nodes
  Name source;
  Name cloud;
  Name product;  // the GPU type or the service unit
  Name gpu;      // the job's type, whatever the unit
  Name qos;
  Name department;  // set only where a report needs it
  Name reason;      // of a credit, a fee or a correction
  Money rate;
  Day day;       // set only where a report needs it
  Day corrects;  // the first day of the closed month that it corrects, or the epoch
  Kind kind = Kind::kUnknown;
  Cause cause = Cause::kNone;
  Unit unit = Unit::kGpu;

  bool is_correction() const { return corrects != Day{}; }
  // It keeps the quantity and the rate that it would have been charged at, and costs nothing.
  bool is_refunded() const { return cause == Cause::kRefund || cause == Cause::kOutage; }
  bool is_money_alone() const { return kind == Kind::kCredit || kind == Kind::kFee; }
  bool operator==(const Line&) const = default;
};

struct LineHash {
  std::size_t operator()(const Line& line) const noexcept;
};

struct Amounts {
  Wide gpu_time = 0;  // parts x seconds
  Wide quantity = 0;  // the same, in the line's unit
  Wide cost = 0;      // quantity x micro-units an hour, charged to the account
  Wide paid = 0;      // the same, paid to the cloud

  Amounts& operator+=(const Amounts& other) {
    gpu_time += other.gpu_time;
    quantity += other.quantity;
    cost += other.cost;
    paid += other.paid;
    return *this;
  }
  Amounts operator-() const { return {-gpu_time, -quantity, -cost, -paid}; }
  bool operator==(const Amounts&) const = default;
};

// The site's own time is on nobody's bill.
inline bool has_payer(const Line& line, const Amounts& amounts) {
  return line.job || line.account != Name{} || amounts.cost != 0;
}

struct Charge {
  Line line;
  Amounts amounts;
  Interval when;
  Seconds seconds{};  // of `when` that count; less than all of it if the job was suspended
  Name node;          // on a cloud machine
  Name rule;          // in words, the rules of the tariff that gave its rate
  std::optional<Unit> decided_by;  // where a job pays for the largest of its shares
};

using LineSums = std::unordered_map<Line, Amounts, LineHash>;
using ChargeSink = std::function<void(const Charge&)>;

// Rounded half away from zero, and saturated.
std::int64_t rounded_ratio(Wide amount, Wide divisor);
// "1.25", with exactly that many decimals.
std::string format_ratio(Wide amount, Wide divisor, int decimals);

constexpr Wide kHour = Wide{kWhole} * 3600;        // of a quantity
constexpr Wide kCurrencyUnit = kHour * 1'000'000;  // of a cost
constexpr Wide kCent = kCurrencyUnit / 100;
constexpr Wide to_cost(Money money) { return kHour * money.micros; }
inline Money to_cents(Wide cost) { return {rounded_ratio(cost, kCent) * 10'000}; }
inline std::int64_t to_seconds(Wide time) { return rounded_ratio(time, kWhole); }

}  // namespace capacity::billing
