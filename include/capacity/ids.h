#pragma once

#include <compare>
#include <cstdint>
#include <string>

#include "capacity/time.h"

namespace capacity {

// A value that cannot be passed where another kind of id is meant.
template <class Kind, class Value>
struct Id {
  Value value{};

  friend bool operator==(const Id&, const Id&) = default;
  friend bool operator<(const Id& a, const Id& b) { return a.value < b.value; }
};

using JobId = Id<struct JobIdKind, std::uint32_t>;  // Slurm's raw id
using Uid = Id<struct UidKind, std::uint32_t>;
// Unique to one order for ever: at most 20 of [a-z0-9]. Every name and idempotency key that the
// order needs in a cloud derives from it.
using OrderKey = Id<struct OrderKeyKind, std::string>;

// One attempt of a job. A ledger serves one cluster, so the cluster is implied.
struct RunKey {
  JobId job;
  Time submit;

  friend bool operator==(const RunKey&, const RunKey&) = default;
  friend bool operator<(const RunKey& a, const RunKey& b) {
    return a.job == b.job ? a.submit < b.submit : a.job < b.job;
  }
};

}  // namespace capacity
