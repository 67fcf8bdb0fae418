#include "tests/unit/reconcile/cloud_model.h"

#include <algorithm>

namespace capacity::model {
namespace {

const CloudError kShortage{CloudError::Kind::kNoCapacity, "NONE_LEFT"};

}  // namespace

int CloudModel::machines_up() const {
  return static_cast<int>(
      std::ranges::count_if(vms, [](const auto& entry) { return entry.second.up(); }));
}

bool CloudModel::try_grant(Request& request, Time now) {
  const auto& spec = request.spec;
  const auto out = std::ranges::count_if(vms, [&](const auto& entry) {
    return entry.second.up() && entry.second.source == request.source;
  });
  for (const auto& scope : {request.source, request.source + "/" + spec.zone}) {
    if (stock.contains(scope) && out + spec.count > stock.at(scope)) return false;
  }
  for (int i = 0; i < spec.count; ++i) {
    const auto name = fmt::format("vm{}", vms.size());
    vms[name] = {
        .seen = {.name = name, .addresses = {name}, .started = now, .ends = now + spec.lease},
        .order = spec.key,
        .source = request.source,
        .zone = spec.zone,
        .ready = failing_boots > 0 ? std::nullopt : std::optional(now + boot)};
    failing_boots = std::max(failing_boots - 1, 0);
  }
  return request.granted = true;
}

void CloudModel::tick(Time now) {
  for (auto& [name, vm] : vms) {
    if (vm.up() && now >= *vm.seen.ends) vm.seen.state = CloudMachine::State::kGone;
  }
  for (auto& [key, request] : requests_) {
    if (!request.granted) try_grant(request, now);
  }
}

OrderView CloudModel::view(const OrderKey& key) const {
  OrderView view{.key = key, .phase = OrderView::Phase::kAbsent};
  const auto request = requests_.find(key);
  if (request == requests_.end()) return view;
  view.zone = request->second.spec.zone;
  view.phase = request->second.granted ? OrderView::Phase::kGranted : OrderView::Phase::kQueued;
  if (!request->second.granted) view.error = kShortage;
  for (const auto& [name, vm] : vms) {
    if (vm.order == key) view.machines.push_back(vm.seen);
  }
  return view;
}

void CloudModel::remove(Vm& vm) {
  if (!vm.up()) return;
  on_delete(vm);
  vm.seen.state = CloudMachine::State::kGone;
}

CloudReport CloudModel::round(const Source& source, const std::vector<OrderSpec>& orders,
                              Time now) {
  CloudReport report{.source = source.name, .asked = orders};
  for (const auto& spec : orders) report.seen->orders.push_back(view(spec.key));
  for (const auto& [key, request] : requests_) {
    const bool asked = std::ranges::find(orders, key, &OrderSpec::key) != orders.end();
    if (request.source == source.name && !asked) report.seen->orders.push_back(view(key));
  }
  for (const auto& spec : orders) {
    if (spec.goal == OrderSpec::Goal::kGone) {
      for (auto& [name, vm] : vms) {
        if (vm.order == spec.key) remove(vm);
      }
      requests_.erase(spec.key);
    } else if (requests_.contains(spec.key)) {
      for (const auto& name : spec.unwanted) remove(vms.at(name));
    } else if (spec.progress.empty()) {
      placed.push_back(spec);
      Request request{spec, source.name};
      const bool accepted = source.traits.queues || try_grant(request, now);
      if (accepted) requests_[spec.key] = request;
      report.steps.push_back(
          {spec.key, "sent", "", accepted ? std::nullopt : std::optional(kShortage)});
    }
  }
  return report;
}

}  // namespace capacity::model
