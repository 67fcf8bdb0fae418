#pragma once

#include <map>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "capacity/cloud_kind.h"
#include "capacity/money.h"
#include "capacity/result.h"
#include "capacity/time.h"

namespace capacity {

enum class Mode { kExclusive, kSemiStatic, kUserExclusive };

// A program and its arguments. No shell ever reads it.
using Command = std::vector<std::string>;

struct CloudConfig {
  std::string name;
  std::string kind;
  Seconds poll = 10s;    // how often an order that waits in this cloud's queue is looked at
  bool notices = false;  // whether its machines may read their metadata, to hear notices
  Settings settings;
};

struct Source {
  std::string name;  // unique in the whole config
  std::string pool;
  std::string cloud;
  std::string kind;
  std::vector<std::string> zones;  // in order of preference; never empty
  Money price;                     // paid per machine-hour
  std::optional<Money> rate;       // charged in place of the pool's rate
  std::optional<Seconds> wait;     // time in its queue before the next source is tried as well
  Traits traits;
  Settings settings;
  // Only the broker sets this. It keeps a source that the file has dropped, or has pointed at
  // another place, until the orders made under it are gone. It orders no more from it.
  enum class Standing { kListed, kRemoved, kMoved } standing = Standing::kListed;
};

struct WarmSet {
  int max_machines = 0;
  int min_machines = 0;
  Seconds short_job = 2h;
  Seconds lease = 7 * kDay;
  std::optional<Seconds> idle = 20min;  // none for "never"
  Seconds lead = 2h;                    // how early a machine that must stay is replaced
  std::vector<std::string> sources;     // never empty: the default is all that are not preemptible
  // idle = "auto": the pool's recent jobs decide what it holds, and `idle` is their horizon.
  bool follows_demand = false;
  bool removed = false;  // The file has dropped it, and the broker keeps it until it is empty.
};

struct RecurringWindow {
  std::string name;
  std::vector<unsigned> days;  // on which it starts; 0 is Sunday
  Seconds from{};              // local time of day
  Seconds to{};                // on the next day if not after `from`
  std::string time_zone = "UTC";
  int machines = 0;
  std::vector<std::string> accounts;  // the first pays for time held
  Seconds lead = 30min;
  std::vector<std::string> sources;  // never empty, as in WarmSet
};

// The class of site node that runs one job at a time, on all its cores.
constexpr std::string_view kMpiClass = "mpi";

struct Pool {
  std::string name;
  int cpus = 0;     // threads
  int sockets = 0;  // these two are 0 if the config does not say; see shape.h
  int threads_per_core = 0;
  std::int64_t memory_mb = 0;
  std::string gpu;
  int gpus = 0;
  int max_machines = 0;  // over all modes
  Money rate;            // per GPU-hour, or per machine-hour if there are no GPUs
  Seconds default_time = 1h;
  std::vector<std::string> allow_accounts;
  std::string qos;                 // of its partitions; Slurm's limits in it cap one user's share
  Seconds boot_allowance = 10min;  // a machine that takes longer has failed to boot
  Seconds margin = 5min;           // lease left over after a job's time limit
  Seconds early_failure = 5min;
  Seconds keep_after_failure = 15min;  // 0 keeps nothing
  std::optional<WarmSet> semi_static;
  std::optional<WarmSet> user_exclusive;
  std::vector<Source> sources;
  std::vector<RecurringWindow> windows;

