#include "sbill/sieve.h"

namespace capacity::billing {

Sieve::Sieve(Site& site, const Request& request, const Listener& listener)
    : site_(site),
      request_(request),
      listener_(listener),
      departments_(site, request.departments == Request::DepartmentsWanted::kYes) {}

bool Sieve::wants(const Line& line) const {
  return (!request_.job || request_.job->covers(line.job)) &&
         (!request_.only.any() || request_.only.allows(line, site_.names));
}

Listener Sieve::listener() {
  Listener sieved{.rows = listener_.rows};
  sieved.charge = [this](const Charge& charge) {
    if (!wants(charge.line)) return;
    const auto account = charge.line.account.value;
    if (is_account_.size() <= account) is_account_.resize(account + 1);
    is_account_[account] = 1;
    pass(charge);
  };
  if (!request_.job && !listener_.run) return sieved;
  sieved.run = [this](const Piece& piece) {
    const auto& run = piece.run;
    if (!wants({.job = run.job, .cluster = run.cluster, .account = run.account, .user = run.user}))
      return;
    found_ = true;
    if (listener_.run) listener_.run(piece);
  };
  return sieved;
}

void Sieve::pass(const Charge& charge) {
  if (!wants(charge.line)) return;
  found_ = true;
  if (request_.departments == Request::DepartmentsWanted::kNo || charge.line.department != Name{})
    return listener_.charge(charge);
  auto placed = charge;
  placed.line.department = departments_.of(charge.line);
  listener_.charge(placed);
}

std::vector<Name> Sieve::accounts() const {
  std::vector<Name> names;
  for (std::uint32_t i = 1; i < is_account_.size(); ++i) {
    if (is_account_[i] != 0) names.push_back({i});
  }
  return names;
}

}  // namespace capacity::billing
