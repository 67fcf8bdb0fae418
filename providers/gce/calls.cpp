#include "providers/gce/calls.h"

#include <algorithm>

#include "providers/gce/bodies.h"
#include "providers/gce/network.h"
#include "providers/shared/release_error.h"

namespace capacity::gce {
namespace {

constexpr Seconds kDeleteAgainAfter = 60s;
// Machines outside a group take a call each, and other orders should not wait behind hundreds.
constexpr std::size_t kMostDeletesAStep = 25;

}  // namespace

CloudResult<Json> read_site_template(const Context& context) {
  const auto path = site_template_path(context.source);
  const auto found = context.api.find(path);
  if (!found) return tl::unexpected(found.error());
  if (*found && json_at(**found, "properties").is_object()) return json_at(**found, "properties");
  return cloud_error(
      CloudError::Kind::kPermanent,
      fmt::format("{} does not exist; create it, or correct the template of source {}", path,
                  context.source.name));
}

void Caller::begin_round(std::vector<Reservation> reservations) {
  reservations_ = std::move(reservations);
  site_.reset();
  const auto now = context_.api.now();
  std::erase_if(deleted_,
                [&](const auto& entry) { return now >= entry.second + kDeleteAgainAfter; });
  std::erase_if(left_to_group_, [&](const auto& entry) { return now >= entry.second + 1h; });
}

std::optional<Step> Caller::take_step(const OrderSpec& order, const Plan& plan) {
  auto progress = plan.progress;
  auto setback = plan.setback;
  const auto change = call(order, plan, progress, setback);
  Step step{.key = order.key,
            .progress = format_progress(progress),
            .change = change.value_or(""),
            .error = change ? setback : change.error()};
  if (step.error && (order.goal == OrderSpec::Goal::kGone || progress.stage == Stage::kGranted)) {
    step.error = release_error(*step.error);
  }
  const bool news =
      step.error || !step.change.empty() || progress != parse_progress(order.progress);
  return news ? std::optional(step) : std::nullopt;
}

Caller::Change Caller::call(const OrderSpec& order, const Plan& plan, Progress& progress,
                            std::optional<CloudError>& setback) {
  const auto name = context_.names.of(order.key);
  switch (plan.call) {
    case Call::kNone: return "";
    case Call::kAnnounce: return announce(order, progress);
    case Call::kCancelRequest: return cancel(plan.view.zone, name, progress);
    case Call::kDeleteMembers:
    case Call::kDeleteMachines: return delete_machines(plan);
    case Call::kDeleteGroup: return delete_group(plan, progress, setback);
    case Call::kDeleteTemplate: return remove(template_path(name), progress);
    default: return place(order, plan.call, progress);
  }
}

Caller::Change Caller::announce(const OrderSpec& order, Progress& progress) {
  if (context_.source.traits.reservation) {
    const auto reservation = take_reservation(reservations_, order, context_.api.now());
    if (!reservation) return tl::unexpected(reservation.error());
    progress.reservation = reservation->name;
    progress.reservation_ends = reservation->ends;
    progress.dense = reservation->dense;
    progress.placement = reservation->placement;
  }
  progress.stage = Stage::kAnnounced;
  unsent_.insert(order.key);
  return "";
}

Caller::Change Caller::place(const OrderSpec& order, Call call, Progress& progress) {
  if (call == Call::kCreateTemplate || call == Call::kLaunch) {
    if (!site_) {
      const auto site = read_site_template(context_);
      if (!site) return tl::unexpected(site.error());
      site_ = *site;
    }
    if (const auto fits = fits_zone(*site_, order.zone); !fits) {
      return cloud_error(CloudError::Kind::kPermanent, fits.error() + "; " + kRegionFix);
    }
  }
  const auto create = [&](Stage stage, const std::string& what, const std::string& path,
                          const Json& body, const std::string& change) -> Change {
    const auto id = context_.names.request_id(order.key, what, progress.attempt);
    const auto operation = context_.api.create(path, body, id);
    if (operation || operation.error().kind == CloudError::Kind::kUnknown) unsent_.erase(order.key);
    if (!operation) return tl::unexpected(operation.error());
    progress.stage = stage;
    progress.operation = *operation;
    return change;
  };
  const auto name = context_.names.of(order.key);
  const auto machines = fmt::format("{} in {} for {}", counted(order.count, "machine"), order.zone,
                                    format_duration(order.lease));
  switch (call) {
    case Call::kCreateTemplate:
      return create(Stage::kTemplate, "template", "global/instanceTemplates",
                    template_body(context_, order, *site_), "created " + template_path(name));
    case Call::kCreateGroup:
      return create(Stage::kGroup, "group", zone_path(order.zone, "instanceGroupManagers"),
                    group_body(context_, order), "created " + group_path(order.zone, name));
    case Call::kCreateRequest:
      return create(Stage::kRequest, "request", group_path(order.zone, name) + "/resizeRequests",
                    request_body(context_, order),
                    fmt::format("created resize request {}: {}", name, machines));
    default:
      return create(Stage::kLaunch, "launch", zone_path(order.zone, "instances/bulkInsert"),
                    launch_body(context_, order, progress, *site_),
                    fmt::format("launched {}: {}", name, machines));
  }
}

Caller::Change Caller::cancel(const std::string& zone, const std::string& name,
                              Progress& progress) {
  const auto operation = context_.api.post(request_path(zone, name) + "/cancel", {});
  if (!operation && operation.error().kind != CloudError::Kind::kPermanent) {
    return tl::unexpected(operation.error());
  }
  // If it was refused, the request has left the queue, and the group is deleted all the same.
  progress.stage = Stage::kCancel;
  if (!operation) return "";
  progress.operation = operation_path(*operation);
  return "cancelled resize request " + name;
}

Caller::Change Caller::remove(const std::string& path, Progress& progress) {
  return context_.api.remove(path).map([&](const std::string& operation) {
    progress.stage = Stage::kDelete;
    progress.operation = operation;
    return operation.empty() ? "" : "deleted " + path;
  });
}

// An empty group is free, so if it may not go, all that costs money is taken out of it.
Caller::Change Caller::delete_group(const Plan& plan, Progress& progress,
                                    std::optional<CloudError>& setback) {
  const auto name = context_.names.of(plan.view.key);
  auto removed = remove(group_path(plan.view.zone, name), progress);
  if (removed || removed.error().kind != CloudError::Kind::kPermanent) return removed;
  setback = removed.error();
  if (plan.still_queued) {
    auto cancelled = cancel(plan.view.zone, name, progress);
    if (!cancelled || !cancelled->empty()) return cancelled;
  }
  return delete_machines(plan);
}

CloudResult<> Caller::delete_members(const Plan& plan, const std::vector<std::string>& names) {
  const auto& zone = plan.view.zone;
  Json body = {{"skipInstancesOnValidationError", true}};
  for (const auto& name : names) body["instances"].push_back(zone_path(zone, "instances/" + name));
  const auto group = group_path(zone, context_.names.of(plan.view.key));
  return context_.api.post(group + "/deleteInstances", body).map([&](const Json&) {
    for (const auto& name : names) left_to_group_[name] = context_.api.now();
  });
}

Caller::Change Caller::delete_machines(const Plan& plan) {
  const auto& zone = plan.view.zone;
  auto names = plan.machines;
  std::erase_if(names, [&](const std::string& name) { return deleted_.contains(name); });
  if (names.empty()) return "";
  // A group says nothing of a machine that has left it, so it is asked only once for each.
  bool by_group = plan.call != Call::kDeleteMachines &&
                  !std::ranges::all_of(names, [&](const std::string& name) {
                    return left_to_group_.contains(name);
                  });
  if (by_group) {
    const auto done = delete_members(plan, names);
    if (!done && done.error().kind != CloudError::Kind::kPermanent) {
      return tl::unexpected(done.error());
    }
    by_group = done.has_value();
  }
  if (!by_group) {
    names.resize(std::min(names.size(), kMostDeletesAStep));
    for (std::size_t at = 0; at < names.size(); ++at) {
      const auto done = context_.api.remove(zone_path(zone, "instances/" + names[at]));
      if (!done && at == 0) return tl::unexpected(done.error());
      // What was done goes in the audit log first. The error will come again.
      if (!done) names.resize(at);
    }
  }
  for (const auto& name : names) deleted_[name] = context_.api.now();
  return fmt::format("deleted {} in {}", join(names, ", "), zone);
}

}  // namespace capacity::gce
