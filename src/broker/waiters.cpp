#include "broker/waiters.h"

#include <algorithm>
#include <map>

namespace capacity {
namespace {

// How long a pass spends on people's questions, so that no number of them holds up a node.
constexpr auto kQuestionTime = 20ms;

bool awaits_slurm(const Broker& broker, const Waiter& waiter) {
  return waiter.needs_slurm && broker.inputs.cluster == nullptr && broker.slurm_problem.empty();
}

// Takes the waiter's `answer` away once the call needs no more from the loop.
void try_answer(const Broker& broker, Waiter& waiter, bool committed) {
  // A node must not be told what a restart would forget.
  const auto answer = committed || !waiter.needs_commit
                          ? waiter.answer(Clock::now() >= waiter.deadline)
                          : Answer{503, broker.ledger_problem};
  if (!answer) return;
  if (answer->status != Answer::kHandedOn) waiter.call.answer(answer->status, answer->body);
  waiter.answer = nullptr;
}

}  // namespace

void run_amendments(Broker& broker) {
  for (auto& waiter : broker.waiters) {
    if (waiter.amend && !awaits_slurm(broker, waiter)) std::exchange(waiter.amend, {})();
  }
}

bool answer_waiters(Broker& broker, bool committed) {
  std::map<Uid, int> asked;
  std::multimap<int, Waiter*> questions;  // everyone's first, then everyone's second
  for (auto& waiter : broker.waiters) {
    if (awaits_slurm(broker, waiter)) continue;
    if (waiter.is_question) {
      questions.emplace(asked[waiter.call.caller]++, &waiter);
    } else {
      try_answer(broker, waiter, committed);
    }
  }
  const auto until = Clock::now() + kQuestionTime;
  while (!questions.empty() && Clock::now() < until) {
    try_answer(broker, *questions.extract(questions.begin()).mapped(), committed);
  }
  std::erase_if(broker.waiters, [](const Waiter& waiter) { return !waiter.answer; });
  return !questions.empty();
}

}  // namespace capacity
