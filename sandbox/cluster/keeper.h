#pragma once

#include <sys/types.h>
#include <chrono>
#include <filesystem>
#include <map>
#include <memory>
#include <string>

#include "capacity/config.h"
#include "system/descriptor.h"

// Slurm's daemons leave their session and their parent, so neither finds them again. Each program
// therefore runs under a keeper: a process that adopts all its descendants, and ends them when the
// program exits or the keeper's standard input closes. That also holds if the supervisor is killed.
namespace capacity::sandbox {

struct Program {
  Command command;
  std::filesystem::path log;  // appended to
  std::map<std::string, std::string> environment;
  std::string user;             // empty for our own
  std::filesystem::path hosts;  // what it sees as /etc/hosts, if we are root; empty for the host's
};

// A program under its keeper. Destroying it ends the program and all that it started.
class Kept {
 public:
  static Result<std::unique_ptr<Kept>> start(const Program& program);
  Kept(pid_t keeper, Descriptor lifeline) : keeper_(keeper), lifeline_(std::move(lifeline)) {}
  Kept(const Kept&) = delete;
  Kept& operator=(const Kept&) = delete;
  ~Kept();

  void signal(int number);  // to the program alone
  bool has_ended(std::chrono::milliseconds within = {});

 private:
  pid_t keeper_;
  Descriptor lifeline_;
  bool ended_ = false;
};

// The keeper's main function.
Result<> keep(const Command& command, const std::string& user, const std::string& hosts);

void adopt_orphans();
void end_descendants();

}  // namespace capacity::sandbox
