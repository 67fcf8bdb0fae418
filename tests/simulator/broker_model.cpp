#include "tests/simulator/broker_model.h"

#include <spdlog/spdlog.h>
#include <algorithm>
#include <fstream>

#include "capacity/pool.h"
#include "capacity/text.h"
#include "tests/simulator/world.h"

namespace capacity::model {
namespace {

constexpr Seconds kLatest = 20s;
// A second is left once the broker has waited so often in it, and nothing has come of that.
constexpr int kMostIdleWaits = 2;

Instant instant_of(Time time) { return Instant{} + time.time_since_epoch(); }

}  // namespace

class BrokerModel::ModelProvider : public Provider {
 public:
  ModelProvider(BrokerModel& model, Source source) : model_(model), source_(std::move(source)) {}

  CloudResult<Observation> observe(const std::vector<OrderSpec>& orders) override {
    model_.check_off_loop("calls a cloud");
    auto seen = w_.cloud.observe(source_, orders);
    if (w_.dice.chance(model_.odds.short_cloud_list)) shorten(seen, orders);
    return seen;
  }

  std::vector<Step> advance(const std::vector<OrderSpec>& orders, const Observation&) override {
    std::vector<Step> steps;
    for (const auto& spec : orders) {
      if (model_.in_orphan_) w_.promises.excuse_late_call(spec.key);
      const auto step = w_.cloud.advance(source_, spec, w_.now);
      if (!step || model_.in_orphan_) continue;
      steps.push_back(*step);
      model_.maybe_crash();
    }
    if (model_.in_orphan_) return {};
    if (w_.dice.chance(model_.odds.late_round)) {
      w_.promises.excuse_late_news();
      model_.host_.take(w_.dice.up_to(kLatest));
    }
    if (!w_.dice.chance(model_.odds.lost_reply)) return steps;
    w_.promises.excuse_late_news();
    throw std::runtime_error("the reply was lost");
  }

  std::vector<Finding> check() override { return {}; }

  CloudResult<std::string> book(const Offer& offer, const OrderKey&) override {
    model_.host_.take(5s);
    return "booking-" + offer.id;
  }

 private:
  void shorten(Observation& seen, const std::vector<OrderSpec>& asked) {
    w_.promises.excuse_late_news();
    for (auto& view : seen.orders) {
      const auto spec = std::ranges::find(asked, view.key, &OrderSpec::key);
      const auto dropped =
          std::erase_if(view.machines, [&](const auto&) { return w_.dice.chance(50); });
      // A provider reports a grant only once it has seen every machine.
      if (dropped > 0 && (spec == asked.end() || std::ssize(spec->machines) < spec->count))
        view.phase = OrderView::Phase::kPlaced;
    }
  }

  BrokerModel& model_;
  World& w_ = model_.world_;
  Source source_;
};

class BrokerModel::ModelCloud : public Cloud {
 public:
  explicit ModelCloud(BrokerModel& model) : model_(model) {}
  std::unique_ptr<Provider> make_provider(const Pool&, const Source& source) override {
    return std::make_unique<ModelProvider>(model_, source);
  }

