#include <algorithm>
#include <set>

#include "providers/openstack/check.h"
#include "providers/openstack/create_body.h"
#include "providers/openstack/providers.h"
#include "providers/openstack/server.h"
#include "providers/shared/encoding.h"
#include "providers/shared/nova_words.h"

namespace capacity::openstack {
namespace {

constexpr const char* kInstallKey = "slurm-capacity-install";
constexpr const char* kSourceKey = "slurm-capacity-source";
constexpr const char* kOrderKey = "slurm-capacity-order";
// The longest that we allow for a call on its way to Nova, or a list that lags.
constexpr Seconds kSettleTime = 60s;
// Nova puts a server in ERROR first, and records why a moment later.
constexpr Seconds kTimeForFault = 10s;

using Servers = std::map<std::string, Server>;  // by id

CloudMachine created_machine(const Server& server) {
  auto machine = machine_of(server);
  machine.started = server.created;
  return machine;
}

bool lacks_fault(const Server& server) { return server.status == "ERROR" && server.fault.empty(); }

CloudError fault_of(const Server& server) {
  const bool names_a_quota = lower(server.fault).find("quota") != std::string::npos;
  return {names_a_quota
              ? CloudError::Kind::kQuota
              : shortage_in_nova_words(server.fault).value_or(CloudError::Kind::kPermanent),
          server.fault.empty() ? "server " + server.id + " is in ERROR" : server.fault};
}

class CreatedServers final : public Provider {
 public:
  CreatedServers(Nova& nova, Pool pool, Source source)
      : nova_(nova),
        pool_(std::move(pool)),
        source_(std::move(source)),
        prefix_(fmt::format("cap-{}-", nova.context().install_id)) {}

  CloudResult<Observation> observe(const std::vector<OrderSpec>& orders) override {
    notes_.clear();
    if (auto listed = list_servers(); !listed) return tl::unexpected(listed.error());
    Observation seen;
    for (const auto& order : orders) {
      auto& notes = notes_[order.key] = read_notes(order);
      auto view = observe_order(order, notes, servers_[order.key]);
      if (!view) return tl::unexpected(view.error());
      seen.orders.push_back(*view);
    }
    std::erase_if(unsent_, [&](const OrderKey& key) { return !notes_.contains(key); });
    for (const auto& [key, servers] : servers_) {
      if (notes_.contains(key)) continue;
      auto& stray = seen.orders.emplace_back(OrderView{.key = key});
      for (const auto& entry : servers) stray.machines.push_back(created_machine(entry.second));
    }
    return seen;
  }

  std::vector<Step> advance(const std::vector<OrderSpec>& orders,
                            const Observation& /*seen*/) override {
    return take_steps(orders, std::exchange(notes_, {}), [&](const OrderSpec& order, Notes& notes) {
      if (order.goal == OrderSpec::Goal::kGone || notes.stage == Stage::kGranted) {
        return delete_servers(order, notes);
      }
      if (notes.stage == Stage::kNew) {
        notes.stage = Stage::kAnnounced;
        unsent_.insert(order.key);
        return Deeds{};
      }
      return unsent_.contains(order.key) ? create_servers(order, notes) : Deeds{};
    });
  }

  std::vector<Finding> check() override { return check_created(nova_, pool_, source_); }

 private:
  CloudResult<> list_servers() {
    servers_.clear();
    const auto first_page = "/servers/detail?limit=1000&name=" + url_encode("^" + prefix_);
    for (auto target = first_page;;) {
      const auto page = nova_.get(target);
      if (!page) return tl::unexpected(page.error());
      const auto& servers = json_at(*page, "servers");
      for (const auto& json : servers) {
        const auto& marks = json_at(json, "metadata");
        if (text_at(marks, kInstallKey) != nova_.context().install_id ||
            text_at(marks, kSourceKey) != source_.name) {
          continue;
        }
        const auto server = server_of(json);
        servers_[{text_at(marks, kOrderKey)}][server.id] = server;
      }
      if (servers.empty() || json_at(*page, "servers_links").empty()) return {};
      // The link itself may name a host that only the cloud's own proxy can reach.
      target = first_page + "&marker=" + url_encode(text_at(servers.back(), "id"));
    }
  }

  // A list leaves out the servers of a cell that is down, so each absence is confirmed.
  CloudResult<> confirm_servers(const OrderSpec& order, Notes& notes, Servers& servers) {
    for (const auto& id : order.machines) notes.servers[id];
    for (const auto& entry : servers) notes.servers[entry.first];
    for (const auto& entry : notes.servers) {
      const auto listed = servers.find(entry.first);
      if (listed != servers.end() && !lacks_fault(listed->second)) continue;
      const auto server = read_server(nova_, entry.first);
      if (!server) return tl::unexpected(server.error());
      servers[entry.first] = *server;
    }
    return {};
  }

