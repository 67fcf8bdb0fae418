#pragma once

#include "reconcile/reconcile.h"

// For tests that make a single pass, with no broker around it.
namespace capacity {

inline Plan pass_over(const Config& config, State& state, const Cluster& cluster, Inputs inputs) {
  Reading reading;
  Cluster nothing;
  reading.apply(catch_up(nothing, cluster), inputs.touched);
  inputs.slurm = &reading;
  auto plan = reconcile(config, state, inputs);
  state.settle();
  return plan;
}

template <class Action>
std::vector<Action> actions_of(const Plan& plan) {
  std::vector<Action> some;
  for (const auto& action : plan.actions) {
    if (const auto* one = std::get_if<Action>(&action)) some.push_back(*one);
  }
  return some;
}

inline std::vector<std::string> nodes_set(const Plan& plan, SetNodeState::To to) {
  std::vector<std::string> nodes;
  for (const auto& action : actions_of<SetNodeState>(plan)) {
    if (action.to == to) nodes.push_back(action.node);
  }
  return nodes;
}

inline std::vector<std::uint32_t> jobs_given(const Plan& plan, UpdateJob::Change change) {
  std::vector<std::uint32_t> ids;
  for (const auto& action : actions_of<UpdateJob>(plan)) {
    if (action.change == change) ids.push_back(action.job.value);
  }
  return ids;
}

}  // namespace capacity
