#include "sandbox/clouds/ec2/network.h"

#include <algorithm>
#include <array>

#include "capacity/text.h"

namespace capacity::standins::ec2 {
namespace {

struct Cards {
  int count = 1;
  int first_with_efa = 1;  // every later card takes an EFA too
};

Cards cards_of(const std::string& type) {
  static const std::map<std::string, Cards> known = {
      {"p4d.24xlarge", {4, 0}},     {"p4de.24xlarge", {4, 0}},     {"p5.4xlarge", {1, 0}},
      {"p5.48xlarge", {32, 0}},     {"p5e.48xlarge", {32, 0}},     {"p5en.48xlarge", {16, 0}},
      {"p6-b200.48xlarge", {8, 0}}, {"p6-b300.48xlarge", {17, 1}}, {"p6e-gb200.36xlarge", {17, 1}}};
  const auto found = known.find(type);
  return found == known.end() ? Cards{} : found->second;
}

// The odd cards of a GB200 hold one interface, which must be efa-only.
bool carries_ip(const std::string& type, int card) {
  return !type.starts_with("p6e-gb200") || card % 2 == 0;
}

int index_in(const Query& query, const std::string& name) {
  const auto value = query.has(name) ? parse_count(query.text(name)) : 0;
  if (!value || *value > 1000) throw Refusal{"InvalidParameterValue", "Invalid value for " + name};
  return static_cast<int>(*value);
}

std::vector<Interface> template_interfaces(const Setup& setup) {
  std::vector<Interface> interfaces;
  interfaces.reserve(setup.template_cards);
  for (int card = 0; card < setup.template_cards; ++card) {
    interfaces.push_back({.card = card, .device = std::min(card, 1), .type = "efa"});
  }
  return interfaces;
}

void require_sound_layout(const std::vector<Interface>& interfaces, const std::string& type) {
  const auto cards = cards_of(type);
  std::set<std::pair<int, int>> taken;
  for (const auto& interface : interfaces) {
    const auto refuse = [&](const char* why) {
      throw Refusal{"InvalidParameterValue",
                    fmt::format("Network card {} of {} {}", interface.card, type, why)};
    };
    const bool only_efa = interface.type == "efa-only";
    if (!contains(std::array{"interface", "efa", "efa-only"}, interface.type)) {
      refuse("has an interface of an unknown type");
    }
    if (interface.card >= cards.count) refuse("does not exist");
    if (!taken.emplace(interface.card, interface.device).second) refuse("has a device index twice");
    if (interface.type != "interface" && interface.card < cards.first_with_efa) {
      refuse("does not support EFA");
    }
    if (!only_efa && !carries_ip(type, interface.card)) refuse("supports only efa-only interfaces");
    if (only_efa && interface.primary()) refuse("cannot have an efa-only primary interface");
  }
  if (!taken.contains({0, 0})) {
    throw Refusal{"InvalidParameterValue", "There must be a network interface at device index 0"};
  }
}

}  // namespace

std::vector<Interface> interfaces_of(const Query& query, const Setup& setup,
                                     const std::string& type) {
  std::vector<Interface> interfaces;
  for (const auto& name : query.members("NetworkInterface")) {
    query.required(name + ".DeviceIndex");
    const auto kind = query.text(name + ".InterfaceType");
    interfaces.push_back(
        {.card = index_in(query, name + ".NetworkCardIndex"),
         .device = index_in(query, name + ".DeviceIndex"),
         .type = kind.empty() ? "interface" : kind,
         .subnet = query.text(name + ".SubnetId"),
         .more_addresses = index_in(query, name + ".SecondaryPrivateIpAddressCount")});
  }
  if (interfaces.empty()) interfaces = template_interfaces(setup);
  if (interfaces.empty()) return {Interface{.subnet = query.text("SubnetId")}};
  if (query.has("SubnetId") || query.has("SecurityGroupId")) {
    throw Refusal{"InvalidParameterCombination",
                  "Network interfaces and an instance-level subnet ID or security groups may not "
                  "be specified on the same request"};
  }
  require_sound_layout(interfaces, type);
  return interfaces;
}

int require_addresses(const Account& account, const std::vector<Interface>& interfaces, int least) {
  const auto taken_from = [](const std::string& subnet, const std::vector<Interface>& all) {
    int count = 0;
    for (const auto& one : all) count += one.subnet == subnet ? one.address_count() : 0;
    return count;
  };
  int room = World::kPlenty;
  for (const auto& [subnet, size] : account.subnet_sizes) {
    const int each = taken_from(subnet, interfaces);
    if (each == 0) continue;
    int free = size;
    for (const auto& [id, instance] : account.instances) {
      if (instance.state != "terminated") free -= taken_from(subnet, instance.interfaces);
    }
    room = std::min(room, free / each);
    if (room < least) {
      throw Refusal{"InsufficientFreeAddressesInSubnet",
                    fmt::format("There are not enough free addresses in subnet '{}' to satisfy the "
                                "requested number of instances.",
                                subnet)};
    }
  }
  return room;
}

std::string network_info_xml(const Account& account, const std::string& type) {
  const auto cards = cards_of(type);
  const int efas = cards.count - cards.first_with_efa;
  std::string items;
  for (int card = 0; card < cards.count; ++card) {
    const bool ip = carries_ip(type, card);
    const bool efa = card >= cards.first_with_efa;
    const auto types = leaf("item", ip ? "interface" : "") + leaf("item", ip && efa ? "efa" : "") +
                       leaf("item", efa ? "efa-only" : "");
    items += branch("item",
                    leaf("networkCardIndex", card) + leaf("maximumNetworkInterfaces", ip ? 2 : 1) +
                        (account.lists_card_types ? branch("interfaceTypeSet", types) : ""));
  }
  return branch("networkInfo",
                leaf("maximumNetworkCards", cards.count) + branch("networkCards", items) +
                    leaf("efaSupported", efas > 0 ? "true" : "false") +
                    (efas > 0 ? branch("efaInfo", leaf("maximumEfaInterfaces", efas)) : ""));
}

std::string template_interfaces_xml(const Setup& setup) {
  std::string items;
  for (const auto& interface : template_interfaces(setup)) {
    items += branch(
        "item",
        leaf("networkCardIndex", interface.card) + leaf("deviceIndex", interface.device) +
            leaf("interfaceType", interface.type) +
            leaf("deleteOnTermination", setup.keeps.contains("interfaces") ? "false" : "true") +
            branch("groupSet", leaf("groupId", "sg-template")) +
            branch("enaSrdSpecification", leaf("enaSrdEnabled", "true")));
  }
  return items.empty() ? "" : branch("networkInterfaceSet", items);
}

std::string instance_interfaces_xml(const Instance& instance) {
  std::string items;
  for (const auto& interface : instance.interfaces) {
    const auto& all = interface.addresses;
    std::string addresses;
    for (const auto& address : all) {
      addresses += branch("item", leaf("privateIpAddress", address) +
                                      leaf("primary", address == all.front() ? "true" : "false"));
    }
    const auto place =
        leaf("networkCardIndex", interface.card) + leaf("deviceIndex", interface.device);
    // EC2 lists them in no particular order, so here the primary one comes last.
    items.insert(
        0, branch("item",
                  leaf("interfaceType", interface.type) + leaf("subnetId", interface.subnet) +
                      leaf("privateIpAddress", all.empty() ? "" : all.front()) +
                      branch("attachment", place) + branch("privateIpAddressesSet", addresses)));
  }
  return branch("networkInterfaceSet", instance.address.empty() ? "" : items);
}

}  // namespace capacity::standins::ec2
