#pragma once

#include <optional>
#include <string>

#include "sandbox/cluster/verbs.h"

// Two sandboxes on one cloud. The host runs the stand-ins; a guest's machines still boot in the
// guest, to which the host's stand-ins send for them.
namespace capacity::sandbox {

// The host's hardware, and that of any guest.
standins::Hardware with_guests(const standins::Hardware& own);
// Adds the guest's sources to the clouds of `setup.host`.
Connections join_host(const Setup& setup, const std::string& config_text);
// None for a verb that has nothing to do with sharing.
std::optional<std::string> perform_guest_verb(const Parts& parts, const Request& request);

}  // namespace capacity::sandbox
