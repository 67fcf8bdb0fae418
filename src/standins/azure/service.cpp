#include "standins/shared/service.h"

#include <stdexcept>

#include "capacity/text.h"
#include "common/files.h"
#include "standins/azure/subscription.h"
#include "standins/shared/keys.h"

namespace capacity::standins {
namespace azure {
namespace {

using Words = std::vector<std::string>;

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
  }

  Result<> enforce(const std::string& policy) override {
    std::vector<Grant> grants;
    try {
      for (const auto& role : Json::parse(policy)) {
        grants.push_back(
            {role.at("Actions").get<Words>(), role.at("AssignableScopes").get<Words>()});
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
    return {{"vanish ADDRESS", [this](const Words& words) { return vanish(words[0]); }},
            {"stranger SOURCE", [this](const Words& words) { return add_stranger(words[0]); }},
            {"unused-permissions", [this](const Words&) { return unused_permissions(); }},
            {"expire-tokens", [this](const Words&) {
               tokens_.clear();
               return "";
             }}};
  }

  std::string action_of(const WireRequest& request) const override {
    if (request.path == "/metadata/identity/oauth2/token") return "identity.token";
    return request.path.ends_with("/oauth2/v2.0/token") ? "login.token" : route_of(request);
  }

  bool carries_secret(const std::string& action) const override { return action == "login.token"; }

  WireReply answer(const WireRequest& request) override {
    const auto action = action_of(request);
    if (action.ends_with(".token"))
      return action == "login.token" ? log_in(request) : identify(request);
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

  WireReply refuse(const WireRequest& /*request*/, Fault::Kind kind) override {
    if (kind != Fault::Kind::kThrottle)
      return error_reply({500, "InternalServerError", "Try again."});
    auto reply = error_reply({429, "TooManyRequests", "The request is being throttled."});
    reply.headers["Retry-After"] = "2";
    return reply;
  }

  void tick() override { subscription_.tick(); }

 private:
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

  // Someone deallocates a listed VM, or deletes one that we made.
  Result<std::string> vanish(const std::string& address) {
    for (auto& [key, vm] : subscription_.vms) {
      if (vm.address != address) continue;
      subscription_.set(vm, {.exists = vm.listed_in_config});
      return "";
    }
    return fail("no VM has the address {}", one_line(address));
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
};

}  // namespace
}  // namespace azure

std::unique_ptr<Service> make_azure_service(const World& world) {
  return std::make_unique<azure::AzureService>(world);
}

}  // namespace capacity::standins
