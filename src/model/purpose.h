#pragma once

#include <string>
#include <tuple>

#include "capacity/ids.h"

namespace capacity {

// What machines are wanted for.
struct Purpose {
  enum class Kind {
    kStray,    // Not known: the order was found in the cloud with our mark, and not in the ledger.
    kJob,      // An exclusive job.
    kNode,     // A node of a warm set.
    kWindow,   // A team's window.
    kStandby,  // The jobs that a pool expects.
    kBid,      // A job that is elsewhere, and would come to this pool.
  };
  Kind kind = Kind::kStray;
  JobId job;
  std::string name;  // The node's, window's or pool's.

  bool operator==(const Purpose&) const = default;
  bool operator<(const Purpose& other) const {
    return std::tie(kind, job.value, name) < std::tie(other.kind, other.job.value, other.name);
  }
};

inline Purpose job_purpose(JobId job) { return {Purpose::Kind::kJob, job}; }
inline Purpose node_purpose(const std::string& node) { return {Purpose::Kind::kNode, {}, node}; }
inline Purpose window_purpose(const std::string& name) {
  return {Purpose::Kind::kWindow, {}, name};
}
inline Purpose standby_purpose(const std::string& pool) {
  return {Purpose::Kind::kStandby, {}, pool};
}

inline Purpose bid_purpose(JobId job, const std::string& pool) {
  return {Purpose::Kind::kBid, job, pool};
}

// "job 42", "node a100-semi-1", "window weekly" or "standby a100". It is empty for a stray.
inline std::string describe(const Purpose& purpose) {
  switch (purpose.kind) {
    case Purpose::Kind::kBid:
    case Purpose::Kind::kJob: return "job " + std::to_string(purpose.job.value);
    case Purpose::Kind::kNode: return "node " + purpose.name;
    case Purpose::Kind::kWindow: return "window " + purpose.name;
    case Purpose::Kind::kStandby: return "standby " + purpose.name;
    case Purpose::Kind::kStray: break;
  }
  return "";
}

}  // namespace capacity
