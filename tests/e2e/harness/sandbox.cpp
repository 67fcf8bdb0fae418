#include "tests/e2e/harness/sandbox.h"

#include <fcntl.h>
#include <pwd.h>
#include <csignal>
#include <iostream>
#include <thread>

#include "base/json.h"
#include "capacity/text.h"
#include "system/descriptor.h"
#include "system/files.h"

namespace capacity::e2e {
namespace {

namespace fs = std::filesystem;

constexpr const char* kSandbox = CAPACITY_BUILD_DIR "/bin/capacity-sandbox";

template <class... Args>
[[noreturn]] void give_up(fmt::format_string<Args...> format, Args&&... args) {
  throw std::runtime_error(fmt::format(format, std::forward<Args>(args)...));
}

Finished finished(const std::vector<std::string>& command) {
  auto done = run_program(command, {.timeout = 5min});
  if (!done) give_up("{}: {}", command.back(), done.error());
  return std::move(*done);
}

bool is_final(const std::string& state) {
  return contains(
      std::array<std::string_view, 5>{"COMPLETED", "FAILED", "CANCELLED", "TIMEOUT", "NODE_FAIL"},
      state.substr(0, state.find(' ')));
}

}  // namespace

std::string default_config() { return finished({kSandbox, "config"}).output; }

std::string replaced(std::string text, const std::string& from, const std::string& to) {
  const auto at = text.find(from);
  if (at == std::string::npos) give_up("'{}' is not in: {}", from, text);
  return text.replace(at, from.size(), to);
}

std::string shell_quoted(const std::string& text) {
  std::string word = "'";
  for (const char c : text) word += c == '\'' ? std::string(R"('\'')") : std::string(1, c);
  return word + "'";
}

std::vector<std::string> lines_of(const std::string& text) {
  const auto views = split(trim(text), '\n');
  return {views.begin(), views.end()};
}

void wait_until(const std::string& what, const std::function<bool()>& condition, Seconds patience) {
  const auto deadline = std::chrono::steady_clock::now() + patience;
  for (auto pause = 50ms; !condition(); pause = std::min(2 * pause, 500ms)) {
    if (std::chrono::steady_clock::now() > deadline) {
      give_up("waited {} s in vain until {}", patience.count(), what);
    }
    std::this_thread::sleep_for(pause);
  }
}

void SandboxTest::SetUp() {
  folder_ = "/tmp/capacity-e2e-XXXXXX";
  ASSERT_NE(mkdtemp(folder_.data()), nullptr);
  dir_ = folder_ + "/box";
  work_ = folder_ + "/work";
  fs::create_directory(work_);
  fs::permissions(folder_, fs::perms(0755));
  fs::permissions(work_, fs::perms::all);
}

void SandboxTest::TearDown() {
  if (HasFailure()) print_evidence();
  for (const pid_t child : started_) {
    kill(-child, SIGKILL);
    wait_for_exit(child, 1min);
  }
  if (fs::exists(dir_ + "/run")) {
    const auto down = finished({kSandbox, "down", dir_});
    EXPECT_EQ(down.status, 0) << down.errors;
  }
  if (HasFailure() && std::getenv("CAPACITY_KEEP_FAILED") != nullptr) {
    std::cout << "The sandbox's files are in " << folder_ << '\n';
  } else {
    fs::remove_all(folder_);
  }
}

void SandboxTest::print_evidence() const {
  std::cout << attempt(fmt::format(R"(exec 2>&1; [ -e {0}/env ] || exit
    timeout 5 squeue -t all -O JobArrayID:10,UserName:8,State:12,Reason:24,NodeList:20,admin_comment:200 | sed 's/ *$//'
    timeout 5 sinfo -h -o '%P %T %N %E'; timeout 5 scapacity status; capacity-sandbox resources {0}
    tail -n 80 {0}/log/capacityd.log {0}/log/slurmctld.log
    tail -n 12 {0}/log/sandbox.log {0}/log/machine-*.1.*.log *.out)",
                                   dir_))
                   .output;
}

void SandboxTest::up(const UpOptions& options) {
  auto command =
      fmt::format("{} up {} --owner {} {}", shell_quoted(kSandbox), dir_, getpid(), options.flags);
  if (!options.config.empty()) {
    put("given.toml", options.config);
    command += " --config given.toml";
  }
  if (!options.slurm_lines.empty()) {
    put("given.conf", options.slurm_lines);
    command += " --slurm-lines given.conf";
  }
  sh(command);
}

std::vector<std::string> SandboxTest::command_for(const std::string& script,
                                                  const std::string& user) const {
  const passwd* entry = user.empty() ? getpwuid(geteuid()) : getpwnam(user.c_str());
  if (entry == nullptr) give_up("there is no user '{}'", user);
  // Until the sandbox is up, Slurm's commands must not find the host's own cluster.
  std::vector<std::string> command{"env",
                                   "-i",
                                   "PATH=/usr/local/bin:/usr/bin:/bin",
                                   "HOME=" + work_,
                                   fmt::format("USER={}", entry->pw_name),
                                   fmt::format("SLURM_CONF={}/etc/slurm.conf", dir_)};
  if (const char* zone = std::getenv("TZ")) command.push_back(fmt::format("TZ={}", zone));
  if (!user.empty()) {
    command.insert(command.end(), {"setpriv", fmt::format("--reuid={}", entry->pw_uid),
                                   fmt::format("--regid={}", entry->pw_gid), "--clear-groups"});
  }
  command.insert(command.end(),
                 {"bash", "--norc", "-o", "pipefail", "-c",
                  fmt::format("cd; [ ! -e {0}/env ] || . {0}/env\n{1}", dir_, script)});
  return command;
}

