#include "providers/shared/listed.h"
#include "providers/shared/nova_words.h"

#include <algorithm>
#include <set>

#include "providers/openstack/check.h"
#include "providers/openstack/providers.h"
#include "providers/openstack/server.h"
#include "providers/shared/encoding.h"

namespace capacity::openstack {
namespace {

// Its rules let it read only one server at a time, so those at rest are read seldom.
constexpr Seconds kRestingReadEvery = 60s;

class ListedServers final : public Provider {
 public:
  ListedServers(Nova& nova, Source source, std::vector<std::string> taken)
      : nova_(nova),
        source_(std::move(source)),
        ids_(source_.settings.get<std::vector<std::string>>("servers")),
        taken_(std::move(taken)),
        shelves_(source_.settings.get("release") == "shelve") {
    std::erase_if(ids_, [&](const std::string& id) { return contains(taken_, id); });
  }

  CloudResult<Observation> observe(const std::vector<OrderSpec>& orders) override {
    notes_.clear();
    if (const auto session = nova_.log_in(); !session) return tl::unexpected(session.error());
    Observation seen;
    std::set<std::string> held;
    int wanted = 0;
    for (const auto& order : orders) {
      auto& notes = notes_[order.key] = read_notes(order);
      if (notes.stage == Stage::kNew && order.goal == OrderSpec::Goal::kGone) {
        for (const auto& id : adopted_machines(order, source_.name, ids_)) notes.servers[id];
      } else if (notes.stage == Stage::kNew) {
        wanted += order.count;
      }
      for (const auto& entry : notes.servers) held.insert(entry.first);
    }
    for (const auto& order : orders) {
      auto view = observe_order(order, notes_[order.key]);
      if (!view) return tl::unexpected(view.error());
      seen.orders.push_back(*view);
    }
    return observe_rest(held, wanted, seen).map([&] { return seen; });
  }

  std::vector<Step> advance(const std::vector<OrderSpec>& orders,
                            const Observation& seen) override {
    return take_steps(orders, std::exchange(notes_, {}), [&](const OrderSpec& order, Notes& notes) {
      if (order.goal == OrderSpec::Goal::kGone || notes.stage == Stage::kGranted) {
        return put_to_rest(order, notes);
      }
      if (notes.stage == Stage::kNew) return claim(order, notes);
      const auto view = std::ranges::find(seen.orders, order.key, &OrderView::key);
      return view->phase == OrderView::Phase::kFailed ? Deeds{} : wake(notes);
    });
  }

  std::vector<Finding> check() override { return check_listed(nova_, source_, taken_); }

 private:
  struct Reading {
    Server server;
    Time at;
  };

  bool at_rest(const Server& server) const {
    return !server.exists() ||
           (server.task.empty() && (server.shelved() || (!shelves_ && server.status == "SHUTOFF")));
  }

  // From Nova, unless what we have is younger than `age`.
  CloudResult<Server> read(const std::string& id, Seconds age) {
    const auto known = readings_.find(id);
    if (known != readings_.end() && nova_.now() < known->second.at + age)
      return known->second.server;
    return read_server(nova_, id).map([&](const Server& server) {
      readings_[id] = {server, nova_.now()};
      return server;
    });
  }

  Seconds steady_age() const { return nova_.context().config.poll - 1s; }

  CloudResult<OrderView> observe_order(const OrderSpec& order, Notes& notes) {
    OrderView view{.key = order.key};
    const bool waking = order.goal == OrderSpec::Goal::kUp && notes.stage == Stage::kAnnounced;
    bool all_running = true;
    bool all_at_rest = true;
    for (const auto& [id, asked] : notes.servers) {
      const bool steady = notes.stage == Stage::kGranted && !is_unwanted(order, id);
      const auto server = read(id, steady ? steady_age() : 0s);
      if (!server) return tl::unexpected(server.error());
      if (contains(order.machines, id) || server->status == "ACTIVE") {
        view.machines.push_back(machine_of(*server));
        if (at_rest(*server)) view.machines.back().state = CloudMachine::State::kGone;
      }
      all_running = all_running && server->running();
      all_at_rest = all_at_rest && at_rest(*server);
      if (waking && !view.error) view.error = failure_of(*server, asked);
    }
    if (waking && all_running) notes.stage = Stage::kGranted;
    if (waking && !all_running && !view.error) view.error = stuck(order, nova_.now());
    if (order.goal == OrderSpec::Goal::kGone) {
      if (all_at_rest) view.phase = OrderView::Phase::kAbsent;
    } else if (view.error) {
      view.phase = OrderView::Phase::kFailed;
    } else if (notes.stage == Stage::kGranted) {
      view.phase = OrderView::Phase::kGranted;
    }
    return view;
  }

