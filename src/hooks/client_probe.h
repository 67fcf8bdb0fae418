#pragma once

#include <optional>
#include <string_view>

namespace capacity::hooks {

// Whether the srun or salloc at "HOST PORT" still listens for slurmctld's messages. None if that
// cannot be told: the text is empty, the name does not resolve, or the host does not answer.
std::optional<bool> client_listens(std::string_view host_and_port);

}  // namespace capacity::hooks
