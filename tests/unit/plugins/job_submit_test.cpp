#include <unistd.h>
#include <atomic>
#include <filesystem>
#include <thread>

#include "job_submit/slurm_abi.h"
#include "system/files.h"
#include "tests/unit/plugins/plugin.h"

namespace capacity::test {
namespace {

using ::testing::ElementsAre;
using ::testing::HasSubstr;

constexpr const char* kDws = "_SLURM_SPANK_OPTION_capacity_dws=(null)";

// A job whose texts come from Slurm's allocator, as in slurmctld.
struct Job : job_desc_msg_t {
  explicit Job(const char* gres = nullptr, const std::vector<const char*>& environment = {})
      : job_desc_msg_t() {
    slurm_init_job_desc_msg(this);
    tres_per_node = slurm_xstrdup(gres);
    for (const char* entry : environment) {
      slurm_xrecalloc(reinterpret_cast<void**>(&spank_job_env), spank_job_env_size + 1,
                      sizeof(char*), true, false, __FILE__, __LINE__, "Job");
      spank_job_env[spank_job_env_size++] = slurm_xstrdup(entry);
    }
  }
  ~Job() {
    for (std::uint32_t i = 0; i < spank_job_env_size; ++i) release(spank_job_env[i]);
    release(spank_job_env);
    for (auto* text : {&tres_per_node, &partition, &account, &admin_comment, &message})
      release(*text);
  }
  Job(const Job&) = delete;
  Job& operator=(const Job&) = delete;

  template <class T>
  static void release(T*& memory) {
    slurm_xfree(reinterpret_cast<void**>(&memory));
  }
  std::vector<std::string> variables() const {
    return {spank_job_env, spank_job_env + spank_job_env_size};
  }

  char* message = nullptr;
};

class JobSubmitPlugin : public ::testing::Test {
 protected:
  void start(const std::string& config) {
    setenv("CAPACITY_CONF", path_.c_str(), 1);
    ASSERT_TRUE(config.empty() || write_file(path_, config));
    ASSERT_EQ(plugin_.get<int()>("init")(), SLURM_SUCCESS);
  }
  void TearDown() override {
    plugin_.get<void()>("fini")();
    std::filesystem::remove(path_);
  }

  int submit(Job& job) const {
    return plugin_.get<int(job_desc_msg_t*, uint32_t, char**)>("job_submit")(&job, 1000,
                                                                             &job.message);
  }
  std::string quote() const {
    Job job("gres:gpu:a100:8", {kDws});
    job.time_limit = 720;
    job.account = slurm_xstrdup(account_);
    submit(job);
    return job.message;
  }
  void wait_for_quote(const std::string& part) const {
    const auto deadline = std::chrono::steady_clock::now() + std::chrono::minutes(2);
    while (quote().find(part) == std::string::npos) {
      ASSERT_LT(std::chrono::steady_clock::now(), deadline) << quote();
      std::this_thread::sleep_for(std::chrono::milliseconds(20));
    }
  }
  static std::string example(const std::string& rate = "2.50") {
    auto text = read_file(CAPACITY_SOURCE_DIR "/etc/capacity.toml").value();
    return text.replace(text.find("2.50"), 4, rate);
  }

