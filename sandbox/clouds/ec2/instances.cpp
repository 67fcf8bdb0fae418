// Listing and terminating instances.
#include "sandbox/clouds/ec2/account.h"
#include "sandbox/clouds/ec2/network.h"

namespace capacity::standins::ec2 {
namespace {

bool is_known(const Account& account, const Instance& instance) {
  return account.world.now() >= instance.launched + account.world.lag;
}

std::string state_xml(const std::string& name, const std::string& state) {
  static const std::map<std::string, int> codes = {
      {"pending", 0}, {"running", 16}, {"shutting-down", 32}, {"terminated", 48}, {"stopped", 80}};
  return branch(name, leaf("code", codes.at(state)) + leaf("name", state));
}

}  // namespace

std::string instance_xml(const Instance& instance, const std::string& state) {
  const bool ended = state != "pending" && state != "running";
  const auto reason = leaf("code", instance.reason_code) + leaf("message", instance.reason_code);
  return leaf("instanceId", instance.id) + state_xml("instanceState", state) +
         leaf("amiLaunchIndex", instance.launch_index) + leaf("instanceType", instance.type) +
         leaf("launchTime", instance.launched) +
         branch("placement", leaf("availabilityZone", instance.zone)) +
         leaf("privateIpAddress", instance.address) + instance_interfaces_xml(instance) +
         leaf("instanceLifecycle", instance.market) +
         (state == "pending" ? "" : leaf("capacityReservationId", instance.reservation)) +
         (ended ? branch("stateReason", reason) : "") + tag_set(instance.tags);
}

std::string describe_instances(Account& account, const Query& query) {
  std::vector<Listed> items;
  for (auto& [id, instance] : account.instances) {
    const bool current = account.world.now() >= instance.changed + account.world.lag;
    const auto& state = current ? instance.state : instance.earlier_state;
    if (!is_known(account, instance) ||
        !query.passes_filters({{"instance-id", id}, {"instance-state-name", state}},
                              instance.tags)) {
      continue;
    }
    instance.listed = true;
    items.push_back(
        {id, leaf("reservationId", instance.launch) +
                 branch("instancesSet", branch("item", instance_xml(instance, state)))});
  }
  return page(query, "reservationSet", items, account.world.page_size);
}

std::string terminate_instances(Account& account, const Query& query) {
  query.required("InstanceId.1");
  const auto ids = query.list("InstanceId");
  if (ids.size() > 1000) throw Refusal{"InvalidParameterValue", "At most 1000 instance IDs"};
  for (const auto& id : ids) {
    const auto found = account.instances.find(id);
    if (found == account.instances.end() || !is_known(account, found->second)) {
      throw Refusal{"InvalidInstanceID.NotFound",
                    fmt::format("The instance ID '{}' does not exist", id)};
    }
    account.authorize_change("TerminateInstances", "instance/" + id, found->second.tags);
    if (found->second.protected_) {
      throw Refusal{"OperationNotPermitted",
                    fmt::format("The instance '{}' may not be terminated. Modify its "
                                "'disableApiTermination' instance attribute and try again.",
                                id)};
    }
  }
  stop_if_dry_run(query);
  std::string items;
  for (const auto& id : ids) {
    auto& instance = account.instances.at(id);
    const auto before = state_xml("previousState", instance.state);
    if (instance.up() || instance.state == "stopped") {
      account.change(instance, "shutting-down", "Client.UserInitiatedShutdown");
    }
    items +=
        branch("item", leaf("instanceId", id) + state_xml("currentState", instance.state) + before);
  }
  return branch("instancesSet", items);
}

}  // namespace capacity::standins::ec2
