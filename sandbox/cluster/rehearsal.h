#pragma once

#include <map>
#include <memory>
#include <string>

#include "sandbox/clouds/stand_in.h"
#include "sandbox/cluster/setup.h"

// Turns a site's config into one that reaches only the sandbox.
namespace capacity::sandbox {

using StandIns = std::map<std::string, std::unique_ptr<standins::StandIn>>;  // by cloud name
using Connections = std::map<std::string, Settings>;                         // likewise

// One for each cloud, holding what the site would have made there.
StandIns start_stand_ins(const Setup& setup, const Config& site,
                         const standins::Hardware& hardware);
Connections connections_of(const StandIns& clouds);

// `text` with every endpoint, credential, port and path replaced. Throws if one would be left.
std::string rehearsal_config(const Setup& setup, const std::string& text, const Config& site,
                             const Connections& connections);

// The config as one machine sees it.
std::string machine_config(const Setup& setup, const std::string& address, bool slurmd_fails);

}  // namespace capacity::sandbox