  std::string path_ = ::testing::TempDir() + fmt::format("capacity-{}.toml", getpid());
  const char* account_ = nullptr;  // Of the job that quote() submits.
  Plugin plugin_{"job_submit_capacity.so"};
};

TEST_F(JobSubmitPlugin, ExportsOnlyWhatSlurmLooksUp) {
  EXPECT_THAT(plugin_.exports(),
              ::testing::UnorderedElementsAre("plugin_name", "plugin_type", "plugin_version",
                                              "init", "fini", "job_submit", "job_modify"));
  EXPECT_STREQ(plugin_.get<char>("plugin_type"), "job_submit/capacity");
  EXPECT_EQ(*plugin_.get<uint32_t>("plugin_version"), uint32_t{SLURM_VERSION_NUMBER});
  plugin_.expect_no_heavy_libraries();
}

TEST_F(JobSubmitPlugin, QuotesForTheDearestClassUnlessTheBulletinHasTheAccounts) {
  const auto bulletin = path_ + ".bulletin";
  const auto with_factor = [&](int factor) {
    auto text = example();
    text.insert(text.find("[node]"), fmt::format("bulletin = '{}'\n", bulletin));
    return text + fmt::format(
                      "[billing]\naccounts = '/none.csv'\nrate = [{{ class = 'industry', factor = "
                      "{} }}]\n",
                      factor);
  };
  account_ = "Vision";
  start(with_factor(2));
  EXPECT_THAT(quote(), HasSubstr("at most $480.00"));
  ASSERT_TRUE(write_file(bulletin, "slurm-capacity bulletin 1\nclasses vision=academic\n"));
  wait_for_quote("at most $240.00");
  ASSERT_TRUE(write_file(path_, with_factor(3)));
  account_ = nullptr;
  wait_for_quote("at most $720.00; that is at the dearest rate");
  account_ = "vision";
  EXPECT_THAT(quote(), HasSubstr("at most $240.00"));
  std::filesystem::remove(bulletin);
  wait_for_quote("at most $720.00");
}

TEST_F(JobSubmitPlugin, PlacesTagsAndQuotesBesideWhatOthersWrote) {
  start(example());
  Job job("gres:gpu:a100:8", {"CAPACITY_TAG=capacity:v1 pool=mine", kDws, "CAPACITY_TAG"});
  job.admin_comment = slurm_xstrdup("ticket 7");
  job.message = slurm_xstrdup("from lua");
  job.min_nodes = 2;
  job.max_nodes = 99;
  ASSERT_EQ(submit(job), SLURM_SUCCESS);
  const std::string tag =
      "capacity:v1 pool=a100 mode=exclusive sources=flex quote=320.00,320.00,2.50";
  EXPECT_STREQ(job.partition, "a100-excl");
  EXPECT_EQ(job.time_limit, 60U);
  EXPECT_EQ(job.max_nodes, 16U);
  EXPECT_EQ(job.admin_comment, "ticket 7 " + tag);
  EXPECT_THAT(job.variables(), ElementsAre(kDws, "CAPACITY_TAG=" + tag));
  EXPECT_STREQ(job.message,
               "from lua\ncapacity: 16 x a100 (128 GPUs), exclusive, via flex; at most $320.00; "
               "time limit 1h\ncapacity: if it fails in its first 5m, its machines are kept for "
               "15m at your cost; `scapacity release` ends that");
}

TEST_F(JobSubmitPlugin, ChangesNoByteOfAJobThatIsNotOurs) {
  start(example());
  Job job("gres:gpu:1", {"OTHER=1"});
  job.partition = slurm_xstrdup("debug");
  const auto bytes = [&] { return std::string(reinterpret_cast<char*>(&job), sizeof(job)); };
  const auto before = bytes();
  EXPECT_EQ(submit(job), SLURM_SUCCESS);
  EXPECT_EQ(bytes(), before);
  EXPECT_EQ(plugin_.get<int(job_desc_msg_t*, void*, uint32_t)>("job_modify")(&job, nullptr, 1000),
            SLURM_SUCCESS);
  EXPECT_EQ(bytes(), before);
}

TEST_F(JobSubmitPlugin, DropsAClientsTagFromAnyJob) {
  start(example());
  Job job(nullptr, {"CAPACITY_TAG=capacity:v1 pool=a100"});
  EXPECT_EQ(submit(job), SLURM_SUCCESS);
  EXPECT_THAT(job.variables(), ElementsAre());
}

TEST_F(JobSubmitPlugin, SaysWhereAWaitingClientListens) {
  start(example());
  Job job("gres:gpu:a100:8", {"CAPACITY_CLIENT=elsewhere 22", kDws});
  std::string host = "login-1";
  job.alloc_node = host.data();
  job.other_port = 40123;
  ASSERT_EQ(submit(job), SLURM_SUCCESS);
  EXPECT_THAT(job.variables(),
              ElementsAre(kDws, HasSubstr("CAPACITY_TAG="), "CAPACITY_CLIENT=login-1 40123"));
}

TEST_F(JobSubmitPlugin, AJobFromScrontabCarriesNoQuote) {
  start(example());
  Job job("gres:gpu:a100:8", {kDws});
  job.bitflags |= CRON_JOB;
  ASSERT_EQ(submit(job), SLURM_SUCCESS);
  EXPECT_STREQ(job.admin_comment, "capacity:v1 pool=a100 mode=semi-static sources=flex");
}

TEST_F(JobSubmitPlugin, WithNoConfigRefusesOnlyOurOptionsUntilOneAppears) {
  start("");
  Job plain("gres:gpu:1");
  EXPECT_EQ(submit(plain), SLURM_SUCCESS);
  EXPECT_EQ(plain.message, nullptr);
  Job ours("gres:gpu:1", {kDws});
  EXPECT_NE(submit(ours), SLURM_SUCCESS);
  EXPECT_THAT(ours.message, HasSubstr("cannot read " + path_));

  ASSERT_TRUE(write_file(path_, "[pool"));
  wait_for_quote(":1: not valid TOML");
  ASSERT_TRUE(write_file(path_, example()));
  wait_for_quote("$240.00");
}

TEST_F(JobSubmitPlugin, JobsOnManyThreadsSeeOneWholeConfigOrTheNext) {
  start(example());
  std::atomic<bool> done = false;
  const auto submit_all_along = [&] {
    while (!done) {
      EXPECT_THAT(quote(), ::testing::ContainsRegex("\\$(240|288|384)\\.00\n"));
      std::this_thread::sleep_for(std::chrono::microseconds(200));
    }
  };
  std::thread first(submit_all_along);
  std::thread second(submit_all_along);
  EXPECT_TRUE(write_file(path_, example("3")));
  wait_for_quote("$288.00");
  EXPECT_TRUE(write_file(path_, example("4")));
  wait_for_quote("$384.00");
  done = true;
  first.join();
  second.join();
}

}  // namespace
}  // namespace capacity::test
