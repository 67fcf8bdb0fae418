#include <unistd.h>
#include <random>

#include "capacity/text.h"
#include "config/load.h"
#include "config/values.h"
#include "providers/clouds.h"
#include "providers/kinds.h"
#include "scapacity/command.h"
#include "scapacity/scontrol.h"
#include "scapacity/starter.h"
#include "slurm_conf/disown.h"
#include "system/clock.h"
#include "system/files.h"
#include "system/network.h"

namespace capacity::cli {
namespace {

struct InitOptions {
  std::string cloud;
  Starter starter;
  MachineShape given;  // where it says nothing, the cloud is asked
  std::string output;
  bool add = false;
};

// The file that is being written, as it will be with a starter in it.
struct Draft {
  const CloudKind& kind;
  std::optional<std::string> existing;

  Result<std::string> text(const Starter& starter) const {
    if (!existing) return starter_config(kind, starter);
    return starter_pool(kind, starter).map([&](const std::string& pool) {
      return *existing + (existing->ends_with('\n') ? "" : "\n") + pool;
    });
  }
  Result<Config> config(const Starter& starter) const {
    return text(starter).and_then([](const std::string& toml) {
      return parse_config(toml, "the new config", cloud_kinds());
    });
  }
};

// An address and not a name: Debian gives a host's own name to loopback, and machines may have
// another DNS. On a host with several, it is the one that Slurm uses.
Result<std::string> address_for_broker() {
  auto own = own_addresses();
  auto tree = ConfTree::load(slurm_conf_path(), read_if_there, kOwnFile);
  for (const auto* line : tree ? tree->lines() : std::vector<std::string*>()) {
    const auto fields = fields_of(*line);
    const auto* host = field_named(fields, "SlurmctldHost");
    for (const auto& address : own) {
      if (host != nullptr && host->value.ends_with('(' + address + ')')) return address;
    }
  }
  std::erase_if(own, is_loopback);
  if (own.empty())
    return fail("this host has no address that a machine could reach; give --broker-host");
  return own.front();
}

Result<MachineShape> shape_from_cloud(const Draft& draft, Starter starter) {
  // Every key is checked, with a made-up shape, before anything is sent.
  starter.shape = {.cpus = 1, .memory_mb = 1024};
  starter.pool = "shape-not-yet-known";
  const auto config = draft.config(starter);
  if (!config) return tl::unexpected(config.error());
  const auto& source = config->pools.back().sources.front();
  const auto zone = starter.zones.empty() ? "" : starter.zones.front();
  auto shape =
      make_cloud({config->install_id, config->clouds.at(source.cloud), wall_clock, config->pools})
          ->shape(starter.machine_type, source.settings.get("location", zone));
  if (shape) return shape;
  const auto cause = one_line(shape.error(), 1000);
  return fail(
      "cannot learn the shape of {}: {}. Mend that, or give --cpus and --memory, and --gpus and "
      "--gpu if it has any",
      one_line(starter.machine_type, 64),
      cause.ends_with('.') ? cause.substr(0, cause.size() - 1) : cause);
}

Result<MachineShape> settle_shape(const Draft& draft, const Starter& starter,
                                  const MachineShape& given) {
  auto shape = given.cpus > 0 ? given : shape_from_cloud(draft, starter);
  if (!shape) return shape;
  if (given.gpus > 0) shape->gpus = given.gpus;
  if (!given.gpu.empty()) shape->gpu = given.gpu;
  if (given.sockets > 0) shape->sockets = given.sockets;
  if (given.threads_per_core > 0) shape->threads_per_core = given.threads_per_core;
  if (shape->gpus > 0 && gres_type(shape->gpu).empty()) {
    return fail("the type of its {} is not known; name it, as in --gpu a100",
                counted(shape->gpus, "GPU"));
  }
  return shape;
}

// Fills in what `starter` takes from the file, or from this host if there is none. Returns the
// names of the file's pools.
Result<std::vector<std::string>> open_draft(const std::string& path, bool add, Draft& draft,
                                            Starter& starter) {
  std::vector<std::string> pools;
  if (add) {
    const auto from = path == "-" ? config_path().string() : path;
    const auto config = load_config(from);
    if (!config) return tl::unexpected(config.error());
    draft.existing = read_file(from).value_or("");
    choose_cloud(*config, draft.kind, starter);
    for (const auto& pool : config->pools) pools.push_back(pool.name);
    return pools;
  }
  if (path != "-" && access(path.c_str(), F_OK) == 0) {
    return fail(
        "{} exists already; give it this pool with --add, or name another file with --output",
        path);
  }
  starter.install_id = fmt::format("{:08x}", std::random_device()());
  const auto host = starter.broker_host.empty() ? address_for_broker() : starter.broker_host;
  if (!host) return tl::unexpected(host.error());
  starter.broker_host = *host;
  return pools;
}

Result<> write_starter(const InitOptions& options) {
  const auto path = options.output.empty() ? config_path().string() : options.output;
  Draft draft{*std::ranges::find(cloud_kinds(), options.cloud, &CloudKind::name)};
  auto starter = options.starter;
  const auto pools = open_draft(path, options.add, draft, starter);
  if (!pools) return tl::unexpected(pools.error());
  const auto shape = settle_shape(draft, starter, options.given);
  if (!shape) return tl::unexpected(shape.error());
  starter.shape = *shape;
  if (contains(*pools, pool_name(starter)))
    return fail("there is a pool {} already; name this one with --pool", pool_name(starter));
  if (auto tree = ConfTree::load(slurm_conf_path(), read_if_there, kOwnFile);
      tree && tree->has_partition(pool_name(starter))) {
    return fail(
        "Slurm has a partition {}, whose jobs a pool of that name would take; name this one with "
        "--pool",
        pool_name(starter));
  }
  if (const auto config = draft.config(starter); !config) return tl::unexpected(config.error());
  const auto text = draft.text(starter).value_or("");
  if (path == "-") {
    fmt::print("{}", text);
    return {};
  }
  if (auto written = replace_file(path, text); !written) return written;
  fmt::print("{} {}, with pool {}: machines with {}, {} MB and {}.\n",
             options.add ? "Added to" : "Wrote", path, pool_name(starter),
             counted(shape->cpus, "CPU"), shape->memory_mb, counted(shape->gpus, "GPU"));
  if (!options.add) fmt::print("Machines will reach the broker at {}.\n", starter.broker_host);
  fmt::print(
      "`scapacity policy {}` prints the rights that it needs in the cloud. Read the file{}, and "
      "run:\n  scapacity setup\n",
      starter.cloud.empty() ? draft.kind.name : starter.cloud,
      path == config_path() ? "" : ", move it to " + config_path().string());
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
      app, "init",
      "Write a starter config or add a pool, with a machine type's shape as its cloud gives it",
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
  auto* host =
      command.add_option("--broker-host", starter.broker_host,
                         "Where machines reach the broker; by default, this host's address");
  command
      .add_flag("--add", options->add,
                "Add the pool to the config that exists, in one of its clouds if the keys agree")
      ->excludes(host);
  auto* cpus =
      command.add_option("--cpus", options->given.cpus, "With --memory: do not ask the cloud")
          ->check(CLI::Range(1, 10'000));
  cpus->needs(
      add_parsed(command, "--memory", options->given.memory_mb, parse_memory, "Such as 680G")
          ->needs(cpus)
          ->type_name("SIZE"));
  command.add_option("--gpus", options->given.gpus, "How many GPUs, where the cloud does not say")
      ->check(CLI::Range(1, 1'000));
  command.add_option("--sockets", options->given.sockets, "Where the cloud does not say")
      ->check(CLI::Range(1, 64));
  command
      .add_option("--threads-per-core", options->given.threads_per_core,
                  "Where the cloud does not say")
      ->check(CLI::Range(1, 8));
  command.add_option("--gpu", options->given.gpu, "Their type, such as a100");
  command
      .add_option("-o,--output", options->output, "In place of the config's own path; - prints it")
      ->type_name("FILE");
}

}  // namespace capacity::cli
