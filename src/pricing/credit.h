#pragma once

#include <optional>
#include <string>

#include "capacity/money.h"
#include "pricing/charge.h"

namespace capacity::billing {

// Who undid something in the books, when and why.
struct Undoing {
  std::string reason;
  Time time;
  std::string by;
};

// A refund, or an amount for an account. With no amount, the time that it covers becomes the
// site's.
struct Credit {
  enum class Effect { kCredit, kFee, kPrepayment };

  JobRef job;        // none for an outage or an account
  std::string pool;  // of an outage; empty for all
  // An amount is dated, and belongs to the run of `job` that held its resources then. So the record
  // needs no account or user, and shows on the bill only of those who can see the job.
  Interval when;
  std::optional<Money> amount;  // never negative
  std::string reason;
  Time recorded;
  std::string recorded_by;
  int number = 0;
  std::string cluster;  // empty for all, or if the job's input did not say
  std::string account;  // only if it is for a whole account
  Effect effect = Effect::kCredit;
  std::optional<Undoing> withdrawn;
  // The span of the charges that a job's amount was weighed against. Version 1 does not say.
  Interval weighed = kNoTime;

  bool is_for_account() const { return !account.empty(); }
  // Whether it is about that line's job, pool or account, whatever the time.
  bool concerns(const Line& line, const Names& names) const {
    if (is_for_account()) return !line.job && account == names[line.account];
    if (!cluster.empty() && line.cluster != Name{} && cluster != names[line.cluster]) return false;
    return job ? job.covers(line.job) : pool.empty() || pool == names[line.pool];
  }
  // Whether it gives lines of that kind.
  bool explains(const Line& line) const {
    if (!amount) return line.cause == (job ? Cause::kRefund : Cause::kOutage);
    return effect != Effect::kPrepayment &&
           line.kind == (effect == Effect::kFee ? Kind::kFee : Kind::kCredit);
  }
};

}  // namespace capacity::billing
