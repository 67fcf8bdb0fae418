#pragma once

#include <map>
#include <memory>
#include <optional>
#include <string>
#include <vector>

#include "api/bulletin.h"
#include "api/messages.h"
#include "broker/config_watch.h"
#include "broker/lookups.h"
#include "broker/slurm_line.h"
#include "broker/sources.h"
#include "broker/upkeep.h"
#include "broker/waiters.h"
#include "views/hosts.h"
#include "views/metrics.h"

namespace capacity {

// The broker's loop, one turn at a time. It never waits for anything but a commit, and only the
// loop's thread may touch it.
class Broker {
 public:
  // The parts that can have a problem, which `status` and the metrics show.
  enum class Part { kConfig, kAccounts, kSlurm, kJobList, kLedger, kBudget };

  // Reads the config and opens its ledger. `seed` must differ at each start, as order keys come of
  // it.
  static Result<std::unique_ptr<Broker>> start(const Host& host, std::uint64_t seed);

  // Does all that is due, and returns when the next turn is. A call or a task makes one due at
  // once.
  Instant turn();
  // Takes the config file again, even if it has not changed.
  void reload() { watch_.reload(); }
  // Slurm says who may call, so calls must wait until it has answered or is known to be down.
  bool knows_callers() const { return slurm.last_reading() > 0 || !slurm.problem().empty(); }
  // The metrics, if they have changed since the last call.
  std::optional<std::string> take_metrics() { return std::exchange(metrics_page_, std::nullopt); }
  // What the job_submit plugin should know. There is none until Slurm has been read.
  const std::shared_ptr<const Bulletin>& bulletin() const { return bulletin_; }

  // The rest is for the routes.
  const Config& config() const { return *config_; }
  const std::string& problem(Part part) { return problems_[part]; }
  // Every problem, and what of the config file has yet to take effect.
  std::vector<std::string> problems() const;
  const std::vector<BudgetStatus>& budgets() const { return budgets_; }
  // Each recurring window's present or next occurrence, and the one-offs.
  std::vector<Window> windows() const;
  // Slurm as the last pass saw it, or null if a pass has since been unable to.
  const Reading* seen() const;
  // Slurm's name for the cluster, which is empty until Slurm has been read.
  const std::string& cluster_name() const { return slurm.reading().cluster().setup.cluster; }
  // Whether a pass has seen a later reading of Slurm than the first so many.
  bool has_seen_slurm_after(std::int64_t readings) const { return seen_ > readings; }
  // Whether Slurm cannot be read, so that waiting for that is pointless.
  bool is_slurm_down() const { return !slurm.problem().empty(); }
  Peers& peers() { return peers_ ? *peers_ : peers_.emplace(state.fleet, slurm.reading()); }
  std::shared_ptr<const api::HostsReply> hosts();
  OrderKey new_key() { return state.sourcing.new_key(inputs_.key_prefix); }

  // Asks for a pass as soon as Slurm may be read.
  void want_pass();
  // The same, for a caller that needs a reading which begins from now on.
  void want_new_reading();
  // A caller will wait for such a reading, which comes when it is due anyway.
  void expect_new_reading() { awaited_soon_ = slurm.readings_begun() + 1; }
  // A route has changed the state, in that job's runs if one is named. The turn will commit that.
  void note_change(std::optional<JobId> job = std::nullopt);
  // Adds an event to the next commit.
  void record(Event event);
  // Sweeps do this anyway, but a pause must not wait for one.
  void update_bulletin();
  // Commits at once, and returns whether that worked.
  bool commit();

  Host host;
  std::unique_ptr<Ledger> ledger;
  State state;
  SlurmLine slurm{host};
  Sources sources;
  Waiters waiters{host.clock};
  Lookups<std::string, std::vector<std::string>> addresses;
  Lookups<Uid, std::optional<std::string>> user_names;
  Lookups<std::string, std::optional<Uid>> users;

 private:
  Broker(const Host& given, std::uint64_t seed);

  void configure(std::shared_ptr<const Config> config);
  Instant next_blind_pass() const;
  void pass(bool with_slurm);
  void follow_up(Plan plan, bool with_slurm);
  void set_problem(Part part, const std::string& text);
  void announce(const Event& event);
  void update_metrics();

  ConfigWatch watch_{host};
  Upkeep upkeep_{host};
  std::shared_ptr<const Config> config_;
  bool config_is_stored_ = false;
  Inputs inputs_;
  std::map<Part, std::string> problems_;
  std::vector<BudgetStatus> budgets_;

  // These have yet to be committed.
  bool changed_ = false;
  std::vector<Stint> stints_;
  std::vector<Event> events_;

  std::int64_t seen_ = 0;  // The number of the last reading that a pass has seen.
  Time seen_at_;
  std::int64_t awaited_ = 0;  // A caller waits for the reading with this number, or a later one.
  std::int64_t awaited_soon_ = 0;      // The same, for a caller that can wait for the next look.
  std::optional<Instant> news_since_;  // Since when something has waited for a pass.
  Instant next_reading_;
  Instant last_pass_;
  Instant next_sweep_;

  // These are worked out when a waiter first needs them.
  std::optional<Peers> peers_;
  std::shared_ptr<const api::HostsReply> hosts_;
  std::uint64_t naming_ = 0;

  Metrics metrics_{host.clock.now()};
  Time metrics_at_;
  std::optional<std::string> metrics_page_;
  std::shared_ptr<const Bulletin> bulletin_;
};

}  // namespace capacity
