#pragma once

#include <cstdint>
#include <map>
#include <string>
#include <vector>

#include "capacity/ids.h"

namespace capacity::model {

// What a job takes of one node, or what a node has.
struct Share {
  std::int64_t gpus = 0;
  std::int64_t cpus = 0;
  std::int64_t memory_mb = 0;

  auto operator<=>(const Share&) const = default;
};

inline std::int64_t each_of(std::int64_t total, std::int64_t parts) {
  return (total + parts - 1) / parts;
}

// What a job asks of the site's own nodes.
struct SiteAsk {
  int nodes = 1;
  Share each;
  std::string gpu;  // It is empty for any type.
  Seconds limit{};

  auto operator<=>(const SiteAsk&) const = default;
};

// Some of the site's own nodes, all alike.
struct SiteNodes {
  int count = 0;
  Share each;       // With 0 CPUs or memory, those never run out.
  std::string gpu;  // If it is empty, they suit jobs that name any type.

  bool suit(const SiteAsk& ask) const;
};

// One partition of the site's own nodes, planned as Slurm's backfill does with its defaults. It
// knows time limits, and never run times.
class SitePartition {
 public:
  // The earliest start that the limits allow, and on which nodes. It has none if no nodes suit.
  struct Slot {
    Time start;
    std::vector<int> nodes;
  };

  void add(const SiteNodes& nodes);
  void take(JobId job, int node, const Share& share, Time until);
  void give_back(JobId job, int node);
  void give_back_all();

  // Each round of scheduling plans afresh, for the jobs in order of priority.
  void forget_plans();
  Slot find(const SiteAsk& ask, Time now) const;
  // Keeps later jobs out of a slot, unless that is too far off for Slurm to care.
  void plan(const SiteAsk& ask, const Slot& slot, Time now);

 private:
  struct Holding {
    Time until;
    JobId job;
    Share share;
  };
  struct Span {
    Time from;
    Time to;
  };
  struct SiteNode {
    Share size;
    std::string gpu;
    Share used;
    std::vector<Holding> holdings;  // These are in order of time, and so are the plans.
    std::vector<Span> plans;
  };
  // The times, from and to, at which a job could start on a node.
  struct Opening {
    Span starts;
    int node = 0;
  };

  static Time has_room_from(const SiteNode& node, const SiteAsk& ask, Time now);
  std::vector<Opening> openings(const SiteAsk& ask, Time now) const;

  std::vector<SiteNode> nodes_;
  // The slots that were too far off to plan. A long queue asks for the same few again and again.
  std::map<SiteAsk, Slot> far_off_;
};

}  // namespace capacity::model
