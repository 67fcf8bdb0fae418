#pragma once

#include <map>
#include <optional>
#include <string>
#include <vector>

#include "providers/azure/api.h"
#include "providers/azure/definition.h"

namespace capacity::azure {

struct Vm {
  bool exists = false;
  std::string power;                   // "running", "deallocated"; empty while it has none
  std::string provisioning;            // "succeeded", "updating", "failed"
  std::optional<CloudError> failure;   // of its last operation
  std::vector<std::string> addresses;  // the primary first
  std::string order;                   // from its tags, if they are this source's

  // A VM also passes through "stopped" while it is created or started.
  bool has_stopped() const {
    return power == "stopped" && provisioning != "creating" && provisioning != "updating";
  }
};

// One source's VMs: listed ones that are started and deallocated, or ones made and deleted.
class Fleet {
 public:
  Fleet(Api& api, std::string install_id, Source source);

  const Source& source() const { return source_; }
  bool is_listed() const { return source_.traits.fixed_names; }
  std::vector<std::string> listed() const;
  std::vector<std::string> names_for(const OrderSpec& order) const;

  // The resource group's VMs, by name in lower case. It may lag.
  CloudResult<std::map<std::string, Vm>> list();
  // Replaces what a list said with what Azure says now.
  CloudResult<> refresh(const std::string& name, Vm& vm);
  // Whether it costs nothing, and no operation is about to change that.
  bool is_off(const Vm& vm) const;
  // Whether Azure has taken it back. We never deallocate a Spot VM ourselves.
  bool was_evicted(const Vm& vm) const;

  // The gallery's definition of the source's image; null if there is none.
  CloudResult<Json> read_image();
  // For the VMs of one order, which must all be alike.
  CloudResult<Additions> read_additions();

  // Each can be repeated safely.
  CloudResult<> bring_up(const std::string& name, const OrderKey& key, const Additions& additions);
  CloudResult<> take_down(const std::string& name);

 private:
  std::string group_path() const;
  std::string vm_path(const std::string& name) const;

  Api& api_;
  std::string install_id_;
  Source source_;
};

}  // namespace capacity::azure
