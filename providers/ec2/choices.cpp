#include "providers/ec2/choices.h"

#include <algorithm>

#include "providers/ec2/launch_template.h"
#include "providers/ec2/shape.h"

namespace capacity::ec2 {
namespace {

Json interface_on(std::int64_t card, int device, const char* type) {
  return {{"NetworkCardIndex", card},
          {"DeviceIndex", device},
          {"InterfaceType", type},
          {"DeleteOnTermination", true}};
}

// Only the primary interface takes an address. The others are spread evenly, because neighbouring
// cards share their bandwidth or their path to the GPUs.
CloudResult<Json> efa_interfaces(Api& api, const std::string& type, std::int64_t wanted) {
  const auto found = describe_type(api, type);
  if (!found) return tl::unexpected(found.error());
  const auto& cards = found->efa_cards;
  if (wanted > found->most_efas) {
    return cloud_error(
        CloudError::Kind::kPermanent,
        fmt::format("{} takes at most {} EFA interfaces, not {}; lower efa_interfaces", type,
                    found->most_efas, wanted));
  }
  const bool primary_has_efa = cards.front() == 0;
  auto interfaces = Json::array();
  interfaces.push_back(interface_on(0, 0, primary_has_efa ? "efa" : "interface"));
  for (std::int64_t n = primary_has_efa ? 1 : 0; n < wanted; ++n) {
    const auto card = cards.at(static_cast<std::size_t>(n * std::ssize(cards) / wanted));
    interfaces.push_back(interface_on(card, 0, "efa-only"));
  }
  return interfaces;
}

// EC2 refuses a subnet or security groups beside a template's interfaces, so the launch repeats
// those, and the source's are put in them.
CloudResult<Json> template_interfaces(const Channel& channel, const Recipe& recipe) {
  const auto& settings = channel.source.settings;
  const bool own_subnet = !settings.get<std::vector<std::string>>("subnets").empty();
  const bool own_groups = !settings.get<std::vector<std::string>>("security_groups").empty();
  if (!own_subnet && !own_groups) return Json::array();
  auto found = read_template(channel.api, recipe);
  if (!found && !is_lasting(found.error())) return tl::unexpected(found.error());
  // The launch may work without the right to read its template, and if not it will say why.
  if (!found) return Json::array();
  for (auto& interface : found->interfaces) {
    if (own_subnet) interface.erase("SubnetId");
    if (own_groups) interface.erase("Groups");
  }
  return found->interfaces;
}

}  // namespace

CloudResult<Choices> choose(const Channel& channel, const Recipe& recipe,
                            const std::vector<Reservation>& reservations) {
  Choices choices{.tags_volumes = true};
  const auto named = std::ranges::find(reservations, recipe.reservation, &Reservation::id);
  if (named != reservations.end() && named->interruptible) choices.market = kInterruptibleMarket;
  if (recipe.arguments.contains("NetworkInterfaces")) return choices;
  const auto efas = channel.source.settings.get<std::int64_t>("efa_interfaces");
  const auto interfaces = efas > 0 ? efa_interfaces(channel.api, recipe.instance_type, efas)
                                   : template_interfaces(channel, recipe);
  if (!interfaces) return tl::unexpected(interfaces.error());
  choices.interfaces = interfaces->get<std::vector<Json>>();
  return choices;
}

Choices unrecorded_choices(const Source& source) {
  Choices choices;
  for (std::int64_t card = 0; card < source.settings.get<std::int64_t>("efa_interfaces"); ++card) {
    choices.interfaces.push_back(interface_on(card, card == 0 ? 0 : 1, "efa"));
  }
  return choices;
}

}  // namespace capacity::ec2
