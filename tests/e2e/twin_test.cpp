// The same generated job goes to our pools and to a twin: static nodes of the same shapes, in a
// Slurm that has none of our plugins. They must agree, but for the manual's table of differences.
#include <iostream>
#include <map>

#include "capacity/pool.h"
#include "capacity/price.h"
#include "capacity/shape.h"
#include "capacity/tag.h"
#include "capacity/text.h"
#include "providers/kinds.h"
#include "tests/e2e/harness/sandbox.h"
#include "tests/e2e/twin_jobs.h"

namespace capacity::e2e {
namespace {

// Prints what the client said, then "GOT|partition|limit|TRES|tag" if the job was allocated, and
// leaves the cluster empty. salloc is answered at once, while sbatch waits for the scheduler.
constexpr const char* kAllocate = R"sh(#!/bin/bash
client=$1; shift
if [ "$client" = salloc ]; then
  exec 3< <(exec salloc --no-shell --immediate "$@" 2>&1)
  while [ -z "$job" ] && read -r line <&3; do
    echo "$line"
    [[ $line != *Granted* ]] || job=${line##* }
  done
else
  exec 3>&1
  sbatch --test-only "$@" --wrap true 2>/dev/null && will_start=true || will_start=false
  job=$(sbatch --parsable -o /dev/null "$@" --wrap 'exec sleep 600' 2>&3)
  if [ -n "$job" ]; then
    # --test-only can be wrong, so the scheduler must have looked at the job too.
    while state=$(squeue -h -j "$job" -o '%T %r'); [[ $state == PENDING* ]] && ((SECONDS < 60)); do
      $will_start || [ "$state" = "PENDING None" ] || break
      sleep 0.1
    done
  fi
fi
# A controller that has died refuses every job, which must not pass for agreement.
[ -n "$job" ] || exec scontrol ping >&2
squeue -h -j "$job" -t R,CF -O 'Partition:|,TimeLimit:|,tres-alloc:|,admin_comment:' | sed 's/^/GOT|/'
scancel "$job"
[ "$client" = sbatch ] || kill -9 $! 2>/dev/null
until [ -z "$(squeue -h -o %i)" ]; do sleep 0.02; done
)sh";

// Runs a step, and submits the job that its arguments describe, if any, to run a step as well.
constexpr const char* kRunStep = R"sh(#!/bin/bash
name=$1; shift
# In plain Slurm these would kill the steps of most inner jobs, and leave little to compare.
[[ $name != twin-* ]] || plain=(env --unset=SLURM_MEM_PER_{CPU,GPU,NODE})
[ $# = 0 ] || "${plain[@]}" sbatch -Q -o "$name-inner.log" "$@" step.sh "$name-inner"
tasks=$(srun printenv SLURM_PROCID | wc -l; exit "${PIPESTATUS[0]}") && echo "nodes=$SLURM_JOB_NUM_NODES tasks=$tasks" >"$name.ran"
)sh";

std::int64_t setting(const char* name, std::int64_t usual) {
  const char* text = std::getenv(name);
  return text == nullptr ? usual : parse_count(text).value();
}

struct Outcome {
  std::string said;
  std::string partition;  // empty if the job was refused, or would never start
  std::string limit;
  Allocation got{.machines = 0};
  std::optional<Tag> tag;
};

Outcome read_outcome(const std::string& said) {
  Outcome outcome{.said = said};
  const auto at = said.find("GOT|");
  if (at == std::string::npos) return outcome;
  const auto fields = split(std::string_view(said).substr(at), '|');
  const std::string tres(fields.at(3));
  outcome.partition = fields.at(1);
  outcome.limit = fields.at(2);
  outcome.got = {static_cast<int>(number_after(tres, "node=")), number_after(tres, "gres/gpu="),
                 number_after(tres, "cpu="), number_after(tres, "mem=")};
  outcome.tag = find_tag(fields.at(4));
  return outcome;
}

bool names_cpus(const TwinJob& job) { return job.has("--cpus-per-"); }
bool names_memory(const TwinJob& job) { return job.has("--mem"); }

// For these Slurm's choice depends on what is free, so the quote may count more than the job gets.
bool is_open_ended(const TwinJob& job) {
  const auto nodes = job.options.find("--nodes=");
  return (nodes != std::string::npos && job.options[nodes + 9] == '-') || job.has("--spread-job") ||
         job.has("socket") ||
         (job.has("--ntasks=") && job.count("--ntasks-per-node") > job.count("--ntasks"));
}

// The GPUs that the options ask for on this many machines.
std::int64_t gpus_asked(const TwinJob& job, std::int64_t machines) {
  const auto per_node =
      std::max({job.count("--gres"), job.count("--gpus-per-node"),
                job.count("--gpus-per-socket") * job.count("--sockets-per-node")});
  return std::max({job.count("--gpus"), job.count("--gpus-per-task") * job.count("--ntasks"),
                   per_node * machines});
}

std::int64_t or_one(std::int64_t count) { return std::max<std::int64_t>(count, 1); }

// Whether an allocation has at least this many GPUs, and the CPUs and room that go with them.
bool holds(const TwinJob& job, const Allocation& got, std::int64_t gpus) {
  const auto counted = job.count("--ntasks");
  const auto tasks = or_one(std::max(counted, gpus * job.count("--ntasks-per-gpu")));
  const auto cpus =
      std::max({gpus * job.count("--cpus-per-gpu"), got.machines * job.count("--mincpus"),
                (job.has("--overcommit") ? 1 : tasks) * or_one(job.count("--cpus-per-task"))});
  const auto each = job.count("--ntasks-per-node");
  return got.gpus >= gpus && got.cpus >= cpus && (each == 0 || counted <= each * got.machines) &&
         (counted == 0 || counted >= got.machines);
}

// A difference in the manual: for some mixes of options Slurm allocates what was not asked for.
bool is_as_asked(const TwinJob& job, const Pool& pool, const Allocation& got) {
  if (got.machines == 0) return true;
  const auto asked = gpus_asked(job, got.machines);
  if (!holds(job, got, asked) || got.memory_mb > got.machines * usable_memory_mb(pool))
    return false;
  if (asked == 0 || (job.options + ' ').find("--exclusive ") != std::string::npos) return true;
  const auto fullest =
      (job.count("--ntasks") + got.machines - 1) / got.machines * job.count("--gpus-per-task");
  return (job.has("--gpus-per-socket") || got.gpus == asked) && got.gpus >= got.machines &&
         fullest <= pool.gpus && fullest * job.count("--mem-per-gpu") <= usable_memory_mb(pool);
}

// Whether an allocation has at least the GPUs, CPUs and memory that the options add up to.
bool holds_request(const TwinJob& job, const Allocation& got) {
  // Slurm gives a job with few CPUs the GPUs of one socket, however many it names.
  const auto gpus = job.has("--gpus-per-socket") ? job.count("--gpus-per-socket") * got.machines
                                                 : gpus_asked(job, got.machines);
  const auto cpus =
      job.has("--overcommit") ? 1 : job.count("--ntasks") * or_one(job.count("--cpus-per-task"));
  return holds(job, got, gpus) && got.memory_mb >= std::max({job.count("--mem") * got.machines,
                                                             cpus * job.count("--mem-per-cpu"),
                                                             gpus * job.count("--mem-per-gpu")});
}

// Each of these gives the first thing that is wrong, or nothing.
std::string check_quote(const TwinJob& job, const Pool& pool, const Outcome& ours) {
  const auto line = ours.said.substr(ours.said.find("capacity: "));
  const auto& quote = ours.tag->quote.value();
  const auto per_hour = charge_for(quote.rate, share_of(pool, ours.tag->mode, ours.got), 1h);
  if (ours.got.machines > number_after(line, "capacity: ")) return "more machines than quoted";
  if (pool.gpus > 0 && ours.got.gpus > number_after(line, "(")) return "more GPUs than quoted";
  if (per_hour > quote.per_hour) return "dearer than quoted";
  if (per_hour < quote.per_hour && !is_open_ended(job) && is_as_asked(job, pool, ours.got)) {
    return "the quote is loose";
  }
  return "";
}

// A difference in the manual: an exclusive job gets all of each machine.
std::string compare_exclusive(const TwinJob& job, const Pool& pool, const Allocation& ours,
                              const Allocation& twin) {
  const std::int64_t machines = ours.machines;
  if (ours.gpus != machines * pool.gpus || ours.cpus != machines * pool.cpus) return "not whole";
  const auto all = machines * usable_memory_mb(pool);
  const bool enough = job.has("--mem=")   ? ours.memory_mb == twin.memory_mb
                      : names_memory(job) ? ours.memory_mb >= twin.memory_mb
                                          : ours.memory_mb == all;
  return enough ? "" : "other memory";
}

// A difference in the manual: CPUs and memory that a shared job does not name are in proportion.
std::string compare_shared(const TwinJob& job, const Pool& pool, const Allocation& ours,
                           const Allocation& twin) {
  if (ours.gpus != twin.gpus) return "other GPUs";
  const bool usual = !names_cpus(job) && ours.cpus == ours.gpus * usual_cpus_per_gpu(pool);
  if (usual ? ours.cpus < twin.cpus : ours.cpus != twin.cpus) return "other CPUs";
  // Slurm gives no memory for a thread that the job leaves idle, so the twin shows what share
  // counts.
  constexpr std::int64_t kTwinsMbPerCpu = 256;
  const auto in_proportion =
      ours.cpus * usual_mb_per_cpu(pool) * twin.memory_mb / (twin.cpus * kTwinsMbPerCpu);
  const auto memory = !names_memory(job)         ? in_proportion
                      : job.has("--mem-per-cpu") ? twin.memory_mb / twin.cpus * ours.cpus
                                                 : twin.memory_mb;
  return ours.memory_mb == memory ? "" : "other memory";
}

// Some mixes of options crash the controller of Slurm 24.11, with nothing of ours in it.
struct TwinDied : std::exception {};

class Twin : public SandboxTest {
 protected:
  void up_both(const UpOptions& ours) {
    up(ours);
    sh(fmt::format("capacity-sandbox up twin --twin --config given.toml --owner {}", getpid()));
    put("allocate", kAllocate);
    put("step.sh", kRunStep);
    const auto book = fmt::format(
        "scontrol create reservation=booked users=$USER start=now duration=2-0 nodes={}",
        kBookedNodes);
    sh(book);
    sh(kOnTwin + book);
  }

