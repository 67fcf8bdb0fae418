#pragma once

#include <map>
#include <optional>
#include <string>
#include <vector>

#include "base/json.h"
#include "capacity/meter.h"
#include "capacity/provider.h"
#include "model/books.h"
#include "model/health.h"
#include "model/status.h"
#include "model/window.h"

namespace capacity {

// How types are sent. Members may be added, and none may be renamed or change its meaning.
CAPACITY_WORDS(Mode, "exclusive", "semi-static", "user-exclusive")
CAPACITY_WORDS(Use, "boot", "job", "shared", "locked", "kept", "window", "idle", "lost-race",
               "fault", "unused-reservation", "lost", "overlap")
CAPACITY_WORDS(Verdict, "none", "site-fault", "preempted")
CAPACITY_WORDS(MeterRecord::Kind, "prolog", "epilog", "sample", "xid", "told")
CAPACITY_WORDS(Event::Kind, "note", "cloud-change", "alert")
CAPACITY_JSON(RunKey, job, submit)
CAPACITY_JSON(Stint, machine, count, pool, source, cloud, gpus, price, rate, use, from, to, node,
              account, user, run)
CAPACITY_JSON(Metered, node, opened, closed)
CAPACITY_JSON(RunRecord, key, pool, source, mode, nodes, verdict, evidence, sampled_gpu_seconds,
              idle_gpu_seconds, most_rate, limit, started, qos)
CAPACITY_JSON(Bookmark, part, ended, row, last_run, last_stint)
CAPACITY_JSON(Books, runs, stints, whole, next, cluster)
CAPACITY_JSON(MeterRecord, kind, node, job, restarts, time, gpus, idle, span, xid)
CAPACITY_JSON(JobMessage, node, job, restarts, time, text)
CAPACITY_JSON(Notice, at, preemption, words)
CAPACITY_JSON(GpuFault, gpu, xid, time, job)
CAPACITY_JSON(HealthReport, timeout, passed, failure, gpu_fault)
CAPACITY_JSON(PoolStatus, name, machines, max_machines, jobs_waiting, paused, pause_reason)
CAPACITY_JSON(SourceStatus, name, pool, problem)
CAPACITY_JSON(OrderStatus, key, source, zone, state, machines, lease, created, purpose, reason)
CAPACITY_JSON(MachineStatus, name, pool, source, state, address, node, lease_end, purpose)
CAPACITY_JSON(WindowStatus, name, pool, recurring, from, to, machines, held, accounts, guaranteed)
CAPACITY_JSON(IdleStatus, job, user, account, gpus, idle_gpus, since, per_hour, cancel_at)
CAPACITY_JSON(BudgetStatus, account, limit, spent, committed, left)
CAPACITY_JSON(Status, now, problems, pools, sources, orders, machines, windows, idle, budgets,
              version, currency)
CAPACITY_JSON(Attempt, time, source, zone, outcome)
CAPACITY_JSON(Explanation, job, state, text, expected, attempts)
CAPACITY_JSON(Window, name, pool, from, to, lead, machines, accounts, sources, recurring, booking,
              unconfirmed)
CAPACITY_JSON(Offer, id, zone, machines, from, to, price, price_is_estimate, cancelling)
CAPACITY_JSON(NodeConfig, wait_for, hosts_file, poweroff_command, ready_command, slurmd_command,
              nvml_library, spool, sample_interval, health_command, health_timeout)
CAPACITY_JSON(Event, time, kind, topic, purpose, text)

}  // namespace capacity

