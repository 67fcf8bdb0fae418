#include "providers/gce/names.h"

#include <fmt/ranges.h>
#include <openssl/sha.h>
#include <array>
#include <cctype>

#include "providers/shared/json_fields.h"

namespace capacity::gce {
namespace {

constexpr const char* kInstallLabel = "slurm-capacity-install";

std::string sha256_hex(const std::string& text) {
  std::array<unsigned char, SHA256_DIGEST_LENGTH> digest{};
  SHA256(reinterpret_cast<const unsigned char*>(text.data()), text.size(), digest.data());
  return fmt::format("{:02x}", fmt::join(digest, ""));
}

std::string label_value(const std::string& text) {
  auto value = lower(text.substr(0, 63));
  std::ranges::replace_if(
      value, [](unsigned char c) { return std::isalnum(c) == 0 && c != '_'; }, '-');
  return value;
}

}  // namespace

Names::Names(std::string install_id, std::string source)
    : install_id_(std::move(install_id)),
      source_(std::move(source)),
      prefix_("cap-" + sha256_hex(install_id_ + "/" + source_).substr(0, 10) + "-") {}

std::optional<OrderKey> Names::order_of(const std::string& name) const {
  if (!name.starts_with(prefix_)) return std::nullopt;
  const auto rest = name.substr(prefix_.size());
  return OrderKey{rest.substr(0, rest.find('-'))};
}

Json Names::labels(const OrderKey& order) const {
  return {{kInstallLabel, label_value(install_id_)},
          {"slurm-capacity-source", label_value(source_)},
          {"slurm-capacity-order", order.value}};
}

std::string Names::description() const {
  return fmt::format("slurm-capacity install={} source={}", install_id_, source_);
}

bool Names::marks(const Json& resource) const {
  return text_at(resource, "description") == description() ||
         text_at(resource, "labels", kInstallLabel) == label_value(install_id_);
}

std::string Names::request_id(const OrderKey& order, const std::string& call, int attempt) const {
  const auto hex = sha256_hex(fmt::format("{}/{}/{}", of(order), call, attempt));
  return fmt::format("{}-{}-4{}-8{}-{}", hex.substr(0, 8), hex.substr(8, 4), hex.substr(12, 3),
                     hex.substr(15, 3), hex.substr(18, 12));
}

std::string site_template_path(const Source& source) {
  const auto name = source.settings.get("template");
  return name.find('/') == std::string::npos ? template_path(name) : name;
}

std::string template_path(const std::string& name) { return "global/instanceTemplates/" + name; }

std::string zone_path(const std::string& zone, const std::string& rest) {
  return fmt::format("zones/{}/{}", zone, rest);
}

std::string group_path(const std::string& zone, const std::string& name) {
  return zone_path(zone, "instanceGroupManagers/" + name);
}

std::string request_path(const std::string& zone, const std::string& name) {
  return group_path(zone, name) + "/resizeRequests/" + name;
}

std::string region_of(const std::string& zone) { return zone.substr(0, zone.rfind('-')); }

std::string policy_path(const std::string& zone, const std::string& name) {
  return fmt::format("regions/{}/resourcePolicies/{}", region_of(zone), name);
}

bool lies_outside(const std::string& project, const std::string& link) {
  const auto parts = split(link, '/');
  const auto at = std::ranges::find(parts, std::string_view("projects"));
  return parts.end() - at > 1 && *std::next(at) != project;
}

std::string block_part(const std::string& reservation) {
  return reservation.substr(std::min(reservation.find("/reservationBlocks/"), reservation.size()));
}

std::string reservation_path(const std::string& zone, const std::string& reservation) {
  const auto whole = reservation.substr(0, reservation.size() - block_part(reservation).size());
  const auto parts = split(whole, '/');
  const auto path = zone_path(zone, fmt::format("reservations/{}", parts.back()));
  return parts.size() == 1 ? path : fmt::format("projects/{}/{}", parts[1], path);
}

}  // namespace capacity::gce
