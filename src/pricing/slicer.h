#pragma once

#include <map>
#include <optional>
#include <vector>

#include "model/books.h"
#include "pricing/refunds.h"
#include "pricing/tariff.h"

namespace capacity::billing {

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
  Resources resources;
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
  // `home` is the cluster of the lines that name none.
  Slicer(const Terms& terms, std::string home, Names& names, Problems& problems, ChargeSink sink);

  // False if some of it has no rate, which is reported.
  bool charge(const Holding& holding);
  // For charges that are money alone.
  void charge_amount(const Line& line, Time time, Money amount);
  // Gives back the amounts that were credited to a run which held its resources then.
  void credit_amounts(const Line& line, Interval held);
  // Whether credits cover all of that time that is in the period.
  bool is_excused(Line line, Interval when);
  // Counts the time of a job with no GPU that no rate prices.
  void note_unpriced(Name pool, JobRef job, std::int64_t cpus, Interval when);
  // Warns of all that was counted.
  void report_unpriced() const;

  const Tariff& tariff() const { return tariff_; }
  const Refunds& refunds() const { return refunds_; }

 private:
  struct Unpriced {
    std::int64_t jobs = 0;
    JobRef last;
    Wide cpu_seconds = 0;
  };

  Time next_cut(Time time) const;
  bool charge_slice(const Holding& holding, Interval slice);
  void charge_item(const Holding& holding, Charge& charge, const Rating::Item& item,
                   std::int64_t gpu_parts) const;
  void excuse(Line& line, Time time);
  // Sets `rating_`. False if it has no rate.
  bool rate(const Holding& holding, const Line& line, Time time);
  // False if that is an error.
  bool report_no_rate(const Holding& holding, const Line& line, Interval slice);
  void emit(const Holding& holding, Charge& charge, std::int64_t gpu_parts,
            std::int64_t parts) const;

  const Terms& terms_;
  Names& names_;
  Problems& problems_;
  ChargeSink sink_;
  Tariff tariff_;
  Refunds refunds_;
  std::vector<Time> cuts_;
  std::map<Name, Unpriced> unpriced_;  // by pool
  // These two are of the slice at hand. To make them anew for each takes a tenth of a bill's time.
  Charge charge_;
  Rating rating_;
};

}  // namespace capacity::billing
