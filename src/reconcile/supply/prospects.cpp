#include "reconcile/supply/prospects.h"

#include <algorithm>
#include <iterator>

#include "capacity/pool.h"

namespace capacity::reconciling {
namespace {

constexpr std::size_t kQueueTimesKept = 8;
constexpr std::size_t kLivesKept = 32;
constexpr Seconds kQueueUntried = 30min;
// Every zone is credited with one such life, so that it is tried, and one loss does not damn it.
constexpr Seconds kLifeUntried = 3h;
// Demand for Spot follows the day. Forgetting what is older also gives a bad zone another try.
constexpr Seconds kLivesCountFor = kDay;
// A job keeps slack for one loss in so much work. Too little strands it on a dear source to its
// end.
constexpr Seconds kWorkForOneLoss = 2h;
// What it keeps and never needs has been bought at the dear price, and this bounds that.
constexpr int kWorkPerSlackKept = 10;

template <class T>
void keep_latest(std::vector<T>& all, T one, std::size_t most) {
  if (all.size() >= most) all.erase(all.begin());
  all.push_back(one);
}

std::vector<Life> lives_in(const SourceState& health, const std::string& zone, Time now) {
  std::vector<Life> lives;
  if (const auto seen = health.lives.find(zone); seen != health.lives.end()) {
    std::ranges::copy_if(seen->second, std::back_inserter(lives),
                         [&](const Life& life) { return now <= life.ended + kLivesCountFor; });
  }
  return lives;
}

Seconds time_per_loss(const std::vector<Life>& lives) {
  Seconds held = kLifeUntried;
  for (const auto& life : lives) held += life.length;
  return held / (1 + std::ranges::count(lives, true, &Life::preempted));
}

// What an hour on `source` costs, as a share of one on `other`.
double share_of_cost(const Pool& pool, const Source& source, const Source& other) {
  const auto share = [](Money a, Money b) {
    return b == Money{} ? 1 : static_cast<double>(a.micros) / static_cast<double>(b.micros);
  };
  if (rate_of(pool, source) != rate_of(pool, other))
    return share(rate_of(pool, source), rate_of(pool, other));
  return share(source.traits.prepaid ? Money{} : source.price, other.price);
}

// What a move would save if the new machine had that life, in time on the job's present source.
std::chrono::duration<double> saving_of(const Course& course, double share, const Life& life) {
  const auto boot = course.pool->boot_allowance;
  const auto change = boot + course.warning;
  // The job is still on its old machine then, so only the new one's time is wasted.
  if (life.preempted && life.length < boot) return -life.length * share;
  const auto worked = std::min(life.length, course.left) - change;
  const auto saving = worked * (1 - share) - change * share;
  if (!life.preempted || life.length >= course.left) return saving;
  return saving - change - std::clamp(worked, 0s, course.at_risk.value_or(0s)) * share;
}

// Most lives are short and a few very long, so a move is judged by each and not by their mean.
bool repays(const Course& course, const Source& source, const std::vector<Life>& lives) {
  const double share = share_of_cost(*course.pool, source, *course.current);
  if (!source.traits.preemptible) return saving_of(course, share, {.length = course.left}) > 0s;
  // The credit runs out, or a job would pay without end for machines that are lost as they boot.
  const double credit = 1 - static_cast<double>(lives.size()) / kLivesKept;
  auto saving = credit * saving_of(course, share, {.length = kLifeUntried, .preempted = true});
  for (const auto& life : lives) saving += saving_of(course, share, life);
  return saving > 0s;
}

}  // namespace

void note_queue_time(Sourcing& sourcing, const Order& order, Seconds time, bool is_granted) {
  // An estimate, or a wait that was given up, says only that the queue takes at least so long.
  const auto& known = sourcing.sources.get(order.source).queue_times;
  if (!is_granted && time <= (known.empty() ? kQueueUntried : std::ranges::max(known))) return;
  keep_latest(sourcing.sources.edit(order.source).queue_times, time, kQueueTimesKept);
}

void note_life(Sourcing& sourcing, const Order& order, bool preempted, Time now) {
  auto& lives = sourcing.sources.edit(order.source).lives[order.zone];
  const Life life{now, now - order.created, preempted};
  // The machines of one order that go together say no more than one does.
  if (lives.empty() || lives.back() != life) keep_latest(lives, life, kLivesKept);
}

Seconds time_in_queue(const Sourcing& sourcing, const Source& source) {
  if (!source.traits.queues) return 0s;
  const auto& known = sourcing.sources.get(source.name).queue_times;
  return known.empty() ? source.wait.value_or(kQueueUntried) : std::ranges::max(known);
}

Seconds slack_to_keep(const Course& course) {
  const auto each = course.pool->boot_allowance + course.at_risk.value_or(0s);
  return std::min(each * course.left.count() / kWorkForOneLoss.count(),
                  course.left / kWorkPerSlackKept);
}

std::vector<std::string> zones_worth_asking(const Sourcing& sourcing, const Course& course,
                                            const Source& source, Time now) {
  const auto lives = [&](const std::string& zone) {
    return lives_in(sourcing.sources.get(source.name), zone, now);
  };
  auto zones = source.zones;
  if (course.current != nullptr)
    std::erase_if(zones, [&](const auto& zone) { return !repays(course, source, lives(zone)); });
  std::ranges::stable_sort(zones, std::greater{},
                           [&](const auto& zone) { return time_per_loss(lives(zone)); });
  return zones;
}

}  // namespace capacity::reconciling
