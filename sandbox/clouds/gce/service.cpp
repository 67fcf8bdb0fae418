#include "sandbox/clouds/shared/service.h"

#include "capacity/text.h"
#include "sandbox/clouds/gce/billing.h"
#include "sandbox/clouds/gce/metadata.h"
#include "sandbox/clouds/gce/oauth.h"
#include "sandbox/clouds/gce/project.h"
#include "sandbox/clouds/gce/routes.h"

namespace capacity::standins {
namespace gce {
namespace {

constexpr std::string_view kMetadataToken =
    "/computeMetadata/v1/instance/service-accounts/default/token";

// Cloud Resource Manager's call, which shares our port.
bool tests_permissions(const WireRequest& request) {
  return request.method == "POST" && request.path.starts_with("/v1/projects/") &&
         request.path.ends_with(":testIamPermissions");
}

WireReply refusal_reply(const Refusal& refusal) {
  const Json entry = {
      {"reason", refusal.reason}, {"domain", "global"}, {"message", refusal.message}};
  const Json error = {
      {"code", refusal.status}, {"message", refusal.message}, {"errors", Json::array({entry})}};
  return {refusal.status,
          Json{{"error", error}}.dump(-1, ' ', false, Json::error_handler_t::replace)};
}

bool is_uuid(const std::string& id) {
  return id.size() == 36 && id.find_first_not_of("0123456789abcdef-") == std::string::npos &&
         id[8] == '-' && id[13] == '-' && id[18] == '-' && id[23] == '-' &&
         id.find_first_not_of("0-") != std::string::npos;
}

class ComputeEngine final : public Service {
 public:
  explicit ComputeEngine(const World& world)
      : project_{world, world.options.cloud.settings.get<std::string>("project", "sandbox")},
        oauth_(world, project_.id) {
    project_.require = [this](const std::string& permission) { require(permission); };
    project_.machine_types = catalog();
  }

  Settings connection() const override {
    return {{{"project", project_.id},
             {"credentials", oauth_.key_file()},
             {"endpoint", project_.world.url + "/compute/v1"},
             {"resource_manager_endpoint", project_.world.url + "/v1"},
             {"metadata_endpoint", project_.world.url}}};
  }

  void add_source(const Pool& pool, const Source& source) override {
    add_site_source(project_, pool, source);
  }

  Result<> enforce(const std::string& policy) override {
    const auto role = Json::parse(policy, nullptr, false);
    const auto& permissions = member(role, "/includedPermissions");
    if (!permissions.is_array()) return fail("the policy is not a role with includedPermissions");
    role_ = permissions.get<std::set<std::string>>();
    denied_.clear();
    return {};
  }

  std::vector<standins::Resource> resources() const override {
    std::vector<standins::Resource> found;
    const auto add = [&](const auto& all, const char* what, const auto& billable) {
      for (const auto& entry : all) {
        const auto& resource = entry.second;
        if (resource.source.empty()) continue;
        const auto state = text(resource.json, "/status") + text(resource.json, "/state");
        found.push_back({fmt::format("{} {} {}{}{}", resource.source, what,
                                     text(resource.json, "/name"), state.empty() ? "" : " ", state),
                         billable(state)});
      }
    };
    const auto always = [](const std::string&) { return true; };
    const auto never = [](const std::string&) { return false; };
    add(project_.instances, "instance", always);  // a stopped one still pays for its disks
    add(project_.disks, "disk", always);
    add(project_.requests, "resize-request",
        [](const std::string& state) { return state == "CREATING" || state == "ACCEPTED"; });
    add(project_.groups, "group", never);
    add(project_.templates, "template", never);
    auto bookings = project_.bookings;
    std::erase_if(bookings, [&](const auto& entry) {
      return moment(entry.second.json, "/timeWindow/endTime") <= project_.world.now();
    });
    add(bookings, "booking", always);
    return found;
  }

  void powered_off(const std::string& address) override {
    for (auto& [path, instance] : project_.instances) {
      if (instance.address != address || !instance.powered) continue;
      instance.powered = false;
      power_off(project_, instance);
    }
  }

  std::vector<Control> controls() override {
    auto controls = project_controls(project_);
    controls.push_back({"expire-tokens", [this](const std::vector<std::string>&) {
                          oauth_.expire_tokens();
                          return std::string();
                        }});
    controls.push_back({"revoke-credentials", [this](const std::vector<std::string>&) {
                          oauth_.expire_tokens();
                          oauth_.revoke_key();
                          return std::string();
                        }});
    controls.push_back({"deny PERMISSION", [this](const std::vector<std::string>& words) {
                          denied_.insert(words[0]);
                          return std::string();
                        }});
    controls.push_back({"conditional PERMISSION", [this](const std::vector<std::string>& words) {
                          conditional_.insert(words[0]);
                          return std::string();
                        }});
    controls.push_back({"disable-resource-manager", [this](const std::vector<std::string>&) {
                          resource_manager_ = false;
                          return std::string();
                        }});
    controls.push_back({"unused-permissions", [this](const std::vector<std::string>&) {
                          std::string unused;
                          for (const auto& permission : role_.value_or(used_)) {
                            if (!used_.contains(permission)) unused += permission + "\n";
                          }
                          return unused;
                        }});
    return controls;
  }