  void TearDown() override {
    attempt("capacity-sandbox down twin");
    SandboxTest::TearDown();
  }

  Outcome on_ours(const std::string& client, const TwinJob& job) const {
    return read_outcome(sh(fmt::format("./allocate {} {} {}", client, job.route, job.options)));
  }
  Outcome on_twin(const std::string& client, const TwinJob& job,
                  const std::string& partition) const {
    const auto done =
        attempt(fmt::format("{}./allocate {} -p {} {}", kOnTwin, client, partition, job.options));
    if (done.status != 0) throw TwinDied();
    return read_outcome(done.output);
  }

  // What is wrong with the way that our cluster treats the job; empty if nothing is.
  std::string disagreement(const std::string& client, const TwinJob& job) {
    const auto ours = on_ours(client, job);
    const auto report = [&](const std::string& problem, const Outcome& twin) {
      return problem.empty()
                 ? ""
                 : fmt::format("{}\n[ours] {}\n[twin] {}", problem, ours.said, twin.said);
    };
    if (ours.partition.empty()) {
      ++seen_["refused"];
      for (const auto& partition : job.partitions) {
        const auto twin = on_twin(client, job, partition);
        if (twin.partition.empty()) continue;
        const auto* pool = find_pool(config_, partition);
        if (pool != nullptr && !is_as_asked(job, *pool, twin.got)) return differs("not as asked");
        // A difference in the manual: what must be amended for whole machines cannot be in a list.
        if (ours.said.find("name it alone") != std::string::npos)
          return differs("dropped from a list");
        // A difference in the manual: Slurm 24.11 cannot overcommit some whole machines.
        if (job.has("--overcommit") && ours.said.find("), exclusive, ") != std::string::npos &&
            on_twin(client, {.options = job.options + " --exclusive"}, partition)
                .partition.empty()) {
          return differs("as with --exclusive");
        }
        return report("only the twin runs it", twin);
      }
      return "";
    }
    const auto partition = find_partition(config_, ours.partition);
    ++seen_[partition ? std::string(mode_name(partition->mode)) : "site"];
    if (!partition) {
      const auto twin = on_twin(client, job, ours.partition);
      return report(ours.got == twin.got ? "" : "the site's nodes differ", twin);
    }
    const auto& pool = *partition->pool;
    const bool whole = partition->mode == Mode::kExclusive;
    auto twin = on_twin(client, job, pool.name);
    if (const auto problem = check_quote(job, pool, ours); !problem.empty())
      return report(problem, twin);
    if (!is_as_asked(job, pool, twin.got)) {
      const auto asked = gpus_asked(job, ours.got.machines);
      const bool right =
          whole || job.has("socket") ? ours.got.gpus >= asked : ours.got.gpus == asked;
      return right || ours.got.gpus == twin.got.gpus ? differs("not as asked")
                                                     : report("not what was asked for", twin);
    }
    // A difference in the manual: an exclusive job is laid out as with --exclusive.
    if (whole && ours.got.machines != twin.got.machines) {
      const auto again = on_twin(client, {.options = job.options + " --exclusive"}, pool.name);
      if (again.got.machines == ours.got.machines) return differs("as with --exclusive");
    }
    // A difference in the manual: Slurm refuses some mixes that fit, or spreads them too far.
    const bool is_tighter = twin.partition.empty() || ours.got.machines < twin.got.machines;
    if (is_tighter && holds_request(job, ours.got)) return differs(kTighter);
    if (twin.partition.empty()) return report("only ours runs it", twin);
    if (ours.got.machines != twin.got.machines) return report("other machines", twin);
    if (job.has("--time=") && !job.has("--time-min") && ours.limit != twin.limit) {
      return report("another time limit", twin);
    }
    return report((whole ? compare_exclusive : compare_shared)(job, pool, ours.got, twin.got),
                  twin);
  }

