#include "providers/openstack/check.h"

#include <algorithm>

#include "providers/openstack/create_body.h"
#include "providers/openstack/rules.h"
#include "providers/openstack/server.h"
#include "providers/shared/body_overrides.h"
#include "providers/shared/quota.h"

namespace capacity::openstack {
namespace {

using Level = Finding::Level;
using Findings = std::vector<Finding>;

std::string new_credential(const Source& source) {
  return fmt::format("make a new credential with the rules that scapacity policy {} prints",
                     source.cloud);
}

std::string path_in(const std::string& url) {
  const auto slash = url.find('/', url.find("//") + 2);
  return slash == std::string::npos ? "" : url.substr(slash);
}

void check_breadth(const Session& session, const Source& source, Findings& findings) {
  const auto warn = [&](std::string what) {
    findings.push_back({Level::kWarning, std::move(what), new_credential(source)});
  };
  const auto& rules = json_at(session.credential, "access_rules");
  if (rules.empty()) warn("the credential has no access rules, so it can do all that its user can");
  for (const auto& rule : rules) {
    if (text_at(rule, "service") == "compute" &&
        text_at(rule, "path").find("**") == std::string::npos) {
      continue;
    }
    warn(fmt::format("the credential's rule {} {} {} allows more than the broker needs",
                     text_at(rule, "service"), text_at(rule, "method"), text_at(rule, "path")));
  }
  if (json_at(session.credential, "restricted") == false) {
    warn("the credential is unrestricted, so it can make others that have no rules");
  }
  for (const auto& role : session.roles) {
    if (text_at(role, "name") == "admin") warn("the credential has the admin role");
  }
}

// A call that changes something cannot be tried, so the rules themselves are read.
bool check_rules(const Nova& nova, const Session& session, const Source& source,
                 Findings& findings) {
  const auto& granted = json_at(session.credential, "access_rules");
  if (granted.empty()) return true;
  const auto path = path_in(session.compute_url);
  std::vector<std::string> missing;
  for (const auto& rule : rules_for(source, path)) {
    const bool allowed = std::ranges::any_of(granted, [&](const Json& own) {
      return text_at(own, "service") == "compute" && text_at(own, "method") == rule.method &&
             covers(text_at(own, "path"), rule.path);
    });
    if (!allowed) missing.push_back(rule.method + " " + rule.path);
  }
  if (missing.empty()) return true;
  const bool same_path = path == compute_path(nova.context().config.settings);
  findings.push_back({Level::kError,
                      fmt::format("the secret is good, but the credential lacks {}, such as {}",
                                  counted(std::ssize(missing), "access rule"), missing.front()),
                      (same_path ? "" : fmt::format(R"(set compute_path = "{}", then )", path)) +
                          new_credential(source)});
  return false;
}

bool check_credential(Nova& nova, const Source& source, Findings& findings) {
  const auto session = nova.log_in();
  if (!session) {
    findings.push_back({Level::kError, "cannot log in: " + session.error().message,
                        "correct the file that credentials names"});
    return false;
  }
  findings.push_back({Level::kOk, "Keystone accepts the credential", ""});
  check_breadth(*session, source, findings);
  return check_rules(nova, *session, source, findings);
}

Finding refused(const CloudError& error) {
  return {
      Level::kError, error.message,
      error.kind == CloudError::Kind::kAuth
          ? "ask the cloud's operator to set service_type = compute in Nova's [keystone_authtoken]"
          : "check that the credential has the member role, and that Nova is Train or later"};
}

void check_flavor(const Json& flavor, const Pool& pool, Findings& findings) {
  const auto cpus = count_at(flavor, "vcpus").value_or(0);
  const auto memory = count_at(flavor, "ram").value_or(0);
  const auto has =
      fmt::format("flavor {} has {} CPUs and {} MB", text_at(flavor, "name"), cpus, memory);
  if (cpus >= pool.cpus && memory >= pool.memory_mb)
    return findings.push_back({Level::kOk, has, ""});
  findings.push_back({Level::kError,
                      fmt::format("{}, but pool {} promises {} CPUs and {} MB", has, pool.name,
                                  pool.cpus, pool.memory_mb),
                      "change the flavor, or the pool's shape"});
}

void check_quota(const Json& limits, const Json& flavor, const Pool& pool, Findings& findings) {
  const std::pair<const char*, std::int64_t> needs[] = {
      {"maxTotalInstances", 1},
      {"maxTotalCores", count_at(flavor, "vcpus").value_or(1)},
      {"maxTotalRAMSize", count_at(flavor, "ram").value_or(1)}};
  for (const auto& [name, each] : needs) {
    const auto limit = count_at(limits, name).value_or(-1);
    if (limit >= 0) findings.push_back(quota_finding(pool, name, limit, each));
  }
}

}  // namespace

Findings check_listed(Nova& nova, const Source& source, const std::vector<std::string>& taken) {
  Findings findings;
  if (!check_credential(nova, source, findings)) return findings;
  for (const auto& id : source.settings.get<std::vector<std::string>>("servers")) {
    const auto server = read_server(nova, id);
    if (!server) {
      findings.push_back(refused(server.error()));
      return findings;
    }
    const auto it = "server " + id;
    if (contains(taken, id)) {
      findings.push_back({Level::kError, it + " is in another source too", "list it in only one"});
    } else if (!server->exists()) {
      findings.push_back({Level::kError, it + " does not exist", "take it out of servers"});
    } else if (server->locked) {
      findings.push_back({Level::kWarning, it + " is locked, so it is neither used nor released",
                          "openstack server unlock " + id});
    } else if (server->status == "ERROR") {
      findings.push_back({Level::kWarning, it + " is in ERROR: " + server->fault, "rebuild it"});
    }
  }
  findings.push_back(
      {Level::kOk,
       source.settings.get("release") == "shelve"
           ? "shelving frees a server's host and, in most clouds, ends its bill; it keeps its quota"
           : "a stopped server keeps its host and its quota, and some clouds bill it until shelved",
       ""});
  return findings;
}

Findings check_created(Nova& nova, const Pool& pool, const Source& source) {
  Findings findings;
  if (const auto overrides = read_server_overrides(source); !overrides) {
    findings.push_back(broken_overrides(overrides.error()));
  }
  if (!check_credential(nova, source, findings)) return findings;
  const auto id = source.settings.get("flavor");
  const auto flavor = nova.find("/flavors/" + id);
  const auto limits = nova.get("/limits");
  if (!flavor || !limits) {
    findings.push_back(refused(flavor ? limits.error() : flavor.error()));
  } else if (!*flavor) {
    findings.push_back({Level::kError, "no flavor has the id " + id,
                        "set flavor to an id from openstack flavor list"});
  } else {
    check_flavor(json_at(**flavor, "flavor"), pool, findings);
    check_quota(json_at(*limits, "limits", "absolute"), json_at(**flavor, "flavor"), pool,
                findings);
    findings.push_back({Level::kOk, "deleting a server ends its bill and frees its quota", ""});
  }
  return findings;
}

}  // namespace capacity::openstack
