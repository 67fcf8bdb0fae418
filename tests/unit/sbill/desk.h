#pragma once

#include <gmock/gmock.h>
#include <gtest/gtest.h>
#include <cstdlib>
#include <filesystem>
#include <map>
#include <sstream>
#include <string>
#include <vector>

#include "capacity/text.h"
#include "sbill/commands.h"
#include "system/files.h"

namespace capacity::billing {

using ::testing::AllOf;
using ::testing::ElementsAre;
using ::testing::HasSubstr;
using ::testing::IsEmpty;
using ::testing::Not;
using ::testing::Pair;

constexpr const char* kHeader =
    "JobID|User|Account|Partition|State|Submit|Start|End|ElapsedRaw|AllocTRES\n";
constexpr const char* kFlatRate = "[[billing.rate]]\nrate = 3.60\n";  // 0.001 a GPU-second

struct Outcome {
  int status = 0;
  std::string out;
  std::string errors;

  // A column of CSV by the first, for cells that need no quotes.
  std::map<std::string, std::string> column(const std::string& name) const {
    std::map<std::string, std::string> cells;
    const auto lines = split(trim(out), '\n');
    if (lines.empty()) return cells;
    const auto header = split(lines.front(), ',');
    const auto at = static_cast<std::size_t>(std::ranges::find(header, name) - header.begin());
    for (std::size_t i = 1; i < lines.size(); ++i) {
      const auto row = split(lines[i], ',');
      cells[std::string(row.at(0))] = row.at(at);
    }
    return cells;
  }

  std::int64_t sum(const std::string& name = "gpu_seconds") const {
    std::int64_t total = 0;
    for (const auto& cell : column(name)) total += std::stoll(cell.second);
    return total;
  }
};

// Runs sbill's commands on files in a folder of its own.
class Desk : public ::testing::Test {
 protected:
  void SetUp() override {
    folder_ = (std::filesystem::temp_directory_path() / "sbill-test-XXXXXX").string();
    ASSERT_NE(mkdtemp(folder_.data()), nullptr);
    configure("[billing]");
  }
  void TearDown() override { std::filesystem::remove_all(folder_); }

  std::string path(const std::string& name) const { return folder_ + '/' + name; }
  std::string put(const std::string& name, const std::string& text) const {
    EXPECT_TRUE(write_file(path(name), text));
    return path(name);
  }
  void configure(const std::string& toml) const { put("capacity.toml", toml); }

  Outcome sbill(const std::vector<std::string>& files, Options options = {.format = "csv"}) const {
    options.config = path("capacity.toml");
    if (options.timezone.empty()) options.timezone = "UTC";
    for (const auto& text : files) {
      options.inputs.push_back(put(fmt::format("jobs{}", options.inputs.size() + 1), text));
    }
    std::ostringstream out;
    std::ostringstream errors;
    const int status = run_sbill(options, *parse_time("2027-06-15T12:00:00Z"), out, errors);
    return {status, out.str(), errors.str()};
  }

 private:
  std::string folder_;
};

}  // namespace capacity::billing
