#include "sandbox/clouds/gce/billing.h"

#include <algorithm>

namespace capacity::standins::gce {
namespace {

constexpr const char* kBilledProject = "projects/123456789012";  // An export gives its number.
constexpr double kGibibyte = 1 << 30;

std::string global_name(const std::string& zone, const char* collection, const Json& resource) {
  return fmt::format("//compute.googleapis.com/{}/zones/{}/{}/{}", kBilledProject, zone, collection,
                     text(resource, "/id"));
}

class GceBilling final : public Billing {
 public:
  explicit GceBilling(const Project& project) : project_(project) {}

  std::vector<Billed> running() const override {
    std::vector<Billed> all;
    std::map<std::string, int> taken;  // by reservation
    for (const auto& [path, instance] : project_.instances) {
      const auto& json = instance.json;
      if (instance.powered) {
        all.push_back({Billed::Kind::kMachine, global_name(zone_of(path), "instances", json),
                       text(json, "/name"), instance.source, tags_in(member(json, "/labels"))});
        ++taken[instance.reservation];
      }
      // A boot disk has its machine's name, and none of its labels.
      all.push_back({Billed::Kind::kDisk, global_name(zone_of(path), "disk", json),
                     text(json, "/name"), instance.source,
                     tags_in(member(json, "/disks/0/initializeParams/labels"))});
    }
    for (const auto& [path, disk] : project_.disks) {
      all.push_back({Billed::Kind::kDisk, global_name(zone_of(path), "disk", disk.json),
                     text(disk.json, "/name"), disk.source});
    }
    for (const auto& [key, held] : project_.reservations) {
      if (!key.starts_with(fmt::format("projects/{}/", project_.id))) continue;
      all.push_back({.kind = Billed::Kind::kEmptySlots,
                     .id = "//compute.googleapis.com/" + key,
                     .name = text(held.json, "/name"),
                     .source = held.stock_of,
                     .count = std::max(0, static_cast<int>(size_of(project_, held)) - taken[key])});
    }
    return all;
  }

  std::vector<Fields> rows(const Charge& charge, Fields row) const override {
    const auto& what = charge.what;
    for (const char* absent : {"Tags", "ServiceCategory", "ResourceType"}) row.erase(absent);
    auto labels = Json::array();
    for (const auto& [key, value] : what.tags) labels.push_back({{"Key", key}, {"Value", value}});
    row["x_Labels"] = labels.dump();
    row["ProviderName"] = "Google Cloud";
    row["SubAccountId"] = project_.id;
    for (auto& [column, time] : row) {
      if (column.find("Period") != std::string::npos)
        time = fmt::format("{} {} UTC", time.substr(0, 10), time.substr(11, 8));
    }
    const auto seconds = static_cast<double>(charge.used.count());
    if (what.kind == Billed::Kind::kDisk || what.kind == Billed::Kind::kBucket) {
      const bool disk = what.kind == Billed::Kind::kDisk;
      if (!disk) row["ResourceId"] = "//storage.googleapis.com/projects/_/buckets/" + what.id;
      row["ChargeDescription"] = disk ? "Balanced PD Capacity" : "Standard Storage";
      set_amounts(row, charge, 1, seconds * 100 * kGibibyte, "byte-seconds");
      return {row};
    }
    // Google bills a machine's cores, memory and GPUs apart.
    std::vector<Fields> rows;
    const auto add = [&](const char* sku, double part, double quantity, const char* unit) {
      set_amounts(row, charge, part, quantity, unit);
      row["SkuId"] = sku;
      row["ChargeDescription"] = fmt::format("{} running in Americas", sku);
      rows.push_back(row);
    };
    const bool machine = what.kind == Billed::Kind::kMachine;
    if (machine) row["ResourceName"] = fmt::format("{}/instances/{}", kBilledProject, what.name);
    add("Instance Core", charge.gpus > 0 ? 0.15 : 0.9, seconds * charge.cpus, "seconds");
    add("Instance Ram", 0.1, seconds * charge.cpus * 4 * kGibibyte, "byte-seconds");
    if (charge.gpus > 0) add("Nvidia GPU", 0.75, seconds * charge.gpus, "seconds");
    if (machine) {
      rows.push_back(
          traffic_row(row, charge, "Network Inter Zone Data Transfer Out", "bytes", kGibibyte));
    }
    return rows;
  }

 private:
  const Project& project_;
};

}  // namespace

std::unique_ptr<Billing> make_billing(const Project& project) {
  return std::make_unique<GceBilling>(project);
}

}  // namespace capacity::standins::gce
