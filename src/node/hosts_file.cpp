#include "node/hosts_file.h"

#include <thread>

#include "api/client.h"
#include "capacity/text.h"
#include "node/journal.h"
#include "system/files.h"

namespace capacity::node {
namespace {

// Each line is marked, since other tools sort such a file and add to it anywhere.
constexpr std::string_view kOurLine = " # slurm-capacity";
constexpr std::string_view kHidden = "# slurm-capacity hides: ";
// Files that block advertising run to many megabytes.
constexpr std::size_t kLargestHostsFile = 64U << 20U;

bool is_one_word(std::string_view text) {
  return !text.empty() && std::ranges::all_of(text, [](char c) { return c > ' ' && c != '#'; });
}

// Debian gives a host's own name to loopback, where gloo would then listen for other machines.
bool ties_to_loopback(std::string_view line, const std::string& host) {
  const auto spaced = one_line(line.substr(0, line.find('#')), line.size());
  const auto words = split(spaced, ' ');
  return line.starts_with("127.") && contains(words, host) && !contains(words, "localhost");
}

}  // namespace

std::string with_hosts(std::string_view text, const api::Hosts& hosts, const OwnNames& own) {
  // torchrun finds out that it is the first node by looking up the host's own name.
  const bool aliased = hosts.contains(own.node) && is_one_word(own.host) && own.host != "localhost";
  std::string result;
  for (const auto& [node, address] : hosts) {
    if (!is_one_word(node) || !is_one_word(address)) continue;
    result += fmt::format("{} {}{}{}\n", address, node,
                          aliased && node == own.node ? ' ' + own.host : "", kOurLine);
  }
  while (!text.empty()) {
    auto line = text.substr(0, std::min(text.find('\n'), text.size() - 1) + 1);
    text.remove_prefix(line.size());
    if (trim(line).ends_with(kOurLine)) continue;
    if (line.starts_with(kHidden)) line.remove_prefix(kHidden.size());
    if (aliased && ties_to_loopback(line, own.host)) result += kHidden;
    result += line;
  }
  return result;
}

Result<> write_hosts(const std::filesystem::path& file, const api::Hosts& hosts,
                     const OwnNames& own) {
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