Finished SandboxTest::attempt(const std::string& script, const std::string& user) const {
  return finished(command_for(script, user));
}

std::string SandboxTest::sh(const std::string& script, const std::string& user) const {
  const auto done = attempt(script, user);
  if (done.status != 0) {
    give_up("`{}` exited with {}:\n{}{}", script, done.status, done.output, done.errors);
  }
  return std::string(trim(done.output));
}

void SandboxTest::start(const std::string& name, const std::string& script,
                        const std::string& user) {
  const Descriptor nothing(open("/dev/null", O_RDWR | O_CLOEXEC));
  const auto child = spawn(
      command_for(fmt::format("({1}\n) >{0}.out 2>&1; echo $? >{0}.status", name, script), user),
      {{}, nothing.get(), nothing.get(), nothing.get(), true});
  if (!child) give_up("{}", child.error());
  started_.push_back(*child);
}

int SandboxTest::wait_for_status(const std::string& name) const {
  wait_until(name + " has ended", [&] { return contents(name + ".status").ends_with('\n'); });
  return std::stoi(contents(name + ".status"));
}

void SandboxTest::wait_for_output(const std::string& script, const std::string& part) const {
  Finished last;
  try {
    wait_until(fmt::format("`{}` prints '{}'", script, part), [&] {
      last = attempt(script);
      return last.output.find(part) != std::string::npos;
    });
  } catch (const std::runtime_error& error) {
    give_up("{}; it printed:\n{}{}", error.what(), last.output, last.errors);
  }
}

void SandboxTest::put(const std::string& name, const std::string& text) const {
  const auto written =
      write_file(fs::path(work_) / name, text, text.starts_with("#!") ? 0755 : 0644);
  if (!written) give_up("{}", written.error());
}

std::string SandboxTest::contents(const std::string& name) const {
  return read_file(fs::path(work_) / name).value_or("");
}

std::string SandboxTest::sandbox(const std::string& verb_and_arguments) const {
  const auto verb = verb_and_arguments.substr(0, verb_and_arguments.find(' '));
  return sh(
      fmt::format("capacity-sandbox {} {}{}", verb, dir_, verb_and_arguments.substr(verb.size())));
}

void SandboxTest::wait_until_nothing_billable(Seconds patience) const {
  wait_until(
      "nothing is billable", [&] { return billable().empty(); }, patience);
}

void SandboxTest::wait_until_nothing_left() const {
  wait_until("nothing is left in the clouds",
             [&] { return sandbox("resources").empty() && sandbox("machines").empty(); });
}

// The site's own nodes have the addresses 127.x.0.y.
int SandboxTest::machines_booted() const {
  return std::stoi(sh("ls " + dir_ + "/machines | awk -F. '$3 > 0 { n++ } END { print n + 0 }'"));
}

std::vector<CloudCall> SandboxTest::calls(const std::string& action) const {
  std::vector<CloudCall> all;
  for (const auto& line : lines_of(sandbox("calls " + action))) {
    const auto call = Json::parse(line);
    all.push_back({call.at("unix_micros"), call.at("action"), call.at("target"), call.at("body"),
                   call.at("status")});
  }
  return all;
}

std::string SandboxTest::submit(const std::string& options, const std::string& script,
                                const std::string& user) const {
  return sh(fmt::format("sbatch --parsable {} --wrap {}", options, shell_quoted(script)), user);
}

std::string SandboxTest::job_field(const std::string& job, const std::string& field) const {
  return sh(fmt::format("squeue -h -t all -j {} -O {}:1000", job, field));
}

void SandboxTest::wait_for_state(const std::string& job, const std::string& state,
                                 Seconds patience) const {
  const auto reached = [&] {
    const auto now = job_field(job, "State");
    if (now != state && is_final(now)) give_up("job {} is {}, not {}", job, now, state);
    return now == state;
  };
  wait_until(fmt::format("job {} is {}", job, state), reached, patience);
}

void SandboxTest::wait_until_chargeable(const std::string& job) const {
  // Slurm makes the output file after the prolog, where the bill opens.
  const auto test = fmt::format("[ $(date +%s) -gt $(($(stat -c %Y slurm-{}.out) + 1)) ]", job);
  wait_until("job " + job + " has run for a second", [&] {
    return attempt(fmt::format("[ -e slurm-{}.out ] && {}", job, test)).status == 0;
  });
}

std::string SandboxTest::accounted(const std::string& job, const std::string& fields) const {
  // A job that has changed size has a row for each size.
  const auto sacct = "sacct -X -n -P -j " + job + " -o ";
  wait_until("sacct shows the end of job " + job,
             [&] { return is_final(sh(sacct + "State | tail -n 1")); });
  return sh(sacct + fields + " | tail -n 1");
}

std::string SandboxTest::billed(const std::string& job, const std::string& column) const {
  accounted(job, "State");
  std::vector<std::string> rows;
  const auto is_its = [&](const std::string& row) { return row.starts_with(job + ','); };
  // slurmdbd can have a short job's end before its start.
  wait_until("job " + job + " is in the bill", [&] {
    // From the day before, since the month may have turned during the test.
    rows = lines_of(sh("sbill --by job --format csv --from $(date -d yesterday +%F)"));
    return std::ranges::any_of(rows, is_its);
  });
  const auto header = split(trim(rows.at(0)), ',');
  const auto at = static_cast<std::size_t>(std::ranges::find(header, column) - header.begin());
  return std::string(split(trim(*std::ranges::find_if(rows, is_its)), ',').at(at));
}

std::string SandboxTest::address_of(const std::string& node) const {
  return sh(fmt::format("sinfo -h -N -n {} -o %o | sort -u", node));
}

}  // namespace capacity::e2e
