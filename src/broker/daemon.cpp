#include "broker/daemon.h"

#include <spdlog/spdlog.h>
#include <unistd.h>
#include <csignal>
#include <random>

#include "accounts/accounts.h"
#include "api/credential.h"
#include "broker/bulletin_board.h"
#include "broker/routes.h"
#include "broker/systemd.h"
#include "broker/threads.h"
#include "providers/clouds.h"
#include "providers/kinds.h"
#include "slurm/slurm_client.h"
#include "system/files.h"
#include "system/network.h"
#include "system/process.h"

namespace capacity {
namespace {

// The unit's WatchdogSec is many times this.
constexpr auto kHeartbeat = 5s;
constexpr std::size_t kLargestAccountsFile = 64U << 20U;

class ThisSystem : public System {
 public:
  explicit ThisSystem(std::filesystem::path config_file) : config_file_(std::move(config_file)) {}

  Uid own_uid() const override { return {geteuid()}; }
  std::unique_ptr<Cloud> make_cloud(const CloudContext& context) override {
    return capacity::make_cloud(context);
  }
  Result<std::string> read_config_text() override { return read_file(config_file_); }
  Result<Config> parse_config(const std::string& text) override {
    return capacity::parse_config(text, config_file_.string(), cloud_kinds());
  }
  Result<std::string> read_accounts_text(const std::string& path) override {
    return read_file(path, kLargestAccountsFile);
  }
  Result<Classes> load_classes(const std::string& path) override {
    return billing::load_accounts(path).map(billing::classes_of);
  }
  std::vector<std::string> addresses_of(const std::string& host) override {
    return capacity::addresses_of(host);
  }
  std::optional<std::string> user_name(Uid uid) override { return find_user_name(uid); }
  std::optional<Uid> user_named(const std::string& name) override { return find_user(name); }

  void notify(const Command& command, const Event& alert) override {
    const Json input{{"time", format_time(alert.time)},
                     {"alert", alert.topic},
                     {"subject", alert.purpose},
                     {"text", alert.text}};
    const auto finished = run_program(command, {.input = dump_json(input) + "\n"});
    if (!finished) spdlog::error("notify_command: {}", finished.error());
    if (finished && finished->status != 0)
      spdlog::error("notify_command exited with {}", finished->status);
  }

  // Clients seal their requests for the user in the config, so no other could read one.
  Result<> check_user() {
    const auto config =
        read_config_text().and_then([&](const auto& text) { return parse_config(text); });
    if (!config) return tl::unexpected(config.error());
    if (api::broker_uid(config->broker) == own_uid()) return {};
    return fail("capacityd must run as '{}', the user in [broker] of {}", config->broker.user,
                config_file_.string());
  }

 private:
  std::filesystem::path config_file_;
};

class Daemon {
 public:
  explicit Daemon(const std::filesystem::path& config_file) : system_(config_file) {}

  Result<> run(const sigset_t& signals) {
    auto started = system_.check_user().and_then([&] {
      std::random_device random;
      return Broker::start({clock_, threads_, slurm_, system_},
                           std::uint64_t{random()} << 32U | random());
    });
    if (!started) return tl::unexpected(started.error());
    broker_ = std::move(*started);
    while (!broker_->knows_callers()) take_turn();
    const auto settings = broker_->config().broker;
    const auto server = api::start_server(
        settings,
        [this](api::Call call) {
          threads_.inbox.post([this, call = std::move(call)] { accept_call(*broker_, call); });
        },
        {}, [this] { return metrics_page(); });
    if (!server) return tl::unexpected(server.error());
    spdlog::info("listening on {}:{}", settings.host, settings.port);
    notify_systemd("READY=1");
    next_heartbeat_ = {};

    bool stopping = false;
    std::thread listener([&] {
      int signal = 0;
      while (sigwait(&signals, &signal) == 0 && signal == SIGHUP)
        threads_.inbox.post([this] { broker_->reload(); });
      threads_.inbox.post([&] { stopping = true; });
    });
    while (!stopping) take_turn();
    notify_systemd("STOPPING=1");
    listener.join();
    spdlog::info("stopping; machines and orders stay as they are");
    return {};
  }

 private:
  void take_turn() {
    const auto next = broker_->turn();
    if (auto page = broker_->take_metrics()) {
      const std::lock_guard lock(page_mutex_);
      page_ = std::move(*page);
    }
    board_.post(broker_->config().broker.bulletin, broker_->bulletin());
    // Only the loop's own thread says this, so systemd notices if the loop is stuck.
    if (clock_.instant() >= next_heartbeat_) {
      notify_systemd("WATCHDOG=1");
      next_heartbeat_ = clock_.instant() + kHeartbeat;
    }
    for (const auto& task : threads_.inbox.take(next)) task();
  }

  std::string metrics_page() {
    const std::lock_guard lock(page_mutex_);
    return page_;
  }

  SystemClock clock_;
  ThisSystem system_;
  SlurmClient slurm_;
  std::unique_ptr<Broker> broker_;
  ThreadPerName threads_;  // It is destroyed first, since its work uses all of the above.
  BulletinBoard board_{clock_, threads_};
  Instant next_heartbeat_ = Instant::max();
  std::mutex page_mutex_;
  std::string page_;  // A scrape gets this copy, and so costs the loop nothing.
};

}  // namespace

Result<> run_daemon(const std::filesystem::path& config_file) {
  // They are blocked before any thread starts, so that only the listener hears them.
  sigset_t signals;
  sigemptyset(&signals);
  for (const int signal : {SIGHUP, SIGINT, SIGTERM}) sigaddset(&signals, signal);
  pthread_sigmask(SIG_BLOCK, &signals, nullptr);
  std::signal(SIGPIPE, SIG_IGN);
  return Daemon(config_file).run(signals);
}

}  // namespace capacity
