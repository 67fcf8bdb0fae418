#include "providers/gce/plan.h"

#include "capacity/text.h"

namespace capacity::gce {
namespace {

using Phase = OrderView::Phase;

// The longest that we allow for a call on its way to Google, or a list that lags.
constexpr Seconds kSettleTime = 60s;
constexpr int kMostAttempts = 5;

class Planner {
 public:
  Planner(const OrderSpec& order, const Facts& facts, bool queues, Time now)
      : order_(order),
        facts_(facts),
        queues_(queues),
        now_(now),
        plan_{.view = {.key = order.key, .zone = facts.zone}, .progress = facts.progress} {}

  Plan decide() {
    const bool wanted = order_.goal == OrderSpec::Goal::kUp;
    if (plan_.progress.operation.empty()) wanted ? bring_up() : tear_down();
    // Until Google says that all were delivered, it may still take back those that exist.
    if (!wanted || plan_.view.phase == Phase::kGranted) plan_.view.machines = facts_.machines;
    plan_.view.machines.insert(plan_.view.machines.end(), facts_.lost.begin(), facts_.lost.end());
    return plan_;
  }

 private:
  void bring_up() {
    if (facts_.operation_error) return retry_or_fail(*facts_.operation_error);
    switch (plan_.progress.stage) {
      case Stage::kNew: plan_.call = Call::kAnnounce; break;
      case Stage::kAnnounced: plan_.call = queues_ ? Call::kCreateTemplate : Call::kLaunch; break;
      case Stage::kTemplate: plan_.call = Call::kCreateGroup; break;
      case Stage::kGroup: plan_.call = Call::kCreateRequest; break;
      case Stage::kRequest: follow_request(); break;
      case Stage::kLaunch: await_machines(); break;
      case Stage::kGranted: serve(); break;
      default: give_up({CloudError::Kind::kPermanent, "the order is being taken down"});
    }
  }

  void retry_or_fail(const CloudError& error) {
    const bool passing =
        error.kind == CloudError::Kind::kThrottled || error.kind == CloudError::Kind::kUnknown;
    if (!passing || plan_.progress.attempt + 1 >= kMostAttempts) return give_up(error);
    auto& stage = plan_.progress.stage;
    stage = stage == Stage::kRequest ? Stage::kGroup
            : stage == Stage::kGroup ? Stage::kTemplate
                                     : Stage::kAnnounced;
    ++plan_.progress.attempt;
    plan_.setback = error;
  }

  void give_up(const CloudError& error) {
    plan_.view.phase = Phase::kFailed;
    plan_.view.error = error;
    // Keeps the failed operation, so that every later round finds the same.
    plan_.progress = parse_progress(order_.progress);
  }

  void follow_request() {
    const auto& request = facts_.request;
    if (request.state == "SUCCEEDED") return await_machines();
    if (request.state == "CREATING") return;
    if (request.state == "FAILED" && request.error) return give_up(*request.error);
    if (request.state == "FAILED" || request.state == "CANCELLED" || request.state.empty()) {
      return give_up({CloudError::Kind::kNoCapacity,
                      fmt::format("the resize request is {}, and not by our doing",
                                  request.state.empty() ? "gone" : request.state)});
    }
    plan_.view.phase = Phase::kQueued;
    plan_.view.error = request.error;
    plan_.view.expected = request.expected;
  }

  bool all_listed() const { return std::ssize(facts_.machines) >= order_.count; }

  bool settled() {
    auto& since = plan_.progress.waiting_since;
    if (!since) since = now_;
    return now_ >= *since + kSettleTime;
  }

  void await_machines() {
    if (all_listed()) {
      plan_.progress.stage = Stage::kGranted;
      serve();
    } else if (settled()) {
      give_up({CloudError::Kind::kNoCapacity,
               fmt::format("Google delivered {}, but {} left", counted(order_.count, "machine"),
                           facts_.machines.empty() ? "none is" : "not all are")});
    }
  }

  void serve() {
    plan_.view.phase = Phase::kGranted;
    plan_.call = facts_.has_group ? Call::kDeleteMembers : Call::kDeleteMachines;
    plan_.machines = deletable();
    std::erase_if(plan_.machines,
                  [&](const auto& name) { return !contains(order_.unwanted, name); });
  }

  std::vector<std::string> deletable() const {
    std::vector<std::string> names;
    for (const auto& machine : facts_.machines) {
      if (!contains(facts_.stopping, machine.name)) names.push_back(machine.name);
    }
    return names;
  }

  void tear_down() {
    auto& stage = plan_.progress.stage;
    if (facts_.operation_error && stage == Stage::kDelete) {
      plan_.setback = facts_.operation_error;
      // A group that will not go must not keep its machines.
      if (facts_.has_group) plan_.call = Call::kDeleteMembers;
      plan_.machines = deletable();
      return;
    }
    if (stage == Stage::kLaunch && facts_.operation_error) stage = Stage::kRefused;
    if (stage == Stage::kLaunch && all_listed()) stage = Stage::kGranted;
    const bool more_may_appear =
        (stage == Stage::kLaunch || (stage == Stage::kAnnounced && !facts_.unsent)) && !settled();

    if (facts_.has_group) {
      // A cancel may lose to the grant; deleting the group then takes the machines too.
      if (facts_.request.state == "ACCEPTED" && stage != Stage::kCancel) {
        plan_.call = Call::kCancelRequest;
      } else if (facts_.request.state != "CREATING") {
        plan_.call = Call::kDeleteGroup;
        plan_.machines = deletable();
        plan_.still_queued = facts_.request.state == "ACCEPTED";
      }
    } else if (!facts_.machines.empty()) {
      plan_.call = Call::kDeleteMachines;
      plan_.machines = deletable();
    } else if (facts_.has_template) {
      plan_.call = Call::kDeleteTemplate;
    } else if (!more_may_appear && !facts_.launch_unknown) {
      plan_.view.phase = Phase::kAbsent;
    }
  }

  const OrderSpec& order_;
  const Facts& facts_;
  bool queues_;
  Time now_;
  Plan plan_;
};

}  // namespace

Plan plan_order(const OrderSpec& order, const Facts& facts, bool queues, Time now) {
  return Planner(order, facts, queues, now).decide();
}

}  // namespace capacity::gce
