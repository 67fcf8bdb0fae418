#pragma once

#include <optional>
#include <string>

#include "api/messages.h"
#include "api/notice_messages.h"
#include "broker/broker.h"

namespace capacity {

// Refuses the call at once, or adds it to the broker's waiters. A turn must follow.
void accept_call(Broker& broker, const api::Call& call);

// Each handler checks the caller, and then either refuses or fills in the waiter. One that leaves
// `answer` empty has taken the call over.
using Refusal = std::optional<Answer>;

// These come from Slurm's hooks and the nodes, and are in node_routes.cpp and meter_route.cpp.
Refusal handle(Broker& broker, const api::Wake& request, Waiter& waiter);
Refusal handle(Broker& broker, const api::Gate& request, Waiter& waiter);
Refusal handle(Broker& broker, const api::Boot& request, Waiter& waiter);
Refusal handle(Broker& broker, const api::GetHosts& request, Waiter& waiter);
Refusal handle(Broker& broker, const api::Join& request, Waiter& waiter);
Refusal handle(Broker& broker, const api::Meter& request, Waiter& waiter);
// These come from cloud machines, and are in notice_routes.cpp.
Refusal handle(Broker& broker, const api::Listen& request, Waiter& waiter);
Refusal handle(Broker& broker, const api::ReportNotice& request, Waiter& waiter);
// These come from people, and are in user_routes.cpp.
Refusal handle(Broker& broker, const api::GetStatus& request, Waiter& waiter);
Refusal handle(Broker& broker, const api::Why& request, Waiter& waiter);
Refusal handle(Broker& broker, const api::GetBooks& request, Waiter& waiter);
Refusal handle(Broker& broker, const api::Release& request, Waiter& waiter);
Refusal handle(Broker& broker, const api::GetLog& request, Waiter& waiter);
Refusal handle(Broker& broker, const api::SetPause& request, Waiter& waiter);
Refusal handle(Broker& broker, const api::GetBudgets& request, Waiter& waiter);
// This one is in update_route.cpp.
Refusal handle(Broker& broker, const api::UpdateOptions& request, Waiter& waiter);
// These are in window_routes.cpp.
Refusal handle(Broker& broker, const api::FindOffers& request, Waiter& waiter);
Refusal handle(Broker& broker, const api::AddWindow& request, Waiter& waiter);
Refusal handle(Broker& broker, const api::CancelWindow& request, Waiter& waiter);

template <class Reply>
Answer reply(const Reply& value) {
  return {200, dump_json(value)};
}

// For a change that a person has asked for. `change` returns none while it cannot be made yet, and
// else a refusal or the words for the caller. Those follow the commit, and say so if it failed.
void amend(Broker& broker, Waiter& waiter, std::function<std::optional<Answer>(bool last)> change);
// The same for a change that has been made already.
void confirm(Broker& broker, Waiter& waiter, const std::string& words);
// Has another thread work out the answer, and send it.
Answer hand_on(Broker& broker, const std::string& thread, const api::Call& call,
               std::function<Answer()> work);

Viewer viewer_of(const Broker& broker, const Waiter& waiter);
// `deed` completes "only a Slurm administrator may ...".
Refusal unless_admin(const Broker& broker, const Waiter& waiter, std::string_view deed);
// These two let root through as well.
Refusal unless_slurm_user(const Broker& broker, const Waiter& waiter);
Refusal unless_slurmd_user(const Broker& broker, const Waiter& waiter);
// The machine with the caller's address, or null. An address may be reused, so one that is on its
// way out comes last.
const Machine* machine_at(const Fleet& fleet, const std::string& address);
// The same, but null for a stray too. Its generation is lost, and any answer would stop the slurmd
// under its job.
const Machine* calling_machine(const Fleet& fleet, const Waiter& waiter);
Answer unknown_machine(const std::string& address);

}  // namespace capacity
