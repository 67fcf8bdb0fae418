#include "capacity/pool.h"
#include "capacity/text.h"
#include "config/load.h"
#include "slurm/slurm_client.h"
#include "tests/e2e/harness/sandbox.h"
#include "tests/simulator/world.h"

// Each step is taken both in the simulator and on real Slurm, which must then come to look the
// same.
namespace capacity::e2e {
namespace {

// Slurm may pick other nodes than the model, so names are left out.
std::string picture_of(const Cluster& cluster) {
  std::vector<std::string> lines;
  std::map<std::string, std::string> jobs_on;
  for (const auto& [id, job] : cluster.jobs) {
    if (job.state == Job::State::kEnded) continue;
    lines.push_back(fmt::format("job {} state={} restarts={} held={}", id.value,
                                static_cast<int>(job.state), job.restarts, job.held));
    for (const auto& node : job.nodes) jobs_on[node] += " job " + std::to_string(id.value);
  }
  for (const auto& [name, reservation] : cluster.reservations) {
    for (const auto& node : reservation.nodes) jobs_on[node] += " fenced";
  }
  for (const auto& [name, node] : cluster.nodes) {
    if (node.power == Node::Power::kOff && !node.down && node.drain == Node::Drain::kNone) continue;
    // Each renewal of a wait passes through kWaking.
    const auto power = node.power == Node::Power::kWaking ? Node::Power::kPoweringUp : node.power;
    lines.push_back(fmt::format("{} power={} drain={} down={} busy={}{}",
                                name.substr(0, name.rfind('-')), static_cast<int>(power),
                                static_cast<int>(node.drain), node.down, node.busy, jobs_on[name]));
  }
  std::ranges::sort(lines);
  return join(lines, "\n");
}

class Model : public SandboxTest {
 protected:
  void begin(const std::string& config = default_config()) {
    up({.config = config});
    setenv("SLURM_CONF", (dir() + "/etc/slurm.conf").c_str(), 1);
    slurm_.emplace();
    world.emplace(load_config(dir() + "/etc/capacity.toml").value());
  }

  void expect_the_same(const std::string& after) {
    world->run_for(100s);
    const auto modelled = picture_of(world->slurm.cluster);
    std::string real;
    EXPECT_NO_THROW(wait_until("they agree",
                               [&] {
                                 Touched touched;
                                 reading_.apply(slurm_->read(world->config, true).value().changes,
                                                touched);
                                 return (real = picture_of(reading_.cluster())) == modelled;
                               }))
        << "after " << after << ", the model has\n"
        << modelled << "\nand Slurm has\n"
        << real;
  }

  JobId both_submit(Mode mode, int nodes, int gpus, const std::string& options = "") {
    submit(fmt::format("--dws --capacity-mode={} -N{} --gres=gpu:a100:{} -t 60 {}", mode_name(mode),
                       nodes, gpus, options),
           kUntilFinished);
    const auto id = world->submit({.tag = {"a100", mode, {"flex"}},
                                   .nodes = nodes,
                                   .gpus = gpus,
                                   .runs_for = 1h,
                                   .requeueable = options != "--no-requeue"});
    expect_the_same(fmt::format("job {} is submitted", id.value));
    return id;
  }

  void both_cancel(JobId id) {
    sh(fmt::format("scancel {}", id.value));
    world->slurm.cancel(id, world->now);
    expect_the_same(fmt::format("job {} is cancelled", id.value));
  }

  void both_stock(int machines) {
    sandbox(fmt::format("stock flex {}", machines));
    world->cloud.stock["flex"] = machines;
    expect_the_same(fmt::format("the stock is {}", machines));
  }

  void both_lose_machine(JobId id) {
    sandbox("poweroff " + address_of(job_field(std::to_string(id.value), "NodeList")));
    world->cloud.end(world->vm_of(id), CloudMachine::State::kGone, world->now);
    expect_the_same(fmt::format("job {} loses its machine", id.value));
  }

  std::optional<model::World> world;

 private:
  std::optional<SlurmClient> slurm_;
  Reading reading_;
};

TEST_F(Model, AgreesOnExclusiveJobsThatWaitRunAndLoseAMachine) {
  begin();
  both_stock(0);
  const auto pair = both_submit(Mode::kExclusive, 2, 8);
  const auto cancelled = both_submit(Mode::kExclusive, 1, 8);
  both_cancel(cancelled);
  both_stock(2);
  both_cancel(pair);
  const auto requeued = both_submit(Mode::kExclusive, 1, 8);
  const auto ended = both_submit(Mode::kExclusive, 1, 8, "--no-requeue");
  both_lose_machine(ended);
  both_lose_machine(requeued);
  both_cancel(requeued);
}

TEST_F(Model, AgreesOnSharingFencesAndAnAdminsDrain) {
  begin();
  const auto first = both_submit(Mode::kSemiStatic, 1, 4);
  const auto second = both_submit(Mode::kSemiStatic, 1, 3);
  both_stock(1);
  const auto third = both_submit(Mode::kSemiStatic, 1, 2);
  both_cancel(third);
  sh("scontrol update state=drain reason=admin node=" + job_field("1", "NodeList"));
  world->slurm.perform(SetNodeState{world->job(first).nodes[0], SetNodeState::To::kDrain, "admin"},
                       world->now);
  both_cancel(first);
  both_cancel(second);
}

TEST_F(Model, AgreesOnAWaitThatTimesOutWithNoBroker) {
  begin(default_config() + "[slurm]\nresume_timeout = '15s'\n");
  both_stock(0);
  both_submit(Mode::kExclusive, 1, 8, "--no-requeue");
  sandbox("broker kill");
  world->broker.stop();
  expect_the_same("the broker is killed");
  sandbox("broker start");
  world->broker.start();
  expect_the_same("the broker is back");
}

}  // namespace
}  // namespace capacity::e2e
