#include "scapacity/teardown_rules.h"

#include <set>
#include <thread>

#include "capacity/pool.h"
#include "capacity/text.h"
#include "config/values.h"
#include "scapacity/command.h"
#include "scapacity/connections.h"
#include "scapacity/scontrol.h"

namespace capacity::cli {
namespace {

constexpr auto kTeardownPoll = 1s;
constexpr int kMostFailedLooks = 5;

struct TeardownOptions {
  bool dry_run = false;
  bool force = false;
  std::string timeout = "20m";
};

// The removal of all that one source holds.
struct Sweep {
  const Source* source;
  Provider* provider;
  std::map<OrderKey, OrderSpec> removing;
  std::set<OrderKey> found;
  std::set<OrderKey> spared;
  CloudResult<Observation> seen;
  std::string trouble;  // the cloud's last error
  int failed_looks = 0;
  bool moved = false;  // in the last round
  bool finished = false;

  void round() {
    moved = false;
    if (finished) return;
    std::vector<OrderSpec> asked;
    asked.reserve(removing.size());
    for (const auto& [key, spec] : removing) asked.push_back(spec);
    seen = provider->observe(asked);
    failed_looks = seen ? 0 : failed_looks + 1;
    if (!seen) {
      trouble = seen.error().message;
      finished = failed_looks >= kMostFailedLooks || seen.error().kind == CloudError::Kind::kAuth;
    }
    if (!seen || asked.empty()) return;
    for (const auto& step : provider->advance(asked, *seen)) {
      removing.at(step.key).progress = step.progress;
      if (step.error) trouble = step.error->message;
      moved = moved || !step.error;
    }
  }
};

std::string describe_holdings(const OrderView& order) {
  std::vector<std::string> names;
  for (const auto& machine : order.machines) {
    if (machine.state <= CloudMachine::State::kEnding) names.push_back(machine.name);
  }
  return fmt::format("order {}{}: {}", order.key.value,
                     order.zone.empty() ? "" : " in " + order.zone,
                     names.empty() ? "a request, reservation or group with no machine"
                                   : one_line(join(names, ", "), 2000));
}

class Teardown {
 public:
  Teardown(const Config& config, const TeardownOptions& options)
      : config_(config), options_(options) {
    for (auto& line : connections_.lines()) sweeps_.push_back({line.source, line.provider.get()});
  }

  Result<> run(Seconds timeout) {
    const auto deadline = wall_clock() + timeout;
    for (;;) {
      for_all_at_once(sweeps_, [](Sweep& sweep) { sweep.round(); });
      busy_read_ = false;
      for (auto& sweep : sweeps_) decide(sweep);
      std::fflush(stdout);
      if (std::ranges::all_of(sweeps_, &Sweep::finished) || wall_clock() >= deadline)
        return conclude();
      if (std::ranges::none_of(sweeps_, &Sweep::moved)) std::this_thread::sleep_for(kTeardownPoll);
    }
  }

 private:
  static void say(const Sweep& sweep, std::string_view deed, const std::string& what) {
    fmt::print("{}: {} {}\n", sweep.source->name, deed, what);
  }

  Result<std::vector<BusyNode>> read_busy_nodes() {
    const auto nodes = show_nodes(config_);
    if (!nodes) return tl::unexpected(nodes.error());
    std::vector<BusyNode> busy;
    std::vector<std::string> open;
    for (const auto& node : *nodes) {
      const auto name = node.get("NodeName");
      const auto partition = partition_of_node(config_, name);

      const auto state = node.get("State");
      const auto has = [&](std::string_view flag) { return state.find(flag) != std::string::npos; };
      const bool up = !has("POWERED_DOWN") && !has("POWERING_");
      if (partition && up && !has("DRAIN") && !closed_.contains(name)) open.push_back(name);
      if (has("ALLOCATED") || has("MIXED") || has("COMPLETING") || suspended_.contains(name)) {
        busy.push_back({name, partition ? partition->pool->name : "", node.get("NodeAddr"), up});
      }
    }
    if (open.empty() || options_.dry_run) return busy;
    // Slurm must start no job on a machine between our looking and its going.
    const auto closed = run_slurm(config_, "scontrol",
                                  {"update", "nodename=" + join(open, ","), "state=power_down_asap",
                                   "reason=scapacity teardown"});
    if (!closed) return tl::unexpected(closed.error());
    closed_.insert(open.begin(), open.end());
    return read_busy_nodes();
  }

  // Slurm shows a node whose job is suspended as idle.
  Result<> read_suspended() {
    const auto lists =
        run_slurm(config_, "squeue", {"--all", "--noheader", "--states=SUSPENDED", "--format=%N"});
    if (!lists) return tl::unexpected(lists.error());
    suspended_.clear();
    for (const auto list : split(trim(*lists), '\n')) {
      const auto names = parse_node_list(list);
      if (!names) return tl::unexpected(names.error());
      suspended_.insert(names->begin(), names->end());
    }
    return {};
  }

