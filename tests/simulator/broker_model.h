#pragma once

#include <memory>
#include <optional>

#include "ledger/ledger.h"
#include "reconcile/reconcile.h"

namespace capacity::model {

class World;

// How often each fault strikes, in percent of its chances.
struct Odds {
  int crash = 0;  // between any two steps of a pass that does something
  int lost_reply = 0;
  int late_round = 0;  // for a round's calls, and again for its reply
  int short_cloud_list = 0;
  int short_job_list = 0;
  int late_actions = 0;  // Slurm moves on between our reading and our acting
};

// capacityd's loop, a step at a time, around the real pass and the real ledger.
class BrokerModel {
 public:
  explicit BrokerModel(World& world);
  ~BrokerModel();
  BrokerModel(const BrokerModel&) = delete;
  BrokerModel& operator=(const BrokerModel&) = delete;

  Config config;                 // the running one
  std::optional<Config> edited;  // the file, while it differs
  State state;
  Odds odds;
  bool disk_full = false;
  Seconds clock_error{};

  // Returns whether anything happened.
  bool tick();
  // Takes up from what the ledger holds.
  void start();
  void lose_ledger();
  void back_up();
  void restore_backup();  // with none, the ledger is lost
  const Ledger& ledger() const { return *ledger_; }
  // Those that Slurm will get after its next tick.
  const std::vector<SlurmAction>& late_actions() const { return late_actions_; }

 private:
  struct Round {
    Source source;
    CloudReport report;
    Time due;
    bool called = false;
  };

  void take_config();
  const Cluster* read_slurm();
  void gather_inputs();
  void pass();
  bool commit();
  bool dies();
  void stop();
  bool dispatch();
  bool call_cloud(Round& round);
  void shorten(Observation& seen, const std::vector<OrderSpec>& asked);
  bool act(const std::vector<SlurmAction>& actions);
  void answer_nodes();

  World& world_;
  std::string folder_;
  std::unique_ptr<Ledger> ledger_;
  Inputs inputs_;
  Cluster reading_;
  std::vector<Stint> stints_;  // not yet committed
  std::vector<Event> events_;
  std::vector<SlurmAction> late_actions_;
  std::map<std::string, Round> rounds_;  // under way, by source
  std::vector<Round> orphans_;           // calls of a dead broker that have yet to arrive
  std::optional<Time> restart_;
  Time next_full_look_;
  bool busy_ = false;
  int starts_ = 0;
};

}  // namespace capacity::model
