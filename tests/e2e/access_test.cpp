#include "tests/e2e/harness/sandbox.h"

namespace capacity::e2e {
namespace {

using ::testing::HasSubstr;
using ::testing::IsEmpty;
using ::testing::Not;

class Access : public SandboxTest {
 protected:
  void SetUp() override {
    SandboxTest::SetUp();
    SKIP_UNLESS_ROOT();
  }

  // A node service of that user's own, with a spool in work() and a slurmd that only leaves a mark.
  void start_node_service(const std::string& name, const std::string& options,
                          const std::string& user, const std::string& spooled = "") {
    put(name + ".lines", spooled);
    start(name,
          fmt::format(R"(mkdir -m 700 {0} && cp {0}.lines {0}/l4-excl-1.spool &&
sed -e "s|^spool *=.*|spool = '$PWD/{0}'|" \
    -e "s|^slurmd_command *=.*|slurmd_command = ['sh', '-c', 'touch {0}.joined']|" \
    "$CAPACITY_CONF" > {0}.toml && exec scapacity --config {0}.toml node {1})",
                      name, options),
          user);
  }
};

TEST_F(Access, OnlyAnOrderedMachinesRootJoinsAndMetersItsOwnNode) {
  up();
  const auto job = submit("--dws --gres=gpu:l4:1 -t 10", kUntilFinished, kUser1);
  wait_until_chargeable(job);
  const auto address = address_of("l4-excl-1");
  const auto free_run = fmt::format(
      "v1 xid node=l4-excl-1 job={} restarts=0 time={} gpus=0 xid=79;\n", job, sh("date +%s"));

  start_node_service("join", "--address " + address, kUser1);
  wait_for_output("cat join.out", "cannot join: only SlurmdUser");
  start_node_service("stranger", "", "");
  wait_for_output("cat stranger.out", "no order of ours lists the address");
  start_node_service("meter", "--site l4-excl-1 --address " + address, kUser1, free_run);
  wait_for_output("cat meter.out", "stay in the spool: only SlurmdUser");
  start_node_service("elsewhere", "--site l4-excl-1 --address " + address_of("site-1"), "",
                     free_run);
  wait_for_output("cat elsewhere.out", "is not the address of node l4-excl-1");
  EXPECT_NE(
      attempt(fmt::format("touch {}/machines/{}/spool/x.spool", dir(), address), kUser1).status, 0);

  finish(job);
  wait_for_state(job, "COMPLETED");
  EXPECT_THAT(sh("ls"), Not(HasSubstr(".joined")));
  EXPECT_THAT(why(job), Not(HasSubstr("Xid")));
  EXPECT_GT(std::stoi(billed(job)), 0);
}

TEST_F(Access, AUserCannotWriteTheirOwnTag) {
  up();
  sandbox("stock flex 0");
  const std::string forged = "'capacity:v1 pool=a100 mode=exclusive sources=gce-on-demand'";
  const auto job = submit("--dws --gres=gpu:a100:8 -t 90 --export=ALL,CAPACITY_TAG=" + forged +
                              ",SPANK_CAPACITY_TAG=" + forged + " --comment=" + forged,
                          "true", kUser1);
  wait_for_output("scapacity why " + job, "queue");
  EXPECT_NE(attempt("scontrol update job=" + job + " AdminComment=" + forged, kUser1).status, 0);
  // The gate's helper is how a tag's copy reaches the broker.
  sh(fmt::format(
         "SLURM_JOB_PARTITION=a100-excl SLURM_JOB_ID={} SPANK_CAPACITY_TAG={} capacity-gate", job,
         forged),
     kUser1);
  EXPECT_THAT(job_field(job, "admin_comment"), HasSubstr("sources=flex"));
  EXPECT_THAT(billable(), Not(HasSubstr("gce-on-demand")));
  EXPECT_THAT(calls("instances.bulkInsert"), IsEmpty());
}

TEST_F(Access, OnlyTheBrokerReadsCredentialsAndOnlyAdminsItsLog) {
  up();
  const auto files = lines_of(sh("find " + dir() + "/state/{credentials,broker} -type f"));
  ASSERT_GE(files.size(), 2U);
  for (const char* user : {kUser1, "slurm"}) {
    for (const auto& file : files) EXPECT_NE(attempt("test -r " + file, user).status, 0) << file;
  }
  EXPECT_THAT(attempt("scapacity log", kUser1).errors, HasSubstr("only a Slurm administrator"));
  EXPECT_THAT(attempt(fmt::format("scapacity release -u {}", kUser2), kUser1).errors,
              HasSubstr("only a Slurm administrator"));
  const auto check = attempt("scapacity check", kUser1);
  EXPECT_EQ(check.status, 1);
  EXPECT_THAT(check.output, HasSubstr("Permission denied"));
  EXPECT_THAT(sh("scapacity check"), Not(HasSubstr("error ")));
}

}  // namespace
}  // namespace capacity::e2e
