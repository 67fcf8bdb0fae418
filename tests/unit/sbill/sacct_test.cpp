#include "sacct/sacct.h"
#include "sbill/row_store.h"
#include "tests/unit/sbill/desk.h"

namespace capacity::billing {
namespace {

using SacctText = Desk;
using SacctJson = Desk;
using Copies = Desk;

constexpr const char* kShort = "JobID|Account|State|ElapsedRaw|AllocTRES\n";

TEST_F(SacctText, CountsEachAllocationOnce) {
  const struct {
    const char* why;
    const char* rows;
    int want;
  } cases[] = {
      {"steps repeat the job's GPUs",
       "7|a|COMPLETED|10|gres/gpu=2\n7.batch|a|COMPLETED|10|gres/gpu=2\n7.0|a|FAILED|9|gres/"
       "gpu=2\n",
       20},
      {"typed and untyped are the same GPUs", "7|a|COMPLETED|10|gres/gpu:a100=2,gres/gpu=2\n", 20},
      {"typed alone are added", "7|a|COMPLETED|10|gres/gpu:a100=2,gres/gpu:l4=1\n", 30},
      {"only some types are tracked", "7|a|COMPLETED|10|gres/gpu:a100=1,gres/gpu=4\n", 40},
      {"a MIG slice is one GPU", "7|a|COMPLETED|10|gres/gpu:a100_3g.20gb=1,gres/gpu=1\n", 10},
      {"gpumem is no GPU", "7|a|COMPLETED|10|gres/gpu=1,gres/gpumem=40G,gres/gpuutil=90\n", 10},
      {"started array tasks",
       "7_1|a|COMPLETED|10|gres/gpu=1\n7_2|a|TIMEOUT|10|gres/gpu=1\n7_[3-9%2]|a|PENDING|0|\n", 20},
      {"components add up", "7+0|a|COMPLETED|10|gres/gpu=1\n7+1|a|COMPLETED|10|gres/gpu=2\n", 30},
      {"a sibling cluster ran it", "7|a|REVOKED|10|gres/gpu=1\n8|a|COMPLETED|1|gres/gpu=1\n", 1},
      {"only the state's first word counts", "7|a|CANCELLED by 1234|10|gres/gpu=1\n", 10},
      {"a running job counts as printed", "7|a|RUNNING|10|gres/gpu=1\n", 10},
      {"node failures are free", "7|a|NODE_FAIL|10|gres/gpu=1\n8|a|BOOT_FAIL|10|gres/gpu=1\n", 0},
      {"a short name may end in +", "7|c++|COMPLETED|10|gres/gpu=1\n", 10},
  };
  for (const auto& c : cases) {
    SCOPED_TRACE(c.why);
    const auto bill = sbill({std::string(kShort) + c.rows});
    EXPECT_EQ(bill.status, 0) << bill.errors;
    EXPECT_EQ(bill.sum(), c.want);
  }
}

TEST_F(SacctText, ReadsFilesAsPeopleSaveThem) {
  const struct {
    const char* why;
    const char* text;
  } cases[] = {
      {"any column order", "AllocTRES|Elapsed|Account|JobID\ncpu=1,gres/gpu=2|00:01:00|a|7\n"},
      {"sacct -p", "JobID|Account|Elapsed|AllocTRES|\n7|a|01:00|gres/gpu=2|\n"},
      {"a longer delimiter", "JobID|#Account|#ElapsedRaw|#AllocTRES\n7|#a|#60|#gres/gpu=2\n"},
      {"Windows", "\xEF\xBB\xBFJobID|Account|ElapsedRaw|AllocTRES\r\n7|a|60|gres/gpu=2\r\n\r\n"},
      {"a title", "GPU jobs, January\n\nJobID|Account|ElapsedRaw|AllocTRES\n7|a|60|gres/gpu=2\n"},
      {"a spreadsheet", "JobID,Account,ElapsedRaw,AllocTRES\n7,a,60,\"cpu=1,gres/gpu=2\"\n,,,\n"},
      {"tabs and case",
       "jobid\tACCOUNT\tState\tElapsed Raw\talloctres\n7\ta\tfailed\t60\tGRES/GPU=2\n"},
      {"a GPU in mixed case",
       "JobID|Account|State|ElapsedRaw|AllocTRES\n7|a|FAILED|60|gres/GPU=2\n"},
      {"padding", "JobID | Account | ElapsedRaw | AllocTRES\n7 | a | 60 | gres/gpu=2\n"},
      {"two files joined",
       "JobID|Account|ElapsedRaw|AllocTRES\n7|a|30|gres/gpu=2\nAccount|JobID|AllocTRES|ElapsedRaw\n"
       "a|8|gres/gpu=2|30\n"},
      {"no elapsed time",
       "JobID|Account|Start|End|AllocTRES\n7|a|1800000000|1800000060|gres/gpu=2\n"},
      {"pipes in a name",
       "JobID|JobName|Account|ElapsedRaw|AllocTRES\n7|x | y || z|a|60|gres/gpu=2\n"},
      {"newlines in a name",
       "JobID|JobName|Account|ElapsedRaw|AllocTRES\n7|x\n\n5|y\nz|a|60|gres/gpu=2\n"},
      {"a last name that spans lines",
       "JobID|Account|ElapsedRaw|AllocTRES|JobName\n7|a|60|gres/gpu=2|x|y\nz\n"},
      {"a first name that spans lines",
       "JobName|JobID|Account|ElapsedRaw|AllocTRES\nx\ny|7|a|60|gres/gpu=2\n"},
      {"pipes in two texts",
       "JobID|Account|JobName|ElapsedRaw|AllocTRES|Comment\n7|a|x|y|60|gres/gpu=2|u|v|w\n"},
      {"a name that is not UTF-8",
       "JobID|JobName|Account|ElapsedRaw|AllocTRES\n7|\xFF\xFE|a|60|gres/gpu=2\n"},
  };
  for (const auto& c : cases) {
    SCOPED_TRACE(c.why);
    const auto bill = sbill({c.text});
    EXPECT_EQ(bill.status, 0) << bill.errors;
    EXPECT_THAT(bill.column("gpu_seconds"), ElementsAre(Pair("a", "120")));
  }
}

TEST_F(SacctText, ColumnsServeFilesWithNoHeader) {
  const Options options{.columns = "JobID%20,Account,ElapsedRaw,AllocTRES", .format = "csv"};
  EXPECT_EQ(sbill({"7|a|60|gres/gpu=2\n"}, options).sum(), 120);
  EXPECT_EQ(sbill({"7|a|60|gres/gpu=2|\n8|a|1|gres/gpu=1|\n"}, options).sum(), 121);
  auto carets = options;
  carets.delimiter = "^^";
  EXPECT_EQ(sbill({"7^^a^^60^^gres/gpu=2\n"}, carets).sum(), 120);
  EXPECT_THAT(sbill({"7|a|60|gres/gpu=2\n"}).errors, HasSubstr("--columns"));
}

TEST_F(SacctText, ABadRecordIsNamedAndTheRestIsBilled) {
  const struct {
    const char* row;
    const char* says;
  } cases[] = {
      {"7|x|a|COMPLET+|1800000000|10|gres/gpu=1", "cut short"},
      {"7|x|a|COMPLETED|1800000000|10|billing=3+", "cut short"},
      {"7|x|astrophys+|COMPLETED|1800000000|10|gres/gpu=1", "cut short"},
      {"7|x|a|COMPLETED|Ystday 14:05|10|gres/gpu=1", "SLURM_TIME_FORMAT"},
      {"7|x|a|COMPLETED|2027-02-30T00:00:00|10|gres/gpu=1", "Start"},
      {"7|x|a|COMPLETED|None|10|gres/gpu=1", "Start"},
      {"7|x|a|COMPLETED|1800000000|-10|gres/gpu=1", "ElapsedRaw"},
      {"7|x|a|COMPLETED|1800000000|99999999999999999999|gres/gpu=1", "ElapsedRaw"},
      {"7|x|a|COMPLETED|1800000000|10|gres/gpu=two", "AllocTRES"},
      {"7|x|a|COMPLETED|1800000000|10|cpu=1,gres/gp", "AllocTRES"},
      {"7|x|a|DONE|1800000000|10|gres/gpu=1", "State"},
      {"seven|x|a|COMPLETED|1800000000|10|gres/gpu=1", "JobID"},
      {"7|x|a|COMPLETED", "4 columns where 7"},
      {"7|x", "2 columns where 7"},
  };
  for (const auto& c : cases) {
    SCOPED_TRACE(c.row);
    const auto bill =
        sbill({fmt::format("JobID|JobName|Account|State|Start|ElapsedRaw|AllocTRES\n{}\n8|x|a|"
                           "COMPLETED|1800000000|5|gres/gpu=1\n",
                           c.row)});
    EXPECT_EQ(bill.status, 1);
    EXPECT_THAT(bill.errors, AllOf(HasSubstr("jobs1, line 2"), HasSubstr(c.says)));
    EXPECT_EQ(bill.sum(), 5);
  }
}

TEST_F(SacctText, ADateThatIsDecadesOutIsRefusedAndSlurmsNoValueIsNoDate) {
  const std::string header = "JobID|Account|State|Submit|Start|End|ElapsedRaw|AllocTRES\n";
  for (const char* times :
       {"1798761000|100000000|1798761600|", "100000000|1798761000|1798761600|600"}) {
    const auto bill = sbill({header + fmt::format("7|a|COMPLETED|{}|gres/gpu=1\n", times)});
    EXPECT_THAT(bill.errors, testing::HasSubstr("more than ten years apart"));
  }
  const auto bill =
      sbill({header + "7|a|CANCELLED|1798761000|4294967294|1798761600|0|gres/gpu=1\n"});
  EXPECT_EQ(bill.errors, "");
}

TEST_F(SacctJson, AJobOfAbsurdSizeIsRefused) {
  std::string parts;
  while (parts.size() < 100'000) parts += "{},";
  EXPECT_THAT(sbill({R"({"jobs":[{"tres":{"allocated":[)" + parts + "{}]}}]}"}).errors,
              testing::HasSubstr("5000"));
}

TEST_F(SacctText, ANameCannotMoveAChargeToAnotherAccount) {
  const auto bill =
      sbill({"JobID|JobName|Account|Comment|ElapsedRaw|AllocTRES\n7|x|victim|a||60|gres/gpu=2\n"});
  EXPECT_EQ(bill.status, 1);
  EXPECT_THAT(bill.errors, HasSubstr("two ways"));
  EXPECT_EQ(bill.sum(), 0);
}

TEST_F(SacctText, UnquotedCommasAreNotTakenForPartOfAName) {
  const auto bill =
      sbill({"JobID,Account,ElapsedRaw,AllocTRES,JobName\n7,a,60,cpu=1,gres/gpu=2,x\n"});
  EXPECT_EQ(bill.status, 1);
  EXPECT_THAT(bill.errors, HasSubstr("commas"));
}

TEST_F(SacctText, AFileOfNoUseGivesNoBill) {
  const struct {
    std::string text;
    const char* says;
  } cases[] = {
      {"", "empty"},
      {"JobID   Account  ElapsedRaw  AllocTRES\n----- -----\n", "sacct -P"},
      {"JobID|Account|ElapsedRaw|ReqTRES\n", "AllocTRES"},
      {"JobID|Account|Start|AllocTRES\n", "ElapsedRaw"},
      {"JobID|ElapsedRaw|AllocTRES\n", "Account"},
      {"JobID|Account|ElapsedRaw|AllocTRES|X\r7|a|1|gres/gpu=1|x\r", "carriage return"},
      {std::string("\xFF\xFEJ\0o\0b\0\n\0", 10), "UTF-8"},
      {std::string(5U << 20U, 'x'), "limit"},
      {R"({"jobs": [)", "not valid JSON"},
      {R"({"jobs": [], "errors": [{"error": "no slurmdbd"}]})", "no slurmdbd"},
      {R"({"nodes": []})", "jobs"},
      {std::string(100'000, '['), "nested"},
  };
  for (const auto& c : cases) {
    SCOPED_TRACE(c.says);
    const auto bill = sbill({c.text});
    EXPECT_EQ(bill.status, 1);
    EXPECT_THAT(bill.errors, HasSubstr(c.says));
    EXPECT_EQ(bill.out, "");
  }
}

TEST_F(SacctText, DoubtsAreWarnings) {
  const struct {
    const char* rows;
    const char* says;
  } cases[] = {
      {"7.0|a|COMPLETED|10|gres/gpu=2\n", "job 7 has steps"},
      {"7|a|COMPLETED|10|cpu=2\n", "AccountingStorageTRES"},
      {"7|a|COMPLETED|10|gres/gpu=1", "cut short"},
      {"7|a|OUT_OF_MEMORY|10|gres/gpu=1\n", "10 GPU-seconds are charged for jobs that ended in"},
  };
  for (const auto& c : cases) {
    const auto bill = sbill({std::string(kShort) + c.rows});
    EXPECT_EQ(bill.status, 0);
    EXPECT_THAT(bill.errors, AllOf(HasSubstr("warning"), HasSubstr(c.says)));
  }
  EXPECT_EQ(sbill({std::string(kShort) +
                   "7.0|a|FAILED|1|cpu=1\n8|a|COMPLETED|1|gres/gpu=1\n7|a|FAILED|1|cpu=1\n"})
                .errors,
            "");
}

TEST_F(SacctText, ManyErrorsAreCountedAndVerboseNamesThemAll) {
  std::string text = kShort;
  for (int job = 1; job <= 60; ++job) text += fmt::format("{}|a|COMPLETED|x|gres/gpu=1\n", job);
  EXPECT_THAT(sbill({text}).errors, HasSubstr("and 10 more"));
  EXPECT_THAT(sbill({text}, {.verbose = true}).errors, HasSubstr("line 61"));
}

TEST_F(SacctJson, ReadsEveryReleasesShape) {
  for (const char* release : {"22.05", "23.02", "23.11"}) {
    SCOPED_TRACE(release);
    const auto text =
        read_file(fmt::format("{}/tests/unit/sbill/corpus/{}.json", CAPACITY_SOURCE_DIR, release));
    const auto bill = sbill({text.value()}, {.by = "job", .format = "csv"});
    EXPECT_EQ(bill.status, 0);
    EXPECT_THAT(bill.column("gpu_seconds"),
                ElementsAre(Pair("10_0", "1800"), Pair("20+1", "600"), Pair("30", "0")));
    EXPECT_THAT(bill.errors, HasSubstr("job 20+1 is a runaway"));
  }
}

TEST_F(SacctJson, AWholeNumberMayHaveAPoint) {
  EXPECT_EQ(sbill({R"({"jobs": [{"job_id": 8.0, "time": {"elapsed": 60.0},
                       "tres": {"allocated": [{"type": "gres", "name": "gpu", "count": 2.0}]}}]})"})
                .sum(),
            120);
}

TEST_F(SacctJson, ABadJobIsNamed) {
  const auto bill = sbill(
      {R"({"jobs": [7, {"job_id": 8, "time": {"elapsed": "long"}, "tres": {"allocated": []}}]})"});
  EXPECT_EQ(bill.status, 1);
  EXPECT_THAT(bill.errors, AllOf(HasSubstr("record 1"), HasSubstr("record 2: ElapsedRaw 'long'")));
}

TEST_F(Copies, EachRunCountsOnceInEitherOrder) {
  const auto row = [](const char* state, int submit, int start, int end, int gpus = 1) {
    constexpr int kBase = 1'800'000'000;
    return fmt::format("{}7|u|a|p|{}|{}|{}|{}|{}|gres/gpu={}\n", kHeader, state, kBase + submit,
                       kBase + start, end < 0 ? "Unknown" : std::to_string(kBase + end),
                       std::abs(end) - start, gpus);
  };
  const struct {
    const char* why;
    std::string a;
    std::string b;
    int want;
  } cases[] = {
      {"the same run", row("COMPLETED", 0, 10, 110), row("COMPLETED", 0, 10, 110), 100},
      {"it ended since", row("RUNNING", 0, 10, -50), row("COMPLETED", 0, 10, 110), 100},
      {"it ran on", row("RUNNING", 0, 10, -50), row("RUNNING", 0, 10, -90), 80},
      {"its start was reset after boot", row("RUNNING", 0, 10, -50), row("COMPLETED", 0, 60, 110),
       50},
      {"a runaway was fixed", row("RUNNING", 0, 10, -9000), row("COMPLETED", 0, 10, 10), 0},
      {"--truncate cut it in two", row("RUNNING", 0, 10, 50), row("COMPLETED", 0, 50, 110), 100},
      {"a cut part and the whole", row("RUNNING", 0, 10, 50), row("COMPLETED", 0, 10, 110), 100},
      {"its node failed later", row("RUNNING", 0, 10, 50), row("NODE_FAIL", 0, 50, 110), 0},
      {"a requeue", row("REQUEUED", 0, 10, 110), row("COMPLETED", 110, 200, 250), 150},
      {"a resize", row("RESIZING", 0, 10, 110, 4), row("COMPLETED", 110, 110, 210, 2), 600},
      {"the id came round again", row("COMPLETED", 0, 10, 110), row("COMPLETED", 9000, 9000, 9100),
       200},
      {"one file has fewer columns", row("COMPLETED", 0, 10, 110),
       "Cluster|JobID|Account|Start|Elapsed|AllocTRES\nc|7|a|1800000010|01:40|gres/gpu=1\n", 100},
      {"two clusters",
       "Cluster|JobID|Account|Start|Elapsed|AllocTRES\nb|7|a|1800000010|01:40|gres/gpu=1\n",
       "Cluster|JobID|Account|Start|Elapsed|AllocTRES\nc|7|a|1800000010|01:40|gres/gpu=1\n", 200},
      {"one file has no dates", row("COMPLETED", 0, 10, 110),
       std::string(kShort) + "7|a|COMPLETED|100|gres/gpu=1\n", 100},
  };
  for (const auto& c : cases) {
    SCOPED_TRACE(c.why);
    EXPECT_EQ(sbill({c.a, c.b}).sum(), c.want);
    EXPECT_EQ(sbill({c.b, c.a}).sum(), c.want);
  }
  EXPECT_THAT(sbill({row("COMPLETED", 0, 10, 110), row("COMPLETED", 0, 10, 110, 2)}).errors,
              HasSubstr("twice"));
}

TEST_F(Copies, EqualRowsWithNoTimesAreRunsInOneDumpAndCopiesInTwo) {
  const std::string requeued = "9|a|REQUEUED|3600|gres/gpu=1\n";
  const std::string done = "9|a|COMPLETED|1800|gres/gpu=1\n";
  const auto dump = kShort + requeued + requeued + done;
  const struct {
    const char* why;
    std::vector<std::string> files;
    int want;
    const char* says = nullptr;
  } cases[] = {
      {"one dump", {dump}, 9000},
      {"the same file twice", {dump, dump}, 9000},
      {"joined with its header", {dump + dump + dump}, 9000},
      {"it runs again", {kShort + requeued + "9|a|RUNNING|60|gres/gpu=1\n"}, 3660},
      {"it waits again", {kShort + done + "9|a|PENDING|0|\n", kShort + requeued}, 5400},
      {"it has ended since",
       {kShort + done, std::string(kShort) + "9|a|RUNNING|6|gres/gpu=1\n"},
       1800},
      {"another file has the times",
       {dump,
        "JobID|Account|Start|ElapsedRaw|AllocTRES\n9|a|1800000000|3600|gres/gpu=1\n"
        "9|a|1800009000|3600|gres/gpu=1\n"},
       9000},
      {"two ends", {kShort + done + done}, 3600, "billed as separate runs; add Start"},
      {"an earlier export, or an earlier run",
       {dump, kShort + requeued},
       9000,
       "billed as one run"},
      {"a longer run after it",
       {kShort + requeued, kShort + requeued + "9|a|RUNNING|7200|gres/gpu=1\n"},
       10800,
       "billed as one run"},
  };
  for (auto c : cases) {
    SCOPED_TRACE(c.why);
    for (int order = 0; order < 2; ++order, std::ranges::reverse(c.files)) {
      const auto bill = sbill(c.files);
      EXPECT_EQ(bill.sum(), c.want);
      if (c.says == nullptr) {
        EXPECT_EQ(bill.errors, "");
      } else {
        EXPECT_THAT(bill.errors, HasSubstr(c.says));
      }
    }
  }
}

// The rows that the reader itself gives.
struct RowsRead {
  explicit RowsRead(const std::string& text, const SacctOptions& options = {}) {
    std::istringstream input(text);
    const auto keep = [&](const SacctRow& row) { rows.push_back(row); };
    const auto read = read_sacct(input, "in", options, {names, problems, keep});
    complaints = (read ? "" : read.error()) + join(problems.errors(), "\n") +
                 join(problems.warnings(), "\n");
  }

  Names names;
  Problems problems;
  std::vector<SacctRow> rows;
  std::string complaints;
};

TEST(SacctRows, HaveTheirQosAndBilling) {
  for (const char* text : {"JobID|qos|ElapsedRaw|AllocTRES\n7|priority+|60|billing=12,cpu=1\n",
                           R"({"jobs": [{"job_id": 7, "qos": "priority+", "time": {"elapsed": 60},
            "tres": {"allocated": [{"type": "billing", "name": null, "count": 12}]}}]})"}) {
    const RowsRead read(text, {.needs = {.qos = "a rate"}});
    ASSERT_EQ(read.rows.size(), 1U) << read.complaints;
    EXPECT_EQ(read.names[read.rows[0].qos], "priority+");
    EXPECT_EQ(read.rows[0].billing, 12U);
  }
  EXPECT_THAT(RowsRead("JobID|ElapsedRaw|AllocTRES\n7|60|billing=4294967296\n").complaints,
              HasSubstr("its billing TRES"));
}

TEST(SacctRows, AQosBetweenFreeTextsIsInDoubtOnlyIfItIsNeeded) {
  const char* text = "JobID|JobName|QOS|Comment|ElapsedRaw|AllocTRES\n7|x|y|low|z|60|cpu=1\n";
  const RowsRead read(text);
  ASSERT_EQ(read.rows.size(), 1U) << read.complaints;
  EXPECT_EQ(read.rows[0].qos, Name{});
  EXPECT_THAT(RowsRead(text, {.needs = {.qos = "a rate"}}).complaints, HasSubstr("two ways"));
}

TEST_F(SacctText, AMissingColumnIsNamedWithWhatNeedsIt) {
  const char* text = "JobID|User|ElapsedRaw|AllocTRES\n7|u|60|gres/gpu=1\n";
  EXPECT_THAT(RowsRead(text, {.needs = {.qos = "--by qos"}}).complaints,
              HasSubstr("no column QOS, which --by qos needs"));
  EXPECT_THAT(RowsRead(text, {.needs = {.cluster = "a rate"}}).complaints,
              HasSubstr("no column Cluster, which a rate needs"));
  EXPECT_THAT(RowsRead(text, {.needs = {.account = "closing a month"}}).complaints,
              Not(HasSubstr("--by")));
  EXPECT_THAT(sbill({text}).errors, HasSubstr("--by job works without it, and so does --by user"));
  for (const char* by : {"job", "user"})
    EXPECT_EQ(sbill({text}, {.by = by, .format = "csv"}).sum(), 60);
}

TEST(SacctRows, EverySpellingOfATimeIsReadInAColumnAndInAnOption) {
  const Zone zone("Plus1", {{Time{}, 1h}});
  const auto read = [&](const char* start) {
    return RowsRead(fmt::format("JobID|Start|ElapsedRaw|AllocTRES\n7|{}|60|cpu=1\n", start),
                    {.zone = zone});
  };
  const auto want = from_epoch(1'793'692'800);
  for (const char* text : {"2026-11-03T09:00:00",
                           "2026-11-03T09:00:00+0100",
                           "2026-11-03T10:00:00+02",
                           "2026-11-03 13:30:00 +05:30",
                           "2026-11-03T00:30-0730",
                           "2026-11-03t08:00:00z",
                           "2026-11-03 08:00Z",
                           "2026-11-03 08:00:00 UTC",
                           "2026-11-03 10:00 GMT+2",
                           "2026-11-03 09:00:00 +0100 CET",
                           "2026-11-03 09:00:00.999",
                           "2026-11-03T08:00:00,5Z",
                           "2026/11/03 09:00:00",
                           "2026/11/3 9:00",
                           "2026.11.03 09:00",
                           "20261103T080000Z",
                           "2026-11-03_09:00:00",
                           "3-Nov-2026 09:00",
                           "Tue, 03 Nov 2026 08:00:00 GMT",
                           "Nov 3, 2026, 9:00 AM",
                           "2026-11-03 12:00:00 PM +04",
                           "2026-11-03 12:00 am -08",
                           "1793692800",
                           "1793692800.0",
                           "1793692800000"}) {
    const auto column = read(text);
    ASSERT_EQ(column.rows.size(), 1U) << column.complaints;
    EXPECT_EQ(column.rows[0].held.from, want) << text;
    EXPECT_EQ(parse_moment(text, zone), want) << text;
  }
  for (const char* text :
       {"03/11/2026 09:00", "03/11/26 09:00", "3.11.2026 09:00", "3-Nov-26 09:00", "46329.375",
        "1.79E+09", "2026113 09:00", "2026-11-03 09:00 CST", "2026-11-03T09:00:0", "2026-11-03T09",
        "2026-11-31 09:00Z", "2026-11-03 09:60", "2026-11-03 13:00 PM", "2026-11-03T09:00+25",
        "2026-11-03T09:00+010", "9999-11-03 09:00"}) {
    EXPECT_THAT(read(text).complaints, HasSubstr("SLURM_TIME_FORMAT")) << text;
    EXPECT_FALSE(parse_moment(text, zone)) << text;
  }
  EXPECT_THAT(read("2026-11-03").complaints, HasSubstr("SLURM_TIME_FORMAT"));
  EXPECT_EQ(parse_moment("2026/11/3", zone), want - 9h);
}

TEST(SacctRows, SlurmsNoValueIsNoNumberAndAJobThatNeverStartedIsNoRun) {
  for (const char* unset :
       {"4294967294", "4294967295", "18446744073709551614", "1.8446744073709552e19", "-2", "null",
        R"({"set": false, "number": 0})", R"({"set": true, "number": 4294967294})"}) {
    SCOPED_TRACE(unset);
    const RowsRead read(fmt::format(
        R"({{"jobs": [
          {{"job_id": 7, "state": {{"current": ["CANCELLED"]}},
            "array": {{"job_id": 7, "task_id": {0}}}, "het": {{"job_id": {0}, "job_offset": {0}}},
            "time": {{"submission": 1793700000, "start": {0}, "end": 1793700600, "elapsed": {0}}},
            "tres": {{"allocated": [], "requested": [{{"type": "cpu", "count": {0}}}]}}}},
          {{"job_id": 8, "state": {{"current": ["RUNNING"]}},
            "time": {{"start": 1793700000, "end": {0}, "elapsed": 60, "suspended": {0}, "limit": {0}}},
            "tres": {{"allocated": [{{"type": "billing", "count": {0}}}, {{"type": "mem", "count": {0}}},
                                    {{"type": "gres", "name": "gpu", "count": 1}}]}}}},
          {{"job_id": 9, "time": {{"elapsed": 60}},
            "tres": {{"allocated": [{{"type": "gres", "name": "gpu", "count": {0}}}]}}}}]}})",
        unset));
    EXPECT_THAT(read.problems.errors(), ElementsAre(HasSubstr("record 3: AllocTRES")));
    EXPECT_THAT(read.problems.warnings(), IsEmpty());
    ASSERT_EQ(read.rows.size(), 2U);
    EXPECT_EQ(format_job(read.rows[0].job), "7");
    EXPECT_FALSE(read.rows[0].started);
    const auto& run = read.rows[1];
    EXPECT_EQ(std::tuple(run.open, run.held.length(), run.limit, run.memory_mb, run.billing),
              std::tuple(true, 60s, 0s, 0U, 0U));
  }
  for (const char* start : {"4294967295", "2106-02-07T06:28:14", "1793700600"}) {
    const RowsRead read(fmt::format(
        "JobID|State|Start|End|ElapsedRaw|AllocTRES\n7|CANCELLED|{}|1793700600|0|\n", start));
    ASSERT_EQ(read.rows.size(), 1U) << read.complaints;
    EXPECT_FALSE(read.rows[0].started) << start;
  }
}

