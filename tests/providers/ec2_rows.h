#pragma once

#include "sandbox/clouds/shared/wire.h"
#include "system/files.h"
#include "tests/providers/rig.h"

namespace capacity::test {

constexpr const char* kEc2Group = "arn:aws:resource-groups:us-east-1:111122223333:group/gpus";

inline Row ec2_row(const std::string& name, const std::string& kind, const std::string& more = {}) {
  Row row{name,
          R"(kind = "ec2"
region = "us-east-1"
credentials = "/replaced"
node_role = "arn:aws:iam::111122223333:role/node")",
          fmt::format(R"(kind = "{}"
zones = ["us-east-1a"]
subnets = ["subnet-a"]
template = "slurm-gpu"
instance_type = "p5.48xlarge"
{})",
                      kind, more)};
  if (kind == "reservation" || more.starts_with("reservation")) {
    row.lacks = {"quota"};
    row.controls = {{"set-reservation", Rig::kSource, "size", "6"}};
  }
  return row;
}

inline Row ec2_on_demand(const std::string& more = {}) {
  return ec2_row("OnDemand", "on-demand", more);
}
inline Row ec2_spot() { return ec2_row("Spot", "spot"); }
inline Row ec2_by_id(const std::string& more = {}) {
  return ec2_row("ReservationById", "reservation", "reservation = \"cr-team\"\n" + more);
}
inline Row ec2_open() { return ec2_row("OpenReservation", "reservation"); }
inline Row ec2_group() {
  return ec2_row("ResourceGroup", "reservation", fmt::format("resource_group = \"{}\"", kEc2Group));
}
inline Row ec2_per_job(const std::string& more = {}) {
  return ec2_row("JobReservation", "job-reservation", more);
}
inline Row ec2_block() {
  return ec2_row("CapacityBlock", "capacity-block", "reservation = \"cr-block\"");
}
inline Row ec2_bookings() { return ec2_row("Bookings", "capacity-block"); }
inline Row ec2_by_role() {
  auto row = ec2_row("InstanceRole", "on-demand");
  row.cloud.replace(row.cloud.find("/replaced"), 9, "instance-role");
  return row;
}

inline Row ec2_assuming(Row row) {
  row.name += "AssumingARole";
  row.cloud += R"(
assume_role = "arn:aws:iam::111122223333:role/broker"
external_id = "site-4711")";
  return row;
}
inline Row ec2_by_web_identity() {
  auto row = ec2_row("WebIdentity", "on-demand");
  row.cloud.replace(row.cloud.find("/replaced"), 9, "web-identity");
  row.cloud += "\nweb_identity_role = \"arn:aws:iam::111122223333:role/outside\"";
  return row;
}
inline Row ec2_with_efa(const std::string& type, int interfaces) {
  auto row =
      ec2_on_demand(fmt::format("security_groups = [\"sg-efa\"]\nefa_interfaces = {}", interfaces));
  row.source.replace(row.source.find("p5.48xlarge"), 11, type);
  return row;
}

// The parameters of the last call with this action.
inline standins::Fields last_sent(const Rig& rig, const std::string& action) {
  const auto calls = rig.calls(action);
  return calls.empty() ? standins::Fields{} : standins::decode_form(calls.back().body);
}

// Gives the source an overrides file, or rewrites the one it has.
inline void write_overrides(Rig& rig, const std::string& text) {
  const auto file = rig.directory / "run_instances_overrides.json";
  ASSERT_TRUE(write_file(file, text));
  if (!rig.source.settings.values.emplace("overrides_file", file.string()).second) return;
  rig.restart();
  ASSERT_TRUE(rig.cloud->enforce(rig.connection->policy({rig.source})->json));
}

inline void override_with(Rig& rig, const std::string& arguments) {
  write_overrides(rig, R"({"gpu": {"main": )" + arguments + "}}");
}

// The reason that a new order is given up with.
inline CloudError why_refused(Rig& rig, int count, Seconds lease = Rig::kLease) {
  rig.errors.clear();
  EXPECT_FALSE(rig.until(rig.order(count, lease), OrderView::Phase::kGranted));
  return rig.errors.empty() ? CloudError{} : rig.errors.back();
}

}  // namespace capacity::test
