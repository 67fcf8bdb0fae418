#include "reconcile/effects.h"

namespace capacity::reconciling {

void Effects::log(const std::string& source, const Purpose& purpose, std::string text) {
  plan.events.push_back({now, Event::Kind::kNote, source, describe(purpose), std::move(text)});
}

void Effects::alert(const std::string& topic, const std::string& subject, std::string text,
                    Seconds quiet) {
  const auto key = topic + " " + subject;
  if (alerts_.get(key) > now) return;
  alerts_.edit(key) = now + quiet;
  plan.events.push_back({now, Event::Kind::kAlert, topic, subject, std::move(text)});
}

void Effects::power_down_when_idle(const std::string& name) {
  const auto* node = slurm_.node(name);
  if (node == nullptr || !leaving_.insert(name).second || node->drain == Node::Drain::kAsap) return;
  // On a node that is off or waking, Slurm would clear POWERED_DOWN and take it for running.
  if (!node->on()) return;
  // Slurm is about to do it, or will when the node's exclusive job has gone.
  if (node->closing && node->up()) return;
  // Our drain would overwrite an admin's reason, so theirs is left to do the same work.
  if (node->drain == Node::Drain::kAdmin) return;
  // A plain drain would requeue a job that waits for the node to come up.
  if (node->busy || !node->up()) return act(SetNodeState{name, To::kPowerDownAsap});
  // Slurm may give it a job before it hears from us, so an idle node is only drained at first. The
  // next pass powers it down, or lifts the drain for that job.
  if (node->drain != Node::Drain::kNone || node->down) return;
  act(SetNodeState{name, To::kDrain, kSeenIdle});
  plan.watch_closely = true;
}

void Effects::close(const std::string& name) {
  const auto* node = slurm_.node(name);
  if (node != nullptr && leaving_.insert(name).second && !node->closing && node->on())
    act(SetNodeState{name, To::kClosed});
}

}  // namespace capacity::reconciling
