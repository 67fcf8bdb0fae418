#include "sandbox/clouds/ec2/account.h"

#include <algorithm>

namespace capacity::standins::ec2 {
namespace {

Fields prefixed(const std::string& prefix, const Fields& tags) {
  Fields context;
  for (const auto& [key, value] : tags) context[prefix + key] = value;
  return context;
}

void tick_reservation(Account& account, Reservation& reservation) {
  const auto now = account.world.now();
  auto& state = reservation.state;
  if (state.ends_with("pending") && (reservation.listed || now > reservation.created + 1s)) {
    state = reservation.doomed ? "failed" : reservation.block ? "scheduled" : "active";
  }
  if (state == "scheduled" && now >= reservation.start) state = "active";
  if (state == "active" && reservation.end && now >= *reservation.end) state = "expired";
}

void tick_instance(Account& account, Instance& instance) {
  const auto now = account.world.now();
  if (instance.listed || now > instance.changed + 1s) {
    if (instance.state == "shutting-down") {
      account.change(instance, "terminated");
    } else if (instance.state == "pending" && instance.doomed) {
      account.change(instance, "terminated", "Server.InsufficientInstanceCapacity");
    } else if (instance.state == "pending") {
      account.change(instance, "running");
    }
  }
  if (instance.reservation.empty() || !instance.up()) return;
  const auto& home = account.reservations.at(instance.reservation);
  if (home.block && home.end && now >= *home.end - 30min) {
    account.change(instance, "shutting-down", "Server.ScheduledStop");
  } else if (home.state != "active") {
    instance.reservation.clear();
  }
}

}  // namespace

std::string Account::new_id(const std::string& prefix) {
  return fmt::format("{}-{:017x}", prefix, ++serial);
}

std::string Account::arn(const std::string& resource) const {
  return fmt::format("arn:aws:ec2:{}:{}:{}", region, kAccountId, resource);
}

Setup* Account::find_setup(const Fields& tags, const std::string& key, const std::string& value) {
  Setup* first = nullptr;
  for (auto& [name, setup] : setups) {
    if (first == nullptr && setup.source.settings.get(key) == value) first = &setup;
  }
  const auto tagged = setups.find(field(tags, "slurm-capacity:source"));
  return first != nullptr && tagged != setups.end() ? &tagged->second : first;
}

Reservation& Account::reservation(const std::string& id) {
  const auto found = reservations.find(id);
  if (found == reservations.end() ||
      (found->second.ours && world.now() < found->second.created + world.lag)) {
    throw Refusal{"InvalidCapacityReservationId.NotFound",
                  fmt::format("The capacity reservation ID '{}' was not found", id)};
  }
  return found->second;
}

int Account::free_in(const Reservation& reservation) const {
  if (reservation.state != "active" && reservation.state != "pending") return 0;
  const auto used = std::ranges::count_if(instances, [&](const auto& entry) {
    return entry.second.reservation == reservation.id && entry.second.holds_capacity();
  });
  return std::max(0, reservation.total - static_cast<int>(used));
}

int Account::out(const std::string& source) const {
  int count = 0;
  for (const auto& [id, instance] : instances) {
    if (instance.source == source && !instance.strangers && instance.holds_capacity()) ++count;
  }
  for (const auto& [id, held] : reservations) {
    if (held.source == source && held.ours && !held.block) count += free_in(held);
  }
  return count;
}

Answered* Account::recall(const std::string& key, const Query& query) {
  if (query.text("ClientToken").size() > 64) {
    throw Refusal{"InvalidParameterValue", "The client token is longer than 64 characters"};
  }
  const auto found = tokens.find(key);
  if (found == tokens.end() || query.text("ClientToken").empty()) return nullptr;
  if (found->second.parameters != query.fields) {
    throw Refusal{"IdempotentParameterMismatch",
                  "Arguments on this idempotent request are inconsistent with arguments used in "
                  "previous request(s)."};
  }
  return found->second.made.empty() ? nullptr : &found->second;
}

void Account::authorize_creation(const std::string& action, const std::string& resource,
                                 const Fields& tags) {
  auto context = prefixed("aws:RequestTag/", tags);
  iam.authorize("ec2:" + action, arn(resource), context);
  context["ec2:CreateAction"] = action;
  if (!tags.empty()) iam.authorize("ec2:CreateTags", arn(resource), context);
}

void Account::authorize_change(const std::string& action, const std::string& resource,
                               const Fields& tags) {
  iam.authorize("ec2:" + action, arn(resource), prefixed("aws:ResourceTag/", tags));
}

Instance& Account::start(Instance instance) {
  instance.id = new_id("i");
  instance.launched = instance.changed = world.now();
  if (!instance.doomed) {
    instance.address = world.options.hardware.boot(setups.at(instance.source).pool);
  }
  for (auto& interface : instance.interfaces) {
    if (interface.primary()) interface.addresses = {instance.address};
    while (std::ssize(interface.addresses) < interface.address_count()) {
      ++serial;
      interface.addresses.push_back(
          fmt::format("10.{}.{}.{}", serial / 65536 % 256, serial / 256 % 256, serial % 256));
    }
  }
  return instances[instance.id] = instance;
}

void Account::change(Instance& instance, const std::string& state, const std::string& reason_code) {
  const bool was_up = instance.up();
  if (world.now() >= instance.changed + world.lag) instance.earlier_state = instance.state;
  instance.state = state;
  instance.changed = world.now();
  instance.listed = false;
  if (!reason_code.empty()) instance.reason_code = reason_code;
  if (state == "terminated" && std::exchange(instance.keeps_volume, false)) {
    kept_volumes.push_back(fmt::format("{} volume {} of install {}", instance.source, new_id("vol"),
                                       field(instance.volume_tags, "slurm-capacity:install")));
  }
  if (was_up && !instance.up() && !instance.address.empty()) {
    world.options.hardware.halt(std::exchange(instance.address, {}));
  }
}

void Account::tick() {
  for (auto& [name, setup] : setups) {
    // The stock of a source with an existing reservation is that reservation's size.
    const auto stock = world.stocks.find(name);
    if (stock == world.stocks.end() || setup.stock_applied == stock->second) continue;
    setup.stock_applied = stock->second;
    if (!setup.reservation.empty()) reservations.at(setup.reservation).total = stock->second;
  }
  for (auto& [id, held] : reservations) tick_reservation(*this, held);
  for (auto& [id, instance] : instances) tick_instance(*this, instance);
  std::erase_if(instances, [&](const auto& entry) {
    return entry.second.state == "terminated" && world.now() > entry.second.changed + 1h;
  });
}

void stop_if_dry_run(const Query& query) {
  if (query.text("DryRun") == "true") {
    throw Refusal{"DryRunOperation", "Request would have succeeded, but DryRun flag is set.", 412};
  }
}

int require_capacity(const Account& account, const Setup& setup, const std::string& zone,
                     int least) {
  const auto& name = setup.source.name;
  const int out = account.out(name);
  const int quota = account.world.quota(name) - out;
  if (quota < least) {
    throw Refusal{
        setup.source.kind == "spot" ? "MaxSpotInstanceCountExceeded" : "VcpuLimitExceeded",
        "You have requested more vCPU capacity than your current vCPU limit allows."};
  }
  const int stock = setup.empty_zones.contains(zone) ? 0 : account.world.stock(name) - out;
  if (stock < least) {
    throw Refusal{"InsufficientInstanceCapacity",
                  fmt::format("We currently do not have sufficient {} capacity in the Availability "
                              "Zone you requested ({}).",
                              setup.source.settings.get("instance_type"), zone),
                  500};
  }
  return std::min(quota, stock);
}

Time next_changeover(Time time) {
  constexpr Seconds kTimeOfDay = 11h + 30min;
  return std::chrono::ceil<std::chrono::days>(time - kTimeOfDay) + kTimeOfDay;
}

}  // namespace capacity::standins::ec2
