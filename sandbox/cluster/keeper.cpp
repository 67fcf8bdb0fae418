#include "sandbox/cluster/keeper.h"

#include <fcntl.h>
#include <grp.h>
#include <poll.h>
#include <pwd.h>
#include <sched.h>
#include <sys/mount.h>
#include <sys/prctl.h>
#include <sys/signalfd.h>
#include <sys/wait.h>
#include <array>
#include <csignal>
#include <cstring>

#include "capacity/text.h"
#include "system/files.h"
#include "system/process.h"

namespace capacity::sandbox {
namespace {

std::vector<pid_t> own_children() {
  std::vector<pid_t> children;
  for (const auto& entry : std::filesystem::directory_iterator("/proc")) {
    const auto pid = parse_count(entry.path().filename().string());
    if (!pid) continue;
    const auto stat = read_file(entry.path() / "stat").value_or("");
    // "PID (any name) STATE PARENT ..."
    const auto fields = split(std::string_view(stat).substr(stat.rfind(')') + 1), ' ');
    if (fields.size() > 2 && parse_count(fields[2]) == getpid()) {
      children.push_back(static_cast<pid_t>(*pid));
    }
  }
  return children;
}

Result<> become(const std::string& user) {
  const passwd* entry = getpwnam(user.c_str());
  if (entry == nullptr) return fail("there is no user {}", user);
  const auto uid = entry->pw_uid;
  const auto gid = entry->pw_gid;
  if (uid == geteuid()) return {};
  if (setgroups(0, nullptr) == 0 && setgid(gid) == 0 && setuid(uid) == 0) return {};
  return fail("cannot become {}: {}", user, std::strerror(errno));
}

// Mounting the file on itself makes writers change it in place, which /etc/hosts then shows. Where
// we may not mount, the file is still written, and nothing reads it.
void use_as_hosts_file(const std::string& file) {
  static_cast<void>(unshare(CLONE_NEWNS) == 0 &&
                    mount(nullptr, "/", nullptr, MS_REC | MS_SLAVE, nullptr) == 0 &&
                    mount(file.c_str(), file.c_str(), nullptr, MS_BIND, nullptr) == 0 &&
                    mount(file.c_str(), "/etc/hosts", nullptr, MS_BIND, nullptr) == 0);
}

Descriptor catch_signals() {
  sigset_t signals;
  sigemptyset(&signals);
  for (const int number : {SIGCHLD, SIGHUP, SIGINT, SIGTERM}) sigaddset(&signals, number);
  sigprocmask(SIG_BLOCK, &signals, nullptr);
  return Descriptor(signalfd(-1, &signals, SFD_CLOEXEC));
}

bool reaped(pid_t program) {
  for (pid_t child = 0; (child = waitpid(-1, nullptr, WNOHANG)) > 0;) {
    if (child == program) return true;
  }
  return false;
}

// Each byte on standard input is a signal for the program.
void watch_over(pid_t program, const Descriptor& signals) {
  std::array<pollfd, 2> sources{{{STDIN_FILENO, POLLIN}, {signals.get(), POLLIN}}};
  while (!reaped(program)) {
    if (poll(sources.data(), sources.size(), -1) < 0) continue;
    if (sources[0].revents != 0) {
      unsigned char number = 0;
      if (read(STDIN_FILENO, &number, 1) != 1) return;
      kill(program, number);
    }
    signalfd_siginfo caught{};
    if (sources[1].revents != 0 && read(signals.get(), &caught, sizeof caught) > 0 &&
        (caught.ssi_signo == SIGINT || caught.ssi_signo == SIGTERM)) {
      return;
    }
  }
}

}  // namespace

void adopt_orphans() { prctl(PR_SET_CHILD_SUBREAPER, 1); }

// Parents go first, as in a power cut: no slurmstepd lives to report its job's death.
void end_descendants() {
  while (waitpid(-1, nullptr, WNOHANG) >= 0) {
    const auto children = own_children();
    for (const pid_t child : children) kill(child, SIGKILL);
    for (const pid_t child : children) waitpid(child, nullptr, 0);
  }
}

Result<> keep(const Command& command, const std::string& user, const std::string& hosts) {
  if (!hosts.empty()) use_as_hosts_file(hosts);
  if (auto changed = user.empty() ? Result<>() : become(user); !changed) return changed;
  adopt_orphans();
  const auto signals = catch_signals();
  const Descriptor nothing(open("/dev/null", O_RDONLY | O_CLOEXEC));
  const auto program = spawn(command, {.input = nothing.get(), .own_session = true});
  if (!program) return tl::unexpected(program.error());
  watch_over(*program, signals);
  end_descendants();
  return {};
}

Result<std::unique_ptr<Kept>> Kept::start(const Program& program) {
  const Descriptor log(open(program.log.c_str(), O_WRONLY | O_CREAT | O_APPEND | O_CLOEXEC, 0644));
  std::array<int, 2> ends{};
  if (!log || pipe2(ends.data(), O_CLOEXEC) != 0) {
    return fail("cannot open {}: {}", program.log.string(), std::strerror(errno));
  }
  const Descriptor input(ends[0]);
  Descriptor lifeline(ends[1]);
  // This name for our own program stays right when the program is rebuilt under us.
  Command command{"/proc/self/exe", "keep"};
  if (!program.user.empty()) command.insert(command.end(), {"--user", program.user});
  if (!program.hosts.empty()) command.insert(command.end(), {"--hosts", program.hosts});
  command.emplace_back("--");
  command.insert(command.end(), program.command.begin(), program.command.end());
  const auto keeper = spawn(command, {program.environment, input.get(), log.get(), log.get()});
  if (!keeper) return tl::unexpected(keeper.error());
  return std::make_unique<Kept>(*keeper, std::move(lifeline));
}

Kept::~Kept() {
  lifeline_ = Descriptor();
  if (!ended_) waitpid(keeper_, nullptr, 0);
}

void Kept::signal(int number) { lifeline_.write_all(std::string(1, static_cast<char>(number))); }

bool Kept::has_ended(std::chrono::milliseconds within) {
  ended_ = ended_ || wait_for_exit(keeper_, within).has_value();
  return ended_;
}

}  // namespace capacity::sandbox
