#pragma once

#include <map>
#include <optional>
#include <string>
#include <vector>

#include "providers/terraform/workspace.h"

namespace capacity::terraform {

// An order's `progress`.
struct Notes {
  int version = 1;
  std::vector<std::string> machines;
  std::string run;   // the one that is being followed
  bool ran = false;  // one that was to make its machines has ended
  bool granted = false;
  Names unbuilt;                    // in the state, though their servers never ran
  std::optional<Time> watch_until;  // what a run made may yet appear among the resources
  Time remove_after;                // before which no other run is started to remove machines
};

// One look at the workspace, for one source.
struct Survey {
  Time now;
  Contents contents;
  std::map<std::string, Run> runs;
  std::map<std::string, std::string> addresses;
  Names vanished;  // asked for, once seen, and for some time not among the resources

  bool exists(const std::string& name) const { return contents.instances.contains(name); }
  bool is_named(const std::string& name) const;
};

struct Standing {
  Standing(OrderSpec spec, std::string_view source, const std::vector<std::string>& listed);

  bool wanted() const { return order.goal == OrderSpec::Goal::kUp; }
  bool awaits_run() const { return wanted() && !notes.granted && !notes.ran && notes.run.empty(); }
  bool is_unwanted(const std::string& name, const Survey& survey) const;
  bool all_exist(const Survey& survey) const;
  // What only a person can clear away, before anything is made or removed for it.
  std::optional<std::string> obstacle(const Survey& survey) const;
  OrderView view(const Survey& survey) const;
  Step step(std::string change = {}, std::optional<CloudError> error = {}) const;

  OrderSpec order;
  Notes notes;
};

}  // namespace capacity::terraform
