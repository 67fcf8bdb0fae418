#include <algorithm>

#include "broker/job_update.h"
#include "broker/routes.h"
#include "capacity/text.h"
#include "reconcile/releases.h"

namespace capacity {
namespace {

// Notes are written on that thread too, and each rewrites the whole AdminComment.
constexpr const char* kUpdatesThread = "slurm updates";
// The broker's own updates wait for no longer than this behind a large array's.
constexpr auto kLongestBatch = 500ms;
// Slurm refuses to change a job that it has just requeued, until slurmdbd has heard of it.
constexpr int kMostRefusals = 8;

// Leaves alone a job that is no longer as it was read. Returns whether it was changed.
Result<bool> write_change(Slurm& slurm, JobChange change) {
  const auto job = slurm.look_up(change.job.id);
  if (!job || job->state != change.job.state || job->partition != change.job.partition)
    return false;
  const auto tag = find_tag(job->admin_comment);
  if (!has_same_terms(tag, find_tag(change.job.admin_comment))) return false;
  if (tag) change.tag.left = tag->left;
  if (tag) change.tag.signalled = tag->signalled;
  if (change.relocation) {
    if (auto moved = slurm.perform(*change.relocation); !moved)
      return tl::unexpected(moved.error());
    if (slurm.look_up(job->id).value_or(*job).partition != change.relocation->partitions)
      return false;
  }
  auto done = slurm.perform(SetTag{job->id, change.tag});
  if (done && change.releases)
    done = slurm.perform(UpdateJob{job->id, UpdateJob::Change::kRelease});
  return done.map([] { return true; });
}

std::string too_late(const Job& job) {
  return fmt::format("job {} has started meanwhile, on its old terms", job.label);
}

// One call's way from a reading of Slurm, over its changes, to a reading that shows them all.
class Updating : public std::enable_shared_from_this<Updating> {
 public:
  Updating(Broker& broker, const Waiter& waiter, std::string label, OptionChange change)
      : broker_(broker),
        viewer_(viewer_of(broker, waiter)),
        label_(std::move(label)),
        change_(std::move(change)),
        deadline_(waiter.deadline),
        stale_readings_(waiter.readings_before) {}

  std::optional<Answer> step(bool last) {
    if (writing_ || !broker_.has_seen_slurm_after(stale_readings_)) {
      if (!last && !broker_.is_slurm_down()) return std::nullopt;
      return give_up(broker_.is_slurm_down() ? broker_.slurm.problem() : "Slurm is too slow");
    }
    if (!refusal_.empty() && (last || refusals_ > kMostRefusals)) return give_up(refusal_);
    if (written_.empty()) {
      if (is_being_held() && !last) return await_reading(false);
      auto plan = plan_update(broker_.config(), broker_.state, broker_.slurm.reading(), viewer_,
                              label_, change_, broker_.host.clock.now());
      if (!plan) return with_hold_told(plan.error());
      plan_ = std::move(*plan);
      // Only a job that is in no family ever moves.
      JobChange& first = plan_.changes.front();
      if (first.must_leave && !last) return hold_to_move(first.job);
      first.releases = first.releases || (holds_ && first.job.held && !first.job.held_by_admin);
    }
    auto rest = written_.empty() ? plan_.changes : changes_left();
    if (!rest) return give_up("something else has changed the job meanwhile");
    if (rest->empty()) return finish();
    if (last) return give_up("Slurm is too slow");
    write(std::move(*rest));
    return std::nullopt;
  }

 private:
  std::optional<Answer> await_reading(bool at_once) {
    stale_readings_ = broker_.slurm.readings_begun();
    at_once ? broker_.want_new_reading() : broker_.expect_new_reading();
    return std::nullopt;
  }

