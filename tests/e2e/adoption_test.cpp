#include <regex>

#include "capacity/text.h"
#include "tests/e2e/harness/sandbox.h"

namespace capacity::e2e {
namespace {

using ::testing::AllOf;
using ::testing::ElementsAre;
using ::testing::HasSubstr;
using ::testing::IsEmpty;
using ::testing::Not;
using ::testing::SizeIs;

constexpr const char* kSitesLua = R"(
function slurm_job_submit(job, partitions, uid)
  if job.name == "banned" then
    slurm.log_user("the site bans that name")
    return slurm.ERROR
  end
  job.admin_comment = "project=7"
  return slurm.SUCCESS
end
function slurm_job_modify(change, job, partitions, uid) return slurm.SUCCESS end
)";

constexpr const char* kSitesLines = R"(JobSubmitPlugins=lua
PrologSlurmctld={0}/prolog
ResumeProgram={0}/resume
SuspendProgram={0}/suspend
SelectType=select/cons_tres
SelectTypeParameters=CR_CPU,CR_LLN
SlurmctldParameters=cloud_dns,enable_configless
PrivateData=cloud
NodeName=burst-1 State=CLOUD
PartitionName=burst Nodes=burst-1 SuspendTime=600
)";

class Adoption : public SandboxTest {
 protected:
  void restart_slurmctld() const {
    sandbox("slurmctld stop");
    sandbox("slurmctld start");
  }

  // Makes the sandbox a cluster that has never had the product, with hooks of its own.
  void undo_adoption() const {
    for (const std::string hook : {"prolog", "resume", "suspend"}) {
      put(hook, fmt::format("#!/bin/sh\necho ${{1:-$SLURM_JOB_ID}} >> {}/{}.log\n", work(), hook));
    }
    put("job_submit.lua", kSitesLua);
    put("site.conf", fmt::format(kSitesLines, work()));
    sh(R"(etc=${SLURM_CONF%/*}
      sed '/^PartitionName=site /q' $SLURM_CONF | cat - site.conf >before.conf
      cat before.conf >$SLURM_CONF && cp job_submit.lua $etc && : >$etc/plugstack.conf)");
    restart_slurmctld();
  }
};

