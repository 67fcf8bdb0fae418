#include "providers/terraform/workspace.h"

#include <netdb.h>
#include <algorithm>
#include <array>

#include "providers/shared/encoding.h"
#include "providers/shared/json_fields.h"

namespace capacity::terraform {
namespace {

bool is_instance_type(std::string_view type) {
  return contains(
      std::array{"aws_instance", "azurerm_linux_virtual_machine", "google_compute_instance",
                 "incus_instance", "openstack_compute_instance_v2"},
      type);
}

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

// HCL's lists are JSON's, but for a comma that may follow the last entry.
std::optional<std::vector<std::string>> parse_names(const Json& value) {
  if (!value.is_string()) return std::nullopt;
  std::string text(trim(text_at(value)));
  if (text.ends_with(']')) {
    const auto last = text.find_last_not_of(" \t\r\n", text.size() - 2);
    if (last != std::string::npos && text[last] == ',') text.erase(last, 1);
  }
  const auto list = json_or_null(text);
  const auto is_text = [](const Json& entry) { return entry.is_string(); };
  if (!list.is_array() || !std::all_of(list.begin(), list.end(), is_text)) return std::nullopt;
  return list.get<std::vector<std::string>>();
}

}  // namespace

CloudError failure_in_log(std::string_view log, const std::string& otherwise) {
  for (const auto line : split(log, '\n')) {
    // With structured run output, each line is JSON.
    const auto entry = line.starts_with('{') ? json_or_null(std::string(line)) : Json();
    const auto text = entry.is_object() ? text_at(entry, "@message") : std::string(line);
    const auto at = text.find("Error: ");
    if (at == std::string::npos) continue;
    std::string words;
    const auto rest = text.substr(at);
    for (const auto piece : split(rest, '\x1b')) {
      words += words.empty() ? piece : piece.substr(piece.find('m') + 1);  // less its colour code
    }
    const auto mentions = [plain = lower(words)](std::initializer_list<const char*> hints) {
      return std::ranges::any_of(hints,
                                 [&](auto hint) { return plain.find(hint) != std::string::npos; });
    };
    auto kind = CloudError::Kind::kPermanent;
    if (mentions({"no valid host", "insufficient", "allocationfailed", "resource_pool_exhausted",
                  "not have enough resources"})) {
      kind = CloudError::Kind::kNoCapacity;
    }
    if (mentions({"quota", "vcpulimitexceeded"})) kind = CloudError::Kind::kQuota;
    return {kind, one_line(fmt::format("{}: {}", otherwise, words))};
  }
  return {CloudError::Kind::kPermanent, otherwise};
}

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

CloudResult<Variable> Workspace::read_variable() {
  const auto variables = api_.list(path_ + "/vars");
  if (!variables) return tl::unexpected(variables.error());
  for (const auto& variable : *variables) {
    const auto& attributes = json_at(variable, "attributes");
    if (text_at(attributes, "key") != variable_name_ ||
        text_at(attributes, "category") != "terraform") {
      continue;
    }
    if (auto names = parse_names(json_at(attributes, "value"))) {
      return Variable{text_at(variable, "id"), std::move(*names)};
    }
  }
  return cloud_error(CloudError::Kind::kPermanent,
                     fmt::format("the workspace needs a Terraform variable {} that is HCL, is not "
                                 "sensitive, and holds a plain list of names such as []",
                                 variable_name_));
}

CloudResult<Contents> Workspace::read() {
  const auto workspace = api_.call("GET", path_);
  if (!workspace) return tl::unexpected(workspace.error());
  auto variable = read_variable();
  if (!variable) return tl::unexpected(variable.error());
  const auto resources = api_.list(path_ + "/resources");
  if (!resources) return tl::unexpected(resources.error());

  Contents contents{.locked = json_at(*workspace, "data", "attributes", "locked") == true,
                    .variable = std::move(*variable)};
  contents.locked_by_person = contents.locked && text_at(*workspace, "data", "relationships",
                                                         "locked-by", "data", "type") != "runs";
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
  run.failure = failure_in_log(log, fmt::format("{} {}", id, run.status));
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
  const auto variable = read_variable();
  if (!variable) return tl::unexpected(variable.error());
  auto names = variable->names;
  std::erase_if(names, [&](const std::string& name) { return change.remove.contains(name); });
  for (const auto& name : change.add) {
    if (!contains(names, name)) names.push_back(name);
  }
  const auto value = dump_json(names);
  if (names != variable->names) {
    Json data = {{"type", "vars"}, {"id", variable->id}};
    data["attributes"] = {{"value", value}, {"hcl", true}, {"category", "terraform"}};
    const auto patched =
        api_.call("PATCH", path_ + "/vars/" + url_encode(variable->id), {{"data", data}});
    if (!patched) return tl::unexpected(patched.error());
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
