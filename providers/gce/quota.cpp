#include "providers/gce/quota.h"

#include <algorithm>
#include <cctype>
#include <map>

#include "providers/shared/quota.h"

namespace capacity::gce {
namespace {

// "nvidia-tesla-a100" and "GPUS" give NVIDIA_A100_GPUS.
std::string metric_of(std::string name, std::string_view unit) {
  if (const auto at = name.find("tesla-"); at != std::string::npos) name.erase(at, 6);
  std::ranges::transform(name, name.begin(),
                         [](unsigned char c) { return c == '-' ? '_' : std::toupper(c); });
  return fmt::format("{}_{}", name, unit);
}

// What one machine takes of each metric.
std::map<std::string, std::int64_t> needs_of(const Json& site, const Json& shape) {
  std::map<std::string, std::int64_t> needs;
  for (const auto& gpu : json_at(shape, "accelerators")) {
    needs[metric_of(text_at(gpu, "guestAcceleratorType"), "GPUS")] +=
        count_at(gpu, "guestAcceleratorCount").value_or(0);
  }
  // The families that come with GPUs have no CPU quota.
  if (!needs.empty()) return needs;
  for (const auto& gpu : json_at(site, "guestAccelerators")) {
    needs[metric_of(last_part(text_at(gpu, "acceleratorType")), "GPUS")] +=
        count_at(gpu, "acceleratorCount").value_or(0);
  }
  const auto type = text_at(shape, "name");
  const auto family = type.substr(0, type.find('-'));
  needs[family == "n1" || family == "e2" ? "CPUS" : metric_of(family, "CPUS")] =
      count_at(shape, "guestCpus").value_or(0);
  return needs;
}

}  // namespace

std::vector<Finding> check_quota(const Context& context, const std::string& region,
                                 const Json& site, const Json& shape) {
  const auto found = context.api.find("regions/" + region);
  if (!found || !*found) {
    return {{Finding::Level::kWarning,
             fmt::format("cannot read the quotas of {}: {}", region,
                         found ? "there is no such region" : found.error().message),
             "grant the role that scapacity policy prints for " + context.source.cloud}};
  }
  std::map<std::string, std::int64_t> limits;
  for (const auto& quota : json_at(**found, "quotas")) {
    const auto& limit = json_at(quota, "limit");
    // No limit is written as -1, or as a number too large for an integer.
    if (!limit.is_number() || limit < 0) continue;
    limits[text_at(quota, "metric")] =
        static_cast<std::int64_t>(std::min(limit.get<double>(), 1e12));
  }
  std::vector<Finding> findings;
  const auto judge = [&](const std::string& metric, std::int64_t each) {
    findings.push_back(
        quota_finding(context.pool, metric + " in " + region, limits.at(metric), each));
  };
  for (const auto& [metric, each] : needs_of(site, shape)) {
    // Such machines count against the ordinary quota until a preemptible one is granted.
    const auto other = metric.ends_with("CPUS") ? "PREEMPTIBLE_CPUS" : "PREEMPTIBLE_" + metric;
    if ((context.queues() || context.source.traits.preemptible) && limits[other] > 0) {
      judge(other, each);
    } else if (limits.contains(metric)) {
      judge(metric, each);
    } else {
      findings.push_back({Finding::Level::kOk,
                          fmt::format("the quota for {} in {} is not checked: Google shows it only "
                                      "on the console's Quotas page",
                                      text_at(shape, "name"), region)});
    }
  }
  if (limits.contains("INSTANCES") && limits["INSTANCES"] < context.pool.max_machines) {
    judge("INSTANCES", 1);
  }
  return findings;
}

}  // namespace capacity::gce