  // Read at most once a round, and never again once Slurm has failed, which takes long.
  const std::optional<std::vector<BusyNode>>& busy_nodes() {
    if (std::exchange(busy_read_, true) || !busy_) return busy_;
    auto busy = read_suspended().and_then([&] { return read_busy_nodes(); });
    if (!busy)
      fmt::print(stderr, "scapacity: cannot tell which nodes have jobs: {}\n", busy.error());
    busy_ = busy ? std::optional(std::move(*busy)) : std::nullopt;
    return busy_;
  }

  void take_up(Sweep& sweep, const OrderView& order) {
    const auto reason = options_.force || order.machines.empty()
                            ? ""
                            : reason_to_spare(order, sweep.source->pool, busy_nodes());
    const auto what = describe_holdings(order);
    if (!reason.empty()) {
      sweep.spared.insert(order.key);
      return say(sweep, options_.dry_run ? "would spare" : "sparing", what + "; " + reason);
    }
    // A list that lags may show it again after it has gone.
    if (sweep.found.insert(order.key).second) {
      say(sweep, options_.dry_run ? "would remove" : "removing", what);
      sweep.moved = true;
    }
    if (!options_.dry_run) ask_removal(sweep.removing[order.key], order, wall_clock());
  }

  void decide(Sweep& sweep) {
    if (sweep.finished || !sweep.seen) return;
    const bool nothing_asked = sweep.removing.empty();
    for (const auto& order : sweep.seen->orders) {
      const auto asked = sweep.removing.find(order.key);
      if (asked == sweep.removing.end()) {
        if (!sweep.spared.contains(order.key)) take_up(sweep, order);
      } else if (order.phase == OrderView::Phase::kAbsent) {
        sweep.removing.erase(asked);
      } else {
        ask_removal(asked->second, order, wall_clock());
      }
    }
    // One more look after the last removal finds what came meanwhile.
    sweep.finished = nothing_asked && sweep.removing.empty();
  }

  Result<> conclude() const {
    std::vector<std::string> left;
    std::size_t found = 0;
    std::size_t spared = 0;
    for (const auto& sweep : sweeps_) {
      const auto& name = sweep.source->name;
      found += sweep.found.size();
      spared += sweep.spared.size();
      if (sweep.source->traits.prepaid) {
        fmt::print("{}: its {} is left as it is, and is paid for whether used or not\n", name,
                   sweep.source->traits.bookable ? "booked capacity, if any," : "reservation");
      }
      if (sweep.failed_looks > 0) {
        left.push_back(fmt::format("{} cannot be listed: {}", name, one_line(sweep.trouble, 1000)));
      } else if (!sweep.finished) {
        left.push_back(
            fmt::format("{} was not done in time{}; run this again", name,
                        sweep.trouble.empty() ? "" : ": " + one_line(sweep.trouble, 1000)));
      }
    }
    if (spared > 0 && !options_.dry_run) {
      left.push_back(
          fmt::format("spared {}; run this again once no job runs there, or with --force",
                      counted(static_cast<std::int64_t>(spared), "order")));
    }
    if (!left.empty()) return fail("{}", join(left, "\n  "));
    if (!options_.dry_run || found + spared == 0)
      fmt::print("Nothing of ours is left in the clouds.\n");
    return {};
  }

  const Config& config_;
  const TeardownOptions& options_;
  Connections connections_{config_};
  std::vector<Sweep> sweeps_;
  std::optional<std::vector<BusyNode>> busy_{std::in_place};
  bool busy_read_ = false;
  std::set<std::string> suspended_;
  std::set<std::string> closed_;
};

// A broker that runs would otherwise order again all that we remove.
Result<> pause_broker(const Config& config) {
  const auto paused = api::ask(config.broker, api::SetPause{.cancel_orders = true});
  if (paused) fmt::print("Paused the broker; `scapacity resume` lets it order again.\n");
  // One that cannot write its ledger answers 503, and orders nothing either.
  if (!paused && paused.error().status != 0 && paused.error().status != 503)
    return fail("cannot pause the broker: {}", paused.error().message);
  if (!paused) fmt::print("Going on without the broker ({}).\n", paused.error().message);
  return {};
}

Result<> tear_down(const Config& config, const TeardownOptions& options) {
  const auto timeout = parse_duration(options.timeout);
  if (!timeout) return fail("--timeout: {}", timeout.error());
  const auto paused = options.dry_run ? Result<>() : pause_broker(config);
  return paused.and_then([&] { return Teardown(config, options).run(*timeout); });
}

}  // namespace

void add_teardown(CLI::App& app) {
  auto [command, options] =
      add_command(app, "teardown",
                  "Remove everything of ours from the clouds. It needs neither broker nor ledger, "
                  "and fails if anything is left",
                  "sudo -u slurm-capacity scapacity teardown --dry-run", tear_down);
  command.add_flag("-n,--dry-run", options.dry_run, "Only list it");
  command.add_flag("--force", options.force, "Also remove machines on which jobs run");
  command.add_option("--timeout", options.timeout, "How long to wait for the clouds")
      ->type_name("TIME")
      ->capture_default_str();
}

}  // namespace capacity::cli
