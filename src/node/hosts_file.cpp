#include "node/hosts_file.h"

#include <thread>

#include "api/client.h"
#include "capacity/text.h"
#include "common/files.h"
#include "node/journal.h"

namespace capacity::node {
namespace {

// Each line is marked, since other tools sort such a file and add to it anywhere.
constexpr std::string_view kOurLine = " # slurm-capacity";
// Files that block advertising run to many megabytes.
constexpr std::size_t kLargestHostsFile = 64U << 20U;

bool is_one_word(std::string_view text) {
  return !text.empty() && std::ranges::all_of(text, [](char c) { return c > ' ' && c != '#'; });
}

}  // namespace

std::string with_hosts(std::string_view text, const Hosts& hosts, const OwnNames& own) {
  std::string result;
  for (const auto& [node, address] : hosts) {
    if (!is_one_word(node) || !is_one_word(address)) continue;
    // torchrun finds out that it is the first node by looking up the host's own name.
    const bool alias = node == own.node && is_one_word(own.host) && own.host != "localhost";
    result += fmt::format("{} {}{}{}\n", address, node, alias ? ' ' + own.host : "", kOurLine);
  }
  while (!text.empty()) {
    const auto line = text.substr(0, std::min(text.find('\n'), text.size() - 1) + 1);
    if (!trim(line).ends_with(kOurLine)) result += line;
    text.remove_prefix(line.size());
  }
  return result;
}

Result<> write_hosts(const std::filesystem::path& file, const Hosts& hosts, const OwnNames& own) {
  std::error_code error;
  const auto before = std::filesystem::exists(file, error) ? read_file(file, kLargestHostsFile)
                                                           : Result<std::string>("");
  return before.and_then([&](const std::string& text) {
    const auto after = with_hosts(text, hosts, own);
    return after == text ? Result<>() : replace_file(file, after);
  });
}

Result<> follow_hosts(const Config& config) {
  Trouble trouble;
  for (api::GetHosts seen;;) {
    const auto reply = api::ask(config.broker, seen);
    if (!reply) {
      // Machines keep their nodes while the broker is away, so the names stay.
      trouble.report(reply.error().message);
      std::this_thread::sleep_for(1s);
      continue;
    }
    trouble.clear();
    if (auto written = write_hosts(config.node.hosts_file, reply->hosts); !written) return written;
    seen.id = reply->id;
  }
}

}  // namespace capacity::node
