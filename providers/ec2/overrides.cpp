#include "providers/ec2/overrides.h"

#include "capacity/text.h"
#include "providers/ec2/parameters.h"
#include "providers/shared/body_overrides.h"
#include "system/files.h"

namespace capacity::ec2 {
namespace {

std::string queue_of(const Source& source) { return source.settings.get("queue", source.pool); }

std::string resource_of(const Source& source) {
  return source.settings.get("compute_resource", source.name);
}

}  // namespace

Overrides::Overrides(const Source& source, const std::vector<Pool>& pools)
    : file_(source.settings.get("overrides_file")),
      queue_(queue_of(source)),
      resource_(resource_of(source)),
      known_{{queue_, {resource_}}} {
  for (const auto& pool : pools) {
    for (const auto& other : pool.sources) {
      if (other.settings.get("overrides_file") == file_) {
        known_[queue_of(other)].insert(resource_of(other));
      }
    }
  }
}

Result<> Overrides::check_entries(const Json& queues) const {
  const auto misshapen = [] {
    return fail("it must have the form {{QUEUE: {{COMPUTE RESOURCE: {{ARGUMENTS}}}}}}");
  };
  const auto unmatched = [&](const std::string& key) {
    std::vector<std::string> entries;
    for (const auto& [queue, resources] : known_) {
      for (const auto& resource : resources)
        entries.push_back(fmt::format("{}/{}", queue, resource));
    }
    return fail(
        "\"{}\" matches no source; those that use this file are {}. Rename it, or set a "
        "source's queue and compute_resource",
        one_line(key, 80), join(entries, ", "));
  };
  if (!queues.is_object()) return misshapen();
  for (const auto& [queue, resources] : queues.items()) {
    if (!resources.is_object()) return misshapen();
    if (!known_.contains(queue)) return unmatched(queue);
    for (const auto& [resource, arguments] : resources.items()) {
      if (!known_.at(queue).contains(resource))
        return unmatched(fmt::format("{}/{}", queue, resource));
      if (!arguments.is_object()) return misshapen();
    }
  }
  return {};
}

Result<Json> Overrides::read() const {
  if (file_.empty()) return Json::object();
  const auto text = read_file(file_);
  if (!text) return tl::unexpected(text.error());
  const auto queues = parse_overrides_file(*text);
  if (!queues) return fail("{}: {}", file_, queues.error());
  if (const auto sound = check_entries(*queues); !sound)
    return fail("{}: {}", file_, sound.error());
  auto arguments = queues->value(queue_, Json::object()).value(resource_, Json::object());
  if (const auto encoded = run_instances_parameters(arguments); !encoded) {
    return fail("{}: {}: {}", file_, entry(), encoded.error());
  }
  return arguments;
}

}  // namespace capacity::ec2
