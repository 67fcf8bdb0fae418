#include "broker/slurm_line.h"

#include <spdlog/spdlog.h>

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

void SlurmLine::perform(std::vector<SlurmAction> actions) {
  if (under_way_.valid()) return;
  if (actions.empty()) return refusals_.clear();
  begin([this, actions = std::move(actions)]() -> Task {
    std::set<std::string> refusals;
    for (const auto& action : actions) {
      if (const auto done = capacity::perform(action); !done) refusals.insert(done.error());
      // The rest were decided on a reading that is now old. A later pass asks for them again.
      if (Clock::now() - last_heard_.exchange(Clock::now()) > kSlurmSilence) break;
    }
    return [this, refusals] {
      for (const auto& refusal : refusals) {
        if (!refusals_.contains(refusal)) spdlog::error("{}", refusal);
      }
      refusals_ = refusals;
    };
  });
  finish(kSlurmPatience);
}

}  // namespace capacity
