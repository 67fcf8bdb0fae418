#pragma once

#include "conformance/driver.h"

namespace capacity::conformance {

// The trials that cost nothing. An error says why nothing may be ordered.
Result<> preflight(const Source& source, const Host& host, Driver& driver, Report& report);
// The first list of what runs on this source have in the cloud.
Result<> first_look(const Host& host, Driver& driver);

}  // namespace capacity::conformance
