#pragma once

#include <string>
#include <vector>

namespace capacity::billing {

// sbill's command line, as typed. What was not given is empty.
struct Options {
  enum class Command {
    kReport,
    kCredit,
    kCharge,
    kPrepay,
    kClose,
    kReopen,
    kStatements,
    kReconcile
  };
  Command command = Command::kReport;

  std::string config;
  std::vector<std::string> inputs;  // none to run sacct
  std::string columns;
  std::string delimiter;
  std::string timezone;
  bool no_broker = false;
  bool verbose = false;

  std::string month;
  std::string from;
  std::string to;
  std::string job;
  std::string by;
  std::string format = "table";
  bool paid = false;

  bool outage = false;
  bool list = false;
  std::string pool;
  std::string amount;
  std::string reason;
  std::string withdraw;

  std::string account;
  std::string user;
  std::string cluster;
  std::string account_tree;
  bool dry_run = false;
  bool force = false;
  std::string output;

  std::vector<std::string> invoices;
};

}  // namespace capacity::billing