  std::string disagreement_if_twin_lives(const std::string& client, const TwinJob& job) {
    try {
      return disagreement(client, job);
    } catch (const TwinDied&) {
      ++seen_[kCrashed];
      sh("capacity-sandbox slurmctld twin kill; capacity-sandbox slurmctld twin start");
      // It comes back with the jobs of its last checkpoint.
      wait_until("the twin is idle", [&] {
        return sh(fmt::format("{}scancel --me; squeue -h; sinfo -h -o %T | grep -Ev "
                              "'^(idle|reserved)$' || true",
                              kOnTwin))
            .empty();
      });
      return "";
    }
  }

  // With no broker and no gate, Slurm allocates cloud nodes and takes them back at once.
  void compare_allocations(const std::string& config, std::int64_t cases) {
    config_ = parse_config(config, "twin.toml", cloud_kinds()).value();
    up_both({.config = config, .slurm_lines = "PrologSlurmctld=/bin/true", .flags = "--no-broker"});
    // As the broker would. The kernel refuses this address at once, while slurmctld spends 10 s on
    // each message to a name that does not resolve.
    sh("sinfo -h -N -o %N | grep -v ^site | xargs -I @ scontrol update node=@ "
       "NodeAddr=255.255.255.255");
    for (std::int64_t number = 0; number < cases; ++number) {
      const auto job = generate_job(random_);
      const std::string client = number % 10 == 0 ? "sbatch" : "salloc";
      const auto problem = disagreement_if_twin_lives(client, job);
      EXPECT_TRUE(problem.empty()) << client << ' ' << job.route << job.options << ": " << problem;
    }
    for (const auto& [outcome, count] : seen_) std::cout << outcome << ": " << count << '\n';
    EXPECT_GT(seen_["exclusive"], cases / 5);
    EXPECT_GT(seen_["semi-static"], cases / 10);
    EXPECT_GT(seen_["refused"], cases / 20);
    // That difference must stay a rarity, or it would hide a placement that accepts too much.
    EXPECT_LE(seen_[std::string("as the manual says, ") + kTighter], cases / 25);
    EXPECT_LE(seen_[kCrashed], cases / 25);
  }

