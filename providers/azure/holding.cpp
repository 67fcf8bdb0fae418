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

bool just_asked_up(const Asked& asked, const Notes& notes, Time now) {
  return asked.what == Asked::What::kUp && !notes.granted && now < asked.at + kTimeToShow;
}

bool stays_stopped(const Vm& vm, const Asked& asked, const Notes& notes, Time now) {
  return vm.has_stopped() && !just_asked_up(asked, notes, now);
}

// Azure charges from "starting" to "stopped". A VM that shows no power state has none yet, unless
// it is known to have had one.
bool is_billed(const Vm& vm, const Notes& notes) {
  if (!vm.power.empty()) return vm.power != "creating" && !vm.power.starts_with("deallocat");
  return vm.provisioning == "succeeded" || (notes.granted && vm.provisioning != "deleting");
}

}  // namespace

std::optional<Notes> read_notes(const std::string& progress) {
  const auto json = json_or_null(progress);
  return json.is_object() ? std::optional(json.get<Notes>()) : std::nullopt;
}

std::string write_notes(const Notes& notes) { return dump_json(notes); }

bool is_leaving(const Vm& vm) {
  return vm.power == "deallocating" || vm.provisioning == "deleting";
}

bool is_unwanted(const OrderSpec& order, const Notes& notes, const std::string& name, const Vm& vm,
                 const Fleet& fleet, Time now) {
  // A stopped VM is billed all the same, and an evicted one keeps its disks and its quota.
  return order.goal == OrderSpec::Goal::kGone || contains(order.unwanted, name) ||
         stays_stopped(vm, notes.machines.at(name), notes, now) || fleet.was_evicted(vm);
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
                          (just_asked_up(asked, notes, now) && !known && !vm.failure);
    const bool evicted = fleet.was_evicted(vm);
    const bool ending = stays_stopped(vm, asked, notes, now) || vm.power == "stopping" ||
                        is_leaving(vm) || evicted || asked.what == Asked::What::kDown ||
                        (vm.power == "deallocated" && vm.provisioning == "succeeded");
    // An evicted VM is gone for the broker, though we have yet to delete it.
    const bool told_gone = fleet.source().traits.preemptible && notes.granted && !known && ending;
    if (!off && !told_gone) {
      view.machines.push_back({.name = name,
                               .state = evicted  ? State::kPreempted
                                        : ending ? State::kEnding
                                                 : State::kUp,
                               .addresses = vm.addresses,
                               .billed = is_billed(vm, notes)});
    } else if (known) {
      view.machines.push_back({name, State::kGone});
    }
    if (asked.what == Asked::What::kUp && vm.failure) {
      failure = vm.failure;
    } else if (!failure && (off ? !expected : ending)) {
      failure = {CloudError::Kind::kNoCapacity, name + " ended before it was of use"};
    }
    all_running = all_running && vm.power == "running" && !vm.addresses.empty();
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
