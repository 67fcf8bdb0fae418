#include "conformance/conformance.h"
#include "providers/clouds.h"

namespace capacity::conformance {

Source trial_source(const Source& source) {
  auto trial = source;
  trial.name += "_conformance";
  // An overrides file finds a source's entry by its name, unless it is told another.
  if (source.settings.has("overrides_file")) {
    trial.settings.values.try_emplace("compute_resource", source.name);
  }
  return trial;
}

std::shared_ptr<Provider> open_provider(const CloudContext& cloud, const Pool& pool,
                                        const Source& source) {
  struct Both {
    std::unique_ptr<Cloud> cloud;
    std::unique_ptr<Provider> provider;
  };
  const auto both = std::make_shared<Both>();
  both->cloud = make_cloud(cloud);
  both->provider = both->cloud->make_provider(pool, trial_source(source));
  return {both, both->provider.get()};
}

}  // namespace capacity::conformance
