#include "sandbox/clouds/terraform/routes.h"

#include <fnmatch.h>
#include <algorithm>
#include <array>

#include "capacity/text.h"

namespace capacity::standins::terraform {
namespace {

constexpr const char* kMediaType = "application/vnd.api+json";

WireReply document(const Json& body, int status = 200) { return {status, body.dump(), kMediaType}; }

Json entry(const char* type, const std::string& id, Json attributes) {
  return {{"type", type}, {"id", id}, {"attributes", std::move(attributes)}};
}

bool may(const Site& site, const char* what, std::initializer_list<const char*> levels) {
  return site.access.is_null() || contains(levels, site.access.value(what, "none"));
}

WireReply paged(const Site& site, const WireRequest& request, const std::vector<Json>& entries) {
  const auto number = [&](const char* name, std::int64_t otherwise) {
    return static_cast<std::size_t>(parse_count(field(request.query, name)).value_or(otherwise));
  };
  const auto size =
      std::min({number("page[size]", 20), site.workspace.world.page_size, std::size_t{100}});
  const auto page = number("page[number]", 1);
  Json body = {{"data", Json::array()}, {"links", {{"next", nullptr}}}};
  for (auto i = (page - 1) * size; i < std::min(page * size, entries.size()); ++i) {
    body["data"].push_back(entries[i]);
  }
  if (page * size < entries.size()) {
    body["links"]["next"] =
        fmt::format("{}{}?page%5Bnumber%5D={}", site.workspace.world.url, request.path, page + 1);
  }
  return document(body);
}

WireReply get_workspace(Site& site, const WireRequest& /*request*/) {
  auto* run = site.workspace.current_run();
  const bool by_run = run != nullptr && run->status != "pending";
  const Json permissions = {{"can-queue-apply", may(site, "runs", {"apply"})},
                            {"can-update-variable", may(site, "variables", {"write"})},
                            {"can-update", site.access.is_null()}};
  const bool locked = by_run || site.workspace.locked_by_person;
  auto data = entry("workspaces", site.id, {{"locked", locked}, {"permissions", permissions}});
  data["relationships"]["organization"]["data"] = {{"type", "organizations"}, {"id", "research"}};
  if (locked) {
    data["relationships"]["locked-by"]["data"] = {{"type", by_run ? "runs" : "users"},
                                                  {"id", by_run ? run->id : "user-1"}};
  }
  return document({{"data", data}});
}

WireReply get_organization(Site& site, const WireRequest& /*request*/) {
  return document({{"data", entry("organizations", "research",
                                  {{"permissions", {{"can-update", site.access.is_null()}}}})}});
}

Json variable_entry(const Site& site) {
  return entry("vars", "var-pool",
               {{"key", site.variable_name},
                {"value", site.workspace.variable},
                {"category", "terraform"},
                {"hcl", true}});
}

WireReply list_variables(Site& site, const WireRequest& /*request*/) {
  if (!may(site, "variables", {"read", "write"})) return error_reply(404, "not found");
  const auto other = entry("vars", "var-env",
                           {{"key", site.variable_name}, {"value", nullptr}, {"category", "env"}});
  auto variables = Json::array({other});
  if (!site.workspace.variable.empty()) variables.push_back(variable_entry(site));
  return document({{"data", variables}});
}

WireReply create_variable(Site& site, const WireRequest& request) {
  if (!may(site, "variables", {"write"})) return error_reply(404, "not found");
  const auto data = Json::parse(request.body).at("data");
  const auto& attributes = data.at("attributes");
  if (data.at("type") != "vars" || attributes.at("key") != site.variable_name ||
      attributes.at("category") != "terraform" || !site.workspace.variable.empty()) {
    return error_reply(422, "invalid attribute");
  }
  attributes.at("value").get_to(site.workspace.variable);
  return document({{"data", variable_entry(site)}}, 201);
}

WireReply list_variable_sets(Site& site, const WireRequest& request) {
  if (!may(site, "variables", {"read", "write"})) return error_reply(404, "not found");
  std::vector<Json> entries;
  for (const auto& set : site.workspace.variable_sets) {
    const auto number = std::to_string(entries.size());
    entries.push_back(entry("varsets", "varset-" + number,
                            {{"name", "set" + number}, {"priority", set.priority}}));
  }
  return paged(site, request, entries);
}

WireReply list_variables_of_set(Site& site, const WireRequest& request) {
  const auto& sets = site.workspace.variable_sets;
  const auto number = parse_count(split(split(request.path, '/')[4], '-').back());
  if (!number || *number >= std::ssize(sets)) return error_reply(404, "not found");
  auto variable = variable_entry(site);
  variable["id"] = fmt::format("var-set{}", *number);
  variable["attributes"]["value"] = sets[static_cast<std::size_t>(*number)].value;
  return paged(site, request, std::vector(1, variable));
}

WireReply update_variable(Site& site, const WireRequest& request) {
  if (!may(site, "variables", {"write"})) return error_reply(404, "not found");
  const auto data = Json::parse(request.body).at("data");
  if (data.at("type") != "vars" || data.at("id") != "var-pool") return error_reply(422, "invalid");
  data.at("attributes").at("value").get_to(site.workspace.variable);
  return document({{"data", variable_entry(site)}});
}

WireReply list_resources(Site& site, const WireRequest& request) {
  const auto resource = [](const std::string& address, const char* type, const std::string& index) {
    return entry("resources", "wsr-" + index,
                 {{"address", address}, {"provider-type", type}, {"name-index", index}});
  };
  std::vector<Json> entries;
  entries.push_back(resource(std::string("openstack.provision.") + Workspace::kProvisioner,
                             "terraform_data", "puppet1"));
  // Magic Castle keeps a port for each instance, whether or not the instance exists.
  for (const auto& [source, setup] : site.workspace.sources) {
    for (const auto& name : setup.second.settings.get<std::vector<std::string>>("instances")) {
      entries.push_back(
          resource(fmt::format("openstack.openstack_networking_port_v2.nic[\"{}\"]", name),
                   "openstack_networking_port_v2", name));
    }
  }
  for (const auto* instance : site.workspace.listed()) {
    entries.push_back(resource("openstack." + resource_of(instance->name),
                               "openstack_compute_instance_v2", instance->name));
  }
  return paged(site, request, entries);
}

WireReply list_outputs(Site& site, const WireRequest& request) {
  if (!may(site, "state-versions", {"read-outputs", "read", "write"})) {
    return error_reply(404, "not found");
  }
  auto addresses = Json::object();
  for (const auto* instance : site.workspace.listed())
    addresses[instance->name] = instance->address;
  return paged(site, request,
               std::vector(1, entry("state-version-outputs", "wsout-1",
                                    {{"name", "addresses"}, {"value", addresses}})));
}

Json run_entry(const Run& run) {
  return entry(
      "runs", run.id,
      {{"status", run.status}, {"actions", {{"is-confirmable", run.status == "planned"}}}});
}

WireReply create_run(Site& site, const WireRequest& request) {
  const auto data = Json::parse(request.body).at("data");
  if (!may(site, "runs", {"apply"}) ||
      data.at("relationships").at("workspace").at("data").at("id") != site.id) {
    return error_reply(404, "not found");
  }
  const auto& attributes = data.at("attributes");
  auto value = site.workspace.variable;
  for (const auto& variable : attributes.value("variables", Json::array())) {
    if (variable.at("key") == site.variable_name) variable.at("value").get_to(value);
  }
  for (const auto& set : site.workspace.variable_sets) {
    if (set.priority) value = set.value;
  }
  auto& runs = site.workspace.runs;
  runs.push_back({.id = fmt::format("run-{:016}", runs.size() + 1),
                  .pool = Json::parse(value).get<std::vector<std::string>>(),
                  .targets = attributes.value("target-addrs", std::vector<std::string>{}),
                  .auto_apply = attributes.value("auto-apply", false)});
  return document({{"data", run_entry(runs.back())}}, 201);
}

Run* run_in_path(Site& site, const WireRequest& request) {
  const auto id = request.path.substr(request.path.rfind('/') + 1);
  const auto run = std::ranges::find(site.workspace.runs, id, &Run::id);
  return run == site.workspace.runs.end() ? nullptr : &*run;
}

WireReply get_run(Site& site, const WireRequest& request) {
  auto* run = run_in_path(site, request);
  if (run == nullptr) return error_reply(404, "not found");
  run->polled = true;
  Json body = {{"data", run_entry(*run)}};
  if (contains(split(field(request.query, "include"), ','), "apply")) {
    body["included"].push_back(
        entry("applies", "apply-" + run->id,
              {{"status", run->status == "applied" ? "finished" : run->status},
               {"log-read-url", site.workspace.world.url + "/v1/object/" + run->id}}));
  }
  return document(body);
}

WireReply read_log(Site& site, const WireRequest& request) {
  const auto* run = run_in_path(site, request);
  // The real address is on another host, which must not be sent the token.
  if (run == nullptr || request.headers.contains("authorization")) return {404, "", "text/plain"};
  return {200, run->log, "text/plain"};
}

struct Route {
  const char* name;
  const char* pattern;
  WireReply (*answer)(Site&, const WireRequest&);
};

const Route* find_route(const WireRequest& request) {
  static constexpr std::array<Route, 12> kRoutes = {{
      {"workspaces.get", "GET /api/v2/workspaces/*", get_workspace},
      {"organizations.get", "GET /api/v2/organizations/*", get_organization},
      {"vars.list", "GET /api/v2/workspaces/*/vars", list_variables},
      {"vars.update", "PATCH /api/v2/workspaces/*/vars/var-pool", update_variable},
      {"vars.create", "POST /api/v2/workspaces/*/vars", create_variable},
      {"varsets.list", "GET /api/v2/workspaces/*/varsets", list_variable_sets},
      {"varsets.vars", "GET /api/v2/varsets/varset-*/relationships/vars", list_variables_of_set},
      {"resources.list", "GET /api/v2/workspaces/*/resources", list_resources},
      {"outputs.list", "GET /api/v2/workspaces/*/current-state-version-outputs", list_outputs},
      {"runs.create", "POST /api/v2/runs", create_run},
      {"runs.get", "GET /api/v2/runs/*", get_run},
      {"logs.get", "GET /v1/object/*", read_log},
  }};
  const auto line = request.method + " " + request.path;
  const auto* found = std::ranges::find_if(kRoutes, [&](const Route& route) {
    return fnmatch(route.pattern, line.c_str(), FNM_PATHNAME) == 0;
  });
  return found == kRoutes.end() ? nullptr : found;
}

}  // namespace

WireReply error_reply(int status, const std::string& title) {
  Json body;
  body["errors"].push_back({{"status", std::to_string(status)}, {"title", title}});
  return document(body, status);
}

std::string route_of(const WireRequest& request) {
  const auto* route = find_route(request);
  return route == nullptr ? "" : route->name;
}

WireReply answer_route(Site& site, const WireRequest& request) {
  const auto* route = find_route(request);
  if (route == nullptr) return error_reply(404, "not found");
  if (route->answer == read_log) return read_log(site, request);
  if (field(request.headers, "authorization") != "Bearer " + site.token) {
    return error_reply(401, "unauthorized");
  }
  const auto parts = split(request.path, '/');
  if (parts[3] == "workspaces" && parts[4] != site.id) return error_reply(404, "not found");
  if (request.method != "GET" && field(request.headers, "content-type") != kMediaType) {
    return error_reply(415, "invalid content type");
  }
  try {
    return route->answer(site, request);
  } catch (const Json::exception&) {
    return error_reply(422, "invalid attribute");
  }
}

}  // namespace capacity::standins::terraform
