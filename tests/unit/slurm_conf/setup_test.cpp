#include "slurm_conf/setup.h"

#include <random>

#include "capacity/text.h"
#include "slurm_conf/harm.h"
#include "tests/unit/placement/site.h"

namespace capacity::test {
namespace {

using ::testing::AllOf;
using ::testing::Contains;
using ::testing::ElementsAre;
using ::testing::HasSubstr;
using ::testing::IsEmpty;
using ::testing::Not;

constexpr const char* kSitesConf = R"(ClusterName=Lab
AccountingStorageType=accounting_storage/slurmdbd
JobSubmitPlugins=lua   # the site's
GresTypes=mps
SelectTypeParameters=CR_Core
ResumeRate=10 SuspendRate=20
ResumeProgram=/opt/site/resume
DefMemPerCPU=100
Include nodes-%c.inc
)";
constexpr const char* kSitesNodes =
    "NodeName=DEFAULT CPUs=48\nNodeName=n[1-5] SuspendTime=5\nNodeName=big\nPartitionName=all "
    "Nodes=ALL Default=YES\n";

class SetupFiles : public ::testing::Test {
 protected:
  using Files = std::map<std::string, std::string>;

  Result<SetupPlan> plan(bool undo) {
    const SiteFiles site{
        "/etc/slurm/slurm.conf", "/etc/slurm/capacity.toml",
        [&](const std::filesystem::path& path) -> Result<std::optional<std::string>> {
          const auto found = files.find(path.filename());
          return found == files.end() ? std::nullopt : std::optional(found->second);
        }};
    const auto config = parse(files["capacity.toml"]);
    return undo ? plan_undo(config, site)
                : plan_setup(config, {"/usr/bin", "/usr/lib/slurm-capacity", "/usr/lib/slurm"},
                             site);
  }
  SetupPlan carry_out(bool undo) {
    auto made = plan(undo).value();
    for (const auto& change : made.changes) {
      if (change.after) files[change.path.filename()] = *change.after;
      if (!change.after) files.erase(change.path.filename());
    }
    return made;
  }
  SetupPlan apply() { return carry_out(false); }
  SetupPlan undo() { return carry_out(true); }
  void edit(const std::string& name, const std::string& from, const std::string& to) {
    auto& text = files.at(name);
    text.replace(text.rfind(from), from.size(), to);
  }

