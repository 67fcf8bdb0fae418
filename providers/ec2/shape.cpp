#include "providers/ec2/shape.h"

#include <algorithm>

namespace capacity::ec2 {
namespace {

// No call tells this, and AWS has published it for few types.
int sockets_of(const std::string& type) {
  return type == "p4d.24xlarge" || type == "p4de.24xlarge" || type == "p5.48xlarge" ? 2 : 0;
}

std::vector<int> cards_with_efa(pugi::xml_node network, int most_efas) {
  std::vector<int> cards;
  bool told = false;
  for (const auto card : network.child("networkCards").children("item")) {
    const auto types = card.child("interfaceTypeSet");
    const auto efa = types.find_child([](pugi::xml_node type) {
      return std::string_view(type.child_value()).starts_with("efa");
    });
    told = told || !types.first_child().empty();
    if (types.first_child().empty() || !efa.empty()) {
      cards.push_back(card.child("networkCardIndex").text().as_int());
    }
  }
  std::ranges::sort(cards);
  // Where EC2 does not say what each card takes, the one card too many is the primary.
  if (!told && most_efas > 1 && std::ssize(cards) == most_efas + 1) cards.erase(cards.begin());
  return cards;
}

}  // namespace

CloudResult<InstanceType> describe_type(Api& api, const std::string& name) {
  const auto reply = api.call("DescribeInstanceTypes", {{"InstanceType.1", name}});
  if (!reply) return tl::unexpected(reply.error());
  const auto item = reply->document_element().child("instanceTypeSet").child("item");
  const auto cpus = item.child("vCpuInfo");
  MachineShape shape{.cpus = cpus.child("defaultVCpus").text().as_int(),
                     .memory_mb = item.child("memoryInfo").child("sizeInMiB").text().as_llong(),
                     .threads_per_core = cpus.child("defaultThreadsPerCore").text().as_int(),
                     .sockets = sockets_of(name)};
  for (const auto model : item.child("gpuInfo").child("gpus").children("item")) {
    shape.gpu = model.child_value("name");
    shape.gpus += model.child("count").text().as_int();
  }
  const auto network = item.child("networkInfo");
  const int most = network.child("efaInfo").child("maximumEfaInterfaces").text().as_int();
  const auto cards = cards_with_efa(network, most);
  return InstanceType{shape, cards, std::min(most, static_cast<int>(cards.size()))};
}

}  // namespace capacity::ec2
