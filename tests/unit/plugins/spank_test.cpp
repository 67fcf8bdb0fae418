#include <cerrno>
#include <map>
#include <utility>

#include "tests/unit/plugins/plugin.h"

extern "C" {
#include <slurm/spank.h>
}

namespace {

std::map<std::string, spank_option> registered;
spank_context_t context = S_CTX_ALLOCATOR;

}  // namespace

extern "C" spank_context_t spank_context() { return context; }

extern "C" spank_err_t spank_option_register(spank_t /*spank*/, spank_option* option) {
  return registered.emplace(option->name, *option).second ? spank_err_t{} : ESPANK_BAD_ARG;
}

namespace capacity::test {
namespace {

using ::testing::Key;

class SpankPlugin : public ::testing::Test {
 protected:
  int start(spank_context_t where) {
    context = where;
    return plugin_.get<spank_f>("slurm_spank_init")(nullptr, 0, nullptr);
  }
  static int give(const std::string& name, const char* value, int remote = 0) {
    const auto& option = registered.at(name);
    return option.cb(option.val, value, remote);
  }
  void TearDown() override { registered.clear(); }

  Plugin plugin_{"spank_capacity.so"};
};

TEST_F(SpankPlugin, ExportsOnlyWhatSlurmLooksUp) {
  EXPECT_THAT(plugin_.exports(),
              ::testing::UnorderedElementsAre(
                  "plugin_name", "plugin_type", "plugin_version", "spank_plugin_version",
                  "slurm_spank_init", "slurm_spank_init_post_opt", "slurm_spank_local_user_init",
                  "slurm_spank_job_prolog", "slurm_spank_job_epilog"));
  EXPECT_STREQ(plugin_.get<char>("plugin_name"), "capacity");
  EXPECT_STREQ(plugin_.get<char>("plugin_type"), "spank");
  plugin_.expect_no_heavy_libraries();
}

TEST_F(SpankPlugin, AddsEveryOptionAndChecksItsValue) {
  ASSERT_EQ(start(S_CTX_ALLOCATOR), 0);
  EXPECT_THAT(registered, ::testing::UnorderedElementsAre(
                              Key("dws"), Key("reservation-pool"), Key("capacity"), Key("keep"),
                              Key("capacity-mode"), Key("max-wait"), Key("max-cost"),
                              Key("node-class"), Key("resumable"), Key("burst-after")));
  EXPECT_EQ(registered.at("resumable").has_arg, 2) << "its value may be left out";
  EXPECT_EQ(give("resumable", nullptr), 0);
  EXPECT_NE(give("resumable", "often"), 0);
  EXPECT_EQ(registered.at("dws").has_arg, 0);
  EXPECT_EQ(give("dws", nullptr), 0);
  EXPECT_EQ(give("max-cost", "12.50"), 0);
  EXPECT_NE(give("max-cost", "lots"), 0);
  EXPECT_NE(give("keep", nullptr), 0);
  EXPECT_EQ(give("max-cost", "lots", 1), 0) << "a node never fails a step over an option";
}

TEST_F(SpankPlugin, RefusesAnOptionThatScrontabWouldDrop) {
  start(S_CTX_ALLOCATOR);
  std::string name = "scrontab";
  auto* own_name = std::exchange(program_invocation_short_name, name.data());
  EXPECT_NE(give("dws", nullptr), 0);
  program_invocation_short_name = own_name;
}

TEST_F(SpankPlugin, AClashOfOptionsDoesNotStopSbatch) {
  registered["keep"] = {};
  EXPECT_EQ(start(S_CTX_ALLOCATOR), 0);
  EXPECT_EQ(registered.size(), 10U);
}

TEST_F(SpankPlugin, AClientForgetsTheOptionsOfTheJobThatRunsIt) {
  const auto* ours = "SLURM_SPANK__SLURM_SPANK_OPTION_capacity_max_cost";
  const auto* theirs = "SLURM_SPANK__SLURM_SPANK_OPTION_other_max_cost";
  setenv(ours, "5", 1);
  setenv(theirs, "5", 1);
  start(S_CTX_LOCAL);
  EXPECT_EQ(std::getenv(ours), nullptr);
  EXPECT_STREQ(std::getenv(theirs), "5");
}

TEST_F(SpankPlugin, AClientKeepsOnlyTheMemoryVariablesThatDescribeItsJob) {
  using Names = std::vector<std::string>;
  const struct {
    const char* why;
    spank_context_t client;
    const char* components;
    Names given;
    Names left;
  } cases[] = {
      {"an ordinary step", S_CTX_LOCAL, "", {"CPU"}, {"CPU"}},
      {"a default beside --mem-per-gpu", S_CTX_LOCAL, "", {"GPU", "NODE"}, {"GPU"}},
      {"one is inherited", S_CTX_LOCAL, "", {"CPU", "NODE"}, {}},
      {"components of one kind",
       S_CTX_LOCAL,
       "2",
       {"CPU", "CPU_HET_GROUP_0", "CPU_HET_GROUP_1"},
       {"CPU", "CPU_HET_GROUP_0", "CPU_HET_GROUP_1"}},
      {"of two",
       S_CTX_LOCAL,
       "2",
       {"CPU", "CPU_HET_GROUP_0", "NODE_HET_GROUP_1", "NODE_PACK_GROUP_1"},
       {}},
      {"one has none", S_CTX_LOCAL, "2", {"NODE", "NODE_HET_GROUP_0"}, {}},
      {"a new job", S_CTX_ALLOCATOR, "1", {"GPU", "CPU_HET_GROUP_0"}, {}},
  };
  setenv("SLURM_JOB_ID", "7", 1);
  for (const auto& c : cases) {
    setenv("SLURM_HET_SIZE", c.components, 1);
    for (const auto& name : c.given) setenv(("SLURM_MEM_PER_" + name).c_str(), "64", 1);
    registered.clear();
    start(c.client);
    Names left;
    for (const auto& name : c.given) {
      if (std::getenv(("SLURM_MEM_PER_" + name).c_str()) != nullptr) left.push_back(name);
      unsetenv(("SLURM_MEM_PER_" + name).c_str());
    }
    EXPECT_EQ(left, c.left) << c.why;
  }
  unsetenv("SLURM_JOB_ID");
  unsetenv("SLURM_HET_SIZE");
}

}  // namespace
}  // namespace capacity::test
