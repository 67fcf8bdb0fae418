#include "providers/gce/survey.h"

#include <algorithm>
#include <array>

#include "providers/gce/errors.h"

namespace capacity::gce {
namespace {

// A whole instance carries its startup scripts.
constexpr const char* kMachineFields =
    "nextPageToken,items(name,status,labels,lastStartTimestamp,scheduling,networkInterfaces)";

constexpr Seconds kBetweenLaunchSearches = 10s;

bool is_wanted(const OrderSpec& order, const std::string& machine) {
  return order.goal == OrderSpec::Goal::kUp && !contains(order.unwanted, machine);
}

// Disks aside. A state that we do not know is taken to cost money.
bool is_billed(const Context& context, const std::string& status) {
  constexpr std::array kOff = {"PENDING", "STOPPED", "SUSPENDED", "TERMINATED"};
  constexpr std::array kInPassing = {"PROVISIONING", "STAGING", "STOPPING", "DEPROVISIONING"};
  // A place in our own reservation is paid for, and is not counted as unused while it is held.
  const bool holds_paid_place =
      context.source.traits.prepaid &&
      !lies_outside(context.api.project(), context.source.settings.get("reservation"));
  return !contains(kOff, status) && (holds_paid_place || !contains(kInPassing, status));
}

void add_machine(const Context& context, Facts& facts, const Json& instance) {
  constexpr std::array kDown = {"STOPPING",   "STOPPED",   "TERMINATED",
                                "SUSPENDING", "SUSPENDED", "DEPROVISIONING"};
  const auto status = text_at(instance, "status");
  CloudMachine machine{.name = text_at(instance, "name"),
                       .started = time_at(instance, "lastStartTimestamp"),
                       .billed = is_billed(context, status)};
  if (contains(kDown, status)) machine.state = CloudMachine::State::kEnding;
  if (status == "STOPPING") facts.stopping.push_back(machine.name);
  // An address lets it join, which it must not do before its lease is known.
  if (machine.started) {
    for (const auto& interface : json_at(instance, "networkInterfaces")) {
      const auto address = text_at(interface, "networkIP");
      if (!address.empty()) machine.addresses.push_back(address);
    }
    const auto run = count_at(instance, "scheduling", "maxRunDuration", "seconds");
    machine.ends = run ? *machine.started + Seconds{*run} : facts.progress.reservation_ends;
  }
  facts.machines.push_back(std::move(machine));
}

ResizeRequest resize_request_of(const Json& json, Time now) {
  ResizeRequest request{.state = text_at(json, "state")};
  const auto& attempt = json_at(json, "status", "lastAttempt", "error");
  request.error = error_in(request.state == "FAILED" ? json_at(json, "status", "error") : attempt);
  for (const auto& error : json_at(attempt, "errors")) {
    for (const auto& detail : json_at(error, "errorDetails")) {
      const auto time = time_at(detail, "errorInfo", "metadatas", "estimatedAvailabilityTime");
      // The year 9999 stands for "no idea".
      if (time && *time < now + kLongestDuration) request.expected = time;
    }
  }
  return request;
}

}  // namespace

CloudResult<std::map<OrderKey, Facts>> Survey::run(const std::vector<OrderSpec>& orders,
                                                   const std::set<OrderKey>& unsent) {
  found_.clear();
  preempted_.clear();
  for (const auto& order : orders) {
    found_[order.key] = {.zone = order.zone.empty() ? context_.source.zones.front() : order.zone,
                         .progress = parse_progress(order.progress),
                         .unsent = unsent.contains(order.key)};
  }
  const auto forgotten = [&](const auto& entry) { return !found_.contains(entry.first); };
  std::erase_if(queued_, forgotten);
  std::erase_if(next_launch_search_, forgotten);
  std::erase_if(verdicts_, [&](const auto& entry) {
    return !found_.contains(context_.names.order_of(entry.first).value_or(OrderKey{}));
  });

  // Operations come first, so that the lists show all that a finished one did.
  CloudResult<> done;
  for (const auto& order : orders) {
    auto& facts = found_[order.key];
    if (done) done = find_launch(order, facts);
    if (done) done = read_operation(order, facts);
  }
  if (done) done = list_zones(orders);
  for (const auto& order : orders) {
    auto& facts = found_[order.key];
    const auto name = context_.names.of(order.key);
    if (context_.queues() && order.goal == OrderSpec::Goal::kGone &&
        facts.progress.operation.empty()) {
      if (done) done = confirm_part(group_path(facts.zone, name), facts.has_group);
      if (done) done = confirm_part(template_path(name), facts.has_template);
    }
    if (done) done = read_request(order, facts);
    if (done) done = confirm_missing(order, facts);
    if (done) done = find_preempted(order, facts);
  }
  return done.map([&] { return std::move(found_); });
}

Facts& Survey::facts_of(const OrderKey& key, const std::string& zone) {
  return found_.try_emplace(key, Facts{.zone = zone}).first->second;
}

CloudResult<> Survey::list_zones(const std::vector<OrderSpec>& orders) {
  std::set<std::string> busy;
  for (const auto& entry : found_) busy.insert(entry.second.zone);
  auto zones = busy;
  zones.insert(context_.source.zones.begin(), context_.source.zones.end());
  for (const auto& zone : zones) {
    auto done = list_machines(zone, orders);
    if (done && context_.queues()) {
      done = list_parts(zone_path(zone, "instanceGroupManagers"), zone, &Facts::has_group);
    }
    // An outage where we only look for strays must not hold up the orders elsewhere.
    const bool can_wait = !busy.empty() && !busy.contains(zone);
    if (!done && !(can_wait && done.error().kind == CloudError::Kind::kUnknown)) return done;
  }
  if (!context_.queues()) return {};
  return list_parts("global/instanceTemplates", context_.source.zones.front(),
                    &Facts::has_template);
}

CloudResult<> Survey::list_machines(const std::string& zone, const std::vector<OrderSpec>& orders) {
  const auto instances =
      context_.api.list(zone_path(zone, "instances"),
                        {{"filter", context_.names.filter()}, {"fields", kMachineFields}});
  if (!instances) return tl::unexpected(instances.error());
  for (const auto& instance : *instances) {
    const auto name = text_at(instance, "name");
    const auto key = context_.names.order_of(name);
    // One that we have seen stays ours if somebody edits its labels.
    const auto has_it = [&](const OrderSpec& order) { return contains(order.machines, name); };
    if (key && (context_.names.marks(instance) || std::ranges::any_of(orders, has_it))) {
      auto& facts = facts_of(*key, zone);
      if (facts.zone == zone) add_machine(context_, facts, instance);
    }
  }
  return {};
}

CloudResult<> Survey::list_parts(const std::string& path, const std::string& zone,
                                 bool Facts::*has) {
  const auto parts = context_.api.list(path, {{"filter", context_.names.filter()},
                                              {"fields", "nextPageToken,items(name,description)"}});
  if (!parts) return tl::unexpected(parts.error());
  for (const auto& part : *parts) {
    const auto key = context_.names.order_of(text_at(part, "name"));
    if (!key || !context_.names.marks(part)) continue;
    auto& facts = facts_of(*key, zone);
    if (has == &Facts::has_template || facts.zone == zone) facts.*has = true;
  }
  return {};
}

// A launch whose reply we never stored is found by its request id.
CloudResult<> Survey::find_launch(const OrderSpec& order, Facts& facts) {
  auto& progress = facts.progress;
  if (context_.queues() || progress.stage != Stage::kAnnounced || facts.unsent) return {};
  facts.launch_unknown = true;
  if (order.goal == OrderSpec::Goal::kGone) {
    auto& next = next_launch_search_[order.key];
    if (context_.api.now() < next) return {};
    next = context_.api.now() + kBetweenLaunchSearches;
  }
  const auto id = context_.names.request_id(order.key, "launch", progress.attempt);
  const auto found =
      operations_.find(facts.zone, "clientOperationId", id, "name,zone,operationType");
  if (!found) return tl::unexpected(found.error());
  if (!*found) return {};
  facts.launch_unknown = false;
  for (const auto& operation : **found) {
    if (text_at(operation, "operationType") != "bulkInsert") continue;
    progress.stage = Stage::kLaunch;
    progress.operation = operation_path(operation);
  }
  return {};
}

CloudResult<> Survey::read_operation(const OrderSpec& order, Facts& facts) {
  if (facts.progress.operation.empty()) return {};
  const auto found = context_.api.find(facts.progress.operation);
  if (!found) return tl::unexpected(found.error());
  // Google forgets old operations. What they did shows in the resources themselves.
  const auto operation = found->value_or(Json());
  if (*found && text_at(operation, "status") != "DONE") return {};
  auto error = json_at(operation, "error");
  const auto group = text_at(operation, "operationGroupId");
  if (order.goal == OrderSpec::Goal::kUp && lacks_cause(error) && !group.empty()) {
    const auto each = operations_.find(facts.zone, "operationGroupId", group, "error");
    if (!each) return tl::unexpected(each.error());
    if (!*each) return {};
    for (const auto& machine : **each) {
      for (const auto& cause : json_at(machine, "error", "errors"))
        error["errors"].push_back(cause);
    }
  }
  facts.operation_error = error_in(error);
  facts.progress.operation.clear();
  return {};
}

CloudResult<> Survey::confirm_part(const std::string& path, bool& has) {
  if (has) return {};
  return context_.api.find(path).map(
      [&](const std::optional<Json>& part) { has = part && context_.names.marks(*part); });
}

CloudResult<> Survey::read_request(const OrderSpec& order, Facts& facts) {
  const bool wanted = order.goal == OrderSpec::Goal::kUp;
  const auto stage = facts.progress.stage;
  const bool matters =
      wanted ? stage == Stage::kRequest : facts.has_group && stage != Stage::kGranted;
  if (!matters || !facts.progress.operation.empty()) return {};

  const auto now = context_.api.now();
  if (const auto known = queued_.find(order.key);
      known != queued_.end() && wanted && facts.machines.empty() && now < known->second.until) {
    facts.request = known->second.request;
    return {};
  }
  const auto json = context_.api.find(request_path(facts.zone, context_.names.of(order.key)));
  if (!json) return tl::unexpected(json.error());
  facts.request = resize_request_of(json->value_or(Json()), now);
  queued_.erase(order.key);
  if (facts.request.state == "ACCEPTED") {
    queued_[order.key] = {facts.request, now + context_.api.context().config.poll - 1s};
  }
  return {};
}

CloudResult<> Survey::confirm_missing(const OrderSpec& order, Facts& facts) {
  std::set<std::string> listed;
  for (const auto& machine : facts.machines) listed.insert(machine.name);
  for (const auto& name : order.machines) {
    if (listed.contains(name)) continue;
    if (is_wanted(order, name)) {
      // Nothing that we did explains it, so the list alone is not believed.
      const auto instance = context_.api.find(zone_path(facts.zone, "instances/" + name));
      if (!instance) return tl::unexpected(instance.error());
      if (*instance) {
        add_machine(context_, facts, **instance);
        continue;
      }
    }
    facts.lost.push_back({.name = name, .state = CloudMachine::State::kGone});
  }
  return {};
}

// The first news of a machine's end decides who is blamed, so it is held back until we know. A
// preempted machine is listed for a while yet.
CloudResult<> Survey::find_preempted(const OrderSpec& order, Facts& facts) {
  if (!context_.source.traits.preemptible) return {};
  for (auto* machines : {&facts.machines, &facts.lost}) {
    std::vector<CloudMachine> known;
    for (auto& machine : *machines) {
      if (machine.state != CloudMachine::State::kUp && is_wanted(order, machine.name)) {
        const auto preempted = was_preempted(facts.zone, machine.name);
        if (!preempted) return tl::unexpected(preempted.error());
        if (!*preempted) continue;
        if (**preempted) machine.state = CloudMachine::State::kPreempted;
      }
      known.push_back(std::move(machine));
    }
    *machines = std::move(known);
  }
  return {};
}

CloudResult<std::optional<bool>> Survey::was_preempted(const std::string& zone,
                                                       const std::string& machine) {
  if (const auto known = verdicts_.find(machine); known != verdicts_.end()) {
    return std::optional(known->second);
  }
  if (!preempted_.contains(zone)) {
    const auto found =
        operations_.find(zone, "operationType", "compute.instances.preempted", "targetLink");
    if (!found) return tl::unexpected(found.error());
    if (!*found) return std::optional<bool>();
    auto& names = preempted_[zone];
    for (const auto& operation : **found) names.insert(last_part(text_at(operation, "targetLink")));
  }
  return std::optional(verdicts_[machine] = preempted_[zone].contains(machine));
}

}  // namespace capacity::gce
