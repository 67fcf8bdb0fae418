#include "tests/providers/rig.h"

#include <algorithm>
#include <cstdlib>
#include <stdexcept>

#include "capacity/text.h"
#include "providers/clouds.h"
#include "providers/kinds.h"
#include "system/clock.h"

namespace capacity::test {
namespace {

template <class T>
T must(Result<T> result) {
  if (!result) throw std::runtime_error(result.error());
  if constexpr (!std::is_void_v<T>) return std::move(*result);
}

Config config_for(const Row& row) {
  return must(parse_config(fmt::format(R"(install_id = "7f3a9c1e"
[cloud.test]
{}
[pool.gpu]
cpus = 96
memory = "680G"
gpu = "h100"
gpus = 8
max_machines = 6
rate = 6.00
[[pool.gpu.source]]
name = "{}"
cloud = "test"
price = 40.00
{}
)",
                                       row.cloud, Rig::kSource, row.source),
                           row.name, cloud_kinds()));
}

}  // namespace

Rig::Rig(const Row& row, bool tls) {
  const auto config = config_for(row);
  pool = config.pools.front();
  source = pool.sources.front();
  context = {config.install_id, config.clouds.at("test"), [this] { return now(); }};
  auto name = (std::filesystem::temp_directory_path() / "capacity-provider-XXXXXX").string();
  if (mkdtemp(name.data()) == nullptr) throw std::runtime_error("cannot create " + name);
  directory = name;

  const auto boot = [this](const Pool&) {
    const std::lock_guard lock(hardware_);
    ++boots_;
    return *running_.insert(fmt::format("127.9.{}.{}", boots_ / 250, boots_ % 250 + 1)).first;
  };
  const auto halt = [this](const std::string& address) {
    const std::lock_guard lock(hardware_);
    running_.erase(address);
  };
  cloud = must(standins::make_stand_in({context.config, directory, {boot, halt}, tls}));
  cloud->add_source(pool, source);
  for (const auto& words : row.controls) control(words);
  for (const auto& [key, value] : cloud->connection().values)
    context.config.settings.values[key] = value;
  restart();
  if (const auto policy = connection->policy({source})) must(cloud->enforce(policy->json));
}

Rig::~Rig() {
  cloud.reset();
  std::error_code ignored;
  std::filesystem::remove_all(directory, ignored);
}

void Rig::restart() {
  provider.reset();
  connection = make_cloud(context);
  provider = connection->make_provider(pool, source);
}

Time Rig::now() const { return wall_clock() + ahead_; }

void Rig::pass(Seconds time) {
  control({"advance", format_duration(time)});
  ahead_ += time;
}

std::string Rig::control(const std::vector<std::string>& words) {
  return must(cloud->control(words));
}

OrderKey Rig::order(int count, Seconds lease) {
  OrderKey key{fmt::format("order{:015}", ++keys_)};
  orders[key] = {.key = key,
                 .zone = source.zones.front(),
                 .count = count,
                 .lease = lease,
                 .needed = lease,
                 .created = now()};
  return key;
}

void Rig::release(const OrderKey& key) {
  if (orders.contains(key)) orders[key].goal = OrderSpec::Goal::kGone;
}

void Rig::fail_order(const OrderKey& key, const CloudError& error) {
  errors.push_back(error);
  release(key);
}

void Rig::take_view(const OrderView& view) {
  views[view.key] = view;
  const OrderSpec stray{
      .key = view.key, .goal = OrderSpec::Goal::kGone, .zone = view.zone, .created = now()};
  auto& order = orders.try_emplace(view.key, stray).first->second;
  for (const auto& machine : view.machines) {
    states[machine.name] = machine.state;
    if (machine.state == CloudMachine::State::kGone ||
        machine.state == CloudMachine::State::kPreempted) {
      std::erase(order.machines, machine.name);
      std::erase(order.unwanted, machine.name);
    } else if (!contains(order.machines, machine.name)) {
      order.machines.push_back(machine.name);
    }
  }
}

