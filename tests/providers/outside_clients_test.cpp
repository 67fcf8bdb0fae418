#include <fcntl.h>
#include <gmock/gmock.h>
#include <boost/algorithm/string/replace.hpp>
#include <csignal>
#include <cstdlib>
#include <thread>

#include "capacity/text.h"
#include "providers/ec2/api.h"
#include "providers/ec2/overrides.h"
#include "providers/ec2/parameters.h"
#include "system/descriptor.h"
#include "system/process.h"
#include "tests/providers/azure_rows.h"
#include "tests/providers/ec2_recorder.h"
#include "tests/providers/ec2_rows.h"

// Against programs that we did not write.
namespace capacity::test::outside {

namespace fs = std::filesystem;

fs::path client_file(const char* name) {
  return fs::path(CAPACITY_SOURCE_DIR) / "tests/providers/clients" / name;
}

std::map<std::string, std::string> environment() {
  return {{"AWS_EC2_METADATA_DISABLED", "true"}, {"no_proxy", "127.0.0.1"}, {"TZ", "UTC"}};
}

std::string run_script(const std::string& python, const char* script,
                       std::vector<std::string> command) {
  command.insert(command.begin(), {python, client_file(script)});
  const auto finished = run_program(command, {.environment = environment(), .timeout = 4min});
  if (!finished || finished->status != 0) {
    throw std::runtime_error(finished ? finished->output + finished->errors : finished.error());
  }
  return finished->output;
}

class OutsideClients : public testing::Test {
 protected:
  void SetUp() override {
    const char* prefix = std::getenv("CAPACITY_TEST_CLIENTS");
    bin_ = fs::path(prefix == nullptr ? "/opt/slurm-capacity-tests" : prefix) / "bin";
    if (fs::exists(bin_ / "moto_server")) return;
    const char* ci = std::getenv("CI");
    ASSERT_STRNE(ci, "true") << "CI needs " << bin_
                             << "; run scripts/install-deps, with micromamba";
    GTEST_SKIP() << "no " << bin_ << "; run scripts/install-deps, with micromamba on PATH";
  }

  void TearDown() override {
    if (!moto_) return;
    kill(*moto_, SIGKILL);
    wait_for_exit(*moto_, 1min);
  }

  std::string python(const char* script, const std::vector<std::string>& arguments = {}) const {
    return run_script(bin_ / "python", script, arguments);
  }

  // Returns its address.
  std::string start_moto(const fs::path& log) {
    const Descriptor output(open(log.c_str(), O_WRONLY | O_CREAT | O_CLOEXEC, 0600));
    moto_ = spawn({bin_ / "moto_server", "-H", "127.0.0.1", "-p", "0"},
                  {.environment = environment(), .output = output.get(), .errors = output.get()})
                .value();
    for (int waited = 0; waited < 1800; ++waited) {
      const auto text = read_file(log).value();
      const auto from = text.find("http://127.0.0.1:");
      if (const auto to = text.find('\n', from); to != std::string::npos)
        return text.substr(from, to - from);
      std::this_thread::sleep_for(100ms);
    }
    throw std::runtime_error("moto did not start: " + read_file(log).value());
  }

