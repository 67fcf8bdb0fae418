#pragma once

#include <optional>
#include <vector>

#include "capacity/pool.h"
#include "core/billing/machines.h"
#include "core/billing/slicer.h"

namespace capacity::billing {

// What is known of the cloud machines.
struct Ledger {
  enum class State {
    kRead,
    kIgnored,     // runs in cloud partitions are billed for all the time that sacct shows
    kUnreachable  // they cannot be billed
  };
  State state = State::kIgnored;
  Books books;
  Time now;
};

// Turns runs into charges. A GPU is charged from the moment nobody else can use it, to whoever
// keeps them out; waiting and the site's own faults never are.
class Pricer {
 public:
  Pricer(const Terms& terms, const Ledger& ledger, Names& names, Problems& problems,
         ChargeSink sink);

  // Each run once, as merge_copies leaves them. False if its bill is incomplete, which is reported.
  bool price(Run run);
  // Charges the machine time that no run took.
  void finish();

  bool has_rates() const { return slicer_.tariff().has_rates(); }
  const RunRecord* record_of(const Run& run) const { return machines_.record_of(run); }

 private:
  struct Share {
    Name type;
    std::int64_t parts = 0;
  };
  struct Gpus {
    std::vector<Share> shares;
    std::int64_t parts = 0;
    std::string problem;
  };
  struct Place {
    Name pool;
    std::optional<Mode> mode;  // in a cloud partition
    bool charges_cpus = false;
  };

  const Gpus& gpus_of(Name gres);
  const Place& place_of(Name partition);
  void cap_runaway(Run& run, Time began);
  bool price_from_sacct(Run& run, const Gpus& gpus, Holding& holding);
  bool price_from_ledger(Run& run, Mode mode, const Holding& holding);
  void charge_wait(const Run& run, Holding holding, Time until);
  void credit_amounts(const Run& run, Line line);

  const Terms& terms_;
  const Ledger& ledger_;
  Names& names_;
  Problems& problems_;
  Slicer slicer_;
  Machines machines_;
  std::vector<std::optional<Gpus>> gpus_;  // these two by Name
  std::vector<std::optional<Place>> places_;
  std::multimap<JobRef, const Credit*> amounts_;
};

}  // namespace capacity::billing
