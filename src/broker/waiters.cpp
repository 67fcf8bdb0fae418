#include "broker/waiters.h"

#include <vector>

namespace capacity {
namespace {

// How long a turn spends on people's questions, so that no number of them holds up a node.
constexpr auto kQuestionTime = 20ms;

}  // namespace

void Waiters::add(Waiter waiter) {
  if (waiter.offer) offering_.insert(last_ + 1);
  all_.emplace(++last_, std::move(waiter));
  awake_.insert(last_);
}

void Waiters::offer(Inputs& inputs) {
  std::erase_if(offering_, [&](Serial serial) {
    const Waiter& waiter = all_.at(serial);
    if (waiter.subject) wake(waiter.subject);
    return !waiter.offer(inputs);
  });
}

void Waiters::wake(const std::optional<Waiter::Subject>& subject) {
  if (!subject) {
    for (auto& [any, serials] : asleep_) awake_.merge(serials);
    asleep_.clear();
  } else if (auto entry = asleep_.extract(*subject)) {
    awake_.merge(entry.mapped());
  }
}

void Waiters::prepare() {
  const auto now = clock_.instant();
  for (const auto& [serial, waiter] : all_) {
    if (waiter.deadline > now) break;
    if (waiter.subject) wake(waiter.subject);
  }
  for (const auto serial : std::vector(awake_.begin(), awake_.end())) {
    Waiter& waiter = all_.at(serial);
    if (waiter.prepare && waiter.prepare(now >= waiter.deadline)) waiter.prepare = nullptr;
    if (waiter.prepare) put_to_sleep(serial, waiter);
  }
}

void Waiters::put_to_sleep(Serial serial, const Waiter& waiter) {
  if (!waiter.subject) return;
  awake_.erase(serial);
  asleep_[*waiter.subject].insert(serial);
}

void Waiters::try_answer(Serial serial, const std::string& ledger_problem) {
  Waiter& waiter = all_.at(serial);
  const auto answer = waiter.needs_commit && !ledger_problem.empty()
                          ? Answer{503, ledger_problem}
                          : waiter.answer(clock_.instant() >= waiter.deadline);
  if (!answer) return put_to_sleep(serial, waiter);
  awake_.erase(serial);
  offering_.erase(serial);
  const auto done = all_.extract(serial);
  if (answer->status != Answer::kHandedOn) done.mapped().call.answer(answer->status, answer->body);
}

Instant Waiters::answer(const std::string& ledger_problem) {
  std::map<Uid, int> asked;
  std::multimap<int, Serial> questions;  // Everyone's first comes before anyone's second.
  for (const auto serial : std::vector(awake_.begin(), awake_.end())) {
    const Waiter& waiter = all_.at(serial);
    if (waiter.prepare) continue;
    if (waiter.is_question) questions.emplace(asked[waiter.call.caller]++, serial);
    if (!waiter.is_question) try_answer(serial, ledger_problem);
  }
  const auto until = clock_.instant() + kQuestionTime;
  for (const auto& [turn, serial] : questions) {
    if (clock_.instant() >= until) return until;
    try_answer(serial, ledger_problem);
  }
  return all_.empty() ? Instant::max() : all_.begin()->second.deadline;
}

}  // namespace capacity
