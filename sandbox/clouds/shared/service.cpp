#include "sandbox/clouds/shared/service.h"

#include <algorithm>
#include <condition_variable>
#include <deque>
#include <mutex>
#include <random>
#include <thread>

#include "capacity/text.h"
#include "sandbox/clouds/shared/announcer.h"
#include "sandbox/clouds/shared/biller.h"
#include "system/clock.h"

namespace capacity::standins {
namespace {

using Words = std::vector<std::string>;

int limit_of(const std::map<std::string, int>& limits, const std::string& source) {
  const auto found = limits.find(source);
  return found == limits.end() ? World::kPlenty : found->second;
}

Result<int> read_number(const std::string& word, int least) {
  const auto number = parse_count(word);
  if (!number || *number < least || *number > World::kPlenty) {
    return fail("'{}' is not a number from {} to {}", one_line(word), least, World::kPlenty);
  }
  return static_cast<int>(*number);
}

std::vector<Control> world_controls(World& world) {
  const auto quiet = [](const Result<>& done) { return done.map([] { return std::string(); }); };
  return {
      {"now", [&](const Words&) { return std::to_string(to_epoch(world.now())); }},
      {"advance DURATION",
       [&world, quiet](const Words& words) {
         return quiet(parse_duration(words[0]).map([&](Seconds by) { world.ahead += by; }));
       }},
      {"lag DURATION",
       [&world, quiet](const Words& words) {
         return quiet(parse_duration(words[0]).map([&](Seconds lag) { world.lag = lag; }));
       }},
      {"page-size N",
       [&world, quiet](const Words& words) {
         return quiet(read_number(words[0], 1).map([&](int size) { world.page_size = size; }));
       }},
      {"fail-one-in N",
       [&world, quiet](const Words& words) {
         return quiet(read_number(words[0], 0).map([&](int n) { world.fails_one_in = n; }));
       }},
      {"quota SOURCE N",
       [&world, quiet](const Words& words) {
         return quiet(read_number(words[1], 0).map([&](int n) { world.quotas[words[0]] = n; }));
       }},
  };
}

class ServedCloud final : public StandIn {
 public:
  ~ServedCloud() override {
    {
      const std::lock_guard lock(mutex_);
      stopping_ = true;
    }
    changed_.notify_all();
    if (ticker_.joinable()) ticker_.join();
    server_.reset();
  }

  Result<> start(const StandInOptions& options, MakeService make) {
    const std::lock_guard lock(mutex_);
    world_.options = options;
    if (options.tls) world_.ca_file = options.directory / (options.cloud.name + "-ca.pem");
    auto server = LoopbackServer::start(
        [this](const WireRequest& request) { return handle(request); }, world_.ca_file);
    if (!server) return fail("{}", server.error());
    server_ = std::move(*server);
    world_.url = server_->url();
    try {
      service_ = make(world_);
    } catch (const std::exception& error) {
      return fail("cannot start the stand-in for {}: {}", options.cloud.name, error.what());
    }
    metadata_ = service_->metadata();
    if (metadata_) announcer_.emplace(world_, *metadata_);
    billing_ = service_->billing();
    biller_ = std::make_unique<Biller>(world_, *billing_);
    ticker_ = std::thread([this] {
      std::unique_lock ticking(mutex_);
      while (!changed_.wait_for(ticking, 100ms, [this] { return stopping_; })) tick();
    });
    return {};
  }

  Settings connection() const override {
    const std::lock_guard lock(mutex_);
    auto settings = service_->connection();
    if (!world_.ca_file.empty()) settings.values["ca_file"] = world_.ca_file;
    return settings;
  }

  void add_source(const Pool& pool, const Source& source) override {
    const std::lock_guard lock(mutex_);
    service_->add_source(pool, source);
    biller_->add_source(pool, source);
  }

  Result<> enforce(const std::string& policy) override {
    const std::lock_guard lock(mutex_);
    return service_->enforce(policy);
  }

  void set_stock(const std::string& source, int machines) override {
    const std::lock_guard lock(mutex_);
    world_.stocks[source] = machines;
    tick();
  }

  Words billable() const override { return lines(false); }
  Words resources() const override { return lines(true); }

  void add_fault(const Fault& fault) override {
    const std::lock_guard lock(mutex_);
    if (fault.count > 0) faults_.push_back(fault);
  }

  void clear_faults() override {
    const std::lock_guard lock(mutex_);
    faults_.clear();
    ++times_cleared_;
    changed_.notify_all();
  }

  std::vector<CallRecord> calls() const override {
    const std::lock_guard lock(mutex_);
    return {calls_.begin(), calls_.end()};
  }

