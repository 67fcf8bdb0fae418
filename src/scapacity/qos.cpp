#include "scapacity/qos.h"

#include "capacity/text.h"
#include "scapacity/scontrol.h"

namespace capacity::cli {

Result<QosLimits> read_qos_limits(const Config& config) {
  return run_slurm(config, "sacctmgr",
                   {"--noheader", "--parsable2", "list", "qos", "format=name,maxtresperuser"})
      .map([](const std::string& text) {
        QosLimits limits;
        for (const auto line : split(text, '\n')) {
          if (const auto fields = split(line, '|'); fields.size() == 2)
            limits.emplace(fields[0], fields[1]);
        }
        return limits;
      });
}

// The limit is one machine, which the admin is to change as they see fit.
std::string command_for_cap(const Pool& pool, bool exists) {
  return fmt::format("sacctmgr {} qos {} {}MaxTRESPerUser={}", exists ? "modify" : "add", pool.qos,
                     exists ? "set " : "",
                     pool.gpus > 0 ? fmt::format("gres/gpu={}", pool.gpus) : "node=1");
}

Result<> require_qos(const Config& config) {
  if (std::ranges::all_of(config.pools, &std::string::empty, &Pool::qos)) return {};
  const auto known = read_qos_limits(config);
  if (!known) {
    return fail("slurmctld would not start unless each pool's qos exists, which is not known: {}",
                known.error());
  }
  for (const auto& pool : config.pools) {
    if (pool.qos.empty() || known->contains(pool.qos)) continue;
    return fail(
        "Slurm has no QOS {}, which pool {} names, so slurmctld would not start. First run `{}`",
        pool.qos, pool.name, command_for_cap(pool, false));
  }
  return {};
}

}  // namespace capacity::cli
