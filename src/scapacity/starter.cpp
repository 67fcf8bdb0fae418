#include "scapacity/starter.h"

#include <algorithm>
#include <array>
#include <cctype>

#include "capacity/text.h"

namespace capacity {
namespace {

// Whichever of these a source has names its machine type.
constexpr std::array<std::string_view, 3> kMachineTypeKeys{"instance_type", "size", "flavor"};

constexpr std::string_view kStarter =
    R"(# slurm-capacity's config. It holds no secrets, and belongs beside slurm.conf on every host.
# docs/config.md lists every key, and docs/{kind}.md those of this cloud.

# Marks what is ours in the cloud. Never change it, and give no other cluster the same.
install_id = "{install_id}"
# If true, a GPU job that names no partition goes to the cloud.
route_gpu_jobs = false

[broker]
# Where capacityd listens. Users, slurmctld and cloud machines must all reach it.
host = {broker_host}
# For Prometheus:
# metrics_port = 6831

[node]
# With this, a machine turns itself off after its lease even if the broker is gone.
poweroff_command = ["systemctl", "poweroff"]

# No new order is placed that could take the month's cloud bill past this:
# [budget]
# site = 10000
)";

constexpr std::string_view kStarterPool = R"({cloud_table}
# The shape of {machine_type}.
[pool.{pool}]
cpus = {cpus}
{topology}memory = "{memory}"
{gpu_keys}# The most machines at once. At that, the pool costs {hourly} an hour.
max_machines = {max_machines}
# What users are charged per {unit}-hour.
rate = {rate}
# The time limit of a job that gives none.
default_time = "1h"
{boot_allowance}
# With this table, short and small jobs share machines that stay warm between them:
# [pool.{pool}.semi_static]
# idle = "20m"

# Add more sources to fall back on. This cloud's kinds are {kinds}.
[[pool.{pool}.source]]
name = "{source_name}"
cloud = "{cloud}"
kind = "{source_kind}"
# What the cloud charges per machine-hour. Budgets and reports rest on it.
price = {price}
{source_keys})";

using Given = std::map<std::string, std::string>;

std::string toml_text(std::string_view text) {
  std::string quoted = "\"";
  for (const char c : one_line(text, 4000)) {
    if (c == '"' || c == '\\') quoted += '\\';
    quoted += c;
  }
  return quoted + '"';
}

template <class Range>
std::string toml_list(const Range& items) {
  std::vector<std::string> quoted;
  quoted.reserve(items.size());
  for (const auto& item : items) quoted.push_back(toml_text(item));
  return '[' + join(quoted, ", ") + ']';
}

std::string toml_value(const KeySpec& key, const std::string& value) {
  if (key.type == KeySpec::Type::kTextList) return toml_list(split(value, ','));
  const bool bare = key.type != KeySpec::Type::kText &&
                    (parse_count(value) || value == "true" || value == "false");
  return bare ? value : toml_text(value);
}

template <class Range>
std::vector<std::string> names_of(const Range& named) {
  std::vector<std::string> names;
  names.reserve(named.size());
  for (const auto& one : named) names.push_back(one.name);
  return names;
}

// Takes the keys that it writes out of `given`.
std::string write_keys(const std::vector<KeySpec>& keys, Given& given,
                       std::vector<std::string>& missing) {
  std::string lines;
  std::vector<std::string> others;
  for (const auto& key : keys) {
    if (const auto entry = given.extract(key.name)) {
      lines += fmt::format("{} = {}\n", key.name, toml_value(key, entry.mapped()));
    } else if (key.required) {
      missing.push_back(key.name + "=VALUE");
    } else {
      others.push_back(key.name);
    }
  }
  return others.empty() ? lines : lines + "# Other keys: " + join(others, ", ") + '\n';
}

