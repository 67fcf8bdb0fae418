#include "sandbox/cluster/cluster.h"

#include <sys/random.h>
#include <csignal>
#include <set>
#include <thread>

#include "capacity/text.h"
#include "sandbox/cluster/machines.h"
#include "sandbox/cluster/slurm_files.h"
#include "system/files.h"
#include "system/process.h"

namespace capacity::sandbox {
namespace {

constexpr auto kStartLimit = 2min;

std::string last_lines(std::string_view text) {
  constexpr std::size_t kShown = 1500;
  if (text.size() > kShown) text.remove_prefix(text.find('\n', text.size() - kShown) + 1);
  return std::string(trim(text));
}

std::string output_of(const Command& command) {
  const auto done = must(run_program(command, {.timeout = kStartLimit}));
  if (done.status == 0) return done.output;
  throw std::runtime_error(
      fmt::format("{} failed:\n{}", command.front(), last_lines(done.output + done.errors)));
}

template <class Condition>
bool comes_true(const Condition& condition) {
  const auto deadline = std::chrono::steady_clock::now() + kStartLimit;
  while (!condition()) {
    if (std::chrono::steady_clock::now() > deadline) return false;
    std::this_thread::sleep_for(25ms);
  }
  return true;
}

// A small database that never waits for the disk: it need not outlive the host.
Command mariadb_command(const Setup& setup, std::string program, const Command& more) {
  Command command{std::move(program),
                  "--no-defaults",
                  "--datadir=" + setup.home.state("mariadb").string(),
                  "--tmpdir=" + setup.home.state("mariadb").string(),
                  "--user=" + setup.own_user,
                  "--debug-no-sync",
                  "--innodb-buffer-pool-size=32M",
                  "--innodb-log-file-size=8M",
                  "--innodb-doublewrite=0",
                  "--innodb-file-per-table=0",
                  "--innodb-flush-log-at-trx-commit=0",
                  "--innodb-flush-method=nosync",
                  "--innodb-use-native-aio=0"};
  command.insert(command.end(), more.begin(), more.end());
  return command;
}

void run_sql(const Setup& setup, const std::string& statement) {
  output_of(
      {"mariadb", "--no-defaults", "--socket", setup.home.run("mariadb/socket"), "-e", statement});
}

void write_munge_key(const fs::path& path) {
  std::string key(128, '\0');
  if (getrandom(key.data(), key.size(), 0) < 0) throw std::runtime_error("cannot make a munge key");
  must(write_file(path, key, 0600));
}

std::function<bool()> port_answers(int port, const std::string& address = "127.0.0.1") {
  return [=] { return is_listening(address, port); };
}

std::function<bool()> socket_answers(const fs::path& path) {
  return [=] { return static_cast<bool>(connect_to(path)); };
}

std::runtime_error failed_start(const std::string& name, const std::filesystem::path& log) {
  return std::runtime_error(fmt::format("{} did not start:\n{}", name,
                                        last_lines(read_file(log, 1U << 30U).value_or(""))));
}

}  // namespace

Cluster::Cluster(const Setup& setup) : setup_(setup) {
  const auto& home = setup.home;
  const auto database = home.run("mariadb/socket");
  // --force lets munged work under folders such as /tmp, which others can write to. Slurm takes
  // the origin for the host that a job came from.
  daemons_["munged"] = {
      {{"munged", "--foreground", "--force", "--socket", home.run("munge"), "--key-file",
        home.state("munge.key"), "--pid-file", home.run("munged.pid"), "--seed-file",
        home.state("munge.seed"), "--origin", "127.0.0.1"},
       home.log("munged")},
      socket_answers(home.run("munge"))};
  // It has no accounts: only who may enter the socket's folder can connect.
  daemons_["mariadb"] = {
      {mariadb_command(setup, "mariadbd",
                       {"--skip-networking", "--skip-grant-tables", "--socket", database}),
       home.log("mariadb")},
      socket_answers(database)};
  // Slurm's daemons write their own logs, which unlike their output have times.
  daemons_["slurmdbd"] = {{{CAPACITY_SLURM_SBIN_DIR "/slurmdbd", "-D"},
                           home.run("slurmdbd.out"),
                           {{"MYSQL_UNIX_PORT", database}},
                           setup.slurm_user},
                          port_answers(setup.network.slurmdbd_port())};
  daemons_["slurmctld"] = {{{CAPACITY_SLURM_SBIN_DIR "/slurmctld", "-D"},
                            home.run("slurmctld.out"),
                            {},
                            setup.slurm_user},
                           port_answers(setup.network.slurmctld_port())};
  daemons_["broker"] = {{{home.bin("capacityd")}, home.log("capacityd"), {}, setup.broker_user},
                        port_answers(setup.network.broker_port())};
}

void Cluster::start_slurm() {
  make_folder(setup_.home.state("broker"), setup_.broker_user, fs::perms::owner_all);
  make_folder(setup_.home.state("public"), setup_.broker_user, fs::perms(0755));
  write_munge_key(setup_.home.state("munge.key"));
  launch("munged");
  start_database();
  start("munged");
  start("slurmdbd");
  register_cluster();
  start("slurmctld");
  start_site_nodes();
}

void Cluster::start_database() {
  make_folder(setup_.home.state("mariadb"), setup_.own_user, fs::perms::owner_all);
  make_folder(setup_.home.run("mariadb"), setup_.slurm_user, fs::perms::owner_all);
  output_of(mariadb_command(setup_, "mariadb-install-db", {"--skip-test-db", "--force"}));
  start("mariadb");
  // slurmdbd would make it, but after a failed first connection MariaDB 11.8's client library
  // refuses every result.
  run_sql(setup_, "CREATE DATABASE slurm_acct_db");
}

void Cluster::register_cluster() {
  const std::string sacctmgr = CAPACITY_SLURM_BIN_DIR "/sacctmgr";
  output_of({sacctmgr, "-i", "add", "cluster", std::string(kClusterName)});
  output_of({sacctmgr, "-i", "add", "user", setup_.broker_user, "account=root",
             "adminlevel=Administrator"});
  // slurmctld would not start without them. Their limits are for the rehearsal to set.
  std::set<std::string> known{"", "normal"};
  for (const auto& pool : setup_.config.pools) {
    if (known.insert(pool.qos).second) output_of({sacctmgr, "-i", "add", "qos", pool.qos});
  }
  // Slurm swaps an unknown --account for the user's default one, and records it as typed only if
  // there is none. sacctmgr cannot take a default away.
  run_sql(setup_, fmt::format("UPDATE slurm_acct_db.{}_assoc_table SET is_def = 0", kClusterName));
}

void Cluster::start_site_nodes() {
  std::vector<std::string> names;
  for (const auto& node : site_nodes(setup_)) {
    const auto there = [&](Command command) {
      return on_machine(setup_, node.address, node.gpus, std::move(command));
    };
    daemons_["slurmd " + node.name] = {
        there({CAPACITY_SLURM_SBIN_DIR "/slurmd", "-D", "-N", node.name}),
        port_answers(setup_.network.slurmd_port(), node.address)};
    launch("slurmd " + node.name);
    if (setup_.twin) continue;
    node_services_.push_back(must(Kept::start(there(
        {setup_.home.bin("scapacity"), "node", "--site", node.name, "--address", node.address}))));
    names.push_back(node.name);
  }
  for (const auto& name : names) start("slurmd " + name);
  const Command unknown{
      (CAPACITY_SLURM_BIN_DIR "/sinfo"), "-h", "-t", "unknown", "-o", "%N", "-n", join(names, ",")};
  const auto registered = [&] {
    try {
      return trim(output_of(unknown)).empty();
    } catch (const std::exception&) {
      // Newer releases listen before they load the plugins that may stop them.
      if (const auto& daemon = daemons_.at("slurmctld"); !daemon.runs())
        throw failed_start("slurmctld", daemon.program.log);
      throw;
    }
  };
  if (!comes_true(registered)) {
    throw std::runtime_error("the site's nodes did not register; see " +
                             setup_.home.log("slurmctld").string());
  }
}

void Cluster::launch(const std::string& name) {
  auto& daemon = daemons_.at(name);
  daemon.process = must(Kept::start(daemon.program));
}

void Cluster::start(const std::string& name) {
  const auto& daemon = daemons_.at(name);
  if (!daemon.runs()) launch(name);
  if (comes_true([&] { return !daemon.runs() || daemon.answers(); }) && daemon.runs()) return;
  throw failed_start(name, daemon.program.log);
}

void Cluster::await_bulletin() const {
  const auto is_read = [&] {
    return read_file(setup_.home.log("slurmctld"))
               .value_or("")
               .find("capacity: read " + setup_.config.broker.bulletin) != std::string::npos;
  };
  if (!comes_true(is_read))
    throw std::runtime_error("job_submit has not heard from the broker; see " +
                             setup_.home.log("capacityd").string());
}

void Cluster::stop(const std::string& name, int signal) {
  auto& daemon = daemons_.at(name);
  if (!daemon.runs()) return;
  daemon.process->signal(signal);
  const bool ended = daemon.process->has_ended(1min);
  daemon.process.reset();
  if (!ended) throw std::runtime_error(name + " did not stop within a minute, and was killed");
}

void Cluster::reload(const std::string& name) {
  const auto& daemon = daemons_.at(name);
  if (!daemon.runs()) throw std::runtime_error(name + " is not running; start it first");
  daemon.process->signal(SIGHUP);
}

}  // namespace capacity::sandbox