  // The broker takes a held job back to Slurm's queue. If it dies meanwhile, the job says why.
  std::optional<Answer> hold_to_move(const Job& job) {
    const bool is_leaving = job.held || (!job.allocated() && !plan_.changes.front().tag.burst);
    if (!holds_ && !is_leaving && !broker_.state.jobs.memory.get(job.id).hold) {
      broker_.state.jobs.memory.edit(job.id).hold = Hold{fmt::format(
          "`scapacity update` began to move it; `scontrol release {}` lets it go on", job.label)};
      broker_.note_change(job.id);
      holds_ = true;
    }
    return await_reading(false);
  }

  Answer with_hold_told(Answer refusal) const {
    if (holds_)
      refusal.body += fmt::format(". It is held; `scontrol release {}` ends that", label_);
    return refusal;
  }

  Answer give_up(const std::string& cause) const {
    const bool may_have = writing_ || !written_.empty();
    return with_hold_told(
        {503, fmt::format("{}, so job {} {}; repeat the command", cause, one_line(label_, 40),
                          may_have ? "may not have all the new terms" : "was not changed")});
  }

  // A release would come too early for a hold that is still on its way to Slurm.
  bool is_being_held() const {
    return std::ranges::any_of(records_named(broker_.slurm.reading(), label_), [&](const Job* job) {
      const auto& hold = broker_.state.jobs.memory.get(job->id).hold;
      return hold && !hold->seen;
    });
  }

  // Slurm may have split a task off its array meanwhile, with the old tag.
  std::optional<std::vector<JobChange>> changes_left() const {
    std::vector<JobChange> left;
    for (const auto* job : records_named(broker_.slurm.reading(), label_)) {
      if (!waits_for_pool(broker_.config(), *job)) continue;
      const auto tag = find_tag(job->admin_comment);
      auto plan = std::ranges::find(plan_.changes, job->id, [](auto& one) { return one.job.id; });
      if (plan == plan_.changes.end())
        plan = std::ranges::find(plan_.changes, job->family, [](auto& one) { return one.job.id; });
      if (plan == plan_.changes.end()) return std::nullopt;
      if (has_same_terms(tag, plan->tag)) continue;
      if (!has_same_terms(tag, find_tag(plan->job.admin_comment))) return std::nullopt;
      left.push_back({.job = *job, .tag = plan->tag, .releases = plan->releases});
    }
    return left;
  }

  void write(std::vector<JobChange> changes) {
    writing_ = true;
    const auto work = [self = shared_from_this(), host = broker_.host, deadline = deadline_,
                       changes = std::move(changes)]() -> Task {
      const auto until = std::min(deadline, host.clock.instant() + kLongestBatch);
      std::vector<JobChange> done;
      Result<bool> outcome;
      for (auto next = changes.begin();
           outcome && next != changes.end() && host.clock.instant() < until; ++next) {
        outcome = write_change(host.slurm, *next);
        if (outcome.value_or(false)) done.push_back(*next);
      }
      return [self, done, refusal = outcome ? "" : outcome.error()] {
        self->writing_ = false;
        self->refusal_ = refusal;
        self->refusals_ += refusal.empty() ? 0 : 1;
        self->written_.insert(self->written_.end(), done.begin(), done.end());
        self->await_reading(refusal.empty());
      };
    };
    broker_.host.threads.run(kUpdatesThread, work);
  }

  // A job that got other machines in the very moment of the change keeps the terms that it had.
  bool undo_if_too_late(const JobChange& change) {
    const auto* job = broker_.slurm.reading().job(change.job.id);
    const auto* run = job == nullptr ? nullptr : broker_.state.jobs.runs.all().find(job->run());
    const auto old = find_tag(change.job.admin_comment);
    if (run == nullptr || !run->started || run->record.source.empty() || !old) return false;
    const auto* choice = find_choice(change.tag, run->record.pool);
    if (contains(choice != nullptr ? choice->sources : change.tag.sources, run->record.source))
      return false;
    broker_.host.threads.run(
        kUpdatesThread, [&slurm = broker_.host.slurm, action = SetTag{job->id, *old}]() -> Task {
          static_cast<void>(slurm.perform(action));
          return {};
        });
    return true;
  }

