#include "slurm_conf/disown.h"

#include <array>

#include "capacity/pool.h"
#include "capacity/text.h"
#include "slurm_conf/live.h"

namespace capacity {
namespace {

ConfLine as_conf_line(const std::vector<FieldAt>& fields) {
  ConfLine line;
  for (const auto& field : fields) line.fields.push_back({field.key, field.value});
  return line;
}

// The partition of ours that these nodes are named for, whether or not its pool is still in the
// config.
std::string partition_behind(std::string_view nodes) {
  const auto range = nodes.find('[');
  if (std::min(nodes.find(','), nodes.size()) < std::min(range, nodes.size())) return "";
  const auto stem = nodes.substr(0, nodes.rfind('-', range));
  const bool ours =
      std::ranges::any_of(std::array{Mode::kExclusive, Mode::kSemiStatic, Mode::kUserExclusive},
                          [&](Mode mode) { return stem.ends_with(partition_name({}, mode)); });
  return ours ? std::string(stem) : "";
}

bool is_our_record(const std::vector<FieldAt>& fields, const Config& config) {
  const auto key = lower(fields.front().key);
  const auto& name = fields.front().value;
  const auto value = [&](std::string_view wanted) {
    const auto* field = field_named(fields, wanted);
    return field == nullptr ? "" : field->value;
  };
  if (key == "nodename") return !partition_behind(name).empty() && lower(value("State")) == "cloud";
  if (key != "partitionname") return false;
  const auto* pool = find_pool(config, name);
  return pool != nullptr ? !pool->nodes.empty() : partition_behind(value("Nodes")) == name;
}

template <class Predicate>
std::string without_items(std::string_view list, char separator, Predicate is_ours) {
  std::vector<std::string> kept;
  for (const auto item : split(list, separator)) {
    if (!is_ours(item)) kept.emplace_back(item);
  }
  return join(kept, std::string(1, separator));
}

// Only what Slurm could not start or run jobs with, once our packages are gone.
std::string sites_part_of(const FieldAt& field, const Config& config) {
  const auto key = lower(field.key);
  if (key == "jobsubmitplugins") {
    return without_items(field.value, ',', [](std::string_view item) {
      return item == "capacity" || item == "job_submit/capacity";
    });
  }
  if (key == "plugindir") {
    return without_items(field.value, ':',
                         [](std::string_view item) { return item.ends_with("/slurm-capacity"); });
  }
  for (const auto& hook : kHooks) {
    if (key == lower(hook.key) && std::filesystem::path(field.value).filename() == hook.program)
      return config.slurm.*hook.previous;
  }
  return field.value;
}

void disown_line(std::string& line, const Config& config, Disowned& found) {
  const auto fields = fields_of(line);
  if (is_record(fields)) {
    if (!is_our_record(fields, config)) return;
    found.records[line_subject(as_conf_line(fields))] = as_conf_line(fields);
    return line.clear();
  }
  // From the last, so that the others stay where they were found.
  for (auto field = fields.rbegin(); field != fields.rend(); ++field) {
    if (const auto value = sites_part_of(*field, config); value != field->value)
      line = with_value(line, *field, value);
  }
}

// A file that `scapacity slurm-conf` printed has the site's own values too, so they are moved back.
void dissolve_own_file(ConfTree& tree, Disowned& found) {
  const auto path = tree.locate(kOwnFile);
  const auto own = std::ranges::find(tree.files(), path, &ConfTree::File::path);
  if (own == tree.files().end()) return;
  const bool generated = own->before.value_or("").starts_with(kOwnFileHeader);
  Lines moved;
  for (const auto& line : std::exchange(own->lines, {})) {
    const auto fields = fields_of(line);
    if (generated && is_record(fields))
      found.records[line_subject(as_conf_line(fields))] = as_conf_line(fields);
    if (!generated && (!fields.empty() || !included_by(line).empty()))
      moved.push_back(line.ends_with('\n') ? line : line + '\n');
  }
  for (auto& file : tree.files()) {
    Lines lines;
    for (const auto& line : file.lines) {
      const auto name = included_by(line);
      if (name.empty() || tree.locate(name) != path) {
        lines.push_back(line);
      } else {
        std::ranges::move(std::exchange(moved, {}), std::back_inserter(lines));
      }
    }
    file.lines = std::move(lines);
  }
}

}  // namespace

std::string line_subject(const ConfLine& line) {
  const auto& [key, name] = line.fields.front();
  return lower(key) + '=' + (lower(key) == "nodename" ? partition_behind(name) : name);
}

Disowned disown_slurm_conf(ConfTree& tree, const Config& config) {
  Disowned found;
  for (auto& file : tree.files()) {
    auto unmarked = take_back_edits(file.lines);
    found.edited_keys.merge(unmarked.keys);
    if (&file == &tree.files().front()) found.include = unmarked.place;
  }
  dissolve_own_file(tree, found);
  for (auto* line : tree.lines()) disown_line(*line, config, found);
  return found;
}

BlockPlace disown_gres_conf(Lines& lines, std::map<std::string, std::string>& devices) {
  const auto unmarked = take_back_edits(lines);
  // A line with other fields, such as Cores, is the admin's own work and stays.
  const auto take = [&](const std::string& line) {
    const auto fields = fields_of(line);
    const auto* file = field_named(fields, "File");
    const auto partition = is_record(fields) ? partition_behind(fields.front().value) : "";
    if (partition.empty() || file == nullptr) return false;
    const bool plain = fields.size() == 4 && field_named(fields, "Type") != nullptr;
    if (plain) devices[partition] = file->value;
    return plain;
  };
  for (const auto& line : unmarked.block) take(line);
  std::erase_if(lines, take);
  return unmarked.place;
}

BlockPlace disown_plugstack_conf(Lines& lines) {
  const auto place = take_back_edits(lines).place;
  std::erase_if(lines, [](const std::string& line) {
    return line.find("/spank_capacity.so") < line.find('#');
  });
  return place;
}

}  // namespace capacity
