#include <gmock/gmock.h>

#include "capacity/text.h"
#include "providers/shared/json_fields.h"
#include "system/files.h"
#include "tests/providers/overrides_file.h"

namespace capacity::test {
namespace openstack {

using Phase = OrderView::Phase;
using Level = Finding::Level;
using testing::HasSubstr;
using testing::IsEmpty;
using testing::Not;

constexpr const char* kCloud = "kind = \"openstack\"\ncredentials = \"/replaced.yaml\"\n";

std::string server(int number) {
  return fmt::format("0000000{}-aaaa-4bbb-8ccc-dddddddddddd", number);
}

Row listed(const std::string& release, int count = 6) {
  std::vector<std::string> ids;
  for (int number = 1; number <= count; ++number) ids.push_back('"' + server(number) + '"');
  Row row{
      release == "shelve" ? "Shelve" : "Stop",
      kCloud,
      fmt::format("kind = \"listed\"\nrelease = \"{}\"\nservers = [{}]", release, join(ids, ", ")),
      {"strays"}};
  if (release == "stop") row.lacks.insert("quota");
  return row;
}

Row created(const std::string& more = {}) {
  return {
      "Create", std::string(kCloud) + R"(compute_path = "/compute/v2.1")",
      fmt::format("kind = \"on-demand\"\nflavor = \"g1\"\nimage = \"{}\"\n{}", server(9), more)};
}

TEST(OpenStackListed, NoticesAFailedUnshelveInSecondsAndQuotesTheLog) {
  Rig rig(listed("shelve"));
  rig.cloud->set_stock(Rig::kSource, 0);
  const auto before = rig.now();
  ASSERT_TRUE(rig.until(rig.order(1), Phase::kFailed));
  EXPECT_LT(rig.now() - before, 1min);
  EXPECT_THAT(rig.errors.back().message, HasSubstr("has an error in schedule_instances"));
}

TEST(OpenStackListed, HasNoMoreThanItLists) {
  Rig rig(listed("shelve", 2));
  const auto first = rig.order(1);
  const auto second = rig.order(2);
  ASSERT_TRUE(rig.until(first, Phase::kGranted));
  EXPECT_FALSE(rig.orders.contains(second));
  EXPECT_TRUE(rig.had_error(CloudError::Kind::kNoCapacity));
  rig.orders[first].unwanted = {server(1)};
  ASSERT_TRUE(rig.until([&] { return rig.orders[first].machines.empty(); }));
  rig.obtain(2);
  rig.release(first);
  ASSERT_TRUE(rig.until(first, Phase::kAbsent));
  rig.pass(1min);
  EXPECT_EQ(rig.running().size(), 2U) << "the server that it gave back is another order's now";
}

TEST(OpenStackListed, ShelvesAServerThatIsUpForNobodyUnlessItIsLocked) {
  Rig rig(listed("shelve"));
  rig.control({"start", server(2)});
  rig.control({"lock", server(1)});
  rig.control({"start", server(1)});
  ASSERT_TRUE(rig.until([&] { return rig.states[server(2)] == CloudMachine::State::kGone; }));
  EXPECT_THAT(rig.cloud->billable(), testing::ElementsAre(HasSubstr(server(1) + " ACTIVE")));
  EXPECT_THAT(rig.findings(Level::kWarning), HasSubstr(server(1) + " is locked"));
}

TEST(OpenStackListed, StopsABrokenServerSoThatItCanBeShelved) {
  Rig rig(listed("shelve"));
  const auto key = rig.obtain(1);
  rig.control({"break", server(1)});
  ASSERT_TRUE(rig.until([&] { return rig.states[server(1)] == CloudMachine::State::kEnding; }));
  rig.control({"lock", server(1)});
  rig.release(key);
  rig.round();
  ASSERT_TRUE(rig.had_error(CloudError::Kind::kAuth));
  EXPECT_THAT(rig.errors.back().message, HasSubstr("is locked"));
  rig.control({"unlock", server(1)});
  EXPECT_TRUE(rig.release_all());
}

TEST(OpenStackListed, ReadsRestingServersSeldom) {
  Rig rig(listed("stop"));
  rig.round();
  const auto reads = rig.calls("servers.show").size();
  rig.obtain(1);
  const auto calls = rig.calls("servers.show");
  for (auto at = reads; at < calls.size(); ++at)
    EXPECT_THAT(calls[at].target, HasSubstr(server(1)));
}

TEST(OpenStackListed, AServerOutsideTheRulesOrInTwoSourcesHoldsUpNoOther) {
  Rig rig(listed("shelve", 2));
  rig.source.settings.values["servers"] = std::vector{server(7), server(1), server(2)};
  rig.restart();
  EXPECT_THAT(rig.findings(Level::kError),
              HasSubstr("the secret is good, but the credential lacks 3 access rules"));
  rig.obtain(2);
  EXPECT_EQ(rig.calls("servers.show").front().status, 401);

  auto other = rig.source;
  other.name = "other";
  other.settings.values["servers"] = std::vector{server(1)};
  const auto second = rig.connection->make_provider(rig.pool, other);
  EXPECT_EQ(second->observe({}).value().orders.size(), 0U);
  EXPECT_THAT(second->check(),
              testing::Contains(testing::Field(&Finding::what, HasSubstr("in another source"))));
}

TEST(OpenStackCreated, CreatesAllInOneCallWithWhatTheSourceSays) {
  Rig rig(created(fmt::format(R"(networks = ["{}"]
security_groups = ["slurm"]
key_name = "admin"
volume_gb = 200)",
                              server(8))));
  rig.obtain(3);
  ASSERT_EQ(rig.calls("servers.create").size(), 1U);
  const auto body = Json::parse(rig.calls("servers.create")[0].body)["server"];
  EXPECT_EQ(body["min_count"], 3);
  EXPECT_EQ(body["networks"][0]["uuid"], server(8));
  EXPECT_EQ(body["security_groups"][0]["name"], "slurm");
  EXPECT_EQ(body["key_name"], "admin");
  EXPECT_EQ(body["block_device_mapping_v2"][0]["delete_on_termination"], true);
}

TEST(OpenStackCreated, NeverRepeatsACreateWhoseOutcomeIsUnknown) {
  for (const auto fault : {standins::Fault::Kind::kLoseReply, standins::Fault::Kind::kFail}) {
    Rig rig(created());
    rig.control({"lag", "10s"});
    rig.cloud->add_fault({fault, "servers.create"});
    EXPECT_EQ(rig.until(rig.order(2), Phase::kGranted), fault == standins::Fault::Kind::kLoseReply);
    EXPECT_EQ(rig.calls("servers.create").size(), 1U);
  }
}

TEST(OpenStackCreated, BelievesNoListThatLeavesOutAServer) {
  Rig rig(created());
  const auto key = rig.obtain(2);
  rig.control({"lag", "1d"});
  rig.round();
  EXPECT_EQ(rig.orders[key].machines.size(), 2U);
  EXPECT_TRUE(rig.release_all());
}

TEST(OpenStackCreated, SortsEachRefusalByWhatCouldMendIt) {
  using Kind = CloudError::Kind;
  const struct {
    std::vector<std::vector<std::string>> controls;
    Kind kind;
    const char* says;
  } cases[] = {
      {{{"unified-limits"}, {"quota", Rig::kSource, "1"}}, Kind::kQuota, "is over a limit"},
      {{{"port-quota", "1"}}, Kind::kQuota, "Maximum number of ports exceeded"},
      {{{"port-quota", "0"}}, Kind::kQuota, "The number of defined ports"},
      {{{"fail-builds"}}, Kind::kNoCapacity, "Exceeded maximum number of retries"},
      {{{"networks", "2"}}, Kind::kPermanent, "set the source's networks"},
  };
  for (const auto& c : cases) {
    SCOPED_TRACE(c.says);
    Rig rig(created());
    rig.control({"stranger", Rig::kSource});
    for (const auto& words : c.controls) rig.control(words);
    EXPECT_FALSE(rig.until(rig.order(1), Phase::kGranted));
    EXPECT_THAT(rig.errors, testing::SizeIs(1));
    EXPECT_EQ(rig.errors.at(0).kind, c.kind);
    EXPECT_THAT(rig.errors.at(0).message, HasSubstr(c.says));
    EXPECT_THAT(rig.cloud->resources(), IsEmpty());
  }
}

TEST(OpenStackListed, AnUnshelveOverAUnifiedLimitIsOverQuota) {
  Rig rig(listed("shelve"));
  rig.control({"unified-limits"});
  rig.control({"quota", Rig::kSource, "0"});
  EXPECT_FALSE(rig.until(rig.order(1), Phase::kGranted));
  EXPECT_EQ(rig.errors.at(0).kind, CloudError::Kind::kQuota);
}

TEST(OpenStackCreated, AServerThatNeverRanIsNotBilledButOneThatBrokeIs) {
  Rig rig(created());
  const auto broken = rig.obtain(1);
  rig.control({"break", *rig.running().begin()});
  rig.cloud->set_stock(Rig::kSource, 0);
  const auto unbuilt = rig.order(1);
  ASSERT_TRUE(rig.until(unbuilt, Phase::kFailed));
  rig.orders.clear();
  rig.round();
  EXPECT_TRUE(rig.views[broken].machines.at(0).billed);
  EXPECT_FALSE(rig.views[unbuilt].machines.at(0).billed);
}

TEST(OpenStackShape, HasTheTopologyThatTheFlavorFixes) {
  const struct {
    std::map<std::string, std::string> specs;
    int threads;
    int sockets;
  } cases[] = {
      {{}, 0, 0},
      {{{"hw:cpu_threads", "2"}}, 2, 0},
      {{{"hw:cpu_threads", "2"}, {"hw:cpu_sockets", "4"}}, 2, 4},
      {{{"hw:cpu_cores", "24"}, {"hw:cpu_sockets", "2"}}, 2, 2},
      {{{"hw:cpu_cores", "12"}, {"hw:cpu_threads", "2"}}, 2, 4},
      {{{"hw:cpu_threads", "5"}, {"hw:cpu_sockets", "many"}}, 0, 0},
      {{{"hw:cpu_threads", "32"}, {"hw:cpu_sockets", "32"}}, 0, 0},
  };
  for (const auto& c : cases) {
    Rig rig(created());
    for (const auto& [key, value] : c.specs) rig.control({"extra-spec", key, value});
    const auto shape = rig.connection->shape("g1", "").value();
    EXPECT_EQ(std::pair(shape.threads_per_core, shape.sockets), std::pair(c.threads, c.sockets));
  }
}

Json last_create(const Rig& rig) { return Json::parse(rig.calls("servers.create").back().body); }

TEST(OpenStackOverrides, GiveUserDataHintsAndVolumesAndAreReadAgainForEachOrder) {
  Rig rig(created("volume_gb = 50"));
  write_body_overrides(rig, R"({"server": {"user_data": "c2VjcmV0", "metadata": {"team": "vision"},
      "block_device_mapping_v2": [{"source_type": "blank", "destination_type": "volume",
                                   "volume_size": 500, "volume_type": "nvme"}]},
      "os:scheduler_hints": {"group": "00000000-aaaa-4bbb-8ccc-dddddddddddd"}})");
  rig.obtain(2);
  auto body = last_create(rig);
  EXPECT_EQ(body["server"]["user_data"], "c2VjcmV0");
  EXPECT_EQ(body["server"]["metadata"].size(), 4U);
  EXPECT_EQ(body["server"]["block_device_mapping_v2"][0]["volume_size"], 50);
  EXPECT_EQ(body["server"]["block_device_mapping_v2"][1]["volume_type"], "nvme");
  EXPECT_EQ(body["os:scheduler_hints"]["group"], server(0));
  EXPECT_THAT(rig.changes, testing::Each(Not(HasSubstr("c2VjcmV0"))));

  rig.source.settings.values.erase("volume_gb");
  rig.restart();
  write_body_overrides(rig, R"({"server": {"block_device_mapping_v2": [{"boot_index": 0,
      "source_type": "image", "destination_type": "volume", "volume_size": 200,
      "volume_type": "ssd"}]}})");
  rig.obtain(1);
  body = last_create(rig);
  EXPECT_EQ(body["server"]["block_device_mapping_v2"][0]["uuid"], server(9));
  EXPECT_FALSE(body["server"].contains("user_data"));
  EXPECT_TRUE(rig.release_all()) << "the volumes go with their servers";
}