  Files files{{"slurm.conf", kSitesConf},
              {"nodes-lab.inc", kSitesNodes},
              {"capacity.toml", kSite},
              {"gres.conf", "NodeName=big Name=gpu File=/dev/nvidia0\n"}};
};

TEST_F(SetupFiles, ChangesTheSitesLinesWhereTheyStandAndPutsTheRestInOurFile) {
  apply();
  EXPECT_THAT(files["slurm.conf"],
              AllOf(HasSubstr("\nJobSubmitPlugins=lua,capacity   # the site's\n"),
                    HasSubstr("\nGresTypes=mps,gpu\n"),
                    HasSubstr("\nSelectTypeParameters=CR_Core_MEMORY\n"),
                    HasSubstr("\nResumeRate=0 SuspendRate=0\n"),
                    HasSubstr("\nResumeProgram=/usr/bin/capacity-resume\n"),
                    HasSubstr("\nInclude capacity.conf\n")));
  EXPECT_THAT(files["nodes-lab.inc"],
              HasSubstr("\nPartitionName=all Nodes=n[1-5],big Default=YES\n"));
  EXPECT_THAT(files["capacity.conf"],
              AllOf(HasSubstr("\nSuspendProgram=/usr/bin/capacity-suspend\n"),
                    HasSubstr("enable_configless"), HasSubstr("\nNodeName=l4-excl-[1-8] "),
                    Not(HasSubstr("GresTypes="))));
  EXPECT_THAT(files["gres.conf"],
              HasSubstr("\nNodeName=l4-excl-[1-8] Name=gpu Type=l4 File=/dev/nvidia0\n"));
  EXPECT_THAT(files["plugstack.conf"],
              HasSubstr("\noptional /usr/lib/slurm-capacity/spank_capacity.so "));
  EXPECT_EQ(parse(files["capacity.toml"]).slurm.previous_resume, "/opt/site/resume");
}

TEST_F(SetupFiles, IsRepeatableAndUndoneToTheByteHoweverTheFilesAreTyped) {
  const auto plain = files;
  for (unsigned seed = 0; seed < 60; ++seed) {
    SCOPED_TRACE(seed);
    std::mt19937 random(seed);
    files = plain;
    for (const auto* name : {"slurm.conf", "nodes-lab.inc", "gres.conf"}) {
      const auto* end = random() % 2 == 0 ? "\n" : "\r\n";
      std::string typed;
      for (const auto view : split(trim(files[name]), '\n')) {
        std::string line(view);
        const auto equals = line.find('=');
        if (equals != std::string::npos && random() % 3 == 0)
          line.replace(0, equals, lower(line.substr(0, equals)));
        if (equals != std::string::npos && random() % 4 == 0) line.replace(equals, 1, " = ");
        if (const auto at = line.find(" Default"); at != std::string::npos && random() % 2 == 0)
          line.insert(at, fmt::format(" \\{}", end));
        typed += fmt::format("{}{}{}{}", random() % 5 == 0 ? "\t" : "", line, end,
                             random() % 5 == 0 ? end : "");
      }
      files[name] = typed;
    }
    if (random() % 2 == 0) files["plugstack.conf"] = "";
    const auto before = files;
    apply();
    EXPECT_THAT(files["slurm.conf"], HasSubstr("lua,capacity"));
    EXPECT_THAT(files["nodes-lab.inc"], HasSubstr("n[1-5],big"));
    EXPECT_THAT(apply().changes, IsEmpty());
    undo();
    EXPECT_EQ(files, before);
    EXPECT_THAT(undo().changes, IsEmpty());
  }
}

TEST_F(SetupFiles, GivesNodesTheirPoolAndGpuBesideTheAdminsFeatures) {
  apply();
  edit("capacity.conf", "Features=l4 ", "Feature=small ");
  apply();
  EXPECT_THAT(files["capacity.conf"],
              AllOf(HasSubstr(" Features=l4,small Gres=gpu:l4:1\n"), Not(HasSubstr("Feature="))));
  for (const std::string gpu : {"t4", "a10"}) {
    edit("capacity.toml", gpu == "t4" ? "gpu = \"l4\"" : "gpu = \"t4\"", "gpu = \"" + gpu + '"');
    apply();
    EXPECT_THAT(files["capacity.conf"], HasSubstr(" Features=l4," + gpu + ",small Gres="));
  }
}

TEST_F(SetupFiles, PutsAPoolsQosOnEachOfItsPartitionsAndNeverDropsOneUnsaid) {
  edit("capacity.toml", "[pool.a100]\n", "[pool.a100]\nqos = \"Share\"\n");
  apply();
  for (const auto line : split(files["capacity.conf"], '\n'))
    EXPECT_EQ(line.starts_with("PartitionName=a100-"), line.find(" QOS=share ") < line.size());
  edit("capacity.toml", "Share", "other");
  EXPECT_THAT(apply().notes, Contains(HasSubstr("QOS of a100-semi goes from share to other")));
  edit("capacity.toml", "qos = \"other\"\n", "");
  EXPECT_THAT(apply().notes, Contains(HasSubstr("a100-semi keeps QOS=other")));
}

TEST_F(SetupFiles, FollowsTheConfigAndKeepsWhatAnAdminHasAddedSince) {
  apply();
  edit("slurm.conf", "mps,gpu", "mps,gpu,shard");
  edit("slurm.conf", "ResumeRate=0", "ResumeRate=7");
  edit("capacity.conf", "PartitionName=l4-excl ", "PartitionName=l4-excl QOS=cloud ");
  edit("capacity.conf", "Features=l4 ", "Features=l4,small ");
  edit("gres.conf", "Type=l4 File=/dev/nvidia0", "Type=l4 File=/dev/dri/renderD128");
  edit("capacity.toml", "max_machines = 8", "max_machines = 9");
  edit("capacity.toml", "allow_accounts = [\"vision\", \"Speech\"]", "");
  edit("capacity.toml", "[pool.class.semi_static]", "");
  apply();
  EXPECT_THAT(files["capacity.conf"],
              AllOf(HasSubstr(" Features=l4,small Gres=gpu:l4:1\n"), HasSubstr(" QOS=cloud\n"),
                    HasSubstr("l4-excl-[1-9]"), Not(HasSubstr("AllowAccounts")),
                    Not(HasSubstr("class-semi"))));
  EXPECT_THAT(files["gres.conf"],
              HasSubstr("l4-excl-[1-9] Name=gpu Type=l4 File=/dev/dri/renderD128\n"));
  undo();
  EXPECT_THAT(files["slurm.conf"],
              AllOf(HasSubstr("\nGresTypes=mps,shard\n"),
                    HasSubstr("\nResumeRate=7 SuspendRate=20\n"), Not(HasSubstr("capacity"))));
}

TEST_F(SetupFiles, LeavesOurLinesWhereTheyAreWhenAnAdminAppendsTheirOwn) {
  apply();
  files["slurm.conf"] += "Prolog=/opt/site/prolog\n\n# The end.";
  files["gres.conf"] += "NodeName=n1 Name=gpu File=/dev/nvidia0\n";
  files["plugstack.conf"] += "required pyxis.so\n";
  EXPECT_THAT(apply().changes, IsEmpty());
  undo();
  EXPECT_EQ(files["slurm.conf"], std::string(kSitesConf) + "Prolog=/opt/site/prolog\n\n# The end.");
  EXPECT_EQ(files["plugstack.conf"], "required pyxis.so\n");
}

TEST_F(SetupFiles, DoesNotSilentlyLiftALimitOfOneOfOurPartitions) {
  EXPECT_THAT(apply().harms, IsEmpty());
  EXPECT_THAT(apply().harms, IsEmpty());
  edit("capacity.conf", "PartitionName=h100-excl ", "PartitionName=h100-excl AllowAccounts=nlp ");
  edit("capacity.conf", "PartitionName=l4-excl ", "PartitionName=l4-excl allowaccounts=vision ");
  edit("capacity.conf", "MaxTime=UNLIMITED", "MaxTime=2-00:00:00");
  const auto made = apply();
  EXPECT_THAT(made.harms, Contains(HasSubstr("l4-excl would lose AllowAccounts=vision")));
  EXPECT_THAT(made.harms, Contains(HasSubstr("h100-excl would lose AllowAccounts=nlp")));
  EXPECT_THAT(made.notes, Contains(HasSubstr("goes from 2-00:00:00 to UNLIMITED")));
}

TEST_F(SetupFiles, RefusesAPoolThatWouldTakeTheJobsOfAPartition) {
  files["slurm.conf"] += "PartitionName=l4 Nodes=\"\"\n";
  EXPECT_TRUE(plan(false));
  files["nodes-lab.inc"] += "PartitionName=a100 Nodes=big\n";
  EXPECT_THAT(plan(false).error(), HasSubstr("pool a100 has the name of a partition of your own"));
}

TEST_F(SetupFiles, RefusesToGiveSlurmASecondLineForAName) {
  for (const std::string name :
       {"PartitionName=a100-semi", "partitionname=l4-excl", "NodeName=l4-excl-[1-2]"}) {
    files["slurm.conf"] = kSitesConf + name + (name.starts_with("Node") ? "\n" : " Nodes=big\n");
    EXPECT_THAT(plan(false).error(), HasSubstr(name + " has a name that a pool needs"));
  }
}

TEST_F(SetupFiles, KnowsWhichPartitionsWouldGoAndWhichJobThatWouldEnd) {
  EXPECT_THAT(apply().lost_partitions, IsEmpty());
  edit("capacity.toml", "[pool.class.semi_static]", "");
  const auto lost = apply().lost_partitions;
  EXPECT_THAT(lost, ElementsAre("class-semi"));
  EXPECT_EQ(harm_of_losing(lost, "7 all\n8 class-excl\n"), "");
  EXPECT_THAT(harm_of_losing(lost, "7 all\n9_[1-3] all,class-semi\n"),
              HasSubstr("job 9_[1-3] is in partition class-semi"));
  EXPECT_THAT(undo().lost_partitions, AllOf(Contains("l4-excl"), Contains("solver")));
}

// As the lines were added when `scapacity slurm-conf` was the only way.
TEST_F(SetupFiles, TakesOverLinesThatWereAddedByHand) {
  files["capacity.toml"] += "[slurm]\nprevious_resume = '/opt/site/resume'\n";
  auto conf =
      make_slurm_conf(parse(kSite), {"/usr/bin", "/usr/lib/slurm-capacity", "/usr/lib/slurm"})
          .value();
  files["slurm.conf"] = "ClusterName=lab\nNodeName=n[1-5]\nInclude capacity.conf\n";
  files["capacity.conf"] = slurm_conf_text(conf);
  edit("capacity.conf", "JobSubmitPlugins=capacity", "JobSubmitPlugins=lua,capacity");
  files["gres.conf"] = gres_conf_text(conf) + gres_conf_text(conf);
  files["plugstack.conf"] = "required pyxis.so\n" + plugstack_conf_text(conf);
  apply();
  EXPECT_THAT(files["slurm.conf"], AllOf(HasSubstr("\nJobSubmitPlugins=lua,capacity\n"),
                                         Not(HasSubstr("l4-excl")), Not(HasSubstr("solver"))));
  EXPECT_EQ(files["gres.conf"].find("l4-excl"), files["gres.conf"].rfind("l4-excl"));
  EXPECT_EQ(files["plugstack.conf"].find("spank_cap"), files["plugstack.conf"].rfind("spank_cap"));
  EXPECT_THAT(apply().changes, IsEmpty());
  undo();
  EXPECT_THAT(files["slurm.conf"],
              AllOf(HasSubstr("\nJobSubmitPlugins=lua\n"),
                    HasSubstr("\nResumeProgram=/opt/site/resume\n"), Not(HasSubstr("capacity"))));
  EXPECT_EQ(files["plugstack.conf"], "required pyxis.so\n");
  EXPECT_FALSE(files.contains("capacity.conf"));
}

TEST_F(SetupFiles, SaysWhatItLeavesToTheAdmin) {
  files["slurm.conf"] =
      "ClusterName=lab\nInclude /etc/slurm/nodes-lab.inc\nPrologEpilogTimeout=60\n";
  files["gres.conf"] = "Name=gpu File=/dev/nvidia0\n";
  const auto notes = apply().notes;
  for (const auto* part : {"slurmdbd", "DefMemPerCPU", "bare name", "Give it a NodeName",
                           "PriorityTier", "ends a prolog after 60"}) {
    EXPECT_THAT(notes, Contains(HasSubstr(part)));
  }
  EXPECT_THAT(files["capacity.conf"], Not(HasSubstr("capacity-gate")));
}

TEST_F(SetupFiles, RefusesFilesThatItCannotAccountFor) {
  files["capacity.conf"] = "# Something else of that name.\n";
  EXPECT_THAT(plan(false).error(), HasSubstr("does not include it"));
  EXPECT_THAT(plan(true)->changes, IsEmpty());
  files.erase("nodes-lab.inc");
  EXPECT_THAT(plan(false).error(), HasSubstr("nodes-lab.inc, which is missing"));
  files["slurm.conf"] = "";
  EXPECT_THAT(plan(false).error(), HasSubstr("sets no ClusterName"));
  files.erase("slurm.conf");
  EXPECT_THAT(plan(true).error(), HasSubstr("run this on the controller"));
}

TEST(SetupDiff, ShowsOnlyTheLinesThatGoAndCome) {
  EXPECT_THAT(changed_lines({"f", "a\nb\nc\n", "a\n# why\nB\nc\nd\n"}),
              ElementsAre("- b", "+ # why", "+ B", "+ d"));
}

TEST(SetupHarm, NamesTheJobsThatARestartWouldEnd) {
  const auto nodes = make_slurm_conf(parse(), {"/b", "/l"}).value().nodes;
  const struct {
    const char* why;
    const char* select;
    const char* node;
    const char* harm;
  } cases[] = {
      {"an unchanged node", "cons_tres",
       "l4-excl-1 State=ALLOCATED+CLOUD CPUTot=8 RealMemory=31130 Gres=gpu:l4:1", ""},
      {"one that is off may go", "cons_tres", "l4-excl-9 State=IDLE+CLOUD+POWERED_DOWN", ""},
      {"one that is up may not", "cons_tres", "l4-excl-9 State=IDLE+CLOUD", "leave Slurm"},
      {"nor one whose job waits", "cons_tres",
       "l4-excl-9 CPUAlloc=8 State=ALLOCATED+CLOUD+POWERED_DOWN", "leave Slurm"},
      {"another shape", "cons_tres", "l4-excl-1 State=MIXED+CLOUD CPUTot=4", "change its shape"},
      {"the site's own cloud node", "cons_res", "burst-1 CPUAlloc=1 State=MIXED+CLOUD", ""},
      {"another selector under a job", "linear", "n1 CPUAlloc=1 State=ALLOCATED", "ends every job"},
      {"and under none", "linear", "n1 CPUAlloc=0 State=IDLE", ""},
  };
  for (const auto& c : cases) {
    SCOPED_TRACE(c.why);
    const LiveSlurm live{
        .settings = {{"SelectType", std::string("select/") + c.select}},
        .nodes = parse_live_records(std::string("NodeName=") + c.node, "NodeName=")};
    const auto harm = harm_of_restart(live, nodes, true);
    EXPECT_EQ(harm.empty(), *c.harm == '\0') << harm;
    EXPECT_THAT(harm, HasSubstr(c.harm));
  }
}

TEST(SetupHarm, SparesTheStepsOfAJobThatMayBeOnTheFirstReleasesImage) {
  const auto harm = [](const char* version, const char* parameters, const std::string& node) {
    return harm_to_first_images(
        {.settings = {{"SLURM_VERSION", version}, {"SlurmctldParameters", parameters}},
         .nodes = parse_live_records("NodeName=" + node, "NodeName=")});
  };
  const auto* busy = "l4-excl-1 CPUAlloc=2 State=ALLOCATED+CLOUD Partitions=l4-excl";
  EXPECT_THAT(harm("22.05.8", "idle_on_node_suspend", busy),
              HasSubstr("srun of that job would fail. Keep new jobs out with `scontrol update "
                        "partition=l4-excl state=down`"));
  EXPECT_EQ(harm("23.11.1", "idle_on_node_suspend", busy), "");
  EXPECT_EQ(harm("22.05.8", "idle_on_node_suspend,enable_configless", busy), "");
  EXPECT_EQ(harm("22.05.8", "", "l4-semi-1 CPUAlloc=0 State=IDLE+CLOUD"), "");
  EXPECT_EQ(harm("22.05.8", "", "n1 CPUAlloc=2 State=ALLOCATED"), "");
}

TEST(Topology, TheNodeLineHasThePoolsSocketsAndThreads) {
  const auto line_for = [](const std::string& keys) {
    return try_parse(site_with("cpus = 96", "cpus = 96\n" + keys)).map([](const Config& config) {
      return make_slurm_conf(config, {"/b", "/l"}).value().nodes.front().node.text();
    });
  };
  EXPECT_THAT(line_for("").value(),
              HasSubstr("CPUs=96 Sockets=2 CoresPerSocket=48 ThreadsPerCore=1"));
  EXPECT_THAT(line_for("threads_per_core = 2").value(),
              HasSubstr("CPUs=96 Sockets=2 CoresPerSocket=24 ThreadsPerCore=2"));
  EXPECT_THAT(line_for("threads_per_core = 2\nsockets = 1").value(),
              HasSubstr("Sockets=1 CoresPerSocket=48 "));
  EXPECT_THAT(line_for("threads_per_core = 2\nsockets = 5").error(), HasSubstr("slurmd -C"));
}

}  // namespace
}  // namespace capacity::test
