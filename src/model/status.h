#pragma once

#include <optional>
#include <string>
#include <vector>

#include "capacity/config.h"
#include "capacity/ids.h"

// What the broker shows to people. A job or user that the caller may not see is left empty.
namespace capacity {

struct PoolStatus {
  std::string name;
  int machines = 0;
  int max_machines = 0;
  int jobs_waiting = 0;
  std::string paused;  // "by USER since TIME", if it is
  std::string pause_reason;
};

struct SourceStatus {
  std::string name;
  std::string pool;
  std::string problem;  // empty if there is none
};

struct OrderStatus {
  OrderKey key;
  std::string source;
  std::string zone;
  std::string state;
  int machines = 0;
  Seconds lease{};
  Time created;
  std::string purpose;  // "job 42", "node a100-semi-1" or "window weekly"
  std::string reason;
};

struct MachineStatus {
  std::string name;
  std::string pool;
  std::string source;
  std::string state;
  std::string address;
  std::string node;
  Time lease_end;
  std::string purpose;  // "job 42", or "kept for USER"
};

struct WindowStatus {
  std::string name;
  std::string pool;
  bool recurring = false;
  Time from;  // of the present or next occurrence
  Time to;
  int machines = 0;
  int held = 0;
  std::vector<std::string> accounts;
  bool guaranteed = false;
};

// A job that has been warned about GPUs which it holds and does not use.
struct IdleStatus {
  std::string job;
  std::string user;
  std::string account;
  int gpus = 0;
  int idle_gpus = 0;
  Time since;
  std::optional<Money> per_hour;  // for the idle ones, if they have a rate
  std::optional<Time> cancel_at;
};

// This month so far.
struct BudgetStatus {
  std::string account;  // empty for the whole site
  Money limit;
  Money spent;
  Money committed;  // the most that what has already been ordered may still add
  Money left;
};

struct Status {
  Time now;
  std::vector<std::string> problems;  // Slurm unreachable, a config that was refused
  std::vector<PoolStatus> pools;
  std::vector<SourceStatus> sources;
  std::vector<OrderStatus> orders;
  std::vector<MachineStatus> machines;
  std::vector<WindowStatus> windows;
  std::vector<IdleStatus> idle;
  std::vector<BudgetStatus> budgets;
  std::string version;  // the broker's
  std::string currency;
};

// One try at one source and zone.
struct Attempt {
  Time time;
  std::string source;
  std::string zone;
  std::string outcome;

  bool operator==(const Attempt&) const = default;
};

struct Explanation {
  std::string job;    // as squeue shows it
  std::string state;  // pending, waiting, running, suspended, held or ended
  std::string text;   // whole sentences, of which the first line gives the short reason
  std::optional<Time> expected;
  std::vector<Attempt> attempts;
};

// One line of the ledger's history.
struct Event {
  enum class Kind { kNote, kCloudChange, kAlert };
  Time time;
  Kind kind = Kind::kNote;
  std::string topic;    // for an alert, its name, such as "window-short"; else the source
  std::string purpose;  // as in OrderStatus
  std::string text;
};

}  // namespace capacity
