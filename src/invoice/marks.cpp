#include "invoice/marks.h"

#include <fmt/ranges.h>
#include <openssl/sha.h>
#include <array>

#include "base/json.h"
#include "capacity/text.h"
#include "csv/table.h"

namespace capacity::invoice {
namespace {

constexpr int kDeepestTags = 8;

// Exports put prefixes such as "user:" on a key, and change its punctuation.
void note_tag(std::string key, const Json& value, Marks& marks) {
  if (!value.is_string()) return;
  std::erase(key, ':');
  key = plain_name(key);
  const auto text = lower(trim(value.get_ref<const std::string&>()));
  if (key.ends_with("slurmcapacityinstall")) marks.install = text;
  if (key.ends_with("slurmcapacitysource")) marks.source = text;
  if (key.ends_with("slurmcapacityorder") || key.ends_with("slurmcapacityorders1"))
    marks.order = text;
}

void note_tags(const Json& tags, Marks& marks, int depth) {
  if (!tags.is_structured() || depth > kDeepestTags) return;
  for (const auto& [key, value] : {std::pair("key", "value"), std::pair("Key", "Value")}) {
    if (tags.contains(key) && tags.contains(value) && tags.at(key).is_string())
      note_tag(tags.at(key).get<std::string>(), tags.at(value), marks);
  }
  for (const auto& member : tags.items()) {
    note_tag(member.key(), member.value(), marks);
    note_tags(member.value(), marks, depth + 1);
  }
}

}  // namespace

Result<> read_marks(std::string_view tags, Marks& marks) {
  if (plain_name(tags).find("slurmcapacity") == std::string::npos) return {};
  const auto text = tags.starts_with('"') ? fmt::format("{{{}}}", tags) : std::string(tags);
  const auto json = Json::parse(text, nullptr, false);
  if (!json.is_structured()) {
    return fail(R"('{}' is not JSON like {{"key": "value"}})", one_line(tags, 60));
  }
  note_tags(json, marks, 0);
  return {};
}

std::string name_prefix(std::string_view kind, std::string_view install_id,
                        std::string_view source) {
  if (kind == "azure") return fmt::format("slurm-{}-", install_id);
  if (kind != "gce") return "";
  const auto text = fmt::format("{}/{}", install_id, source);
  std::array<unsigned char, SHA256_DIGEST_LENGTH> digest{};
  SHA256(reinterpret_cast<const unsigned char*>(text.data()), text.size(), digest.data());
  return fmt::format("cap-{:02x}-", fmt::join(digest.begin(), digest.begin() + 5, ""));
}

}  // namespace capacity::invoice