  // The quote that the caller is about to see replaces every earlier one.
  void forget_old_quotes(const Job& job) {
    if (!broker_.state.jobs.memory.contains(job.id)) return;
    auto& memory = broker_.state.jobs.memory.edit(job.id);
    memory.quote.reset();
    if (!memory.hold || !memory.hold->offer) return;
    memory.hold->offer.reset();
    memory.hold->reason = fmt::format(
        "it has a new quote from `scapacity update`; `scontrol release {}` accepts that",
        job.label);
  }

  // A burst that was given up gets another chance on the new terms.
  void renew_burst(const Job& job) {
    if (broker_.state.jobs.memory.get(job.id).choosing.given_up.empty()) return;
    auto& choosing = broker_.state.jobs.memory.edit(job.id).choosing;
    choosing.given_up.clear();
    choosing.first_tried.reset();
  }

  void order_afresh(const JobChange& change) {
    State& state = broker_.state;
    const Inputs inputs{.now = broker_.host.clock.now()};
    const reconciling::View view{broker_.config(), inputs,     broker_.slurm.reading(),
                                 state.paused,     inputs.now, true};
    reconciling::Effects effects(view, state.alerts);
    for (const auto& key : change.outdated) {
      const auto* order = state.fleet.orders().find(key);
      if (order == nullptr || !order->open() || order->purpose != job_purpose(change.job.id))
        continue;
      withdraw(state.fleet, state.sourcing, effects, *order, "the job's options have changed");
      state.sourcing.searches.edit(order->purpose).tried.clear();
    }
    for (auto& event : effects.plan.events) broker_.record(std::move(event));
  }

  Answer finish() {
    auto lines = plan_.lines;
    bool reorders = false;
    bool is_held = false;
    for (const auto& change : written_) {
      if (undo_if_too_late(change)) {
        lines.push_back(too_late(change.job));
        if (written_.size() == 1) return {409, lines.back()};
        continue;
      }
      forget_old_quotes(change.job);
      renew_burst(change.job);
      order_afresh(change);
      reorders = reorders || !change.outdated.empty();
      const auto* job = broker_.slurm.reading().job(change.job.id);
      is_held = is_held || (job != nullptr && job->held);
    }
    for (const auto& planned : plan_.changes) {
      const auto is_it = [&](const JobChange& one) { return one.job.id == planned.job.id; };
      if (std::ranges::none_of(written_, is_it) &&
          !has_same_terms(find_tag(planned.job.admin_comment), planned.tag))
        lines.push_back(too_late(planned.job));
    }
    if (reorders || holds_)
      lines.emplace_back("its order is replaced, and gives up its place in the queue");
    if (is_held) lines.push_back(fmt::format("it is held; see `scapacity why {}`", label_));
    broker_.record({.time = broker_.host.clock.now(),
                    .purpose = "job " + label_,
                    .text = fmt::format("uid {} changed its options: {}", viewer_.uid.value,
                                        join(plan_.lines, "; "))});
    return {200, join(lines, "\n")};
  }

  Broker& broker_;
  Viewer viewer_;
  std::string label_;
  OptionChange change_;
  Instant deadline_;
  std::int64_t stale_readings_;  // So many readings began too early to show what was last done.
  JobUpdate plan_;
  bool writing_ = false;
  bool holds_ = false;
  std::vector<JobChange> written_;
  std::string refusal_;  // This is Slurm's.
  int refusals_ = 0;
};

}  // namespace

Refusal handle(Broker& broker, const api::UpdateOptions& request, Waiter& waiter) {
  auto change = read_option_change(broker.config(), request.options);
  if (!change) return Answer{400, change.error()};
  broker.expect_new_reading();
  const auto updating = std::make_shared<Updating>(broker, waiter, request.job, std::move(*change));
  amend(broker, waiter, [updating](bool last) { return updating->step(last); });
  return std::nullopt;
}

}  // namespace capacity