  void powered_off(const std::string& address) override {
    const std::lock_guard lock(mutex_);
    service_->powered_off(address);
  }

  Result<std::string> control(const Words& words) override {
    const std::lock_guard lock(mutex_);
    auto controls = service_->controls();
    std::ranges::move(world_controls(world_), std::back_inserter(controls));
    if (announcer_) std::ranges::move(announcer_->controls(), std::back_inserter(controls));
    std::ranges::move(biller_->controls(), std::back_inserter(controls));
    Words usages;
    for (const auto& control : controls) {
      usages.push_back(control.usage);
      const auto parts = split(control.usage, ' ');
      if (words.empty() || parts.front() != words.front()) continue;
      if (parts.size() != words.size()) return fail("usage: {}", control.usage);
      auto result = control.run({words.begin() + 1, words.end()});
      tick();
      return result;
    }
    return fail("this cloud knows: {}", join(usages, ", "));
  }

 private:
  void tick() {
    if (announcer_) announcer_->tick();
    service_->tick();
    biller_->tick();
  }

  Words lines(bool free_too) const {
    const std::lock_guard lock(mutex_);
    Words found;
    for (const auto& resource : service_->resources()) {
      if (free_too || resource.billable) found.push_back(resource.line);
    }
    return found;
  }

  std::optional<Fault::Kind> take_fault(const std::string& action) {
    if (world_.fails_one_in > 0 && dice_() % world_.fails_one_in == 0) {
      return dice_() % 2 == 0 ? Fault::Kind::kFail : Fault::Kind::kLoseReply;
    }
    const auto fault = std::ranges::find_if(
        faults_, [&](const Fault& f) { return f.action.empty() || f.action == action; });
    if (fault == faults_.end()) return std::nullopt;
    const auto kind = fault->kind;
    if (--fault->count == 0) faults_.erase(fault);
    return kind;
  }

  CallRecord& log_call(const WireRequest& request) {
    const auto action = service_->action_of(request);
    const auto arrived = std::chrono::system_clock::now().time_since_epoch();
    return calls_.emplace_back(
        CallRecord{.unix_micros = std::chrono::floor<std::chrono::microseconds>(arrived).count(),
                   .action = action,
                   .method = request.method,
                   .target = request.target,
                   .body = service_->carries_secret(action) ? "" : request.body});
  }

  WireReply handle(const WireRequest& request) {
    std::unique_lock lock(mutex_);
    if (!service_) return {.status = 0};
    // Only a machine calls from another address. It does so all the time, so it is kept out of the
    // log, and uses up no fault.
    if (announcer_ && request.peer != "127.0.0.1") return announcer_->answer(request);
    auto& call = log_call(request);
    const auto fault = take_fault(call.action);
    const auto until_cleared = [&, before = times_cleared_] {
      changed_.wait(lock, [&] { return stopping_ || times_cleared_ != before; });
    };
    if (fault == Fault::Kind::kDelay) until_cleared();
    if (stopping_) return {.status = 0};
    tick();
    const bool refused = fault == Fault::Kind::kFail || fault == Fault::Kind::kThrottle;
    auto reply = refused ? service_->refuse(request, *fault) : service_->answer(request);
    if (fault == Fault::Kind::kHold) until_cleared();
    if (fault == Fault::Kind::kLoseReply) reply.status = 0;
    call.status = reply.status;
    return reply;
  }

  mutable std::mutex mutex_;
  std::condition_variable changed_;
  bool stopping_ = false;
  int times_cleared_ = 0;
  World world_;
  std::unique_ptr<Service> service_;
  std::unique_ptr<Metadata> metadata_;
  std::optional<Announcer> announcer_;
  std::unique_ptr<Billing> billing_;
  std::unique_ptr<Biller> biller_;
  std::vector<Fault> faults_;
  std::mt19937 dice_;
  std::deque<CallRecord> calls_;  // a held call keeps a reference into it
  std::unique_ptr<LoopbackServer> server_;
  std::thread ticker_;
};

}  // namespace

Time World::now() const { return wall_clock() + ahead; }
int World::stock(const std::string& source) const { return limit_of(stocks, source); }
int World::quota(const std::string& source) const { return limit_of(quotas, source); }

Result<std::unique_ptr<StandIn>> serve(const StandInOptions& options, MakeService make) {
  auto cloud = std::make_unique<ServedCloud>();
  if (auto started = cloud->start(options, make); !started) return fail("{}", started.error());
  return cloud;
}

}  // namespace capacity::standins