  CloudResult<OrderView> observe_order(const OrderSpec& order, Notes& notes, Servers& servers) {
    if (auto done = confirm_servers(order, notes, servers); !done)
      return tl::unexpected(done.error());
    const bool coming = notes.stage == Stage::kSent ||
                        (notes.stage == Stage::kAnnounced && !unsent_.contains(order.key));
    if (coming && std::ssize(servers) >= order.count) notes.stage = Stage::kListed;
    const bool short_of_servers = coming && notes.stage != Stage::kListed;
    if (short_of_servers && !notes.waiting_since) notes.waiting_since = nova_.now();
    const bool more_may_appear =
        short_of_servers && nova_.now() < *notes.waiting_since + kSettleTime;

    OrderView view{.key = order.key};
    for (const auto& [id, server] : servers) {
      // One that never ran was never billed.
      if (contains(order.machines, id) || server.status == "ACTIVE") {
        view.machines.push_back(created_machine(server));
      }
    }
    if (order.goal == OrderSpec::Goal::kGone) {
      const bool any =
          std::ranges::any_of(servers, [](const auto& s) { return s.second.exists(); });
      if (!any && !more_may_appear) view.phase = OrderView::Phase::kAbsent;
      return view;
    }
    if (short_of_servers && !more_may_appear) {
      view.error = {CloudError::Kind::kUnknown,
                    "the servers did not appear, and Nova cannot tell a repeat from a new order"};
    } else if (notes.stage == Stage::kListed) {
      view.error = follow_build(order, notes, servers);
    }
    if (view.error) view.phase = OrderView::Phase::kFailed;
    if (notes.stage == Stage::kGranted) view.phase = OrderView::Phase::kGranted;
    return view;
  }

  std::optional<CloudError> follow_build(const OrderSpec& order, Notes& notes,
                                         const Servers& servers) const {
    bool all_running = true;
    for (const auto& [id, server] : servers) {
      if (lacks_fault(server)) {
        auto& first_seen = notes.servers[id].at;
        if (first_seen == Time{}) first_seen = nova_.now();
        if (nova_.now() < first_seen + kTimeForFault) return std::nullopt;
      }
      if (server.status == "ERROR") return fault_of(server);
      if (machine_of(server).state != CloudMachine::State::kUp) {
        return CloudError{CloudError::Kind::kNoCapacity,
                          "server " + id + " ended before it was of use"};
      }
      all_running = all_running && server.running();
    }
    if (!all_running) return stuck(order, nova_.now());
    notes.stage = Stage::kGranted;
    return std::nullopt;
  }

  // Nova has no idempotency key, so only the process that announced the call makes it, and once.
  Deeds create_servers(const OrderSpec& order, Notes& notes) {
    const auto overrides = read_server_overrides(source_);
    if (!overrides) return {.error = overrides.error()};
    const std::map<std::string, std::string> marks = {{kInstallKey, nova_.context().install_id},
                                                      {kSourceKey, source_.name},
                                                      {kOrderKey, order.key.value}};
    const auto request = nova_.create_servers(
        create_body(source_, prefix_ + order.key.value, order.count, marks, *overrides));
    if (request || request.error().kind == CloudError::Kind::kUnknown) unsent_.erase(order.key);
    if (!request) return {.error = request.error()};
    notes.stage = Stage::kSent;
    return {{fmt::format("created {} named {}{}", counted(order.count, "server"), prefix_,
                         order.key.value)}};
  }

  Deeds delete_servers(const OrderSpec& order, Notes& notes) {
    Deeds deeds;
    for (const auto& [id, server] : servers_[order.key]) {
      if (!server.exists()) {
        // Those of an order that is not whole yet still count towards it.
        if (notes.stage >= Stage::kListed) notes.servers.erase(id);
        continue;
      }
      auto& asked = notes.servers[id];
      if (!is_unwanted(order, id) || server.task == "deleting" ||
          !asked.due("delete", nova_.now())) {
        continue;
      }
      if (const auto done = nova_.remove("/servers/" + id); !done) {
        deeds.error = done.error();
        if (done.error().kind == CloudError::Kind::kThrottled) break;
        continue;
      }
      asked = {"delete", "", nova_.now()};
      deeds.changes.push_back("deleted server " + id);
    }
    return deeds;
  }

  Nova& nova_;
  Pool pool_;
  Source source_;
  std::string prefix_;
  std::set<OrderKey> unsent_;  // announced by us, and certainly not created
  // From observe() to the advance() of the same round.
  std::map<OrderKey, Notes> notes_;
  std::map<OrderKey, Servers> servers_;
};

}  // namespace

std::unique_ptr<Provider> make_created(Nova& nova, const Pool& pool, const Source& source) {
  return std::make_unique<CreatedServers>(nova, pool, source);
}

}  // namespace capacity::openstack
