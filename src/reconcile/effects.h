#pragma once

#include <algorithm>
#include <map>
#include <set>
#include <string>

#include "reconcile/view.h"

namespace capacity::reconciling {

using To = SetNodeState::To;
using Change = UpdateJob::Change;

// Collects what the stages of a pass want done, or said, outside the ledger's tables.
class Effects {
 public:
  Effects(const View& view, Alerts& alerts) : now(view.now), slurm_(view.slurm), alerts_(alerts) {}

  const Time now;
  Plan plan;
  std::map<JobId, std::string> notes;               // What each job's AdminComment should say.
  std::map<std::string, Reservation> reservations;  // Those of ours that should exist, by name.
  std::set<JobId> relocating;  // These must not start until Slurm shows their new partitions.

  void act(SlurmAction action) { plan.actions.push_back(std::move(action)); }
  // Time alone will then change a decision about a job that has no other news.
  void wake_at(Time time) {
    if (time > now) plan.sweep_due = std::min(plan.sweep_due, time);
  }
  void log(const std::string& source, const Purpose& purpose, std::string text);
  // The same topic and subject are not raised again within `quiet`.
  void alert(const std::string& topic, const std::string& subject, std::string text,
             Seconds quiet = 1h);

  // Slurm lets the node's jobs finish, gives it no more, and then powers it down. If an idle node
  // that is up gets a job before Slurm hears of this, it stays in service. So a caller that wants
  // it gone even then must ask on every pass.
  void power_down_when_idle(const std::string& node);
  // The same for an exclusive job's node. It is not drained, so it can still be preempted.
  void close(const std::string& node);
  // Whether one of those two has been called for the node in this pass.
  bool is_leaving(const std::string& node) const { return leaving_.contains(node); }

 private:
  const Reading& slurm_;
  Alerts& alerts_;
  std::set<std::string> leaving_;
};

}  // namespace capacity::reconciling
