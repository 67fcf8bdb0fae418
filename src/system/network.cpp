#include "system/network.h"

#include <ifaddrs.h>
#include <net/if.h>
#include <netdb.h>
#include <unistd.h>
#include <array>

namespace capacity {
namespace {

std::string in_numbers(const sockaddr* address, socklen_t size) {
  std::array<char, NI_MAXHOST> text{};
  getnameinfo(address, size, text.data(), text.size(), nullptr, 0, NI_NUMERICHOST);
  return text.data();
}

}  // namespace

std::string this_hosts_name() {
  std::array<char, 256> name{};
  gethostname(name.data(), name.size() - 1);
  return name.data();
}

std::vector<std::string> addresses_of(const std::string& host) {
  const addrinfo hints{.ai_socktype = SOCK_STREAM};
  addrinfo* list = nullptr;
  std::vector<std::string> addresses;
  if (host.empty() || getaddrinfo(host.c_str(), nullptr, &hints, &list) != 0) return addresses;
  for (const auto* entry = list; entry != nullptr; entry = entry->ai_next) {
    addresses.push_back(in_numbers(entry->ai_addr, entry->ai_addrlen));
  }
  freeaddrinfo(list);
  return addresses;
}

std::vector<std::string> own_addresses() {
  ifaddrs* list = nullptr;
  std::vector<std::string> addresses;
  if (getifaddrs(&list) != 0) return addresses;
  for (const auto* entry = list; entry != nullptr; entry = entry->ifa_next) {
    if (entry->ifa_addr == nullptr || entry->ifa_addr->sa_family != AF_INET ||
        (entry->ifa_flags & IFF_UP) == 0)
      continue;
    addresses.push_back(in_numbers(entry->ifa_addr, sizeof(sockaddr_in)));
  }
  freeifaddrs(list);
  return addresses;
}

bool is_loopback(const std::string& address) {
  return address.starts_with("127.") || address == "::1";
}

}  // namespace capacity