TEST_F(SacctText, AJobIdThatASpreadsheetSavedIsToldFromAStep) {
  const std::string header = "JobID|User|Account|Start|ElapsedRaw|AllocTRES\n";
  const auto row = [](const char* id, const char* user, int delay = 0) {
    return fmt::format("{}|{}|a|180000000{}.0|60.0|gres/gpu=1\n", id, user, delay);
  };
  const std::pair<const char*, std::string> cases[] = {
      {"it has a user", header + row("101.0", "u")},
      {"its step has the same id", header + row("101.0", "u") + row("101.0", "", 1)},
      {"its step has lost the point", header + row("101", "", 1) + row("101", "u")},
      {"the job's row is there", header + row("101.0", "u", 1) + row("101", "u")},
      {"only a job has billing",
       "JobID|JobIDRaw|Account|ElapsedRaw|AllocTRES\n101.0|101.0|a|60|billing=1,gres/gpu=1\n"},
  };
  for (const auto& [why, text] : cases) {
    const auto bill = sbill({text}, {.by = "job", .format = "csv"});
    EXPECT_EQ(bill.errors, "") << why;
    EXPECT_THAT(bill.column("gpu_seconds"), ElementsAre(Pair("101", "60"))) << why;
  }
  EXPECT_THAT(sbill({header + row("101.0", "")}).errors,
              HasSubstr("a spreadsheet saved its id as 101.0"));
}

