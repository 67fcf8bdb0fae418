#include "sandbox/clouds/ec2/actions.h"

#include "capacity/text.h"

namespace capacity::standins::ec2 {
namespace {

struct Action {
  std::string (*perform)(Account&, const Query&);
  double burst;
  double per_second;
  std::string_view parameters;  // the first part of each one's name
};

const std::map<std::string, Action>& known_actions() {
  static const std::map<std::string, Action> actions = {
      {"RunInstances",
       {run_instances, 5, 2,
        "AdditionalInfo BlockDeviceMapping CapacityReservationSpecification ClientToken CpuOptions "
        "CreditSpecification DisableApiStop DisableApiTermination EbsOptimized "
        "ElasticGpuSpecification ElasticInferenceAccelerator EnablePrimaryIpv6 EnclaveOptions "
        "HibernationOptions IamInstanceProfile ImageId InstanceInitiatedShutdownBehavior "
        "InstanceMarketOptions InstanceType Ipv6Address Ipv6AddressCount KernelId KeyName "
        "LaunchTemplate LicenseSpecification MaintenanceOptions MaxCount MetadataOptions MinCount "
        "Monitoring NetworkInterface NetworkPerformanceOptions Operator Placement "
        "PrivateDnsNameOptions PrivateIpAddress RamdiskId SecondaryInterface SecurityGroup "
        "SecurityGroupId SubnetId TagSpecification UserData"}},
      {"TerminateInstances", {terminate_instances, 100, 5, "InstanceId"}},
      {"DescribeInstances", {describe_instances, 100, 20, "Filter MaxResults NextToken"}},
      {"CreateCapacityReservation",
       {create_reservation, 50, 5,
        "AvailabilityZone ClientToken EndDate EndDateType InstanceCount InstanceMatchCriteria "
        "InstancePlatform InstanceType PlacementGroupArn TagSpecifications"}},
      {"ModifyCapacityReservation",
       {modify_reservation, 50, 5, "CapacityReservationId InstanceCount"}},
      {"CancelCapacityReservation", {cancel_reservation, 50, 5, "CapacityReservationId"}},
      {"DescribeCapacityReservations",
       {describe_reservations, 100, 20, "CapacityReservationId Filter MaxResults NextToken"}},
      {"GetGroupsForCapacityReservation",
       {groups_for_reservation, 100, 20, "CapacityReservationId MaxResults NextToken"}},
      {"DescribeCapacityBlockOfferings",
       {describe_offerings, 10, 0.15,
        "CapacityDurationHours InstanceCount InstanceType StartDateRange"}},
      {"PurchaseCapacityBlock",
       {purchase_block, 10, 0.15, "CapacityBlockOfferingId InstancePlatform TagSpecification"}},
      {"DescribeInstanceTypes", {describe_instance_types, 100, 20, "InstanceType"}},
      {"DescribeLaunchTemplateVersions",
       {describe_template_versions, 100, 20,
        "LaunchTemplateId LaunchTemplateName LaunchTemplateVersion ResolveAlias"}},
      {"DescribeImages", {describe_images, 100, 20, "ImageId Owner"}},
      {"DescribePlacementGroups", {describe_placement_groups, 100, 20, "GroupName"}},
      {"DescribeReservedInstances", {describe_reserved_instances, 100, 20, "Filter"}},
  };
  return actions;
}

}  // namespace

bool Actions::draw(const std::string& bucket, double tokens, double burst, double per_second,
                   const World& world) {
  const std::chrono::duration<double> now =
      std::chrono::system_clock::now().time_since_epoch() + world.ahead;
  auto& state = buckets_[bucket];
  state = {std::max(0.0, state.spent - (now.count() - state.at) * per_second), now.count()};
  if (state.spent + tokens > burst) return false;
  state.spent += tokens;
  return true;
}

std::string Actions::perform(Account& account, const Query& query) {
  const auto name = query.required("Action");
  const auto found = known_actions().find(name);
  if (found == known_actions().end() || query.required("Version") != "2016-11-15") {
    throw Refusal{"InvalidAction", fmt::format("The action {} is not valid.", name)};
  }
  const auto& action = found->second;
  if (!draw(name, 1, action.burst, action.per_second, account.world)) {
    throw Refusal{"RequestLimitExceeded", "Request limit exceeded.", 503};
  }
  const auto allowed = split(action.parameters, ' ');
  for (const auto& [parameter, value] : query.fields) {
    const auto root = parameter.substr(0, parameter.find('.'));
    if (root != "Action" && root != "Version" && root != "DryRun" && !contains(allowed, root)) {
      throw Refusal{"UnknownParameter", fmt::format("The parameter {} is not recognized", root)};
    }
  }
  if (name.starts_with("Describe")) {
    account.iam.authorize("ec2:" + name, "*");
    stop_if_dry_run(query);
  }

  // A second bucket counts the instances that are launched or terminated.
  const bool launches = name == "RunInstances";
  const auto asked = launches ? query.number("MaxCount") : std::ssize(query.members("InstanceId"));
  const auto bucket = name + " instances";
  if (!draw(bucket, static_cast<double>(asked), 1000, launches ? 2 : 20, account.world)) {
    throw Refusal{"RequestLimitExceeded", "Resource limit exceeded.", 503};
  }
  try {
    return action.perform(account, query);
  } catch (const Refusal&) {
    buckets_[bucket].spent -= static_cast<double>(asked);
    throw;
  }
}

}  // namespace capacity::standins::ec2
