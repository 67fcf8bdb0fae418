#include "capacity/provider.h"
#include "providers/ec2/blocks.h"
#include "providers/ec2/checks.h"
#include "providers/ec2/launcher.h"
#include "providers/ec2/policy.h"
#include "providers/ec2/releaser.h"
#include "providers/ec2/rights.h"
#include "providers/ec2/shape.h"
#include "providers/ec2/survey.h"

namespace capacity {
namespace ec2 {
namespace {

class SourceProvider final : public Provider {
 public:
  SourceProvider(Channel channel, Pool pool, Refusals& refusals)
      : channel_(std::move(channel)), pool_(std::move(pool)), refusals_(refusals) {}

  CloudResult<Observation> observe(const std::vector<OrderSpec>& orders) override {
    last_.reset();
    auto survey = surveyor_.survey(orders);
    if (!survey) return tl::unexpected(survey.error());
    Observation seen;
    for (const auto* standings : {&survey->orders, &survey->strays}) {
      for (const auto& standing : *standings) {
        seen.orders.push_back(standing.view(survey->reservations, survey->usable, channel_.now()));
      }
    }
    if (channel_.source.traits.prepaid && survey->recipe) {
      int unused = 0;
      for (const auto& held : survey->usable) {
        if (held.active() && held.paid_by_us) unused += held.available;
      }
      seen.unused = unused;
      seen.size = 0;
      for (const auto& held : survey->usable) *seen.size += held.total;
    }
    last_ = std::move(*survey);
    return seen;
  }

  std::vector<Step> advance(const std::vector<OrderSpec>& orders,
                            const Observation& /*seen*/) override {
    if (!last_) return {};
    auto survey = *std::exchange(last_, std::nullopt);
    // The broker may have changed its mind since it looked.
    std::map<OrderKey, const OrderSpec*> current;
    for (const auto& order : orders) current[order.key] = &order;
    std::erase_if(survey.orders, [&](const Standing& s) { return !current.contains(s.order.key); });
    for (auto& standing : survey.orders) standing.order = *current.at(standing.order.key);

    std::vector<Step> steps;
    launcher_.withdraw(survey, steps);
    releaser_.advance(survey, steps);
    launcher_.advance(survey, steps);
    return steps;
  }

  std::vector<Finding> check() override { return check_source(channel_, pool_); }

  CloudResult<std::vector<Right>> rights() override { return ask_rights(channel_, refusals_); }
  std::vector<std::string> late_rights() const override { return late_rights_of(channel_); }

  CloudResult<std::vector<Offer>> offers(const OfferQuery& query) override {
    return sells_blocks() ? block_offers(channel_, query) : Provider::offers(query);
  }

  CloudResult<std::string> book(const Offer& offer, const OrderKey& key) override {
    return sells_blocks() ? buy_block(channel_, offer, key) : Provider::book(offer, key);
  }

 private:
  bool sells_blocks() const { return channel_.source.kind == "capacity-block"; }

  Channel channel_;
  Pool pool_;
  Refusals& refusals_;
  Surveyor surveyor_{channel_};
  Launcher launcher_{channel_};
  Releaser releaser_{channel_};
  std::optional<Survey> last_;
};

class Region final : public Cloud {
 public:
  explicit Region(const CloudContext& context) : context_(context), api_(context) {}

  std::unique_ptr<Provider> make_provider(const Pool& pool, const Source& source) override {
    auto pools = context_.pools;
    pools.push_back(pool);
    return std::make_unique<SourceProvider>(Channel{api_, context_.install_id, context_.config.name,
                                                    context_.now, source, Overrides(source, pools)},
                                            pool, refusals_);
  }

  Result<Policy> policy(const std::vector<Source>& sources) const override {
    return iam_policy(context_, sources);
  }

  Result<MachineShape> shape(const std::string& machine_type,
                             const std::string& /*zone*/) override {
    const auto type = describe_type(api_, machine_type);
    if (!type) return tl::unexpected(type.error().message);
    return type->shape;
  }

 private:
  CloudContext context_;
  Api api_;
  Refusals refusals_;
};

}  // namespace
}  // namespace ec2

std::unique_ptr<Cloud> make_ec2_cloud(const CloudContext& context) {
  return std::make_unique<ec2::Region>(context);
}

}  // namespace capacity
