#include "providers/ec2/policy.h"

#include <map>
#include <set>

#include "base/json.h"
#include "providers/ec2/marks.h"
#include "providers/shared/terraform_text.h"

namespace capacity::ec2 {
namespace {

constexpr const char* kPolicyTerraform = R"(variable "broker_role" {{
  description = "The name of the IAM role that the broker uses"
  type        = string
}}

resource "aws_iam_role_policy" "slurm_capacity" {{
  name   = {name}
  role   = var.broker_role
  policy = jsonencode({document})
}}
)";

class Statements {
 public:
  explicit Statements(const CloudContext& cloud)
      : install_id_(cloud.install_id), region_(cloud.config.settings.get("region")) {}

  void add_source(const Source& source) {
    add_lists(source);
    add_launches(source);
    add_targets(source);
    if (source.kind == "job-reservation") add_own_reservations(source);
    if (source.kind == "capacity-block") {
      make("BuyBlocksWithOurTag", "PurchaseCapacityBlock", "capacity-reservation");
    }
  }

  void add_node_role(const std::string& role) {
    allow("GiveNodesTheirRole", "iam:PassRole", role)
        .equals["iam:PassedToService"]
        .insert("ec2.amazonaws.com");
  }

  Json document() const {
    auto statements = Json::array();
    for (const auto& [sid, s] : by_sid_) {
      statements.push_back(
          {{"Sid", sid}, {"Effect", "Allow"}, {"Action", s.actions}, {"Resource", s.resources}});
      if (!s.equals.empty()) statements.back()["Condition"]["StringEquals"] = s.equals;
    }
    return {{"Version", "2012-10-17"}, {"Statement", statements}};
  }

 private:
  struct Statement {
    std::set<std::string> actions;
    std::set<std::string> resources;
    std::map<std::string, std::set<std::string>> equals;
  };

  const char* partition() const {
    if (region_.starts_with("cn-")) return "aws-cn";
    return region_.starts_with("us-gov-") ? "aws-us-gov" : "aws";
  }

  // Any account, because images, subnets and reservations can be shared from another.
  std::string arn(const std::string& resource, const char* service = "ec2") const {
    return fmt::format("arn:{}:{}:{}:*:{}", partition(), service, region_, resource);
  }

  Statement& allow(const char* sid, const std::string& action, const std::string& resource) {
    auto& statement = by_sid_[sid];
    statement.actions.insert(action);
    statement.resources.insert(resource);
    return statement;
  }

  void tag_on_creation(const std::string& action, const std::string& type) {
    allow("TagOnlyWhenCreating", "ec2:CreateTags", arn(type + "/*"))
        .equals["ec2:CreateAction"]
        .insert(action);
  }

  void make(const char* sid, const std::string& action, const std::string& type) {
    allow(sid, "ec2:" + action, arn(type + "/*"))
        .equals[std::string("aws:RequestTag/") + kInstallTag]
        .insert(install_id_);
    tag_on_creation(action, type);
  }

  void change(const std::string& action, const std::string& type) {
    allow("ChangeOnlyOurs", "ec2:" + action, arn(type + "/*"))
        .equals[std::string("aws:ResourceTag/") + kInstallTag]
        .insert(install_id_);
  }

  void use(const std::string& resource) { allow("LaunchUsing", "ec2:RunInstances", resource); }

  void add_lists(const Source& source) {
    const auto list = [&](const std::string& what) { allow("List", "ec2:Describe" + what, "*"); };
    for (const char* what : {"Images", "Instances", "InstanceTypes", "LaunchTemplateVersions"})
      list(what);
    if (source.kind != "spot") list("CapacityReservations");
    if (source.kind == "on-demand") list("ReservedInstances");
    if (source.kind == "capacity-block") list("CapacityBlockOfferings");
    if (!source.traits.prepaid) {
      allow("ReadQuotas", "servicequotas:GetServiceQuota", arn("ec2/*", "servicequotas"));
    }
  }

  void add_launches(const Source& source) {
    make("LaunchWithOurTag", "RunInstances", "instance");
    change("TerminateInstances", "instance");
    // A template can name any of these, and tag the volumes and interfaces.
    for (const std::string type :
         {"image", "key-pair", "launch-template", "network-interface", "placement-group",
          "security-group", "snapshot", "subnet", "volume"}) {
      use(arn(type + "/*"));
    }
    for (const char* type : {"network-interface", "volume"}) tag_on_creation("RunInstances", type);
    if (source.kind == "spot") add_spot();
  }

