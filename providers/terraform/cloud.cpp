#include <algorithm>

#include "capacity/text.h"
#include "providers/shared/listed.h"
#include "providers/terraform/access.h"
#include "providers/terraform/standing.h"

namespace capacity {
namespace terraform {
namespace {

// The list of resources is brought up to date some time after a run.
constexpr Seconds kLongestLag = 1min;

// kPermanent would give up the whole order, whose other machines may be running a job.
CloudError removal_error(CloudError error) {
  using Kind = CloudError::Kind;
  if (error.kind != Kind::kThrottled && error.kind != Kind::kUnknown) error.kind = Kind::kAuth;
  return error;
}

// A failed run may have made some orders' machines all the same. Only its log tells which.
std::optional<CloudError> failure_for(const std::vector<std::string>& machines, const Run& run) {
  std::optional<CloudError> failure;
  for (const auto& name : machines) {
    if (const auto own = run.log.errors.find(name); own != run.log.errors.end()) return own->second;
    if (!run.log.made.contains(name)) failure = run.failure;
  }
  return failure;
}

std::optional<Step> follow_run(Standing& standing, const Survey& survey) {
  auto& notes = standing.notes;
  const auto& run = survey.runs.at(notes.run);
  if (!run.ended) return std::nullopt;
  notes.run.clear();
  if (notes.ran || notes.granted) {
    notes.remove_after = survey.now + kLongestLag;
    return standing.step({},
                         run.failure ? std::optional(removal_error(*run.failure)) : std::nullopt);
  }
  notes.ran = true;
  notes.watch_until = survey.now + kLongestLag;
  for (const auto& name : notes.machines) {
    if (run.log.unbuilt.contains(name)) notes.unbuilt.insert(name);
  }
  return standing.step({}, standing.wanted() ? failure_for(notes.machines, run) : std::nullopt);
}

// Brings the notes up to what was seen.
std::optional<Step> catch_up(Standing& standing, const Survey& survey) {
  auto& notes = standing.notes;
  if (!notes.run.empty()) return follow_run(standing, survey);
  if (!notes.granted && standing.view(survey).phase == OrderView::Phase::kGranted) {
    notes.granted = true;
    notes.watch_until.reset();
    return standing.step();
  }
  if (!standing.wanted() && notes.watch_until && standing.all_exist(survey)) {
    notes.watch_until.reset();
    return standing.step();
  }
  const auto dropped = std::erase_if(notes.machines, [&](const std::string& name) {
    return notes.granted && standing.wanted() && !survey.exists(name) && !survey.is_named(name) &&
           !contains(standing.order.machines, name);
  });
  return dropped > 0 ? std::optional(standing.step()) : std::nullopt;
}

// An instance that cannot be removed goes on costing money, which the admin must hear of.
std::optional<Step> report_held_up_removal(const Standing& standing, const Survey& survey) {
  const auto obstacle = standing.obstacle(survey);
  if (!obstacle) return std::nullopt;
  for (const auto& name : standing.notes.machines) {
    if (!survey.exists(name) || !standing.is_unwanted(name, survey)) continue;
    return standing.step({}, CloudError{CloudError::Kind::kUnknown,
                                        fmt::format("{} cannot be removed: {}", name, *obstacle)});
  }
  return std::nullopt;
}

// Adds what the order needs to the next change, and tells what that is.
std::string add_to_change(const Standing& standing, const Survey& survey, Change& change) {
  std::vector<std::string> parts;
  for (const auto& name : standing.notes.machines) {
    if (!standing.is_unwanted(name, survey)) {
      if (!standing.awaits_run() && survey.is_named(name)) continue;
      change.add.insert(name);
      change.run = change.run || standing.awaits_run();
      parts.push_back("add " + name);
    } else if (survey.is_named(name) ||
               (survey.exists(name) && survey.now >= standing.notes.remove_after)) {
      change.remove.insert(name);
      change.run = change.run || survey.exists(name);
      parts.push_back("remove " + name);
    }
  }
  return join(parts, ", ");
}

// As Magic Castle's autoscaler does: its provisioner depends on the instances that the variable
// names, so targeting it makes those and leaves the rest of the workspace alone.
std::vector<std::string> targets_of(const Change& change, const Contents& contents) {
  auto targets = contents.provisioners;
  if (targets.empty()) return {};
  for (const auto& [name, address] : contents.instances) {
    if (change.remove.contains(name)) targets.push_back(address);
  }
  return targets;
}

Step record_change(Standing& standing, const std::string& what, const Changed& changed, Time now) {
  auto& notes = standing.notes;
  const bool adding = standing.awaits_run();
  if (!standing.wanted() && !notes.ran && !notes.granted) {
    // A run for it may have been started by a call whose reply was lost.
    notes.ran = true;
    notes.watch_until = now + kLongestLag;
  }
  notes.run = changed.run;
  auto error = changed.error;
  if (error && !adding) error = removal_error(*error);
  if (!changed.run.empty())
    return standing.step(fmt::format("started {} to {}", changed.run, what));
  return standing.step(changed.variable ? "set the variable to " + what : "", error);
}

class SourceProvider final : public Provider {
 public:
  SourceProvider(Workspace& workspace, const CloudContext& context, const Source& source)
      : workspace_(workspace),
        context_(context),
        source_(source.name),
        listed_(source.settings.get<std::vector<std::string>>("instances")) {}

