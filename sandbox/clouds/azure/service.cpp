#include "sandbox/clouds/shared/service.h"

#include <stdexcept>

#include "capacity/text.h"
#include "sandbox/clouds/azure/billing.h"
#include "sandbox/clouds/azure/metadata.h"
#include "sandbox/clouds/azure/subscription.h"
#include "sandbox/clouds/shared/keys.h"
#include "system/files.h"

namespace capacity::standins {
namespace azure {
namespace {

using Words = std::vector<std::string>;
using Said = Result<std::string>;

constexpr const char* kTenant = "00000000-0000-0000-0000-00000000000a";
constexpr const char* kClient = "00000000-0000-0000-0000-00000000000b";
constexpr Seconds kTokenLife = 1h;

WireReply error_reply(const Refusal& refusal) {
  const Json error = {{"code", refusal.code}, {"message", refusal.message}};
  return {refusal.status, Json{{"error", error}}.dump()};
}

WireReply sign_in_refusal(int status, const char* error, const char* description) {
  return {status, Json{{"error", error}, {"error_description", description}}.dump()};
}

class AzureService final : public Service {
 public:
  explicit AzureService(const World& world)
      : subscription_{world, world.options.cloud.settings.get("subscription")},
        secret_("secret~" + random_hex(32)),
        principal_file_(world.options.directory / (world.options.cloud.name + "-principal.json")) {
    const Json principal = {{"appId", kClient}, {"password", secret_}, {"tenant", kTenant}};
    if (const auto written = write_file(principal_file_, principal.dump(2), 0600); !written) {
      throw std::runtime_error(written.error());
    }
  }

  Settings connection() const override {
    const auto& world = subscription_.world;
    const bool managed = world.options.cloud.settings.get("credentials") == "managed-identity";
    return {{{"endpoint", world.url},
             {"login_endpoint", world.url},
             {"metadata_endpoint", world.url},
             {"credentials", managed ? "managed-identity" : principal_file_}}};
  }

  void add_source(const Pool& pool, const Source& source) override {
    subscription_.sources[source.name] = {pool, source};
    for (const auto& name : source.settings.get<Words>("vms")) {
      subscription_.add({.group = source.settings.get("resource_group"),
                         .name = name,
                         .source = source.name,
                         .listed_in_config = true});
    }
    add_prerequisites(source.settings);
  }

  Result<> enforce(const std::string& policy) override {
    std::vector<Grant> grants;
    try {
      for (const auto& role : Json::parse(policy)) {
        grants.push_back({role.at("Actions").get<Words>(), role.at("AssignableScopes").get<Words>(),
                          role.value("NotActions", Words{})});
      }
    } catch (const Json::exception& error) {
      return fail("the policy is not a list of role definitions: {}", error.what());
    }
    subscription_.grants = std::move(grants);
    return {};
  }

  std::vector<Resource> resources() const override {
    std::vector<Resource> found;
    for (const auto& [key, vm] : subscription_.vms) {
      if (vm.source.empty()) continue;
      if (vm.listed_in_config ? vm.allocated() : vm.status.exists) {
        found.push_back(
            {fmt::format("{} vm {} {} {}", vm.source, vm.name, vm.status.power, vm.address)});
      } else if (vm.leaves_parts) {
        found.push_back({fmt::format("{} disk or interface of {}", vm.source, vm.name)});
      }
    }
    return found;
  }

  void powered_off(const std::string& address) override {
    for (auto& [key, vm] : subscription_.vms) {
      if (vm.address != address) continue;
      vm.address.clear();
      subscription_.set(vm, {.power = "stopped"});
    }
  }

