#include "sandbox/cluster/supervisor.h"

#include <fcntl.h>
#include <poll.h>
#include <pwd.h>
#include <sys/file.h>
#include <sys/signalfd.h>
#include <sys/socket.h>
#include <sys/stat.h>
#include <sys/syscall.h>
#include <array>
#include <csignal>
#include <cstring>

#include "providers/kinds.h"
#include "sandbox/cluster/guests.h"
#include "sandbox/cluster/slurm_files.h"
#include "sandbox/cluster/verbs.h"
#include "system/files.h"

namespace capacity::sandbox {
namespace {

// What `up` was given, read and checked before DIR is touched.
struct Inputs {
  std::string config_text;
  Config config;
  std::string slurm_lines;
};

Inputs read_inputs(const UpOptions& options) {
  const bool given = !options.config.empty();
  Inputs inputs{.config_text = given ? must(read_file(options.config)) : default_config()};
  inputs.config = must(parse_config(
      inputs.config_text, given ? options.config.string() : "the default config", cloud_kinds()));
  if (!options.slurm_lines.empty()) inputs.slurm_lines = must(read_file(options.slurm_lines));
  return inputs;
}

Descriptor lock_dir(const fs::path& dir) {
  fs::create_directories(dir);
  Descriptor lock(open(dir.c_str(), O_RDONLY | O_DIRECTORY | O_CLOEXEC));
  if (!lock) throw std::system_error(errno, std::system_category(), dir);
  if (flock(lock.get(), LOCK_EX | LOCK_NB) == 0) return lock;
  throw std::runtime_error(fmt::format(
      "a sandbox already runs in {0}; end it with: capacity-sandbox down {0}", dir.string()));
}

// Under root, Slurm and the broker get users of their own, as on a real site.
void choose_users(Setup& setup) {
  const passwd* own = getpwuid(geteuid());
  if (own == nullptr) throw std::runtime_error("Slurm needs a user name, and this uid has none");
  setup.own_user = own->pw_name;
  const auto first_of = [&](std::initializer_list<const char*> names) {
    for (const char* name : names) {
      if (geteuid() == 0 && getpwnam(name) != nullptr) return std::string(name);
    }
    return setup.own_user;
  };
  setup.slurm_user = first_of({"slurm"});
  setup.broker_user = first_of({"slurm-capacity", "daemon"});
}

// No proxy, cloud credential or outer Slurm job of the caller's may reach the daemons.
void reset_environment(const Home& home) {
  std::map<std::string, std::string> kept;
  for (const char* name : {"PATH", "TZ", "LD_LIBRARY_PATH"}) {
    if (const char* value = std::getenv(name)) kept[name] = value;
  }
  kept["PATH"] = fmt::format("{}:{}:/usr/sbin:/usr/bin:/sbin:/bin:{}", (home.root / "bin").string(),
                             CAPACITY_SLURM_BIN_DIR, kept["PATH"]);
  kept["SLURM_CONF"] = home.etc("slurm.conf");
  kept["CAPACITY_CONF"] = home.etc("capacity.toml");
  kept["LD_PRELOAD"] = home.lib("sandbox_loopback.so");
  clearenv();
  for (const auto& [name, value] : kept) setenv(name.c_str(), value.c_str(), 1);
}

// A caller that reads our output to its end must not wait for the supervisor.
void detach_streams(const Home& home) {
  const Descriptor nothing(open("/dev/null", O_RDONLY | O_CLOEXEC));
  const Descriptor log(open(home.log("sandbox").c_str(), O_WRONLY | O_CREAT | O_APPEND, 0644));
  dup2(nothing.get(), STDIN_FILENO);
  dup2(log.get(), STDOUT_FILENO);
  dup2(log.get(), STDERR_FILENO);
}

// Called before any thread starts, so that all of them leave these signals to the descriptor.
Descriptor catch_endings() {
  sigset_t signals;
  sigemptyset(&signals);
  for (const int number : {SIGHUP, SIGINT, SIGTERM}) sigaddset(&signals, number);
  sigprocmask(SIG_BLOCK, &signals, nullptr);
  return Descriptor(signalfd(-1, &signals, SFD_CLOEXEC));
}

Descriptor watch_owner(int pid) {
  if (pid == 0) return Descriptor();
  Descriptor owner(static_cast<int>(syscall(SYS_pidfd_open, pid, 0)));
  if (!owner) throw std::runtime_error(fmt::format("--owner: there is no process {}", pid));
  return owner;
}

// Until "down", a signal, the owner's exit, or DIR's deletion.
void serve(const Parts& parts, const Descriptor& control, const Descriptor& signals,
           const Descriptor& owner) {
  std::array<pollfd, 3> sources{
      {{control.get(), POLLIN}, {signals.get(), POLLIN}, {owner.get(), POLLIN}}};
  for (bool down = false; !down && fs::exists(parts.setup.home.dir / "run/control");) {
    if (poll(sources.data(), sources.size(), 2000) <= 0) continue;
    if (sources[0].revents == 0) return;
    const Descriptor peer(accept4(control.get(), nullptr, nullptr, SOCK_CLOEXEC));
    answer_request(peer, [&](const Request& request) {
      down = request.verb == "down";
      return down ? "" : perform_verb(parts, request);
    });
  }
}

Descriptor open_control(const Home& home) {
  auto control = listen_at(home.run("control"));
  if (!control) throw std::system_error(errno, std::system_category(), home.run("control"));
  fs::permissions(home.run("control"), fs::perms(0600));
  return control;
}

bool has_hung_up(const Descriptor& caller) {
  pollfd state{caller.get(), POLLIN};
  return poll(&state, 1, 0) != 0;
}

void run_sandbox(Setup& setup, const UpOptions& options, const Inputs& inputs, Descriptor& caller) {
  const auto& home = setup.home;
  const auto signals = catch_endings();
  const auto owner = watch_owner(options.owner);
  setup.network = must(claim_network());
  setup.twin = options.twin;
  choose_users(setup);
  furnish(home);
  detach_streams(home);
  reset_environment(home);
  fs::current_path(home.root);
  const auto control = open_control(home);

  Machines machines(setup, std::chrono::round<std::chrono::milliseconds>(
                               std::chrono::duration<double>(options.boot_seconds)));
  auto clouds = setup.host
                    ? StandIns()
                    : start_stand_ins(setup, inputs.config, with_guests(machines.hardware()));
  const auto connections =
      setup.host ? join_host(setup, inputs.config_text) : connections_of(clouds);
  setup.config_text = rehearsal_config(setup, inputs.config_text, inputs.config, connections);
  must(write_file(home.etc("capacity.toml"), setup.config_text));
  setup.config = must(
      parse_config(setup.config_text, (home.dir / "etc/capacity.toml").string(), cloud_kinds()));
  write_slurm_files(setup, inputs.slurm_lines);

  Cluster cluster(setup);
  cluster.start_slurm();
  if (!options.no_broker && !options.twin) {
    cluster.start("broker");
    cluster.await_bulletin();
  }
  if (has_hung_up(caller)) return;
  send_reply(std::exchange(caller, Descriptor()),
             fmt::format("The sandbox is up. To use it: . {}/env\n", home.root.string()));
  serve({setup, machines, clouds, cluster}, control, signals, owner);
}

void supervise(const UpOptions& options, const Inputs& inputs, Descriptor caller) {
  setsid();
  umask(022);
  adopt_orphans();
  Setup setup;
  Descriptor lock;
  std::string failure;
  try {
    if (!options.clouds_of.empty()) setup.host = must(find_home(fs::absolute(options.clouds_of)));
    lock = lock_dir(options.dir);
    setup.home = make_home(options.dir);
    run_sandbox(setup, options, inputs, caller);
  } catch (const std::exception& error) {
    failure = error.what();
  }
  end_descendants();
  if (!setup.home.root.empty()) leave_home(setup.home);
  lock = Descriptor();
  if (caller) send_reply(caller, tl::unexpected(failure));
  if (!caller && !failure.empty()) fmt::print(stderr, "{}\n", failure);
}

}  // namespace

Result<std::string> bring_up(const UpOptions& options) {
  const auto inputs = read_inputs(options);  // which may be a descriptor that we close next
  closefrom(STDERR_FILENO + 1);
  std::array<int, 2> ends{};
  if (socketpair(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0, ends.data()) != 0) {
    return fail("cannot start the supervisor: {}", std::strerror(errno));
  }
  const pid_t child = fork();
  if (child < 0) return fail("cannot start the supervisor: {}", std::strerror(errno));
  close(ends[child == 0 ? 0 : 1]);
  if (child != 0) return receive_reply(Descriptor(ends[0]));
  supervise(options, inputs, Descriptor(ends[1]));
  std::exit(0);
}

}  // namespace capacity::sandbox
