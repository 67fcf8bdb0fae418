#include "providers/terraform/workspace.h"

#include <netdb.h>
#include <algorithm>
#include <array>

#include "providers/shared/encoding.h"
#include "providers/shared/json_fields.h"

namespace capacity::terraform {
namespace {

std::string resolve(const std::string& name) {
  const addrinfo hints{.ai_family = AF_INET, .ai_socktype = SOCK_STREAM};
  addrinfo* found = nullptr;
  if (getaddrinfo(name.c_str(), nullptr, &hints, &found) != 0) return {};
  std::array<char, NI_MAXHOST> text{};
  getnameinfo(found->ai_addr, found->ai_addrlen, text.data(), text.size(), nullptr, 0,
              NI_NUMERICHOST);
  freeaddrinfo(found);
  return text.data();
}

}  // namespace

std::string target_address(const std::string& address, const std::string& type) {
  const auto resource = address.find("." + type + ".");
  if (resource == std::string::npos || address.starts_with("module.")) return address;
  std::string target;
  for (const auto module : split(std::string_view(address).substr(0, resource), '.')) {
    target += fmt::format("module.{}.", module);
  }
  return target + address.substr(resource + 1);
}

Workspace::Workspace(const Settings& settings)
    : api_(settings),
      id_(settings.get("workspace")),
      path_("/workspaces/" + url_encode(id_)),
      variable_name_(settings.get<std::string>("variable", "pool")),
      addresses_output_(settings.get("addresses_output")) {}

CloudResult<bool> Workspace::needs_person(const std::string& id,
                                          const std::map<std::string, Run>& runs) {
  if (const auto known = runs.find(id); known != runs.end()) return known->second.needs_person;
  const auto run = read_run(id);
  if (!run && run.error().kind != CloudError::Kind::kPermanent) return tl::unexpected(run.error());
  return run && run->needs_person;
}

CloudResult<Contents> Workspace::read(const std::map<std::string, Run>& runs) {
  const auto workspace = api_.call("GET", path_);
  if (!workspace) return tl::unexpected(workspace.error());
  auto variable = read_variable(api_, path_, variable_name_);
  if (!variable) return tl::unexpected(variable.error());
  const auto resources = api_.list(path_ + "/resources");
  if (!resources) return tl::unexpected(resources.error());

  Contents contents{.locked = json_at(*workspace, "data", "attributes", "locked") == true,
                    .variable = std::move(*variable)};
  const auto& holder = json_at(*workspace, "data", "relationships", "locked-by", "data");
  contents.locked_by_person = contents.locked && text_at(holder, "type") != "runs";
  if (contents.locked && !contents.locked_by_person) {
    const auto waits = needs_person(text_at(holder, "id"), runs);
    if (!waits) return tl::unexpected(waits.error());
    if (*waits) contents.unconfirmed_run = text_at(holder, "id");
  }
  for (const auto& resource : *resources) {
    const auto type = text_at(resource, "attributes", "provider-type");
    const auto target = target_address(text_at(resource, "attributes", "address"), type);
    if (type == "terraform_data") contents.provisioners.push_back(target);
    if (is_instance_type(type)) {
      contents.instances.emplace(text_at(resource, "attributes", "name-index"), target);
    }
  }
  return contents;
}

CloudResult<Run> Workspace::read_run(const std::string& id) {
  const auto reply = api_.call("GET", fmt::format("/runs/{}?include=plan,apply", url_encode(id)));
  if (!reply) return tl::unexpected(reply.error());
  Run run{.status = text_at(*reply, "data", "attributes", "status")};
  const bool failed = contains(
      std::array{"errored", "discarded", "canceled", "force_canceled", "policy_soft_failed"},
      run.status);
  run.ended = failed || run.status == "applied" || run.status == "planned_and_finished";
  run.needs_person = run.status == "policy_override" ||
                     json_at(*reply, "data", "attributes", "actions", "is-confirmable") == true;
  if (!failed) return run;
  std::string log;
  for (const auto& stage : json_at(*reply, "included")) {
    if (text_at(stage, "attributes", "status") == "errored") {
      log += api_.read_log(text_at(stage, "attributes", "log-read-url"));
    }
  }
  const auto heading = fmt::format("{} {}", id, run.status);
  run.log = parse_run_log(log, heading);
  run.failure = run.log.first_error.value_or(CloudError{CloudError::Kind::kPermanent, heading});
  return run;
}

CloudResult<std::map<std::string, std::string>> Workspace::addresses(const Names& names) {
  std::map<std::string, std::string> known;
  if (addresses_output_.empty() || names.empty()) {
    for (const auto& name : names) known[name] = resolve(name);
  } else {
    const auto outputs = api_.list(path_ + "/current-state-version-outputs");
    if (!outputs) return tl::unexpected(outputs.error());
    for (const auto& output : *outputs) {
      if (text_at(output, "attributes", "name") != addresses_output_) continue;
      for (const auto& name : names) known[name] = text_at(output, "attributes", "value", name);
    }
  }
  std::erase_if(known, [](const auto& entry) { return entry.second.empty(); });
  return known;
}

CloudResult<bool> Workspace::is_busy() {
  if (!last_run_.empty()) {
    const auto run = read_run(last_run_);
    if (!run && run.error().kind != CloudError::Kind::kPermanent)
      return tl::unexpected(run.error());
    if (run && !run->ended) return true;
    last_run_.clear();
  }
  return api_.call("GET", path_).map([](const Json& workspace) {
    return json_at(workspace, "data", "attributes", "locked") == true;
  });
}

CloudResult<> Workspace::write(const Change& change, Changed& changed) {
  // Read again, under our lock: the last writer wins, and another source may just have written.
  const auto variable = read_variable(api_, path_, variable_name_);
  if (!variable) return tl::unexpected(variable.error());
  auto names = variable->names;
  std::erase_if(names, [&](const std::string& name) { return change.remove.contains(name); });
  for (const auto& name : change.add) {
    if (!contains(names, name)) names.push_back(name);
  }
  const auto value = dump_json(names);
  if (names != variable->names) {
    auto written = write_variable(api_, path_, variable_name_, {variable->id, names});
    if (!written) return written;
    changed.variable = true;
  }
  if (!change.run) return {};
  Json data = {{"type", "runs"}};
  data["attributes"] = {{"message", "slurm-capacity"}, {"auto-apply", true}};
  data["attributes"]["variables"].push_back({{"key", variable_name_}, {"value", value}});
  if (!change.targets.empty()) data["attributes"]["target-addrs"] = change.targets;
  data["relationships"]["workspace"]["data"] = {{"type", "workspaces"}, {"id", id_}};
  return api_.call("POST", "/runs", {{"data", data}}).map([&](const Json& run) {
    last_run_ = changed.run = text_at(run, "data", "id");
  });
}

Changed Workspace::change(const Change& change) {
  const std::lock_guard lock(changing_);
  Changed changed;
  const auto done = is_busy().and_then([&](bool busy) {
    changed.busy = busy;
    return busy ? CloudResult<>() : write(change, changed);
  });
  if (!done) changed.error = done.error();
  return changed;
}

}  // namespace capacity::terraform
