#include "broker/sources.h"

#include <algorithm>

#include "providers/clouds.h"
#include "system/clock.h"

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
Clock::duration changing_for(Seconds elapsed, Seconds poll) {
  return std::clamp<Clock::duration>(Clock::duration(elapsed) / 20, kQuickRound, poll);
}

// How long each source can go without a round.
std::map<std::string, Clock::duration> paces(
    const State& state, const std::function<Seconds(const std::string&)>& poll) {
  std::map<std::string, Clock::duration> pace;
  const auto now = wall_clock();
  const auto at_most = [&](const std::string& source, Clock::duration interval) {
    auto& current = pace.try_emplace(source, interval).first->second;
    current = std::min(current, interval);
  };
  for (const auto& [key, order] : state.orders) {
    const auto slow = poll(order.source);
    if (order.state == Order::State::kQueued) at_most(order.source, slow);
    if (order.state < Order::State::kQueued)
      at_most(order.source, changing_for(now - order.created, slow));
    if (order.state == Order::State::kReleasing) {
      at_most(order.source, changing_for(now - order.withdrawn, slow));
    }
  }
  for (const auto& [id, machine] : state.machines) {
    const bool changing = machine.state == Machine::State::kReleasing ||
                          (machine.state == Machine::State::kBooting && machine.addresses.empty());
    if (changing) {
      at_most(machine.stint.source, changing_for(now - machine.since, poll(machine.stint.source)));
    }
  }
  return pace;
}

bool asks_the_same(const std::vector<OrderSpec>& before, const std::vector<OrderSpec>& now) {
  return std::ranges::all_of(now, [&](const OrderSpec& spec) {
    const auto old = std::ranges::lower_bound(before, spec.key, std::less{}, &OrderSpec::key);
    return old != before.end() && old->key == spec.key && old->goal == spec.goal &&
           old->unwanted.size() >= spec.unwanted.size();
  });
}

}  // namespace

void Sources::configure(const Config& config) {
  for (auto& [name, lane] : lanes_) lane.connection.reset();
  std::map<std::string, std::shared_ptr<Cloud>> clouds;
  for (const auto& pool : config.pools) {
    for (const auto& source : pool.sources) {
      const auto& settings = config.clouds.at(source.cloud);
      auto& cloud = clouds[source.cloud];
      if (!cloud) cloud = make_cloud({config.install_id, settings, wall_clock, config.pools});
      Lane& lane = lanes_[source.name];
      lane.connection =
          std::make_shared<Connection>(Connection{cloud, cloud->make_provider(pool, source)});
      lane.poll = settings.poll;
      lane.finished = lane.not_before = lane.rights_due = {};
    }
  }
}

void Sources::dispatch(const State& state) {
  auto work = cloud_work(state);
  const auto pace = paces(state, [&](const std::string& source) { return lanes_.at(source).poll; });
  const auto now = Clock::now();
  for (auto& [name, lane] : lanes_) {
    if (lane.busy || !lane.connection) continue;
    auto& orders = work[name];
    const auto own = pace.find(name);
    const Clock::duration interval = own == pace.end() ? lane.poll * kPollsWhenQuiet : own->second;
    lane.due = std::max(asks_the_same(lane.asked, orders) ? lane.finished + interval : now,
                        lane.not_before);
    if (lane.finished != Clock::time_point{} && lane.due > now) continue;
    if (lane.not_before > now) continue;
    lane.busy = true;
    lane.asked = orders;
    const auto health = state.sources.find(name);
    const bool lacks = health != state.sources.end() && !health->second.cannot_release.empty();
    // Some clouds can answer for a right only about a machine that exists.
    const bool holds =
        std::ranges::any_of(orders, [](const OrderSpec& spec) { return !spec.machines.empty(); });
    const bool first_machine = holds && !lane.asked_with_machine;
    const RoundPlan plan{first_machine || now >= lane.rights_due, lacks};
    if (plan.asks_rights) {
      lane.rights_due = now + kRightsKept;
      lane.asked_with_machine = holds;
    }
    if (lacks) lane.rights_due = std::min(lane.rights_due, now + kLackKept);
    ask(name, [this, source = name, specs = std::move(orders), plan](Provider& provider) -> Task {
      return [this, report = run_round(provider, source, specs, plan)] { finish_round(report); };
    });
  }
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
    for (auto& [name, other] : lanes_) other.finished = other.rights_due = {};
  }
  lane.busy = false;
  lane.failures = troubled ? lane.failures + 1 : 0;
  lane.finished = moved ? Clock::time_point{} : Clock::now();
  if (troubled) {
    const auto backoff =
        std::min<Clock::duration>(250ms * (1 << std::min(lane.failures, 8)), kLongestBackoff);
    lane.not_before = Clock::now() + backoff * static_cast<int>(50 + jitter_() % 51) / 100;
  }
  reports_.push_back(std::move(report));
}

Clock::time_point Sources::next_due() const {
  auto next = Clock::time_point::max();
  for (const auto& [name, lane] : lanes_) {
    if (!lane.busy && lane.connection) next = std::min(next, lane.due);
  }
  return next;
}

void Sources::ask(const std::string& source, std::function<Task(Provider&)> work) {
  Lane& lane = lanes_.at(source);
  lane.worker.post([this, connection = lane.connection, work = std::move(work)] {
    inbox_.post(work(*connection->provider));
  });
}

}  // namespace capacity
