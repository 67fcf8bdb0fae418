#include <set>

#include "capacity/job_options.h"
#include "capacity/pool.h"
#include "capacity/text.h"
#include "scapacity/simulate.h"

namespace capacity::cli {
namespace {

constexpr std::string_view kUsualReservedPrice = "60%";
constexpr std::int64_t kMostNodesInAll = 10'000;

Result<model::Assumptions> read_assumptions(const Config& config, const SimulateOptions& options) {
  const auto boot = parse_duration(options.boot);
  if (!boot) return fail("--boot: {}", boot.error());
  model::Assumptions assumed{.boot = *boot, .seed = options.seed};
  for (const auto& text : options.queue_delays) {
    const auto equals = text.find('=');
    const auto source = equals == std::string::npos ? "" : text.substr(0, equals);
    if (!source.empty() && find_source(config, source) == nullptr) {
      return fail("--queue-delay: the config has no source '{}'", one_line(source, 40));
    }
    const auto mean = parse_duration(text.substr(equals + 1));
    if (!mean) return fail("--queue-delay: {}", mean.error());
    if (*mean > 7 * kDay) return fail("--queue-delay: the longest mean is 7d");
    assumed.queue_delays[source] = *mean;
  }
  return assumed;
}

// A job's own terms come first.
Result<> give_terms(const SimulateOptions& options, model::History& history) {
  JobOptions asked;
  if (!options.resumable.empty()) {
    const auto value = options.resumable == "true" ? "" : options.resumable;
    if (auto set = set_option(asked, "resumable", value); !set) return set;
  }
  const auto slack = options.slack.empty() ? Result<Seconds>(0s) : parse_duration(options.slack);
  if (!slack) return fail("--slack: {}", slack.error());
  for (auto& job : history.jobs) {
    if (!job.resumable) job.resumable = asked.resumable;
    if (!job.deadline && !options.slack.empty())
      job.deadline = job.submit + model::time_limit_of(job) + *slack;
  }
  return {};
}

Result<model::SpotTrace> load_spot_trace(const SimulateOptions& options,
                                         const model::History& history) {
  if (options.spot_trace.empty()) return model::SpotTrace();
  const auto first = history.jobs.empty() ? Time{} : history.jobs.front().submit;
  return load_input(options.spot_trace).and_then([&](const InputFile& file) {
    return model::read_spot_trace(file, history.start.value_or(first));
  });
}

std::vector<std::string> pool_gpu_types(const Config& config) {
  std::vector<std::string> types;
  for (const auto& pool : config.pools) {
    if (pool.gpus > 0 && !pool.sources.empty() && !pool.gpu.empty() && !contains(types, pool.gpu))
      types.push_back(pool.gpu);
  }
  return types;
}

Result<> read_gpu_pair(const Config& config, std::string_view pair, model::Site& site) {
  const auto names = split(pair, '=');
  if (names.size() != 2 || trim(names[0]).empty())
    return fail("'{}' is not OLD=NEW, such as v100=a100", one_line(pair, 40));
  auto types = pool_gpu_types(config);
  types.emplace_back("any");
  const auto type = std::ranges::find(types, lower(trim(names[1])), lower);
  if (type == types.end()) {
    return fail("no pool has GPUs of type '{}'; write one of {}", one_line(names[1], 40),
                join(types, ", "));
  }
  site.gpu_map[lower(trim(names[0]))] = type + 1 == types.end() ? "" : *type;
  return {};
}

Result<model::Site> read_site(const Config& config, const SimulateOptions& options) {
  model::Site site;
  std::int64_t count = 0;
  for (const auto& text : options.site_nodes) {
    const auto nodes = model::parse_site_nodes(text);
    if (!nodes) {
      return fail(
          "--site-nodes: {}; write 72x8 for 72 nodes of 8 GPUs, or "
          "4x8,gpu=v100,cpus=64,memory=512G",
          nodes.error());
    }
    if ((count += nodes->count) > kMostNodesInAll)
      return fail("--site-nodes: the limit is {} nodes in all", kMostNodesInAll);
    site.nodes.push_back(*nodes);
  }
  for (const auto& text : options.gpu_map) {
    for (const auto pair : split(text, ',')) {
      if (auto read = read_gpu_pair(config, pair, site); !read)
        return fail("--gpu-map: {}", read.error());
    }
  }
  if (options.burst_after.empty()) return site;
  const auto setting = model::parse_burst_setting(options.burst_after);
  if (!setting) return fail("--burst-after: {}", setting.error());
  site.burst = *setting;
  return site;
}

Result<Money> read_reserved_price(const Pool& pool, std::string_view text) {
  if (!text.ends_with('%')) return parse_money(text);
  const auto percent = parse_count(text.substr(0, text.size() - 1));
  if (!percent || *percent > 100) return fail("'{}' is not from 0% to 100%", one_line(text, 40));
  return Money{model::list_price(pool).micros * *percent / 100};
}

Result<std::vector<PoolToReserve>> read_reserved_prices(const Config& config,
                                                        const SimulateOptions& options) {
  std::map<std::string, std::string> texts{{"", std::string(kUsualReservedPrice)}};
  for (const auto& text : options.reserved_prices) {
    const auto equals = text.find('=');
    const auto pool = equals == std::string::npos ? "" : text.substr(0, equals);
    if (pool.empty() && !text.ends_with('%'))
      return fail(
          "--reserved-price: write a percentage such as 55%, or POOL=PRICE for a machine-hour");
    if (!pool.empty() && find_pool(config, pool) == nullptr)
      return fail("--reserved-price: the config has no pool '{}'", one_line(pool, 40));
    texts[pool] = text.substr(equals + 1);
  }
  std::vector<PoolToReserve> pools;
  for (const auto& pool : config.pools) {
    const auto price =
        read_reserved_price(pool, texts.at(texts.contains(pool.name) ? pool.name : ""));
    if (!price) return fail("--reserved-price: {}", price.error());
    if (pool.gpus > 0 && model::list_price(pool) > Money{}) pools.push_back({pool.name, *price});
  }
  return pools;
}

// A misspelt name would otherwise only show as jobs that never leave the site, or never use it.
void doubt_gpu_names(const Config& config, const Simulation& simulation,
                     billing::Problems& problems) {
  const auto types = pool_gpu_types(config);
  const auto& site = simulation.site;
  std::set<std::string> seen;
  std::set<std::string> mapped;
  for (const auto& job : simulation.history.jobs) {
    if (job.gpu.empty() || !seen.insert(lower(job.gpu)).second) continue;
    const auto type = lower(site.pool_gpu(job.gpu));
    mapped.insert(type);
    if (type.empty() || types.empty() || std::ranges::count(types, type, lower) > 0) continue;
    problems.warn(
        "GPU types",
        fmt::format(
            "no pool has the history's GPU type {0}; name a stand-in, as with --gpu-map {0}={1}",
            one_line(job.gpu, 40), types.front()));
  }
  for (const auto& [name, type] : site.gpu_map) {
    if (!seen.contains(name))
      problems.warn(
          "GPU types",
          fmt::format("--gpu-map: no job of the history had a GPU of type {}", one_line(name, 40)));
  }
  for (const auto& nodes : site.nodes) {
    if (!nodes.gpu.empty() && !seen.empty() && !seen.contains(nodes.gpu) &&
        !mapped.contains(nodes.gpu))
      problems.warn(
          "GPU types",
          fmt::format("--site-nodes: no job of the history had a GPU of type {}", nodes.gpu));
  }
}

void doubt_burst_tables(const Config& config, const Simulation& simulation,
                        billing::Problems& problems) {
  const auto& jobs = simulation.history.jobs;
  if (!simulation.has_site() || simulation.site.burst || config.bursts.empty() || jobs.empty())
    return;
  if (std::ranges::none_of(jobs, [&](const model::PastJob& job) {
        return config.bursts.contains(model::home_partition(config, job));
      }))
    problems.warn(
        "bursting",
        "no job was in a partition that has a [burst] table, so none bursts; give --burst-after");
}

}  // namespace

Result<Simulation> prepare_simulation(const Config& config, const SimulateOptions& options,
                                      billing::Problems& problems) {
  auto assumed = read_assumptions(config, options);
  if (!assumed) return tl::unexpected(assumed.error());
  auto site = read_site(config, options);
  if (!site) return tl::unexpected(site.error());
  auto reserving = read_reserved_prices(config, options);
  if (!reserving) return tl::unexpected(reserving.error());
  Simulation simulation{
      .assumed = std::move(*assumed), .site = std::move(*site), .reserving = std::move(*reserving)};
  return load_history(options, simulation, problems)
      .and_then([&] { return give_terms(options, simulation.history); })
      .and_then([&] { return load_spot_trace(options, simulation.history); })
      .map([&](model::SpotTrace spot) {
        simulation.assumed.spot = std::move(spot);
        doubt_gpu_names(config, simulation, problems);
        doubt_burst_tables(config, simulation, problems);
        return std::move(simulation);
      });
}

}  // namespace capacity::cli