TEST_F(Adoption, AClusterKeepsItsOwnFourProgramsAndItsCommentsAndCanGoBack) {
  up({.flags = "--no-broker"});
  undo_adoption();
  const auto diff = sh("scapacity slurm-conf --diff");
  for (const auto* part :
       {"- JobSubmitPlugins=lua\n+ JobSubmitPlugins=lua,capacity\n",
        "+ SelectTypeParameters=CR_CPU_MEMORY,CR_LLN\n",
        "+ SlurmctldParameters=enable_configless,idle_on_node_suspend,", "+ PartitionName=l4-excl ",
        "+ NodeName=l4-excl-[1-8] ", "plugstack.conf\n"}) {
    EXPECT_THAT(diff, HasSubstr(part));
  }
  const auto before = attempt("scapacity check --launch l4");
  EXPECT_EQ(before.status, 1);
  EXPECT_THAT(before.output, AllOf(HasSubstr("fix: make it AccountingStorageTRES="),
                                   HasSubstr("nothing was launched")));
  EXPECT_THAT(attempt("scapacity slurm-conf").errors, HasSubstr("previous_resume = "));

  // Only what the commands print is applied.
  sh(R"(etc=${SLURM_CONF%/*}
    scapacity slurm-conf --diff | sed -n 's/^+ previous_/previous_/p' >previous.toml
    sed -i '/^\[slurm\]/r previous.toml' $CAPACITY_CONF
    scapacity slurm-conf >$etc/capacity.conf
    scapacity slurm-conf plugstack.conf >>$etc/plugstack.conf
    sed -i '/^PrologSlurmctld=/d' $SLURM_CONF
    echo Include $etc/capacity.conf >>$SLURM_CONF)");
  EXPECT_THAT(lines_of(contents("previous.toml")), SizeIs(3));
  restart_slurmctld();
  sandbox("broker start");
  EXPECT_THAT(sh("scapacity slurm-conf --diff"), HasSubstr("has all that capacity.toml implies"));
  EXPECT_THAT(sh("scapacity check"), Not(HasSubstr("warning  slurm")));
  const auto settings = [&](const std::string& command) {
    // Newer releases count these two of their own accord.
    return sh(command + " | grep -v '^#' | tr , '\\n' | grep -vE '^gres/gpu(mem|util)$' | sort");
  };
  EXPECT_EQ(settings("scapacity slurm-conf"), settings("cat ${SLURM_CONF%/*}/capacity.conf"));

  // The second tool overwrites the tag before the broker has seen it, and again during the wait.
  sandbox("stock gce-on-demand 0");
  const auto ours = submit("--hold --capacity=gce-on-demand --gres=gpu:a100:8 -t 90");
  EXPECT_THAT(job_field(ours, "admin_comment"), HasSubstr("project=7 capacity:v1 pool=a100"));
  sh(fmt::format("scontrol update job={0} AdminComment=audit=1 && scontrol release {0}", ours));
  wait_for_output("scapacity why " + ours, "out of stock");
  sh(fmt::format("scontrol update job={} AdminComment=audit=2", ours));
  sandbox("stock gce-on-demand 1");
  wait_for_state(ours, "COMPLETED");
  EXPECT_THAT(calls("resizeRequests.insert"), IsEmpty());
  EXPECT_THAT(accounted(ours, "AdminComment"), HasSubstr("audit="));
  EXPECT_NE(billed(ours, "cost"), "");

  const auto theirs = submit("-p site");
  wait_for_state(theirs, "COMPLETED");
  EXPECT_EQ(job_field(theirs, "admin_comment"), "project=7");
  EXPECT_THAT(lines_of(contents("prolog.log")), ElementsAre(theirs));
  EXPECT_THAT(attempt("sbatch --dws --gres=gpu:l4:1 -J banned --wrap true").errors,
              HasSubstr("the site bans that name"));
  sh("scontrol update nodename=burst-1 state=power_up");
  wait_for_output("cat resume.log", "burst-1");
  sh("scontrol update nodename=burst-1 state=power_down_force");
  wait_for_output("cat suspend.log", "burst-1");
  EXPECT_THAT(contents("resume.log") + contents("suspend.log"), Not(HasSubstr("a100")));

  sh("scapacity teardown");
  sandbox("broker stop");
  sh("cat before.conf >$SLURM_CONF && : >${SLURM_CONF%/*}/plugstack.conf");
  restart_slurmctld();
  sh("scontrol reconfigure");
  EXPECT_EQ(sh("srun -p site echo ran"), "ran");
  EXPECT_THAT(sandbox("resources"), IsEmpty());
}

