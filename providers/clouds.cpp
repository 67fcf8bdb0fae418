#include "providers/clouds.h"

#include <map>

#include "capacity/text.h"

namespace capacity {

#define CAPACITY_CLOUD(name) std::unique_ptr<Cloud> make_##name##_cloud(const CloudContext&);
#include "registered_clouds.inc"
#undef CAPACITY_CLOUD

std::unique_ptr<Cloud> make_cloud(const CloudContext& context) {
  static const std::map<std::string, std::unique_ptr<Cloud> (*)(const CloudContext&)> makers = {
#define CAPACITY_CLOUD(name) {#name, make_##name##_cloud},
#include "registered_clouds.inc"
#undef CAPACITY_CLOUD
  };
  return makers.at(context.config.kind)(context);
}

Result<Policy> policy_of(const Config& config, const std::string& name) {
  if (!config.clouds.contains(name)) {
    std::vector<std::string> names;
    for (const auto& entry : config.clouds) names.push_back(entry.first);
    return fail("the config has no [cloud.{}]; its clouds are: {}", one_line(name),
                names.empty() ? "none" : join(names, ", "));
  }
  std::vector<Source> sources;
  for (const auto& pool : config.pools) {
    for (const auto& source : pool.sources) {
      if (source.cloud == name) sources.push_back(source);
    }
  }
  if (sources.empty()) return fail("no source uses [cloud.{}], so it needs no grant", name);
  return make_cloud({config.install_id, config.clouds.at(name), [] { return Time{}; }})
      ->policy(sources);
}

}  // namespace capacity