  CloudResult<Observation> observe(const std::vector<OrderSpec>& orders) override {
    auto standings = standings_of(orders);
    if (const auto read = survey(standings); !read) return tl::unexpected(read.error());
    for (const auto& name : unclaimed(standings)) {
      if (!survey_.exists(name) && !survey_.is_named(name)) continue;
      standings.emplace_back(OrderSpec{listed_stray_key(source_, name), OrderSpec::Goal::kGone},
                             source_, listed_);
    }
    Observation seen;
    for (const auto& standing : standings) seen.orders.push_back(standing.view(survey_));
    return seen;
  }

  std::vector<Step> advance(const std::vector<OrderSpec>& orders,
                            const Observation& /*seen*/) override {
    auto standings = standings_of(orders);
    auto free = unclaimed(standings);
    std::erase_if(free, [&](auto& name) { return survey_.exists(name) || survey_.is_named(name); });
    std::vector<Step> steps;
    for (auto& standing : standings) {
      if (standing.awaits_run() && standing.notes.machines.empty()) {
        const auto claimed = claim_listed(free, standing.order.count);
        if (claimed) standing.notes.machines = *claimed;
        steps.push_back(claimed ? standing.step() : standing.step({}, claimed.error()));
      } else if (auto step = catch_up(standing, survey_)) {
        steps.push_back(std::move(*step));
      } else if (auto report = report_held_up_removal(standing, survey_)) {
        steps.push_back(std::move(*report));
      }
    }
    // A run waits until every claim is committed, and so takes in all that arrived together.
    const bool following =
        std::ranges::any_of(standings, [](auto& s) { return !s.notes.run.empty(); });
    return steps.empty() && !following && !survey_.contents.locked ? change(standings) : steps;
  }

  std::vector<Finding> check() override { return check_workspace(workspace_, context_, listed_); }

  CloudResult<std::vector<Right>> rights() override { return workspace_rights(workspace_); }

 private:
  std::vector<Standing> standings_of(const std::vector<OrderSpec>& orders) const {
    std::vector<Standing> standings;
    standings.reserve(orders.size());
    for (const auto& order : orders) standings.emplace_back(order, source_, listed_);
    return standings;
  }

  std::vector<std::string> unclaimed(const std::vector<Standing>& standings) const {
    auto names = listed_;
    for (const auto& standing : standings) {
      for (const auto& name : standing.notes.machines) std::erase(names, name);
    }
    return names;
  }

  // Runs are read first, so that the resources are no older than a run that is seen to have ended.
  CloudResult<> survey(const std::vector<Standing>& standings) {
    Survey next{context_.now()};
    for (const auto& standing : standings) {
      const auto& id = standing.notes.run;
      if (id.empty() || next.runs.contains(id)) continue;
      auto run = workspace_.read_run(id);
      if (!run) return tl::unexpected(run.error());
      next.runs[id] = std::move(*run);
    }
    auto contents = workspace_.read(next.runs);
    if (!contents) return tl::unexpected(contents.error());
    next.contents = std::move(*contents);
    Names existing(listed_.begin(), listed_.end());
    std::erase_if(existing, [&](const std::string& name) { return !next.exists(name); });
    auto addresses = workspace_.addresses(existing);
    if (!addresses) return tl::unexpected(addresses.error());
    next.addresses = std::move(*addresses);
    find_vanished(standings, next);
    survey_ = std::move(next);
    return {};
  }

  void find_vanished(const std::vector<Standing>& standings, Survey& next) {
    std::map<std::string, Time> missing;
    for (const auto& standing : standings) {
      for (const auto& name : standing.order.machines) {
        if (next.exists(name)) continue;
        missing[name] = missing_since_.try_emplace(name, next.now).first->second;
        if (next.now >= missing[name] + kLongestLag) next.vanished.insert(name);
      }
    }
    missing_since_ = std::move(missing);
  }

  std::vector<Step> change(std::vector<Standing>& standings) {
    Change change;
    std::vector<std::pair<Standing*, std::string>> concerned;
    for (auto& standing : standings) {
      auto what = add_to_change(standing, survey_, change);
      if (!what.empty()) concerned.emplace_back(&standing, std::move(what));
    }
    if (concerned.empty()) return {};
    change.targets = targets_of(change, survey_.contents);
    const auto changed = workspace_.change(change);
    if (changed.busy) return {};
    std::vector<Step> steps;
    steps.reserve(concerned.size());
    for (const auto& [standing, what] : concerned) {
      steps.push_back(record_change(*standing, what, changed, survey_.now));
    }
    return steps;
  }

  Workspace& workspace_;
  const CloudContext& context_;
  std::string source_;
  std::vector<std::string> listed_;
  Survey survey_;
  std::map<std::string, Time> missing_since_;  // a restart only waits longer
};

class WorkspaceCloud final : public Cloud {
 public:
  explicit WorkspaceCloud(const CloudContext& context)
      : context_(context), workspace_(context.config.settings) {}

  std::unique_ptr<Provider> make_provider(const Pool& /*pool*/, const Source& source) override {
    return std::make_unique<SourceProvider>(workspace_, context_, source);
  }

  Result<Policy> policy(const std::vector<Source>& /*sources*/) const override {
    return team_policy(context_);
  }

 private:
  CloudContext context_;
  Workspace workspace_;
};

}  // namespace
}  // namespace terraform

std::unique_ptr<Cloud> make_terraform_cloud(const CloudContext& context) {
  return std::make_unique<terraform::WorkspaceCloud>(context);
}

}  // namespace capacity