TEST_F(Adoption, SetupShowsMakesRepeatsFollowsAndUndoesItsChanges) {
  up({.flags = "--no-broker"});
  undo_adoption();
  const auto files = "cd ${SLURM_CONF%/*} && tail -n +1 *.conf capacity.toml";
  const auto before =
      sh("(cd ${SLURM_CONF%/*} && tail -n +1 slurm.conf plugstack.conf capacity.toml)");
  const auto untouched = sh(files);
  EXPECT_THAT(
      sh("scapacity setup"),
      AllOf(HasSubstr("- JobSubmitPlugins=lua\n"), HasSubstr("+ JobSubmitPlugins=lua,capacity\n"),
            HasSubstr("+ previous_prolog = "), HasSubstr("Add --apply")));
  EXPECT_EQ(sh(files), untouched);

  EXPECT_THAT(sh("scapacity setup --apply"), HasSubstr("slurmctld must be restarted"));
  EXPECT_EQ(sh("cat $SLURM_CONF.before-*"), sh("cat before.conf"));
  EXPECT_THAT(sh("scapacity setup --apply"),
              AllOf(HasSubstr("have all that"), HasSubstr("must be restarted")));
  restart_slurmctld();
  sandbox("broker start");
  EXPECT_THAT(sh("scapacity setup"), Not(HasSubstr("restart")));
  EXPECT_THAT(sh("scapacity check"), Not(HasSubstr("warning  slurm")));
  const auto theirs = submit("-p site");
  wait_for_state(theirs, "COMPLETED");
  EXPECT_THAT(lines_of(contents("prolog.log")), ElementsAre(theirs));

  EXPECT_THAT(
      attempt("scapacity init --add gce any --cpus 2 --memory 4G --zone us-central1-a --price 1 "
              "--pool site template=t")
          .errors,
      HasSubstr("Slurm has a partition site"));

  // A slip of the admin's own is named, and no restart is advised.
  sh("scapacity init gce any --cpus 2 --memory 4G --zone us-central1-a --price 1 -o plain.toml "
     "--broker-host 127.0.0.1 template=t project=p credentials=/key");
  sh("echo MaxJobCuont=5 >>$SLURM_CONF");
  const auto with_slip = sh(files);
  for (const std::string command : {"setup", "setup --apply"}) {
    const auto slip = attempt("CAPACITY_CONF=plain.toml scapacity " + command);
    EXPECT_THAT(slip.errors, AllOf(HasSubstr("cannot read its files"), HasSubstr("MaxJobCuont")));
    EXPECT_THAT(slip.output, Not(HasSubstr("restarted")));
    EXPECT_EQ(sh(files), with_slip);
  }
  sh("sed -i /MaxJobCuont/d $SLURM_CONF");

  // A pool grows, and then would lose a node under its job.
  sh("sed -i 's/^max_machines = 8$/max_machines = 9/' $CAPACITY_CONF");
  wait_for_output("scapacity status 2>&1", "does not show the nodes up to l4-excl-9");
  sh("scapacity setup --apply");
  restart_slurmctld();
  const auto job = submit("--dws --gres=gpu:l4:1 -w l4-excl-9 -t 20", kUntilFinished);
  wait_for_state(job, "RUNNING");
  sh("sed -i 's/^max_machines = 9$/max_machines = 8/' $CAPACITY_CONF");
  for (const auto* command : {"scapacity setup --apply", "scapacity setup --undo --apply"}) {
    EXPECT_THAT(attempt(command).errors,
                HasSubstr("nothing was changed: node l4-excl-9 is in use"));
  }
  // A slip in slurm.conf hides the job from us, and a pending job would be lost as well.
  sh("echo MaxJobCuont=5 >>$SLURM_CONF");
  EXPECT_THAT(attempt("scapacity setup --undo --apply").errors,
              HasSubstr("not known whether they have jobs"));
  sh("sed -i /MaxJobCuont/d $SLURM_CONF");
  finish(job);
  wait_until_nothing_left();
  const auto held = submit("--hold --dws --gres=gpu:l4:1 -t 20");
  EXPECT_THAT(attempt("scapacity setup --undo --apply").errors,
              HasSubstr("job " + held + " is in partition l4-excl"));
  sh("scancel " + held);

  sandbox("broker stop");
  sh("scapacity setup --undo --apply");
  EXPECT_EQ(sh("(cd ${SLURM_CONF%/*} && tail -n +1 slurm.conf plugstack.conf capacity.toml)"),
            before);
  restart_slurmctld();
  sh("scontrol reconfigure");
  EXPECT_EQ(sh("srun -p site echo ran"), "ran");
}

