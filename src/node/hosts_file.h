#pragma once

#include <filesystem>
#include <string>
#include <string_view>

#include "api/messages.h"
#include "capacity/config.h"

// Keeps our lines in a hosts file, so that node names resolve for every program and container.
namespace capacity::node {

// On a cloud machine, the node that it serves and the name that it has for itself.
struct OwnNames {
  std::string node;
  std::string host;
};

// `text` with these hosts in place of our earlier lines. They come first, and so win over others.
std::string with_hosts(std::string_view text, const api::Hosts& hosts, const OwnNames& own = {});
// A file that is missing counts as empty, and one that is right already is not touched.
Result<> write_hosts(const std::filesystem::path& file, const api::Hosts& hosts,
                     const OwnNames& own = {});

// Keeps the file at every cloud node's address. It returns only if the file cannot be written.
Result<> follow_hosts(const Config& config);

}  // namespace capacity::node
