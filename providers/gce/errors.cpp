#include "providers/gce/errors.h"

#include <algorithm>

namespace capacity::gce {
namespace {

constexpr std::string_view kTooFewMade = "VM_MIN_COUNT_NOT_REACHED";

bool mentions(std::string_view text, std::string_view part) {
  return text.find(part) != std::string_view::npos;
}

// Operations have codes, and refusals have reasons.
std::optional<CloudError::Kind> kind_of(std::string_view code, std::string_view message) {
  using Kind = CloudError::Kind;
  if (mentions(code, "RESOURCE_POOL_EXHAUSTED") || mentions(message, "have available resources")) {
    return Kind::kNoCapacity;
  }
  if (mentions(code, "RATE_EXCEEDED") || mentions(lower(code), "ratelimitexceeded")) {
    return Kind::kThrottled;
  }
  if (code == "QUOTA_EXCEEDED" || code == "quotaExceeded") return Kind::kQuota;
  if (code == "resourceNotReady" || code == "RESOURCE_NOT_READY" || code == "INTERNAL_ERROR" ||
      code == "SERVICE_UNAVAILABLE") {
    return Kind::kUnknown;
  }
  return std::nullopt;
}

CloudError::Kind kind_of_status(int status) {
  if (status == 401) return CloudError::Kind::kAuth;
  if (status == 429) return CloudError::Kind::kThrottled;
  const bool refused = status >= 400 && status < 500 && status != 408;
  return refused ? CloudError::Kind::kPermanent : CloudError::Kind::kUnknown;
}

}  // namespace

CloudError error_of(const HttpResponse& response) {
  const auto body = json_or_null(response.body);
  const auto& errors = json_at(body, "error", "errors");
  const auto reason = errors.empty() ? "" : text_at(errors.front(), "reason");
  const auto message = text_at(body, "error", "message");
  const auto code = reason.empty() ? fmt::format("HTTP {}", response.status) : reason;
  return {kind_of(reason, message).value_or(kind_of_status(response.status)),
          one_line(message.empty() ? code : fmt::format("{}: {}", code, message))};
}

std::optional<CloudError> error_in(const Json& error) {
  std::optional<CloudError> summary;
  std::optional<CloudError> cause;
  for (const auto& entry : json_at(error, "errors")) {
    const auto code = text_at(entry, "code");
    const auto message = text_at(entry, "message");
    if (code == "RESOURCE_ALREADY_EXISTS" || code == "ALREADY_EXISTS") return std::nullopt;
    CloudError found{kind_of(code, message).value_or(CloudError::Kind::kPermanent),
                     one_line(fmt::format("{}: {}", code, message))};
    if (found.kind == CloudError::Kind::kPermanent && mentions(message, "@cloudservices.")) {
      // It goes first, because a long message is cut short.
      found.message.insert(0,
                           "grant Google's cloudservices account the use of this, as "
                           "roles/compute.networkUser does for a subnet: ");
    }
    if (code == kTooFewMade) {
      summary = CloudError{CloudError::Kind::kUnknown, found.message};
    } else if (!cause || found.kind == CloudError::Kind::kQuota) {
      cause = found;  // waiting does not cure a lack of quota, so that is the one to tell
    }
  }
  return cause ? cause : summary;
}

bool lacks_cause(const Json& error) {
  const auto& errors = json_at(error, "errors");
  return !errors.empty() && std::all_of(errors.begin(), errors.end(), [](const Json& entry) {
    return text_at(entry, "code") == kTooFewMade;
  });
}

}  // namespace capacity::gce
