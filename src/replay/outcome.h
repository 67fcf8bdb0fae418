#pragma once

#include <map>
#include <random>

#include "model/books.h"
#include "replay/spot_trace.h"
#include "replay/workload.h"

// The world that every policy is given, and what it made of it.
namespace capacity::model {

struct Assumptions {
  Seconds boot = 3min;  // from a machine's first charge until it can run a job
  std::map<std::string, Seconds> queue_delays;  // mean, by source; "" for all others
  std::uint64_t seed = 1;
  SpotTrace spot;  // with no zones, Spot never runs out
};

// Draws each order's time in the cloud's queue from an exponential distribution.
class QueueDelays {
 public:
  QueueDelays(const Assumptions& assumed, std::uint64_t stream);
  Seconds next(const std::string& source);

 private:
  const Assumptions& assumed_;
  std::mt19937_64 random_;
};

// What was bought from one source.
struct Bought {
  Money cost;
  std::int64_t gpu_seconds = 0;
  std::int64_t preemptions = 0;  // of machines
};

// A stretch for which one machine was paid for as it went.
struct Rental {
  Time from;
  Time to;
  Money price;
};

struct LateJob {
  std::string label;
  std::optional<Seconds> by;  // none if it never finished
};

struct Outcome {
  Money cost;
  std::int64_t paid_gpu_seconds = 0;
  std::int64_t used_gpu_seconds = 0;        // requested and run, in the cloud
  std::map<Use, std::int64_t> paid_by_use;  // only the broker keeps such books
  std::vector<Seconds> waits;               // from submission to start, of each job that ran
  // The baselines have none of the rest.
  std::map<std::string, Bought> by_source;
  std::int64_t with_deadline = 0;
  std::vector<LateJob> late;
  std::int64_t resumable = 0;
  std::int64_t slices = 0;
  std::int64_t lost_gpu_seconds = 0;  // of work that was not saved
  std::int64_t site_jobs = 0;         // that ran on the site's own nodes
  std::int64_t site_gpu_seconds = 0;
  std::map<std::string, std::vector<Rental>> rentals;  // by pool

  void pay(const Pool& pool, Money price, Seconds time);
  void run(const PastJob& job, Time start);
  void add(const Outcome& other);

  std::int64_t wasted_gpu_seconds() const { return paid_gpu_seconds - used_gpu_seconds; }
  double waste_percent() const;  // of the GPU time used
  double mean_wait() const;      // in seconds
  // The wait that this share of the jobs did not exceed.
  Seconds wait_at(double share) const;
};

}  // namespace capacity::model
