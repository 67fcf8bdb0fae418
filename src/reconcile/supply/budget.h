#pragma once

#include <optional>
#include <string>

#include "reconcile/effects.h"
#include "reconcile/need.h"
#include "reconcile/scope.h"

namespace capacity::reconciling {

// Makes budgets count a run that is being forgotten, or a stint that has closed, until a tally
// does.
void count_until_tallied(const View& view, const Run& run, Outlook& outlook);
void count_until_tallied(const View& view, const Runs& runs, const Stint& stint, Outlook& outlook);

// What an account may yet commit, as of the last sweep. None if it has no budget.
std::optional<Money> left_in_budget(const View& view, const Outlook& outlook,
                                    const std::string& account);

// Keeps new orders within the monthly budgets, for the length of one pass. What is left of a budget
// is its limit, less the last tally, less the most that can be added from that tally on. Only a
// sweep adds that up and holds jobs. Any other pass goes by the last sweep and the orders since.
class Budgets {
 public:
  Budgets(const View& view, const Scope& scope, const Needs& needs, const Fleet& fleet,
          const Sourcing& sourcing, Jobs& jobs, Outlook& outlook, Effects& out);

  // Why a need with no order may not have one, or none if it may. A refused need's job is held.
  std::optional<Wait> admit(const Need& need);
  // The same question, with no consequence.
  bool allows(const Need& need) const;
  // A need that was admitted has got its first order.
  void note_ordered(const Need& need);
  // Holds pending jobs that cannot fit, releases those that now do, and says how each budget
  // stands. Call it last, in a sweep.
  void review_pending_jobs();

 private:
  struct Shortfall {
    std::string account;  // The site has none.
    std::string text;
    bool for_good = false;  // The cost is over the whole budget.
  };

  std::string budget_of(const std::string& account) const;
  void add_up_spent();
  void commit_runs();
  void commit_machines();
  void commit_needs(const Needs& needs);
  Time latest_end(const Run& run, const Job* job) const;
  template <class Visit>
  void for_each_charge(const Need& need, Visit visit) const;
  Cost cost_of_need(const Need& need) const;
  Cost further_cost(const Need& need) const;
  void commit(const Need& need);
  Cost cost_of_pending(const Listed& listed) const;
  Cost cost_of_company(const Listed& listed) const;
  BudgetStatus status_of(const std::string& account, Money limit) const;
  std::optional<Shortfall> shortfall(const Cost& cost) const;
  void hold_for(const Job& job, const Shortfall& shortfall);
  void show_budgets();
  void hold_pending_jobs();
  void release_held_jobs();

  const View& view_;
  const Scope& scope_;
  const Fleet& fleet_;
  const Sourcing& sourcing_;
  Jobs& jobs_;
  Outlook& outlook_;
  Effects& out_;
  Cost committed_;
  std::map<JobId, Money> pledged_;  // How much of that is for each job that has choices.
  // What each shared partition had a need refused for, in this sweep.
  std::map<std::pair<const Pool*, Mode>, Cost> refused_;
};

}  // namespace capacity::reconciling
