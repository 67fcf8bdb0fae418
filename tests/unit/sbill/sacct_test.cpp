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
      {"7|x|a|CANCELLED+|1800000000|10|gres/gpu=1", "cut short"},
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
      {"7|a|OUT_OF_MEMORY|10|gres/gpu=1\n", "their own error"},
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
