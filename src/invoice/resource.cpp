#include "invoice/resource.h"

#include <algorithm>
#include <cctype>

#include "capacity/text.h"

namespace capacity::invoice {
namespace {

// In lower case, with a space on each side of each word.
std::string spaced_words(std::string_view text) {
  auto words = fmt::format(" {} ", lower(text));
  std::ranges::replace_if(
      words, [](unsigned char c) { return std::isalnum(c) == 0; }, ' ');
  return words;
}

bool has_any(std::string_view text, std::initializer_list<std::string_view> parts) {
  return std::ranges::any_of(
      parts, [&](std::string_view part) { return text.find(part) != std::string_view::npos; });
}

std::string last_segment(std::string_view path) {
  return std::string(path.substr(path.find_last_of("/:") + 1));
}

std::string segment_after(std::string_view path, std::string_view collection) {
  const auto at = path.find(collection);
  if (at == std::string_view::npos) return "";
  path.remove_prefix(at + collection.size());
  return std::string(path.substr(0, path.find('/')));
}

// A path or an ARN says it before the id. EC2's bare ids begin with it.
std::string type_word(std::string_view id, const Row& row) {
  if (const auto slash = id.rfind('/'); slash != std::string_view::npos)
    return last_segment(id.substr(0, slash));
  if (kind_of_provider(row.provider) == "ec2") return std::string(id.substr(0, id.find('-')));
  return lower(row.resource_type);
}

Resource::Type type_of(std::string_view id, const Row& row) {
  constexpr std::array kMachines{"i",      "instance", "instances",      "virtualmachines",
                                 "server", "servers",  "virtual machine"};
  const auto word = type_word(id, row);
  // A bare id of no stated type is a machine if the books say so, and it is billed by time.
  if (contains(kMachines, word) || (word.empty() && !id.empty())) return Resource::Type::kMachine;
  const bool reserved = word == "cr" || word.find("reservation") != std::string::npos;
  return reserved ? Resource::Type::kReservation : Resource::Type::kOther;
}

}  // namespace

std::string_view kind_of_provider(std::string_view provider) {
  const auto words = spaced_words(provider);
  if (has_any(words, {" aws ", " amazon "})) return "ec2";
  if (has_any(words, {" google ", " gcp "})) return "gce";
  if (has_any(words, {" microsoft ", " azure "})) return "azure";
  return "";
}

Resource resource_of(const Row& row) {
  const auto name = lower(row.resource_name);
  const auto id = row.resource_id.empty() ? name : lower(row.resource_id);
  auto owner = segment_after(id, "/subscriptions/");
  if (owner.empty()) owner = last_segment(lower(row.sub_account));
  return {.type = type_of(id, row),
          .id = last_segment(id),
          .name = last_segment(name.empty() ? id : name),
          .owner = std::move(owner),
          .group = segment_after(id, "/resourcegroups/")};
}

bool is_disk_or_network(const Row& row) {
  const auto category = lower(row.service_category);
  if (category == "storage" || category == "networking") return true;
  const bool by_time =
      row.unit.empty() || has_any(lower(row.unit), {"hour", "hr", "minute", "second"});
  if (!by_time && row.figures.category == Category::kUsage) return true;
  // Google's export has no categories, and bills memory and disks alike in byte-seconds.
  return kind_of_provider(row.provider) == "gce" &&
         has_any(spaced_words(row.description),
                 {" network ", " ip ", " pd ", " ssd ", " storage ", " hyperdisk "});
}

Meter meter_of(const Row& row) {
  if (!row.figures.time || row.figures.category != Category::kUsage) return Meter::kNone;
  if (kind_of_provider(row.provider) != "gce") return Meter::kMachines;
  const auto words = spaced_words(row.description);
  if (has_any(words, {" licensing "})) return Meter::kNone;
  if (has_any(words, {" core "})) return Meter::kCores;
  return has_any(words, {" gpu "}) ? Meter::kGpus : Meter::kNone;
}

}  // namespace capacity::invoice
