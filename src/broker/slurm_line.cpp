#include "broker/slurm_line.h"

#include <spdlog/spdlog.h>
#include <algorithm>

namespace capacity {
namespace {

constexpr auto kSlurmPatience = 1s;
constexpr auto kSlurmSilence = 5s;
constexpr auto kSlurmRetry = 1s;

}  // namespace

void SlurmLine::configure(const Config& config) {
  config_ = std::make_shared<const Config>(config);
  worker_.post([this] { client_.forget(); });
}

void SlurmLine::begin(std::function<Task()> work) {
  const auto outcome = std::make_shared<std::promise<Task>>();
  under_way_ = outcome->get_future();
  last_heard_ = Clock::now();
  left_behind_ = false;
  worker_.post([this, outcome, work = std::move(work)] {
    outcome->set_value(work());
    if (left_behind_) inbox_.post([] {});
  });
}

// False if a call is still under way.
bool SlurmLine::finish(Clock::duration patience) {
  if (!under_way_.valid()) return true;
  if (under_way_.wait_for(patience) == std::future_status::ready) {
    under_way_.get()();
    return true;
  }
  left_behind_ = true;
  if (problem_.empty() && Clock::now() - last_heard_.load() > kSlurmSilence) {
    problem_ = "cannot read Slurm: slurmctld does not answer";
  }
  return false;
}

const Cluster* SlurmLine::read() {
  // A reading that came late is not used, since it may predate calls that have been accepted since.
  if (!finish(0s) || Clock::now() < next_try_) return nullptr;
  begin([this, config = config_]() -> Task {
    const auto began = Clock::now();
    const auto cluster = client_.read(*config);
    return [this, cluster, rights = client_.rights(), took = Clock::now() - began] {
      cluster_ = cluster.value_or(nullptr);
      rights_ = rights;
      // A read that outlasted an outage says nothing of how long the next will take.
      last_read_ = cluster && !read_failed_ ? took : 0s;
      read_failed_ = !cluster;
      problem_ = cluster ? "" : cluster.error();
      if (!cluster) next_try_ = Clock::now() + kSlurmRetry;
    };
  });
  // A large or busy cluster is waited for as long as it needs.
  return finish(read_failed_ ? 0s : kSlurmPatience + 2 * last_read_) ? cluster_ : nullptr;
}

// Returns the other actions, with the cancels last.
std::vector<SlurmAction> SlurmLine::hand_on_updates(std::vector<SlurmAction> actions) {
  using Kind = SlurmAction::Kind;
  std::set<JobId> ending;
  for (const auto& action : actions) {
    if (action.kind == Kind::kCancel) ending.insert(action.job);
  }
  std::vector<SlurmAction> urgent;
  std::vector<SlurmAction> comments;
  std::vector<SlurmAction> others;
  for (auto& action : actions) {
    // Slurm refuses a comment for a job that has been cancelled, so that one cannot wait.
    const bool cosmetic = action.kind == Kind::kSetComment && !ending.contains(action.job);
    (cosmetic ? comments : updates_job(action) ? urgent : others).push_back(std::move(action));
  }
  updater_.submit(urgent, std::move(comments));
  std::stable_partition(others.begin(), others.end(),
                        [](const SlurmAction& action) { return action.kind != Kind::kCancel; });
  return others;
}

void SlurmLine::note_refusals(std::set<std::string> refusals) {
  refusals.merge(updater_.refusals());
  for (const auto& refusal : refusals) {
    if (!refusals_.contains(refusal)) spdlog::error("{}", refusal);
  }
  refusals_ = std::move(refusals);
}

void SlurmLine::perform(std::vector<SlurmAction> actions) {
  const bool any = !actions.empty();
  actions = hand_on_updates(std::move(actions));
  if (under_way_.valid()) return;
  if (!any) return note_refusals({});
  begin([this, actions = std::move(actions)]() -> Task {
    std::set<std::string> refusals;
    for (const auto& action : actions) {
      if (action.kind == SlurmAction::Kind::kCancel) updater_.await_urgent();
      if (const auto done = capacity::perform(action); !done) refusals.insert(done.error());
      // The rest were decided on a reading that is now old. A later pass asks for them again.
      if (Clock::now() - last_heard_.exchange(Clock::now()) > kSlurmSilence) break;
    }
    updater_.await_urgent();
    return [this, refusals] { note_refusals(refusals); };
  });
  finish(kSlurmPatience);
}

}  // namespace capacity
