#include "sandbox/clouds/ec2/sts.h"

#include "sandbox/clouds/shared/keys.h"

namespace capacity::standins::ec2 {
namespace {

constexpr const char* kNamespace = "https://sts.amazonaws.com/doc/2011-06-15/";

std::string caller_of(const Identity& identity, const WireRequest& request) {
  try {
    return identity.verify(request, "sts");
  } catch (const Refusal& refusal) {
    if (refusal.code == "RequestExpired") {
      throw Refusal{"ExpiredToken", "The security token included in the request is expired", 403};
    }
    throw Refusal{"InvalidClientTokenId", "The security token included in the request is invalid.",
                  403};
  }
}

// The site's trust policies admit only what its config says.
void require_trust(const Settings& site, const Identity& identity, const WireRequest& request,
                   const Query& query) {
  const auto action = query.text("Action");
  const auto role = query.required("RoleArn");
  bool trusted = false;
  if (action == "AssumeRole") {
    trusted = caller_of(identity, request) == site.get("web_identity_role") &&
              role == site.get("assume_role") &&
              (!site.has("external_id") || query.text("ExternalId") == site.get("external_id"));
  } else if (action == "AssumeRoleWithWebIdentity") {
    if (query.required("WebIdentityToken") != identity.web_token()) {
      throw Refusal{"InvalidIdentityToken", "The web identity token could not be validated."};
    }
    trusted = role == site.get("web_identity_role");
  } else {
    throw Refusal{"InvalidAction", "Could not find operation " + action};
  }
  if (!trusted) {
    throw Refusal{"AccessDenied",
                  fmt::format("Not authorized to perform: sts:{} on resource: {}", action, role),
                  403};
  }
}

}  // namespace

bool is_for_sts(const WireRequest& request) {
  return field(decode_form(request.body), "Version") == "2011-06-15";
}

WireReply answer_sts(const World& world, Identity& identity, const WireRequest& request) {
  try {
    const Query query{decode_form(request.body)};
    require_trust(world.options.cloud.settings, identity, request, query);
    // An hour is a new role's limit, and that of any role that another role assumes.
    const Seconds life{query.has("DurationSeconds") ? query.number("DurationSeconds") : 3600};
    if (life < 15min || life > 1h || query.required("RoleSessionName").size() > 64) {
      throw Refusal{"ValidationError", "DurationSeconds or RoleSessionName is out of range."};
    }
    const auto expires = world.now() + life;
    const auto keys = identity.issue(query.text("RoleArn"), expires);
    const auto credentials =
        branch("Credentials", leaf("AccessKeyId", keys.id) + leaf("SecretAccessKey", keys.secret) +
                                  leaf("SessionToken", keys.token) + leaf("Expiration", expires));
    return {200,
            fmt::format(R"(<{0}Response xmlns="{1}"><{0}Result>{2}</{0}Result>{3}</{0}Response>)",
                        query.text("Action"), kNamespace, credentials,
                        branch("ResponseMetadata", leaf("RequestId", random_hex(32)))),
            "text/xml"};
  } catch (const Refusal& refusal) {
    return sts_error(refusal);
  }
}

WireReply sts_error(const Refusal& refusal) {
  const auto error = leaf("Type", refusal.status < 500 ? "Sender" : "Receiver") +
                     leaf("Code", refusal.code) + leaf("Message", refusal.message);
  return {refusal.status,
          fmt::format(R"(<ErrorResponse xmlns="{}">{}{}</ErrorResponse>)", kNamespace,
                      branch("Error", error), leaf("RequestId", random_hex(32))),
          "text/xml"};
}

}  // namespace capacity::standins::ec2
