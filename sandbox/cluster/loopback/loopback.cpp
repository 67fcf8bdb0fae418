// Preloaded into the sandbox's Slurm programs. Slurm can listen only on every interface or on the
// host name's address, and looks up the names of nodes that exist nowhere. This keeps both on
// loopback. Other programs, such as a job that inherits it, are left alone.
#include <arpa/inet.h>
#include <dlfcn.h>
#include <netdb.h>
#include <unistd.h>
#include <array>
#include <cerrno>
#include <cstdlib>
#include <cstring>
#include <string_view>

namespace {

bool in_slurm() {
  const std::string_view name = program_invocation_short_name;
  return name.starts_with("slurm") || name == "srun" || name == "salloc" || name == "sattach";
}

bool names_this_host(std::string_view name) {
  std::array<char, 256> buffer{};
  gethostname(buffer.data(), buffer.size() - 1);
  const std::string_view host = buffer.data();
  return name == "localhost" || name == host || name == host.substr(0, host.find('.'));
}

template <class Function>
Function* original(Function* /*ours*/, const char* name) {
  return reinterpret_cast<Function*>(dlsym(RTLD_NEXT, name));
}

}  // namespace

extern "C" int bind(int socket, const sockaddr* address, socklen_t size) noexcept {
  sockaddr_in local{};
  if (address != nullptr && address->sa_family == AF_INET && size >= sizeof local && in_slurm()) {
    std::memcpy(&local, address, sizeof local);
    const char* machine = std::getenv("CAPACITY_SANDBOX_ADDRESS");
    local.sin_addr.s_addr = inet_addr(machine != nullptr ? machine : "127.0.0.1");
    address = reinterpret_cast<const sockaddr*>(&local);
  }
  return original(bind, "bind")(socket, address, size);
}

// From 23.11 slurmctld calls a cloud node at the address that it registered from.
extern "C" int connect(int socket, const sockaddr* address, socklen_t size) {
  if (address != nullptr && address->sa_family == AF_INET && in_slurm()) {
    const int late = 1;  // a port that is chosen now could not be shared between peers
    setsockopt(socket, IPPROTO_IP, IP_BIND_ADDRESS_NO_PORT, &late, sizeof late);
    const sockaddr_in own{.sin_family = AF_INET};
    // It fails only on a socket that is bound already.
    static_cast<void>(bind(socket, reinterpret_cast<const sockaddr*>(&own), sizeof own));
  }
  return original(connect, "connect")(socket, address, size);
}

extern "C" int getaddrinfo(const char* name, const char* service, const addrinfo* hints,
                           addrinfo** found) {
  addrinfo numeric = hints != nullptr ? *hints : addrinfo{};
  if (name != nullptr && in_slurm()) {
    if (names_this_host(name)) name = "127.0.0.1";
    // AI_ADDRCONFIG would find nothing on a host whose only interface is loopback.
    numeric.ai_flags = (numeric.ai_flags | AI_NUMERICHOST) & ~AI_ADDRCONFIG;
    hints = &numeric;
  }
  return original(getaddrinfo, "getaddrinfo")(name, service, hints, found);
}
