#include "spank/meter.h"

#include <cstdlib>
#include <span>

#include "capacity/config.h"
#include "capacity/text.h"
#include "node/spool.h"
#include "system/clock.h"

namespace capacity {
namespace {

// Slurm gives a prolog most of its facts only this way.
std::string_view prolog_variable(const char* name) {
  const char* value = std::getenv(name);
  return value != nullptr ? value : "";
}

std::string spool_argument(std::span<char*> arguments) {
  constexpr std::string_view kPrefix = "spool=";
  for (const std::string_view argument : arguments) {
    if (argument.starts_with(kPrefix)) return std::string(argument.substr(kPrefix.size()));
  }
  return NodeConfig{}.spool;
}

Result<> append_meter_record(MeterRecord::Kind kind, spank_t spank, std::span<char*> arguments) {
  MeterRecord record{
      .kind = kind,
      .node = std::string(prolog_variable("SLURMD_NODENAME")),
      .restarts =
          static_cast<int>(parse_count(prolog_variable("SLURM_JOB_RESTART_COUNT")).value_or(0)),
      .time = wall_clock(),
      .gpus = parse_gpu_list(prolog_variable("SLURM_JOB_GPUS")).value_or(std::vector<int>{})};
  if (spank_get_item(spank, S_JOB_ID, &record.job.value) != ESPANK_SUCCESS) {
    return fail("Slurm gave no job id");
  }
  const std::filesystem::path spool = spool_argument(arguments);
  // The node service makes it. On a node without one, nothing would ever take the records away.
  if (!std::filesystem::exists(spool)) return {};
  return append_record(spool, record);
}

void meter(MeterRecord::Kind kind, spank_t spank, int argc, char** argv) noexcept {
  try {
    const auto appended = append_meter_record(kind, spank, {argv, static_cast<std::size_t>(argc)});
    if (!appended) slurm_error("capacity: meter: %s", appended.error().c_str());
  } catch (const std::exception& e) {
    slurm_error("capacity: meter: %s", e.what());
  }
}

}  // namespace

void meter_prolog(spank_t spank, int argc, char** argv) noexcept {
  meter(MeterRecord::Kind::kProlog, spank, argc, argv);
}

void meter_epilog(spank_t spank, int argc, char** argv) noexcept {
  meter(MeterRecord::Kind::kEpilog, spank, argc, argv);
}

}  // namespace capacity