  std::vector<Control> controls() override {
    // A VM is named by its address or its name.
    const auto on_vm = [this](const char* usage, const std::function<Said(Vm&)>& deed) {
      return Control{usage, [this, deed](const Words& words) -> Said {
                       for (auto& [key, vm] : subscription_.vms) {
                         if (vm.address == words[0] || vm.name == words[0]) return deed(vm);
                       }
                       return fail("no VM has the address or name {}", one_line(words[0]));
                     }};
    };
    return {// Someone deallocates a listed VM, or deletes one that we made.
            on_vm("vanish ADDRESS",
                  [this](Vm& vm) { return put(vm, {.exists = vm.listed_in_config}); }),
            on_vm("delete VM", [this](Vm& vm) { return put(vm, {.exists = false}); }),
            on_vm("preempt ADDRESS", [this](Vm& vm) { return evict(vm); }),
            on_vm("add-interface ADDRESS", [](Vm& vm) { return vm.address_of(vm.interfaces++); }),
            // InfiniBand joins the VMs for which this prints the same.
            on_vm("fabric ADDRESS",
                  [](Vm& vm) {
                    return vm.model.value("/properties/availabilitySet/id"_json_pointer, vm.name);
                  }),
            {"stranger SOURCE", [this](const Words& words) { return add_stranger(words[0]); }},
            {"image POINTER JSON",
             [this](const Words& words) { return edit(subscription_.images, words); }},
            {"availability-set POINTER JSON",
             [this](const Words& words) { return edit(subscription_.availability_sets, words); }},
            {"stage-time DURATION",
             [this](const Words& words) {
               return parse_duration(words[0]).map([this](Seconds time) {
                 subscription_.stage_time = time;
                 return std::string();
               });
             }},
            {"hide-power",
             [this](const Words&) {
               subscription_.hides_power = true;
               return "";
             }},
            // Prints Resource Manager's calls and replies since it was last given.
            {"record",
             [this](const Words&) { return dump_json(std::exchange(exchanges_, Json::array())); }},
            {"unused-permissions", [this](const Words&) { return unused_permissions(); }},
            {"expire-tokens", [this](const Words&) {
               tokens_.clear();
               return "";
             }}};
  }

  std::unique_ptr<Billing> billing() const override { return make_billing(subscription_); }
  std::unique_ptr<Metadata> metadata() override { return make_metadata(subscription_); }

  std::string action_of(const WireRequest& request) const override {
    if (request.path == "/metadata/identity/oauth2/token") return "identity.token";
    return request.path.ends_with("/oauth2/v2.0/token") ? "login.token" : route_of(request);
  }

  bool carries_secret(const std::string& action) const override { return action == "login.token"; }

  WireReply answer(const WireRequest& request) override {
    const auto action = action_of(request);
    if (action.ends_with(".token"))
      return action == "login.token" ? log_in(request) : identify(request);
    return recorded(request, manage(request));
  }

  WireReply refuse(const WireRequest& request, Fault::Kind kind) override {
    if (kind != Fault::Kind::kThrottle)
      return recorded(request, error_reply({500, "InternalServerError", "Try again."}));
    auto reply = error_reply({429, "TooManyRequests", "The request is being throttled."});
    reply.headers["Retry-After"] = "2";
    return recorded(request, reply);
  }

  void tick() override { subscription_.tick(); }

 private:
  WireReply manage(const WireRequest& request) {
    const auto token = tokens_.find(field(request.headers, "authorization"));
    if (token == tokens_.end() || subscription_.world.now() >= token->second) {
      return error_reply({401, "ExpiredAuthenticationToken", "The access token has expired."});
    }
    try {
      return answer_route(subscription_, request);
    } catch (const Refusal& refusal) {
      return error_reply(refusal);
    }
  }

  WireReply recorded(const WireRequest& request, WireReply reply) {
    if (exchanges_.is_array()) {
      exchanges_.push_back({{"method", request.method},
                            {"target", request.target},
                            {"request", request.body},
                            {"status", reply.status},
                            {"reply", reply.body}});
    }
    return reply;
  }

