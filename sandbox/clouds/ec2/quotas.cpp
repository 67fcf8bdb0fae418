#include "sandbox/clouds/ec2/quotas.h"

#include <nlohmann/json.hpp>

namespace capacity::standins::ec2 {
namespace {

constexpr const char* kAmazonJson = "application/x-amz-json-1.1";

struct KnownQuota {
  const char* name;
  std::string_view letters;  // with which its instance types start
  bool spot;
};

nlohmann::json get_service_quota(Account& account, const WireRequest& request) {
  static const std::map<std::string, KnownQuota> quotas = {
      {"L-417A185B", {"Running On-Demand P instances", "p", false}},
      {"L-7212CCBC", {"All P Spot Instance Requests", "p", true}},
      {"L-C4BD4855", {"All P5 Spot Instance Requests", "p", true}},
      {"L-DB2E81BA", {"Running On-Demand G and VT instances", "gv", false}},
      {"L-3819A6DF", {"All G and VT Spot Instance Requests", "gv", true}},
      {"L-1216C47A", {"Running On-Demand Standard instances", "acdhimrtz", false}},
      {"L-34B43A08", {"All Standard Spot Instance Requests", "acdhimrtz", true}},
      {"L-1945791B", {"Running On-Demand Inf instances", "i", false}},
      {"L-B5D1601B", {"All Inf Spot Instance Requests", "i", true}},
      {"L-7295265B", {"Running On-Demand X instances", "x", false}},
      {"L-E3A00192", {"All X Spot Instance Requests", "x", true}}};
  if (field(request.headers, "x-amz-target") != "ServiceQuotasV20190624.GetServiceQuota" ||
      field(request.headers, "content-type") != kAmazonJson) {
    throw Refusal{"UnknownOperationException", "The operation is not known."};
  }
  const auto asked = nlohmann::json::parse(request.body);
  const auto code = asked.at("QuotaCode").get<std::string>();
  account.iam.authorize(
      "servicequotas:GetServiceQuota",
      fmt::format("arn:aws:servicequotas:{}:111122223333:ec2/{}", account.region, code));
  if (asked.at("ServiceCode") != "ec2" || !quotas.contains(code) ||
      (code == "L-C4BD4855" && !account.has_p5_spot_quota)) {
    throw Refusal{"NoSuchResourceException", "The specified quota does not exist."};
  }
  // Ours are kept by source, so the smallest of those in this class stands for it.
  const auto& quota = quotas.at(code);
  double vcpus = 1e9;
  for (const auto& [name, setup] : account.setups) {
    const auto type = setup.source.settings.get("instance_type");
    const bool apart = quota.spot && account.has_p5_spot_quota && type.starts_with("p5");
    if (apart == (code == "L-C4BD4855") && type.find_first_of(quota.letters) == 0 &&
        quota.spot == (setup.source.kind == "spot")) {
      vcpus = std::min(vcpus, 1.0 * account.world.quota(name) * setup.pool.cpus);
    }
  }
  return {{"Quota", {{"QuotaCode", code}, {"QuotaName", quota.name}, {"Value", vcpus}}}};
}

WireReply quota_error(const std::string& type, const std::string& message) {
  return {400, nlohmann::json{{"__type", type}, {"message", message}}.dump(), kAmazonJson};
}

}  // namespace

bool is_for_quotas(const WireRequest& request) { return request.headers.contains("x-amz-target"); }

WireReply answer_quotas(Account& account, const Identity& identity, const WireRequest& request) {
  try {
    identity.verify_broker(request, "servicequotas");
    return {200, get_service_quota(account, request).dump(), kAmazonJson};
  } catch (const Refusal& refusal) {
    return quota_error(refusal.status == 403   ? "AccessDeniedException"
                       : refusal.status == 401 ? "InvalidSignatureException"
                                               : refusal.code,
                       refusal.message);
  } catch (const nlohmann::json::exception& error) {
    return quota_error("SerializationException", error.what());
  }
}

}  // namespace capacity::standins::ec2
