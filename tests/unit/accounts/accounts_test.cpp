#include "accounts/accounts.h"

#include <gmock/gmock.h>
#include <cstdlib>
#include <numeric>
#include <random>

#include "capacity/text.h"
#include "system/files.h"

namespace capacity::billing {
namespace {

using testing::ElementsAre;
using testing::HasSubstr;

class AccountFiles : public testing::Test {
 protected:
  void SetUp() override { ASSERT_NE(mkdtemp(folder_.data()), nullptr); }
  void TearDown() override { std::filesystem::remove_all(folder_); }

  std::filesystem::path put(const std::string& name, const std::string& text) const {
    auto path = std::filesystem::path(folder_) / name;
    EXPECT_TRUE(write_file(path, text, 0755));
    return path;
  }
  Result<Accounts> accounts(const std::string& text) const {
    return load_accounts(put("a.csv", text));
  }
  // "A=70000000 B=30000000", or else the error.
  std::string codes(const std::string& rows) const {
    const auto read = accounts("account,cost code,percent\n" + rows);
    if (!read) return read.error();
    std::vector<std::string> parts;
    for (const auto& [code, share] : read->at("lab").cost_codes)
      parts.push_back(fmt::format("{}={}", code, share));
    return join(parts, " ");
  }
  // Asks a script that stands in for sacctmgr.
  Result<Departments> ask(const std::string& script) const {
    put("sacctmgr", "#!/bin/sh\n" + script);
    const char* const old = std::getenv("PATH");
    const std::string path = old == nullptr ? "" : old;
    setenv("PATH", folder_.c_str(), 1);
    auto tree = ask_account_tree();
    setenv("PATH", path.c_str(), 1);
    return tree;
  }