  // A pool of the site's own nodes has these, and no sources. Its partition has the pool's name,
  // and the first `max_machines` of `nodes` that are of its class.
  std::vector<std::string> nodes;
  std::string node_class;
  bool share = false;
};

struct BrokerConfig {
  std::string host = "127.0.0.1";  // where clients reach it, and where it listens
  int port = 6830;
  int metrics_port = 0;  // 0 serves none
  std::string user = "slurm-capacity";
  std::string ledger = "/var/lib/slurm-capacity/ledger.db";
  std::string bulletin = "/var/cache/slurm-capacity/bulletin";
  std::string munge_socket;      // empty for munge's own default
  Seconds source_pause = 10min;  // after three failed boots
  // How long the ledger keeps what no bill needs; none for "never" deleting.
  std::optional<Seconds> retention = 400 * kDay;
};

struct NodeConfig {
  // Set only in an image. Slurm's files then come from there, and the keys below from the broker.
  std::string controller;
  // systemd units that must have finished starting before the machine is ready.
  std::vector<std::string> wait_for = {"cloud-final.service", "google-startup-scripts.service"};
  std::string hosts_file = "/etc/hosts";
  Command poweroff_command;
  Command ready_command;                // must succeed before slurmd starts
  Command slurmd_command = {"slurmd"};  // -D -b -N NODE are appended
  std::string nvml_library = "libnvidia-ml.so.1";
  std::string spool = "/var/spool/slurm-capacity";
  Seconds sample_interval = 30s;
  Command health_command;  // must succeed at boot and between jobs
  Seconds health_timeout = 10min;
  bool drain_broken = false;  // whether one of the site's own nodes is drained for a broken GPU
};

// What `scapacity slurm-conf` prints, and the programs that the site had before ours.
struct SlurmConfig {
  Seconds resume_timeout = 1h;
  Seconds suspend_timeout = 5s;
  std::string scontrol = "scontrol";  // shows a message to a job
  bool configless = true;             // slurmctld hands its files to cloud machines
  std::string previous_prolog;
  std::string previous_resume;
  std::string previous_suspend;
};

// How the prices of a job's GPUs, CPUs and memory make one.
enum class Combine { kSum, kLargest };

// A rule of the tariff: what an hour costs, for whom and on which days. It has prices or a factor.
struct RateRule {
  std::string pool;  // or any other partition; this and every other name is empty for all
  std::string gpu;
  std::optional<Money> rate;                  // for a GPU, or for a machine of a pool that has none
  std::optional<std::chrono::sys_days> from;  // dates in the billing time zone, both included
  std::optional<std::chrono::sys_days> until;
  std::string account;  // These four are in lower case.
  std::string customer_class;
  std::string qos;
  std::string cluster;
  std::optional<Money> cpu_rate;
  std::optional<Money> memory_rate;  // for a GiB
  std::optional<Combine> combine;
  std::optional<Money> node_rate;     // This and the next each price a whole job.
  std::optional<Money> billing_rate;  // for one of Slurm's `billing` TRES
  std::optional<Factor> factor;
};

// The class of customer of each account that has one. Both are in lower case.
using Classes = std::map<std::string, std::string, std::less<>>;

// A job holds as many as its largest share of these GPUs, CPUs and memory.
struct ServiceUnit {
  std::string name;
  int gpus = 0;  // 0 for the unit of jobs with no GPU
  int cpus = 0;
  std::int64_t memory_mb = 0;
  RateRule terms;
};

struct BillingConfig {
  std::string time_zone;  // in which days and months begin; empty for the input's
  bool charge_suspended = false;
  std::string directory;                    // of credits and closed months
  int correction_months = 3;                // how many closed months are checked for later changes
  std::string issuer;                       // of invoices
  std::vector<std::string> issuer_address;  // the lines under its name on a statement
  std::string accounts;                     // the path of the accounts file
  // From that file, which parse_config does not read. None until somebody has read it.
  std::optional<Classes> classes;
  std::vector<RateRule> rates;
  std::vector<ServiceUnit> service_units;
  std::map<std::string, int> shards_per_gpu;  // by GPU type; "" for all others
  std::map<std::string, int> mps_per_gpu;
};

// What is done about GPUs that a job holds and does not use.
struct UsageConfig {
  std::optional<Seconds> idle_warn = 30min;  // none for "never"
  std::optional<Seconds> idle_cancel;
  Seconds idle_grace = 15min;                // the least time between the warning and the cancel
  std::vector<std::string> exempt_accounts;  // warned, but never cancelled
};

// For each calendar month in the billing time zone.
struct BudgetConfig {
  std::optional<Money> site;         // paid to the clouds
  std::optional<Money> per_account;  // charged to each account that has no budget of its own
  std::map<std::string, Money> accounts;

  bool any() const { return site || per_account || !accounts.empty(); }
};

// How long a job waits for the site's own nodes before it may go to a pool.
struct BurstAfter {
  enum class Kind { kNever, kAuto, kTime };
  Kind kind = Kind::kNever;
  Seconds time{};

  bool operator==(const BurstAfter&) const = default;
  bool never() const { return kind == Kind::kNever; }
};

// Which jobs of one of the site's partitions burst without asking, and where to.
struct BurstRule {
  BurstAfter after;
  std::vector<std::string> pools;     // empty for all
  std::vector<std::string> accounts;  // empty for all
};

struct Config {
  std::string install_id;
  std::string currency = "USD";
  bool route_gpu_jobs = false;
  std::string default_gpu;
  Command notify_command;
  BrokerConfig broker;
  NodeConfig node;
  SlurmConfig slurm;
  UsageConfig usage;
  BudgetConfig budget;
  BillingConfig billing;
  std::map<std::string, CloudConfig> clouds;
  std::vector<Pool> pools;                               // in the file's order
  std::map<std::string, BurstRule, std::less<>> bursts;  // by partition
};

// `file` is used only in messages, which name it and the line.
Result<Config> parse_config(std::string_view text, std::string_view file,
                            const std::vector<CloudKind>& kinds);

}  // namespace capacity
