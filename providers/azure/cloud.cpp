#include <set>

#include "capacity/text.h"
#include "providers/azure/checks.h"
#include "providers/azure/grant.h"
#include "providers/azure/holding.h"
#include "providers/azure/rights.h"
#include "providers/azure/shape.h"
#include "providers/shared/listed.h"
#include "providers/shared/release_error.h"

namespace capacity {
namespace azure {
namespace {

using What = Asked::What;

// How long we watch for the effect of a call that may never have arrived.
constexpr Seconds kWatchTime = 2min;
constexpr Seconds kAskAgainAfter = 30s;

class SourceProvider final : public Provider {
 public:
  SourceProvider(Api& api, const CloudContext& context, Pool pool, const Source& source)
      : api_(api),
        context_(context),
        pool_(std::move(pool)),
        fleet_(api, context.install_id, source) {}

  CloudResult<Observation> observe(const std::vector<OrderSpec>& orders) override {
    auto listed = fleet_.list();
    if (!listed) return tl::unexpected(listed.error());
    vms_ = std::move(*listed);
    Observation seen;
    std::set<std::string> held;
    for (const auto& order : orders) {
      const auto notes = notes_of(order);
      if (const auto sure = confirm(notes); !sure) return tl::unexpected(sure.error());
      for (const auto& [name, asked] : notes.machines) held.insert(name);
      seen.orders.push_back(view_of(order, notes, vms_, fleet_, context_.now()));
    }
    return add_strays(orders, held, seen).map([&] { return std::move(seen); });
  }

  std::vector<Step> advance(const std::vector<OrderSpec>& orders,
                            const Observation& /*seen*/) override {
    auto free = fleet_.listed();
    std::erase_if(free,
                  [&](auto& name) { return !vms_[name].exists || !fleet_.is_off(vms_[name]); });
    for (const auto& order : orders) {
      for (const auto& [name, asked] : notes_of(order).machines) std::erase(free, name);
    }
    std::vector<Step> steps;
    for (const auto& order : orders) {
      const auto before = notes_of(order);
      auto notes = before;
      Step step{order.key};
      const bool is_new = notes.machines.empty() && !notes.granted;
      if (is_new && order.goal == OrderSpec::Goal::kUp) {
        claim(order, free, notes, step);
      } else {
        move_machines(order, notes, step);
      }
      step.progress = write_notes(notes);
      if (!step.error && step.progress == write_notes(before)) continue;
      steps.push_back(step);
      // The next order's calls would only wait for the same timeout.
      if (step.error && step.error->kind == CloudError::Kind::kUnknown) break;
    }
    return steps;
  }

  std::vector<Finding> check() override { return check_source(api_, fleet_, pool_); }

  CloudResult<std::vector<Right>> rights() override { return rights_of(api_, fleet_); }

 private:
  Notes notes_of(const OrderSpec& order) const {
    auto notes = read_notes(order.progress).value_or(Notes{});
    auto adopted = fleet_.is_listed()
                       ? adopted_machines(order, fleet_.source().name, fleet_.listed())
                       : order.machines;
    if (fleet_.is_listed() && !order.progress.empty()) adopted.clear();
    for (const auto& [name, vm] : vms_) {
      if (vm.order == order.key.value) adopted.push_back(name);
    }
    for (const auto& name : adopted) notes.machines.try_emplace(name, Asked{What::kUp});
    return notes;
  }

  // A list may lag, so whatever would end or fail an order is read again from the VM itself. It
  // may also show a listed VM still running for its last order, which must not pass for a start.
  // Now and then it leaves a power state out.
  CloudResult<> confirm(const Notes& notes) {
    const bool all_seem_running = std::ranges::all_of(
        notes.machines, [&](const auto& entry) { return vms_[entry.first].power == "running"; });
    for (const auto& [name, asked] : notes.machines) {
      auto& vm = vms_[name];
      const bool starting = asked.what != What::kDown && !notes.granted;
      const bool maybe_stale =
          fleet_.is_listed() && (asked.what == What::kClaimed || all_seem_running);
      const bool doubtful = fleet_.is_off(vm) || vm.power.empty() || vm.has_stopped() ||
                            fleet_.was_evicted(vm) ||
                            (starting && (vm.failure || is_leaving(vm) || maybe_stale));
      if (!doubtful) continue;
      if (auto read = fleet_.refresh(name, vm); !read) return read;
    }
    return {};
  }

