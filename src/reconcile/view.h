#pragma once

#include <algorithm>
#include <string>
#include <string_view>

#include "capacity/pool.h"
#include "model/amend.h"
#include "model/charges.h"
#include "reconcile/reconcile.h"

namespace capacity::reconciling {

// What every stage of a pass may read, and none can change.
struct View {
  const Config& config;
  const Inputs& in;
  const Reading& slurm;  // This is empty in a pass that does not see Slurm.
  const Pauses& paused;
  const Time now;
  const bool sees_slurm;

  // Null if there is no such window.
  const Window* window(const std::string& name) const {
    const auto found = std::ranges::find(in.windows, name, &Window::name);
    return found == in.windows.end() ? nullptr : &*found;
  }
  // The config keeps the pool and the source of every live order, so these two cannot fail.
  const Pool& pool_of(const Machine& machine) const {
    return *find_pool(config, machine.stint.pool);
  }
  const Source& source(const std::string& name) const { return *find_source(config, name); }
  // Whether the config has dropped or moved the machine's source, so that it gets no more jobs.
  bool is_draining(const Machine& machine) const {
    return find_source(pool_of(machine), machine.stint.source)->standing !=
           Source::Standing::kListed;
  }
  // For a run that would start now.
  Pricing pricing(const Job& job, const JobMemory& memory) const {
    return {config, memory, payer_of(job, slurm.cluster().setup), now};
  }
  // The name in Slurm of one of our reservations. With no arguments, how all those names begin.
  std::string reservation_name(std::string_view kind = "", std::string_view name = "") const {
    return fmt::format("capacity_{}_{}{}", config.install_id, kind, name);
  }
};

}  // namespace capacity::reconciling
