#pragma once

#include <map>
#include <string>
#include <vector>

#include "reconcile/pass.h"

namespace capacity::reconciling {

// Keeps new orders within the monthly budgets, for the length of one pass. What is left of a budget
// is its limit, less the last tally, less the most that can be added from that tally on.
class Budgets {
 public:
  explicit Budgets(Pass& pass);

  // Whether a need with no order yet may have one. If not, it is told why and its jobs are held.
  bool admit(const Need& need);
  // The same question, with no consequence.
  bool allows(const Need& need) const;
  // Holds pending jobs that cannot fit, and releases those that now do. Call it last.
  void finish();

 private:
  // The most that something can still cost.
  struct Cost {
    std::map<std::string, Money> charged;  // by budget
    Money paid;                            // by the site
  };
  struct Shortfall {
    std::string account;  // empty for the site
    std::string text;
    bool for_good = false;  // the cost is over the whole budget
  };

  std::string budget_of(const std::string& account) const;
  void commit(const Cost& cost);
  void commit_runs();
  void commit_machines();
  void commit_needs();
  Cost cost_of_need(const Need& need) const;
  Cost cost_of_pending(const Listed& listed) const;
  std::optional<Money> limit_of(const std::string& account) const;
  BudgetStatus status_of(const std::string& account, Money limit) const;
  std::optional<Shortfall> shortfall(const Cost& cost) const;
  void hold_for(const Job& job, const Shortfall& shortfall);
  void hold_pending_jobs();
  void release_held_jobs();

  Pass& pass_;
  const Spending* tally_;               // null until there is one, and if no budget is set
  std::map<std::string, Money> spent_;  // by budget
  Cost committed_;
};

}  // namespace capacity::reconciling
