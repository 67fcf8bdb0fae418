#include <unistd.h>
#include <random>

#include "capacity/pool.h"
#include "capacity/text.h"
#include "config/load.h"
#include "providers/kinds.h"
#include "tests/unit/placement/site.h"

namespace capacity::test {
namespace {

using ::testing::ElementsAre;
using ::testing::HasSubstr;
using ::testing::StartsWith;

constexpr const char* kWindow = R"(
[[pool.a100.window]]
name = "office"
days = ["Fri-mon", "wednesday", "sat"]
from = "9:00"
to = 18:30:00
time_zone = "Europe/Berlin"
machines = 2
accounts = ["vision"]

[pool.l4])";

TEST(Config, ReadsPoolsAndSourcesInTheFilesOrder) {
  const auto config = parse();
  ASSERT_EQ(config.pools.size(), 5U);
  EXPECT_EQ(config.pools[1].name, "l4");
  const auto& a100 = config.pools[0];
  EXPECT_EQ(a100.memory_mb, 680 * 1024);
  EXPECT_EQ(a100.rate, Money{2'500'000});
  EXPECT_THAT(a100.allow_accounts, ElementsAre("vision", "speech"));
  const auto& flex = a100.sources.at(0);
  EXPECT_EQ(flex.pool, "a100");
  EXPECT_THAT(flex.zones, ElementsAre("z1", "z2"));
  EXPECT_EQ(flex.wait, 30min);
  EXPECT_TRUE(flex.traits.queues);
  EXPECT_EQ(a100.sources.at(1).rate, Money{4'000'000});
  EXPECT_EQ(config.clouds.at("up").settings.get("project"), "p");
  EXPECT_THAT(config.pools[4].nodes, ElementsAre("n1", "n2", "n3", "n4", "n5"));
  EXPECT_EQ(config.pools[4].max_machines, 1);
}

TEST(Config, ReadsTheSitesOwnSections) {
  const auto config = parse(R"(currency = "EUR"
notify_command = "/usr/bin/page"
[broker]
host = "ctl"
port = 7000
source_pause = "0:30"
[node]
poweroff_command = ["systemctl", "poweroff"]
sample_interval = "5s"
[slurm]
resume_timeout = "2:00:00"
previous_prolog = "/etc/prolog"
)");
  EXPECT_EQ(config.currency, "EUR");
  EXPECT_THAT(config.notify_command, ElementsAre("/usr/bin/page"));
  EXPECT_EQ(config.broker.host, "ctl");
  EXPECT_EQ(config.broker.port, 7000);
  EXPECT_EQ(config.broker.source_pause, 30s);
  EXPECT_THAT(config.node.poweroff_command, ElementsAre("systemctl", "poweroff"));
  EXPECT_EQ(config.node.sample_interval, 5s);
  EXPECT_EQ(config.slurm.resume_timeout, 2h);
  EXPECT_EQ(config.slurm.previous_prolog, "/etc/prolog");
}

TEST(Config, ReadsEachTypeOfProviderKey) {
  const auto config =
      parse(site_with("wait = \"30m\"", "image = 'x'\ndisks = 2\nfast = true\nnets = 'one'"));
  const auto& settings = find_source(config, "flex")->settings;
  EXPECT_EQ(settings.get("image"), "x");
  EXPECT_EQ(settings.get<std::int64_t>("disks"), 2);
  EXPECT_TRUE(settings.get<bool>("fast"));
  EXPECT_THAT(settings.get<std::vector<std::string>>("nets"), ElementsAre("one"));
}

TEST(Config, ACloudWithoutZonesGetsOneEmptyZone) {
  const auto config = parse(site_with("cloud = \"up\"\nkind = \"reservation\"\nzones = [\"z1\"]",
                                      "cloud = 'here'\nkind = 'fixed'") +
                            "[cloud.here]\nkind = 'rack'");
  EXPECT_THAT(find_source(config, "team")->zones, ElementsAre(""));
}

TEST(Config, AWarmSetTakesSpotOnlyIfItAsks) {
  const auto config = parse(site_with("sources = [\"flex\"]", "idle = \"never\""));
  const auto& set = config.pools[0].semi_static.value();
  EXPECT_THAT(set.sources, ElementsAre("flex", "dear"));
  EXPECT_EQ(set.idle, std::nullopt);
  EXPECT_EQ(set.lease, 7 * kDay);
}

TEST(Config, OnlySharedGpuMachinesFollowDemandUnasked) {
  const auto config = parse();
  EXPECT_TRUE(config.pools[0].semi_static->follows_demand);
  EXPECT_FALSE(config.pools[0].user_exclusive->follows_demand);
  EXPECT_FALSE(find_pool(config, "class")->semi_static->follows_demand);
  const auto with = [](const std::string& keys) { return site_with("short_job = \"30m\"", keys); };
  EXPECT_EQ(parse(with("idle = 'auto'\nhorizon = '2h'")).pools[0].semi_static->idle, 2h);
  EXPECT_THAT(try_parse(with("idle = '5m'\nhorizon = '2h'")).error(), HasSubstr("only with idle"));
  EXPECT_THAT(try_parse(site_with("lease = \"1d\"", "idle = 'auto'")).error(),
              HasSubstr("only semi_static"));
}

TEST(Config, ReadsAWindow) {
  const auto window = parse(site_with("[pool.l4]", kWindow)).pools[0].windows.at(0);
  EXPECT_THAT(window.days, ElementsAre(0, 1, 3, 5, 6));
  EXPECT_EQ(window.from, 9h);
  EXPECT_EQ(window.to, 18h + 30min);
  EXPECT_EQ(window.time_zone, "Europe/Berlin");
  EXPECT_THAT(window.sources, ElementsAre("flex", "dear"));
}

TEST(Config, ReadsValuesAsPeopleTypeThem) {
  for (const auto* memory : {"\"680 GB\"", "\"680gib\"", "\"696320M\"", "\"0.6640625T\""}) {
    EXPECT_EQ(parse(site_with("\"680G\"", memory)).pools[0].memory_mb, 680 * 1024) << memory;
  }
  for (const auto* rate : {"2.5", "\"$2.50\"", "25e-1"}) {
    EXPECT_EQ(parse(site_with("2.50", rate)).pools[0].rate, Money{2'500'000}) << rate;
  }
  EXPECT_EQ(parse(site_with("2.50", "0.00001")).pools[0].rate, Money{10});
  EXPECT_THAT(parse(site_with("n[1-5]", "a, n[08-10,3]x")).pools[4].nodes,
              ElementsAre("a", "n08x", "n09x", "n10x", "n3x"));
}

TEST(Config, ReadsAFileSavedOnWindows) {
  std::string text = "\xEF\xBB\xBF";
  for (const auto line : split(kSite, '\n')) text += std::string(line) + "\r\n";
  EXPECT_EQ(parse(text).install_id, "7f3a9c1e");
  EXPECT_THAT(try_parse(std::string("\xFF\xFEi\0n\0", 6)).error(), HasSubstr("save the file as"));
}

TEST(Config, AProblemNamesItsLineAndTheFix) {
  const struct {
    const char* from;
    const char* to;
    const char* message;
  } cases[] = {
      {"cpus = 96", "cpu = 96",
       "9: unknown key 'cpu' in [pool.a100]; the nearest valid key is 'cpus'"},
      {"route_gpu_jobs", "Route-GPU-jobs",
       "2: unknown key 'Route-GPU-jobs'; the nearest valid key is 'route_gpu_jobs'"},
      {"wait =", "imag =",
       "33: unknown key 'imag' in [pool.a100.source]; the nearest valid key is 'image'"},
      {"a100.semi_static", "a100.semi-static",
       "17: unknown key 'semi-static' in [pool.a100]; the nearest valid key is 'semi_static'"},
      {"cpus = 96", "cpus = ", "9: not valid TOML"},
      {"cpus = 96", "cpus = \"96\"", "9: pool.a100.cpus: must be a whole number"},
      {"cpus = 96", "", "8: pool.a100.cpus: this key is required"},
      {"gpus = 8", "", "8: pool.a100.gpus: set both"},
      {"\"680G\"", "680", "10: pool.a100.memory: '680' is not a size"},
      {"2.50", "-1", "14: pool.a100.rate: '-1' is not an amount"},
      {"2.50", "\"2,50\"", "14: pool.a100.rate: '2,50' is not an amount"},
      {"2.50", "nan", "14: pool.a100.rate: 'nan' is not an amount"},
      {"wait = \"30m\"", "wait = 30", "33: pool.a100.source.wait: 30 has no unit"},
      {"\"7f3a9c1e\"", "\"My Site\"", "1: install_id: must be 4 to 16"},
      {"install_id = \"7f3a9c1e\"", "", "1: install_id: this key is required"},
      {"\"sky\"", "\"gcp\"", "5: cloud.up.kind: must be one of: sky, rack"},
      {"project = \"p\"", "", "4: cloud.up.project: this key is required"},
      {"\"dws\"", "\"flex\"", "30: pool.a100.source.kind: must be one of: dws, on-demand"},
      {"cloud = \"up\"", "cloud = \"down\"",
       "29: pool.a100.source.cloud: must name a [cloud.NAME] table; this file has: up"},
      {"\"dear\"", "\"flex\"", "36: pool.a100.source.name: another source is named 'flex'"},
      {"\"l4-flex\"", "\"flex\"", "61: pool.l4.source.name: another source is named 'flex'"},
      {"\"dear\"", "\"a b\"", "36: pool.a100.source.name: 'a b' is not a valid name"},
      {"[\"z1\", \"z2\"]", "[]", "31: pool.a100.source.zones: list at least one"},
      {"[\"z1\", \"z2\"]", "\"z1,z2\"", "31: pool.a100.source.zones: 'z1,z2' is not a zone"},
      {"wait = \"30m\"", "image = \"\"", "27: pool.a100.source: image is empty"},
      {"\"Speech\"", "\"a b\"", "15: pool.a100.allow_accounts: 'a b' is not one Slurm name"},
      {"allow_accounts = [", "allow_accounts = [] #",
       "15: pool.a100.allow_accounts: list at least one"},
      {"max_machines = 4", "max_machines = 17",
       "18: pool.a100.semi_static.max_machines: must be from 1 to 16"},
      {"[\"flex\"]", "[\"team\"]",
       "20: pool.a100.semi_static.sources: this pool has no source 'team'"},
      {"lease = \"1d\"", "lease = \"8d\"",
       "24: pool.a100.user_exclusive.lease: must be at most 7d"},
      {"[[pool.l4.source]]", "[pool.l4.source]",
       "60: pool.l4.source: must be a list of tables; start each with [[pool.l4.source]]"},
      {"[pool.solver]", "[pool.Solver]", "98: pool.Solver: 'Solver' is not a valid name"},
      {"[pool.solver]", "[pool.l4-semi]", "98: pool.l4-semi: names that end in -semi"},
      {"n[1-5]", "n[5-1]", "99: pool.solver.nodes: 'n[5-1]' is not a list of nodes"},
      {"n[1-5]", "n[1-999999999]", "99: pool.solver.nodes: lists more than 10000"},
      {"cpus = 48", "", "98: pool.solver.cpus: this key is required"},
      {"route_gpu_jobs = true", "default_gpu = \"t4\"", "2: default_gpu: no pool has"},
      {"route_gpu_jobs = true", "notify_command = \"mail root\"", "2: notify_command: no shell"},
      {"route_gpu_jobs = true", "slurm.resume_timeout = \"1d\"",
       "2: slurm.resume_timeout: must be at most 18h12m13s"},
  };
  for (const auto& c : cases) {
    const auto config = try_parse(site_with(c.from, c.to));
    EXPECT_THAT(config ? "no error" : config.error(),
                StartsWith(std::string("site.toml:") + c.message));
  }
}

TEST(Config, RefusesAFileThatSetsNothing) {
  EXPECT_EQ(try_parse("# soon\n").error(), "site.toml:1: the file sets nothing");
}

// slurmctld reads this file, so no damage to it may do worse than give a message.
TEST(Config, AnyDamageGivesAConfigOrAMessage) {
  const auto whole = site_with("[pool.l4]", kWindow);
  constexpr std::string_view kMarks = "[]{}=.,\"'#\\\n -:0a\xC3";
  std::mt19937 random(7);
  for (int round = 0; round < 1500; ++round) {
    auto text = whole;
    const auto at = random() % text.size();
    text.replace(at, random() % 3, 1, kMarks[random() % kMarks.size()]);
    if (round % 5 == 0) text.resize(std::min(text.size(), at + 1));
    if (const auto config = try_parse(text); !config) {
      ASSERT_THAT(config.error(), StartsWith("site.toml:")) << text;
    }
  }
}

// Each of these once overflowed the stack, or took minutes.
TEST(Config, RefusesWhatIsTooDeepOrTooMany) {
  const auto repeated = [](std::string_view part, int times) {
    std::string text;
    while (times-- > 0) text += part;
    return text;
  };
  const auto deep_key = repeated("a.", 200'000) + "a";
  const std::pair<std::string, const char*> cases[] = {
      {deep_key + " = 1", "a key has over 256 dots"},
      {"[" + deep_key + "]", "a key has over 256 dots"},
      {"x = {" + deep_key + " = 1}", "a key has over 256 dots"},
      {"x = " + repeated("[", 200'000), "nested"},
      {"x = " + repeated("{a = ", 200'000), "nested"},
      {"install_id = 'test1234'\n" + repeated("[[billing.rate]]\nrate = 1\n", 10'001), "10000"}};
  for (const auto& [text, cause] : cases) EXPECT_THAT(try_parse(text).error(), HasSubstr(cause));
}

TEST(ConfigFile, TheExampleIsValidWithItsWindowOffAndOn) {
  const auto* path = CAPACITY_SOURCE_DIR "/etc/capacity.toml";
  const auto config = load_config(path);
  ASSERT_TRUE(config) << config.error();
  EXPECT_TRUE(config->pools.at(0).windows.empty());

  auto text = read_file(path).value();
  for (auto at = text.find("# [[pool"); text[at] == '#'; at = text.find('\n', at) + 1) {
    text.erase(at, 2);
  }
  const auto with_window = parse_config(text, path, cloud_kinds());
  ASSERT_TRUE(with_window) << with_window.error();
  EXPECT_EQ(with_window->pools.at(0).windows.size(), 1U);
}

TEST(ConfigFile, RefusesATimeZoneThatTheHostDoesNotHave) {
  auto text = read_file(CAPACITY_SOURCE_DIR "/etc/capacity.toml").value();
  text +=
      "[[pool.a100.window]]\nname = 'w'\ndays = 'daily'\nfrom = '9:00'\nto = '10:00'\n"
      "machines = 1\naccounts = 'vision'\ntime_zone = 'Europe/Berlni'\n";
  const auto path = ::testing::TempDir() + fmt::format("zone-{}.toml", getpid());
  ASSERT_TRUE(write_file(path, text));
  const auto config = load_config(path);
  std::filesystem::remove(path);
  EXPECT_THAT(config ? "no error" : config.error(), HasSubstr("no time zone 'Europe/Berlni'"));
}

}  // namespace
}  // namespace capacity::test
