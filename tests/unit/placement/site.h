#pragma once

#include <gmock/gmock.h>
#include <gtest/gtest.h>
#include <stdexcept>
#include <string>

#include "capacity/config.h"

// A site on a made-up cloud, so that these tests do not depend on any provider's keys.
namespace capacity::test {

inline Result<> refuse_empty_image(Source& source) {
  if (source.settings.get<std::string>("image", "any").empty()) return fail("image is empty");
  return {};
}

inline std::vector<CloudKind> made_up_kinds() {
  using Type = KeySpec::Type;
  const std::vector<KeySpec> keys{
      {"image"}, {"disks", Type::kInteger}, {"fast", Type::kBool}, {"nets", Type::kTextList}};
  return {{.name = "sky",
           .keys = {{"project", Type::kText, true}},
           .sources = {{"dws", {.queues = true, .max_lease = 7 * kDay}, keys, refuse_empty_image},
                       {"on-demand", {}, keys},
                       {"spot", {.preemptible = true}, keys},
                       {"reservation", {.reservation = true, .prepaid = true}, keys}}},
          {.name = "rack", .sources = {{"fixed", {}}}, .has_zones = false}};
}

constexpr const char* kSite = R"(install_id = "7f3a9c1e"
route_gpu_jobs = true

[cloud.up]
kind = "sky"
project = "p"

[pool.a100]
cpus = 96
memory = "680G"
gpu = "a100"
gpus = 8
max_machines = 16
rate = 2.50
allow_accounts = ["vision", "Speech"]

[pool.a100.semi_static]
max_machines = 4
short_job = "30m"
sources = ["flex"]

[pool.a100.user_exclusive]
max_machines = 2
lease = "1d"
sources = ["flex"]

[[pool.a100.source]]
name = "flex"
cloud = "up"
kind = "dws"
zones = ["z1", "z2"]
price = 16.00
wait = "30m"

[[pool.a100.source]]
name = "dear"
cloud = "up"
kind = "on-demand"
zones = ["z1"]
price = 29
rate = 4

[[pool.a100.source]]
name = "cheap"
cloud = "up"
kind = "spot"
zones = ["z1"]
price = 9
rate = 1.25

[pool.l4]
cpus = 8
memory = "32G"
gpu = "l4"
gpus = 1
max_machines = 8
rate = 0.80
keep_after_failure = 0

[[pool.l4.source]]
name = "l4-flex"
cloud = "up"
kind = "dws"
zones = ["z1"]
price = 0.6

[pool.h100]
cpus = 192
memory = "2T"
gpu = "h100"
gpus = 8
max_machines = 2
rate = 6

[[pool.h100.source]]
name = "team"
cloud = "up"
kind = "reservation"
zones = ["z1"]
price = 40

[pool.class]
cpus = 16
memory = "64G"
max_machines = 10
rate = 0.90
default_time = "2h"

[pool.class.semi_static]

[[pool.class.source]]
name = "plain"
cloud = "up"
kind = "on-demand"
zones = ["z1"]
price = 0.78

[pool.solver]
nodes = ["n[1-5]"]
class = "mpi"
cpus = 48
share = true
)";

// The site, with the first `from` replaced.
inline std::string site_with(const std::string& from, const std::string& to) {
  std::string text(kSite);
  return text.replace(text.find(from), from.size(), to);
}

inline Result<Config> try_parse(std::string_view text) {
  return parse_config(text, "site.toml", made_up_kinds());
}

inline Config parse(std::string_view text = kSite) {
  auto config = try_parse(text);
  if (!config) throw std::runtime_error(config.error());
  return std::move(*config);
}

}  // namespace capacity::test
