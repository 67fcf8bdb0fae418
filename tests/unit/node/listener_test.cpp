#include "api/notice_messages.h"
#include "node/spool.h"
#include "sandbox/clouds/shared/wire.h"
#include "scripted_broker.h"
#include "system/clock.h"

namespace capacity::listener_test {

using testing::HasSubstr;

// The real service, with scripts for Slurm's commands, and metadata that the test sets.
class NodeNotices : public ScriptedBroker {
 protected:
  void SetUp() override {
    start_broker();
    script("squeue", R"(case "$*" in
  *--nodelist=n1*) cat runs ;;
  *) tag='capacity:v1 pool=a100 mode=exclusive sources=flex'
    printf '%s\036\n' "9|1|theirs $tag signal=B:10@2m signalled=0" "8|0|$tag signal=12@2m" \
      "10|0|$tag signal=12@2m signalled=0" '11|0|(null)' ;;
esac)");
    script("scancel", R"(echo "$@" >>signals)");
    ASSERT_TRUE(write_file(path("runs"), "9|1|7_2\n8|0|8\n10|0|10\n11|0|11\n"));
    write_config(fmt::format(
        "node = {{ spool = '{}', slurmd_command = ['{}'], nvml_library = '/nonexistent.so', "
        "hosts_file = '{}', wait_for = [] }}\nslurm.scontrol = '{}'",
        path("spool"), script("slurmd", "touch started; exec sleep 300"), path("hosts"),
        script("scontrol", R"(echo "$@" >>$1)")));
    reply_to<api::Join>({1, "n1", wall_clock() + 1h});
    reply_to<api::Listen>({"gce", metadata_->url(), "vm-1", 8});
  }

  void start(const Command& options = {}) { service_ = start_service(options); }
  void start_listening() {
    start();
    ASSERT_TRUE(soon([&] { return reads > 0 && std::filesystem::exists(path("started")); }));
  }
  void restart() {
    kill(service_, SIGKILL);
    wait_for_exit(service_, 60s);
    start();
  }
  bool has_lines(const std::string& file, long count) const {
    return soon([&] { return std::ranges::count(contents(file), '\n') == count; });
  }
  bool reports_again(std::size_t times) {
    const auto before = heard<api::ReportNotice>().size();
    return soon([&] { return heard<api::ReportNotice>().size() >= before + times; });
  }

  std::atomic<int> reads = 0;
  std::atomic<bool> preempted = false;
  std::atomic<bool> maintenance = false;

 private:
  std::unique_ptr<standins::LoopbackServer> metadata_ =
      standins::LoopbackServer::start([this](const standins::WireRequest& request) {
        ++reads;
        if (request.path.ends_with("preempted"))
          return standins::WireReply{200, preempted ? "TRUE" : "FALSE"};
        return standins::WireReply{200, maintenance ? "TERMINATE_ON_HOST_MAINTENANCE" : "NONE"};
      }).value();
  pid_t service_ = 0;
};

TEST_F(NodeNotices, EachJobIsToldOfEachNoticeOnceAndTheSignalIsLeftToTheBroker) {
  reply_to<api::ReportNotice>({});
  start_listening();
  maintenance = true;
  ASSERT_TRUE(has_lines("notify", 4));
  ASSERT_TRUE(soon([&] { return !heard<api::ReportNotice>().empty(); }));
  const auto first = heard<api::ReportNotice>().front().notice;
  EXPECT_THAT(contents("notify"),
              HasSubstr(fmt::format("notify 9 capacity: the cloud will take machine vm-1 at {} "
                                    "(host maintenance)\n",
                                    format_time(first.at))));

  ASSERT_TRUE(write_file(path("runs"), contents("runs") + "12|0|12\n"));
  ASSERT_TRUE(has_lines("notify", 5)) << "a job that starts later is told too";
  EXPECT_EQ(heard<api::ReportNotice>().back().notice, first);
  preempted = true;
  ASSERT_TRUE(has_lines("notify", 10));
  EXPECT_TRUE(soon([&] { return heard<api::ReportNotice>().back().notice.preemption; }));
  EXPECT_EQ(contents("signals"), "");
}

TEST_F(NodeNotices, ARestartWithTheBrokerDownStillListensAndSignalsOnce) {
  start_listening();
  server.reset();
  restart();
  preempted = true;
  ASSERT_TRUE(has_lines("update", 2));
  EXPECT_EQ(
      contents("update"),
      "update JobId=7_2 AdminComment=theirs capacity:v1 pool=a100 mode=exclusive sources=flex "
      "signal=B:10@2m signalled=1\n"
      "update JobId=8 AdminComment=capacity:v1 pool=a100 mode=exclusive sources=flex signal=12@2m "
      "signalled=0\n");
  ASSERT_TRUE(soon([&] {
    return Json::parse(contents("spool/machine/notices.json"))["signalled"].size() == 4;
  }));

  // This broker refuses the report, and these tags forget what is written to them.
  restart();
  start_broker();
  ASSERT_TRUE(reports_again(3));
  EXPECT_EQ(contents("signals"), "--batch --signal=10 7_2\n--signal=12 8\n");
  EXPECT_TRUE(has_lines("notify", 4));
}

TEST_F(NodeNotices, AServiceThatDiesAsItStartsSlurmdStillKnowsItsNode) {
  script("slurmd", "[ -e started ] || kill -KILL $PPID; touch started; exec sleep 300");
  // The node comes last, so that nothing else is still to be saved when the service dies.
  reply_to<api::Join>({});
  start();
  ASSERT_TRUE(soon([&] { return reads > 0; }));
  reply_to<api::Join>({1, "n1", wall_clock() + 1h});
  ASSERT_TRUE(soon([&] { return std::filesystem::exists(path("started")); }));
  server.reset();
  restart();
  preempted = true;
  EXPECT_TRUE(has_lines("signals", 2));
}

TEST_F(NodeNotices, NoMetadataIsReadUnlessTheBrokerAllowsIt) {
  const auto unknown = api::Listening{"newer-cloud"};
  start_listening();
  for (const auto& listening : {api::Listening{}, unknown}) {
    reply_to<api::Listen>(listening);
    restart();
    ASSERT_TRUE(soon([&] {
      return Json::parse(contents("spool/machine/notices.json"))["listening"] == Json(listening);
    }));
    const auto joins = heard<api::Join>().size();
    const auto after_joins = [&](std::size_t more) {
      EXPECT_TRUE(soon([&] { return heard<api::Join>().size() >= joins + more; }));
      return reads.load();
    };
    const int before = after_joins(3);
    EXPECT_EQ(after_joins(13), before);
  }
}

TEST_F(NodeNotices, ASiteNodeNeverAsks) {
  reply_to<api::Meter>({});
  start({"--site", "n1"});
  ASSERT_TRUE(soon([&] { return std::filesystem::exists(path("spool/site-n1")); }));
  ASSERT_TRUE(append_record(path("spool"), {.node = "n1", .job = {7}, .time = wall_clock()}));
  ASSERT_TRUE(soon([&] { return !heard<api::Meter>().empty(); }));
  EXPECT_TRUE(heard<api::Listen>().empty());
}

}  // namespace capacity::listener_test