 private:
  BrokerModel& model_;
};

BrokerModel::BrokerModel(World& world, const std::string& parent)
    : world_(world), folder_(parent + "/capacity-simulator-XXXXXX") {
  if (mkdtemp(folder_.data()) == nullptr) throw std::runtime_error("cannot make " + folder_);
  spdlog::set_level(spdlog::level::off);
  write_file(world.config);
  accounts_file = world.config.billing.classes.value_or(Classes{});
  host_.delay = [this](const std::string& thread) -> Duration {
    if (!thread.starts_with("source ") || !world_.dice.chance(odds.late_round)) return 0s;
    world_.promises.excuse_late_news();
    return world_.dice.up_to(kLatest);
  };
  host_.on_loop = [this](const Task& task) {
    const auto began = std::chrono::steady_clock::now();
    on_loop_ = true;
    task();
    on_loop_ = false;
    loop_time += std::chrono::steady_clock::now() - began;
  };
}

BrokerModel::~BrokerModel() {
  broker_.reset();
  std::filesystem::remove_all(folder_);
}

void BrokerModel::write_file(Config config) {
  config.broker.ledger = folder_ + "/ledger.db";
  config.billing.directory = folder_;
  config.billing.time_zone = "UTC";
  // Nothing else reads this, so it can tell which version the broker runs with.
  config.billing.issuer = std::to_string(files_.size() + 1);
  for (const auto& pool : config.pools) {
    for (const auto& source : pool.sources)
      config.clouds.try_emplace(source.cloud, CloudConfig{source.cloud, "model", 1s});
  }
  files_.push_back(std::move(config));
}

Result<Config> BrokerModel::parse_config(const std::string& text) {
  if (const auto version = parse_count(text)) return files_.at(*version - 1);
  return fail("it is no config");
}

Result<std::string> BrokerModel::read_accounts_text(const std::string& /*path*/) {
  return accounts_file.map(format_classes);
}

void BrokerModel::spoil_credits(bool spoiled) const {
  std::filesystem::remove(folder_ + "/credits.json");
  if (spoiled) std::ofstream(folder_ + "/credits.json") << "{";
}

void BrokerModel::check_off_loop(const char* what) {
  if (on_loop_) world_.promises.fail("nothing slow runs on the loop", "it {}", what);
}

std::vector<std::string> BrokerModel::addresses_of(const std::string& host) {
  check_off_loop("asks DNS");
  host_.take(lookups_take);
  return {host};
}

void BrokerModel::notify(const Command&, const Event& alert) {
  check_off_loop("runs the notify_command");
  notified.push_back(alert);
}

std::optional<std::string> BrokerModel::user_name(Uid uid) {
  check_off_loop("looks a user up");
  return fmt::format("user{}", uid.value);
}

std::optional<Uid> BrokerModel::user_named(const std::string& name) {
  const auto number = name.starts_with("user") ? parse_count(name.substr(4)) : std::nullopt;
  return number ? std::optional(Uid{static_cast<std::uint32_t>(*number)}) : std::nullopt;
}

std::unique_ptr<Cloud> BrokerModel::make_cloud(const CloudContext&) {
  return std::make_unique<ModelCloud>(*this);
}

void BrokerModel::set_clock() {
  host_.time_of_day = world_.now + clock_error;
  host_.advance_to(instant_of(world_.now));
}

void BrokerModel::stop() {
  is_up_ = on_loop_ = false;
  restart_.reset();
  std::ranges::move(host_.clear(), std::back_inserter(orphans_));
  late_actions_.clear();
  inbox_.clear();
  for (const auto& [number, answer] : std::exchange(open_calls_, {}))
    answer(0, "the connection was lost");
}

void BrokerModel::start() {
  stop();
  broker_.reset();
  known_ = {};
  set_clock();
  host_.on_loop([&] {
    auto started = Broker::start({host_, host_, *this, *this}, ++starts_);
    if (!started) throw std::runtime_error("the broker does not start: " + started.error());
    broker_ = std::move(*started);
  });
  is_up_ = true;
  world_.promises.note_commit(broker_->state, true);
}

void BrokerModel::lose_ledger() {
  std::filesystem::remove(folder_ + "/backup.db");
  restore_backup();
}

void BrokerModel::back_up() {
  std::filesystem::remove(folder_ + "/backup.db");
  const auto done = Ledger::back_up(folder_ + "/ledger.db", folder_ + "/backup.db", world_.now);
  if (!done) throw std::runtime_error(done.error());
}

void BrokerModel::restore_backup() {
  stop();
  broker_.reset();
  std::filesystem::remove(folder_ + "/ledger.db");
  std::error_code there_is_none;
  std::filesystem::rename(folder_ + "/backup.db", folder_ + "/ledger.db", there_is_none);
  world_.promises.excuse_lost_ledger();
  start();
}

void BrokerModel::maybe_crash() {
  busy_ = true;
  if (world_.dice.chance(odds.crash)) throw Crash{};
}

Result<> BrokerModel::commit(Ledger& ledger, State& state, const std::vector<Stint>& closed,
                             const std::vector<Event>& events) {
  world_.promises.check_pass(state, broker_->seen());
  if (disk_full) return fail("cannot write the ledger: the disk is full");
  const bool matters = !events.empty() || !closed.empty();
  if (matters) maybe_crash();
  world_.promises.note_commit(state, false);
  if (const auto done = ledger.commit(state, closed, events); !done)
    throw std::runtime_error(done.error());
  world_.note_commit(closed, events);
  if (matters) maybe_crash();
  return {};
}

Result<Slurm::Read> BrokerModel::read(const Config& config, bool) {
  check_off_loop("reads Slurm");
  if (!world_.slurmctld_up) return fail("cannot read Slurm: slurmctld is down");
  ++readings;
  if (world_.dice.chance(odds.slow_reading)) {
    world_.promises.excuse_late_news();
    host_.take(world_.dice.up_to(8s));
  }
  const bool is_short = world_.dice.chance(odds.short_job_list);
  if (!is_short && files_.size() == 1) return Read{catch_up(known_, world_.slurm.cluster)};
  auto seen = world_.slurm.cluster;
  std::erase_if(seen.nodes,
                [&](const auto& entry) { return !partition_of_node(config, entry.first); });
  if (is_short) {
    world_.promises.excuse_late_news();
    std::erase_if(seen.jobs, [&](const auto&) { return world_.dice.chance(odds.job_left_out); });
  }
  return Read{catch_up(known_, seen)};
}

std::optional<Job> BrokerModel::look_up(JobId job) {
  check_off_loop("asks Slurm about a job");
  const auto& jobs = world_.slurm.cluster.jobs;
  return world_.slurmctld_up && jobs.contains(job) ? std::optional(jobs.at(job)) : std::nullopt;
}

void BrokerModel::act(const SlurmAction& action) {
  const JobId job = job_of(action);
  if (!world_.slurmctld_up || (job != JobId{} && !world_.slurm.cluster.jobs.contains(job))) return;
  world_.promises.check_action(action);
  world_.slurm.perform(action, world_.now);
  maybe_crash();
}

Result<> BrokerModel::perform(const SlurmAction& action) {
  check_off_loop("changes Slurm");
  if (!world_.slurmctld_up) return fail("slurmctld is down");
  if (std::holds_alternative<SetNote>(action) && world_.dice.chance(odds.refused_note)) {
    host_.take(5s);
    return fail("the job's index in the database is being set");
  }
  if (late_actions_.empty() && !world_.dice.chance(odds.late_actions)) {
    act(action);
    return {};
  }
  host_.take(1s);
  late_actions_.push_back(action);
  late_since_ = world_.now;
  busy_ = true;
  return {};
}

void BrokerModel::send(api::Call call) {
  if (!is_up_) return call.answer(0, "the connection was refused");
  open_calls_[++calls_] = std::move(call.answer);
  call.answer = [this, number = calls_](int status, std::string body) {
    const auto open = open_calls_.extract(number);
    if (!open) throw std::runtime_error("a call is answered twice");
    // The caller's own work is not the loop's.
    const auto began = std::chrono::steady_clock::now();
    open.mapped()(status, std::move(body));
    loop_time -= std::chrono::steady_clock::now() - began;
  };
  inbox_.push_back(std::move(call));
}

void BrokerModel::run_orphans() {
  in_orphan_ = true;
  std::erase_if(orphans_, [&](const auto& orphan) {
    if (orphan.first > host_.instant()) return false;
    orphan.second();
    return true;
  });
  in_orphan_ = false;
}

// As the daemon does, until there is nothing to do at this instant. Returns when there will be.
Instant BrokerModel::settle() {
  host_.step();
  auto next = Instant::max();
  for (bool again = true; again;) {
    host_.on_loop([&] {
      if (broker_->knows_callers()) {
        for (const auto& call : std::exchange(inbox_, {})) accept_call(*broker_, call);
      }
      next = broker_->turn();
    });
    again = host_.step() || (!inbox_.empty() && broker_->knows_callers());
  }
  return std::min(next, host_.next_due());
}

void BrokerModel::take_turns(Instant end) {
  bool was_busy = false;
  for (int idle_waits = 0; idle_waits <= kMostIdleWaits;) {
    const auto next = settle();
    idle_waits = busy_ ? 1 : idle_waits + 1;
    was_busy = std::exchange(busy_, false) || was_busy;
    if (next >= end) break;
    host_.advance_to(next);
  }
  busy_ = was_busy;
}

bool BrokerModel::run(Duration until) {
  busy_ = false;
  set_clock();
  run_orphans();
  if (restart_ && *restart_ <= world_.now) start();
  if (!is_up_) return false;
  try {
    if (world_.now > late_since_) {
      for (const auto& action : std::exchange(late_actions_, {})) act(action);
    }
    take_turns(instant_of(world_.now) + until);
  } catch (const Crash&) {
    world_.note("the broker crashes");
    world_.promises.excuse_outage();
    stop();
    restart_ = world_.now + world_.dice.up_to(kLatest);
  }
  return busy_;
}

void BrokerModel::look(Duration until) {
  call(api::Wake{}, [](const auto&) {});
  run(until);
}

}  // namespace capacity::model
