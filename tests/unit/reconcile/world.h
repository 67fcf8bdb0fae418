#pragma once

#include <gtest/gtest.h>
#include <functional>
#include <random>

#include "capacity/reconcile.h"
#include "core/simulation/slurm_model.h"
#include "tests/unit/reconcile/cloud_model.h"

namespace capacity::model {

// One pool of 8-GPU machines, with the sources flex (which queues), plain (two zones) and spot.
Config example_config();
Submission exclusive_job(std::vector<std::string> sources = {"flex"}, int nodes = 1);
Submission small_job();

// The real pass between the two models, on a virtual clock. The promises are checked each second.
class World {
 public:
  explicit World(Config site = example_config(), unsigned seed = 1);

  Config config;
  SlurmModel slurm{config};
  CloudModel cloud;
  State state;
  Time now = from_epoch(1'800'000'000);
  std::mt19937 random;
  std::vector<Stint> stints;
  std::vector<Event> events;

  bool broker_up = true;
  bool slurm_readable = true;
  int cloud_errors = 0;  // percent of rounds that fail
  int crashes = 0;       // percent of seconds in which the broker dies after its cloud calls

  JobId submit(const Submission& submission) { return slurm.submit(submission, now); }
  const Job& job(JobId id) const { return slurm.cluster.jobs.at(id); }
  bool is(JobId id, Job::State wanted) const { return job(id).state == wanted; }
  Vm& vm_of(JobId id);
  bool alerted(const std::string& topic) const;

  void run_for(Seconds duration);
  [[nodiscard]] bool run_until(const std::function<bool()>& condition, Seconds limit = 2h);
  [[nodiscard]] bool reaches(JobId id, Job::State wanted, Seconds limit = 2h) {
    return run_until([&] { return is(id, wanted); }, limit);
  }
  // No order, machine or reservation is left, and every node is off and usable.
  bool is_clean() const;
  // Forgets all that a real ledger does not store.
  void restart_broker();
  void check_books() const;

 private:
  void tick();
  void pass();
  void run_machines();
  void check_promises();

  Inputs inputs_;
  int starts_ = 0;
};

}  // namespace capacity::model
