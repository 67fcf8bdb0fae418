#include <map>

#include "capacity/provider.h"
#include "providers/gce/calendar.h"
#include "providers/gce/calls.h"
#include "providers/gce/check.h"
#include "providers/gce/policy.h"
#include "providers/gce/rights.h"
#include "providers/gce/shape.h"
#include "providers/gce/survey.h"

namespace capacity {
namespace gce {
namespace {

class GceProvider final : public Provider {
 public:
  GceProvider(Api& api, const Pool& pool, const Source& source)
      : context_{api, pool, source, Names(api.context().install_id, source.name)} {}

  CloudResult<Observation> observe(const std::vector<OrderSpec>& orders) override {
    plans_.clear();
    auto found = survey_.run(orders, caller_.unsent());
    if (!found) return tl::unexpected(found.error());
    std::erase_if(caller_.unsent(), [&](const OrderKey& key) { return !found->contains(key); });

    Observation seen;
    if (auto read = observe_reservations(seen); !read) return tl::unexpected(read.error());
    for (const auto& order : orders) {
      auto plan = plan_order(order, found->at(order.key), context_.queues(), context_.api.now());
      seen.orders.push_back(plan.view);
      plans_[order.key] = {order.goal, std::move(plan)};
      found->erase(order.key);
    }
    for (const auto& [key, stray] : *found) {
      seen.orders.push_back({.key = key, .zone = stray.zone, .machines = stray.machines});
    }
    return seen;
  }

  std::vector<Step> advance(const std::vector<OrderSpec>& orders,
                            const Observation& /*seen*/) override {
    const auto plans = std::exchange(plans_, {});
    std::vector<Step> steps;
    // Releases come first: they save money, and free the quota that new orders need.
    for (const auto goal : {OrderSpec::Goal::kGone, OrderSpec::Goal::kUp}) {
      for (const auto& order : orders) {
        const auto planned = plans.find(order.key);
        if (order.goal != goal || planned == plans.end() || planned->second.goal != goal) continue;
        const auto step = caller_.take_step(order, planned->second.plan);
        if (!step) continue;
        steps.push_back(*step);
        if (step->error && step->error->kind == CloudError::Kind::kThrottled) return steps;
      }
    }
    return steps;
  }

  std::vector<Finding> check() override { return check_source(context_); }

  CloudResult<std::vector<Right>> rights() override { return ask_for_rights(context_); }

  CloudResult<std::vector<Offer>> offers(const OfferQuery& query) override {
    return context_.books() ? find_offers(context_, query) : Provider::offers(query);
  }

  CloudResult<std::string> book(const Offer& offer, const OrderKey& key) override {
    return context_.books() ? book_offer(context_, offer, key) : Provider::book(offer, key);
  }

 private:
  CloudResult<> observe_reservations(Observation& seen) {
    std::vector<Reservation> all;
    for (const auto& zone : context_.source.zones) {
      const auto found = read_reservations(context_, zone);
      if (!found) return tl::unexpected(found.error());
      all.insert(all.end(), found->begin(), found->end());
    }
    if (context_.source.traits.prepaid) seen.unused = seen.size = 0;
    for (const auto& reservation : all) {
      const auto add = [&](std::optional<int>& sum, int more) {
        sum = sum && !reservation.unreadable ? std::optional(*sum + more) : std::nullopt;
      };
      add(seen.size, reservation.machines);
      if (!reservation.foreign) add(seen.unused, reservation.unused);
    }
    caller_.begin_round(std::move(all));
    return {};
  }

  struct Planned {
    OrderSpec::Goal goal = OrderSpec::Goal::kUp;
    Plan plan;
  };

  Context context_;
  Survey survey_{context_};
  Caller caller_{context_};
  std::map<OrderKey, Planned> plans_;  // from observe() to the advance() of the same round
};

class GceCloud final : public Cloud {
 public:
  explicit GceCloud(const CloudContext& context) : api_(context) {}

  std::unique_ptr<Provider> make_provider(const Pool& pool, const Source& source) override {
    return std::make_unique<GceProvider>(api_, pool, source);
  }

  Result<Policy> policy(const std::vector<Source>& sources) const override {
    return policy_for(api_.context(), sources);
  }

  Result<MachineShape> shape(const std::string& machine_type, const std::string& zone) override {
    return find_shape(api_, machine_type, zone);
  }

 private:
  Api api_;
};

}  // namespace
}  // namespace gce

std::unique_ptr<Cloud> make_gce_cloud(const CloudContext& context) {
  return std::make_unique<gce::GceCloud>(context);
}

}  // namespace capacity
