#include "scapacity/probe.h"

#include <cctype>

#include "capacity/shape.h"
#include "capacity/text.h"

namespace capacity {
namespace {

using Level = Finding::Level;
using Facts = std::map<std::string, std::string>;

constexpr std::string_view kProbe = R"sh(node=$(scontrol show hostnames | head -n 1)
address=$(getent ahosts "$node" | sed 's/ .*//;q')
scapacity --help | grep -q '^ *hosts ' && names=yes
for user in {}; do
  [ "$(id -u -- "${{user%:*}}" 2>/dev/null)" = "${{user#*:}}" ] || strangers=$strangers${{strangers:+,}}${{user%:*}}
done
cpus=$(lscpu -p=CORE,SOCKET | grep -v '^#')
count() {{ grep -c . || true; }}
step=$(timeout 120 srun --ntasks=1 sh -c 'echo "step=ran gpus=$SLURM_STEP_GPUS"
  ! command -v nvidia-smi >/dev/null || echo "seen=$(nvidia-smi -L | grep -c ^GPU)"' 2>&1 | tr '\n' ' ' | cut -c 1-300)
scontrol update job="$SLURM_JOB_ID" comment="node=$node address=$address names=$names strangers=$strangers \
cpus=$(echo "$cpus" | count) cores=$(echo "$cpus" | sort -u | count) sockets=$(echo "$cpus" | cut -d , -f 2 | sort -u | count) | $step"
)sh";

bool is_plain_name(const std::string& name) {
  return std::ranges::all_of(name, [](unsigned char c) {
    return std::isalnum(c) != 0 || contains(std::string_view("._@-"), c);
  });
}

std::int64_t number(Facts& facts, const std::string& key) {
  return parse_count(facts[key]).value_or(0);
}

Finding judge_names(Facts& facts, const ProbeTarget& target) {
  if (facts["address"] == target.address)
    return {Level::kOk,
            fmt::format("in the job, {} resolves to {}", facts["node"], target.address)};
  const auto what =
      fmt::format("in the job, {} {}, so jobs on several nodes cannot meet by name", facts["node"],
                  facts["address"].empty()
                      ? "does not resolve"
                      : fmt::format("resolves to {} and not {}", facts["address"], target.address));
  if (facts["names"].empty())
    return {Level::kWarning, what, "make the image again, with this release's packages"};
  return {
      target.writes_etc_hosts ? Level::kError : Level::kWarning, what,
      "the node service must be able to write /etc/hosts, and nsswitch.conf must list files first"};
}

Finding judge_users(Facts& facts, const ProbeTarget& target) {
  if (facts["strangers"].empty()) {
    return {Level::kOk, fmt::format("the machine knows the {} that it was asked for",
                                    counted(static_cast<std::int64_t>(target.users), "user"))};
  }
  return {Level::kError,
          "the machine lacks these users, or has other uids for them: " + facts["strangers"],
          "give the image the cluster's users, as from its directory"};
}

Finding judge_gpus(Facts& facts, const ProbeTarget& target) {
  const auto gpus = target.pool->gpus;
  if (const auto given = std::ssize(split(facts["gpus"], ',')); given != gpus) {
    return {Level::kError,
            fmt::format("Slurm gave the step {} of its {}", given, counted(gpus, "GPU")),
            "run `scapacity setup`, and restart slurmctld"};
  }
  if (target.real_hardware && !facts["seen"].empty() && number(facts, "seen") != gpus) {
    return {Level::kError,
            fmt::format("nvidia-smi in the step sees {} of its {}", facts["seen"],
                        counted(gpus, "GPU")),
            "check the driver in the image, and File in gres.conf"};
  }
  return {Level::kOk, fmt::format("the step has its {}", counted(gpus, "GPU"))};
}

Finding judge_shape(Facts& facts, const Pool& pool) {
  const auto cpus = number(facts, "cpus");
  const auto sockets = number(facts, "sockets");
  const auto threads = cpus / std::max<std::int64_t>(number(facts, "cores"), 1);
  const auto shape = fmt::format("the machine has {}, in {} with {} a core", counted(cpus, "CPU"),
                                 counted(sockets, "socket"), counted(threads, "thread"));
  if (cpus == pool.cpus && sockets == sockets_of(pool) && threads == threads_of(pool))
    return {Level::kOk, shape + ", as its pool says"};
  return {Level::kWarning, shape + ", so Slurm binds jobs to the wrong CPUs",
          fmt::format("set cpus = {}, sockets = {} and threads_per_core = {} in [pool.{}], and run "
                      "`scapacity setup`",
                      cpus, sockets, threads, pool.name)};
}

}  // namespace

std::string probe_script(const std::map<std::string, Uid>& users) {
  std::vector<std::string> pairs;
  for (const auto& [name, uid] : users) {
    if (is_plain_name(name)) pairs.push_back(fmt::format("{}:{}", name, uid.value));
  }
  return fmt::format(kProbe, join(pairs, " "));
}

std::vector<Finding> judge_probe(std::string_view comment, const ProbeTarget& target) {
  Facts facts;
  for (const auto word : split(trim(comment), ' ')) {
    const auto equals = word.find('=');
    if (equals != std::string_view::npos)
      facts.emplace(word.substr(0, equals), word.substr(equals + 1));
  }
  if (!facts.contains("node")) {
    return {{Level::kError, "the job left no report",
             "the image needs scontrol and srun on the PATH of jobs"}};
  }
  std::vector<Finding> found{judge_names(facts, target), judge_users(facts, target)};
  if (facts["step"] == "ran") {
    found.push_back({Level::kOk, "srun ran a step"});
    if (target.pool->gpus > 0) found.push_back(judge_gpus(facts, target));
  } else {
    found.push_back(
        {Level::kError,
         fmt::format("srun could not run a step: {}", trim(comment.substr(comment.find('|') + 1))),
         "check TaskProlog and the cgroup settings in the image, and that machines can reach their "
         "own ports"});
  }
  if (target.real_hardware && number(facts, "cpus") > 0)
    found.push_back(judge_shape(facts, *target.pool));
  return found;
}

}  // namespace capacity
