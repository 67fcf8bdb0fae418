#pragma once

#include <optional>
#include <vector>

#include "model/books.h"
#include "pricing/credit.h"
#include "pricing/tariff.h"

namespace capacity::billing {

// What a bill is made under.
struct Terms {
  const Config& config;
  const Zone& zone;
  const std::vector<Credit>& credits;
  Interval period = kAllTime;
  bool daily = false;  // no charge crosses midnight, and each knows its day
};

// How charged time divides, in parts of kWhole. The rest is of the holding's own kind.
struct TimeShares {
  std::int64_t used = 0;
  std::int64_t idle = 0;
  std::int64_t unasked = 0;  // GPUs that came with an exclusive node
};

// Something that one party held for a while, before it has a price.
struct Holding {
  Line line;
  Interval when;
  Name node;
  std::int64_t gpu_parts = 0;
  std::int64_t cpus = 0;
  std::int64_t memory_mb = 0;
  // On a cloud machine: the stint, and the parts of its GPUs or, if it has none, of the machine.
  const Stint* stint = nullptr;
  std::int64_t stint_parts = 0;
  std::optional<Money> most_rate;  // of its quote
  // Jobs' shares of a machine can add up to more than the machine. So a share beyond a job's own
  // GPUs is charged in full, and what the site paid for it is booked apart, from what is left.
  enum class Side : std::uint8_t { kBoth, kCharge, kPayment } side = Side::kBoth;
  TimeShares usage;
  const SacctRow* run = nullptr;  // whose suspended time is not charged
};

// Cuts holdings wherever the period, a day, a rate or a credit starts or ends, and prices each
// slice. The same moment gets the same price however it is cut.
class Slicer {
 public:
  Slicer(const Terms& terms, Names& names, Problems& problems, ChargeSink sink);

  // False if some of it has no rate, which is reported.
  bool charge(const Holding& holding);
  // For charges that are money alone.
  void charge_amount(const Line& line, Time time, Money amount);
  // Whether credits cover all of that time that is in the period.
  bool is_excused(Line line, Interval when) const;
  const Tariff& tariff() const { return tariff_; }

 private:
  struct Excuse {
    JobRef job;
    Name pool;
    Interval when;
  };

  Time next_cut(Time time) const;
  bool charge_slice(const Holding& holding, Interval slice);
  void excuse(Line& line, Time time) const;
  // Fills in the line's rate, and gives the parts of its unit. None if it has no rate.
  std::optional<std::int64_t> price(const Holding& holding, Time time, Line& line) const;
  void emit(const Holding& holding, Charge& charge, std::int64_t gpu_parts,
            std::int64_t parts) const;

  const Terms& terms_;
  const Names& names_;
  Problems& problems_;
  ChargeSink sink_;
  Tariff tariff_;
  std::vector<Excuse> excuses_;
  std::vector<Time> cuts_;
};

}  // namespace capacity::billing