 private:
  fs::path bin_;
  std::optional<pid_t> moto_;
};

// Our parameters for each entry, as a source that names it would read them.
Json our_encoding(const fs::path& file) {
  Pool pool;
  const auto queues = Json::parse(read_file(file).value());
  for (const auto& [queue, resources] : queues.items()) {
    for (const auto& [resource, arguments] : resources.items()) {
      pool.sources.push_back(
          {.name = resource, .pool = queue, .settings = {{{"overrides_file", file}}}});
    }
  }
  Json encoded;
  for (const auto& source : pool.sources) {
    const ec2::Overrides overrides(source, {pool});
    const auto fields = overrides.read().and_then(ec2::run_instances_parameters);
    EXPECT_TRUE(fields) << fields.error();
    const auto list = fields.value_or(FormFields{});
    encoded[overrides.entry()] = standins::Fields(list.begin(), list.end());
  }
  return encoded;
}

TEST_F(OutsideClients, OurEncodingOfOverridesIsBotocores) {
  const Rig scratch(ec2_on_demand());
  const auto every_argument = scratch.directory / "every_argument.json";
  ASSERT_TRUE(write_file(every_argument, python("every_argument.py")));
  for (const auto& file : {client_file("run_instances_overrides.json"), every_argument}) {
    const auto theirs = Json::parse(python("botocore_encoding.py", {file}));
    EXPECT_GT(theirs.size(), 10U);
    EXPECT_EQ(Json::diff(theirs, our_encoding(file)).dump(), "[]") << file;
  }
}

TEST_F(OutsideClients, EveryEc2RequestAndReplyFitsBotocoresModels) {
  auto exchanges = record_every_aws_call();
  const auto sound = exchanges.size();
  std::set<std::string> actions;
  for (const auto& exchange : exchanges) {
    if (exchange.at("status") == 200) actions.insert(exchange.at("action").get<std::string>());
  }
  EXPECT_EQ(actions.size(), 18U) << "each call that the stand-in knows must have worked once";

  const struct {
    const char* action;
    const char* side;
    std::string from;
    std::string to;
    const char* fault;
  } planted[] = {
      {"RunInstances", "request", "TagSpecification.", "TagSpecifications.", "unknown parameter"},
      {"RunInstances", "request", "MinCount=", "MinCount=x", "MinCount is no integer"},
      {"RunInstances", "request", "=terminate", "=halt", "may not be 'halt'"},
      {"TerminateInstances", "request", "InstanceId.1", "InstanceId.0", "lacks InstanceId"},
      {"RunInstances", "reply", "instanceState>", "state>", "unknown element state"},
      {"RunInstances", "reply", ">pending<", ">booting<", "may not be 'booting'"},
      {"DescribeLaunchTemplateVersions", "reply", "groupId>", "item>", "holds item, not groupId"},
      {"AssumeRole", "reply", "Expiration>", "Expires>", "lacks Expiration"},
      {"GetServiceQuota", "request", "QuotaCode", "Code", "lacks QuotaCode"},
      {"GetServiceQuota", "reply", "QuotaName", "Value\":\"1\",\"Name", "unknown member Name"}};
  for (const auto& mistake : planted) {
    const auto found = std::find_if(exchanges.begin(), exchanges.end(), [&](const Json& one) {
      return one.at("action") == mistake.action && one.at("status") == 200 &&
             one.at(mistake.side).get<std::string>().find(mistake.from) != std::string::npos;
    });
    ASSERT_NE(found, exchanges.end()) << mistake.fault;
    auto spoilt = *found;
    spoilt[mistake.side] = boost::algorithm::replace_all_copy(
        spoilt[mistake.side].get<std::string>(), mistake.from, mistake.to);
    exchanges.push_back(std::move(spoilt));
  }

  const Rig scratch(ec2_on_demand());
  const auto file = scratch.directory / "exchanges.json";
  ASSERT_TRUE(write_file(file, exchanges.dump(), 0600));
  const auto faults = Json::parse(python("aws_models.py", {file})).get<std::vector<std::string>>();
  ASSERT_EQ(faults.size(), exchanges.size());
  for (std::size_t i = 0; i < sound; ++i) EXPECT_EQ(faults[i], "") << exchanges[i].at("action");
  for (std::size_t i = sound; i < faults.size(); ++i) {
    EXPECT_THAT(faults[i], testing::HasSubstr(planted[i - sound].fault));
  }
}

TEST_F(OutsideClients, MotoLaunchesListsPagesAndTerminatesWithItsSignatureCheckOn) {
  Rig rig(ec2_on_demand());
  const auto url = start_moto(rig.directory / "moto.log");
  auto& settings = rig.context.config.settings;
  auto keys = python("moto_account.py", {url});
  ASSERT_TRUE(write_file(settings.get("credentials"), keys, 0600));
  settings.values["endpoint"] = url;
  rig.source.settings.values.erase("subnets");
  override_with(rig, R"({"UserData": "a+b c", "TagSpecifications":
      [{"ResourceType": "instance", "Tags": [{"Key": "Name", "Value": "a b+c&d=é~*"}]}]})");
  rig.restart();

