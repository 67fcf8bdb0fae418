#pragma once

#include <map>
#include <set>
#include <string>

#include "model/actions.h"
#include "model/state.h"

namespace capacity::model {

class World;

// How often each thing that the seeds are meant to reach has happened.
using Coverage = std::map<std::string, int>;

// What is promised to jobs with several pools and to those that burst, judged by the models.
class ChoiceCheck {
 public:
  explicit ChoiceCheck(World& world) : w_(world) {}

  void check_world();
  void check_action(const SlurmAction& action);
  void check_withdrawal(const State& state, const Order& order);
  // A job that could run somewhere else than in the dry pool, and has not ended. 0 if there is
  // none.
  JobId kept_waiting(const std::string& dry) const;
  Coverage check_end();

 private:
  void check_start(const Job& job);
  void check_offer(const Job& job);
  void check_requeue(const Job& job);

  World& w_;
  Time last_;
  std::map<JobId, Seconds> eligible_;  // How long each job has truly been so.
  std::set<RunKey> started_;
  std::set<JobId> came_back_;
  Coverage seen_;
};

}  // namespace capacity::model
