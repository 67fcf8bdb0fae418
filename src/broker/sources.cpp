#include "broker/sources.h"

#include <algorithm>

namespace capacity {
namespace {

constexpr auto kQuickRound = 300ms;
constexpr auto kLongestBackoff = 30s;
constexpr int kPollsWhenQuiet = 3;

constexpr auto kRightsKept = 10min;
// An admin who has just granted a right should not wait long for the source to come back.
constexpr auto kLackKept = 15s;

struct RoundPlan {
  bool asks_rights = false;
  bool known_to_lack = false;
};

std::optional<std::vector<std::string>> lacking_rights(Provider& provider) {
  const auto rights = provider.rights();
  if (!rights) return std::nullopt;
  std::vector<std::string> names;
  for (const auto& right : *rights) {
    if (right.releases && !right.held) names.push_back(right.name);
  }
  return names;
}

CloudReport run_round(Provider& provider, std::string source, std::vector<OrderSpec> orders,
                      RoundPlan plan) {
  CloudReport report{.source = std::move(source), .asked = std::move(orders)};
  try {
    if (plan.asks_rights) report.lacks = lacking_rights(provider);
    // These orders were decided on before that was known, so a pass must see it first.
    const bool bad_news = !plan.known_to_lack && report.lacks && !report.lacks->empty();
    report.seen = provider.observe(report.asked);
    if (report.seen && !bad_news) report.steps = provider.advance(report.asked, *report.seen);
  } catch (const std::exception& e) {
    report.seen = tl::unexpected(CloudError{CloudError::Kind::kUnknown, e.what()});
  }
  return report;
}

// Slower rounds as a change drags on keep a long boot or delete from costing many calls.
Duration changing_for(Seconds elapsed, Seconds poll) {
  return std::clamp<Duration>(Duration(elapsed) / 20, kQuickRound, poll);
}

// How long a source can go without a round.
Duration pace_of(const Fleet& fleet, const std::string& source, Seconds poll, Time now) {
  Duration pace = poll * kPollsWhenQuiet;
  const auto changing_since = [&](Time since) {
    pace = std::min(pace, changing_for(now - since, poll));
  };
  const auto& orders = fleet.orders_at(source);
  for (const auto* order : orders) {
    if (order->state == Order::State::kQueued) pace = std::min<Duration>(pace, poll);
    if (order->state < Order::State::kQueued) changing_since(order->created);
    if (order->state == Order::State::kReleasing) changing_since(order->withdrawn);
  }
  if (orders.empty()) return pace;
  for (const auto* machine : fleet.off_duty((*orders.begin())->pool)) {
    const bool changing =
        machine->state == Machine::State::kReleasing ||
        (machine->state == Machine::State::kBooting && machine->addresses.empty());
    if (changing && machine->stint.source == source) changing_since(machine->since);
  }
  return pace;
}

}  // namespace

void Sources::configure(const Config& config) {
  for (auto& [name, lane] : lanes_) lane.connection.reset();
  std::map<std::string, std::shared_ptr<Cloud>> clouds;
  for (const auto& pool : config.pools) {
    for (const auto& source : pool.sources) {
      const auto& settings = config.clouds.at(source.cloud);
      auto& cloud = clouds[source.cloud];
      if (!cloud)
        cloud =
            host_.system.make_cloud({config.install_id, settings,
                                     [&clock = host_.clock] { return clock.now(); }, config.pools});
      Lane& lane = lanes_[source.name];
      lane.connection =
          std::make_shared<Connection>(Connection{cloud, cloud->make_provider(pool, source)});
      lane.poll = settings.poll;
      lane.not_before = lane.rights_due = {};
      lane.has_news = true;
    }
  }
}

void Sources::note_changes(const Fleet& fleet) {
  for (const auto& [key, change] : fleet.orders().changes()) {
    const auto* order = fleet.orders().find(key);
    if (order == nullptr) continue;
    const bool is_new = !change.before && !order->stray();
    if (is_new || (order->state == Order::State::kReleasing &&
                   (!change.before || change.before->state != order->state)))
      lanes_.at(order->source).has_news = true;
  }
  for (const auto& [id, change] : fleet.machines().changes()) {
    const auto* machine = fleet.machines().find(id);
    if (machine != nullptr && machine->state == Machine::State::kReleasing &&
        machine->may_be_deleted() && !(change.before && change.before->may_be_deleted()))
      lanes_.at(machine->stint.source).has_news = true;
  }
}

Instant Sources::dispatch(const State& state) {
  auto next = Instant::max();
  for (auto& [name, lane] : lanes_) {
    // A round goes on from what the last one found, so a pass must have taken that in.
    if (lane.busy || !lane.connection ||
        std::ranges::count(reports_, name, &CloudReport::source) > 0)
      continue;
    if (!lane.pace && !lane.has_news)
      lane.pace = pace_of(state.fleet, name, lane.poll, host_.clock.now());
    const auto due = std::max(lane.not_before,
                              lane.has_news ? Instant{} : lane.finished + lane.pace.value_or(0s));
    if (due <= host_.clock.instant()) {
      start_round(name, lane, state);
    } else {
      next = std::min(next, due);
    }
  }
  return next;
}

void Sources::start_round(const std::string& name, Lane& lane, const State& state) {
  const auto now = host_.clock.instant();
  auto orders = cloud_work(state.fleet, name);
  lane.busy = true;
  lane.has_news = false;
  lane.pace.reset();
  const bool lacks = !state.sourcing.sources.get(name).cannot_release.empty();
  // Some clouds can answer for a right only about a machine that exists.
  const bool holds =
      std::ranges::any_of(orders, [](const OrderSpec& spec) { return !spec.machines.empty(); });
  const RoundPlan plan{(holds && !lane.asked_with_machine) || now >= lane.rights_due, lacks};
  if (plan.asks_rights) {
    lane.rights_due = now + kRightsKept;
    lane.asked_with_machine = holds;
  }
  if (lacks) lane.rights_due = std::min(lane.rights_due, now + kLackKept);
  ask(name, [this, name, orders = std::move(orders), plan](Provider& provider) mutable -> Task {
    return [this, report = run_round(provider, name, std::move(orders), plan)]() mutable {
      finish_round(std::move(report));
    };
  });
}

void Sources::finish_round(CloudReport report) {
  Lane& lane = lanes_.at(report.source);
  const auto any_step = [&](auto predicate) {
    return std::ranges::any_of(report.steps, predicate);
  };
  const bool moved = any_step([](const Step& step) { return !step.error; });
  const bool troubled = !report.seen || (!moved && any_step([](const Step& step) {
    return step.error->kind != CloudError::Kind::kNoCapacity;
  }));
  if (report.lacks && report.lacks->empty() == lane.lacks) {
    lane.lacks = !lane.lacks;
    // Other sources may have the same credentials, so they ask again at once.
    for (auto& [name, other] : lanes_) {
      other.rights_due = {};
      other.has_news = true;
    }
  }
  lane.busy = false;
  lane.failures = troubled ? lane.failures + 1 : 0;
  lane.finished = host_.clock.instant();
  lane.has_news = lane.has_news || moved;
  if (troubled) {
    const auto backoff =
        std::min<Duration>(250ms * (1 << std::min(lane.failures, 8)), kLongestBackoff);
    lane.not_before = lane.finished + backoff * static_cast<int>(50 + jitter_() % 51) / 100;
  }
  reports_.push_back(std::move(report));
}

void Sources::ask(const std::string& source, std::function<Task(Provider&)> work) {
  host_.threads.run("source " + source,
                    [connection = lanes_.at(source).connection, work = std::move(work)] {
                      return work(*connection->provider);
                    });
}

}  // namespace capacity
