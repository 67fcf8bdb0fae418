#include <grp.h>
#include <pwd.h>
#include <sys/stat.h>
#include <unistd.h>
#include <cstdlib>
#include <filesystem>
#include <fstream>

#include "capacity/text.h"
#include "scapacity/checks.h"

// Whether the site's own programs, which the config names, can be run.
namespace capacity::cli {
namespace {

// By the file's mode alone. A user that this host does not know gets the benefit of the doubt.
bool mode_allows(const std::filesystem::path& path, const std::string& user) {
  struct stat status {};
  if (stat(path.c_str(), &status) != 0) return false;
  const auto* entry = getpwnam(user.c_str());
  if (entry == nullptr || entry->pw_uid == 0) return (status.st_mode & 0111U) != 0;
  if (status.st_uid == entry->pw_uid) return (status.st_mode & S_IXUSR) != 0;
  std::vector<gid_t> groups(NGROUPS_MAX);
  int count = NGROUPS_MAX;
  getgrouplist(user.c_str(), entry->pw_gid, groups.data(), &count);
  groups.resize(static_cast<std::size_t>(count));
  return (status.st_mode & (contains(groups, status.st_gid) ? S_IXGRP : S_IXOTH)) != 0;
}

// Empty if no folder in PATH has it.
std::filesystem::path locate(const std::string& program) {
  if (program.find('/') != std::string::npos) return program;
  const char* folders = std::getenv("PATH");
  for (const auto folder : split(folders != nullptr ? folders : "/usr/bin:/bin", ':')) {
    auto path = std::filesystem::path(folder) / program;
    if (access(path.c_str(), F_OK) == 0) return path;
  }
  return {};
}

// What follows "#!", up to any argument. A carriage return stays, as it does for the kernel.
std::string interpreter_of(const std::filesystem::path& script) {
  std::string line(256, '\0');
  std::ifstream(script).read(line.data(), std::ssize(line) - 1);
  if (!line.starts_with("#!")) return "";
  const auto start = line.find_first_not_of(" \t", 2);
  return line.substr(start, line.find_first_of(std::string_view(" \t\n\0", 4), start) - start);
}

// Completes "PROGRAM ...", or is empty if nothing is wrong.
std::string obstacle_to(const std::string& program, const std::string& user) {
  const auto path = locate(program);
  std::error_code error;
  if (!std::filesystem::exists(path, error)) return "is not on this host";
  if (!std::filesystem::is_regular_file(path, error)) return "is not a file";
  for (auto part = std::filesystem::canonical(path, error); part.has_relative_path();
       part = part.parent_path()) {
    if (mode_allows(part, user)) continue;
    return fmt::format("cannot be run by {}, because of the mode of {}", user, part.string());
  }
  const auto interpreter = interpreter_of(path);
  if (interpreter.ends_with('\r')) return "has Windows line ends";
  if (interpreter.empty() || access(interpreter.c_str(), F_OK) == 0) return "";
  return fmt::format("needs {}, which is not on this host", interpreter);
}

}  // namespace

void check_programs(const Config& config, Findings& findings) {
  for (const auto* program : {&config.slurm.previous_prolog, &config.slurm.previous_resume,
                              &config.slurm.previous_suspend}) {
    if (program->empty() || access(program->c_str(), F_OK) == 0) continue;
    findings.warn("config", fmt::format("{} is not on this host", *program),
                  "if slurmctld runs here, correct the path in [slurm]");
  }
  if (config.notify_command.empty()) return;
  const auto& program = config.notify_command.front();
  const auto obstacle = obstacle_to(program, config.broker.user);
  if (obstacle.empty()) return findings.ok("config", "the broker's user can run notify_command");
  findings.warn("config", fmt::format("notify_command {} {}", program, obstacle),
                "if the broker runs here, mend that, or no alert will reach you");
}

}  // namespace capacity::cli
