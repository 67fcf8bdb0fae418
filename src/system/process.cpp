#include "system/process.h"

#include <poll.h>
#include <spawn.h>
#include <sys/mman.h>
#include <sys/syscall.h>
#include <sys/wait.h>
#include <csignal>
#include <cstring>

#include "system/descriptor.h"

namespace capacity {
namespace {

std::vector<char*> c_strings(std::vector<std::string>& strings) {
  std::vector<char*> pointers;
  pointers.reserve(strings.size() + 1);
  for (auto& text : strings) pointers.push_back(text.data());
  pointers.push_back(nullptr);
  return pointers;
}

std::vector<std::string> environment_with(const std::map<std::string, std::string>& added) {
  std::vector<std::string> entries;
  for (char** entry = environ; *entry != nullptr; ++entry) {
    if (!added.contains({*entry, std::strcspn(*entry, "=")})) entries.emplace_back(*entry);
  }
  for (const auto& [name, value] : added) entries.push_back(fmt::format("{}={}", name, value));
  return entries;
}

// Memory files cannot fill up as pipes do, so no side ever waits for the other.
Descriptor memory_file() { return Descriptor(memfd_create("capacity", MFD_CLOEXEC)); }

std::string contents_of(const Descriptor& file) {
  std::string text(static_cast<std::size_t>(lseek(file.get(), 0, SEEK_END)), '\0');
  const auto got = pread(file.get(), text.data(), text.size(), 0);
  text.resize(got > 0 ? static_cast<std::size_t>(got) : 0);
  return text;
}

}  // namespace

Result<pid_t> spawn(const std::vector<std::string>& command, const SpawnOptions& options) {
  if (command.empty()) return fail("cannot run an empty command");
  posix_spawn_file_actions_t files;
  posix_spawn_file_actions_init(&files);
  int target = 0;
  for (const int fd : {options.input, options.output, options.errors}) {
    if (fd >= 0) posix_spawn_file_actions_adddup2(&files, fd, target);
    ++target;
  }
  posix_spawn_file_actions_addclosefrom_np(&files, target);

  posix_spawnattr_t attributes;
  posix_spawnattr_init(&attributes);
  sigset_t signals;
  sigemptyset(&signals);
  posix_spawnattr_setsigmask(&attributes, &signals);
  sigfillset(&signals);
  posix_spawnattr_setsigdefault(&attributes, &signals);
  posix_spawnattr_setflags(&attributes,
                           static_cast<short>(POSIX_SPAWN_SETSIGMASK | POSIX_SPAWN_SETSIGDEF |
                                              (options.own_session ? POSIX_SPAWN_SETSID : 0)));

  auto arguments = command;
  auto environment = environment_with(options.environment);
  pid_t child = 0;
  const int error = posix_spawnp(&child, command[0].c_str(), &files, &attributes,
                                 c_strings(arguments).data(), c_strings(environment).data());
  posix_spawnattr_destroy(&attributes);
  posix_spawn_file_actions_destroy(&files);
  if (error != 0) return fail("cannot run {}: {}", command[0], std::strerror(error));
  return child;
}

std::optional<int> wait_for_exit(pid_t child, std::chrono::milliseconds timeout) {
  const Descriptor process(static_cast<int>(syscall(SYS_pidfd_open, child, 0)));
  pollfd exited{.fd = process.get(), .events = POLLIN};
  while (process && poll(&exited, 1, static_cast<int>(timeout.count())) < 0 && errno == EINTR) {
  }
  int status = 0;
  if (waitpid(child, &status, WNOHANG) != child) return std::nullopt;
  return WIFEXITED(status) ? WEXITSTATUS(status) : 128 + WTERMSIG(status);
}

Result<Finished> run_program(const std::vector<std::string>& command, const RunOptions& options) {
  const auto input = memory_file();
  const auto output = memory_file();
  const auto errors = memory_file();
  if (!input || !output || !errors || !input.write_all(options.input)) {
    return fail("cannot prepare to run a program: {}", std::strerror(errno));
  }
  lseek(input.get(), 0, SEEK_SET);
  const auto child =
      spawn(command, {options.environment, input.get(), output.get(), errors.get(), true});
  if (!child) return tl::unexpected(child.error());
  const auto status = wait_for_exit(*child, options.timeout);
  if (status) return Finished{*status, contents_of(output), contents_of(errors)};
  kill(-*child, SIGKILL);
  waitpid(*child, nullptr, 0);
  return fail("{} did not finish within {} ms", command[0], options.timeout.count());
}

}  // namespace capacity
