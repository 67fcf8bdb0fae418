#include <date/date.h>

#include "capacity/text.h"
#include "sandbox/clouds/gce/project.h"
#include "sandbox/clouds/shared/keys.h"

namespace capacity::standins::gce {

std::string timestamp(Time time) { return date::format("%FT%T.000-08:00", time - 8h); }

std::string link(const Project& project, const std::string& path) {
  return fmt::format("https://www.googleapis.com/compute/v1/projects/{}/{}", project.id, path);
}

std::string path_of(const Project& project, const std::string& link) {
  const auto own = "projects/" + project.id + "/";
  const auto at = link.find(own);
  return at == std::string::npos ? link : link.substr(at + own.size());
}

std::string in_zone(const std::string& zone, const std::string& collection,
                    const std::string& name) {
  return fmt::format("zones/{}/{}/{}", zone, collection, name);
}

std::string zone_of(const std::string& path) {
  return path.starts_with("zones/") ? std::string(split(path, '/')[1]) : "";
}

std::string region_of(const std::string& zone) { return zone.substr(0, zone.rfind('-')); }

void invalid(const std::string& field, const std::string& why) {
  throw Refusal{400, "invalid", fmt::format("Invalid value for field '{}': {}", field, why)};
}

void not_found(const Project& project, const std::string& path) {
  const auto own = path.starts_with("projects/") ? "" : "projects/" + project.id + "/";
  throw Refusal{404, "notFound", fmt::format("The resource '{}{}' was not found", own, path)};
}

Json error_entry(const std::string& code, const std::string& message) {
  return {{"code", code}, {"message", message}};
}

const Json& member(const Json& json, const std::string& pointer) {
  static const Json none;
  const Json::json_pointer at(pointer);
  return json.contains(at) ? json.at(at) : none;
}

std::string text(const Json& json, const std::string& pointer) {
  const auto& value = member(json, pointer);
  return value.is_string() ? value.get<std::string>() : "";
}

std::int64_t int64(const Json& json, const std::string& pointer) {
  const auto number = parse_count(text(json, pointer));
  if (!number) invalid(pointer, "Must be a whole number, written as a string.");
  return *number;
}

Time moment(const Json& json, const std::string& pointer) {
  const auto time = parse_time(text(json, pointer));
  if (!time) invalid(pointer, "Must be an RFC 3339 time.");
  return *time;
}

void check_name(const std::string& name) {
  if (name.empty() || name.size() > 63 || name.front() < 'a' || name.back() == '-' ||
      name.find_first_not_of("abcdefghijklmnopqrstuvwxyz0123456789-") != std::string::npos) {
    invalid("resource.name", "'" + name + "' must match [a-z]([-a-z0-9]{0,61}[a-z0-9])?");
  }
}

Resource new_resource(Project& project, const std::string& path, Json json, std::string source) {
  const auto now = project.world.now();
  json["id"] = std::to_string(4000000000000000000 + ++project.serial);
  json["name"] = path.substr(path.rfind('/') + 1);
  json["selfLink"] = link(project, path);
  json["creationTimestamp"] = timestamp(now);
  if (const auto zone = zone_of(path); !zone.empty()) json["zone"] = link(project, "zones/" + zone);
  return {std::move(source), now, std::move(json)};
}

Json start_operation(Project& project, const Call& call, const std::string& type,
                     const std::string& target, std::function<void()> finish,
                     std::function<void()> undo) {
  const auto zone = zone_of(target);
  const auto path = fmt::format("{}/operations/operation-{}",
                                zone.empty() ? "global" : "zones/" + zone, random_hex(24));
  Json json = {{"kind", "compute#operation"},
               {"operationType", type},
               {"targetLink", link(project, target)},
               {"status", "RUNNING"}};
  if (const auto id = field(call.query, "requestId"); !id.empty()) json["clientOperationId"] = id;
  if (const auto code = std::exchange(project.next_failure, {}); !code.empty()) {
    finish = [code] { throw Failure{Json::array({error_entry(code, "The operation failed.")})}; };
  }
  project.running.push_back(path);
  auto& operation = project.operations[path];
  operation = {new_resource(project, path, json, ""), project.world.now() + project.operation_time,
               std::move(finish), std::move(undo)};
  return operation.json;
}

void finish_operations(Project& project) {
  for (const auto& path : std::exchange(project.running, {})) {
    auto& operation = project.operations.at(path);
    if (operation.due > project.world.now()) {
      project.running.push_back(path);
      continue;
    }
    try {
      std::exchange(operation.finish, {})();
    } catch (const Failure& failure) {
      operation.json["error"]["errors"] = failure.errors;
    } catch (const Refusal& refusal) {
      operation.json["error"]["errors"].push_back(error_entry(
          refusal.status == 404 ? "RESOURCE_NOT_FOUND" : "CONDITION_NOT_MET", refusal.message));
    }
    if (operation.json.contains("error") && operation.undo) operation.undo();
    operation.undo = {};
    operation.json["status"] = "DONE";
  }
}

}  // namespace capacity::standins::gce
