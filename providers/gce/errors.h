#pragma once

#include <optional>

#include "providers/shared/http.h"
#include "providers/shared/json_fields.h"

namespace capacity::gce {

// For a call that was refused at once.
CloudError error_of(const HttpResponse& response);
// For the `error` member of an operation or a resize request. None if it holds no error, or only
// says that what we asked for already exists.
std::optional<CloudError> error_in(const Json& error);
// Whether it says only that a bulkInsert made too few machines, and not why.
bool lacks_cause(const Json& error);

}  // namespace capacity::gce
