#include "sandbox/cluster/network.h"

#include <arpa/inet.h>
#include <sys/socket.h>
#include <sys/un.h>

namespace capacity::sandbox {
namespace {

constexpr int kFirstSlot = 16;
constexpr int kSlots = 224;

using SocketCall = int (*)(int, const sockaddr*, socklen_t);

bool tcp_call_works(SocketCall call, const std::string& address, int port) {
  const Descriptor probe(socket(AF_INET, SOCK_STREAM | SOCK_CLOEXEC, 0));
  const int yes = 1;
  setsockopt(probe.get(), SOL_SOCKET, SO_REUSEADDR, &yes, sizeof yes);
  const sockaddr_in target{
      AF_INET, htons(static_cast<std::uint16_t>(port)), {inet_addr(address.c_str())}};
  return call(probe.get(), reinterpret_cast<const sockaddr*>(&target), sizeof target) == 0;
}

Descriptor unix_call(SocketCall call, const std::string& path) {
  Descriptor result(socket(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0));
  sockaddr_un target{.sun_family = AF_UNIX};
  path.copy(target.sun_path, sizeof target.sun_path - 1);
  if (call(result.get(), reinterpret_cast<const sockaddr*>(&target), sizeof target) != 0) {
    return Descriptor();
  }
  return result;
}

bool ports_are_free(const Network& network) {
  for (int port = network.first_port(); port <= network.slurmd_port(); ++port) {
    if (!tcp_call_works(bind, "127.0.0.1", port)) return false;
  }
  return true;
}

}  // namespace

// An abstract socket's name has one holder among all users, and is free again when it exits.
// Starting from our pid keeps a dead sandbox's stray clients from meeting the next one.
Result<Network> claim_network() {
  for (int attempt = 0; attempt < kSlots; ++attempt) {
    const int slot = kFirstSlot + (getpid() + attempt) % kSlots;
    Network network{slot, listen_at('\0' + fmt::format("capacity-sandbox/{}", slot))};
    if (network.claim && ports_are_free(network)) return network;
  }
  return fail("no free ports are left on 127.0.0.1; take another sandbox down");
}

bool is_listening(const std::string& address, int port) {
  return tcp_call_works(connect, address, port);
}

Descriptor listen_at(const std::string& path) {
  auto result = unix_call(bind, path);
  return result && listen(result.get(), SOMAXCONN) == 0 ? std::move(result) : Descriptor();
}

Descriptor connect_to(const std::string& path) { return unix_call(connect, path); }

}  // namespace capacity::sandbox
