#pragma once

#include <string>
#include <vector>

#include "sandbox/clouds/ec2/account.h"

// Network cards, the interfaces on them, and the addresses that those take from a subnet.
namespace capacity::standins::ec2 {

// The interfaces that a launch asks for, or else its template's. They have no addresses yet.
std::vector<Interface> interfaces_of(const Query& query, const Setup& setup,
                                     const std::string& type);
// How many instances with these interfaces the subnets have addresses for. Throws if that is fewer
// than `least`.
int require_addresses(const Account& account, const std::vector<Interface>& interfaces, int least);

std::string network_info_xml(const Account& account, const std::string& type);
std::string template_interfaces_xml(const Setup& setup);
std::string instance_interfaces_xml(const Instance& instance);

}  // namespace capacity::standins::ec2
