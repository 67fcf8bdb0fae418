#include "conformance/driver.h"

#include <algorithm>
#include <array>

#include "capacity/text.h"

namespace capacity::conformance {
namespace {

constexpr Seconds kLongestPause = 10s;

bool exists(const CloudMachine& machine) { return machine.state <= CloudMachine::State::kEnding; }

std::string summary_of(const OrderView& view) {
  constexpr std::array kPhases = {"absent", "placed", "queued", "granted", "failed"};
  constexpr std::array kStates = {"up", "ending", "preempted", "gone"};
  std::string text = kPhases.at(static_cast<std::size_t>(view.phase));
  for (const auto& machine : view.machines) {
    text +=
        fmt::format(", {} {}", machine.name, kStates.at(static_cast<std::size_t>(machine.state)));
  }
  return view.error ? fmt::format("{} ({})", text, view.error->message) : text;
}

void give_up(Held& held, const CloudError& error) {
  if (held.spec.goal == OrderSpec::Goal::kUp) held.refusal = error;
  held.spec.goal = OrderSpec::Goal::kGone;
}

}  // namespace

Held& Driver::order(const std::string& zone, int count, Seconds lease) {
  const OrderKey key{prefix_ + std::to_string(held_.size() + 1)};
  report_.log(fmt::format("{}: ordering {}", key.value, counted(count, "machine")));
  quiet_ = false;
  return held_[key] = {.spec = {.key = key,
                                .zone = zone,
                                .count = count,
                                .lease = lease,
                                .needed = lease,
                                .created = host_.now()},
                       .ordered = count};
}

void Driver::restart() {
  provider_ = host_.open();
  quiet_ = false;
}

void Driver::forget(Held& held) {
  report_.log(held.spec.key.value + ": forgotten on purpose");
  held.forgotten = held.spec;
  held.state = Held::State::kForgotten;
  restart();
}

bool Driver::until(const std::function<bool()>& done, Time deadline) {
  Seconds pause{};
  while (!done()) {
    host_.sleep(pause);
    // A signal may have come meanwhile, and nothing must be ordered after it.
    if (done()) break;
    if (host_.now() >= deadline) return false;
    pause = round() ? 1s : std::clamp(pause * 2, 1s, kLongestPause);
  }
  return true;
}

bool Driver::release_all(Time deadline) {
  for (auto& [key, held] : held_) {
    // Its key alone has not been enough, so its notes are used after all.
    if (held.forgotten && !held.gone()) {
      held.spec = *held.forgotten;
      held.state = Held::State::kListed;
    }
    held.spec.goal = OrderSpec::Goal::kGone;
    held.loses_commits = false;
  }
  // No earlier look counts, for it may have missed an order that was forgotten.
  quiet_ = false;
  return until([&] { return quiet_; }, deadline);
}

bool Driver::round() {
  std::vector<OrderSpec> asked;
  for (const auto& [key, held] : held_) {
    if (held.state == Held::State::kListed) asked.push_back(held.spec);
  }
  const auto seen = ask([&](Provider& provider) { return provider.observe(asked); });
  if (!seen) {
    note_trouble(seen.error());
    return false;
  }
  has_looked_ = true;
  for (const auto& view : seen->orders) count_machines(view);
  const auto steps = ask([&](Provider& provider) -> CloudResult<std::vector<Step>> {
    return provider.advance(asked, *seen);
  });
  if (!steps) {
    note_trouble(steps.error());
    return false;
  }
  for (const auto& step : *steps) {
    if (!step.change.empty()) report_.log(fmt::format("{}: {}", step.key.value, step.change));
  }
  if (drops(*steps)) return true;
  quiet_ = asked.empty();
  for (const auto& view : seen->orders) take_view(view);
  for (const auto& step : *steps) take_step(step);
  return std::ranges::any_of(*steps, [](const Step& step) { return !step.error; });
}

void Driver::note_trouble(const CloudError& error) {
  if (std::exchange(trouble_, error.message) != error.message) report_.log("error: " + trouble_);
}

void Driver::count_machines(const OrderView& view) {
  if (!view.key.value.starts_with(prefix_)) return;
  // One that we never ordered starts as forgotten, and so is taken up like one that we did.
  auto& held = held_.try_emplace(view.key, Held{.state = Held::State::kForgotten}).first->second;
  const auto now = host_.now();
  for (const auto& machine : view.machines) {
    const auto started = std::min(machine.started.value_or(now), now);
    held.lives.try_emplace(machine.name, started, now).first->second.second = now;
  }
}

bool Driver::drops(const std::vector<Step>& steps) {
  for (const auto& step : steps) {
    const auto found = held_.find(step.key);
    if (found == held_.end() || step.change.empty()) continue;
    auto& held = found->second;
    if (!held.loses_commits || !held.lost.insert(held.spec.progress).second) continue;
    report_.log(step.key.value + ": that step's commit is lost on purpose");
    restart();
    return true;
  }
  return false;
}

void Driver::take_view(const OrderView& view) {
  using Phase = OrderView::Phase;
  const auto found = held_.find(view.key);
  if (found == held_.end()) {
    strangers_.insert(view.key);
    return;
  }
  auto& held = found->second;
  const bool listed = held.state == Held::State::kListed;
  if (!listed && view.phase == Phase::kAbsent) return;
  if (const auto summary = summary_of(view); !listed || summary != summary_of(held.view)) {
    report_.log(
        fmt::format("{}: {}{}", view.key.value, listed ? "" : "found as a stray, ", summary));
  }
  if (!listed) {
    held.returned = held.returned || held.gone();
    held.state = Held::State::kListed;
    held.spec = {.key = view.key,
                 .goal = OrderSpec::Goal::kGone,
                 .zone = view.zone,
                 .count = static_cast<int>(view.machines.size()),
                 .lease = kLongestDuration,
                 .created = host_.now()};
    quiet_ = false;
  }
  held.view = view;
  for (const auto& machine : view.machines) {
    held.preempted = held.preempted || machine.state == CloudMachine::State::kPreempted;
    if (!exists(machine)) {
      std::erase(held.spec.machines, machine.name);
      std::erase(held.spec.unwanted, machine.name);
    } else if (!contains(held.spec.machines, machine.name)) {
      held.spec.machines.push_back(machine.name);
    }
  }
  held.granted = held.granted || view.phase == Phase::kGranted;
  if (view.phase == Phase::kFailed) {
    give_up(held, view.error.value_or(CloudError{CloudError::Kind::kPermanent, "it failed"}));
  } else if (view.phase == Phase::kAbsent && held.spec.goal == OrderSpec::Goal::kGone) {
    held.state = Held::State::kGone;
  }
}

void Driver::take_step(const Step& step) {
  using Kind = CloudError::Kind;
  const auto found = held_.find(step.key);
  if (found == held_.end()) return;
  auto& held = found->second;
  held.spec.progress = step.progress;
  held.changed = held.changed || !step.change.empty();
  if (!step.error) return;
  const bool releasing = held.spec.goal == OrderSpec::Goal::kGone || !held.spec.unwanted.empty();
  if (releasing && step.error->message != trouble_) {
    report_.tell(
        fmt::format("Order {} is not released yet, and may be billing. Trying on, after: {}",
                    step.key.value, one_line(step.error->message, 1000)));
  }
  note_trouble(*step.error);
  const auto kind = step.error->kind;
  const bool refused =
      kind == Kind::kNoCapacity || kind == Kind::kQuota || kind == Kind::kPermanent;
  if (refused && !held.granted) give_up(held, *step.error);
}

}  // namespace capacity::conformance
