#include "broker/broker.h"

#include <date/tz.h>
#include <spdlog/spdlog.h>
#include <algorithm>

#include "capacity/text.h"
#include "model/amend.h"

namespace capacity {
namespace {

// Hooks wake the broker for what is urgent. Only a cancel must be found by looking.
constexpr auto kLook = 1s;
constexpr auto kLookAfterActing = 250ms;
constexpr auto kCloseLook = 40ms;
// Sweeps take at most this share of the loop's time. Only a very large site's are less frequent
// than its looks.
constexpr int kGapPerSweepTime = 20;
// Slurm's list of jobs is often short for a moment, which is no cause for alarm.
constexpr Seconds kLongDoubt = 30s;

std::string key_prefix_of(std::uint64_t seed) {
  std::string prefix;
  for (; prefix.size() < 8; seed /= 26) prefix += static_cast<char>('a' + seed % 26);
  return prefix;
}

}  // namespace

Broker::Broker(const Host& given, std::uint64_t seed)
    : host(given),
      sources(host, static_cast<unsigned>(seed)),
      addresses(host, "addresses",
                [&system = host.system](const auto& name) { return system.addresses_of(name); }),
      user_names(host, "users", [&system = host.system](Uid uid) { return system.user_name(uid); }),
      users(host, "users",
            [&system = host.system](const auto& name) { return system.user_named(name); }),
      inputs_{.up_since = host.clock.now(), .key_prefix = key_prefix_of(seed)} {}

Result<std::unique_ptr<Broker>> Broker::start(const Host& host, std::uint64_t seed) {
  std::unique_ptr<Broker> broker(new Broker(host, seed));
  auto ledger = broker->watch_.load().and_then(
      [](const Config& file) { return Ledger::open(file.broker.ledger); });
  if (!ledger) return tl::unexpected(ledger.error());
  broker->ledger = std::move(*ledger);
  auto state = broker->ledger->load();
  if (!state) return tl::unexpected(state.error());
  broker->state = std::move(*state);
  return broker->watch_.start(*broker->ledger, broker->state.fleet).map([&](auto config) {
    broker->configure(std::move(config));
    return std::move(broker);
  });
}

void Broker::configure(std::shared_ptr<const Config> config) {
  config_ = std::move(config);
  sources.configure(*config_);
  slurm.configure(config_);
  upkeep_.reconsider();
  config_is_stored_ = false;
  note_change();
  want_pass();
  spdlog::info("running with the config as it now is");
  for (const auto& text : watch_.pending()) spdlog::warn("{}", text);
}

void Broker::want_pass() {
  next_reading_ = {};
  if (!news_since_) news_since_ = host.clock.instant();
}

void Broker::want_new_reading() {
  awaited_ = awaited_soon_ = slurm.readings_begun() + 1;
  want_pass();
}

void Broker::note_change(std::optional<JobId> job) {
  changed_ = true;
  if (job) slurm.touched().jobs.insert(*job);
  if (!job) next_sweep_ = {};
}

void Broker::record(Event event) {
  events_.push_back(std::move(event));
  changed_ = true;
}

// News does not wait long for Slurm, though little can be decided without it.
Instant Broker::next_blind_pass() const {
  if (news_since_) return *news_since_ + (is_slurm_down() ? kCloseLook : kLook);
  return is_slurm_down() ? last_pass_ + kLook : Instant::max();
}

Instant Broker::turn() {
  const auto now = host.clock.instant();
  const bool fresh = slurm.take_fresh_reading();
  if (fresh || now >= next_blind_pass()) pass(fresh);
  if (auto next = watch_.look(*config_, state.fleet)) configure(std::move(next));
  // Orders have been waiting for the first tally.
  const bool has_first_tally = upkeep_.take_news();
  if (has_first_tally) note_change();
  if (has_first_tally || sources.has_reports()) want_pass();
  set_problem(Part::kConfig, watch_.problem());
  set_problem(Part::kAccounts, watch_.accounts_problem());
  set_problem(Part::kSlurm, slurm.problem());
  set_problem(Part::kBudget, upkeep_.problem());

  waiters.prepare();
  // A full disk is tried again only after a pass.
  if (changed_ && (problem(Part::kLedger).empty() || last_pass_ >= now)) commit();
  auto next = std::min(waiters.answer(problem(Part::kLedger)), now + kLook);
  if (!changed_) next = std::min(next, sources.dispatch(state));
  if (!changed_ && seen_ > 0) upkeep_.advance(config_, cluster_name(), seen_at_);

  const bool at_stake =
      !state.jobs.memory.empty() || !state.fleet.orders().empty() || awaited_soon_ > seen_;
  return std::min({next, slurm.advance(next_reading_, at_stake), next_blind_pass()});
}

void Broker::pass(bool with_slurm) {
  const auto began = host.clock.instant();
  inputs_.now = host.clock.now();
  inputs_.slurm = with_slurm ? &slurm.reading() : nullptr;
  inputs_.sweep = began >= next_sweep_;
  inputs_.ledger_stuck = !problem(Part::kLedger).empty();
  inputs_.windows = windows();
  inputs_.reports = sources.take_reports();
  inputs_.tally = upkeep_.tally();
  inputs_.touched = std::exchange(slurm.touched(), {});
  inputs_.check_ins.clear();
  inputs_.tags.clear();
  inputs_.clients.clear();
  waiters.offer(inputs_);

  auto plan = reconcile(*config_, state, inputs_);

  last_pass_ = host.clock.instant();
  if (plan.swept && plan.saw_slurm)
    next_sweep_ =
        began + std::max<Duration>(kLook - kCloseLook, (last_pass_ - began) * kGapPerSweepTime);
  for (const auto& report : inputs_.reports) metrics_.count_errors(report);
  follow_up(std::move(plan), with_slurm);
}

void Broker::follow_up(Plan plan, bool with_slurm) {
  changed_ = true;
  news_since_.reset();
  stints_.insert(stints_.end(), plan.closed_stints.begin(), plan.closed_stints.end());
  events_.insert(events_.end(), plan.events.begin(), plan.events.end());
  if (plan.saw_slurm) {
    seen_ = slurm.last_reading();
    seen_at_ = inputs_.now;
    if (plan.swept) budgets_ = std::move(plan.budgets);
    const Duration gap = plan.watch_closely                              ? kCloseLook
                         : plan.actions.size() > slurm.refusals().size() ? kLookAfterActing
                                                                         : kLook;
    next_reading_ = awaited_ > seen_ ? last_pass_ : last_pass_ + gap;
    // Even with a full disk, waiting jobs must keep their place.
    slurm.perform(std::move(plan.actions));
  } else {
    // The next pass that sees Slurm must look at all that this one was shown, and has changed.
    auto& touched = slurm.touched() = std::move(inputs_.touched);
    for (const auto& [key, change] : state.fleet.orders().changes())
      touched.pools.insert(state.fleet.orders().get(key).pool);
    for (const auto& [id, change] : state.fleet.machines().changes()) {
      touched.pools.insert(state.fleet.machines().get(id).stint.pool);
      if (change.before) touched.nodes.insert(change.before->node);
    }
    if (with_slurm) next_reading_ = last_pass_ + kLookAfterActing;
  }
  if (with_slurm) {
    const bool is_blind =
        !plan.saw_slurm && inputs_.now >= state.jobs_missing.value_or(inputs_.now) + kLongDoubt;
    set_problem(Part::kJobList, is_blind
                                    ? "Slurm does not list a job that still has a node, so nothing "
                                      "is ordered or released; see `squeue -a` and `sinfo -R`"
                                    : "");
  }

  peers_.reset();
  if (plan.swept) waiters.wake(std::nullopt);
  for (const auto job : plan.jobs) waiters.wake(job);
  for (const auto& machine : plan.machines) waiters.wake(machine);
  if (std::exchange(naming_, state.fleet.naming()) != state.fleet.naming()) {
    hosts_.reset();
    waiters.wake(Waiter::AllNames{});
  }
  if (plan.swept) update_metrics();
  if (plan.swept) update_bulletin();
}

bool Broker::commit() {
  sources.note_changes(state.fleet);
  // No order may be stored without the config that it was made under.
  auto written = config_is_stored_ ? Result<>() : ledger->keep_config(*config_);
  config_is_stored_ = written.has_value();
  if (written) written = host.system.commit(*ledger, state, stints_, events_);
  set_problem(Part::kLedger,
              written ? "" : written.error() + "; nothing is ordered or released until it can be");
  if (!written) return false;
  changed_ = false;
  stints_.clear();
  for (const auto& event : std::exchange(events_, {})) announce(event);
  return true;
}

// These alerts do not go through the ledger, since the problem may be that it cannot be written.
void Broker::set_problem(Part part, const std::string& text) {
  static const std::map<Part, const char*> alerts{
      {Part::kJobList, "job-list"}, {Part::kLedger, "ledger"}, {Part::kBudget, "tally"}};
  auto& problem = problems_[part];
  if (text == problem) return;
  if (text.empty()) spdlog::info("this problem is over: {}", problem);
  if (!text.empty()) spdlog::error("{}", text);
  if (problem.empty() && alerts.contains(part))
    announce({host.clock.now(), Event::Kind::kAlert, alerts.at(part), "broker", text});
  problem = text;
}

void Broker::announce(const Event& event) {
  const auto about = event.purpose.empty() ? event.topic : event.topic + " " + event.purpose;
  const bool is_alert = event.kind == Event::Kind::kAlert;
  spdlog::log(is_alert ? spdlog::level::warn : spdlog::level::info, "{}: {}", trim(about),
              one_line(event.text, 4000));
  if (!is_alert || config_->notify_command.empty()) return;
  host.threads.run("alerts",
                   [&system = host.system, command = config_->notify_command, event]() -> Task {
                     system.notify(command, event);
                     return {};
                   });
}

void Broker::update_metrics() {
  if (config_->broker.metrics_port == 0 || std::exchange(metrics_at_, inputs_.now) == inputs_.now)
    return;
  const auto has = [&](Part part) { return !problem(part).empty(); };
  metrics_.count_time(state, inputs_.now);
  metrics_page_ = metrics_.text(*config_, state,
                                {CAPACITY_VERSION,
                                 budgets_,
                                 {{"config", has(Part::kConfig) || has(Part::kAccounts)},
                                  {"slurm", is_slurm_down() || has(Part::kJobList)},
                                  {"ledger", has(Part::kLedger)},
                                  {"budget", has(Part::kBudget)}}});
}

void Broker::update_bulletin() {
  if (seen_ == 0) return;
  Bulletin now{.site_features = slurm.reading().cluster().setup.site_features};
  if (const auto& classes = config_->billing.classes) now.classes = {config_, &*classes};
  for (const auto& pool : config_->pools) {
    const auto* pause = pause_of(state.paused, pool.name);
    if (pause != nullptr && !pool.sources.empty()) now.pauses[pool.name] = pause->reason;
  }
  if (!bulletin_ || *bulletin_ != now) bulletin_ = std::make_shared<const Bulletin>(std::move(now));
}

std::vector<std::string> Broker::problems() const {
  auto all = watch_.pending();
  for (const auto& [part, text] : problems_) {
    if (!text.empty()) all.push_back(text);
  }
  return all;
}

std::vector<Window> Broker::windows() const {
  const auto now = host.clock.now();
  std::vector<Window> all;
  for (const auto& pool : config_->pools) {
    for (const auto& window : pool.windows)
      all.push_back(next_occurrence(pool, window, *date::locate_zone(window.time_zone), now));
  }
  for (const auto& [name, window] : state.windows) {
    if (window.to > now) all.push_back(window);
  }
  return all;
}

const Reading* Broker::seen() const {
  return seen_ > 0 && seen_ == slurm.last_reading() && !is_slurm_down() ? &slurm.reading()
                                                                        : nullptr;
}

std::shared_ptr<const api::HostsReply> Broker::hosts() {
  if (hosts_) return hosts_;
  auto all = all_hosts(state.fleet);
  return hosts_ = std::make_shared<api::HostsReply>(api::HostsReply{hosts_id(all), std::move(all)});
}

}  // namespace capacity