const SourceKind* choose_source(const CloudKind& cloud, const Starter& starter) {
  const auto& kinds = cloud.sources;
  if (!starter.source_kind.empty()) {
    const auto named = std::ranges::find(kinds, starter.source_kind, &SourceKind::name);
    return named == kinds.end() ? nullptr : &*named;
  }
  // GPUs are scarce, so a queue for them is the best start.
  auto best =
      std::ranges::find_if(kinds, [](const SourceKind& kind) { return kind.traits.queues; });
  if (best == kinds.end() || starter.shape.gpus == 0)
    best = std::ranges::find(kinds, "on-demand", &SourceKind::name);
  return best == kinds.end() ? &kinds.front() : &*best;
}

std::string topology_keys(const MachineShape& shape) {
  constexpr int kMostCoresInASocket = 32;
  // Nearly every cloud machine with an even number of CPUs has two threads a core.
  const int threads = shape.threads_per_core > 0 ? shape.threads_per_core : 2 - shape.cpus % 2;
  const int cores = shape.cpus / threads;
  const int sockets = shape.sockets > 0                               ? shape.sockets
                      : cores > kMostCoresInASocket && cores % 2 == 0 ? 2
                                                                      : 1;
  const auto line = [](std::string_view key, int value, int known) {
    return fmt::format("{} = {}{}\n", key, value,
                       known > 0 ? "" : "  # a guess, which `scapacity check --launch` tests");
  };
  return line("sockets", sockets, shape.sockets) +
         line("threads_per_core", threads, shape.threads_per_core);
}

std::string setting_text(const Settings::Value& value) {
  if (const auto* text = std::get_if<std::string>(&value)) return *text;
  if (const auto* number = std::get_if<std::int64_t>(&value)) return std::to_string(*number);
  if (const auto* flag = std::get_if<bool>(&value)) return *flag ? "true" : "false";
  return join(std::get<std::vector<std::string>>(value), ",");
}

}  // namespace

std::string pool_name(const Starter& starter) {
  if (!starter.pool.empty()) return starter.pool;
  if (starter.shape.gpus == 0) return "cpu";
  const auto name = gres_type(starter.shape.gpu);
  return !name.empty() && std::isalpha(static_cast<unsigned char>(name.front())) != 0 ? name
                                                                                      : "gpu";
}

void choose_cloud(const Config& config, const CloudKind& cloud, Starter& starter) {
  const auto key_of = [](const std::string& pair) { return pair.substr(0, pair.find('=')); };
  const auto is_the_clouds = [&](const std::string& pair) {
    return std::ranges::count(cloud.keys, key_of(pair), &KeySpec::name) > 0;
  };
  for (const auto& [name, known] : config.clouds) {
    const auto& values = known.settings.values;
    const bool agrees =
        known.kind == cloud.name && std::ranges::all_of(starter.keys, [&](const std::string& pair) {
          const auto value = values.find(key_of(pair));
          return !is_the_clouds(pair) || (value != values.end() &&
                                          pair == value->first + '=' + setting_text(value->second));
        });
    if (!agrees) continue;
    starter.cloud = name;
    starter.cloud_exists = true;
    std::erase_if(starter.keys, is_the_clouds);
    return;
  }
  starter.cloud = cloud.name;
  for (int number = 2; config.clouds.contains(starter.cloud); ++number)
    starter.cloud = fmt::format("{}-{}", cloud.name, number);
}

std::string gres_type(std::string_view cloud_name) {
  auto name = lower(cloud_name);
  std::ranges::replace_if(
      name, [](unsigned char c) { return std::isalnum(c) == 0; }, '-');
  std::vector<std::string> words;
  for (const auto word : split(name, '-')) {
    if (word.empty() || word == "nvidia" || word == "tesla" || word.ends_with("gb")) continue;
    words.emplace_back(word);
  }
  return join(words, "-");
}

Result<std::string> starter_config(const CloudKind& cloud, const Starter& starter) {
  return starter_pool(cloud, starter).map([&](const std::string& pool) {
    return fmt::format(kStarter, fmt::arg("kind", cloud.name),
                       fmt::arg("install_id", starter.install_id),
                       fmt::arg("broker_host", toml_text(starter.broker_host))) +
           pool;
  });
}

