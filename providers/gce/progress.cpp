#include "providers/gce/progress.h"

#include "providers/shared/json_fields.h"

namespace capacity::gce {

NLOHMANN_JSON_SERIALIZE_ENUM(Stage, {{Stage::kNew, "new"},
                                     {Stage::kAnnounced, "announced"},
                                     {Stage::kTemplate, "template"},
                                     {Stage::kGroup, "group"},
                                     {Stage::kRequest, "request"},
                                     {Stage::kLaunch, "launch"},
                                     {Stage::kGranted, "granted"},
                                     {Stage::kRefused, "refused"},
                                     {Stage::kCancel, "cancel"},
                                     {Stage::kDelete, "delete"}})
CAPACITY_JSON(Progress, version, stage, operation, attempt, reservation, reservation_ends, dense,
              placement, waiting_since)

Progress parse_progress(const std::string& text) {
  const auto json = json_or_null(text);
  return json.is_object() ? json.get<Progress>() : Progress{};
}

std::string format_progress(const Progress& progress) { return dump_json(progress); }

}  // namespace capacity::gce