  CloudResult<> add_strays(const std::vector<OrderSpec>& orders, const std::set<std::string>& held,
                           Observation& seen) {
    std::map<OrderKey, Notes> strays;
    const auto listed = fleet_.listed();
    for (auto& [name, vm] : vms_) {
      const bool ours = fleet_.is_listed() ? contains(listed, name) : !vm.order.empty();
      if (!ours || held.contains(name) || fleet_.is_off(vm)) continue;
      if (auto read = fleet_.refresh(name, vm); !read) return read;
      if (fleet_.is_off(vm)) continue;
      const auto key =
          fleet_.is_listed() ? listed_stray_key(fleet_.source().name, name) : OrderKey{vm.order};
      strays[key].machines[name] = {What::kUp};
    }
    for (const auto& [key, notes] : strays) {
      seen.orders.push_back(
          view_of({key, OrderSpec::Goal::kGone}, notes, vms_, fleet_, context_.now()));
    }
    std::erase_if(sure_, [&](const OrderKey& key) {
      return std::ranges::find(orders, key, &OrderSpec::key) == orders.end();
    });
    return {};
  }

  void claim(const OrderSpec& order, std::vector<std::string>& free, Notes& notes, Step& step) {
    const auto names =
        fleet_.is_listed() ? claim_listed(free, order.count) : fleet_.names_for(order);
    if (!names) step.error = names.error();
    for (const auto& name : names.value_or(std::vector<std::string>{})) notes.machines[name] = {};
    sure_.insert(order.key);
  }

  void move_machines(const OrderSpec& order, Notes& notes, Step& step) {
    const auto now = context_.now();
    const auto phase = view_of(order, notes, vms_, fleet_, now).phase;
    notes.granted = notes.granted || phase == OrderView::Phase::kGranted;
    std::vector<std::string> changes;
    std::optional<Additions> additions;
    for (auto& [name, asked] : notes.machines) {
      const auto& vm = vms_.at(name);
      const bool off = fleet_.is_off(vm);
      CloudResult<> outcome;
      if (!is_unwanted(order, notes, name, vm, fleet_, now)) {
        if (asked.what != What::kClaimed || phase == OrderView::Phase::kFailed) continue;
        if (off) outcome = bring_up(name, order.key, additions, changes);
        if (outcome) asked = {What::kUp, now};
      } else if (off) {
        if (asked.what == What::kClaimed && !sure_.contains(order.key)) {
          notes.watch_until = now + kWatchTime;
        }
        if (asked.what != What::kDown) asked = {What::kDown};
      } else if (!is_leaving(vm) &&
                 (asked.what != What::kDown || now >= asked.at + kAskAgainAfter)) {
        outcome = release(name, changes);
        if (outcome) asked = {What::kDown, now};
      }
      if (outcome) continue;
      step.error = outcome.error();
      if (step.error->kind == CloudError::Kind::kUnknown) sure_.erase(order.key);
      break;
    }
    step.change = join(changes, ", ");
    // Once the broker knows that a machine is gone, another order may have it.
    std::erase_if(notes.machines, [&](const auto& entry) {
      return notes.granted && order.goal == OrderSpec::Goal::kUp &&
             fleet_.is_off(vms_.at(entry.first)) && !contains(order.machines, entry.first);
    });
  }

  CloudResult<> bring_up(const std::string& name, const OrderKey& key,
                         std::optional<Additions>& additions, std::vector<std::string>& changes) {
    if (!additions) {
      auto read = fleet_.read_additions();
      if (!read) return tl::unexpected(read.error());
      additions = std::move(*read);
    }
    auto outcome = fleet_.bring_up(name, key, *additions);
    if (outcome) changes.push_back((fleet_.is_listed() ? "started " : "created ") + name);
    return outcome;
  }

  CloudResult<> release(const std::string& name, std::vector<std::string>& changes) {
    const auto outcome = fleet_.take_down(name);
    if (!outcome) return tl::unexpected(release_error(outcome.error()));
    changes.push_back((fleet_.is_listed() ? "deallocated " : "deleted ") + name);
    return {};
  }

  Api& api_;
  const CloudContext& context_;
  Pool pool_;
  Fleet fleet_;
  Vms vms_;                  // as last observed
  std::set<OrderKey> sure_;  // claimed by this process, which has had every call answered
};

class Subscription final : public Cloud {
 public:
  explicit Subscription(const CloudContext& context) : context_(context), api_(context) {}

  std::unique_ptr<Provider> make_provider(const Pool& pool, const Source& source) override {
    return std::make_unique<SourceProvider>(api_, context_, pool, source);
  }

  Result<Policy> policy(const std::vector<Source>& sources) const override {
    return role_policy(context_, sources);
  }

  Result<MachineShape> shape(const std::string& machine_type, const std::string& zone) override {
    return find_shape(api_, machine_type, zone);
  }

 private:
  CloudContext context_;
  Api api_;
};

}  // namespace
}  // namespace azure

std::unique_ptr<Cloud> make_azure_cloud(const CloudContext& context) {
  return std::make_unique<azure::Subscription>(context);
}

}  // namespace capacity
