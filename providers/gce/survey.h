#pragma once

#include <map>
#include <set>
#include <vector>

#include "providers/gce/context.h"
#include "providers/gce/operations.h"
#include "providers/gce/plan.h"

namespace capacity::gce {

// Reads from Google all that there is to know about one source's orders.
class Survey {
 public:
  explicit Survey(const Context& context) : context_(context) {}

  // For each order, and for each stray. `unsent` is as in Facts.
  CloudResult<std::map<OrderKey, Facts>> run(const std::vector<OrderSpec>& orders,
                                             const std::set<OrderKey>& unsent);

 private:
  CloudResult<> list_zones(const std::vector<OrderSpec>& orders);
  CloudResult<> list_machines(const std::string& zone, const std::vector<OrderSpec>& orders);
  CloudResult<> list_parts(const std::string& path, const std::string& zone, bool Facts::*has);
  Facts& facts_of(const OrderKey& key, const std::string& zone);

  CloudResult<> find_launch(const OrderSpec& order, Facts& facts);
  CloudResult<> read_operation(const OrderSpec& order, Facts& facts);
  CloudResult<> confirm_part(const std::string& path, bool& has);
  CloudResult<> read_request(const OrderSpec& order, Facts& facts);
  CloudResult<> confirm_missing(const OrderSpec& order, Facts& facts);
  CloudResult<> find_preempted(const OrderSpec& order, Facts& facts);
  // None if Google cannot be asked yet.
  CloudResult<std::optional<bool>> was_preempted(const std::string& zone,
                                                 const std::string& machine);

  struct Queued {
    ResizeRequest request;
    Time until;
  };

  const Context& context_;
  OperationSearch operations_{context_.api};
  std::map<OrderKey, Facts> found_;
  std::map<std::string, std::set<std::string>> preempted_;  // by zone, for this run
  std::map<std::string, bool> verdicts_;  // whether each machine that has ended was preempted
  std::map<OrderKey, Time> next_launch_search_;
  std::map<OrderKey, Queued> queued_;  // spares the queue a look in every busy round
};

}  // namespace capacity::gce
