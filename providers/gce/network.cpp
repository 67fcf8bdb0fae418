#include "providers/gce/network.h"

#include <algorithm>
#include <map>
#include <set>

namespace capacity::gce {
namespace {

struct Interfaces {
  int gvnic = 0;
  int rdma = 0;

  bool operator==(const Interfaces&) const = default;
  std::string text() const {
    return fmt::format("{} GVNIC{} interface{}", gvnic,
                       rdma == 0 ? "" : fmt::format(" and {} MRDMA", rdma),
                       gvnic + rdma == 1 ? "" : "s");
  }
};

bool is_rdma(const Json& interface) { return text_at(interface, "nicType").ends_with("RDMA"); }

void check_addresses(const Json& interfaces, std::vector<Finding>& to) {
  const auto error = [&](std::string what, const char* fix) {
    to.push_back({Finding::Level::kError, std::move(what), fix});
  };
  if (is_rdma(interfaces.front()) || text_at(interfaces.front(), "stackType") == "IPV6_ONLY") {
    error("Slurm cannot use the template's first interface, which is for RDMA or only IPv6",
          "put first the IPv4 interface that reaches the controller");
  }
  std::set<std::string> subnets;
  for (const auto& interface : interfaces) {
    if (const auto address = text_at(interface, "networkIP"); !address.empty()) {
      error(fmt::format("only one machine can have the template's fixed address {}", address),
            "let Google choose the addresses");
    }
    const auto subnet = text_at(interface, "subnetwork");
    if (!subnet.empty() && !subnets.insert(subnet).second) {
      error("the template has two interfaces in the subnet " + last_part(subnet),
            "give each a subnet of its own");
    }
  }
}

void check_gpu_network(const Context& context, const Json& site, std::vector<Finding>& to) {
  static const std::map<std::string, Interfaces> full = {
      {"a3-edgegpu-8g", {5, 0}},  {"a3-highgpu-8g", {5, 0}}, {"a3-megagpu-8g", {9, 0}},
      {"a3-ultragpu-8g", {2, 8}}, {"a4-highgpu-8g", {2, 8}}, {"a4x-highgpu-4g", {2, 4}}};
  Interfaces has;
  for (const auto& interface : json_at(site, "networkInterfaces")) {
    ++(is_rdma(interface) ? has.rdma : has.gvnic);
  }
  if (has.rdma > 0 && context.source.zones.size() > 1) {
    to.push_back({Finding::Level::kError,
                  "the source has several zones, but an RDMA network lies in one zone",
                  "make one source, with its own template, for each zone"});
  }
  const auto type = text_at(site, "machineType");
  const auto wanted = full.find(type);
  if (wanted == full.end()) return;
  if (has == wanted->second) {
    to.push_back({Finding::Level::kOk,
                  fmt::format("the template has the {} of {}'s full network", has.text(), type)});
    return;
  }
  // One interface is a choice that serves jobs on one machine. Some but not all is a mistake.
  const bool single = has.gvnic + has.rdma == 1;
  to.push_back({single ? Finding::Level::kOk : Finding::Level::kWarning,
                fmt::format("the template has {}, but the full network of {} has {}, so jobs "
                            "across machines will be slower",
                            has.text(), type, wanted->second.text()),
                single ? "" : "add the rest to the template"});
}

}  // namespace

Result<> fits_zone(const Json& site, const std::string& zone) {
  for (const auto& interface : json_at(site, "networkInterfaces")) {
    const auto subnet = text_at(interface, "subnetwork");
    const auto parts = split(subnet, '/');
    const auto count = parts.size();
    if (count < 4 || parts[count - 4] != "regions" || parts[count - 3] == region_of(zone)) continue;
    return fail("{} is not in {}, where the template's subnet {} is", zone, parts[count - 3],
                parts.back());
  }
  return {};
}

std::vector<Finding> check_network(const Context& context, const Json& site) {
  std::vector<Finding> findings;
  const auto& interfaces = json_at(site, "networkInterfaces");
  if (interfaces.empty()) return findings;
  for (const auto& zone : context.source.zones) {
    if (const auto fits = fits_zone(site, zone); !fits) {
      findings.push_back({Finding::Level::kError, fits.error(), kRegionFix});
    }
  }
  check_addresses(interfaces, findings);
  check_gpu_network(context, site, findings);
  const auto shared = [&](const Json& interface) {
    return lies_outside(context.api.project(), text_at(interface, "subnetwork"));
  };
  if (context.queues() && std::any_of(interfaces.begin(), interfaces.end(), shared)) {
    findings.push_back({Finding::Level::kOk,
                        "it is not checked that PROJECT_NUMBER@cloudservices.gserviceaccount.com, "
                        "which makes DWS machines, has roles/compute.networkUser on the template's "
                        "shared subnets"});
  }
  return findings;
}

}  // namespace capacity::gce
