#pragma once

#include <optional>
#include <string>

#include "api/messages.h"
#include "broker/broker.h"

namespace capacity {

// Answers the call at once, or adds it to the broker's waiters.
void accept_call(Broker& broker, const api::Call& call);

// Each handler checks the caller, and then either refuses or fills in the waiter. One that leaves
// `answer` empty has taken the call over.
using Refusal = std::optional<Answer>;

// node_routes.cpp: from Slurm's hooks and the nodes
Refusal handle(Broker& broker, const api::Wake& request, Waiter& waiter);
Refusal handle(Broker& broker, const api::Gate& request, Waiter& waiter);
Refusal handle(Broker& broker, const api::Boot& request, Waiter& waiter);
Refusal handle(Broker& broker, const api::GetHosts& request, Waiter& waiter);
Refusal handle(Broker& broker, const api::Join& request, Waiter& waiter);
Refusal handle(Broker& broker, const api::Meter& request, Waiter& waiter);
// user_routes.cpp
Refusal handle(Broker& broker, const api::GetStatus& request, Waiter& waiter);
Refusal handle(Broker& broker, const api::Why& request, Waiter& waiter);
Refusal handle(Broker& broker, const api::GetBooks& request, Waiter& waiter);
Refusal handle(Broker& broker, const api::Release& request, Waiter& waiter);
Refusal handle(Broker& broker, const api::GetLog& request, Waiter& waiter);
Refusal handle(Broker& broker, const api::SetPause& request, Waiter& waiter);
// window_routes.cpp
Refusal handle(Broker& broker, const api::FindOffers& request, Waiter& waiter);
Refusal handle(Broker& broker, const api::AddWindow& request, Waiter& waiter);
Refusal handle(Broker& broker, const api::CancelWindow& request, Waiter& waiter);

template <class Reply>
Answer reply(const Reply& value) {
  return {200, dump_json(value)};
}

inline void answer_with(Waiter& waiter, std::string message) {
  waiter.answer = [done = api::Done{std::move(message)}](bool) { return reply(done); };
}

inline Viewer viewer_of(const Broker& broker, const Waiter& waiter) {
  auto viewer = broker.slurm.rights().viewer(waiter.call.caller);
  // Our own user owns the ledger, and must be able to pause us while Slurm is down.
  if (waiter.call.caller == Uid{geteuid()}) viewer.admin = viewer.sees_all_jobs = true;
  return viewer;
}

inline Refusal unless_admin(const Broker& broker, const Waiter& waiter, std::string_view deed) {
  if (viewer_of(broker, waiter).admin) return std::nullopt;
  return Answer{403, fmt::format("only a Slurm administrator may {}", deed)};
}

}  // namespace capacity