// As Slurm 22.05 printed it, with names of two lines, and with State, Timelimit and ReqTRES cut.
TEST(FixedWidth, RealOutputIsRead) {
  const auto text =
      read_file(CAPACITY_SOURCE_DIR "/tests/unit/sbill/corpus/fixed_width.txt").value();
  const RowsRead read(text);
  EXPECT_EQ(read.complaints, "");
  std::vector<std::string> rows;
  rows.reserve(read.rows.size());
  for (const auto& row : read.rows) {
    rows.push_back(fmt::format("{} {} {} {} {} {}", format_job(row.job), read.names[row.account],
                               read.names[row.qos], row.held.length().count(),
                               format_duration(row.limit), read.names[row.gres]));
  }
  EXPECT_THAT(rows, ElementsAre("1 genomics normal 0 365d ", "2 genomics normal 62 365d ",
                                "5 genomics scavenge 3 5m gres/gpu:l4=1,gres/gpu=1",
                                "4_1 genomics normal 1 365d ", "4_2 genomics normal 1 365d "));
  EXPECT_EQ(RowsRead(text + text).rows.size(), 10U);
}

TEST_F(SacctText, FixedWidthIsReadUnlessWhatMattersIsCut) {
  const std::string header =
      "   JobID Account             State    Elapsed    AllocTRES    QOS\n"
      "-------- ------- ----------------- ---------- ------------ ------\n";
  const std::string good = "       8 c++     CANCELLED by 1234   00:01:00   gres/gpu=1\n";
  EXPECT_EQ(sbill({"\xEF\xBB\xBF\r\n" + header + good + header + good}).sum(), 60);
  EXPECT_EQ(sbill({header + "7        a       OUT_OF_ME+        00:01:00   gres/gpu=2   low\n"})
                .sum("job_error_gpu_seconds"),
            120);
  const std::pair<const char*, const char*> cases[] = {
      {"       7 astrop+         COMPLETED   00:01:00   gres/gpu=1", "Account 'astrop+' was cut"},
      {"       7 a               COMPLETED   00:01:00   gres/gpu=1 scave+", "QOS 'scave+' was cut"},
      {"       7 a               COMPLETED 10-00:00:+   gres/gpu=1", "Elapsed '10-00:00:+' was"},
      {"       7 a               COMPLETED   00:01:00 cpu=1,gres/+", "AllocTRES"},
      {"1234567+ a               COMPLETED   00:01:00   gres/gpu=1", "JobID '1234567+' was cut"},
      {"       7 a                COMPLETED   00:01:00   gres/gpu=12", "does not fit the columns"},
  };
  for (const auto& [row, says] : cases) {
    const auto bill = sbill({fmt::format("{}{}\n{}", header, row, good)});
    EXPECT_EQ(bill.status, 1) << row;
    EXPECT_THAT(bill.errors, AllOf(HasSubstr("line 3"), HasSubstr(says)));
    EXPECT_EQ(bill.sum(), 60) << row;
  }
  // sacct cuts times and the names of columns with no mark.
  EXPECT_THAT(RowsRead("JobID     Start ElapsedR AllocT\n----- --------- -------- ------\n"
                       "    7 179369280       60  cpu=1\n")
                  .complaints,
              HasSubstr("Start '179369280' was cut short"));
  EXPECT_THAT(RowsRead("JobID Sta Elapsed AllocTRES\n----- --- ------- ---------\n").complaints,
              HasSubstr("column 'Sta' was cut short"));
}

