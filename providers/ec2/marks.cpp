#include "providers/ec2/marks.h"

#include "capacity/result.h"
#include "capacity/text.h"

namespace capacity::ec2 {
namespace {

// A tag's value holds 256 characters, and a key has at most 20.
constexpr std::size_t kOrdersPerTag = 12;

std::string orders_tag(std::size_t position) {
  return fmt::format("{}orders-{}", kTagPrefix, position / kOrdersPerTag + 1);
}

}  // namespace

Tags order_tags(const std::vector<OrderKey>& orders) {
  Tags tags;
  for (std::size_t i = 0; i < orders.size(); ++i) {
    auto& value = tags[orders_tag(i)];
    value += (value.empty() ? "" : " ") + orders[i].value;
  }
  return tags;
}

std::optional<OrderKey> order_of(const Tags& tags, std::size_t launch_index) {
  const auto first = tags.find(orders_tag(0));
  if (first == tags.end()) return std::nullopt;
  if (split(first->second, ' ').size() == 1) return OrderKey{first->second};
  const auto holder = tags.find(orders_tag(launch_index));
  if (holder == tags.end()) return std::nullopt;
  const auto keys = split(holder->second, ' ');
  const auto position = launch_index % kOrdersPerTag;
  if (position >= keys.size()) return std::nullopt;
  return OrderKey{std::string(keys[position])};
}

}  // namespace capacity::ec2
