#include "system/process.h"

#include <gtest/gtest.h>

namespace capacity {
namespace {

TEST(RunProgram, PassesInputAndEnvironmentAndKeepsTheStatus) {
  const auto finished = run_program({"sh", "-c", "cat; echo \"$WORD\" >&2; exit 3"},
                                    {.environment = {{"WORD", "a b"}}, .input = "hello"});
  ASSERT_TRUE(finished);
  EXPECT_EQ(finished->status, 3);
  EXPECT_EQ(finished->output, "hello");
  EXPECT_EQ(finished->errors, "a b\n");
}

TEST(RunProgram, NamesAProgramThatIsMissingOrHangs) {
  EXPECT_EQ(run_program({"/no/such"}).error(), "cannot run /no/such: No such file or directory");
  EXPECT_EQ(run_program({"sleep", "60"}, {.timeout = std::chrono::milliseconds(10)}).error(),
            "sleep did not finish within 10 ms");
}

}  // namespace
}  // namespace capacity