bool Rig::round(bool commit) {
  std::vector<OrderSpec> asked;
  for (const auto& entry : orders) asked.push_back(entry.second);
  const auto seen = provider->observe(asked);
  if (!seen) {
    errors.push_back(seen.error());
    return false;
  }
  for (const auto& order : asked) {
    EXPECT_EQ(std::ranges::count(seen->orders, order.key, &OrderView::key), 1) << order.key.value;
  }
  const auto steps = provider->advance(asked, *seen);
  if (!commit) return !steps.empty();

  unused = seen->unused;
  for (const auto& view : seen->orders) {
    take_view(view);
    if (view.phase == OrderView::Phase::kAbsent &&
        orders[view.key].goal == OrderSpec::Goal::kGone) {
      orders.erase(view.key);
    } else if (view.phase == OrderView::Phase::kFailed) {
      EXPECT_TRUE(view.error) << "a failure needs its reason";
      fail_order(view.key, view.error.value_or(CloudError{}));
    }
  }
  for (const auto& step : steps) {
    if (orders.contains(step.key)) orders[step.key].progress = step.progress;
    if (!step.change.empty()) changes.push_back(step.change);
    if (!step.error) continue;
    using Kind = CloudError::Kind;
    const auto kind = step.error->kind;
    const bool final =
        kind == Kind::kNoCapacity || kind == Kind::kQuota || kind == Kind::kPermanent;
    final ? fail_order(step.key, *step.error) : errors.push_back(*step.error);
  }
  return std::ranges::any_of(steps, [](const Step& step) { return !step.error; });
}

bool Rig::until(const std::function<bool()>& done) {
  const auto deadline = now() + 1h;
  Seconds pause = 1s;
  for (int rounds = 0; rounds < 1000 && now() < deadline; ++rounds) {
    const bool busy = round();
    if (done()) return true;
    if (!busy) pass(pause);
    pause = busy ? 1s : std::min(pause * 2, 60s);
  }
  return false;
}

bool Rig::until(const OrderKey& key, OrderView::Phase phase) {
  const auto reached = [&] { return views.contains(key) && views[key].phase == phase; };
  return until([&] { return reached() || !orders.contains(key); }) && reached();
}

OrderKey Rig::obtain(int count) {
  auto key = order(count);
  const auto addressed = [&] {
    return std::ranges::count_if(views[key].machines, [](const CloudMachine& machine) {
             return !machine.addresses.empty();
           }) == count;
  };
  if (!until(key, OrderView::Phase::kGranted) || !(addressed() || until(addressed))) {
    throw std::runtime_error("not granted: " + (errors.empty() ? "" : errors.back().message));
  }
  return key;
}

testing::AssertionResult Rig::release_all() {
  for (auto& entry : orders) entry.second.goal = OrderSpec::Goal::kGone;
  if (!orders.empty() && !until([&] { return orders.empty(); })) {
    return testing::AssertionFailure() << "never gone: " << orders.begin()->second.progress << " "
                                       << (errors.empty() ? "" : errors.back().message);
  }
  const auto left = cloud->resources();
  if (left.empty()) return testing::AssertionSuccess();
  return testing::AssertionFailure() << "gone, yet there is: " << join(left, ", ");
}

std::set<std::string> Rig::running() const {
  const std::lock_guard lock(hardware_);
  return running_;
}

void Rig::power_off(const std::string& address) {
  {
    const std::lock_guard lock(hardware_);
    running_.erase(address);
  }
  cloud->powered_off(address);
}

int Rig::boots() const {
  const std::lock_guard lock(hardware_);
  return boots_;
}

std::vector<standins::CallRecord> Rig::calls(const std::string& action) const {
  auto all = cloud->calls();
  std::erase_if(all, [&](const auto& call) { return call.action != action; });
  return all;
}

bool Rig::had_error(CloudError::Kind kind) const {
  return std::ranges::count(errors, kind, &CloudError::kind) > 0;
}

std::string Rig::findings(Finding::Level level) {
  std::string text;
  for (const auto& finding : provider->check()) {
    if (finding.level == level) text += fmt::format("{} ({})\n", finding.what, finding.fix);
  }
  return text;
}

}  // namespace capacity::test
