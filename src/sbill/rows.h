#pragma once

#include <set>

#include "sbill/bill.h"
#include "sbill/row_store.h"
#include "system/progress.h"

namespace capacity::billing {

// The rows that a bill is made from, and what is known of them as a whole.
class Rows {
 public:
  using Visit = std::function<void(const std::vector<SacctRow>& rows)>;

  Rows(Site& site, const Request& request, Interval period)
      : site_(site), request_(request), period_(period) {}

  // From the files, or else from sacct.
  Result<> read(const Needs& needs);
  void add(const SacctRow& run);

  // From the first start to the last end.
  Interval span() const { return span_; }
  // Whole runs decide their own share, so the ledger must reach past the period.
  Interval ledger_span() const;
  bool any_gpu() const { return any_gpu_; }

  // Gives `raw` all the rows with one id, and then `merged` the runs of each cluster's job.
  Result<> each_job(const Visit& raw, const Visit& merged);

 private:
  Site& site_;
  const Request& request_;
  Interval period_;
  Progress progress_{"sbill"};
  RowStore store_;
  std::int64_t count_ = 0;
  bool any_gpu_ = false;
  Interval span_ = kNoTime;
  Interval in_clouds_ = kNoTime;
  Interval locking_ = kNoTime;
  std::set<JobRef> resized_at_edge_;
};

}  // namespace capacity::billing
