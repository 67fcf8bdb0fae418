#include "replay/site.h"

#include "capacity/choice.h"
#include "capacity/text.h"
#include "config/values.h"

namespace capacity::model {
namespace {

constexpr std::int64_t kMostSiteNodes = 10'000;
constexpr std::int64_t kMostOfAKind = 100'000;
constexpr std::string_view kPerGpuHour = "/gpu-hour";

Result<std::int64_t> read_amount(std::string_view text, std::string_view what, std::int64_t most) {
  const auto count = parse_count(trim(text));
  if (count && *count >= 1 && *count <= most) return *count;
  return fail("'{}' is not a number of {} from 1 to {}", one_line(text, 40), what, most);
}

Result<> read_detail(SiteNodes& nodes, std::string_view text) {
  const auto equals = text.find('=');
  const auto key = equals == std::string_view::npos ? "" : lower(trim(text.substr(0, equals)));
  const auto value = trim(text.substr(equals + 1));
  if (key == "gpu") return parse_slurm_word(value).map([&](auto gpu) { nodes.gpu = lower(gpu); });
  if (key == "memory") return parse_memory(value).map([&](auto mb) { nodes.each.memory_mb = mb; });
  if (key == "cpus")
    return read_amount(value, "CPUs", kMostOfAKind).map([&](auto n) { nodes.each.cpus = n; });
  return fail("'{}' is not gpu=TYPE, cpus=N or memory=SIZE", one_line(text, 40));
}

// A job takes more nodes than it had if these have fewer GPUs.
SiteAsk spread_over(const Share& size, const PastJob& job, const std::string& gpu) {
  const auto nodes = std::max(job.nodes, each_of(job.gpus, size.gpus));
  return {static_cast<int>(nodes),
          {each_of(job.gpus, nodes), each_of(job.cpus, nodes), each_of(job.memory_mb, nodes)},
          gpu,
          time_limit_of(job)};
}

}  // namespace

std::int64_t Site::gpus() const {
  std::int64_t sum = 0;
  for (const auto& some : nodes) sum += some.count * some.each.gpus;
  return sum;
}

std::string Site::pool_gpu(const std::string& gpu) const {
  const auto found = gpu_map.find(lower(gpu));
  return found == gpu_map.end() ? gpu : found->second;
}

Result<SiteNodes> parse_site_nodes(std::string_view text) {
  const auto parts = split(text, ',');
  const auto shape = parts.empty() ? "" : lower(parts.front());
  const auto sizes = split(shape, 'x');
  if (sizes.size() != 2) return fail("'{}' is not NODESxGPUS", one_line(text, 40));
  const auto count = read_amount(sizes[0], "nodes", kMostSiteNodes);
  const auto gpus = read_amount(sizes[1], "GPUs", kMostOfAKind);
  if (!count || !gpus) return tl::unexpected(count ? gpus.error() : count.error());
  SiteNodes nodes{.count = static_cast<int>(*count), .each = {.gpus = *gpus}};
  for (std::size_t i = 1; i < parts.size(); ++i) {
    if (auto read = read_detail(nodes, parts[i]); !read) return tl::unexpected(read.error());
  }
  return nodes;
}

Result<BurstSetting> parse_burst_setting(std::string_view text) {
  if (!lower(text).ends_with(kPerGpuHour))
    return parse_burst_after(text).map([](BurstAfter after) { return BurstSetting{after}; });
  text.remove_suffix(kPerGpuHour.size());
  return parse_duration(text).map([](Seconds time) {
    return BurstSetting{{BurstAfter::Kind::kTime, time}, true};
  });
}

std::string format_burst_setting(const BurstSetting& setting) {
  return format_burst_after(setting.after) + std::string(setting.per_gpu_hour ? kPerGpuHour : "");
}

std::optional<SiteAsk> ask_of_site(const Site& site, const PastJob& job) {
  // The site's nodes may be named as the history does, or as the pools do.
  auto gpu = lower(job.gpu);
  if (std::ranges::find(site.nodes, gpu, &SiteNodes::gpu) == site.nodes.end())
    gpu = lower(site.pool_gpu(gpu));
  std::optional<SiteAsk> fewest;
  for (const auto& shape : site.nodes) {
    const auto ask = spread_over(shape.each, job, gpu);
    int suited = 0;
    for (const auto& some : site.nodes) suited += some.suit(ask) ? some.count : 0;
    if (suited >= ask.nodes && (!fewest || ask.nodes < fewest->nodes)) fewest = ask;
  }
  return fewest;
}

}  // namespace capacity::model
