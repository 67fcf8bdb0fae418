#pragma once

#include <map>
#include <optional>
#include <string>

#include "providers/azure/fleet.h"

namespace capacity::azure {

// The last thing that we asked of one VM.
struct Asked {
  enum class What {
    kClaimed,  // it may have been asked to come up
    kUp,
    kDown,
  };
  What what = What::kClaimed;
  Time at;
};

// An order's `progress`.
struct Notes {
  int version = 1;
  std::map<std::string, Asked> machines;
  bool granted = false;
  std::optional<Time> watch_until;  // a call whose reply was lost may yet bring one up
};

std::optional<Notes> read_notes(const std::string& progress);
std::string write_notes(const Notes& notes);

using Vms = std::map<std::string, Vm>;

// What follows from an order's notes and the VMs' states. `vms` has an entry for each machine.
OrderView view_of(const OrderSpec& order, const Notes& notes, const Vms& vms, const Fleet& fleet,
                  Time now);
// Whether it is to be released: by the broker's wish, or because it has stopped or was evicted.
bool is_unwanted(const OrderSpec& order, const Notes& notes, const std::string& name, const Vm& vm,
                 const Fleet& fleet, Time now);
bool is_leaving(const Vm& vm);

}  // namespace capacity::azure
