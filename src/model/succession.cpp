#include "model/succession.h"

#include <algorithm>
#include <set>

#include "capacity/pool.h"
#include "capacity/text.h"

namespace capacity {
namespace {

bool is_same_place(const CloudConfig& a, const CloudConfig& b) {
  return a.kind == b.kind && a.settings.place == b.settings.place;
}

std::optional<WarmSet>& set_of(Pool& pool, Mode mode) {
  return mode == Mode::kSemiStatic ? pool.semi_static : pool.user_exclusive;
}

// A pool that has left the file comes back with its shape and rate alone.
Pool& keep_pool(Config& next, const Pool& old) {
  const auto found = std::ranges::find(next.pools, old.name, &Pool::name);
  if (found != next.pools.end()) return *found;
  Pool& pool = next.pools.emplace_back(old);
  pool.sources.clear();
  pool.windows.clear();
  pool.semi_static = pool.user_exclusive = std::nullopt;
  return pool;
}

// A name stands for one source, so another pool cannot have it yet.
void keep_from_other_pools(Config& next, const Source& kept) {
  for (auto& pool : next.pools) {
    if (pool.name == kept.pool) continue;
    std::erase_if(pool.sources, [&](const Source& source) { return source.name == kept.name; });
    for (auto* set : {&pool.semi_static, &pool.user_exclusive}) {
      if (*set) std::erase((*set)->sources, kept.name);
    }
  }
}

void keep_source(const Config& running, Source old, Succession& succession) {
  Config& next = succession.config;
  const CloudConfig& cloud = running.clouds.at(old.cloud);
  const auto* listed = find_source(next, old.name);
  const bool in_same_pool = listed != nullptr && listed->pool == old.pool;
  if (in_same_pool && listed->kind == old.kind && listed->settings.place == old.settings.place &&
      is_same_place(next.clouds.at(listed->cloud), cloud)) {
    return;
  }
  succession.pending.push_back(
      fmt::format("source {} of pool {} has {} the config; it gets no new orders, and {} once its "
                  "machines have been given back",
                  old.name, old.pool, listed == nullptr ? "left" : "moved in",
                  listed == nullptr ? "is forgotten" : "moves"));
  old.standing = in_same_pool ? Source::Standing::kMoved : Source::Standing::kRemoved;
  if (in_same_pool) old.rate = listed->rate;
  // The file's cloud may have newer credentials. No name in a file has a space.
  const auto same = next.clouds.find(cloud.name);
  old.cloud = same != next.clouds.end() && is_same_place(same->second, cloud) ? cloud.name
                                                                              : "of " + old.name;
  next.clouds.try_emplace(old.cloud, cloud);

  keep_from_other_pools(next, old);
  auto& sources = keep_pool(next, *find_pool(running, old.pool)).sources;
  const auto place = std::ranges::find(sources, old.name, &Source::name);
  (place == sources.end() ? sources.emplace_back() : *place) = std::move(old);
}

}  // namespace

Result<Succession> succeed(const Config& running, Config file, const Fleet& fleet) {
  Succession succession{std::move(file)};
  Config& next = succession.config;
  for (const auto& [name, orders] : fleet.orders_by_source()) {
    const auto* old = find_source(running, name);
    if (old != nullptr) keep_source(running, *old, succession);
    const Order& order = **orders.begin();
    if (const auto* source = find_source(next, name);
        source == nullptr || source->pool != order.pool) {
      return fail(
          "the ledger has order {} at source {} of pool {}, and the config has no such source; put "
          "it back "
          "until the broker has started",
          order.key.value, name, order.pool);
    }
  }
  if (!fleet.orders().empty() && !running.install_id.empty() &&
      next.install_id != running.install_id) {
    next.install_id = running.install_id;
    succession.pending.push_back(
        fmt::format("install_id stays {} while machines or orders carry it", running.install_id));
  }
  for (auto& pool : next.pools) {
    for (const auto mode : {Mode::kSemiStatic, Mode::kUserExclusive}) {
      const auto prefix = partition_name(pool, mode) + "-";
      const auto member = fleet.serving().lower_bound(prefix);
      if (set_of(pool, mode) || member == fleet.serving().end() ||
          !member->first.starts_with(prefix))
        continue;
      set_of(pool, mode) = WarmSet{.max_machines = 1, .idle = 0s, .removed = true};
      succession.pending.push_back(
          fmt::format("{} has left the config; its machines are given back as their jobs end",
                      partition_name(pool, mode)));
    }
  }
  return succession;
}

}  // namespace capacity
