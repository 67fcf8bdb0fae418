#include "providers/gce/operations.h"

#include "providers/gce/names.h"

namespace capacity::gce {

CloudResult<std::optional<std::vector<Json>>> OperationSearch::find(const std::string& zone,
                                                                    const std::string& key,
                                                                    const std::string& value,
                                                                    const std::string& fields) {
  if (api_.now() < resting_until_) return std::nullopt;
  auto found = api_.list(zone_path(zone, "operations"),
                         {{"filter", fmt::format(R"({}="{}")", key, value)},
                          {"fields", fmt::format("nextPageToken,items({})", fields)}});
  if (found) return std::optional(std::move(*found));
  // Without the right to search, we do as when Google has forgotten them.
  if (found.error().kind == CloudError::Kind::kPermanent) return std::optional(std::vector<Json>());
  if (found.error().kind != CloudError::Kind::kThrottled) return tl::unexpected(found.error());
  resting_until_ = api_.now() + 1min;  // the quota refills each minute
  return std::nullopt;
}

}  // namespace capacity::gce
