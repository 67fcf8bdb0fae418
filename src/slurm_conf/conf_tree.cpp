#include "slurm_conf/conf_tree.h"

#include <array>

#include "capacity/text.h"

namespace capacity {

Result<ConfTree> ConfTree::load(const std::filesystem::path& slurm_conf, const ReadFile& read,
                                const std::string& may_lack) {
  ConfTree tree;
  tree.files_.push_back({slurm_conf.lexically_normal()});
  // The list grows as it is walked.
  for (std::size_t next = 0; next < tree.files_.size(); ++next) {
    const auto path = tree.files_[next].path;
    const auto text = read(path);
    if (!text) return tl::unexpected(text.error());
    if (!*text && next == 0)
      return fail("there is no {}; run this on the controller, or set SLURM_CONF", path.string());
    if (!*text && path != tree.locate(may_lack))
      return fail("Slurm's files include {}, which is missing; restore it", path.string());
    const auto lines = logical_lines(text->value_or(""));
    tree.files_[next] = {path, *text, lines};
    for (const auto& line : lines) {
      const auto name = included_by(line);
      if (name.empty()) continue;
      auto included = tree.locate(name);
      if (std::ranges::count(tree.files_, included, &File::path) == 0)
        tree.files_.push_back({std::move(included)});
    }
  }
  return tree;
}

std::filesystem::path ConfTree::locate(std::string name) {
  if (const auto at = name.find("%c"); at != std::string::npos) {
    for (const auto& line : files_.front().lines) {
      const auto fields = fields_of(line);
      if (const auto* cluster = field_named(fields, "ClusterName")) {
        name.replace(at, 2, lower(cluster->value));
        break;
      }
    }
  }
  return (files_.front().path.parent_path() / name).lexically_normal();
}

void ConfTree::add_lines(File& file, std::vector<std::string*>& all,
                         std::vector<const File*>& seen) {
  seen.push_back(&file);
  for (auto& line : file.lines) {
    all.push_back(&line);
    const auto name = included_by(line);
    if (name.empty()) continue;
    const auto included = std::ranges::find(files_, locate(name), &File::path);
    if (included != files_.end() && !contains(seen, &*included)) add_lines(*included, all, seen);
  }
}

std::vector<std::string*> ConfTree::lines() {
  std::vector<std::string*> all;
  std::vector<const File*> seen;
  add_lines(files_.front(), all, seen);
  return all;
}

ConfTree::Place ConfTree::find(std::string_view key) {
  Place place;
  for (auto* line : lines()) {
    const auto fields = fields_of(*line);
    if (const auto* field = is_record(fields) ? nullptr : field_named(fields, key))
      place = {line, *field};
  }
  return place;
}

bool ConfTree::has_partition(std::string_view name) {
  return std::ranges::any_of(lines(), [&](const std::string* line) {
    const auto fields = fields_of(*line);
    const auto* partition = field_named(fields, "PartitionName");
    const auto* nodes = field_named(fields, "Nodes");
    return partition != nullptr && partition->value == name &&
           (nodes == nullptr || !nodes->value.empty());
  });
}

bool is_record(const std::vector<FieldAt>& fields) {
  constexpr std::array<std::string_view, 5> kKeys{"nodename", "partitionname", "nodeset",
                                                  "downnodes", "frontendname"};
  return !fields.empty() && contains(kKeys, lower(fields.front().key));
}

const FieldAt* field_named(const std::vector<FieldAt>& fields, std::string_view key) {
  const auto found =
      std::ranges::find(fields, lower(key), [](const FieldAt& field) { return lower(field.key); });
  return found == fields.end() ? nullptr : &*found;
}

}  // namespace capacity
