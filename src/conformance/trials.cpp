#include "conformance/trials.h"

#include <algorithm>

#include "capacity/text.h"

namespace capacity::conformance {
namespace {

// The longest that a cloud's lists may lag.
constexpr Seconds kTimeToList = 2min;
// Of the time to release, this is kept for a second try with the order's notes.
constexpr Seconds kLastResort = 5min;

std::vector<CloudMachine> machines_up(const Held& held) {
  auto machines = held.view.machines;
  std::erase_if(machines, [](const auto& one) { return one.state != CloudMachine::State::kUp; });
  return machines;
}

bool is_up(const Held& held, const std::string& name) {
  return std::ranges::count(machines_up(held), name, &CloudMachine::name) > 0;
}

bool is_delivered(const Held& held) {
  const auto addressed = std::ranges::count_if(
      machines_up(held), [](const CloudMachine& machine) { return !machine.addresses.empty(); });
  return held.view.phase == OrderView::Phase::kGranted && addressed == held.spec.count;
}

// Each trial returns whether the next can follow.
class Trials {
 public:
  Trials(const Request& request, const Terms& terms, const Host& host, Time began, Driver& driver,
         Report& report)
      : traits_(request.source.traits),
        terms_(terms),
        host_(host),
        driver_(driver),
        report_(report),
        deadline_(began + request.timeout) {}

  void run() {
    if (!withdrawal() || (!traits_.idempotent && !repeat_apart())) return;
    auto& held = order(terms_.main_order);
    held.loses_commits = traits_.idempotent;
    if (!grant(held)) return;
    if (traits_.idempotent) judge_repeat(held);
    backstop(held);
    if (partial_release(held) && stray(held)) release(held);
  }

 private:
  Held& order(int count) { return driver_.order(terms_.zone, count, terms_.lease); }

  bool conclude(Outcome outcome, const std::string& detail) {
    report_.judge(trial_, outcome, detail);
    // A report that cannot be kept now is no reason to stop, and the last save tells of it.
    static_cast<void>(report_.save());
    return outcome == Outcome::kPassed || outcome == Outcome::kSkipped;
  }

  // If `done` does not come to be so, the trial is concluded with the reason.
  bool await(const Held& held, const std::function<bool()>& done, const std::string& what,
             Time deadline) {
    const auto upset = [&] { return held.has_surplus() || held.preempted || host_.interrupted(); };
    driver_.until([&] { return upset() || done() || (held.refusal && held.gone()); }, deadline);
    if (held.has_surplus()) {
      return conclude(Outcome::kFailed,
                      fmt::format("an order for {} has had {}", held.ordered.value_or(0),
                                  counted(std::ssize(held.lives), "machine")));
    }
    if (host_.interrupted()) return conclude(Outcome::kUnfinished, "the run was interrupted");
    if (held.preempted) return conclude(Outcome::kUnfinished, "a machine was preempted; try again");
    if (done()) return true;
    if (held.refusal) return conclude_refused(*held.refusal);
    if (held.view.phase == OrderView::Phase::kQueued && held.spec.goal == OrderSpec::Goal::kUp) {
      return conclude(Outcome::kUnfinished,
                      fmt::format("it was still in {} when --timeout ran out{}", traits_.queue,
                                  held.view.error ? ": " + held.view.error->message : ""));
    }
    const auto& trouble = driver_.trouble();
    return conclude(Outcome::kFailed,
                    fmt::format("{} in time{}", what,
                                trouble.empty() ? "" : "; the last error was " + trouble));
  }

  bool conclude_refused(const CloudError& error) {
    const bool shortage =
        error.kind == CloudError::Kind::kNoCapacity || error.kind == CloudError::Kind::kQuota;
    return conclude(shortage ? Outcome::kUnfinished : Outcome::kFailed,
                    "the order was refused: " + error.message);
  }

  bool withdraw(Held& held) {
    held.spec.goal = OrderSpec::Goal::kGone;
    return await(
        held, [&] { return held.gone(); }, "the order was not gone", deadline_);
  }

  bool withdrawal() {
    trial_ = "withdrawal";
    auto& held = order(1);
    const auto placed = [&] {
      return held.granted ||
             (traits_.queues ? held.view.phase == OrderView::Phase::kQueued : held.changed);
    };
    if (!await(held, placed, "the order was not placed", deadline_)) return false;
    const bool too_late = held.granted;
    if (!withdraw(held)) return false;
    if (held.refusal) return conclude_refused(*held.refusal);
    if (too_late) return conclude(Outcome::kSkipped, "the order was granted at once, and released");
    return conclude(Outcome::kPassed, "an order that was withdrawn before its grant is gone");
  }