 private:
  std::string folder_ = testing::TempDir() + "accounts-XXXXXX";
};

TEST_F(AccountFiles, AreReadHoweverTheyWereSaved) {
  const Accounts want{
      {"acme", {"Acme, Ltd", "", "Biology", "External", {{"0042"}}}},
      {"genomics",
       {"Génomique", "g@example.org", "Biology", "", {{"A-1", 70'500'000}, {"B", 29'500'000}}}}};
  const std::pair<const char*, const char*> cases[] = {
      {"plain",
       "account,name,contact,department,class,cost code,percent\n"
       "genomics,Génomique,g@example.org,Biology,,A-1,70.5\ngenomics,,,,,B,29.5\n"
       "acme,\"Acme, Ltd\",,Biology,External,0042,\n"},
      {"merged cells, other names and decimal commas",
       "\xEF\xBB\xBFOur accounts;;;;;;;\r\nSlurm account;Name;E-mail;Dept;Class;Cost "
       "centre;%;Note\r\n"
       "Genomics\xC2\xA0;Génomique;g@example.org;Biology;n/a;A-1;70,5 %;x\r\n;;;;;B;29,5%;\r\n"
       ";;;;;;;\r\nACME;\"Acme,\r\nLtd\";-;Biology;External;=\"0042\";100;\r\nChecked in May\r\n"},
      {"rows apart, with details repeated or late",
       "Percent\tCost_Code\tAccount\tName\tContact\tDepartment\tClass\tShare\n"
       "70.50\tA-1\tgenomics\tGénomique\t\tbiology\n\t'0042\tacme\tAcme, Ltd\t\tBiology\tExternal\n"
       "29.50\tB\tgenomics\tGénomique\tg@example.org\tBIOLOGY\t\t5\n"},
  };
  for (const auto& [why, text] : cases) {
    const auto read = accounts(text);
    ASSERT_TRUE(read) << why << ": " << read.error();
    EXPECT_EQ(*read, want) << why;
  }
  EXPECT_EQ(classes_of(want), (Classes{{"acme", "external"}}));
  EXPECT_EQ(accounts("Account\n-----\nlab\n").value(), (Accounts{{"lab", {}}}));
}

TEST_F(AccountFiles, SharesAddUpToAHundredOrTheFileIsRefused) {
  EXPECT_EQ(codes("lab,A,33.3333333333\nlab,B,33.3333333333\nlab,C,33.3333333333\n"),
            "A=33333334 B=33333333 C=33333333");
  EXPECT_EQ(codes("lab,A,0.5\nlab,old,0\nlab,12E4,\"99,5\"\n"), "A=500000 12E4=99500000");
  EXPECT_EQ(codes("lab,,100\n"), "");
  const std::pair<const char*, const char*> cases[] = {
      {"lab,A,33.33\nlab,B,33.33\nlab,C,33.33\n",
       "a.csv, line 2: the percentages of account lab add up to 99.99; make them"},
      {"lab,A,0.7\nlab,B,0.3\n", "add up to 1; write 70"},
      {"lab,A,1\n", "add up to 1; write 70"},
      {"lab,A,70\n", "add up to 70;"},
      {"lab,A,70\nlab,B,\n", "line 3: account lab has 2 cost codes, so each needs"},
      {"lab,A,70\nlab,,30\n", "line 3: account lab has a percent here, but no cost code"},
      {"lab,A,50\nlab,A,50\n", "the cost code 'A' twice"},
      {"lab,A,110\nlab,B,-10\n", "percent is '110'"},
      {"lab,A,nan\n", "percent is 'nan'"},
      {"lab,A,%\n", "percent is '%'"},
      {"lab,A,33,33\n", "it has 4 columns"},
      {"lab,A,100\n,B,100\n", "line 3: it has no account"},
      {"lab,A,\n,B,30\n", "line 3: it has no account"},
      {"lab,1.2E+11,\n", "format the column as text"},
      {"lab,#N/A,\n", "a formula that failed"},
      {"lab,\"A\nB\",\n", "cost code has several lines"},
      {"lab,A 70% B 30%,\n", "holds a percentage"},
      {"lab;A;100\n", "not one name"},
  };
  for (const auto& [rows, message] : cases) EXPECT_THAT(codes(rows), HasSubstr(message));
}

TEST_F(AccountFiles, WhatWouldBeLostOrMisreadIsNamed) {
  std::string many = "account\n";
  for (int row = 0; row <= 100'000; ++row) many += "a\n";
  const std::pair<std::string, const char*> cases[] = {
      {"lab,name\n", "the header must name the column account"},
      {"account,Deparment\n", "line 1: the column 'Deparment' is not read"},
      {"account,Fund\n", "none called 'cost code'"},
      {"account,Cost code,Cost code 2\n", "give each of an account's cost codes a row"},
      {"account,class\nlab,x\nLAB,y\n", "line 3: account lab has the class 'y' here, and 'x'"},
      {"account,name\nlab,G\xE9nomique\n", "line 2: name is not UTF-8 text; save the file"},
      {"account,name\nlab," + std::string(1001, 'x'), "limit of 1000 bytes"},
      {many, "limit of 100000 rows"},
  };
  for (const auto& [text, message] : cases) {
    const auto read = accounts(text);
    EXPECT_THAT(read ? "" : read.error(), HasSubstr(message));
  }
}

// As Slurm 22.05 printed it. The rows with no parent are root and the users.
constexpr const char* kTree =
    "Cluster|Account|ParentName\nsandbox|root|\nsandbox|root|\nsandbox|acme_ltd|root\n"
    "sandbox|science|root\nsandbox|biology|science\nsandbox|genomics|biology\nsandbox|genomics|\n";

TEST_F(AccountFiles, TheTreeGivesEachAccountItsParentUnlessThatIsRoot) {
  const Departments want{{{"sandbox", "root"}, "root"},
                         {{"sandbox", "acme_ltd"}, "acme_ltd"},
                         {{"sandbox", "science"}, "science"},
                         {{"sandbox", "biology"}, "science"},
                         {{"sandbox", "genomics"}, "biology"}};
  EXPECT_EQ(load_account_tree(put("tree", kTree)).value(), want);
  EXPECT_EQ(ask(fmt::format("printf '{}'", kTree)).value(), want);
  EXPECT_EQ(load_account_tree(put("tree", "Account|Par Name|User|\n  Lab|bio||\n   lab||u|\n")),
            (Departments{{{"", "lab"}, "bio"}}));
}

TEST_F(AccountFiles, ATreeOfNoUseIsAnError) {
  const std::pair<const char*, const char*> cases[] = {
      {"   Account ParentName\n---------- ----------\n       lab        bio\n", "sacctmgr -P"},
      {"Cluster|Account|User\nc|lab|u\n", "the column ParentName"},
      {"Account|ParentName\nroot|\nlab|\n", "gives no account a parent"},
      {"Account|ParentName\nlab|bio\nlab|chem\n", "line 3: account lab has a second parent"},
  };
  for (const auto& [text, message] : cases) {
    const auto tree = load_account_tree(put("tree", text));
    EXPECT_THAT(tree ? "" : tree.error(), HasSubstr(message));
  }
  const auto tree = ask("echo no database >&2; exit 1");
  EXPECT_THAT(tree ? "" : tree.error(), HasSubstr("sacctmgr failed: no database"));
}

TEST(SplitAmount, GivesOddCentsToTheLargestRemainders) {
  EXPECT_THAT(split_amount({50'000}, {{"a", 30'000'000}, {"b", 70'000'000}}),
              ElementsAre(Money{20'000}, Money{30'000}));
  EXPECT_THAT(split_amount({15'000}, {{"a", 10'000'000}, {"b", 90'000'000}}),
              ElementsAre(Money{0}, Money{20'000}));
}

TEST(SplitAmount, AddsUpStaysWithinACentAndIsTheSameForARefund) {
  std::mt19937_64 random(1);
  for (int trial = 0; trial < 5000; ++trial) {
    std::vector<CostCode> codes;
    for (auto left = kWholeSplit; left > 0; left -= codes.back().share)
      codes.push_back({"", std::min(left, static_cast<std::int64_t>(1 + random() % 60'000'000))});
    const Money amount{static_cast<std::int64_t>(random() >> (8 + random() % 45))};
    const auto parts = split_amount(amount, codes);
    const auto refunds = split_amount(Money{} - amount, codes);
    const auto sum = std::accumulate(parts.begin(), parts.end(), Money{});
    ASSERT_EQ(format_exact(sum), format_cents(amount));
    for (std::size_t i = 0; i < codes.size(); ++i) {
      ASSERT_EQ(parts[i].micros % 10'000, 0);
      ASSERT_EQ(parts[i] + refunds[i], Money{});
      const auto exact = static_cast<long double>(sum.micros) * codes[i].share / kWholeSplit;
      ASSERT_LT(std::abs(parts[i].micros - exact), 10'000);
    }
  }
}

}  // namespace
}  // namespace capacity::billing
