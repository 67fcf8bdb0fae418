#include <benchmark/benchmark.h>
#include <sys/resource.h>

#include "capacity/pool.h"
#include "capacity/text.h"
#include "reconcile/reconcile.h"

namespace capacity::bench {
namespace {

// A busy site in a steady state, brought there by the real pass. Half its nodes are warm, with four
// jobs each. Of the exclusive half, three in five run a job and the rest wait in a cloud's queue.
// The other jobs, to five for each node, are pending.
class BusySite {
 public:
  explicit BusySite(int nodes) {
    for (int number = 0; number < nodes / kNodesInPool; ++number) add_pool(number);
    for (const auto& pool : config_.pools) add_jobs(pool);
    for (int round = 0; round < 8; ++round) settle();
  }

  std::size_t pass() {
    auto plan = reconcile(config_, std::move(state_), inputs_);
    state_ = std::move(plan.state);
    actions_ = std::move(plan.actions);
    return actions_.size();
  }
  std::size_t jobs() const { return cluster_.jobs.size(); }
  std::size_t machines() const { return state_.machines.size(); }

 private:
  static constexpr int kNodesInPool = 500;

  void add_pool(int number) {
    const auto name = fmt::format("pool{}", number);
    const Source source{.name = name + "-flex",
                        .pool = name,
                        .cloud = "google",
                        .zones = {"a"},
                        .traits = {.queues = true}};
    config_.pools.push_back(
        {.name = name,
         .gpus = 8,
         .max_machines = kNodesInPool,
         .rate = Money{2'500'000},
         .semi_static = WarmSet{.max_machines = kNodesInPool / 2, .sources = {source.name}},
         .sources = {source}});
  }

  void add_job(const Pool& pool, Mode mode, const std::string& node) {
    const JobId id{static_cast<std::uint32_t>(cluster_.jobs.size() + 1)};
    Job& job = cluster_.jobs[id];
    job = {.id = id,
           .family = id,
           .label = std::to_string(id.value),
           .submit = inputs_.now,
           .user = "someone",
           .account = "vision",
           .partition = partition_name(pool, mode),
           .runnable = node.empty(),
           .priority = id.value * 7919 % 10'000,
           .limit = 12h,
           .start = inputs_.now,
           .gpus = mode == Mode::kExclusive ? 8 : 2,
           .tres = "cpu=24,mem=170G,node=1,billing=24,gres/gpu=2",
           .admin_comment = format_tag({pool.name, mode, {pool.sources[0].name}})};
    if (node.empty()) return;
    job.state = Job::State::kWaiting;
    job.nodes = {node};
    cluster_.nodes[node] = {.power = Node::Power::kPoweringUp, .busy = true, .resume_timeout = 1h};
  }

  void add_jobs(const Pool& pool) {
    for (int number = 1; number <= kNodesInPool / 2; ++number) {
      add_job(pool, Mode::kExclusive, node_name(pool, Mode::kExclusive, number));
      if (number % 5 < 2) starved_.insert(job_purpose(cluster_.jobs.rbegin()->first));
      for (int i = 0; i < 4; ++i)
        add_job(pool, Mode::kSemiStatic, node_name(pool, Mode::kSemiStatic, number));
      for (int i = 0; i < 5; ++i)
        add_job(pool, i % 2 == 0 ? Mode::kSemiStatic : Mode::kExclusive, "");
    }
  }

  void answer_as_clouds() {
    inputs_.reports.clear();
    for (const auto& [source, specs] : cloud_work(state_)) {
      Observation seen;
      for (const auto& spec : specs) {
        const auto name = "machine-" + spec.key.value;
        seen.orders.push_back(starved_.contains(state_.orders.at(spec.key).purpose)
                                  ? OrderView{spec.key, spec.zone, OrderView::Phase::kQueued}
                                  : OrderView{spec.key,
                                              spec.zone,
                                              OrderView::Phase::kGranted,
                                              {{.name = name, .addresses = {name}}}});
      }
      inputs_.reports.push_back({source, specs, seen});
    }
    for (const auto& [id, machine] : state_.machines) inputs_.check_ins.push_back({id, 8});
  }

  void answer_as_slurm() {
    for (const auto& action : actions_) {
      using Kind = SlurmAction::Kind;
      if (action.kind == Kind::kSetAddress) cluster_.nodes.at(action.node).address = action.text;
      if (action.kind == Kind::kClose) cluster_.nodes.at(action.node).closing = true;
      if (action.kind == Kind::kPowerDownAsap)
        cluster_.nodes.at(action.node).drain = Node::Drain::kAsap;
      if (action.kind == Kind::kSetComment)
        cluster_.jobs.at(action.job).admin_comment = action.text;
      if (action.kind == Kind::kCreateReservation)
        cluster_.reservations[action.reservation.name] = action.reservation;
    }
    for (const auto& [id, machine] : state_.machines) {
      if (!machine.node.empty()) cluster_.nodes.at(machine.node).power = Node::Power::kUp;
    }
    for (auto& [id, job] : cluster_.jobs) {
      if (job.allocated() && cluster_.nodes.at(job.nodes[0]).power == Node::Power::kUp)
        job.state = Job::State::kRunning;
    }
  }

  void settle() {
    answer_as_clouds();
    pass();
    inputs_.reports.clear();
    inputs_.check_ins.clear();
    answer_as_slurm();
  }

  Config config_{.install_id = "7f3a9c1e"};
  Cluster cluster_;
  Inputs inputs_{.now = from_epoch(1'800'000'000),
                 .up_since = from_epoch(1'800'000'000),
                 .key_prefix = "abcdefgh",
                 .cluster = &cluster_};
  State state_;
  std::vector<SlurmAction> actions_;
  std::set<Purpose> starved_;
};

void pass_over_nodes(benchmark::State& run) {
  BusySite site(static_cast<int>(run.range(0)));
  if (site.pass() > 0) run.SkipWithError("the site has not settled");
  while (run.KeepRunning()) benchmark::DoNotOptimize(site.pass());
  rusage usage{};
  getrusage(RUSAGE_SELF, &usage);
  run.counters = {{"jobs", static_cast<double>(site.jobs())},
                  {"machines", static_cast<double>(site.machines())},
                  {"peak_MB", static_cast<double>(usage.ru_maxrss) / 1024}};
}
BENCHMARK(pass_over_nodes)->Arg(1'000)->Arg(10'000)->Unit(benchmark::kMillisecond)->Iterations(40);

}  // namespace
}  // namespace capacity::bench
