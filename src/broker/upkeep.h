#pragma once

#include <memory>
#include <optional>
#include <string>
#include <utility>

#include "broker/host.h"
#include "ledger/history.h"

namespace capacity {

// The slow work on the ledger's history, which runs on a thread of its own: adding up the month for
// the budgets, and pruning.
class Upkeep {
 public:
  explicit Upkeep(const Host& host) : host_(host) {}

  // Starts what is due. The ledger must have all that had happened by `committed`.
  void advance(const std::shared_ptr<const Config>& config, const std::string& cluster,
               Time committed);
  // A new config may have other rates or budgets, so the next tally is due at once.
  void reconsider() { next_tally_ = {}; }

  // The last one that succeeded.
  const std::optional<Tally>& tally() const { return tally_; }
  // Whether there has been a new one since the last call.
  bool take_news() { return std::exchange(has_news_, false); }
  // Why the last tally failed, if it did.
  const std::string& problem() const { return problem_; }

 private:
  void start_tally(const std::shared_ptr<const Config>& config, const std::string& cluster,
                   Time until);
  void start_pruning(const std::shared_ptr<const Config>& config);

  Host host_;
  bool busy_ = false;
  std::optional<Tally> tally_;
  bool has_news_ = false;
  std::string problem_;
  Instant next_tally_;
  Instant next_pruning_;
  std::optional<history::Period> not_needed_;  // This is known while a day's pruning is under way.
};

}  // namespace capacity
