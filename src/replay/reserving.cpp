#include "replay/reserving.h"

#include <cmath>

namespace capacity::model {
namespace {

// What the dearest machine of each moment, the second dearest and so on have added up to.
struct Level {
  double micros = 0;
  double hours = 0;
};

double hours_of(Seconds time) { return std::chrono::duration<double>(time) / 1h; }

std::vector<Level> levels_of(const std::vector<Rental>& rentals, billing::Interval period) {
  std::vector<std::tuple<Time, Money, int>> changes;
  for (const auto& rental : rentals) {
    const auto held = period.within({rental.from, rental.to});
    if (held.empty()) continue;
    changes.emplace_back(held.from, rental.price, 1);
    changes.emplace_back(held.to, rental.price, -1);
  }
  std::ranges::sort(changes);
  std::vector<Level> levels;
  std::map<Money, int, std::greater<>> rented;
  Time last;
  for (const auto& [time, price, change] : changes) {
    if (const auto hours = hours_of(time - std::exchange(last, time)); hours > 0) {
      std::size_t level = 0;
      for (const auto& [paid, count] : rented) {
        levels.resize(std::max(levels.size(), level + count));
        for (int i = 0; i < count; ++i, ++level) {
          levels[level].micros += static_cast<double>(paid.micros) * hours;
          levels[level].hours += hours;
        }
      }
    }
    if ((rented[price] += change) == 0) rented.erase(price);
  }
  return levels;
}

}  // namespace

Reserving worth_reserving(const std::vector<Rental>& rentals, billing::Interval period,
                          Money price) {
  const auto one_costs = cost_of(price, 1, period.length());
  Reserving worth;
  double hours = 0;
  for (const auto& level : levels_of(rentals, period)) {
    const Money replaced{std::llround(level.micros)};
    if (replaced <= one_costs) break;
    ++worth.machines;
    worth.saves += replaced - one_costs;
    hours += level.hours;
  }
  if (worth.machines > 0) worth.in_use = hours / worth.machines / hours_of(period.length());
  return worth;
}

Money list_price(const Pool& pool) {
  std::optional<Money> reliable;
  Money dearest;
  for (const auto& source : pool.sources) {
    if (source.traits.prepaid) continue;
    dearest = std::max(dearest, source.price);
    if (source.traits.reliable())
      reliable = std::min(reliable.value_or(source.price), source.price);
  }
  return reliable.value_or(dearest);
}

}  // namespace capacity::model