  const auto large = rig.obtain(3);
  for (int n = 0; n < 6; ++n) rig.order(1);
  rig.obtain(1);
  EXPECT_EQ(rig.states.size(), 10U);

  ec2::Api api(rig.context);
  int pages = 0;
  std::size_t instances = 0;
  ASSERT_TRUE(api.list("DescribeInstances", {{"MaxResults", "5"}}, [&](pugi::xml_node page) {
    ++pages;
    instances += page.select_nodes("reservationSet/item/instancesSet/item").size();
  }));
  EXPECT_EQ(pages, 2);
  EXPECT_EQ(instances, 10U);

  // From here on the calls are signed with the keys of a role.
  settings.values["sts_endpoint"] = url;
  settings.values["assume_role"] = "arn:aws:iam::123456789012:role/broker";
  // Only a Spot source asks nothing about capacity reservations, which moto does not have.
  const auto kind = std::exchange(rig.source.kind, "spot");
  rig.restart();
  const auto rights = rig.provider->rights();
  ASSERT_TRUE(rights) << rights.error().message;
  EXPECT_EQ(rights->at(0).name, "ec2:TerminateInstances");
  EXPECT_TRUE(std::ranges::all_of(*rights, &Right::held));

  rig.source.kind = kind;
  rig.restart();
  rig.release(large);
  ASSERT_TRUE(rig.until(large, OrderView::Phase::kAbsent));
  const auto gone = [&] {
    return std::ranges::count_if(rig.states,
                                 [](auto& s) { return s.second == CloudMachine::State::kGone; });
  };
  EXPECT_EQ(gone(), 3);
  EXPECT_TRUE(rig.release_all());
  EXPECT_EQ(gone(), 10);
  EXPECT_EQ(rig.errors.size(), 0U);

  ASSERT_TRUE(write_file(settings.get("credentials"), keys.insert(keys.size() - 1, "x"), 0600));
  rig.restart();
  rig.round();
  EXPECT_TRUE(rig.had_error(CloudError::Kind::kAuth));
}

TEST(AzureClient, WorksAgainstTheStandIn) {
  const char* python = std::getenv("CAPACITY_AZURE_PYTHON");
  if (python == nullptr)
    GTEST_SKIP() << "its package is 540 MB, so tests/long/azure-client runs it";
  Rig created(azure_created());
  created.obtain(1);
  Rig rig(azure_listed(), true);
  created.source.name = "made";
  rig.cloud->add_source(created.pool, created.source);
  rig.cloud->set_stock(Rig::kSource, 1);
  rig.control({"page-size", "2"});
  ASSERT_TRUE(rig.cloud->enforce(R"([{"AssignableScopes": ["/"], "Actions": ["*"]}])"));
  const auto& settings = rig.context.config.settings;
  EXPECT_EQ(
      run_script(python, "azure_client.py",
                 {settings.get("endpoint"), settings.get("ca_file"), settings.get("credentials"),
                  created.calls("virtualMachines.createOrUpdate").at(0).body}),
      "listed 6\nPowerState/running\nrunning 1\nAllocationFailed\nPowerState/deallocated\n"
      "definition understood\nStandard_ND96isr_H100_v5\ndeleted\n");
  EXPECT_THAT(rig.cloud->resources(), testing::IsEmpty());
}

}  // namespace capacity::test::outside