TEST(OpenStackOverrides, APortServesOneServerAtATime) {
  Rig rig(created());
  write_body_overrides(rig, R"({"server": {"networks": [{"port": ")" + server(5) + R"("}]}})");
  rig.obtain(1);
  EXPECT_EQ(last_create(rig)["server"]["networks"][0]["port"], server(5));
  EXPECT_FALSE(rig.until(rig.order(1), Phase::kGranted));
  EXPECT_EQ(rig.errors.at(0).kind, CloudError::Kind::kNoCapacity);
  ASSERT_TRUE(rig.release_all());
  rig.obtain(1);
}

TEST(OpenStackOverrides, ABrokenFileLaunchesNothingShowsNoSecretAndBlocksNoRelease) {
  Rig rig(created());
  rig.obtain(1);
  const std::pair<const char*, const char*> cases[] = {
      {R"({"server": {"user_data": "c2VjcmV0)", "not JSON"},
      {R"({"server": {"user_data": "echo c2VjcmV0"}})", "server.user_data must be base64"},
      {R"({"server": {"max_count": 9}})", "server.max_count cannot be overridden"},
      {R"({"server": {"metadata": null}})", "server.metadata must be an object"},
      {R"({"server": {"block_device_mapping_v2": [{"delete_on_termination": false}]}})",
       "delete_on_termination cannot be"},
      // Only Nova knows this mistake, and it quotes all that it was sent.
      {R"({"server": {"a": 1, "user_data": "c2VjcmV0"}})", "('a' was unexpected)"},
  };
  for (const auto& [text, says] : cases) {
    write_body_overrides(rig, text);
    EXPECT_FALSE(rig.until(rig.order(1), Phase::kGranted)) << text;
    ASSERT_THAT(rig.errors, Not(IsEmpty()));
    EXPECT_THAT(
        rig.errors.back().message,
        testing::AllOf(HasSubstr(says), Not(HasSubstr("c2VjcmV0")), Not(HasSubstr("flavorRef"))));
  }
  write_body_overrides(rig, "{");
  EXPECT_THAT(rig.findings(Level::kError), HasSubstr("overrides.json: it is not JSON"));
  EXPECT_EQ(rig.boots(), 1);
  EXPECT_TRUE(rig.release_all());
}

