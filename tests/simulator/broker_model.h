#pragma once

#include <memory>
#include <optional>
#include <set>

#include "broker/routes.h"
#include "tests/simulator/host_model.h"

namespace capacity::model {

class World;

// How often each fault strikes, in percent of its chances.
struct Odds {
  int crash = 0;  // This is between any two steps that do something.
  int lost_reply = 0;
  int late_round = 0;  // This is for a round's calls, and again for its reply.
  int short_cloud_list = 0;
  int short_job_list = 0;
  int late_actions = 0;  // Slurm moves on between our reading and our acting.
  int slow_reading = 0;
  int refused_note = 0;   // Slurm takes seconds to refuse it.
  int job_left_out = 50;  // This is for each job, in a list that is short.
};

// capacityd's own loop, routes and ledger, with models for everything around them.
class BrokerModel : private System, private Slurm {
 public:
  // The ledger goes into a new folder within `parent`.
  BrokerModel(World& world, const std::string& parent);
  ~BrokerModel() override;
  BrokerModel(const BrokerModel&) = delete;
  BrokerModel& operator=(const BrokerModel&) = delete;

  Odds odds;
  Result<Classes> accounts_file;
  bool disk_full = false;
  Seconds clock_error{};
  Seconds lookups_take{};
  // The real time that the loop has taken, which only the benchmarks read.
  Duration loop_time{};
  int readings = 0;
  std::vector<Event> notified;  // What the notify_command has been given.

  // Takes up from what the ledger holds.
  void start();
  void stop();
  bool is_up() const { return is_up_; }
  // These three are as the broker left them, if it is down.
  Broker& real() { return *broker_; }
  State& state() { return broker_->state; }
  const Config& config() const { return broker_->config(); }

  const Config& file() const { return files_.back(); }
  void write_file(Config config);
  const std::string& folder() const { return folder_; }
  void spoil_credits(bool spoiled) const;
  void lose_ledger();
  void back_up();
  // With no backup, the ledger is lost.
  void restore_backup();

  // Lets the broker run until that far into the world's present second. Returns whether anything
  // happened.
  bool run(Duration until = 1s);
  // Has it read Slurm once more in this second, as Slurm's hooks do.
  void look(Duration until = 1s);
  // The actions that Slurm will get in the next second.
  const std::vector<SlurmAction>& late_actions() const { return late_actions_; }

  // Makes a call. `then` gets the reply, or else the words of a refusal or of a lost connection.
  template <class Request>
  void call(const Request& request, std::function<void(Result<typename Request::Reply>)> then,
            const std::string& address = "controller", Uid caller = {}) {
    send({Request::kRoute, dump_json(request), caller, address,
          [then = std::move(then)](int status, const std::string& body) {
            if (status != 200) return then(tl::unexpected(body));
            then(Json::parse(body).get<typename Request::Reply>());
          }});
  }

 private:
  class ModelProvider;
  class ModelCloud;
  // It is no std::exception, so nothing in the broker catches it.
  struct Crash {};

  Uid own_uid() const override { return {}; }
  std::unique_ptr<Cloud> make_cloud(const CloudContext& context) override;
  Result<> commit(Ledger& ledger, State& state, const std::vector<Stint>& closed,
                  const std::vector<Event>& events) override;
  Result<std::string> read_config_text() override { return std::to_string(files_.size()); }
  Result<Config> parse_config(const std::string& text) override;
  Result<std::string> read_accounts_text(const std::string& path) override;
  Result<Classes> load_classes(const std::string& /*path*/) override { return accounts_file; }
  std::vector<std::string> addresses_of(const std::string& host) override;
  std::optional<std::string> user_name(Uid uid) override;
  std::optional<Uid> user_named(const std::string& name) override;
  void notify(const Command& command, const Event& alert) override;
  Result<Read> read(const Config& config, bool afresh) override;
  std::optional<Job> look_up(JobId job) override;
  Result<> perform(const SlurmAction& action) override;

  void send(api::Call call);
  void set_clock();
  void check_off_loop(const char* what);
  void maybe_crash();
  void act(const SlurmAction& action);
  void run_orphans();
  Instant settle();
  void take_turns(Instant end);

  World& world_;
  std::string folder_;
  std::vector<Config> files_;  // Each version of the config file.
  HostModel host_;
  std::unique_ptr<Broker> broker_;
  bool is_up_ = false;
  std::optional<Time> restart_;
  std::uint64_t starts_ = 0;
  bool busy_ = false;
  bool on_loop_ = false;

  Cluster known_;  // What the broker has been told of Slurm.
  std::vector<SlurmAction> late_actions_;
  Time late_since_;
  std::vector<api::Call> inbox_;
  std::map<std::uint64_t, std::function<void(int, std::string)>> open_calls_;
  std::uint64_t calls_ = 0;
  // The calls of a dead broker that have yet to reach their cloud.
  std::vector<std::pair<Instant, Work>> orphans_;
  bool in_orphan_ = false;
};

}  // namespace capacity::model
