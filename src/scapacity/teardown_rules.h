#pragma once

#include <optional>
#include <string>
#include <vector>

#include "capacity/order.h"

// What `scapacity teardown` may remove.
namespace capacity {

// A Slurm node that has a job.
struct BusyNode {
  std::string name;
  std::string pool;  // empty for the site's own, and for one whose mode has left the config
  std::string address;
  bool up = false;  // else the job only waits for it
};

// Why an order that was found in `pool` must stay; empty if it may go. `busy` is none if Slurm
// could not be read.
std::string reason_to_spare(const OrderView& order, const std::string& pool,
                            const std::optional<std::vector<BusyNode>>& busy);

// Asks for the removal of an order that is known only from the cloud. `asked` is empty at first.
void ask_removal(OrderSpec& asked, const OrderView& seen, Time now);

}  // namespace capacity
