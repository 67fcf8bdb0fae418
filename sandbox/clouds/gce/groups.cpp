#include <algorithm>

#include "sandbox/clouds/gce/project.h"
#include "sandbox/clouds/shared/keys.h"

namespace capacity::standins::gce {
namespace {

constexpr int kMostActiveRequests = 100;

std::string group_key(const Call& call) {
  return in_zone(call.zone(), "instanceGroupManagers", call.name());
}

std::string request_key(const Call& call) {
  return group_key(call) + "/resizeRequests/" + call.names.at(3);
}

bool is_queued(const ResizeRequest& request) { return request.json["state"] == "ACCEPTED"; }

std::vector<std::string> members_of(const Project& project, const std::string& group) {
  std::vector<std::string> paths;
  for (const auto& [path, instance] : project.instances) {
    if (instance.group == group) paths.push_back(path);
  }
  return paths;
}

template <class Map>
Json creation(Project& project, const Call& call, Map& resources, const std::string& path) {
  resources.at(path).ready = false;
  return start_operation(
      project, call, "insert", path, [&resources, path] { resources.at(path).ready = true; },
      [&resources, path] { resources.erase(path); });
}

void stop_members(Project& project, const std::vector<std::string>& paths) {
  for (const auto& path : paths) {
    auto& instance = project.instances.at(path);
    power_off(project, instance);
    instance.json["status"] = "STOPPING";
  }
}

void grant(Project& project, ResizeRequest& request) {
  const int count = request.json["resizeBy"];
  for (auto have = std::ssize(members_of(project, request.group)); have < count; ++have) {
    add_member(project, request);
  }
  request.json["state"] = "SUCCEEDED";
  request.json.erase("status");
}

void check_flex_start(const Json& group, const Json& properties) {
  if (text(group, "/instanceLifecyclePolicy/defaultActionOnFailure") != "DO_NOTHING") {
    invalid("resource", "Resize requests need a group that does not repair its VMs.");
  }
  if (text(properties, "/scheduling/provisioningModel") != "FLEX_START" ||
      text(properties, "/scheduling/instanceTerminationAction") != "DELETE" ||
      properties.contains("resourcePolicies")) {
    invalid("resource", "The template must be FLEX_START, deleted at its end, with no placement.");
  }
}

}  // namespace

Json insert_template(Project& project, const Call& call) {
  const auto path = "global/instanceTemplates/" + text(call.body, "/name");
  const auto& properties = member(call.body, "/properties");
  check_new(project.templates, path);
  check_properties(project, properties);
  project.templates[path] = new_resource(project, path, call.body, source_of(project, properties));
  return creation(project, call, project.templates, path);
}

Json delete_template(Project& project, const Call& call) {
  const auto path = "global/instanceTemplates/" + call.names.at(1);
  auto& resource = usable(project, project.templates, path);
  for (const auto& [user, group] : project.groups) {
    if (group.template_path != path) continue;
    throw Refusal{400, "resourceInUseByAnotherResource",
                  fmt::format("The resource '{}' is already being used by '{}'", path, user)};
  }
  resource.ready = false;
  return start_operation(
      project, call, "delete", path, [&project, path] { project.templates.erase(path); },
      [&resource] { resource.ready = true; });
}

Json insert_group(Project& project, const Call& call) {
  const auto path = in_zone(call.zone(), "instanceGroupManagers", text(call.body, "/name"));
  check_new(project.groups, path);
  check_name(text(call.body, "/baseInstanceName") + "-abcd");
  if (member(call.body, "/targetSize") != 0) invalid("resource.targetSize", "Must be 0 here.");
  const auto template_path = path_of(project, text(call.body, "/versions/0/instanceTemplate"));
  const auto& used = usable(project, project.templates, template_path);
  project.require("compute.instanceTemplates.useReadOnly");
  project.require("compute.instanceGroups.create");
  require_machine_permissions(project, used.json["properties"]);
  check_interfaces(used.json["properties"], call.zone());
  if (call.body.contains("resourcePolicies")) {
    const auto policy = path_of(project, text(call.body, "/resourcePolicies/workloadPolicy"));
    project.require("compute.resourcePolicies.use");
    if (!existing(project, project.policies, policy).json.contains("workloadPolicy") ||
        !policy.starts_with("regions/" + region_of(call.zone()) + "/")) {
      invalid("resource.resourcePolicies.workloadPolicy",
              "Must be a workload policy in the group's region.");
    }
  }
  project.groups[path] = {new_resource(project, path, call.body, used.source), template_path};
  return creation(project, call, project.groups, path);
}

Json delete_group(Project& project, const Call& call) {
  const auto path = group_key(call);
  auto& group = usable(project, project.groups, path);
  project.require("compute.instanceGroups.delete");
  group.ready = false;
  stop_members(project, members_of(project, path));
  const auto finish = [&project, path] {
    for (const auto& machine : members_of(project, path)) remove_instance(project, machine);
    std::erase_if(project.requests, [&](const auto& entry) { return entry.second.group == path; });
    project.groups.erase(path);
  };
  return start_operation(project, call, "delete", path, finish, [&group] { group.ready = true; });
}

// Every managed group has a plain one of its name, and there are no others here.
Json delete_plain_group(Project& project, const Call& call) {
  const auto path = in_zone(call.zone(), "instanceGroups", call.name());
  if (!project.groups.contains(group_key(call))) not_found(project, path);
  throw Refusal{400, "resourceInUseByAnotherResource", "The resource '" + path + "' is managed"};
}

Json delete_members(Project& project, const Call& call) {
  const auto path = group_key(call);
  usable(project, project.groups, path);
  std::vector<std::string> members;
  for (const auto& name : member(call.body, "/instances")) {
    const auto found = project.instances.find(path_of(project, name));
    if (found != project.instances.end() && found->second.group == path) {
      members.push_back(found->first);
    } else if (member(call.body, "/skipInstancesOnValidationError") != true) {
      invalid("resource.instances", "Not a member of the group.");
    }
  }
  stop_members(project, members);
  return start_operation(project, call, "compute.instanceGroupManagers.deleteInstances", path,
                         [&project, members] {
                           for (const auto& machine : members) remove_instance(project, machine);
                         });
}

Json insert_request(Project& project, const Call& call) {
  const auto& group = usable(project, project.groups, group_key(call));
  const auto path = group_key(call) + "/resizeRequests/" + text(call.body, "/name");
  check_new(project.requests, path);
  check_flex_start(group.json, project.templates.at(group.template_path).json["properties"]);
  const auto& count = member(call.body, "/resizeBy");
  if (!count.is_number_integer() || count < 1 || count > 1000) {
    invalid("resource.resizeBy", "Must be from 1 to 1000.");
  }
  if (const auto run = int64(call.body, "/requestedRunDuration/seconds");
      run < 600 || run > 604800) {
    invalid("resource.requestedRunDuration", "Must be from 10 minutes to 7 days.");
  }
  auto& request = project.requests[path];
  request = {new_resource(project, path, call.body, group.source), group_key(call), project.serial};
  request.json["state"] = "CREATING";
  const auto accept = [&project, path] {
    if (std::ranges::count_if(project.requests, [](const auto& entry) {
          return is_queued(entry.second);
        }) >= kMostActiveRequests) {
      throw Failure{Json::array({error_entry(
          "QUOTA_EXCEEDED", "Quota 'ACTIVE_RESIZE_REQUESTS' exceeded.  Limit: 100.0")})};
    }
    existing(project, project.requests, path).json["state"] = "ACCEPTED";
  };
  return start_operation(project, call, "insert", path, accept,
                         [&project, path] { project.requests.erase(path); });
}

Json get_request(Project& project, const Call& call) {
  return existing(project, project.requests, request_key(call)).json;
}

Json cancel_request(Project& project, const Call& call) {
  const auto path = request_key(call);
  const auto queued = [&project, path]() -> ResizeRequest& {
    auto& request = existing(project, project.requests, path);
    if (is_queued(request)) return request;
    throw Refusal{400, "conditionNotMet", "Only an accepted resize request can be cancelled."};
  };
  auto& request = queued();
  if (std::exchange(project.lose_next_cancel, false)) grant(project, request);
  return start_operation(project, call, "cancel", path,
                         [queued] { queued().json["state"] = "CANCELLED"; });
}

void add_member(Project& project, const ResizeRequest& request) {
  const auto& group = project.groups.at(request.group);
  auto properties = project.templates.at(group.template_path).json["properties"];
  properties["scheduling"]["maxRunDuration"] = request.json["requestedRunDuration"];
  std::string path;
  while (path.empty() || project.instances.contains(path)) {
    path = in_zone(zone_of(request.group), "instances",
                   text(group.json, "/baseInstanceName") + "-" + random_hex(4));
  }
  start_instance(project, path, properties, project.pools.at(request.source)).group = request.group;
}

void serve_queue(Project& project) {
  std::map<int, ResizeRequest*> queue;
  for (auto& [path, request] : project.requests) {
    if (is_queued(request) && project.groups.at(request.group).ready)
      queue[request.place] = &request;
  }
  for (const auto& [place, request] : queue) {
    const auto& used = project.templates.at(project.groups.at(request->group).template_path);
    if (const auto refused = group_account_errors(project, used.json["properties"]);
        !refused.empty()) {
      request->json["state"] = "FAILED";
      request->json["status"]["error"]["errors"] = refused;
      continue;
    }
    const auto lacking = request->json["resizeBy"].get<int>() -
                         static_cast<int>(members_of(project, request->group).size());
    auto errors = shortages(project, request->source, zone_of(request->group), lacking);
    if (errors.empty()) {
      grant(project, *request);
      continue;
    }
    if (errors[0]["code"] != "QUOTA_EXCEEDED") {
      errors[0]["errorDetails"][0]["errorInfo"]["metadatas"]["estimatedAvailabilityTime"] =
          project.estimate ? timestamp(request->created + *project.estimate)
                           : "9999-12-31T23:59:59.999999999Z";
    }
    request->json["status"]["lastAttempt"]["error"]["errors"] = errors;
  }
}

}  // namespace capacity::standins::gce
