#pragma once

#include <sys/types.h>
#include <chrono>
#include <map>
#include <optional>
#include <string>
#include <vector>

#include "capacity/result.h"

namespace capacity {

struct SpawnOptions {
  std::map<std::string, std::string> environment;  // added to our own
  int input = -1;                                  // descriptors; -1 shares our own
  int output = -1;
  int errors = -1;
  bool own_session = false;
};

// Starts a program found on PATH, with no shell and none of our other descriptors.
Result<pid_t> spawn(const std::vector<std::string>& command, const SpawnOptions& options = {});
// The exit status, or 128 plus the signal. None if it still runs after `timeout`.
std::optional<int> wait_for_exit(pid_t child, std::chrono::milliseconds timeout);

struct RunOptions {
  std::map<std::string, std::string> environment;
  std::string input;
  std::chrono::milliseconds timeout = std::chrono::minutes(1);
};

struct Finished {
  int status = 0;
  std::string output;
  std::string errors;
};

// Runs a program to its end. Past the timeout it is killed, with its children, and that is an
// error.
Result<Finished> run_program(const std::vector<std::string>& command,
                             const RunOptions& options = {});

}  // namespace capacity
