#include "providers/ec2/quota.h"

#include "providers/shared/quota.h"

namespace capacity::ec2 {
namespace {

// No call maps an instance type to its quota.
struct QuotaClass {
  std::string_view families;  // the letters before a type's first digit
  const char* on_demand;
  const char* spot;
};
constexpr QuotaClass kQuotaClasses[] = {
    {"p", "L-417A185B", "L-7212CCBC"},
    {"g gr vt", "L-DB2E81BA", "L-3819A6DF"},
    {"a c d h i im is m r t z", "L-1216C47A", "L-34B43A08"},
    {"inf", "L-1945791B", "L-B5D1601B"},
    {"x", "L-7295265B", "L-E3A00192"},
};

constexpr const char* kP5Spot = "L-C4BD4855";

}  // namespace

std::optional<Finding> check_quota(const Channel& channel, const Pool& pool, const Recipe& recipe,
                                   int vcpus) {
  // A reservation that exists has taken its quota already.
  if ((recipe.reserved && !channel.reserves_per_job()) || !channel.api.can_read_quotas()) return {};
  const auto family =
      recipe.instance_type.substr(0, recipe.instance_type.find_first_of("123456789"));
  const auto* known = std::ranges::find_if(kQuotaClasses, [&](const QuotaClass& one) {
    return contains(split(one.families, ' '), family);
  });
  if (known == std::end(kQuotaClasses)) return {};
  const bool spot = channel.source.traits.preemptible;
  const auto* usual = spot ? known->spot : known->on_demand;
  const auto* code = spot && recipe.instance_type.starts_with("p5") ? kP5Spot : usual;
  auto quota = channel.api.read_quota(code);
  // Not every account lists a quota for P5 apart from the other P types.
  if (!quota && code == kP5Spot && has_code(quota.error(), "NoSuchResourceException")) {
    code = usual;
    quota = channel.api.read_quota(code);
  }
  if (!quota) {
    return Finding{Finding::Level::kWarning,
                   fmt::format("cannot read the quota {}: {}", code, quota.error().message),
                   "attach what `scapacity policy " + channel.cloud + "` prints"};
  }
  return quota_finding(pool, fmt::format("{} ({})", quota->name, code), quota->vcpus, vcpus);
}

}  // namespace capacity::ec2