  // Nova sets the task before it answers, so a woken server that has none and is not running has
  // failed. Only the action log says so.
  std::optional<CloudError> failure_of(const Server& server, const Asked& asked) {
    using Kind = CloudError::Kind;
    if (!server.exists())
      return CloudError{Kind::kPermanent, "server " + server.id + " was deleted"};
    if (asked.verb.empty() || !server.task.empty() || server.status == "ACTIVE")
      return std::nullopt;
    auto words = fmt::format("{} left server {} {}", asked.verb, server.id, server.status);
    if (!server.fault.empty()) words += ": " + server.fault;
    if (!asked.request.empty()) {
      const auto log = nova_
                           .get(fmt::format("/servers/{}/os-instance-actions/{}", server.id,
                                            url_encode(asked.request)))
                           .value_or(Json());
      for (const auto& event : json_at(log, "instanceAction", "events")) {
        if (text_at(event, "result") != "Error") continue;
        words += fmt::format("; Nova's log of {} has an error in {}", asked.request,
                             text_at(event, "event"));
      }
    }
    const auto otherwise = server.status == "ERROR" ? Kind::kPermanent : Kind::kNoCapacity;
    return CloudError{shortage_in_nova_words(server.fault).value_or(otherwise), one_line(words)};
  }

  // Finds servers for new orders, and those that are up for nobody. An admin keeps one out of both
  // by locking it.
  CloudResult<> observe_rest(const std::set<std::string>& held, int wanted, Observation& seen) {
    free_.clear();
    std::optional<CloudError> refusal;
    bool any_read = !held.empty();
    for (const auto& id : ids_) {
      if (held.contains(id)) continue;
      const bool needed = std::ssize(free_) < wanted;
      const bool resting = readings_.contains(id) && at_rest(readings_[id].server);
      const auto server = read(id, needed ? 0s : resting ? kRestingReadEvery : steady_age());
      // One server that the rules leave out must not hold up the others.
      if (!server && server.error().kind == CloudError::Kind::kAuth) {
        refusal = server.error();
        readings_[id] = {{.id = id}, nova_.now()};
        continue;
      }
      if (!server) return tl::unexpected(server.error());
      any_read = true;
      if (!server->exists() || server->locked) continue;
      if (at_rest(*server)) {
        if (needed) free_.push_back(id);
      } else if (server->task.empty()) {
        seen.orders.push_back(
            {.key = listed_stray_key(source_.name, id), .machines = {machine_of(*server)}});
      }
    }
    if (refusal && !any_read) return tl::unexpected(*refusal);
    return {};
  }

  Deeds claim(const OrderSpec& order, Notes& notes) {
    const auto claimed = claim_listed(free_, order.count);
    if (!claimed) return {.error = claimed.error()};
    for (const auto& id : *claimed) notes.servers[id];
    notes.stage = Stage::kAnnounced;
    return {};
  }

  bool ask(const std::string& id, const std::string& verb, Asked& asked, Deeds& deeds) {
    const auto request = nova_.post("/servers/" + id + "/action", {{verb, nullptr}});
    if (!request) {
      deeds.error = request.error();
      return false;
    }
    asked = {verb, *request, nova_.now()};
    deeds.changes.push_back(fmt::format("{} server {}", verb, id));
    return true;
  }

  Deeds wake(Notes& notes) {
    Deeds deeds;
    for (auto& [id, asked] : notes.servers) {
      if (!asked.verb.empty()) continue;
      const auto& server = readings_.at(id).server;
      if (!at_rest(server)) {
        asked = {"waking", "", nova_.now()};  // our call worked, and its reply was lost
      } else if (!ask(id, server.shelved() ? "unshelve" : "os-start", asked, deeds)) {
        break;
      }
    }
    return deeds;
  }

  Deeds put_to_rest(const OrderSpec& order, Notes& notes) {
    // A server is free for other orders once its end is reported, as it was in this round.
    std::erase_if(notes.servers, [&](const auto& entry) {
      return order.goal == OrderSpec::Goal::kUp && at_rest(readings_.at(entry.first).server);
    });
    Deeds deeds;
    for (auto& [id, asked] : notes.servers) {
      const auto& server = readings_.at(id).server;
      if (!is_unwanted(order, id) || at_rest(server) || !server.task.empty()) continue;
      // A server in ERROR can only be stopped.
      const auto* verb = shelves_ && server.status != "ERROR" ? "shelve" : "os-stop";
      if (asked.due(verb, nova_.now())) ask(id, verb, asked, deeds);
      if (deeds.error && deeds.error->kind == CloudError::Kind::kThrottled) break;
    }
    return deeds;
  }

  Nova& nova_;
  Source source_;
  std::vector<std::string> ids_;
  std::vector<std::string> taken_;
  bool shelves_;
  std::map<std::string, Reading> readings_;
  // From observe() to the advance() of the same round.
  std::map<OrderKey, Notes> notes_;
  std::vector<std::string> free_;
};

}  // namespace

std::unique_ptr<Provider> make_listed(Nova& nova, const Source& source,
                                      std::vector<std::string> taken) {
  return std::make_unique<ListedServers>(nova, source, std::move(taken));
}

}  // namespace capacity::openstack
