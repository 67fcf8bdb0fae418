#include "providers/azure/holding.h"

#include "providers/shared/json_fields.h"

namespace capacity::azure {

NLOHMANN_JSON_SERIALIZE_ENUM(Asked::What, {{Asked::What::kClaimed, "claimed"},
                                           {Asked::What::kUp, "up"},
                                           {Asked::What::kDown, "down"}})
CAPACITY_JSON(Asked, what, at)
CAPACITY_JSON(Notes, version, machines, granted, watch_until)

namespace {

// An accepted start may take a moment to show, even in the VM's own instance view.
constexpr Seconds kTimeToShow = 1min;

bool has_stopped(const Vm& vm) { return vm.power == "stopped" || vm.power == "stopping"; }

}  // namespace

std::optional<Notes> read_notes(const std::string& progress) {
  const auto json = json_or_null(progress);
  return json.is_object() ? std::optional(json.get<Notes>()) : std::nullopt;
}

std::string write_notes(const Notes& notes) { return dump_json(notes); }

bool is_leaving(const Vm& vm) {
  return vm.power == "deallocating" || vm.provisioning == "deleting";
}

bool is_unwanted(const OrderSpec& order, const std::string& name, const Vm& vm) {
  // A stopped VM runs nothing, and is billed all the same.
  return order.goal == OrderSpec::Goal::kGone || contains(order.unwanted, name) ||
         vm.power == "stopped";
}

OrderView view_of(const OrderSpec& order, const Notes& notes, const Vms& vms, const Fleet& fleet,
                  Time now) {
  using State = CloudMachine::State;
  OrderView view{.key = order.key, .zone = order.zone};
  bool all_running = !notes.machines.empty();
  bool all_off = !notes.watch_until || now >= *notes.watch_until;
  std::optional<CloudError> failure;
  for (const auto& [name, asked] : notes.machines) {
    const auto& vm = vms.at(name);
    const bool off = fleet.is_off(vm);
    const bool known = contains(order.machines, name);
    const bool expected = asked.what == Asked::What::kClaimed ||
                          (asked.what == Asked::What::kUp && !known && !notes.granted &&
                           !vm.failure && now < asked.at + kTimeToShow);
    const bool ending = has_stopped(vm) || is_leaving(vm) || asked.what == Asked::What::kDown ||
                        (vm.power == "deallocated" && vm.provisioning == "succeeded");
    if (!off) {
      view.machines.push_back({name, ending ? State::kEnding : State::kUp});
      if (!vm.address.empty()) view.machines.back().addresses = {vm.address};
    } else if (known) {
      view.machines.push_back({name, State::kGone});
    }
    if (asked.what == Asked::What::kUp && vm.failure) {
      failure = vm.failure;
    } else if (!failure && (off ? !expected : ending)) {
      failure = {CloudError::Kind::kNoCapacity, name + " ended before it was of use"};
    }
    all_running = all_running && vm.power == "running" && !vm.address.empty();
    all_off = all_off && off && !expected;
  }
  const bool wanted = order.goal == OrderSpec::Goal::kUp;
  if (wanted && !notes.granted && failure) {
    view.phase = OrderView::Phase::kFailed;
    view.error = failure;
  } else if (wanted && (notes.granted || all_running)) {
    view.phase = OrderView::Phase::kGranted;
  } else if (all_off) {
    view.phase = OrderView::Phase::kAbsent;
  }
  return view;
}

}  // namespace capacity::azure
