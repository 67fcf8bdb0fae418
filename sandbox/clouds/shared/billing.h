#pragma once

#include <functional>
#include <nlohmann/json_fwd.hpp>
#include <string>
#include <vector>

#include "capacity/time.h"
#include "sandbox/clouds/shared/wire.h"

// What each cloud adds to its FOCUS export. None of it is shared with sbill's reader.
namespace capacity::standins {

// Something that costs money at this moment.
struct Billed {
  enum class Kind { kMachine, kDisk, kEmptySlots, kBucket };
  Kind kind = Kind::kMachine;
  std::string id;  // as the export has it
  std::string name;
  std::string source;  // whose price it has; empty for a stranger's
  Fields tags;
  int count = 1;
  bool stays = false;  // It is billed for ever, also once it is no longer listed.
};

// One resource's use in one charge period.
struct Charge {
  const Billed& what;
  Time from;
  Time to;
  Seconds used{};  // times its count
  double list = 0;
  double cost = 0;
  int cpus = 0;
  int gpus = 0;

  double hours() const { return static_cast<double>(used.count()) / 3600; }
};

class Billing {
 public:
  virtual ~Billing() = default;

  virtual std::vector<Billed> running() const = 0;
  // The length of a charge period.
  virtual Seconds period() const { return 1h; }
  // The charge's rows. `plain` is its one row in plain FOCUS, with tags as a JSON object.
  virtual std::vector<Fields> rows(const Charge& /*charge*/, Fields plain) const {
    return {std::move(plain)};
  }
};

// For a cloud that has no form of export of its own.
class PlainBilling final : public Billing {
 public:
  explicit PlainBilling(std::function<std::vector<Billed>()> list) : list_(std::move(list)) {}
  std::vector<Billed> running() const override { return list_(); }

 private:
  std::function<std::vector<Billed>()> list_;
};

// The texts among the members of an object.
Fields tags_in(const nlohmann::json& object);
// Sets a row's quantity and costs, to this part of the charge's.
void set_amounts(Fields& row, const Charge& charge, double part, double quantity,
                 const std::string& unit);
// A machine's row for the data that it sent, which bears the machine's id.
Fields traffic_row(Fields machine_row, const Charge& charge, const std::string& description,
                   const std::string& unit, double units_in_a_gigabyte = 1);

}  // namespace capacity::standins
