#include "tests/simulator/host_model.h"

#include <algorithm>
#include <utility>

namespace capacity::model {

Instant HostModel::instant() const {
  const auto reading = instant_ + taken_;
  // A tally seems slow, as in a busy month, so the broker must go a long way on each.
  if (in_upkeep_) taken_ += 1s;
  return reading;
}

void HostModel::run(const std::string& thread, Work work) {
  threads_[thread].line.emplace_back(instant_ + delay(thread), std::move(work));
}

bool HostModel::step() {
  bool has_task = false;
  for (auto& [name, thread] : threads_) {
    while (true) {
      if (!thread.outcome) {
        if (thread.line.empty() || thread.line.front().first > instant_) break;
        const auto work = std::move(thread.line.front().second);
        thread.line.pop_front();
        in_upkeep_ = name == "upkeep";
        auto task = work();
        in_upkeep_ = false;
        thread.outcome.emplace(instant_ + std::exchange(taken_, {}), std::move(task));
      }
      if (thread.outcome->first > instant_) break;
      const auto task = std::move(thread.outcome->second);
      thread.outcome.reset();
      if (task) on_loop(task);
      has_task = has_task || task;
    }
  }
  return has_task;
}

Instant HostModel::next_due() const {
  auto next = Instant::max();
  for (const auto& [name, thread] : threads_) {
    if (thread.outcome) next = std::min(next, thread.outcome->first);
    if (!thread.outcome && !thread.line.empty()) next = std::min(next, thread.line.front().first);
  }
  return next;
}

std::vector<std::pair<Instant, Work>> HostModel::clear() {
  std::vector<std::pair<Instant, Work>> calls;
  for (auto& [name, thread] : std::exchange(threads_, {})) {
    if (name.starts_with("source ") && !thread.line.empty()) calls.push_back(thread.line.front());
  }
  taken_ = {};
  in_upkeep_ = false;
  return calls;
}

}  // namespace capacity::model
