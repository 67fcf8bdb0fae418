#include "slurm_conf/slurm_conf.h"

#include "tests/unit/placement/site.h"

namespace capacity::test {
namespace {

using ::testing::HasSubstr;
using ::testing::Not;

SlurmSite site_of(std::vector<SiteNode> nodes = {}, int release = 2205) {
  return {"/opt/bin", "/opt/lib", "/usr/lib/slurm", release, std::move(nodes)};
}

ConfLine partition(const Config& config, std::string_view name, const SlurmSite& site = site_of()) {
  const auto conf = make_slurm_conf(config, site).value();
  for (const auto& line : conf.partitions) {
    if (line.get("PartitionName") == name) return line;
  }
  throw std::runtime_error("no such partition");
}

TEST(SlurmConf, GivesEachModeItsOwnNodesAndRules) {
  const auto conf = make_slurm_conf(parse(), site_of()).value();
  const auto text = slurm_conf_text(conf);
  for (const auto* line :
       {"NodeName=a100-excl-[1-16] State=CLOUD CPUs=96 Sockets=2 CoresPerSocket=48 "
        "ThreadsPerCore=1 RealMemory=661504 Features=a100 Gres=gpu:a100:8\n",
        "NodeName=class-semi-[1-10] State=CLOUD CPUs=16 Sockets=1 CoresPerSocket=16 "
        "ThreadsPerCore=1 RealMemory=62260 Features=class\n",
        "PartitionName=a100-semi Nodes=a100-semi-[1-4] Default=NO DefaultTime=01:00:00 "
        "MaxTime=6-23:45:00 AllowAccounts=vision,speech OverSubscribe=NO MaxNodes=1 "
        "DefMemPerCPU=6890 DefCpuPerGPU=12 ResumeTimeout=3600 SuspendTimeout=5 "
        "SuspendTime=315360000\n",
        "\nPrologSlurmctld=/opt/bin/capacity-gate\n", "\nPluginDir=/usr/lib/slurm:/opt/lib\n",
        "\nAccountingStorageTRES=gres/gpu,gres/gpu:a100,gres/gpu:l4,gres/gpu:h100\n"}) {
    EXPECT_THAT(text, HasSubstr(line));
  }
  EXPECT_EQ(partition(parse(), "a100-user").get("ExclusiveUser"), "YES");
  EXPECT_EQ(partition(parse(), "l4-excl").get("OverSubscribe"), "EXCLUSIVE");
  EXPECT_THAT(gres_conf_text(conf), HasSubstr("Type=a100 File=/dev/nvidia[0-7]\n"));
  EXPECT_THAT(gres_conf_text(conf), HasSubstr("Type=l4 File=/dev/nvidia0\n"));
  EXPECT_THAT(gres_conf_text(conf), Not(HasSubstr("class")));
  EXPECT_EQ(plugstack_conf_text(conf),
            "optional /opt/lib/spank_capacity.so spool=/var/spool/slurm-capacity\n");
}

TEST(SlurmConf, APartitionsLimitIsItsLongestLease) {
  EXPECT_EQ(partition(parse(), "l4-excl").get("MaxTime"), "6-23:45:00");
  EXPECT_EQ(partition(parse(), "a100-excl").get("MaxTime"), "UNLIMITED");
  const auto brief = partition(parse(site_with("\"1d\"", "\"45m\"")), "a100-user");
  EXPECT_EQ(brief.get("MaxTime"), "00:30:00");
  EXPECT_EQ(brief.get("DefaultTime"), "00:30:00");
}

TEST(SlurmConf, NeverSuspendsTheSitesOwnNodes) {
  EXPECT_THAT(slurm_conf_text(make_slurm_conf(parse(), site_of()).value()),
              Not(HasSubstr("\nSuspendTime=")));
  EXPECT_EQ(partition(parse(), "solver").get("SuspendTime"), "");
}

TEST(SlurmConf, LeavesOutWhatNewerReleasesDropped) {
  for (const auto* old : {"PrivateData=cloud", "NoAddrCache", "\nResumeTimeout="}) {
    EXPECT_THAT(slurm_conf_text(make_slurm_conf(parse(), site_of()).value()), HasSubstr(old));
    EXPECT_THAT(slurm_conf_text(make_slurm_conf(parse(), site_of({}, 2311)).value()),
                Not(HasSubstr(old)));
  }
}

TEST(SlurmConf, MakesExactlyOneMatchTheMpiNodeUnlessToldMore) {
  auto site = site_of({{"n1", 8, 0}, {"n2", 16, 2}, {"n3", 48, 1}, {"n4", 48, 0}, {"n5", 64, 0}});
  const auto solver = partition(parse(), "solver", site);
  EXPECT_EQ(solver.get("Nodes"), "n3");
  EXPECT_EQ(solver.get("OverSubscribe"), "EXCLUSIVE");
  EXPECT_EQ(solver.get("PriorityTier"), "10");
  const auto two = parse(site_with("share = true", "max_machines = 2"));
  EXPECT_EQ(partition(two, "solver", site).get("Nodes"), "n3,n4");
  EXPECT_THAT(slurm_conf_text(make_slurm_conf(two, site).value()), HasSubstr("take n3,n4 out of"));

  EXPECT_THAT(make_slurm_conf(parse(site_with("cpus = 48", "cpus = 47")), site).error(),
              HasSubstr("no node of pool solver is of class mpi"));
  site.nodes.pop_back();
  EXPECT_THAT(make_slurm_conf(parse(), site).error(), HasSubstr("n5, which Slurm does not have"));
}

TEST(SlurmConf, ClassifiesByCpuCountBeforeGpus) {
  EXPECT_EQ(classify_node(parse(), {"n", 48, 2}), "mpi");
  EXPECT_EQ(classify_node(parse(), {"n", 64, 2}), "gpu");
  EXPECT_EQ(classify_node(parse(), {"n", 64, 0}), "cpu");
}

TEST(SlurmConf, RefusesAPathThatSlurmWouldSplit) {
  auto site = site_of();
  site.plugin_dir = "/my files/lib";
  EXPECT_THAT(make_slurm_conf(parse(), site).error(), HasSubstr("'/my files/lib'"));
}

}  // namespace
}  // namespace capacity::test
