#pragma once

#include <string>
#include <vector>

namespace capacity {

std::string this_hosts_name();
// As numbers, in the resolver's order. None if the name does not resolve.
std::vector<std::string> addresses_of(const std::string& host);
// This host's IPv4 addresses, on interfaces that are up.
std::vector<std::string> own_addresses();
// For an address in numbers.
bool is_loopback(const std::string& address);

}  // namespace capacity
