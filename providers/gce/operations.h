#pragma once

#include <optional>
#include <string>
#include <vector>

#include "providers/gce/api.h"

namespace capacity::gce {

// Searches a zone's operations. Such lists have a small quota of their own that cannot be raised,
// and running out of it must not stop the rest of a round.
class OperationSearch {
 public:
  explicit OperationSearch(Api& api) : api_(api) {}

  // These `fields` of those whose `key` is `value`. None if it must be asked again later.
  CloudResult<std::optional<std::vector<Json>>> find(const std::string& zone,
                                                     const std::string& key,
                                                     const std::string& value,
                                                     const std::string& fields);

 private:
  Api& api_;
  Time resting_until_;
};

}  // namespace capacity::gce
