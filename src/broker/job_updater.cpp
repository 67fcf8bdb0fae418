#include "broker/job_updater.h"

#include <algorithm>
#include <iterator>

namespace capacity {
namespace {

constexpr auto kMoment = 200ms;
// A job whose update was refused gets this long a rest, and longer if the refusal was slow.
constexpr auto kRestAfterRefusal = 2s;
constexpr int kRestPerTimeTaken = 4;

}  // namespace

JobUpdater::~JobUpdater() {
  {
    const std::lock_guard lock(mutex_);
    stopping_ = true;
  }
  changed_.notify_all();
  thread_.join();
}

void JobUpdater::submit(const std::vector<SlurmAction>& urgent, std::vector<SlurmAction> comments) {
  const std::lock_guard lock(mutex_);
  std::erase_if(refusals_, [](const auto& entry) { return entry.second.until <= Clock::now(); });
  std::set<std::pair<JobId, SlurmAction::Kind>> in_line;
  for (const auto& update : urgent_) in_line.emplace(update.job, update.kind);
  for (const auto& update : urgent) {
    if (in_line.emplace(update.job, update.kind).second) urgent_.push_back(update);
  }
  comments_.assign(std::move_iterator(comments.begin()), std::move_iterator(comments.end()));
  changed_.notify_all();
}

void JobUpdater::await_urgent() {
  std::unique_lock lock(mutex_);
  changed_.wait_until(lock, std::min(call_began_, Clock::now()) + kMoment,
                      [&] { return urgent_.empty(); });
}

std::set<std::string> JobUpdater::refusals() {
  const std::lock_guard lock(mutex_);
  std::set<std::string> texts;
  for (const auto& [job, refusal] : refusals_) texts.insert(refusal.text);
  return texts;
}

void JobUpdater::work() {
  std::unique_lock lock(mutex_);
  while (true) {
    changed_.wait(lock, [&] { return stopping_ || !urgent_.empty() || !comments_.empty(); });
    if (stopping_) return;
    const bool is_urgent = !urgent_.empty();
    const auto update = is_urgent ? urgent_.front() : comments_.front();
    if (!is_urgent) comments_.pop_front();
    if (!refusals_.contains(update.job)) {
      const auto began = call_began_ = Clock::now();
      lock.unlock();
      const auto done = perform_(update);
      lock.lock();
      call_began_ = Clock::time_point::max();
      const auto rest = kRestAfterRefusal + kRestPerTimeTaken * (Clock::now() - began);
      if (!done) refusals_[update.job] = {done.error(), Clock::now() + rest};
    }
    if (is_urgent) urgent_.pop_front();
    changed_.notify_all();
  }
}

}  // namespace capacity