TEST_F(Adoption, CheckNamesEachFaultWithItsFixAndALaunchLeavesNothing) {
  up();
  const auto launched = sh("scapacity check --launch l4");
  EXPECT_THAT(launched,
              AllOf(HasSubstr("l4-flex delivered"), HasSubstr("a machine joined and ran"),
                    HasSubstr("nothing of it is left"), HasSubstr("srun ran a step"),
                    HasSubstr("the step has its 1 GPU"), HasSubstr("the machine knows the"),
                    HasSubstr("job_submit_capacity.so is for Slurm")));
  EXPECT_THAT(sandbox("resources"), IsEmpty());
  EXPECT_EQ(machines_booted(), 1);

  sandbox("boot short 3");
  const auto failed = attempt("scapacity check --launch a100 --source flex");
  EXPECT_EQ(failed.status, 1);
  EXPECT_THAT(failed.output,
              AllOf(HasSubstr("7 of its 8 GPUs"), HasSubstr("nothing of it is left")));
  wait_until_nothing_left();
  EXPECT_THAT(sh("squeue -h"), IsEmpty());

  // This host's Slurm has been upgraded, the pool has grown, and a partition has taken in our
  // nodes.
  sh("mkdir next && ln -s $(command -v sbatch) next/");
  put("next/scontrol",
      "#!/bin/sh\n[ \"$1\" != --version ] || exec echo slurm 99.05.1\nexec scontrol \"$@\"\n");
  sh(R"(sed -e "/^\[slurm\]/a scontrol = '$PWD/next/scontrol'" -e 's/^max_machines = 8$/max_machines = 9/' \
      $CAPACITY_CONF >next.toml
    scontrol create partitionname=everything nodes=ALL)");
  const auto found = attempt("scapacity --config next.toml check");
  EXPECT_EQ(found.status, 1);
  for (const auto* part : {"is 99.05.1, so slurmctld would not start here", "no node l4-excl-9",
                           "fix: make it PartitionName=everything Nodes=s"}) {
    EXPECT_THAT(found.output, HasSubstr(part));
  }

  SKIP_UNLESS_ROOT();
  sh("sacctmgr -i modify user $(stat -c %U " + dir() + "/state/broker) set adminlevel=none");
  wait_for_output("scapacity check", "fix: sacctmgr modify user");
}

TEST_F(Adoption, ALaunchBootsANewMachineAndLeavesTheWarmOneAlone) {
  up();
  wait_for_state(submit("--dws --gres=gpu:a100:1 -t 20"), "COMPLETED");
  const auto warm = sandbox("machines");
  EXPECT_THAT(sh("scapacity check --launch a100"), HasSubstr("a machine joined and ran"));
  EXPECT_EQ(machines_booted(), 2);

  sandbox("boot fail 3");
  const auto broken = attempt("scapacity check --launch a100");
  EXPECT_EQ(broken.status, 1);
  EXPECT_THAT(broken.output, HasSubstr("failed to boot"));
  EXPECT_EQ(sandbox("machines"), warm);
}

TEST_F(Adoption, CheckWarnsOfSettingsThatWouldSilentlyDoNothing) {
  const auto pools = replaced(replaced(default_config(), "price = 16.00", "price = 0"),
                              "rate = 0.80", "rate = 0.80\nallow_accounts = ['nobody', 'Speech']");
  up({.config =
          fmt::format("notify_command = '{}/page'\n{}[budget.account.vison]\nmonthly = 9000\n",
                      work(), pools)});
  sh("sacctmgr -i add account vision,speech");
  const auto found = sh("scapacity check");
  for (const auto* part : {"/page is not on this host", "source flex: its price is 0",
                           "AccountingStorageEnforce lacks associations",
                           "[budget.account.vison] names the account vison",
                           "allow_accounts of pool l4 names the account nobody"}) {
    EXPECT_THAT(found, HasSubstr(part));
  }
  EXPECT_THAT(found, Not(HasSubstr("peech")));

  for (const auto& [script, part] : {std::pair("echo", "cannot be run by"),
                                     {"#!/no/shell -e\n", "needs /no/shell, which"},
                                     {"#!/bin/sh\r\n", "has Windows line ends"},
                                     {"#!/bin/sh\n", "can run notify_command"}}) {
    put("page", script);
    EXPECT_THAT(sh("scapacity check"), HasSubstr(part));
  }
}