  bool judge_repeat(const Held& held) {
    trial_ = "repeat";
    if (held.lost.empty()) return conclude(Outcome::kFailed, "no step told of a change to repeat");
    return conclude(Outcome::kPassed, fmt::format("{} made no second machine",
                                                  counted(std::ssize(held.lost), "lost commit")));
  }

  // Where the cloud cannot recognise a repeat, giving the order up is as good as finishing it.
  bool repeat_apart() {
    trial_ = "repeat";
    auto& held = order(1);
    held.loses_commits = true;
    const auto settled = [&] { return held.granted || (held.refusal && !held.lost.empty()); };
    if (!await(held, settled, "the order was neither granted nor given up", deadline_))
      return false;
    held.loses_commits = false;
    return withdraw(held) && judge_repeat(held);
  }

  bool grant(Held& held) {
    trial_ = "grant";
    const auto delivered = [&] { return is_delivered(held); };
    if (!await(held, delivered, "the machines did not come, with addresses,", deadline_))
      return false;
    held.loses_commits = false;
    std::set<std::string> addresses;
    for (const auto& machine : machines_up(held)) addresses.insert(machine.addresses.front());
    if (std::ssize(addresses) != held.spec.count) {
      return conclude(Outcome::kFailed, "two machines have the address " + *addresses.begin());
    }
    return conclude(
        Outcome::kPassed,
        fmt::format("{} came in {}, each with an address", counted(held.spec.count, "machine"),
                    format_duration(host_.now() - held.spec.created)));
  }

  bool backstop(const Held& held) {
    trial_ = "backstop";
    if (traits_.backstop != Backstop::kCloud || traits_.prepaid) {
      return conclude(Outcome::kSkipped, "the cloud need not end this source's machines on time");
    }
    for (const auto& machine : machines_up(held)) {
      // The cloud's clock is not ours.
      if (machine.ends && *machine.ends <= host_.now() + terms_.lease + 5min) continue;
      return conclude(Outcome::kFailed, "the cloud will not end " + machine.name + " on time");
    }
    return conclude(Outcome::kPassed, "the cloud will end each machine after its lease");
  }

  bool partial_release(Held& held) {
    trial_ = "partial release";
    const auto machines = machines_up(held);
    if (machines.size() < 2) return conclude(Outcome::kSkipped, "the pool has only one machine");
    const auto& name = machines[0].name;
    held.spec.unwanted = {name};
    // One that is left out of a view is unknown, not released.
    const auto released = [&] {
      return !contains(held.spec.machines, name) ||
             (!is_up(held, name) &&
              std::ranges::count(held.view.machines, name, &CloudMachine::name) > 0);
    };
    if (!await(held, released, name + " was not released", deadline_)) return false;
    if (!is_up(held, machines[1].name) || held.view.phase != OrderView::Phase::kGranted) {
      return conclude(Outcome::kFailed, "releasing one machine ended the other too");
    }
    return conclude(Outcome::kPassed, "one machine was released, and the other stayed up");
  }

  bool stray(Held& held) {
    trial_ = "stray";
    const auto machines = machines_up(held);
    driver_.forget(held);
    const auto found = [&] { return held.state == Held::State::kListed; };
    if (!await(held, found, "a new process did not find the order",
               std::min(deadline_, host_.now()) + kTimeToList)) {
      return false;
    }
    for (const auto& machine : machines) {
      if (is_up(held, machine.name)) continue;
      return conclude(Outcome::kFailed, "a new process found the order without " + machine.name);
    }
    return conclude(Outcome::kPassed, "a new process with no ledger found the order");
  }

  bool release(Held& held) {
    trial_ = "release";
    const auto began = host_.now();
    if (!await(
            held, [&] { return held.gone(); }, "the order was not gone",
            deadline_ + kTimeToRelease - kLastResort)) {
      return false;
    }
    return conclude(Outcome::kPassed, fmt::format("from its key alone, the order was gone in {}",
                                                  format_duration(host_.now() - began)));
  }

  const Traits& traits_;
  const Terms& terms_;
  const Host& host_;
  Driver& driver_;
  Report& report_;
  Time deadline_;
  std::string trial_;
};

}  // namespace

void run_trials(const Request& request, const Terms& terms, const Host& host, Time began,
                Driver& driver, Report& report) {
  Trials(request, terms, host, began, driver, report).run();
}

}  // namespace capacity::conformance
