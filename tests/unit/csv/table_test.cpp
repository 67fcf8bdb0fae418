#include "csv/table.h"

#include <gmock/gmock.h>
#include <unistd.h>
#include <zlib.h>
#include <array>
#include <random>

#include "capacity/text.h"
#include "csv/records.h"

namespace capacity {
namespace {

using namespace std::string_literals;
using testing::HasSubstr;

constexpr std::array<CsvColumn, 3> kPartColumns{{
    {"part_id", CsvColumn::Role::kKey},
    {"label"},
    {"colour", CsvColumn::Role::kOptional, "color|hue"},
}};

// The rows as "LINE:ID/LABEL/COLOUR", or else the error.
template <class Read>
std::string rows_from(Read read) {
  std::vector<std::string> rows;
  const auto result = read([&](const CsvRow& row) {
    rows.push_back(fmt::format("{}:{}", row.line, join(row.cells, "/")));
    return Result<>();
  });
  return result ? join(rows, " ") : result.error();
}

std::string rows_of(const std::string& text) {
  return rows_from([&](const auto& take) { return read_csv({"t", text}, kPartColumns, take); });
}

TEST(CsvTable, IsReadHoweverItWasSaved) {
  const struct {
    const char* why;
    const char* text;
    const char* want;
  } cases[] = {
      {"no last newline", "part_id,label\n1,a\n2,b", "2:1/a/ 3:2/b/"},
      {"CRLF and a BOM", "\xEF\xBB\xBF\"Part ID\",LABEL\r\n1,a\r\n\r\n2,b\r\n", "2:1/a/ 4:2/b/"},
      {"CR alone", "PartId,label\r1,a\r2,b\r", "2:1/a/ 3:2/b/"},
      {"semicolons", "sep=;\npart-id;label\n1;a,b\n;\n", "3:1/a,b/"},
      {"tabs and an empty first cell", "hue\tpart_id\tlabel\n\t1\t a \n", "2:1/a/"},
      {"bars, with one at the end", "part_id|label|\n1|a|\n", "2:1/a/"},
      {"titles that are not CSV", "\"Parts\" of \"May\n\npart_id,label\n1,a\n", "4:1/a/"},
      {"a title as wide as the sheet", "Parts,May,\npart_id,label,color\n1,a,red\n", "3:1/a/red"},
      {"quotes", "part_id,label\n1,\"a\r\n\"\"b\"\",c\"\n2,5\" nail\n",
       "2:1/a\r\n\"b\",c/ 4:2/5\" nail/"},
      {"a wrapped header", "\"Part\nid\",label\n1,a\n", "3:1/a/"},
      {"cat of unlike files", "part_id,label,hue\n1,a,red\n\xEF\xBB\xBF\"label\",part_id\nb,2\n",
       "2:1/a/red 4:2/b/"},
      {"a value that is a column's name", "part_id,label\npart_id,a\n", "2:part_id/a/"},
      {"a column's own name wins", "part_id,hue,label,colour\n1,90,a,red\n", "2:1/a/red"},
      {"short and long rows", "part_id,label,hue\n1,a\n2,b,,,\n", "2:1/a/ 3:2/b/"},
  };
  for (const auto& c : cases) EXPECT_EQ(rows_of(c.text), c.want) << c.why;
}

TEST(CsvTable, NamesWhatIsWrongAndWhere) {
  const std::string header = "part_id,label\n";
  const std::pair<std::string, const char*> cases[] = {
      {"", "t, line 1: the header must name the column part_id once"},
      {"Parts\npart_id,name\n", "t, line 2: the header must name the column label once"},
      {"part_id,label,hue,Color\n", "has both 'hue' and 'Color'"},
      {"1,a,red\npart_id,label,hue\n", "t, line 1: it looks like a row"},
      {header + "1,a,b\n", "t, line 2: it has 3 columns, and the header 2"},
      {header + "1\n", "it has 1 column,"},
      {header + "1,a\n2,\"b\n3,c\n", "t, line 3: a quote is never closed"},
      {header + "1,\"a\n2,\"b\"\n", "t, line 2: a cell in quotes goes on"},
      {header + "1,\"" + std::string(kLongestCsvRecord, '\n'), "line 2: it is longer than"},
      {header + std::string(600, '\n') + "1,a\0\0"s, "line 602: it holds a zero byte"},
      {"\xFF\xFEp\0"s, "t: it is UTF-16 text"},
      {"p\0a\0"s, "t: it is not plain text"},
      {"PK\x03\x04", "a workbook"},
      {"PAR1\x15", "Parquet"},
  };
  for (const auto& [text, message] : cases) EXPECT_THAT(rows_of(text), HasSubstr(message));
}

TEST(CsvTable, TellsOfItsHeaderAndStopsWhenAsked) {
  std::vector<CsvRow> seen;
  const auto keep = [&](const CsvRow& row) {
    seen.push_back(row);
    return Result<>();
  };
  ASSERT_TRUE(read_csv({"t", "part_id;label;Size\n1;a;5\n2;b\n\"never read"}, kPartColumns, keep,
                       {.most_rows = 2, .check_header = keep}));
  ASSERT_EQ(seen.size(), 3U);
  EXPECT_EQ(seen[0].separator, ';');
  EXPECT_EQ(seen[0].present, (std::vector{true, true, false}));
  EXPECT_THAT(seen[0].other_columns, testing::ElementsAre("Size"));
  EXPECT_TRUE(seen[1].complete);
  EXPECT_FALSE(seen[2].complete);
}

TEST(CsvRecords, GiveBackAnyCellsWhereverTheBlocksEnd) {
  std::mt19937 random(1);
  for (int trial = 0; trial < 300; ++trial) {
    std::vector<std::vector<std::string>> want(1 + random() % 4);
    std::string text;
    for (auto& row : want) {
      for (auto left = 1 + random() % 3; left > 0; --left) {
        auto& cell = row.emplace_back("<");
        for (auto size = random() % 5; size > 0; --size) cell += "a,\"\r\n "[random() % 6];
        cell += '>';
        text += '"';
        for (const char c : cell) text.append(c == '"' ? 2 : 1, c);
        text += left > 1 ? "\"," : std::array{"\"\n", "\"\r\n", "\"\r"}[random() % 3];
      }
    }
    std::string_view rest = text;
    const auto more = [&]() -> Result<std::string_view> {
      const auto block = rest.substr(0, 1 + random() % 7);
      rest.remove_prefix(block.size());
      return block;
    };
    std::vector<std::vector<std::string>> got;
    for (CsvRecords record({}, more, ',', 1); record.next().value();) {
      if (record.size() > 0) got.emplace_back();
      for (std::size_t i = 0; i < record.size(); ++i) got.back().emplace_back(record[i]);
    }
    ASSERT_EQ(got, want) << text;
  }
}

TEST(CsvFile, MayBeGzippedButNotCutShort) {
  const auto path = fmt::format("{}parts-{}.csv", testing::TempDir(), getpid());
  const auto read = [&](const std::string& from) {
    return rows_from([&](const auto& take) { return read_csv_file(from, kPartColumns, take); });
  };
  std::string text = "part_id,label\r\n";
  for (int id = 0; id < 40'000; ++id) text += fmt::format("{},\"a b\"\r\n", id);
  for (const char* mode : {"wT", "w"}) {
    auto* file = gzopen(path.c_str(), mode);
    gzputs(file, text.c_str());
    gzclose(file);
    EXPECT_TRUE(read(path) == rows_of(text)) << mode;
  }
  EXPECT_THAT(read(path), testing::EndsWith(" 40001:39999/a b/"));
  std::filesystem::resize_file(path, std::filesystem::file_size(path) - 1);
  EXPECT_THAT(read(path), HasSubstr("damaged or cut short"));
  std::filesystem::remove(path);
  EXPECT_THAT(read(path), HasSubstr("No such file"));
  EXPECT_THAT(read(testing::TempDir()), HasSubstr("Is a directory"));
}

}  // namespace
}  // namespace capacity