  // A job that the twin runs, and that is small enough to start many of. Its one partition is that
  // of the pool that we choose, followed by any option that only the twin needs.
  TwinJob runnable_job() {
    for (;;) {
      auto job = generate_job(random_);
      if (job.count("--ntasks") > 16 || job.has("--ntasks-per-gpu=16")) continue;
      if (job.has("--spread-job") && job.has("--gpus")) continue;  // it could crash the twin
      const auto [status, said, errors] =
          attempt(fmt::format("sbatch --test-only {} {} --wrap true 2>&1", job.route, job.options));
      const auto pool = said.find(" x ");
      if (status != 0 || pool == std::string::npos || number_after(said, "capacity: ") > 2)
        continue;
      job.partitions = {said.substr(pool + 3, said.find(" (") - pool - 3)};
      const auto twin_runs = [&](const std::string& more) {
        return attempt(fmt::format("{}srun --immediate=10 -p {} {}{} true", kOnTwin,
                                   job.partitions[0], job.options, more))
                   .status == 0;
      };
      if (!twin_runs("")) continue;
      // A difference in the manual: a step with no task count may fill a whole machine.
      const bool fills = said.find("), exclusive, ") != std::string::npos && !job.has("--ntasks=");
      if (fills && twin_runs(" --exclusive")) job.partitions[0] += " --exclusive";
      return job;
    }
  }

