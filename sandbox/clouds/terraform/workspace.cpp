#include "sandbox/clouds/terraform/workspace.h"

#include <algorithm>
#include <array>

#include "base/json.h"
#include "capacity/text.h"

namespace capacity::standins::terraform {

std::string resource_of(const std::string& name) {
  return fmt::format("openstack_compute_instance_v2.instances[\"{}\"]", name);
}

bool Run::ended() const {
  return contains(std::array{"applied", "errored", "planned_and_finished", "discarded"}, status);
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
  if (!instance.tainted) world.options.hardware.halt(instance.address);
}

// Returns the error of OpenStack's Terraform provider, if there is one.
std::string Workspace::create(const std::string& name) {
  for (const auto& [source, setup] : sources) {
    if (!contains(setup.second.settings.get<std::vector<std::string>>("instances"), name)) continue;
    int out = 0;
    int hosted = 0;
    for (const auto& instance : instances) {
      if (instance.source != source || instance.destroyed) continue;
      ++out;
      hosted += instance.tainted ? 0 : 1;
    }
    if (out >= world.quota(source)) {
      return "Error creating OpenStack server: Expected HTTP response code [200 202] when "
             "accessing [POST https://nova/v2.1/servers], but got 403 instead\n"
             R"({"forbidden": {"code": 403, "message": "Quota exceeded for instances"}})";
    }
    if (hosted >= world.stock(source)) {
      // Its port was made beforehand, so it has an address all the same.
      instances.push_back({name, source, "127.255.255.254", world.now(), std::nullopt, true});
      return fmt::format(
          "Error waiting for instance (00000000-0000-4000-8000-{:012}) to become ready: unexpected "
          "state 'ERROR', wanted target 'ACTIVE'. last error: %!s(<nil>)",
          instances.size());
    }
    instances.push_back({name, source, world.options.hardware.boot(setup.first), world.now()});
  }
  return {};
}

void Workspace::log(Run& run, const std::string& message) const {
  run.log += structured_logs ? Json{{"@level", "info"}, {"@message", message}}.dump() + "\n"
                             : fmt::format("\x1b[0m\x1b[1m{}\x1b[0m\n", message);
}

void Workspace::log_error(Run& run, const std::string& error, const std::string& address) const {
  run.status = "errored";
  if (structured_logs) {
    Json entry = {{"@level", "error"}, {"@message", "Error: " + error}, {"type", "diagnostic"}};
    entry["diagnostic"] = {{"severity", "error"}, {"summary", error}, {"detail", ""}};
    if (!address.empty()) entry["diagnostic"]["address"] = address;
    run.log += dump_json(entry) + "\n";
    return;
  }
  auto text = fmt::format("\x1b[1m\x1b[31mError: \x1b[0m\x1b[1m{}\x1b[0m\n\n", error);
  if (!address.empty()) text += fmt::format("  with {},\n  on infrastructure.tf line 1:", address);
  run.log += "\x1b[31m╷\x1b[0m\n";
  for (const auto line : split(text, '\n')) run.log += fmt::format("\x1b[31m│\x1b[0m {}\n", line);
  run.log += "\x1b[31m╵\x1b[0m\n";
}

void Workspace::apply(Run& run) {
  run.status = "applied";
  log(run, "Terraform v1.5.7");
  if (!next_error.empty()) return log_error(run, std::exchange(next_error, {}), "");
  const auto targeted = [&](const std::string& address) {
    return run.targets.empty() || contains(run.targets, address);
  };
  for (auto& instance : instances) {
    if (!instance.destroyed && !contains(run.pool, instance.name) &&
        targeted("module.openstack." + resource_of(instance.name))) {
      destroy(instance);
    }
  }
  if (!targeted(std::string("module.openstack.module.provision.") + kProvisioner)) return;
  // One that fails holds up no other, and the errors are told at the end.
  std::map<std::string, std::string> errors;
  for (const auto& name : run.pool) {
    if (auto* old = find(name); old != nullptr && old->tainted) destroy(*old);
    if (find(name) != nullptr) continue;
    const auto address = "module.openstack." + resource_of(name);
    if (auto error = create(name); !error.empty()) {
      errors[address] = std::move(error);
    } else if (find(name) != nullptr) {
      log(run, address + ": Creation complete after 12s [id=1]");
    }
  }
  for (const auto& [address, error] : errors) log_error(run, error, address);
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