// The broker's routes. Each is a POST of a request's JSON, answered with its Reply's.
namespace capacity::api {

// A long poll is answered within this time, with news or without.
constexpr Seconds kLongPoll = 10s;

// Addresses by node name.
using Hosts = std::map<std::string, std::string>;

struct Done {
  std::string message;
};

// From ResumeProgram and SuspendProgram.
struct Wake {
  static constexpr const char* kRoute = "/v1/wake";
  using Reply = Done;
  std::string hook;
};

struct GateReply {
  bool leave = false;  // the run's nodes are up, or it no longer waits
  std::string reason;  // why it waits, for a waiting srun or salloc
};

// From PrologSlurmctld. A long poll, answered once `leave` is true or the reason has changed.
struct Gate {
  static constexpr const char* kRoute = "/v1/gate";
  using Reply = GateReply;
  JobId job;
  int restarts = 0;
  std::string tag;     // the copy in the job's SPANK environment
  std::string reason;  // the last one heard
  // Whether the job's srun or salloc still listens. None if there is none, or that is not known.
  std::optional<bool> client_listens;
};

// All of the config that a cloud machine needs.
struct MachineSettings {
  NodeConfig node;
  std::string scontrol;
  Seconds resume_timeout{};
  Seconds boot_allowance{};
};

// From a cloud machine that is not ready to join. It is known and refused as for Join.
struct Boot {
  static constexpr const char* kRoute = "/v1/boot";
  using Reply = MachineSettings;
  std::string waits_for;  // what keeps it from being ready
};

struct JoinReply {
  // Rises whenever slurmd must stop, and then start as `node` if there is one.
  int generation = 0;
  std::string node;
  Time lease_end;
  int gpus = 0;  // what the pool promises
  std::uint32_t hosts_id = 0;
  std::optional<Hosts> hosts;  // left out if the machine has them
  std::string slurmd_log;      // SlurmdLogFile
  int check = 0;               // the number of the health check to run; 0 for none
};

// From a cloud machine, which the broker knows by its address. A long poll, answered once the
// generation, its peers or its check differ. An address that no order lists yet is refused with
// 403: ask again soon.
struct Join {
  static constexpr const char* kRoute = "/v1/join";
  using Reply = JoinReply;
  int generation = -1;         // the last one acted on
  int gpus = 0;                // what NVML found; too few is a failed boot
  std::string fault;           // why this machine cannot serve, such as slurmd exiting at once
  std::string errors;          // slurmd's last, under its latest name
  JobId failed_job;            // one whose prolog has failed here; 0 for none
  std::uint32_t hosts_id = 0;  // of the peers that it has written; 0 from an image that takes none
  bool configless = false;     // it gets Slurm's files from the controller
  bool is_report = false;      // of trouble, sent beside the long poll and answered at once
  int check = 0;               // as in the last reply
  HealthReport health;
};

struct HostsReply {
  std::uint32_t id = 0;
  Hosts hosts;
};

// Every cloud node's address. A long poll, answered once they differ from those with this id.
struct GetHosts {
  static constexpr const char* kRoute = "/v1/hosts";
  using Reply = HostsReply;
  std::uint32_t id = 0;
};

struct MeterReply {
  std::vector<JobMessage> notices;  // repeated until a kTold record comes back
  // The nodes whose records were not taken, since the caller is not that node. All others were.
  std::vector<std::string> refused;
};

// From any node. Sending a record again changes nothing.
struct Meter {
  static constexpr const char* kRoute = "/v1/meter";
  using Reply = MeterReply;
  std::vector<MeterRecord> records;
};

struct GetStatus {
  static constexpr const char* kRoute = "/v1/status";
  using Reply = Status;
  std::string pool;  // empty for all
};

struct Why {
  static constexpr const char* kRoute = "/v1/why";
  using Reply = Explanation;
  std::string job;  // "42", "42_3" or "42+1"
};

// The runs and stints of a period that the caller may see. A run that changes while the pages are
// read comes again on the last, and that copy counts.
struct GetBooks {
  static constexpr const char* kRoute = "/v1/books";
  using Reply = Books;
  Time from;
  Time to;
  // A blank one asks for the first page. With none, all pages come as one, up to a limit.
  std::optional<Bookmark> page;
};

// Stops keeping machines for the caller or, for an admin, for the user named.
struct Release {
  static constexpr const char* kRoute = "/v1/release";
  using Reply = Done;
  std::string user;
  std::string job;  // only those kept after this job, if given
};

// The changes made in clouds, oldest first. Admins only.
struct GetLog {
  static constexpr const char* kRoute = "/v1/log";
  using Reply = std::vector<Event>;
  Time from;
};

// What one source could book for a window. Admins only, as are the two routes after it.
struct FindOffers {
  static constexpr const char* kRoute = "/v1/offers";
  using Reply = std::vector<Offer>;
  Window window;  // with that one source
};

// Adding the same window again changes nothing, and above all buys nothing.
struct AddWindow {
  static constexpr const char* kRoute = "/v1/window/add";
  using Reply = Done;
  Window window;
  std::optional<Offer> offer;  // to buy from the window's one source
};

struct CancelWindow {
  static constexpr const char* kRoute = "/v1/window/cancel";
  using Reply = Done;
  std::string name;
};

// Stops new orders, or allows them again. Admins only.
struct SetPause {
  static constexpr const char* kRoute = "/v1/pause";
  using Reply = Done;
  std::string pool;  // empty for all
  bool paused = true;
  bool cancel_orders = false;
  std::string reason;  // for all users to read
};

struct BudgetsReply {
  std::vector<BudgetStatus> budgets;
  std::vector<std::string> notes;
  std::string currency;
};

// The budgets that the caller's jobs can be charged to, or all for an admin.
struct GetBudgets {
  static constexpr const char* kRoute = "/v1/budgets";
  using Reply = BudgetsReply;
  std::string account;  // empty for all of those
};

// Changes a waiting job's options. The reply has the new quote, and comes once Slurm shows it.
struct UpdateOptions {
  static constexpr const char* kRoute = "/v1/update";
  using Reply = Done;
  std::string job;                   // as for Why
  std::vector<std::string> options;  // "--dws", "--max-cost=500"
};

CAPACITY_JSON(BudgetsReply, budgets, notes, currency)
CAPACITY_JSON(GetBudgets, account)
CAPACITY_JSON(UpdateOptions, job, options)
CAPACITY_JSON(SetPause, pool, paused, cancel_orders, reason)
CAPACITY_JSON(FindOffers, window)
CAPACITY_JSON(AddWindow, window, offer)
CAPACITY_JSON(CancelWindow, name)
CAPACITY_JSON(Done, message)
CAPACITY_JSON(Wake, hook)
CAPACITY_JSON(GateReply, leave, reason)
CAPACITY_JSON(Gate, job, restarts, tag, reason, client_listens)
CAPACITY_JSON(MachineSettings, node, scontrol, resume_timeout, boot_allowance)
CAPACITY_JSON(Boot, waits_for)
CAPACITY_JSON(JoinReply, generation, node, lease_end, gpus, hosts_id, hosts, slurmd_log, check)
CAPACITY_JSON(Join, generation, gpus, fault, errors, failed_job, hosts_id, configless, is_report,
              check, health)
CAPACITY_JSON(HostsReply, id, hosts)
CAPACITY_JSON(GetHosts, id)
CAPACITY_JSON(MeterReply, notices, refused)
CAPACITY_JSON(Meter, records)
CAPACITY_JSON(GetStatus, pool)
CAPACITY_JSON(Why, job)
CAPACITY_JSON(GetBooks, from, to, page)
CAPACITY_JSON(Release, user, job)
CAPACITY_JSON(GetLog, from)

}  // namespace capacity::api
