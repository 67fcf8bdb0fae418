#pragma once

#include <map>
#include <set>
#include <string>
#include <vector>

#include "reconcile/effects.h"
#include "reconcile/need.h"
#include "reconcile/scope.h"

namespace capacity::reconciling {

using Machines = std::vector<const Machine*>;

// The machines that needs can be given in this pass: spares, those that still boot, and those that
// serve a node with no job.
class Spares {
 public:
  // Confirms each need's claims from earlier passes, and drops those that no longer hold.
  Spares(const View& view, const Scope& scope, const Needs& needs, Fleet& fleet, Jobs& jobs,
         Sourcing& sourcing, Effects& out);

  // Claims machines for the need, or has them leave their nodes for it. A job whose machines still
  // boot changes to any that are ready sooner. Returns false if only an order can help.
  bool claim_for(const Need& need);
  // All that the need has claimed, which is its whole count or none.
  const Machines& claimed_by(const Need& need) { return claims_[need.purpose]; }
  // Those of a pool that no need has claimed or waits for, the best first.
  Machines left_in(const Pool& pool) const;

 private:
  bool comes_free(const Machine& machine) const;
  Machines confirm_claims(const Need& need, const Machines& claimed, Jobs& jobs);
  Machines choose_for(const Need& need);
  void take(const Need& need, const Machines& chosen);
  void set_claim(const Machine& machine, const std::optional<Purpose>& claim);

  const View& view_;
  const Runs& runs_;
  Fleet& fleet_;
  Sourcing& sourcing_;
  Effects& out_;
  std::map<Purpose, Machines> claims_;
  std::map<const Machine*, std::size_t> ranks_;
  std::map<std::string, std::map<std::size_t, const Machine*>> left_;  // By pool and rank.
};

}  // namespace capacity::reconciling
