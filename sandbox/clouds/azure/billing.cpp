#include "sandbox/clouds/azure/billing.h"

#include "capacity/text.h"

namespace capacity::standins::azure {
namespace {

class AzureBilling final : public Billing {
 public:
  explicit AzureBilling(const Subscription& subscription) : subscription_(subscription) {}

  std::vector<Billed> running() const override {
    std::vector<Billed> all;
    for (const auto& [id, vm] : subscription_.vms) {
      if (!vm.status.exists) continue;
      if (!vm.status.power.empty() && !vm.status.power.starts_with("deallocat")) {
        all.push_back({Billed::Kind::kMachine, id, vm.name, vm.source,
                       tags_in(vm.model.value("tags", Json()))});
      }
      // Whether Azure hands a VM's tags on to its disk is not confirmed, so this has none.
      const auto disk = vm.name + "_OsDisk_1_0f1e2d3c4b5a69788796a5b4c3d2e1f0";
      all.push_back({.kind = Billed::Kind::kDisk,
                     .id = resource_id(vm.group, "Microsoft.Compute/disks", disk),
                     .name = disk,
                     .source = vm.source,
                     .stays = vm.leaves_parts});
    }
    return all;
  }

  Seconds period() const override { return kDay; }

  std::vector<Fields> rows(const Charge& charge, Fields row) const override {
    const auto& what = charge.what;
    row["ProviderName"] = "Microsoft";
    row["SubAccountId"] = "/subscriptions/" + subscription_.id;
    for (auto& [column, time] : row) {
      if (column.find("Period") != std::string::npos) time.erase(16, 3);  // its seconds
    }
    if (what.kind == Billed::Kind::kBucket) {
      row["ResourceId"] = resource_id("library", "Microsoft.Storage/storageAccounts", what.id);
      row["ResourceType"] = "Storage account";
      return {row};
    }
    row["ServiceCategory"] = "Compute";
    if (what.kind == Billed::Kind::kDisk) {
      row["ResourceType"] = "Disk";
      row["ChargeDescription"] = "Premium SSD Managed Disks - P10 LRS";
      set_amounts(row, charge, 1, charge.hours() / 730, "Units/Month");
      return {row};
    }
    row["ResourceType"] = "Virtual machine";
    row["ChargeDescription"] = "Virtual Machines";
    return {row, traffic_row(row, charge, "Standard Data Transfer Out", "GB")};
  }

 private:
  std::string resource_id(const std::string& group, const char* type,
                          const std::string& name) const {
    return lower(fmt::format("/subscriptions/{}/resourceGroups/{}/providers/{}/{}",
                             subscription_.id, group, type, name));
  }

  const Subscription& subscription_;
};

}  // namespace

std::unique_ptr<Billing> make_billing(const Subscription& subscription) {
  return std::make_unique<AzureBilling>(subscription);
}

}  // namespace capacity::standins::azure