  void run_batch(std::int64_t first) {
    std::map<std::string, TwinJob> jobs;
    for (auto number = first; number < first + kBatch; number += 2) {
      jobs[std::to_string(number)] = runnable_job();
      jobs[std::to_string(number) + "-inner"] = runnable_job();
    }
    for (auto number = first; number < first + kBatch; number += 2) {
      const auto name = std::to_string(number);
      const auto& outer = jobs[name];
      const auto& inner = jobs[name + "-inner"];
      constexpr const char* kChain = "sbatch -o {0}.log {1} {2} step.sh {0} {3} {4}";
      sh(fmt::format(kChain, name, outer.route, outer.options, inner.route, inner.options));
      sh(kOnTwin + fmt::format(kChain, "twin-" + name, "-p " + outer.partitions[0], outer.options,
                               "-p " + inner.partitions[0], inner.options));
      start("srun-" + name, fmt::format("srun {} {} true", inner.route, inner.options));
    }
    for (auto number = first; number < first + kBatch; number += 2) {
      const auto name = std::to_string(number);
      EXPECT_EQ(wait_for_status("srun-" + name), 0)
          << "srun " << jobs[name + "-inner"].options << '\n'
          << contents("srun-" + name + ".out");
    }
    wait_until(
        "every job has ended",
        [&] { return sh(fmt::format("squeue -h; {}squeue -h", kOnTwin)).empty(); }, 2 * kPatience);
    for (const auto& [name, job] : jobs) {
      SCOPED_TRACE(name + ": sbatch " + job.route + job.options + '\n' + contents(name + ".log"));
      const auto ours = contents(name + ".ran");
      const auto twin = contents("twin-" + name + ".ran");
      // On static nodes too, a step can die of the variables that its job has or inherited.
      if (twin.empty()) {
        std::cout << "on the twin: " << contents("twin-" + name + ".log");
        continue;
      }
      ++seen_["ran"];
      EXPECT_NE(ours, "");
      // A range of nodes gets those that are free.
      if (number_after(ours, "nodes=") == number_after(twin, "nodes=")) {
        EXPECT_EQ(ours, twin);
      }
    }
  }

  std::string differs(const std::string& how) {
    ++seen_["as the manual says, " + how];
    return "";
  }

  static constexpr const char* kTighter = "fits where Slurm finds no fit";
  static constexpr const char* kCrashed = "not compared, since the twin crashed";
  static constexpr int kBatch = 12;
  static constexpr const char* kOnTwin = ". twin/env; ";
  Config config_ = parse_config(twin_config(), "twin.toml", cloud_kinds()).value();
  std::mt19937 random_{static_cast<unsigned>(setting("CAPACITY_TWIN_SEED", 1))};
  std::map<std::string, int> seen_;
};

TEST_F(Twin, AcceptanceAndAllocationAgreeAndKeepWithinTheQuote) {
  compare_allocations(twin_config(), setting("CAPACITY_TWIN_CASES", 240));
}

TEST_F(Twin, TheyDoSoAlsoWithTwoThreadsACore) {
  compare_allocations(twin_config(2), setting("CAPACITY_TWIN_CASES", 240));
}

// Each job submits the next one, which inherits its environment, as in a chain of restarts.
TEST_F(Twin, StepsRunAsOnStaticNodesAlsoInAJobThatAJobSubmitted) {
  up_both({.config = twin_config()});
  const auto count = setting("CAPACITY_TWIN_RUNS", 12);
  for (std::int64_t done = 0; done < count; done += kBatch) run_batch(done);
  std::cout << "ran: " << seen_["ran"] << '\n';
  EXPECT_GT(seen_["ran"], count / 2);
}

}  // namespace
}  // namespace capacity::e2e