  std::unique_ptr<Billing> billing() const override { return make_billing(project_); }
  std::unique_ptr<Metadata> metadata() override { return make_metadata(project_); }

  std::string action_of(const WireRequest& request) const override {
    if (request.path == "/token" || request.path == kMetadataToken) return "token";
    if (tests_permissions(request)) return "projects.testIamPermissions";
    std::vector<std::string> names;
    const auto* route = find_route(request, names);
    return route != nullptr ? route->action : "unknown";
  }

  bool carries_secret(const std::string& action) const override { return action == "token"; }

  WireReply answer(const WireRequest& request) override {
    try {
      if (request.path == "/token") return oauth_.exchange(request);
      if (request.path == kMetadataToken) return oauth_.metadata_token(request);
      if (!oauth_.accepts(request)) throw Refusal{401, "authError", "Invalid Credentials"};
      if (tests_permissions(request)) return test_permissions(request);
      return {200, compute(request).dump()};
    } catch (const Refusal& refusal) {
      return refusal_reply(refusal);
    } catch (const Json::exception& error) {
      return refusal_reply({400, "parseError", error.what()});
    }
  }

  WireReply refuse(const WireRequest& request, Fault::Kind kind) override {
    if (kind == Fault::Kind::kFail) {
      return refusal_reply({503, "backendError", "Internal error. Please try again."});
    }
    return refusal_reply(
        {action_of(request) == "token" ? 429 : 403, "rateLimitExceeded", "Rate Limit Exceeded"});
  }

  void tick() override {
    follow_bookings(project_);
    finish_operations(project_);
    end_instances(project_);
    serve_queue(project_);
  }

 private:
  bool holds(const std::string& permission) const {
    return !denied_.contains(permission) && (!role_ || role_->contains(permission));
  }

  void require(const std::string& permission) {
    if (!holds(permission)) {
      throw Refusal{
          403, "forbidden",
          fmt::format("Required '{}' permission for 'projects/{}'", permission, project_.id)};
    }
    used_.insert(permission);
  }

  WireReply test_permissions(const WireRequest& request) const {
    // This API's errors have a status in place of Compute Engine's list.
    const auto refuse = [](int code, const char* status, const std::string& message) {
      const Json error = {{"code", code}, {"status", status}, {"message", message}};
      return WireReply{code, Json{{"error", error}}.dump()};
    };
    if (!resource_manager_) {
      return refuse(403, "PERMISSION_DENIED",
                    "Cloud Resource Manager API has not been used in project 123456789012 before "
                    "or it is disabled.");
    }
    if (request.path != "/v1/projects/" + project_.id + ":testIamPermissions") {
      return refuse(403, "PERMISSION_DENIED", "The caller does not have permission");
    }
    const auto body = Json::parse(request.body);
    auto reply = Json::object();
    for (const auto& entry : member(body, "/permissions")) {
      const auto name = entry.get<std::string>();
      if (split(name, '.').size() != 3 || name.find('*') != std::string::npos) {
        return refuse(400, "INVALID_ARGUMENT", "Permission " + name + " is not valid.");
      }
      if (holds(name) && !conditional_.contains(name)) reply["permissions"].push_back(name);
    }
    return {200, reply.dump()};
  }

  Json compute(const WireRequest& request) {
    Call call{.query = request.query};
    const auto* route = find_route(request, call.names);
    if (route == nullptr) throw Refusal{404, "notFound", "Not Found"};
    const std::string_view action = route->action;
    const bool may_be_shared =
        action.starts_with("reservation") || action.ends_with("Templates.get");
    if (call.names[0] != project_.id && !may_be_shared) {
      not_found(project_, "projects/" + call.names[0]);
    }
    project_.require(std::string("compute.") + route->permission);
    if (!request.body.empty()) {
      if (field(request.headers, "content-type") != "application/json") {
        throw Refusal{400, "parseError", "This API does not support parsing form-encoded input."};
      }
      call.body = Json::parse(request.body);
    }
    if (const auto id = field(call.query, "requestId"); !id.empty()) {
      if (!is_uuid(id)) invalid("requestId", "Must be a UUID that is not zero.");
      for (const auto& [path, operation] : project_.operations) {
        if (operation.json.value("clientOperationId", "") == id) return operation.json;
      }
    }
    return route->answer(project_, call);
  }

  Project project_;
  OAuth oauth_;
  std::optional<std::set<std::string>> role_;
  std::set<std::string> denied_;
  // Held for our resources by a condition or a grant on each, which the project knows nothing of.
  std::set<std::string> conditional_;
  std::set<std::string> used_;
  bool resource_manager_ = true;
};

}  // namespace
}  // namespace gce

std::unique_ptr<Service> make_gce_service(const World& world) {
  return std::make_unique<gce::ComputeEngine>(world);
}

}  // namespace capacity::standins
