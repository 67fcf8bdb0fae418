#include "providers/terraform/run_log.h"

#include <array>
#include <vector>

#include "providers/shared/json_fields.h"
#include "providers/shared/nova_words.h"

namespace capacity::terraform {
namespace {

struct Diagnostic {
  std::string words;
  std::string instance;
};

// A line less its colour codes and the bar that frames an error.
std::string plain_line(std::string_view line) {
  constexpr std::string_view kBar = "│";
  std::string text;
  bool in_code = false;
  for (const char c : line) {
    if (!in_code && c != '\x1b') text += c;
    in_code = c == '\x1b' || (in_code && c != 'm');
  }
  if (text.starts_with(kBar)) text.erase(0, kBar.size());
  return std::string(trim(text));
}

// "node1" for `module.m.aws_instance.all["node1"]`, and nothing for any other kind of resource.
std::string instance_at(std::string_view address) {
  const auto open = address.rfind("[\"");
  if (open == std::string_view::npos || !address.ends_with("\"]")) return "";
  const auto parts = split(address.substr(0, open), '.');
  if (parts.size() < 2 || !is_instance_type(parts[parts.size() - 2])) return "";
  return std::string(address.substr(open + 2, address.size() - open - 4));
}

// OpenStack's provider says no more than this of a server that Nova could not build.
bool tells_of_unbuilt_server(const std::string& words) {
  return words.find("to become ready: unexpected state 'ERROR'") != std::string::npos;
}

CloudError::Kind kind_of_words(const std::string& words) {
  const auto mentions = [plain = lower(words)](std::initializer_list<const char*> hints) {
    return std::ranges::any_of(hints,
                               [&](auto hint) { return plain.find(hint) != std::string::npos; });
  };
  if (mentions({"quota", "vcpulimitexceeded"})) return CloudError::Kind::kQuota;
  if (const auto shortage = shortage_in_nova_words(words)) return *shortage;
  // The usual reason for a failed build is that no host has room.
  const bool short_of_stock = tells_of_unbuilt_server(words) ||
                              mentions({"insufficient", "allocationfailed",
                                        "resource_pool_exhausted", "not have enough resources"});
  return short_of_stock ? CloudError::Kind::kNoCapacity : CloudError::Kind::kPermanent;
}

}  // namespace

bool is_instance_type(std::string_view type) {
  return contains(
      std::array{"aws_instance", "azurerm_linux_virtual_machine", "google_compute_instance",
                 "incus_instance", "openstack_compute_instance_v2"},
      type);
}

RunLog parse_run_log(std::string_view log, const std::string& heading) {
  RunLog told;
  std::vector<Diagnostic> diagnostics;
  bool in_summary = false;  // which goes on until an empty line
  bool in_error = false;
  for (const auto line : split(log, '\n')) {
    const auto entry = line.starts_with('{') ? json_or_null(std::string(line)) : Json();
    const bool structured = entry.contains("@message");
    const auto text = structured ? text_at(entry, "@message") : plain_line(line);
    if (const auto end = text.find(": Creation complete"); end != std::string::npos) {
      told.made.insert(instance_at(std::string_view(text).substr(0, end)));
    } else if (text.starts_with("Error: ")) {
      diagnostics.push_back({text, instance_at(text_at(entry, "diagnostic", "address"))});
      in_summary = in_error = !structured;
    } else if (text.empty() || text.starts_with("Warning: ")) {
      in_summary = false;
      in_error = in_error && text.empty();
    } else if (in_summary) {
      diagnostics.back().words.append(" ").append(text);
    } else if (in_error && text.starts_with("with ") && text.ends_with(',')) {
      diagnostics.back().instance = instance_at(std::string_view(text).substr(5, text.size() - 6));
    }
  }
  for (const auto& [words, instance] : diagnostics) {
    const CloudError error{kind_of_words(words), one_line(fmt::format("{}: {}", heading, words))};
    if (!told.first_error) told.first_error = error;
    if (instance.empty()) continue;
    told.errors.emplace(instance, error);
    told.made.erase(instance);
    if (tells_of_unbuilt_server(words)) told.unbuilt.insert(instance);
  }
  told.made.erase("");
  return told;
}

}  // namespace capacity::terraform
