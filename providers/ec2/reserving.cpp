#include "providers/ec2/reserving.h"

namespace capacity::ec2 {

CloudResult<FormFields> reservation_parameters(Api& api, const Recipe& recipe,
                                               const ReservationRequest& request) {
  FormFields fields = {
      {"InstanceType", recipe.instance_type}, {"InstancePlatform", request.platform},
      {"AvailabilityZone", request.zone},     {"InstanceCount", std::to_string(request.count)},
      {"InstanceMatchCriteria", "targeted"},  {"EndDateType", "limited"},
      {"EndDate", format_time(request.until)}};
  if (!request.token.empty()) fields.emplace_back("ClientToken", request.token);
  add_reservation_tags(fields, "TagSpecifications.1", request.marks);
  const auto& group = recipe.placement_group;
  if (group.empty()) return fields;
  const auto reply = api.call("DescribePlacementGroups",
                              {{group.starts_with("pg-") ? "GroupId.1" : "GroupName.1", group}});
  if (!reply) return tl::unexpected(reply.error());
  const auto item = reply->document_element().child("placementGroupSet").child("item");
  fields.emplace_back("PlacementGroupArn", item.child_value("groupArn"));
  return fields;
}

}  // namespace capacity::ec2