TEST(OpenStackPolicy, GrantsNothingThatTheSourceDoesNotUse) {
  for (const auto& row : {listed("shelve", 1), listed("stop", 1), created()}) {
    Rig rig(row);
    rig.provider->check();
    rig.obtain(1);
    EXPECT_TRUE(rig.release_all());
    rig.cloud->set_stock(Rig::kSource, 0);
    EXPECT_FALSE(rig.until(rig.order(1), Phase::kGranted));
    EXPECT_EQ(rig.control({"unused-permissions"}), "") << row.name;

    const auto policy = rig.connection->policy({rig.source}).value();
    for (const auto& rule : Json::parse(policy.json)) {
      EXPECT_THAT(policy.terraform, HasSubstr("path    = " + rule["path"].dump()));
    }
  }
}

TEST(OpenStackCheck, NamesEachMistakeWithItsFix) {
  const auto rules = [](const char* json) {
    return [json](Rig& rig) { ASSERT_TRUE(rig.cloud->enforce(json)); };
  };
  const struct {
    std::function<void(Rig&)> spoil;
    Level level;
    const char* says;
  } cases[] = {
      {[](Rig& r) { r.control({"revoke-credentials"}); }, Level::kError, "its secret is wrong"},
      {rules(R"([{"service":"compute","method":"GET","path":"/compute/v2.1/limits"}])"),
       Level::kError, "the secret is good, but the credential lacks 4 access rules"},
      {rules("[]"), Level::kWarning, "has no access rules"},
      {rules(R"([{"service":"compute","method":"GET","path":"/**"}])"), Level::kWarning,
       "allows more than the broker needs"},
      {[](Rig& r) {
         r.context.config.settings.values.erase("compute_path");
         r.restart();
         ASSERT_TRUE(r.cloud->enforce(r.connection->policy({r.source})->json));
       },
       Level::kError, R"(set compute_path = "/compute/v2.1")"},
      {[](Rig& r) { r.pool.cpus *= 2; }, Level::kError, "but pool gpu promises 192 CPUs"},
      {[](Rig& r) {
         r.control({"quota", Rig::kSource, "2"});
       },
       Level::kWarning, "holds 2 such machines, and pool gpu allows 6"},
  };
  for (const auto& c : cases) {
    Rig rig(created());
    EXPECT_EQ(rig.findings(c.level), "");
    c.spoil(rig);
    rig.restart();
    EXPECT_THAT(rig.findings(c.level), HasSubstr(c.says));
  }
}

std::string with_each(std::string text, const std::string& from, const std::string& to) {
  for (auto at = text.find(from); at != std::string::npos; at = text.find(from, at + to.size())) {
    text.replace(at, from.size(), to);
  }
  return text;
}

TEST(OpenStackCredentials, ABadCloudsYamlIsNamedAndNeverQuoted) {
  Rig rig(created());
  const auto path = rig.context.config.settings.get("credentials");
  const auto good = read_file(path).value();
  const auto secret = good.substr(good.find("secret: \"") + 9, 64);
  const auto id = good.substr(good.find("_id: \"") + 6, 32);
  const struct {
    std::string text;
    const char* says;
    mode_t mode = 0600;
  } cases[] = {
      {"\xEF\xBB\xBF# From the dashboard\r\n\r\n" + with_each(good, "\n", "\r\n"), ""},
      {with_each(good, "/v3\n", "/\n"), ""},
      {good, "chmod 600", 0644},
      {with_each(good, secret + '"', secret + "\\q"), "this is not YAML"},
      {"", "has no entry under clouds:"},
      {good + "  second:\n    region_name: x\n", "has the entries openstack, second; set entry"},
      {with_each(good, "application_credential_secret", "password"), "must hold an application"},
      {with_each(good, id, secret), "its id or auth_url is wrong"},
      {with_each(good, "RegionOne", "Mars"), "are: RegionOne, RegionTwo; correct region_name"},
  };
  for (const auto& c : cases) {
    ASSERT_TRUE(write_file(path, c.text, c.mode));
    rig.restart();
    const auto said = rig.findings(Level::kError);
    EXPECT_EQ(said.empty(), *c.says == '\0') << said;
    EXPECT_THAT(said, HasSubstr(c.says));
    EXPECT_THAT(said, Not(HasSubstr(secret.substr(8, 16))));
  }
}

TEST(OpenStackCredentials, TheCaFileMayComeFromCloudsYaml) {
  Rig rig(created(), true);
  auto& settings = rig.context.config.settings;
  const auto path = settings.get("credentials");
  ASSERT_TRUE(write_file(
      path, read_file(path).value() + "    cacert: " + settings.get("ca_file") + "\n", 0600));
  settings.values.erase("ca_file");
  rig.restart();
  EXPECT_THAT(rig.findings(Level::kError), IsEmpty());
}

}  // namespace openstack

INSTANTIATE_TEST_SUITE_P(OpenStack, Conformance,
                         testing::Values(openstack::listed("shelve"), openstack::listed("stop"),
                                         openstack::created()),
                         row_name);

}  // namespace capacity::test