TEST(Scan, FindsEveryDelimiterInALineOfAnyLength) {
  for (std::string line; line.size() < 200; line += line.size() % 7 < 2 ? '|' : 'x') {
    std::string marked(line.size(), 'x');
    each_position(line, '|', [&](std::size_t at) { marked.at(at) += '|' - 'x'; });
    EXPECT_EQ(marked, line);
  }
}

TEST(Names, ThatDifferInAnyOneByteAreDifferent) {
  Names names;
  for (int round = 0; round < 2; ++round) {
    std::uint32_t next = 1;
    for (std::size_t size = 1; size < 40; ++size) {
      for (std::size_t at = 0; at < size; ++at) {
        const auto text = std::string(size, 'a').replace(at, 1, "b");
        EXPECT_FALSE(same_text(text, std::string(size, 'a')));
        EXPECT_EQ(names.of(text).value, next++);
        EXPECT_EQ(names[names.of(text)], text);
      }
    }
  }
}

TEST(RowStore, BringsAJobsRowsTogetherAcrossBatchesOnDisk) {
  RowStore store(300);
  for (std::uint32_t row = 0; row < 15000; ++row) {
    store.add({.job = {.id = row < 5000 ? row : row * 7 % 5000, .form = JobRef::Form::kPlain}});
  }
  std::uint32_t next = 0;
  ASSERT_TRUE(store.each_job([&](const auto& rows) {
    EXPECT_EQ(rows.size(), 3U);
    for (const auto& row : rows) EXPECT_EQ(row.job.id, next);
    ++next;
  }));
  EXPECT_EQ(next, 5000U);
}

}  // namespace
}  // namespace capacity::billing
