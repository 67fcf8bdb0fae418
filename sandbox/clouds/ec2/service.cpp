#include "sandbox/clouds/shared/service.h"

#include "capacity/text.h"
#include "sandbox/clouds/ec2/actions.h"
#include "sandbox/clouds/ec2/billing.h"
#include "sandbox/clouds/ec2/controls.h"
#include "sandbox/clouds/ec2/identity.h"
#include "sandbox/clouds/ec2/metadata.h"
#include "sandbox/clouds/ec2/quotas.h"
#include "sandbox/clouds/ec2/sts.h"
#include "sandbox/clouds/shared/keys.h"

namespace capacity::standins {
namespace ec2 {
namespace {

constexpr int kSiteReservationSize = 2;
constexpr const char* kXml = "text/xml;charset=UTF-8";

bool is_for_metadata(const WireRequest& request) { return request.path.starts_with("/latest/"); }

WireReply error_reply(const Refusal& refusal) {
  const auto error = branch("Error", leaf("Code", refusal.code) + leaf("Message", refusal.message));
  return {refusal.status,
          branch("Response", branch("Errors", error) + leaf("RequestID", random_hex(32))), kXml};
}

class Ec2Service final : public Service {
 public:
  explicit Ec2Service(const World& world)
      : account_{world, world.options.cloud.settings.get<std::string>("region", "us-east-1")},
        identity_(world, account_.region) {}

  Settings connection() const override {
    const auto& world = account_.world;
    const auto asked = world.options.cloud.settings.get("credentials");
    const bool keyless = asked == "instance-role" || asked == "web-identity";
    Settings settings{{{"region", account_.region},
                       {"endpoint", world.url},
                       {"metadata_endpoint", world.url},
                       {"quotas_endpoint", world.url},
                       {"sts_endpoint", world.url},
                       {"credentials", keyless ? asked : identity_.file()},
                       {"profile", std::string("default")}}};
    if (asked == "web-identity") {
      settings.values["web_identity_token_file"] = identity_.web_token_file();
    }
    return settings;
  }

  void add_source(const Pool& pool, const Source& source) override {
    auto& setup = account_.setups[source.name];
    setup.pool = pool;
    setup.source = source;
    const auto& settings = source.settings;
    setup.image = account_.new_id("ami");
    setup.platform = settings.get<std::string>("platform", "Linux/UNIX");
    if (source.kind != "reservation" && !settings.has("reservation")) return;
    setup.reservation = settings.get("reservation", account_.new_id("cr"));
    if (account_.reservations.contains(setup.reservation)) return;
    auto& held = add_site_reservation(account_, setup, setup.reservation, kSiteReservationSize);
    held.open = !settings.has("reservation") && !settings.has("resource_group");
    if (settings.has("resource_group")) held.groups.insert(settings.get("resource_group"));
  }

  Result<> enforce(const std::string& policy) override { return account_.iam.attach(policy); }

  std::vector<Resource> resources() const override {
    std::vector<Resource> found;
    for (const auto& [id, instance] : account_.instances) {
      if (instance.strangers || instance.state == "terminated") continue;
      const auto home = instance.reservation.empty() ? "" : " in " + instance.reservation;
      found.push_back({fmt::format("{} instance {} {} {} {}{}", instance.source, id, instance.zone,
                                   instance.state, instance.address, home)});
    }
    for (const auto& [id, held] : account_.reservations) {
      if (!held.ours || contains(std::array{"cancelled", "expired", "failed"}, held.state))
        continue;
      // A block was paid for when it was bought, and costs nothing more.
      found.push_back({fmt::format("{} {} {} {} {} of {}", held.source,
                                   held.block ? "capacity-block" : "reservation", id, held.zone,
                                   held.state, held.total),
                       !held.block});
    }
    for (const auto& line : account_.kept_volumes) found.push_back({line});
    return found;
  }

  void powered_off(const std::string& address) override {
    for (auto& [id, instance] : account_.instances) {
      if (instance.address != address) continue;
      instance.address.clear();
      account_.change(instance, instance.terminates_on_shutdown ? "shutting-down" : "stopped",
                      "Client.InstanceInitiatedShutdown");
    }
  }

  std::vector<Control> controls() override {
    auto controls = account_controls(account_);
    controls.push_back({"expire-tokens", [this](const auto& /*words*/) {
                          identity_.rotate();
                          return "";
                        }});
    controls.push_back({"unused-permissions", [this](const auto& /*words*/) {
                          return join(account_.iam.unused(), " ");
                        }});
    return controls;
  }

  std::unique_ptr<Billing> billing() const override { return make_billing(account_); }
  std::unique_ptr<Metadata> metadata() override { return make_metadata(account_); }

  std::string action_of(const WireRequest& request) const override {
    if (is_for_metadata(request)) return "metadata";
    if (is_for_quotas(request)) return "GetServiceQuota";
    const Query query{decode_form(request.body)};
    return query.text("Action") + (query.text("DryRun") == "true" ? ".DryRun" : "");
  }

  bool carries_secret(const std::string& action) const override {
    return action == "AssumeRoleWithWebIdentity";
  }

  WireReply answer(const WireRequest& request) override {
    if (is_for_metadata(request)) return identity_.answer_metadata(request);
    if (is_for_quotas(request)) return answer_quotas(account_, identity_, request);
    if (is_for_sts(request)) return answer_sts(account_.world, identity_, request);
    try {
      identity_.verify_broker(request, "ec2");
      const Query query{decode_form(request.body)};
      const auto inner = actions_.perform(account_, query);
      return {200,
              fmt::format(R"(<?xml version="1.0" encoding="UTF-8"?>)"
                          R"(<{0}Response xmlns="http://ec2.amazonaws.com/doc/2016-11-15/">)"
                          "{1}{2}</{0}Response>",
                          query.text("Action"), leaf("requestId", random_hex(32)), inner),
              kXml};
    } catch (const Refusal& refusal) {
      return error_reply(refusal);
    }
  }

  WireReply refuse(const WireRequest& request, Fault::Kind kind) override {
    if (is_for_sts(request)) {
      return sts_error(kind == Fault::Kind::kThrottle
                           ? Refusal{"Throttling", "Rate exceeded"}
                           : Refusal{"InternalFailure", "An internal error has occurred", 500});
    }
    return error_reply(kind == Fault::Kind::kThrottle
                           ? Refusal{"RequestLimitExceeded", "Request limit exceeded.", 503}
                           : Refusal{"InternalError", "An internal error has occurred", 500});
  }

  void tick() override { account_.tick(); }

 private:
  Account account_;
  Identity identity_;
  Actions actions_;
};

}  // namespace
}  // namespace ec2

std::unique_ptr<Service> make_ec2_service(const World& world) {
  return std::make_unique<ec2::Ec2Service>(world);
}

}  // namespace capacity::standins
