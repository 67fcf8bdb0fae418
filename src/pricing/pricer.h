#pragma once

#include <optional>
#include <set>
#include <span>
#include <string>
#include <vector>

#include "capacity/pool.h"
#include "pricing/machines.h"
#include "pricing/slicer.h"

namespace capacity::billing {

// What is known of the cloud machines.
struct CloudBooks {
  enum class Access {
    kRead,
    kIgnored,     // runs in cloud partitions are billed for all the time that sacct shows
    kUnreachable  // they cannot be billed
  };
  Access access = Access::kIgnored;
  Books books;
  Time now;
};

// Time of a job on which sacct and the books disagree, and that no credit has written off.
struct Mismatch {
  enum class Lack { kMachine, kRow };
  JobRef job;
  Interval when;
  Lack lack = Lack::kMachine;
};

// Turns runs into charges. A GPU is charged from the moment nobody else can use it, to whoever
// keeps them out; waiting and the site's own faults never are.
class Pricer {
 public:
  Pricer(const Terms& terms, const CloudBooks& ledger, Names& names, Problems& problems,
         ChargeSink sink);

  // The rows of one job on one cluster, as merge_copies leaves them. False if its bill is
  // incomplete, which is reported or is among the mismatches.
  bool price(std::span<const SacctRow> rows);
  bool price(const SacctRow& run) { return price({&run, 1}); }
  // Those of the job that was priced last.
  const std::vector<Piece>& pieces() const { return pieces_; }
  // Charges the machine time that no run took, and notes the runs that had no row.
  void finish();

  const std::vector<Mismatch>& mismatches() const { return mismatches_; }
  bool has_rates() const { return slicer_.tariff().has_rates(); }
  const Slicer& slicer() const { return slicer_; }

 private:
  struct GpuType {
    Name type;
    std::int64_t parts = 0;
  };
  struct Gpus {
    std::vector<GpuType> types;
    std::int64_t parts = 0;
    std::string problem;
  };
  struct Place {
    Name pool;
    std::optional<Mode> mode;  // in a cloud partition
    bool charges_cpus = false;
    const Pool* shape = nullptr;  // of a cloud pool that is in the config
  };
  // What the earlier sizes of a run have used of its time limit.
  struct Clock {
    Time began;
    Seconds suspended{};
  };

  // A run that --truncate has printed in parts, up to the part that is being priced.
  struct Parts {
    Time submit;
    Clock clock;
    bool is_later = false;
  };

  bool is_foreign(Name cluster) const;
  const Gpus& gpus_of(Name gres);
  const Place& place_of(Name partition);
  void cap_runaway(SacctRow& run, Clock clock);
  bool price_piece(Piece& piece, bool foreign);
  bool price_from_sacct(Piece& piece, const Place& place, const Gpus& gpus, Holding& holding);
  void charge_pool_time(const Piece& piece, const Place& place, Holding holding);
  void warn_of_flaw(const SacctRow& run);
  bool price_from_ledger(Piece& piece, const Place& place, const Holding& holding);
  Time end_of_limit(const Piece& piece, Time began, Time ready);
  void charge_machines(const Piece& piece, const Place& place,
                       const std::vector<Machines::Served>& times, const Holding& holding);
  bool settle(const Mismatch& mismatch, Holding holding);
  void charge_wait(const SacctRow& run, Holding holding, Time until);

  const Terms& terms_;
  const CloudBooks& ledger_;
  Names& names_;
  Problems& problems_;
  Slicer slicer_;
  Machines machines_;
  const Books no_books_;
  const Machines no_machines_;             // for the jobs of other clusters
  std::vector<std::optional<Gpus>> gpus_;  // these two by Name
  std::vector<std::optional<Place>> places_;
  Parts parts_;
  std::vector<Piece> pieces_;
  std::map<const RunRecord*, Clock> clocks_;  // of the job that is being priced
  std::set<const RunRecord*> matched_;
  std::vector<Mismatch> mismatches_;
};

}  // namespace capacity::billing
