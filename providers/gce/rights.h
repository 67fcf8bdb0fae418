#pragma once

#include <vector>

#include "providers/gce/context.h"

namespace capacity::gce {

// Which of the source's permissions we hold, as far as Google can say. It changes nothing.
CloudResult<std::vector<Right>> ask_for_rights(const Context& context);

}  // namespace capacity::gce