  // The gallery image and the availability set that the site would have made.
  void add_prerequisites(const Settings& settings) {
    const auto image = settings.get("image");
    const auto location = settings.get("location");
    if (image.find("/galleries/") != std::string::npos) {
      subscription_.images[lower(image.substr(0, image.find("/versions/")))] = {
          {"location", location},
          {"properties",
           {{"osType", "Linux"},
            {"osState", settings.has("ssh_public_key") ? "Generalized" : "Specialized"}}}};
    }
    if (!settings.has("availability_set")) return;
    const auto id = fmt::format(
        "/subscriptions/{}/resourceGroups/{}/providers/Microsoft.Compute/availabilitySets/{}",
        subscription_.id, settings.get("resource_group"), settings.get("availability_set"));
    subscription_.availability_sets[lower(id)] = {{"location", location},
                                                  {"sku", {{"name", "Aligned"}}}};
  }

  WireReply issue_token(const Json& lifetime) {
    const auto token = "eyJ" + random_hex(64);
    tokens_["Bearer " + token] = subscription_.world.now() + kTokenLife;
    return {.body =
                Json{{"token_type", "Bearer"}, {"access_token", token}, {"expires_in", lifetime}}
                    .dump()};
  }

  WireReply log_in(const WireRequest& request) {
    const auto form = decode_form(request.body);
    if (request.method != "POST" || !request.path.starts_with(fmt::format("/{}/", kTenant)) ||
        field(form, "grant_type") != "client_credentials" ||
        field(form, "scope") != subscription_.world.url + "/.default") {
      return sign_in_refusal(400, "invalid_request",
                             "AADSTS90002: The tenant or scope is not valid.");
    }
    if (field(form, "client_id") != kClient || field(form, "client_secret") != secret_) {
      return sign_in_refusal(401, "invalid_client",
                             "AADSTS7000215: Invalid client secret provided.");
    }
    return issue_token(kTokenLife.count());
  }

  WireReply identify(const WireRequest& request) {
    if (field(request.headers, "metadata") != "true" ||
        field(request.query, "resource") != subscription_.world.url + "/") {
      return sign_in_refusal(400, "invalid_request",
                             "Required metadata header or resource not specified");
    }
    return issue_token(std::to_string(kTokenLife.count()));
  }

  Said put(Vm& vm, Status status) {
    subscription_.set(vm, std::move(status));
    return "";
  }

  Said evict(Vm& vm) {
    if (vm.model.value("/properties/priority"_json_pointer, "") != "Spot") {
      return fail("{} is not a Spot VM", vm.name);
    }
    subscription_.evict(vm);
    return "";
  }

  static Said edit(std::map<std::string, Json>& resources, const Words& words) {
    try {
      for (auto& [id, resource] : resources) {
        resource[Json::json_pointer(words[0])] = Json::parse(words[1]);
      }
    } catch (const Json::exception& error) {
      return fail("it takes a JSON pointer and a JSON value: {}", error.what());
    }
    return "";
  }

  Result<std::string> add_stranger(const std::string& source) {
    const auto found = subscription_.sources.find(source);
    if (found == subscription_.sources.end()) {
      return fail("{} is not a source of this cloud", one_line(source));
    }
    const Json tags = {{"slurm-capacity-install", "stranger"},
                       {"slurm-capacity-source", source},
                       {"slurm-capacity-order", "theirs"}};
    return subscription_
        .add({.group = found->second.second.settings.get("resource_group"),
              .name = fmt::format("stranger-{}", subscription_.vms.size()),
              .model = {{"tags", tags}},
              .address = subscription_.world.options.hardware.boot(found->second.first),
              .status = {.power = "running"}})
        .address;
  }

  std::string unused_permissions() const {
    Words unused;
    for (const auto& grant : subscription_.grants) {
      for (const auto& action : grant.actions) {
        if (!subscription_.used.contains(action)) unused.push_back(action);
      }
    }
    return join(unused, " ");
  }

  Subscription subscription_;
  std::string secret_;
  std::string principal_file_;
  std::map<std::string, Time> tokens_;  // when each expires
  Json exchanges_;                      // null until they are asked for
};

}  // namespace
}  // namespace azure

std::unique_ptr<Service> make_azure_service(const World& world) {
  return std::make_unique<azure::AzureService>(world);
}

}  // namespace capacity::standins
