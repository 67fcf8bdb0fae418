#include <map>
#include <mutex>

#include "providers/openstack/providers.h"
#include "providers/openstack/rules.h"
#include "providers/openstack/shape.h"

namespace capacity {
namespace openstack {
namespace {

class OpenStackCloud final : public Cloud {
 public:
  explicit OpenStackCloud(const CloudContext& context) : nova_(context) {}

  std::unique_ptr<Provider> make_provider(const Pool& pool, const Source& source) override {
    if (!source.traits.fixed_names) return make_created(nova_, pool, source);
    // Two sources with one server would each take the other's use of it for a stray.
    const std::lock_guard lock(mutex_);
    auto taken = source.settings.get<std::vector<std::string>>("servers");
    std::erase_if(taken, [&](const std::string& id) {
      return owners_.try_emplace(id, source.name).first->second == source.name;
    });
    return make_listed(nova_, source, taken);
  }

  Result<Policy> policy(const std::vector<Source>& sources) const override {
    return policy_for(nova_.context(), sources);
  }

  Result<MachineShape> shape(const std::string& machine_type,
                             const std::string& /*zone*/) override {
    return find_shape(nova_, machine_type);
  }

 private:
  Nova nova_;
  std::mutex mutex_;
  std::map<std::string, std::string> owners_;  // the source of each listed server
};

}  // namespace
}  // namespace openstack

std::unique_ptr<Cloud> make_openstack_cloud(const CloudContext& context) {
  return std::make_unique<openstack::OpenStackCloud>(context);
}

}  // namespace capacity
