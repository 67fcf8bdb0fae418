#pragma once

#include <map>
#include <optional>
#include <set>

#include "providers/gce/context.h"
#include "providers/gce/plan.h"
#include "providers/gce/reservations.h"

namespace capacity::gce {

// Makes the call that a plan asks for.
class Caller {
 public:
  explicit Caller(const Context& context) : context_(context) {}

  void begin_round(std::vector<Reservation> reservations);
  // None if there was nothing to do or to note.
  std::optional<Step> take_step(const OrderSpec& order, const Plan& plan);
  // The orders that we announced and have not called for since.
  std::set<OrderKey>& unsent() { return unsent_; }

 private:
  // Each returns its line for the audit log.
  using Change = CloudResult<std::string>;
  Change call(const OrderSpec& order, const Plan& plan, Progress& progress,
              std::optional<CloudError>& setback);
  Change announce(const OrderSpec& order, Progress& progress);
  Change place(const OrderSpec& order, Call call, Progress& progress);
  Change cancel(const std::string& zone, const std::string& name, Progress& progress);
  Change remove(const std::string& path, Progress& progress);
  Change delete_group(const Plan& plan, Progress& progress, std::optional<CloudError>& setback);
  Change delete_machines(const Plan& plan);
  CloudResult<> delete_members(const Plan& plan, const std::vector<std::string>& names);

  const Context& context_;
  std::vector<Reservation> reservations_;
  std::optional<Json> site_;  // read once a round, so that a replaced template is used at once
  std::set<OrderKey> unsent_;
  std::map<std::string, Time> deleted_;  // a machine's status is slow to show it
  std::map<std::string, Time> left_to_group_;
};

}  // namespace capacity::gce
