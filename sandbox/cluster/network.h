#pragma once

#include <string>

#include "capacity/result.h"
#include "system/descriptor.h"

namespace capacity::sandbox {

// One sandbox's ports on 127.0.0.1 and its addresses 127.SLOT.x.y, held until it is destroyed.
struct Network {
  int slot = 0;
  Descriptor claim;

  int first_port() const { return 21000 + 4 * slot; }  // below the kernel's ephemeral ports
  int slurmctld_port() const { return first_port(); }
  int slurmdbd_port() const { return first_port() + 1; }
  int broker_port() const { return first_port() + 2; }
  int slurmd_port() const { return first_port() + 3; }  // on each machine's own address
  std::string site_address(int number) const {
    return fmt::format("127.{}.0.{}", slot, number + 1);
  }
  std::string machine_address(int number) const {
    return fmt::format("127.{}.{}.{}", slot, number / 250 % 250 + 1, number % 250 + 1);
  }
};

Result<Network> claim_network();
bool is_listening(const std::string& address, int port);

// A unix socket. A name that starts with a zero byte is abstract. On failure, errno says why.
Descriptor listen_at(const std::string& path);
Descriptor connect_to(const std::string& path);

}  // namespace capacity::sandbox