  void add_spot() {
    use(arn("spot-instances-request/*"));
    // An account's first Spot launch makes this role, with the caller's own rights.
    allow("LetSpotMakeItsRole", "iam:CreateServiceLinkedRole",
          fmt::format("arn:{}:iam::*:role/aws-service-role/spot.amazonaws.com/*", partition()))
        .equals["iam:AWSServiceName"]
        .insert("spot.amazonaws.com");
  }

  void add_targets(const Source& source) {
    const auto& settings = source.settings;
    // An overrides file can be given any target at any time.
    const bool overridden = settings.has("overrides_file");
    if (overridden || source.traits.reservation) {
      const bool exact = source.kind == "reservation" && settings.has("reservation") && !overridden;
      use(arn("capacity-reservation/" + (exact ? settings.get("reservation") : "*")));
    }
    if (overridden || settings.has("resource_group")) {
      use(overridden ? arn("group/*", "resource-groups") : settings.get("resource_group"));
      allow("ListGroups", "ec2:GetGroupsForCapacityReservation", arn("capacity-reservation/*"));
    }
  }

  void add_own_reservations(const Source& source) {
    make("ReserveWithOurTag", "CreateCapacityReservation", "capacity-reservation");
    change("CancelCapacityReservation", "capacity-reservation");
    change("ModifyCapacityReservation", "capacity-reservation");
    if (source.settings.has("placement_group") || source.settings.has("overrides_file")) {
      allow("List", "ec2:DescribePlacementGroups", "*");
      allow("ReserveInPlacementGroups", "ec2:CreateCapacityReservation", arn("placement-group/*"));
    }
  }

  std::string install_id_;
  std::string region_;
  std::map<std::string, Statement> by_sid_;
};

// The role whose keys reach EC2, if the config names it.
std::string broker_role(const Settings& settings) {
  const auto arn = settings.get("assume_role", settings.get("web_identity_role"));
  return arn.empty() ? "ROLE" : arn.substr(arn.rfind('/') + 1);
}

void add_trust_notes(const Settings& settings, std::vector<std::string>& notes) {
  if (settings.has("web_identity_role")) {
    notes.push_back(fmt::format(
        "Add the token's issuer to IAM as an OpenID Connect provider. The trust policy of {} must "
        "allow sts:AssumeRoleWithWebIdentity to that provider, with StringEquals conditions on the "
        "token's aud and sub.",
        settings.get("web_identity_role")));
  }
  if (settings.has("assume_role")) {
    notes.push_back(fmt::format(
        "The trust policy of {} must allow sts:AssumeRole to {}{}. That caller needs no right but "
        "sts:AssumeRole on this role.",
        settings.get("assume_role"),
        settings.get<std::string>("web_identity_role", "the user or role that credentials names"),
        settings.has("external_id")
            ? ", with a StringEquals condition that sts:ExternalId is the config's external_id"
            : ""));
  }
}

}  // namespace

Policy iam_policy(const CloudContext& cloud, const std::vector<Source>& sources) {
  Statements statements(cloud);
  for (const auto& source : sources) statements.add_source(source);
  const auto& settings = cloud.config.settings;
  if (settings.has("node_role")) statements.add_node_role(settings.get("node_role"));
  const auto name = "slurm-capacity-" + cloud.install_id;
  const auto document = dump_json(statements.document(), 2);
  Policy policy{
      .json = document,
      .terraform = fmt::format(kPolicyTerraform, fmt::arg("name", hcl_string(name)),
                               fmt::arg("document", hcl_literal(document))),
      .notes = {fmt::format("Save the JSON as policy.json, and run aws iam put-role-policy "
                            "--role-name {} --policy-name {} --policy-document file://policy.json",
                            broker_role(settings), name),
                "It does not limit the image, subnet, type or number of the instances launched, "
                "and it can list all of the region's."}};
  if (!settings.has("node_role")) {
    policy.notes.emplace_back(
        "If a template has an instance profile, set node_role to its role's "
        "ARN and print this again.");
  }
  add_trust_notes(settings, policy.notes);
  return policy;
}

}  // namespace capacity::ec2
