#include "capacity/text.h"
#include "slurm_conf/live.h"
#include "tests/unit/placement/site.h"

namespace capacity::test {
namespace {

class LiveConfig : public ::testing::Test {
 protected:
  // The changes for a cluster whose `scontrol show config` has these lines, as "now -> wanted".
  std::string changes_for(const std::string& lines, const std::string& more_config = "") {
    live.settings = parse_live_settings(lines + "\nSLURM_CONF = /etc/slurm/slurm.conf\n");
    const auto config = parse(kSite + more_config);
    conf = make_slurm_conf(config, {"/opt/bin", "/opt/lib", "/usr/lib/slurm"}).value();
    std::string text;
    for (const auto& change : fit_to_live(conf, config, live)) {
      text += fmt::format("\n{} -> {}\n", change.now, change.wanted);
    }
    return text;
  }

  LiveSlurm live;
  SlurmConf conf;
};

TEST_F(LiveConfig, KeepsWhatTheSiteHasAndAddsOurs) {
  const struct {
    const char* why;
    const char* shown;
    const char* line;
    bool changes;
  } cases[] = {
      {"unset", "JobSubmitPlugins        = (null)", "JobSubmitPlugins=capacity", true},
      {"ours goes last", "JobSubmitPlugins = capacity,lua", "JobSubmitPlugins=lua,capacity", true},
      {"none is no item", "PrivateData = none", "PrivateData=cloud", true},
      {"any order and case", "PrologFlags = ALLOC,Contain", "PrologFlags=ALLOC,Contain", false},
      {"an item's value", "SlurmctldParameters = power_save_interval=10,x",
       "SlurmctldParameters=x,idle_on_node_suspend,power_save_interval=1,enable_configless", true},
      {"a unit", "ResumeRate = 0 nodes/min", "ResumeRate=0", false},
      {"a longer timeout will do", "ResumeTimeout = 7200 sec", "ResumeTimeout=7200", false},
      {"a shorter will not", "ResumeTimeout = 60 sec", "ResumeTimeout=3600", true},
      {"the site's unit of allocation", "SelectTypeParameters = CR_CPU_MEMORY",
       "SelectTypeParameters=CR_CPU_MEMORY", false},
      {"memory alone", "SelectTypeParameters = CR_MEMORY", "SelectTypeParameters=CR_Core_Memory",
       true},
      {"the site's plugin folders", "PluginDir = /a:/b", "PluginDir=/a:/b:/opt/lib", true},
      {"a link to our hook", "ResumeProgram = /x/capacity-resume",
       "ResumeProgram=/x/capacity-resume", false},
  };
  for (const auto& c : cases) {
    SCOPED_TRACE(c.why);
    const std::string line(c.line);
    const auto changes = changes_for(c.shown);
    EXPECT_EQ(changes.find("-> " + line.substr(0, line.find('=') + 1)) != std::string::npos,
              c.changes);
    EXPECT_THAT(slurm_conf_text(conf), ::testing::HasSubstr('\n' + line + '\n'));
  }
}

TEST_F(LiveConfig, ChainsAHookFirstAndOnlyUntilTheConfigNamesIt) {
  const auto* shown = "PrologSlurmctld[0] = /site/prolog";
  EXPECT_THAT(changes_for(shown),
              ::testing::StartsWith("\n -> previous_prolog = \"/site/prolog\"\n"));
  EXPECT_EQ(changes_for(shown, "[slurm]\nprevious_prolog = '/site/prolog'").find("previous_"),
            std::string::npos);
}

TEST_F(LiveConfig, LeavesTheGateOutWhereItWouldDoHarm) {
  EXPECT_THAT(changes_for("PrologSlurmctld = /opt/bin/capacity-gate\nPrologEpilogTimeout = 600"),
              ::testing::HasSubstr("\nPrologSlurmctld=/opt/bin/capacity-gate -> \n"));
  EXPECT_EQ(slurm_conf_text(conf).find("\nPrologSlurmctld="), std::string::npos);
  const auto several = changes_for("PrologSlurmctld[0] = /a\nPrologSlurmctld[1] = /b");
  EXPECT_THAT(several, ::testing::HasSubstr("\n -> PrologSlurmctld=/opt/bin/capacity-gate\n"));
  EXPECT_EQ(several.find("previous_"), std::string::npos);
  EXPECT_THAT(changes_for("SLURM_CONF = /opt/etc/slurm.conf"),
              ::testing::HasSubstr("ln -s /opt/bin/capacity-gate /opt/etc/capacity-gate"));
}

TEST_F(LiveConfig, FindsAPartitionThatNoLongerMatchesItsPool) {
  const auto with = [&](const std::string& fields) {
    live.partitions = parse_live_records(
        "PartitionName=l4-excl Nodes=l4-excl-[1-8] DefaultTime=01:00:00 MaxTime=6-23:45:00 " +
            fields,
        "PartitionName=");
    return changes_for("");
  };
  EXPECT_EQ(with("AllowAccounts=ALL ResumeTimeout=3600").find("PartitionName=l4-excl"),
            std::string::npos);
  EXPECT_THAT(
      with("AllowAccounts=vision ResumeTimeout=60"),
      ::testing::HasSubstr("\nPartitionName=l4-excl ResumeTimeout=60 AllowAccounts=vision -> "));
}

TEST_F(LiveConfig, OnlyAdvisesFeatures) {
  const auto changes_with = [&](const std::string& features) {
    live.nodes.clear();
    const auto config = parse();
    conf = make_slurm_conf(config, {"/opt/bin", "/opt/lib", "/usr/lib/slurm"}).value();
    for (const auto& nodes : conf.nodes) {
      for (const auto& name : nodes.names) {
        live.nodes.emplace_back(nodes.node)
            .set("NodeName", name)
            .set("CPUTot", nodes.node.get("CPUs"))
            .set("AvailableFeatures", features);
      }
    }
    auto changes = fit_to_live(conf, config, live);
    std::erase_if(changes, [](const auto& one) { return !one.now.starts_with("NodeName=l4"); });
    return changes;
  };
  EXPECT_THAT(changes_with("(null)"),
              ::testing::ElementsAre(::testing::Field(&SlurmChange::required, false)));
  EXPECT_THAT(changes_with("small,l4"), ::testing::IsEmpty());
}

TEST_F(LiveConfig, FindsAPartitionWhoseJobsAPoolOfThatNameTakes) {
  const auto with = [&](const std::string& nodes) {
    live.partitions = parse_live_records("PartitionName=l4 Nodes=" + nodes, "PartitionName=");
    return changes_for("");
  };
  EXPECT_THAT(with("n1"), ::testing::HasSubstr("PartitionName=l4 -> "));
  EXPECT_THAT(with("(null)"), ::testing::Not(::testing::HasSubstr("PartitionName=l4 -> ")));
}

TEST_F(LiveConfig, TakesAnyGresLineThatCoversOurNodes) {
  const auto lacks = [&](const char* gres) {
    live.gres_conf = gres;
    return changes_for("").find("NodeName=l4-excl-[1-8] Name=gpu") != std::string::npos;
  };
  EXPECT_FALSE(lacks("autodetect=nvml\r\n"));
  EXPECT_FALSE(lacks("  NodeName=n1,l4-excl-[1-9]\tName=gpu File=/dev/nvidia0"));
  EXPECT_TRUE(lacks("# AutoDetect=nvml\nNodeName=l4-excl-[1-4] Name=gpu File=/dev/nvidia0"));
}

}  // namespace
}  // namespace capacity::test
