#include "sandbox/clouds/shared/service.h"

#include "capacity/text.h"
#include "sandbox/clouds/openstack/keystone.h"
#include "sandbox/clouds/openstack/nova.h"

namespace capacity::standins {
namespace openstack {
namespace {

WireReply nova_error(const Refusal& refusal) {
  static const std::map<int, std::string> kNames = {{400, "badRequest"},
                                                    {403, "forbidden"},
                                                    {404, "itemNotFound"},
                                                    {409, "conflictingRequest"},
                                                    {429, "overLimit"}};
  const auto name = kNames.contains(refusal.status) ? kNames.at(refusal.status) : "computeFault";
  const Json body = {{name, {{"code", refusal.status}, {"message", refusal.message}}}};
  return {refusal.status, body.dump(-1, ' ', false, Json::error_handler_t::replace)};
}

class OpenStack final : public Service {
 public:
  explicit OpenStack(const World& world)
      : root_(world.options.cloud.settings.get<std::string>("compute_path", "/v2.1")),
        keystone_(world, root_),
        nova_(world) {}

  Settings connection() const override { return {{{"credentials", keystone_.clouds_yaml()}}}; }
  void add_source(const Pool& pool, const Source& source) override {
    nova_.add_source(pool, source);
  }
  std::vector<Resource> resources() const override { return nova_.resources(); }
  std::unique_ptr<Billing> billing() const override {
    return std::make_unique<PlainBilling>([this] { return nova_.running(); });
  }
  void powered_off(const std::string& address) override { nova_.powered_off(address); }
  bool carries_secret(const std::string& action) const override { return action == "token"; }
  void tick() override { nova_.tick(); }

  Result<> enforce(const std::string& policy) override {
    auto rules = Json::parse(policy, nullptr, false);
    if (!rules.is_array()) return fail("the policy is not a list of access rules");
    keystone_.set_rules(std::move(rules));
    return {};
  }

  std::vector<Control> controls() override {
    using Words = std::vector<std::string>;
    auto controls = nova_.controls();
    controls.push_back({"expire-tokens", [this](const Words&) {
                          keystone_.expire_tokens();
                          return std::string();
                        }});
    controls.push_back({"revoke-credentials", [this](const Words&) {
                          keystone_.expire_tokens();
                          keystone_.revoke();
                          return std::string();
                        }});
    controls.push_back(
        {"unused-permissions", [this](const Words&) { return keystone_.unused_rules(); }});
    return controls;
  }

  std::string action_of(const WireRequest& request) const override {
    if (request.path == "/v3/auth/tokens") return "token";
    const struct {
      const char* method;
      const char* path;
      const char* action;
    } routes[] = {{"GET", "/servers/detail", "servers.list"},
                  {"GET", "/servers/*", "servers.show"},
                  {"POST", "/servers", "servers.create"},
                  {"DELETE", "/servers/*", "servers.delete"},
                  {"POST", "/servers/*/action", "servers.action"},
                  {"GET", "/servers/*/os-instance-actions/*", "actions.show"},
                  {"GET", "/flavors/*", "flavors.show"},
                  {"GET", "/limits", "limits.show"}};
    for (const auto& route : routes) {
      if (request.method == route.method && path_matches(root_ + route.path, request.path)) {
        return route.action;
      }
    }
    return "unknown";
  }

  WireReply answer(const WireRequest& request) override {
    try {
      const auto action = action_of(request);
      if (action == "token") return keystone_.issue_token(request);
      if (!keystone_.admits(request)) return Keystone::unauthorized();
      const auto id = "req-" + random_hex(32);
      auto reply = compute(action, request, id);
      reply.headers["x-openstack-request-id"] = id;
      return reply;
    } catch (const Refusal& refusal) {
      return nova_error(refusal);
    } catch (const Json::exception&) {
      return nova_error({400, "Malformed request body"});
    }
  }

  WireReply refuse(const WireRequest& /*request*/, Fault::Kind kind) override {
    return nova_error(kind == Fault::Kind::kThrottle
                          ? Refusal{429, "This request was rate-limited."}
                          : Refusal{500, "Unexpected API Error."});
  }

 private:
  WireReply compute(const std::string& action, const WireRequest& request, const std::string& id) {
    if (action == "unknown") throw Refusal{404, "The resource could not be found."};
    if (field(request.headers, "openstack-api-version") != "compute 2.73") {
      throw Refusal{406, "This stand-in speaks only version 2.73."};
    }
    if (request.method == "POST" && field(request.headers, "content-type") != "application/json") {
      throw Refusal{415, "Unsupported Content-Type"};
    }
    const auto parts = split(std::string_view(request.path).substr(root_.size()), '/');
    const auto part = [&](std::size_t at) { return std::string(parts.at(at)); };
    if (action == "servers.list") return {200, nova_.list(request.query).dump()};
    if (action == "servers.show") return {200, nova_.show(part(2)).dump()};
    if (action == "actions.show") return {200, nova_.show_action(part(2), part(4)).dump()};
    if (action == "flavors.show") return {200, nova_.flavor(part(2)).dump()};
    if (action == "limits.show") return {200, nova_.limits().dump()};
    if (action == "servers.create") {
      return {202, nova_.create(Json::parse(request.body), id).dump()};
    }
    if (action == "servers.delete") {
      nova_.remove(part(2), id);
      return {204};
    }
    nova_.act(part(2), Json::parse(request.body), id);
    return {202};
  }

  std::string root_;
  Keystone keystone_;
  Nova nova_;
};

}  // namespace
}  // namespace openstack

std::unique_ptr<Service> make_openstack_service(const World& world) {
  return std::make_unique<openstack::OpenStack>(world);
}

}  // namespace capacity::standins