TEST_F(Adoption, CheckIsContentWithEnforcedAccountsThatExist) {
  up({.config = default_config() + "[budget.account.root]\nmonthly = 9000\n",
      .slurm_lines = "AccountingStorageEnforce=limits"});
  EXPECT_THAT(sh("scapacity check | grep accounts:"),
              AllOf(HasSubstr("only their own"), HasSubstr("has every account"),
                    Not(HasSubstr("warning"))));
}

std::vector<std::string> fenced_blocks(const std::string& page, const std::string& language) {
  std::vector<std::string> found;
  const auto fence = "```" + language + '\n';
  for (auto at = page.find(fence); at != std::string::npos; at = page.find(fence, at)) {
    at += fence.size();
    found.push_back(page.substr(at, page.find("```", at) - at));
  }
  return found;
}

// Only the times are allowed to differ.
TEST_F(Adoption, TheReadmesExampleIsRealOutput) {
  up({.slurm_lines = "FirstJobId=42"});
  sandbox("stock flex 0");
  put("train.sh", "#!/bin/sh\n");
  const auto example = fenced_blocks(sh("cat " CAPACITY_SOURCE_DIR "/README.md"), "console").at(0);
  std::string real;
  for (const auto& line : lines_of(example)) {
    if (!line.starts_with("$ ")) continue;
    real += line + '\n' + sh(line.substr(2) + " 2>&1") + '\n';
    wait_for_output("scapacity why 42", "expected");
  }
  const std::regex time(R"(waited [0-9ms]+|([-0-9]{10}[ T])?[0-9]{2}(:[0-9]{2})+)");
  EXPECT_EQ(std::regex_replace(example, time, "TIME"), std::regex_replace(real, time, "TIME"));
}

// Each command of the user's page runs, and prints what the page says.
TEST_F(Adoption, TheUsersPageIsTrue) {
  up({.slurm_lines = "FirstJobId=42"});
  for (const auto* source : {"flex", "gce-on-demand"}) sandbox(fmt::format("stock {} 0", source));
  for (const auto* script : {"train.sh", "job.sh", "solver"}) put(script, "#!/bin/sh\n");
  const auto page = sh("cat " CAPACITY_SOURCE_DIR "/docs/users.md");
  const auto blocks = [&](const std::string& language) { return fenced_blocks(page, language); };

  ASSERT_THAT(blocks("console"), Not(IsEmpty()));
  for (const auto& block : blocks("console")) {
    SCOPED_TRACE(block);
    const auto end = block.find('\n');
    EXPECT_THAT(attempt(block.substr(2, end - 2) + " 2>&1").output,
                HasSubstr(block.substr(end + 1)));
  }
  ASSERT_THAT(blocks("sh"), Not(IsEmpty()));
  for (auto block : blocks("sh")) {
    // scrontab reads the same options as sbatch.
    if (block.starts_with("#SBATCH")) {
      block = "#!/bin/sh\n#SBATCH --gres=gpu:l4:1\n" + replaced(block, "#SCRON", "#SBATCH");
    }
    put("example", block);
    EXPECT_THAT(sh(block.starts_with("#!") ? "sbatch --hold example" : ". ./example"),
                HasSubstr("Submitted"));
  }
  int in_tables = 0;
  for (const auto& line : lines_of(page)) {
    const auto parts = split(line, '`');
    for (std::size_t i = 1; line.starts_with('|') && i < parts.size(); i += 2) {
      const auto program = parts[i].substr(0, parts[i].find(' '));
      if (program != "scapacity" && program != "squeue" && program != "sbill") continue;
      EXPECT_NE(sh(std::string(parts[i]) + " 2>&1"), "") << parts[i];
      ++in_tables;
    }
  }
  EXPECT_GE(in_tables, 5);
}

}  // namespace
}  // namespace capacity::e2e
