#include "standins/terraform/workspace.h"

#include <algorithm>
#include <array>

#include "capacity/text.h"

namespace capacity::standins::terraform {

std::string resource_of(const std::string& name) {
  return fmt::format("openstack_compute_instance_v2.instances[\"{}\"]", name);
}

bool Run::ended() const {
  return contains(std::array{"applied", "errored", "planned_and_finished"}, status);
}

Instance* Workspace::find(const std::string& name) {
  const auto found = std::ranges::find_if(
      instances, [&](const Instance& i) { return i.name == name && !i.destroyed; });
  return found == instances.end() ? nullptr : &*found;
}

Run* Workspace::current_run() {
  const auto found = std::ranges::find_if_not(runs, &Run::ended);
  return found == runs.end() ? nullptr : &*found;
}

std::vector<const Instance*> Workspace::listed() const {
  const auto as_of = world.now() - world.lag;
  std::vector<const Instance*> shown;
  for (const auto& instance : instances) {
    if (instance.created <= as_of && instance.destroyed.value_or(Time::max()) > as_of) {
      shown.push_back(&instance);
    }
  }
  return shown;
}

void Workspace::destroy(Instance& instance) {
  instance.destroyed = world.now();
  world.options.hardware.halt(instance.address);
}

// Returns the cloud's error, if there is one. A name that no module defines makes nothing.
std::string Workspace::create(const std::string& name) {
  for (const auto& [source, setup] : sources) {
    if (!contains(setup.second.settings.get<std::vector<std::string>>("instances"), name)) continue;
    const auto out = std::ranges::count_if(
        instances, [own = source](const Instance& i) { return i.source == own && !i.destroyed; });
    if (out >= world.quota(source))
      return "Error creating OpenStack server: Quota exceeded for cores";
    if (out >= world.stock(source)) return "Error waiting for instance: No valid host was found.";
    instances.push_back({name, source, world.options.hardware.boot(setup.first), world.now()});
  }
  return {};
}

void Workspace::apply(Run& run) {
  auto error = std::exchange(next_error, {});
  const auto targeted = [&](const std::string& address) {
    return run.targets.empty() || contains(run.targets, address);
  };
  for (auto& instance : instances) {
    if (error.empty() && !instance.destroyed && !contains(run.pool, instance.name) &&
        targeted("module.openstack." + resource_of(instance.name))) {
      destroy(instance);
    }
  }
  if (targeted(std::string("module.openstack.module.provision.") + kProvisioner)) {
    for (const auto& name : run.pool) {
      if (error.empty() && find(name) == nullptr) error = create(name);
    }
  }
  run.status = error.empty() ? "applied" : "errored";
  if (!error.empty()) {
    run.log = fmt::format(
        "Terraform v1.5.7\n\x1b[31m│\x1b[0m \x1b[1m\x1b[31mError: \x1b[0m\x1b[1m{}\x1b[0m\n",
        error);
  }
}

void Workspace::tick() {
  auto* run = current_run();
  if (run == nullptr || (run->status == "pending" && locked_by_person)) return;
  if (run->status != "pending" && !run->polled && world.now() <= run->changed + 1s) return;
  run->changed = world.now();
  run->polled = false;
  if (run->status == "pending") {
    run->status = "planning";
  } else if (run->status == "planning") {
    run->status = run->auto_apply ? "applying" : "planned";
  } else if (run->status == "applying") {
    apply(*run);
  }
}

}  // namespace capacity::standins::terraform
