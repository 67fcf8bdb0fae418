#include <set>

#include "capacity/text.h"
#include "system/clock.h"
#include "tests/e2e/harness/sandbox.h"

// Every verb and event, in every state of a job's life and every mode. Each has a job and a pool of
// its own, so that one sandbox takes them all at once.
namespace capacity::e2e {
namespace {

using ::testing::AnyOf;
using ::testing::HasSubstr;
using ::testing::Not;

enum class Stage { kPending, kWaiting, kBooting, kRunning };
constexpr std::array kStageNames{"Pending", "Waiting", "Booting", "Running"};

constexpr int kGpus = 2;
// A job's last run goes on until each of its nodes has been seen in this many seconds.
constexpr int kSecondsToRun = 8;
// A node is charged from its prolog to Slurm's end, and its script sees a little less than that.
constexpr int kUnseenSeconds = 5;

// Each node notes every second for which it is the job's: "RUN NODE SECOND".
constexpr const char* kScript = R"(#!/bin/bash
if [ "$1" ]; then
  until [ -e done-$SLURM_JOB_ID ]; do
    printf '%s %s %(%s)T\n' "${SLURM_RESTART_COUNT:-0}" $SLURMD_NODENAME >>seen-$SLURM_JOB_ID
    sleep 0.4
  done
  exit
fi
printf '%(%s)T' >began-$SLURM_JOB_ID-${SLURM_RESTART_COUNT:-0}
trap 'echo signalled' USR1
for node in $(scontrol show hostnames); do srun --overlap -N1 -n1 -w $node $PWD/job.sh node & done
until [ -e finish-$SLURM_JOB_ID ]; do sleep 0.4; done
srun --overlap -N1 -n1 -w $SLURMD_NODENAME echo the last step ran
touch done-$SLURM_JOB_ID
# The sandbox's machines share one host name, so Slurm 24.11 cannot tell srun of a lost node.
[[ $SLURM_JOB_PARTITION == nokill-* ]] || wait
)";

struct Case {
  std::string verb;  // also its pool's name
  std::string options;
  std::string job;
  std::string ends = "COMPLETED";
  int last_nodes = 0;             // that its last run ends with
  int free_runs = 0;              // so many of its first runs are the site's fault
  std::optional<int> orders = 1;  // placed for it in all, where that is certain
};

class LifeCycle : public SandboxTest,
                  public ::testing::WithParamInterface<std::tuple<Stage, std::string>> {
 protected:
  static Stage stage() { return std::get<0>(GetParam()); }
  static std::string mode() { return std::get<1>(GetParam()); }
  static int nodes() { return mode() == "excl" ? 2 : 1; }
  static bool has_machines() { return stage() >= Stage::kBooting; }

  // A pool is just large enough for its job, so an urgent one has to preempt that.
  std::string config_for(const std::vector<Case>& cases) const {
    auto text = fmt::format(R"(install_id = "5a4db0c5"
[node]
ready_command = ["sh", "-c", "while [ -e {}/slow-boot ]; do sleep 0.3; done"]
[cloud.google]
kind = "gce"
project = "sandbox"
credentials = "/etc/slurm-capacity/gce-key.json"
)",
                            work());
    for (const auto& one : cases) {
      text += fmt::format(R"([pool.{0}]
cpus = 4
memory = "8G"
gpu = "l4"
gpus = {1}
max_machines = 2
rate = 1
keep_after_failure = 0
semi_static = {{ max_machines = 1, idle = "20s" }}
user_exclusive = {{ max_machines = 1, idle = "20s" }}
[[pool.{0}.source]]
name = "{0}-flex"
cloud = "google"
kind = "dws"
zones = ["us-central1-a"]
template = "slurm-l4"
price = 1
)",
                          one.verb, kGpus);
    }
    return text;
  }

  std::string submit_to(const std::string& pool, const std::string& options) const {
    return sh(
        fmt::format(
            "sbatch --parsable -p {}-{} -N{} --gres=gpu:{} -t 10 --open-mode=append {} job.sh",
            pool, mode(), nodes(), kGpus, options),
        kUser1);
  }

  void begin(Case& one) const {
    if (stage() == Stage::kWaiting) sandbox("stock " + one.verb + "-flex 0");
    if (stage() == Stage::kBooting) put("slow-boot", "");
    one.job =
        submit_to(one.verb, one.options + (stage() == Stage::kPending ? " --begin=now+1hour" : ""));
    one.last_nodes = nodes();
  }

  void wait_for_stage(const Case& one) const {
    const auto ask = "scapacity why " + one.job;
    if (stage() == Stage::kPending) wait_for_output(ask, "is pending in Slurm");
    if (stage() == Stage::kWaiting) wait_until_queued(one.job);
    if (stage() == Stage::kBooting) wait_for_output(ask, "to boot");
    if (stage() == Stage::kRunning) wait_until(one.verb + " runs", [&] { return has_run(one, 2); });
  }

  // The seconds in which each node was seen, by run.
  std::map<int, std::map<std::string, std::set<std::int64_t>>> seen(const std::string& job) const {
    std::map<int, std::map<std::string, std::set<std::int64_t>>> runs;
    for (const auto& line : lines_of(contents("seen-" + job))) {
      const auto words = split(line, ' ');
      if (words.size() != 3 || words[2].size() < 10) continue;
      runs[std::stoi(std::string(words[0]))][std::string(words[1])].insert(*parse_count(words[2]));
    }
    return runs;
  }

  bool has_run(const Case& one, int seconds) const {
    const auto runs = seen(one.job);
    const auto run = runs.find(std::stoi(job_field(one.job, "RestartCnt")));
    return run != runs.end() && std::ranges::count_if(run->second, [&](const auto& node) {
                                  return std::ssize(node.second) >= seconds;
                                }) >= one.last_nodes;
  }

  std::vector<std::string> machines_of(const Case& one) const {
    return lines_of(sh(fmt::format(
        "capacity-sandbox machines {} | awk '$2 == \"{}\" {{ print $1 }}'", dir(), one.verb)));
  }

  void expect_refused(const std::string& command) const {
    const auto done = attempt(command);
    EXPECT_THAT(done.output + done.errors, HasSubstr("pending")) << command;
  }

  void hold(Case& one) const {
    sh("scontrol hold " + one.job, kUser1);
    if (stage() != Stage::kRunning) {
      wait_for_state(one.job, "PENDING");
      wait_until("nothing is billable for a held job",
                 [&] { return billable().find("hold-flex") == std::string::npos; });
      EXPECT_THAT(why(one.job), HasSubstr("is held"));
      if (stage() != Stage::kPending) one.orders = 2;
    }
    // Its owner can release it, which shows that the hold has not become an admin's.
    wait_until("its owner has released it",
               [&] { return attempt("scontrol release " + one.job, kUser1).status == 0; });
  }

  void suspend(const Case& one) const {
    if (stage() == Stage::kPending) return expect_refused("scontrol suspend " + one.job);
    sh("scontrol suspend " + one.job);
    wait_for_output("scapacity why " + one.job, "suspended");
    const auto since = wall_clock();
    wait_until("it has been suspended for a while", [&] { return wall_clock() > since + 8s; });
    sh("scontrol resume " + one.job);
  }

  void requeue(const Case& one) const {
    if (stage() == Stage::kPending) return expect_refused("scontrol requeue " + one.job);
    sh("scontrol requeue " + one.job, kUser1);
    wait_for_output("scapacity why " + one.job, "begin time");
  }

  void preempt(const Case& one) {
    urgent_ = submit_to(one.verb, "--qos=urgent");
    wait_until("the urgent job has the nodes",
               [&] { return !job_field(urgent_, "NodeList").empty(); });
    EXPECT_EQ(job_field(one.job, "State"), "PENDING");
  }

  void signal(const Case& one) {
    if (stage() == Stage::kRunning) {
      sh("scancel --batch --signal=USR1 " + one.job, kUser1);
      return wait_until("the script has the signal",
                        [&] { return output_of(one.job).find("signalled") != std::string::npos; });
    }
    // Slurm refuses it, and scancel may ask again for minutes.
    attempt("timeout 3 scancel --batch --signal=USR1 " + one.job, kUser1);
  }

  void lose_node(Case& one) const {
    one.orders.reset();
    auto address = machines_of(one).back();
    if (stage() == Stage::kRunning) {
      address = address_of(
          sh("scontrol show hostnames " + job_field(one.job, "NodeList") + " | tail -n 1"));
      if (one.verb == "nokill") --one.last_nodes;
      if (one.verb == "lose") one.free_runs = 1;
    }
    // A loss is dated to the broker's last look at the cloud, and a reload makes it look.
    sandbox("broker reload");
    sandbox("poweroff " + address);
    sandbox("broker reload");
    if (stage() != Stage::kRunning) return;
    wait_for_output("scapacity why " + one.job, "was ended in the cloud");
    wait_until("Slurm has let the node go", [&] {
      return job_field(one.job, one.verb == "lose" ? "RestartCnt" : "NumNodes") == "1";
    });
  }

  void apply(Case& one) {
    SCOPED_TRACE(one.verb);
    if (one.verb == "hold") hold(one);
    if (one.verb == "suspend") suspend(one);
    if (one.verb == "requeue") requeue(one);
    if (one.verb == "preempt") preempt(one);
    if (one.verb == "signal") signal(one);
    if (one.verb == "lose" || one.verb == "nokill") lose_node(one);
    if (one.verb == "update") {
      sh("scontrol update job=" + one.job + " TimeLimit=5 JobName=changed", kUser1);
      EXPECT_EQ(job_field(one.job, "TimeLimit"), "5:00");
    }
    if (one.verb == "shrink") {
      sh("scontrol update job=" + one.job +
             (stage() == Stage::kPending ? " NumNodes=1-1" : " NumNodes=1"),
         kUser1);
      one.last_nodes = 1;
      if (stage() == Stage::kWaiting) one.orders = 2;
    }
    if (one.verb == "cancel") {
      sh("scancel " + one.job, kUser1);
      one.ends = "CANCELLED";
      if (stage() == Stage::kPending) one.orders = 0;
    }
    if (one.verb == "restart") {
      wait_for_output("sacct -nX -o JobID -j " + one.job, one.job);
      sh("scontrol reconfigure");
      wait_for_stage(one);
      sandbox("slurmctld stop");
      sandbox("slurmctld start");
      wait_for_stage(one);
    }
  }

  // Lets machines come, and each job run for a while and end.
  void run_to_the_end(const std::vector<Case>& cases) const {
    sh("rm -f slow-boot");
    for (const auto& one : cases) sandbox("stock " + one.verb + "-flex 8");
    // slurmd refuses a job that starts again within the second in which it was killed.
    const auto last_verb = wall_clock();
    wait_until("a new second has begun", [&] { return wall_clock() > last_verb + 1s; });
    wait_until("every job has ended", [&] {
      // Nobody wants to sit out --begin, or Slurm's delay after a requeue.
      attempt(
          "squeue -h -o '%i %r' | awk '$2 == \"BeginTime\" { print $1 }' | xargs -r -I@ scontrol "
          "update job=@ StartTime=now");
      for (const auto& one : cases) {
        // The urgent job's machines are kept only for a job that is in line when it ends.
        if (one.verb == "preempt" && job_field(one.job, "Reason") != "BeginTime") finish(urgent_);
        if (contents("seen-" + one.job).empty() || !has_run(one, kSecondsToRun)) continue;
        if (one.ends == "COMPLETED" && job_field(one.job, "State") == "RUNNING")
          expect_healthy(one);
        finish(one.job);
      }
      return sh("squeue -h").empty();
    });
  }

  void expect_healthy(const Case& one) const {
    EXPECT_THAT(sh("sinfo -h -o %T -n " + job_field(one.job, "NodeList")),
                Not(AnyOf(HasSubstr("drain"), HasSubstr("down"))))
        << one.verb;
  }

  void expect_true_account(const Case& one) const {
    SCOPED_TRACE(one.verb);
    EXPECT_EQ(job_field(one.job, "State"), one.ends) << output_of(one.job);
    if (one.ends == "COMPLETED") {
      EXPECT_THAT(output_of(one.job), HasSubstr("the last step ran"));
    }
    const auto told = why(one.job);
    EXPECT_THAT(told, AnyOf(HasSubstr("has ended (" + one.ends + ")"),
                            HasSubstr("ended (" + one.ends + ") before Slurm")));
    const auto runs = seen(one.job);
    EXPECT_EQ(told.find(" cost about ") != std::string::npos, !runs.empty()) << told;
    if (one.orders) {
      const auto orders = sh(fmt::format(
          "grep -c 'info: {}-flex .*: ordered ' {}/log/capacityd.log || true", one.verb, dir()));
      EXPECT_EQ(std::stoi(orders), *one.orders);
    }
    if (stage() == Stage::kPending && one.ends == "CANCELLED") return;

    std::int64_t seconds = 0;
    std::int64_t node_runs = 0;
    for (const auto& [run, by_node] : runs) {
      if (run < one.free_runs) continue;
      // The script has its nodes before its steps have started on them.
      const auto began = std::stoll(contents(fmt::format("began-{}-{}", one.job, run)));
      for (const auto& [node, times] : by_node)
        seconds += *times.begin() - began + std::ssize(times);
      node_runs += std::ssize(by_node);
    }
    const auto charged = std::stod(billed(one.job)) / kGpus;
    EXPECT_NEAR(charged, static_cast<double>(seconds),
                static_cast<double>(kUnseenSeconds * node_runs))
        << sh("sbill --job " + one.job);
  }

  // Only backfill starts a heterogeneous job, and this one needs every node that was in use.
  void expect_every_node_to_backfill(const std::vector<Case>& cases) const {
    std::vector<std::string> components;
    components.reserve(cases.size());
    for (const auto& one : cases) {
      components.push_back(
          fmt::format("-p {}-{} -N{} --gres=gpu:{} -t 10", one.verb, mode(), nodes(), kGpus));
    }
    const auto job = submit(join(components, " : "));
    wait_until("the heterogeneous job has run", [&] {
      return sh("squeue -h -t all -o %T -j " + job + " | sort -u") == "COMPLETED";
    });
  }

  void expect_backfill_past_a_wide_job() const {
    const auto first = submit("-p cancel-excl -t 60", kUntilFinished);
    wait_for_state(first, "RUNNING");
    const auto wide = submit("-p cancel-excl -N2 -t 60");
    wait_for_state(submit("-p cancel-excl -t 5"), "COMPLETED");
    EXPECT_EQ(job_field(wide, "State"), "PENDING");
    sh("scancel " + wide + " " + first);
  }

  std::string urgent_;
};

