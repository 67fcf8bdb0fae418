#include "scapacity/teardown_rules.h"

#include "capacity/text.h"

namespace capacity {

// An order goes whole or not at all: without the ledger, a provider cannot be told to keep a part.
std::string reason_to_spare(const OrderView& order, const std::string& pool,
                            const std::optional<std::vector<BusyNode>>& busy) {
  for (const auto& machine : order.machines) {
    if (machine.state != CloudMachine::State::kUp) continue;
    if (!busy) return "Slurm cannot say whether a job runs there";
    for (const auto& node : *busy) {
      if (!node.pool.empty() && node.pool != pool) continue;
      if (contains(machine.addresses, node.address)) return "node " + node.name + " has a job";
      if (node.pool == pool && node.up && machine.addresses.empty()) {
        return fmt::format("its address is not known, and node {} has a job", node.name);
      }
    }
  }
  return "";
}

void ask_removal(OrderSpec& asked, const OrderView& seen, Time now) {
  if (asked.key.value.empty()) {
    asked = {.key = seen.key,
             .goal = OrderSpec::Goal::kGone,
             .zone = seen.zone,
             .count = static_cast<int>(seen.machines.size()),
             .lease = kLongestDuration,
             .created = now};
  }
  for (const auto& machine : seen.machines) {
    std::erase(asked.machines, machine.name);
    if (machine.state <= CloudMachine::State::kEnding) asked.machines.push_back(machine.name);
  }
  asked.unwanted = asked.machines;
}

}  // namespace capacity