Result<std::string> starter_pool(const CloudKind& cloud, const Starter& starter) {
  constexpr int kGpusOfASlowMachine = 4;
  const auto& name = starter.cloud.empty() ? cloud.name : starter.cloud;
  const auto kinds = join(names_of(cloud.sources), ", ");
  const auto* source = choose_source(cloud, starter);
  if (source == nullptr) return fail("--kind must be one of: {}", kinds);
  Given given;
  for (const auto& pair : starter.keys) {
    const auto equals = pair.find('=');
    if (equals == std::string::npos) return fail("'{}' is not KEY=VALUE", one_line(pair, 64));
    given[pair.substr(0, equals)] = pair.substr(equals + 1);
  }
  for (const auto& key : source->keys) {
    if (contains(kMachineTypeKeys, key.name)) given.try_emplace(key.name, starter.machine_type);
  }
  std::vector<std::string> missing;
  const auto cloud_table = starter.cloud_exists
                               ? ""
                               : fmt::format("\n[cloud.{}]\nkind = \"{}\"\n{}", name, cloud.name,
                                             write_keys(cloud.keys, given, missing));
  auto source_keys = write_keys(source->keys, given, missing);
  if (!given.empty()) {
    return fail("{} has no key '{}'. Its keys are {}, and for a source of kind {}: {}", cloud.name,
                one_line(given.begin()->first, 64), join(names_of(cloud.keys), ", "), source->name,
                join(names_of(source->keys), ", "));
  }
  if (cloud.has_zones && starter.zones.empty()) missing.emplace_back("--zone ZONE");
  if (!missing.empty()) {
    return fail("{} also needs {}; docs/{}.md explains them", cloud.name, join(missing, " "),
                cloud.name);
  }
  if (cloud.has_zones) source_keys.insert(0, "zones = " + toml_list(starter.zones) + '\n');

  const auto& shape = starter.shape;
  const auto pool = one_line(pool_name(starter));
  // Rounded up to a cent, so that a full machine pays for itself.
  const std::int64_t per_cent = std::int64_t{10'000} * std::max(shape.gpus, 1);
  const Money at_cost{(starter.price.micros + per_cent - 1) / per_cent * 10'000};
  return fmt::format(
      kStarterPool, fmt::arg("cloud", name), fmt::arg("cloud_table", cloud_table),
      fmt::arg("topology", topology_keys(shape)),
      fmt::arg("boot_allowance", shape.gpus < kGpusOfASlowMachine
                                     ? ""
                                     : "# Machines this large can take well over the usual 10 "
                                       "minutes to boot.\nboot_allowance = \"30m\"\n"),
      fmt::arg("machine_type", one_line(starter.machine_type)), fmt::arg("pool", pool),
      fmt::arg("cpus", shape.cpus),
      fmt::arg("memory", shape.memory_mb % 1024 == 0 ? fmt::format("{}G", shape.memory_mb / 1024)
                                                     : fmt::format("{}M", shape.memory_mb)),
      fmt::arg("gpu_keys", shape.gpus == 0
                               ? ""
                               : fmt::format("gpu = {}\ngpus = {}\n",
                                             toml_text(gres_type(shape.gpu)), shape.gpus)),
      fmt::arg("hourly", format_cents(cost_of(starter.price, starter.max_machines, 1h))),
      fmt::arg("max_machines", starter.max_machines),
      fmt::arg("unit", shape.gpus == 0 ? "machine" : "GPU"),
      fmt::arg("rate", format_exact(starter.rate.value_or(at_cost))), fmt::arg("kinds", kinds),
      fmt::arg("source_name",
               (pool + '-' + source->name).size() <= 32 ? pool + '-' + source->name : source->name),
      fmt::arg("source_kind", source->name), fmt::arg("price", format_exact(starter.price)),
      fmt::arg("source_keys", source_keys));
}

}  // namespace capacity
