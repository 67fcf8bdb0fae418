#include <gmock/gmock.h>

#include "capacity/text.h"
#include "providers/shared/json_fields.h"
#include "providers/terraform/workspace.h"
#include "system/files.h"
#include "tests/providers/rig.h"

namespace capacity::test {

Row magic_castle() {
  return {"MagicCastle",
          "kind = \"terraform\"\nworkspace = \"ws-1\"\ncredentials = \"/replaced\"",
          R"(kind = "listed"
instances = ["node1", "node2", "node3", "node4", "node5", "node6"])",
          {"strays"}};
}

INSTANTIATE_TEST_SUITE_P(Terraform, Conformance, testing::Values(magic_castle()), row_name);

namespace terraform_tests {

using Level = Finding::Level;
using Phase = OrderView::Phase;
using testing::HasSubstr;
using testing::Not;
using testing::SizeIs;

TEST(Terraform, OrdersThatArriveDuringARunShareTheNext) {
  Rig rig(magic_castle());
  rig.order(1);
  rig.order(1);
  ASSERT_TRUE(rig.until([&] { return !rig.calls("runs.create").empty(); }));
  rig.order(1);
  rig.round();
  rig.obtain(2);
  EXPECT_EQ(rig.boots(), 5);
  EXPECT_THAT(rig.calls("runs.create"), SizeIs(2));
  EXPECT_TRUE(rig.release_all());
  EXPECT_THAT(rig.calls("runs.create"), SizeIs(3));
}

TEST(Terraform, EditsOnlyItsOwnNamesAndTargetsAsMagicCastleDoes) {
  Rig rig(magic_castle());
  rig.control({"set-variable", "[\n  \"gpu-node1\",\n]\n"});
  rig.obtain(1);
  EXPECT_EQ(rig.control({"variable"}), R"(["gpu-node1","node1"])");
  EXPECT_TRUE(rig.release_all());
  EXPECT_EQ(rig.control({"variable"}), R"(["gpu-node1"])");
  const auto run = Json::parse(rig.calls("runs.create").back().body);
  EXPECT_THAT(
      json_at(run, "data", "attributes", "target-addrs").get<std::vector<std::string>>(),
      testing::ElementsAre(
          R"(module.openstack.module.provision.terraform_data.deploy_puppetserver_files["puppet1"])",
          R"(module.openstack.openstack_compute_instance_v2.instances["node1"])"));
}

TEST(Terraform, TwoSourcesShareTheVariableAndOneRunAtATime) {
  Rig rig(magic_castle());
  auto second = rig.source;
  second.name = "second";
  second.settings.values["instances"] = std::vector<std::string>{"big1"};
  rig.cloud->add_source(rig.pool, second);
  const auto other = rig.connection->make_provider(rig.pool, second);
  std::vector<OrderSpec> theirs = {{.key = {"other"}, .count = 1}};
  const auto ours = rig.order(1);
  EXPECT_TRUE(rig.until([&] {
    const auto seen = other->observe(theirs).value();
    for (const auto& step : other->advance(theirs, seen)) theirs[0].progress = step.progress;
    EXPECT_LE(std::ssize(rig.calls("runs.create")), rig.boots() + 1);
    return seen.orders.at(0).phase == Phase::kGranted && rig.views[ours].phase == Phase::kGranted;
  }));
  EXPECT_EQ(rig.control({"variable"}), R"(["node1","big1"])");
}

TEST(Terraform, AFailedApplyIsTheOrdersReason) {
  Rig rig(magic_castle());
  rig.control({"fail-apply", "Unable to find image Rocky-9"});
  EXPECT_FALSE(rig.until(rig.order(1), Phase::kGranted));
  EXPECT_THAT(rig.errors.at(0).message,
              testing::EndsWith("errored: Error: Unable to find image Rocky-9"));
  EXPECT_EQ(rig.control({"variable"}), "[]");
}

TEST(TerraformLog, TellsWhatBecameOfEachInstanceAndOfNothingElse) {
  const auto log = terraform::parse_run_log(
      "module.m.aws_instance.all[\"a\"]: Creation complete after 9s [id=i-1]\r\n"
      "module.m.aws_network_interface.nic[\"b\"]: Creation complete after 1s [id=eni-1]\n"
      "module.m.aws_instance.all[\"b\"]: Still creating... [10s elapsed]\n"
      "\nError: Forbidden\nProject p is over a limit for [cores]\n\n"
      "  with aws_instance.all[\"c\"],\n"
      "\nError: The provisioner failed\n\n"
      "\nWarning: Deprecated\n\n  with module.m.aws_instance.all[\"a\"],\n",
      "run-1");
  EXPECT_THAT(log.made, testing::ElementsAre("a"));
  ASSERT_THAT(log.errors, testing::ElementsAre(testing::Key("c")));
  EXPECT_EQ(log.errors.at("c").kind, CloudError::Kind::kQuota);
  EXPECT_EQ(log.first_error.value().message,
            "run-1: Error: Forbidden Project p is over a limit for [cores]");
}

TEST(Terraform, APartlyFailedApplyGrantsTheOrdersThatItFilled) {
  Rig rig(magic_castle());
  rig.cloud->set_stock(Rig::kSource, 2);
  const auto small = rig.order(1);
  EXPECT_FALSE(rig.until(rig.order(2), Phase::kGranted));
  EXPECT_EQ(rig.views[small].phase, Phase::kGranted);
  EXPECT_THAT(rig.running(), SizeIs(1));
}

TEST(Terraform, AServerThatIsLeftInErrorIsNotGrantedOrBilled) {
  for (const bool structured : {false, true}) {
    Rig rig(magic_castle());
    if (structured) rig.control({"structured-logs"});
    rig.cloud->set_stock(Rig::kSource, 1);
    const auto good = rig.order(1);
    const auto bad = rig.order(1);
    ASSERT_TRUE(
        rig.until([&] { return !rig.errors.empty() || rig.views[bad].phase == Phase::kGranted; }));
    ASSERT_THAT(rig.errors, SizeIs(1));
    EXPECT_EQ(rig.errors[0].kind, CloudError::Kind::kNoCapacity);
    EXPECT_THAT(rig.errors[0].message, HasSubstr("unexpected state 'ERROR'"));
    EXPECT_TRUE(rig.until([&] {
      for (const auto& machine : rig.views[bad].machines) EXPECT_FALSE(machine.billed);
      return !rig.orders.contains(bad);
    }));
    EXPECT_EQ(rig.views[good].phase, Phase::kGranted);
    EXPECT_TRUE(rig.views[good].machines.at(0).billed);
    EXPECT_TRUE(rig.release_all());
  }
}

TEST(Terraform, NorIsItIfTheReplyThatNamedItsRunWasLost) {
  Rig rig(magic_castle());
  rig.cloud->set_stock(Rig::kSource, 0);
  rig.cloud->add_fault({standins::Fault::Kind::kLoseReply, "runs.create"});
  EXPECT_FALSE(rig.until(rig.order(1), Phase::kGranted));
  EXPECT_THAT(rig.cloud->resources(), testing::IsEmpty());
}

TEST(Terraform, EachOrderOfAFailedRunGetsItsOwnReason) {
  Rig rig(magic_castle());
  rig.cloud->set_stock(Rig::kSource, 0);
  rig.control({"quota", Rig::kSource, "1"});
  rig.order(1);
  EXPECT_FALSE(rig.until(rig.order(1), Phase::kGranted));
  ASSERT_THAT(rig.errors, SizeIs(2));
  EXPECT_EQ(rig.errors[0].kind, CloudError::Kind::kNoCapacity);
  EXPECT_EQ(rig.errors[1].kind, CloudError::Kind::kQuota);
}

TEST(Terraform, SaysThatSomeoneElsesUnconfirmedRunHoldsUpOrdersAndReleases) {
  Rig rig(magic_castle());
  const auto old = rig.obtain(1);
  rig.control({"plan"});
  const auto key = rig.order(1);
  ASSERT_TRUE(rig.until(key, Phase::kQueued));
  const auto says = HasSubstr("run-theirs1 waits for someone to confirm or discard it");
  EXPECT_THAT(rig.views[key].error.value_or(CloudError{}).message, says);
  EXPECT_THAT(rig.findings(Level::kWarning), says);
  EXPECT_THAT(rig.errors, testing::IsEmpty());

  rig.release(old);
  rig.round();
  ASSERT_THAT(rig.errors, SizeIs(1));
  EXPECT_THAT(rig.errors[0].message, testing::AllOf(HasSubstr("node1 cannot be removed"), says));
  rig.control({"discard"});
  EXPECT_TRUE(rig.until(key, Phase::kGranted));
  EXPECT_TRUE(rig.release_all());
}

TEST(TerraformVariableSet, GivesTheListUntilTheWorkspaceHasItsOwn) {
  Rig rig(magic_castle());
  rig.control({"set-variable", ""});
  EXPECT_THAT(rig.findings(Level::kError), HasSubstr("needs a Terraform variable pool"));
  rig.control({"variable-set", R"(["gpu-node1"])"});
  EXPECT_EQ(rig.findings(Level::kError), "");
  rig.obtain(1);
  EXPECT_EQ(rig.control({"variable"}), R"(["gpu-node1","node1"])");
  EXPECT_TRUE(rig.release_all());

  rig.control({"set-variable", ""});
  rig.control({"variable-set", "[]"});
  EXPECT_THAT(rig.findings(Level::kError), HasSubstr("set0 and set1 differ"));
}

TEST(TerraformVariableSet, WithPriorityIsAnError) {
  Rig rig(magic_castle());
  rig.control({"priority-set", "[]"});
  EXPECT_THAT(rig.findings(Level::kError), HasSubstr("set0 has priority"));
}

TEST(TerraformRights, ComeFromTheWorkspaceAndAllRelease) {
  Rig rig(magic_castle());
  const auto policy = Json::parse(rig.connection->policy({rig.source})->json);
  const struct {
    const char* permission;
    const char* level;
    std::vector<std::string> lacks;
  } cases[] = {{"runs", "apply", {}},
               {"runs", "plan", {"can-queue-apply"}},
               {"variables", "read", {"can-update-variable"}}};
  for (const auto& c : cases) {
    auto less = policy;
    less["data"]["attributes"][c.permission] = c.level;
    ASSERT_TRUE(rig.cloud->enforce(less.dump()));
    const auto rights = rig.provider->rights().value();
    EXPECT_THAT(rights, SizeIs(2));
    for (const auto& right : rights) {
      EXPECT_TRUE(right.releases);
      EXPECT_EQ(right.held, !contains(c.lacks, right.name)) << right.name;
    }
    EXPECT_EQ(rig.findings(Level::kError), "") << "it would be told twice";
  }
}

TEST(Terraform, AFailedRemovalIsReportedAndTriedAgain) {
  Rig rig(magic_castle());
  rig.obtain(1);
  rig.control({"fail-apply", "Error deleting server"});
  EXPECT_TRUE(rig.release_all());
  EXPECT_THAT(rig.errors.at(0).message, HasSubstr("Error deleting server"));
}

TEST(Terraform, WaitsWithAReasonWhileSomeoneHoldsTheLock) {
  Rig rig(magic_castle());
  rig.control({"lock"});
  const auto key = rig.order(1);
  ASSERT_TRUE(rig.until(key, Phase::kQueued));
  EXPECT_THAT(rig.views[key].error.value_or(CloudError{}).message, HasSubstr("locked"));
  EXPECT_THAT(rig.findings(Level::kWarning), HasSubstr("unlock it"));
  EXPECT_EQ(rig.control({"variable"}), "[]");
  rig.control({"unlock"});
  EXPECT_TRUE(rig.until(key, Phase::kGranted));
}

TEST(Terraform, SaysSoIfARunMakesNoSuchInstance) {
  Rig rig(magic_castle());
  rig.source.settings.values["instances"] = std::vector<std::string>{"typo1"};
  rig.restart();
  EXPECT_FALSE(rig.until(rig.order(1), Phase::kGranted));
  EXPECT_THAT(rig.errors.at(0).message, HasSubstr("made no instance typo1"));
}

TEST(Terraform, WithNoOutputAnAddressComesFromTheResolver) {
  auto row = magic_castle();
  row.source = "kind = \"listed\"\ninstances = [\"localhost\"]";
  Rig rig(row);
  rig.context.config.settings.values.erase("addresses_output");
  rig.restart();
  ASSERT_TRUE(rig.cloud->enforce(rig.connection->policy({rig.source})->json));
  EXPECT_EQ(rig.views[rig.obtain(1)].machines.at(0).addresses.at(0), "127.0.0.1");
}

TEST(Terraform, AListedInstanceThatExistsForNoOrderIsAStray) {
  Rig rig(magic_castle());
  rig.obtain(2);
  rig.orders.clear();
  rig.round();
  EXPECT_THAT(rig.orders, SizeIs(2));
  EXPECT_THAT(rig.running(), SizeIs(2));
  EXPECT_TRUE(rig.release_all());
}

TEST(TerraformCheck, TellsAWrongTokenFromARefusedRuleAndWarnsOfAnOwners) {
  Rig rig(magic_castle());
  EXPECT_EQ(rig.findings(Level::kWarning), "");
  const auto policy = Json::parse(rig.connection->policy({rig.source})->json);
  for (const char* permission : {"variables", "state-versions"}) {
    auto less = policy;
    less["data"]["attributes"][permission] = "none";
    ASSERT_TRUE(rig.cloud->enforce(less.dump()));
    EXPECT_THAT(rig.findings(Level::kError), HasSubstr("scapacity policy test")) << permission;
  }
  rig.control({"owner-token"});
  EXPECT_THAT(rig.findings(Level::kWarning), HasSubstr("is an owner's"));
  rig.control({"set-variable", "concat(a, b)"});
  EXPECT_THAT(rig.findings(Level::kError), HasSubstr("a plain list of names"));

  ASSERT_TRUE(write_file(rig.context.config.settings.get("credentials"), "hunter2", 0600));
  const auto wrong = rig.findings(Level::kError);
  EXPECT_THAT(wrong, HasSubstr("check credentials"));
  EXPECT_THAT(wrong, Not(HasSubstr("hunter2")));
}

TEST(TerraformToken, IsReadAloneOrFromTerraformsOwnFile) {
  for (const char* text :
       {"a.b", "\xEF\xBB\xBF a.b\r\n\r\n", R"({"credentials": {"host": {"token": "a.b"}}})"}) {
    EXPECT_EQ(terraform::parse_token(text, "host").value_or(""), "a.b");
  }
  for (const char* text : {"", "token = \"a.b\"", "a.b\nX-Other: 1", R"({"credentials": {}})"}) {
    EXPECT_FALSE(terraform::parse_token(text, "host")) << text;
  }
}

}  // namespace terraform_tests
}  // namespace capacity::test
