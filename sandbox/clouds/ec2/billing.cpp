#include "sandbox/clouds/ec2/billing.h"

#include "base/json.h"

namespace capacity::standins::ec2 {
namespace {

class Ec2Billing final : public Billing {
 public:
  explicit Ec2Billing(const Account& account) : account_(account) {}

  std::vector<Billed> running() const override {
    std::vector<Billed> all;
    for (const auto& [id, instance] : account_.instances) {
      if (instance.state == "terminated" || instance.doomed) continue;
      const auto source = instance.strangers ? "" : instance.source;
      // A slot of a reservation is paid for, whatever the state of the instance in it.
      if (instance.state == "running" ||
          (instance.holds_capacity() && !instance.reservation.empty())) {
        all.push_back({Billed::Kind::kMachine, id, id, source, instance.tags});
      }
      const auto volume = "vol" + id.substr(1);
      all.push_back({Billed::Kind::kDisk, volume, volume, source, instance.volume_tags, 1,
                     instance.keeps_volume});
    }
    for (const auto& [id, held] : account_.reservations) {
      const auto& payer = held.unused_payer.empty() ? held.owner : held.unused_payer;
      if (held.state != "active" || payer != kAccountId) continue;
      all.push_back({Billed::Kind::kEmptySlots, account_.arn("capacity-reservation/" + id), id,
                     held.source, held.tags, account_.free_in(held)});
    }
    return all;
  }

  std::vector<Fields> rows(const Charge& charge, Fields row) const override {
    const auto& what = charge.what;
    auto tags = Json::object();
    for (const auto& [key, value] : what.tags) tags["user:" + key] = value;
    row["Tags"] = dump_json(tags);
    row["ProviderName"] = "AWS";
    row["BillingAccountId"] = row["SubAccountId"] = kAccountId;
    row["RegionId"] = account_.region;
    row["ResourceName"] = "";
    for (const char* time : {"ChargePeriodStart", "ChargePeriodEnd"})
      row[time].insert(row[time].size() - 1, ".000");
    if (what.kind == Billed::Kind::kBucket) row["ResourceId"] = "arn:aws:s3:::" + what.id;
    if (what.kind == Billed::Kind::kEmptySlots) {
      row["CapacityReservationId"] = what.id;
      row["CapacityReservationStatus"] = "Unused";
      row["ResourceType"] = "capacity-reservation";
    }
    if (what.kind != Billed::Kind::kMachine) return {row};
    row["ChargeDescription"] = "On Demand Linux Instance Hour";
    return {row, traffic_row(row, charge, "Regional data transfer, per GB", "GB")};
  }

 private:
  const Account& account_;
};

}  // namespace

std::unique_ptr<Billing> make_billing(const Account& account) {
  return std::make_unique<Ec2Billing>(account);
}

}  // namespace capacity::standins::ec2
