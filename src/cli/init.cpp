#include <unistd.h>
#include <array>
#include <random>

#include "capacity/text.h"
#include "cli/command.h"
#include "common/clock.h"
#include "common/files.h"
#include "core/config/values.h"
#include "core/operations/starter.h"
#include "providers/clouds.h"
#include "providers/kinds.h"

namespace capacity::cli {
namespace {

struct InitOptions {
  std::string cloud;
  Starter starter;
  MachineShape given;  // where it says nothing, the cloud is asked
  std::string output;
};

std::string this_hosts_name() {
  std::array<char, 256> name{};
  gethostname(name.data(), name.size() - 1);
  return name.data();
}

Result<Config> checked(const Result<std::string>& text) {
  return text.and_then(
      [](const std::string& toml) { return parse_config(toml, "the new config", cloud_kinds()); });
}

Result<MachineShape> shape_from_cloud(const CloudKind& kind, Starter starter) {
  // Every key is checked, with a made-up shape, before anything is sent.
  starter.shape = {.cpus = 1, .memory_mb = 1024};
  const auto config = checked(starter_config(kind, starter));
  if (!config) return tl::unexpected(config.error());
  const auto& source = config->pools.front().sources.front();
  const auto zone = starter.zones.empty() ? "" : starter.zones.front();
  auto shape =
      make_cloud({config->install_id, config->clouds.at(kind.name), wall_clock, config->pools})
          ->shape(starter.machine_type, source.settings.get("location", zone));
  if (shape) return shape;
  const auto cause = one_line(shape.error(), 1000);
  return fail(
      "cannot learn the shape of {}: {}. Mend that, or give --cpus and --memory, and --gpus and "
      "--gpu if it has any",
      one_line(starter.machine_type, 64),
      cause.ends_with('.') ? cause.substr(0, cause.size() - 1) : cause);
}

Result<MachineShape> settle_shape(const CloudKind& kind, const Starter& starter,
                                  const MachineShape& given) {
  auto shape = given.cpus > 0 ? given : shape_from_cloud(kind, starter);
  if (!shape) return shape;
  if (given.gpus > 0) shape->gpus = given.gpus;
  if (!given.gpu.empty()) shape->gpu = given.gpu;
  if (shape->gpus > 0 && gres_type(shape->gpu).empty()) {
    return fail("the type of its {} is not known; name it, as in --gpu a100",
                counted(shape->gpus, "GPU"));
  }
  return shape;
}

Result<> write_starter(const InitOptions& options) {
  const auto path = options.output.empty() ? config_path().string() : options.output;
  if (path != "-" && access(path.c_str(), F_OK) == 0) {
    return fail("{} exists already; name another file with --output, or - to print it", path);
  }
  const auto& kind = *std::ranges::find(cloud_kinds(), options.cloud, &CloudKind::name);
  auto starter = options.starter;
  starter.install_id = fmt::format("{:08x}", std::random_device()());
  if (starter.broker_host.empty()) starter.broker_host = this_hosts_name();
  const auto shape = settle_shape(kind, starter, options.given);
  if (!shape) return tl::unexpected(shape.error());
  starter.shape = *shape;
  const auto text = starter_config(kind, starter);
  if (const auto config = checked(text); !config) return tl::unexpected(config.error());
  if (path == "-") {
    fmt::print("{}", *text);
    return {};
  }
  if (auto written = write_file(path, *text); !written) return written;
  fmt::print(
      "Wrote {}, for machines with {}, {} MB and {}. Read it, and then run:\n"
      "  scapacity policy {}\n  scapacity slurm-conf --diff\n",
      path, counted(shape->cpus, "CPU"), shape->memory_mb, counted(shape->gpus, "GPU"), kind.name);
  return {};
}

// An option whose text `parse` turns into a Result.
template <class Field, class Parse>
CLI::Option* add_parsed(CLI::App& command, const std::string& name, Field& field, Parse parse,
                        const std::string& description) {
  return command.add_option_function<std::string>(
      name,
      [&field, name, parse](const std::string& text) {
        const auto value = parse(text);
        if (!value) throw CLI::ValidationError(name, value.error());
        field = *value;
      },
      description);
}

}  // namespace

void add_init(CLI::App& app) {
  const auto options = std::make_shared<InitOptions>();
  auto& command = add_plain_command(
      app, "init", "Write a starter config, with a machine type's shape as its cloud gives it",
      "scapacity init gce a2-highgpu-8g --zone us-central1-a --price 16 project=my-project \\\n"
      "    credentials=/etc/slurm-capacity/gce-key.json template=slurm-a100",
      [options] { return write_starter(*options); });
  std::vector<std::string> kinds;
  for (const auto& kind : cloud_kinds()) kinds.push_back(kind.name);
  auto& starter = options->starter;
  command.add_option("cloud", options->cloud, "The kind of cloud")
      ->required()
      ->check(CLI::IsMember(kinds));
  command
      .add_option("machine-type", starter.machine_type,
                  "The cloud's name for it; on OpenStack, a flavor's id")
      ->required();
  command
      .add_option("keys", starter.keys, "Keys of the cloud and its source. Missing ones are named")
      ->type_name("KEY=VALUE");
  command
      .add_option(
          "--zone", starter.zones,
          "Where to order; several in order of preference. For listed Azure VMs, their location")
      ->delimiter(',')
      ->allow_extra_args(false);
  add_parsed(command, "--price", starter.price, parse_money,
             "What the cloud charges per machine-hour")
      ->required()
      ->type_name("AMOUNT");
  add_parsed(command, "--rate", starter.rate, parse_money,
             "What users are charged per GPU-hour; by default, what it costs")
      ->type_name("AMOUNT");
  add_parsed(command, "--pool", starter.pool, parse_name,
             "The pool's name; by default, its GPU type");
  command.add_option("--kind", starter.source_kind,
                     "The kind of source; by default dws for GPUs on gce, and else on-demand");
  command.add_option("--max-machines", starter.max_machines, "The most at once")
      ->check(CLI::Range(1, 10'000))
      ->capture_default_str();
  command.add_option("--broker-host", starter.broker_host,
                     "Where machines reach the broker; by default, this host's name");
  auto* cpus =
      command.add_option("--cpus", options->given.cpus, "With --memory: do not ask the cloud")
          ->check(CLI::Range(1, 10'000));
  cpus->needs(
      add_parsed(command, "--memory", options->given.memory_mb, parse_memory, "Such as 680G")
          ->needs(cpus)
          ->type_name("SIZE"));
  command.add_option("--gpus", options->given.gpus, "How many GPUs, where the cloud does not say")
      ->check(CLI::Range(1, 1'000));
  command.add_option("--gpu", options->given.gpu, "Their type, such as a100");
  command
      .add_option("-o,--output", options->output, "In place of the config's own path; - prints it")
      ->type_name("FILE");
}

}  // namespace capacity::cli
