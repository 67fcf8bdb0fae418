#include "broker/slurm_line.h"

#include <spdlog/spdlog.h>
#include <algorithm>

namespace capacity {
namespace {

// However much news arrives, slurmctld is read no more often than this.
constexpr auto kShortestGap = 10ms;
// A large cluster is read again after this many times what the last reading cost slurmctld.
constexpr int kGapPerCost = 20;
constexpr int kGapPerCostWithNoCloudJob = 100;
constexpr auto kLongestGap = 30s;

constexpr auto kSlurmPatience = 1s;
// What was decided on a reading is out of date after this long.
constexpr auto kTimeToAct = 3s;
// A slurmctld that has not answered for this long counts as down.
constexpr auto kSlurmSilence = 5s;
constexpr auto kSlurmRetry = 1s;

// The next reading waits this long for an urgent update, so that it mostly shows it.
constexpr auto kMoment = 200ms;
// So many updates are handed to their thread at a time, unless they turn out to be slow.
constexpr std::size_t kUpdatesAtOnce = 50;
// A job whose update was refused gets this long a rest, and longer if the refusal was slow.
constexpr auto kRestAfterRefusal = 2s;
constexpr int kRestPerTimeTaken = 4;

}  // namespace

void SlurmLine::configure(std::shared_ptr<const Config> config) {
  config_ = std::move(config);
  afresh_ = true;
  fresh_ = false;
}

void SlurmLine::perform(std::vector<SlurmAction> actions) {
  std::set<JobId> ending;
  for (const auto& action : actions) {
    if (std::holds_alternative<CancelJob>(action)) ending.insert(job_of(action));
  }
  // An update may be asked for only once, so it stays in line. A repeat of it is left out.
  const auto identity = [](const SlurmAction& action) {
    const auto* update = std::get_if<UpdateJob>(&action);
    return std::tuple(job_of(action).value, action.index(),
                      update == nullptr ? -1 : static_cast<int>(update->change));
  };
  std::set<std::tuple<std::uint32_t, std::size_t, int>> in_line;
  for (const auto& update : urgent_) in_line.insert(identity(update));
  std::deque<SlurmAction> notes;
  for (auto& action : actions) {
    const bool is_note = std::holds_alternative<SetNote>(action);
    // Slurm refuses a note for a job that has been cancelled, so that one cannot wait.
    if (is_note && !ending.contains(job_of(action))) {
      notes.push_back(std::move(action));
    } else if (is_note || std::holds_alternative<UpdateJob>(action) ||
               std::holds_alternative<SetWorkLeft>(action) ||
               std::holds_alternative<SetTag>(action) || std::holds_alternative<Relocate>(action) ||
               std::holds_alternative<SignalJob>(action)) {
      if (in_line.insert(identity(action)).second) urgent_.push_back(std::move(action));
    } else {
      (std::holds_alternative<CancelJob>(action) ? cancels_ : actions_)
          .push_back(std::move(action));
    }
  }
  notes_ = std::move(notes);
  notes_replaced_ = true;
  if (actions_.empty() && cancels_.empty()) refused_actions_.clear();
}

Instant SlurmLine::advance(Instant wanted, bool at_stake) {
  const auto now = host_.clock.instant();
  std::erase_if(refused_updates_, [&](const auto& entry) { return entry.second.until <= now; });
  if (!updating_since_) send_updates();
  if (busy_since_) {
    const auto silent = *busy_since_ + kSlurmSilence + 2 * last_took_;
    if (now >= silent && problem_.empty())
      problem_ = "cannot read Slurm: slurmctld does not answer";
    return now < silent ? silent : Instant::max();
  }
  if (!actions_.empty()) return send(std::exchange(actions_, {}));
  if (updating_since_ && (updating_urgently_ || !urgent_.empty()) &&
      now < *updating_since_ + kMoment)
    return *updating_since_ + kMoment;
  if (!cancels_.empty()) return send(std::exchange(cancels_, {}));
  const auto gap = std::clamp<Duration>(
      cost_ * (at_stake ? kGapPerCost : kGapPerCostWithNoCloudJob), kShortestGap, kLongestGap);
  const auto due = std::max({wanted, read_at_ + gap, retry_at_});
  if (now < due) return due;
  read();
  return now + kSlurmSilence;
}

void SlurmLine::read() {
  busy_since_ = read_at_ = host_.clock.instant();
  ++begun_;
  const auto take = [this](Result<Slurm::Read> read, Duration took) {
    busy_since_.reset();
    // A large or busy cluster is given as long as it needs. A reading that outlasted an outage is
    // too old to decide on, and says nothing of how long the next will take.
    fresh_ = read && !afresh_ && took <= kSlurmPatience + 2 * last_took_;
    last_took_ = read && (problem_.empty() || last_took_ == 0s) ? took : 0s;
    problem_ = read ? "" : read.error();
    if (!read) retry_at_ = host_.clock.instant() + kSlurmRetry;
    if (!read) return;
    arrived_ = begun_;
    cost_ = read->cost;
    reading_.apply(std::move(read->changes), touched_);
  };
  host_.threads.run(
      "slurm",
      [take, host = host_, config = config_, afresh = std::exchange(afresh_, false)]() -> Task {
        const auto began = host.clock.instant();
        auto read = host.slurm.read(*config, afresh);
        return [take, read = std::move(read), took = host.clock.instant() - began]() mutable {
          take(std::move(read), took);
        };
      });
}

Instant SlurmLine::send(std::vector<SlurmAction> actions) {
  const auto stale = host_.clock.instant() + kTimeToAct;
  busy_since_ = stale;
  host_.threads.run("slurm", [this, host = host_, stale, actions = std::move(actions)]() -> Task {
    std::set<std::string> refusals;
    for (const auto& action : actions) {
      // The rest were decided on a reading that is now old. A later pass asks for them again.
      if (host.clock.instant() > stale) break;
      if (const auto done = host.slurm.perform(action); !done) refusals.insert(done.error());
    }
    return [this, refusals, is_stale = host.clock.instant() > stale] {
      busy_since_.reset();
      if (is_stale) cancels_.clear();
      for (const auto& refusal : refusals) {
        if (!refused_actions_.contains(refusal)) spdlog::error("{}", refusal);
      }
      refused_actions_ = refusals;
    };
  });
  return stale + kSlurmSilence;
}

void SlurmLine::send_updates() {
  updating_urgently_ = !urgent_.empty();
  auto& line = updating_urgently_ ? urgent_ : notes_;
  std::vector<SlurmAction> batch;
  for (; !line.empty() && batch.size() < kUpdatesAtOnce; line.pop_front()) {
    if (!refused_updates_.contains(job_of(line.front()))) batch.push_back(std::move(line.front()));
  }
  if (batch.empty()) return;
  updating_since_ = host_.clock.instant();
  host_.threads.run("slurm updates", [this, host = host_, batch = std::move(batch)]() -> Task {
    const auto began = host.clock.instant();
    Result<> outcome;
    auto next = batch.begin();
    while (outcome && next != batch.end() && host.clock.instant() < began + kMoment / 4)
      outcome = host.slurm.perform(*next++);
    return [this, outcome, took = host.clock.instant() - began,
            job = outcome ? JobId{} : job_of(*(next - 1)), rest = std::vector(next, batch.end())] {
      updating_since_.reset();
      if (!outcome) refuse(job, outcome.error(), took);
      auto& line = updating_urgently_ ? urgent_ : notes_;
      if (updating_urgently_ || !notes_replaced_)
        line.insert(line.begin(), rest.begin(), rest.end());
    };
  });
  notes_replaced_ = false;
}

void SlurmLine::refuse(JobId job, std::string text, Duration took) {
  if (std::exchange(last_logged_, text) != text) spdlog::error("{}", text);
  refused_updates_[job] = {std::move(text),
                           host_.clock.instant() + kRestAfterRefusal + kRestPerTimeTaken * took};
}

std::set<std::string> SlurmLine::refusals() const {
  auto texts = refused_actions_;
  for (const auto& [job, refusal] : refused_updates_) texts.insert(refusal.text);
  return texts;
}

}  // namespace capacity
