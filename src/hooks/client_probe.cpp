#include "hooks/client_probe.h"

#include <netdb.h>
#include <netinet/in.h>
#include <netinet/tcp.h>
#include <poll.h>
#include <sys/socket.h>
#include <memory>
#include <string>

#include "capacity/text.h"
#include "system/descriptor.h"

namespace capacity::hooks {
namespace {

constexpr int kPatienceMillis = 1000;

// The errno of an attempt to connect. As in a load balancer's health check, the handshake's last
// packet is a reset, so the client never accepts a connection and prints no error about it.
int knock(const addrinfo& address) {
  const Descriptor line(socket(address.ai_family, SOCK_STREAM | SOCK_NONBLOCK | SOCK_CLOEXEC, 0));
  const int off = 0;
  const linger reset{.l_onoff = 1, .l_linger = 0};
  setsockopt(line.get(), IPPROTO_TCP, TCP_QUICKACK, &off, sizeof off);
  setsockopt(line.get(), SOL_SOCKET, SO_LINGER, &reset, sizeof reset);
  if (connect(line.get(), address.ai_addr, address.ai_addrlen) == 0) return 0;
  if (errno != EINPROGRESS) return errno;
  pollfd answer{.fd = line.get(), .events = POLLOUT};
  int error = ETIMEDOUT;
  socklen_t size = sizeof error;
  if (poll(&answer, 1, kPatienceMillis) == 1)
    getsockopt(line.get(), SOL_SOCKET, SO_ERROR, &error, &size);
  return error;
}

}  // namespace

std::optional<bool> client_listens(std::string_view host_and_port) {
  const auto words = split(host_and_port, ' ');
  const addrinfo wanted{.ai_flags = AI_NUMERICSERV, .ai_socktype = SOCK_STREAM};
  addrinfo* found = nullptr;
  if (words.size() != 2 || getaddrinfo(std::string(words[0]).c_str(), std::string(words[1]).c_str(),
                                       &wanted, &found) != 0) {
    return std::nullopt;
  }
  const std::unique_ptr<addrinfo, decltype(&freeaddrinfo)> owner(found, freeaddrinfo);
  std::optional<bool> listens = false;
  for (const auto* address = found; address != nullptr; address = address->ai_next) {
    const int error = knock(*address);
    if (error == 0) return true;
    if (error != ECONNREFUSED && error != EADDRNOTAVAIL && error != EAFNOSUPPORT) listens.reset();
  }
  return listens;
}

}  // namespace capacity::hooks