TEST_P(LifeCycle, EveryVerbAndEventEndsInATrueStateAndBill) {
  SKIP_UNLESS_ROOT();
  // Those that take a while come first, so that no grace period runs out behind them.
  std::vector<Case> cases{{"hold"}, {"suspend"}, {"signal"}, {"update"}, {"cancel"}};
  if (has_machines()) cases.push_back({"lose"});
  if (has_machines() && nodes() > 1) cases.push_back({"nokill", "--no-kill"});
  if (nodes() > 1) cases.push_back({"shrink"});
  cases.insert(cases.end(), {{"preempt"}, {"requeue"}});
  std::vector<Case> restart{{"restart"}};
  auto all = cases;
  all.push_back(restart.front());
  up({.config = config_for(all),
      .slurm_lines = "PreemptType=preempt/qos\nPreemptMode=REQUEUE\nPriorityType=priority/"
                     "multifactor\nPriorityWeightQOS=1000\n"});
  sh("sacctmgr -i add qos urgent Priority=100 Preempt=normal");
  put("job.sh", kScript);

  // The restart comes first, since it would mend what the verbs may do to Slurm's lists of nodes.
  for (auto* round : {&restart, &cases}) {
    for (auto& one : *round) begin(one);
    for (const auto& one : *round) wait_for_stage(one);
    for (auto& one : *round) apply(one);
    run_to_the_end(*round);
  }
  EXPECT_EQ(job_field(urgent_, "State"), "COMPLETED");
  expect_true_account(restart.front());
  for (const auto& one : cases) expect_true_account(one);

  expect_every_node_to_backfill(all);
  expect_backfill_past_a_wide_job();
  wait_until_nothing_left();
}

INSTANTIATE_TEST_SUITE_P(, LifeCycle,
                         ::testing::Combine(::testing::Values(Stage::kPending, Stage::kWaiting,
                                                              Stage::kBooting, Stage::kRunning),
                                            ::testing::Values("excl", "semi", "user")),
                         [](const auto& row) {
                           return fmt::format(
                               "{}_{}",
                               kStageNames.at(static_cast<std::size_t>(std::get<0>(row.param))),
                               std::get<1>(row.param));
                         });

}  // namespace
}  // namespace capacity::e2e
