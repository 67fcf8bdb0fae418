#include <zlib.h>

#include "tests/unit/invoice/office.h"

namespace capacity::invoice {
namespace {

TEST(InvoiceAmounts, EveryDigitIsKept) {
  const std::pair<const char*, const char*> cases[] = {
      {"0.00000080000", "0.00000080000"},
      {"-2.6137", "-2.6137"},
      {"+.5", "0.5"},
      {"7.", "7"},
      {"1.2E-7", "0.00000012"},
      {"-3.5e+2", "-350"},
      {"0E-11", "0.00000000000"},
      {"0e999", "0"},
      {"1e-999", "0.000000000000000000"},
      {"0.0000000000000000015", "0.000000000000000002"},
      {"000000000000000999999999999.5", "999999999999.5"}};
  for (const auto& [text, want] : cases) {
    const auto read = parse_decimal(text);
    ASSERT_TRUE(read) << text;
    EXPECT_EQ(format_amount(read->value, read->decimals), want);
  }
  for (const char* text : {"", "-", ".", "1,5", "1,234.50", "$1", "(1)", "1e", "1e1000", "1.2.3",
                           "NaN", "1 000", "1e12", "--1"}) {
    EXPECT_FALSE(parse_decimal(text)) << text;
  }
}

TEST(InvoiceMarks, EveryFormOfTagsIsRead) {
  for (const char* tags :
       {R"({"slurm-capacity:install": "abcd", "slurm-capacity:orders-1": "k"})",
        R"({"user:slurm-capacity:install": "abcd", "user:slurm-capacity:orders-1": "k"})",
        R"({"user_slurm_capacity_install": "abcd", "user_slurm_capacity_orders_1": "k"})",
        R"("Slurm-Capacity-Install": "ABCD","slurm-capacity-order": "k","n": 5)",
        R"([{"key": "slurm-capacity-install", "value": "abcd"}, {"slurm-capacity-order": "k"}])",
        R"({"x_Labels": [{"Key": "slurm-capacity-install", "Value": "abcd"},
                            {"Key": "slurm-capacity-order", "Value": "k"}]})"}) {
    Marks marks;
    EXPECT_TRUE(read_marks(tags, marks)) << tags;
    EXPECT_EQ(marks.install + " " + marks.order, "abcd k") << tags;
  }
  Marks marks;
  EXPECT_TRUE(read_marks("{someone=else", marks));
  EXPECT_TRUE(read_marks(R"({"note": "slurm-capacity-install"})", marks));
  EXPECT_EQ(marks.install, "");
  EXPECT_FALSE(read_marks("{slurm-capacity-install=abcd}", marks));
}

using InvoiceReading = Office;

TEST_F(InvoiceReading, EverySpellingOfATimeIsTheSameHour) {
  book("i-1", 5, 6);
  for (const char* start :
       {"2027-03-01T05:00:00Z", "2027-03-01 05:00:00", "2027-03-01T05:00:00.000Z",
        "2027-03-01T05:00Z", "2027-03-01 05:00:00 UTC", "2027-03-01 05:00:00.000000 UTC",
        "2027-03-01 05:00:00+00", "2027-03-01T06:00:00+01:00", "2027-03-01 05:00:00.000 +00:00"}) {
    SCOPED_TRACE(start);
    reconcile({with(instance_hour("i-1", 5),
                    {{"ChargePeriodStart", start}, {"ChargePeriodEnd", "2027-03-01 05:59:59"}})});
    EXPECT_EQ(result["periods"][0]["from"], "2027-03-01T05:00:00Z");
    EXPECT_EQ(result["periods"][0]["to"], "2027-03-01T06:00:00Z");
    EXPECT_THAT(findings(), IsEmpty());
  }
}

TEST_F(InvoiceReading, ACellThatCannotBeReadIsNamedAndNothingIsShown) {
  const std::pair<const char*, const char*> cases[] = {{"BilledCost", "1,50"},
                                                       {"BilledCost", "NULL"},
                                                       {"ListCost", "n/a"},
                                                       {"ConsumedQuantity", "999999999999"},
                                                       {"ChargePeriodStart", "3/1/2027 05:00"},
                                                       {"ChargePeriodEnd", "2027-02-01"},
                                                       {"ChargeCategory", "Refund"},
                                                       {"BillingCurrency", ""},
                                                       {"ProviderName", ""},
                                                       {"Tags", "{slurm-capacity:install=x}"}};
  for (const auto& [column, cell] : cases) {
    EXPECT_THAT(
        table({instance_hour("i-1", 0), with(instance_hour("i-1", 1), {{column, cell}})}),
        AllOf(HasSubstr(fmt::format("1.csv, line 3: {}: ", column)), Not(HasSubstr("INVOICE"))));
  }
  EXPECT_THAT(run({"lineItem/UnblendedCost,x\n1,2\n"}, billing::Format::kTable),
              HasSubstr("BilledCost"));
  const auto whole = export_of({instance_hour("i-1", 0)});
  EXPECT_THAT(run({whole.substr(0, whole.find(",\"i-1\""))}, billing::Format::kTable),
              HasSubstr("cut short"));
}

TEST_F(InvoiceReading, WithNoConfigEverythingIsOtherPeoplesToTheLastDigit) {
  config = "[billing]";
  with_books = false;
  const auto out = table({with(instance_hour("i-1", 0), {{"BilledCost", "123456789.00000000001"}}),
                          with(instance_hour("i-2", 0), {{"BilledCost", "-2.5E-10"}})});
  EXPECT_THAT(out, HasSubstr("AWS      other people's     2  123456788.99999999976  USD"));
  EXPECT_THAT(out, HasSubstr("every row counts as other people's"));
}

TEST_F(InvoiceReading, VersionOnePointThreeAndGzipAreRead) {
  book("i-1", 0, 1);
  auto row = with(instance_hour("arn:aws:ec2:us-east-1:111122223333:instance/i-1", 0),
                  {{"ServiceProviderName", "Amazon Web Services"}});
  row.erase("ProviderName");
  const auto text = export_of({row});
  const auto path = put("packed", "");
  auto* file = gzopen(path.c_str(), "wb");
  gzwrite(file, text.data(), static_cast<unsigned>(text.size()));
  gzclose(file);
  reconcile_files({read_file(path).value()});
  EXPECT_EQ(source()["real_price"], 10);
  EXPECT_THAT(findings(), IsEmpty());
}

TEST_F(InvoiceReading, AChargeInTwoExportsCountsOnceAsTheNewerHasIt) {
  book("i-1", 0, 3);
  const auto older = export_of({instance_hour("i-1", 0), instance_hour("i-1", 1, 0.5)});
  const auto newer = export_of({instance_hour("i-1", 1), instance_hour("i-1", 2)});
  for (const auto& files : std::vector<std::vector<std::string>>{
           {older, newer}, {newer, older}, {older + newer}, {newer, older, newer, older}}) {
    reconcile_files(files);
    EXPECT_EQ(billed("total"), "30.00000000");
    EXPECT_THAT(findings(), IsEmpty());
    EXPECT_THAT(said().at(0), HasSubstr("has the same charges"));
  }
}

TEST_F(InvoiceReading, RowsThatAreAlikeInOneExportAllCount) {
  const auto row = [](const char* id) { return with(strangers_hour(0), {{"ResourceId", id}}); };
  reconcile({row("i-a"), row("i-a")});
  EXPECT_EQ(billed("total"), "20.00000000");
  reconcile_files({export_of({row("i-a"), row("i-b")}), export_of({row("i-c")})});
  EXPECT_EQ(billed("total"), "30.00000000");
  EXPECT_THAT(said(), IsEmpty());
  reconcile_files({export_of({row("i-a"), row("i-b")}), export_of({row("i-a"), row("i-c")})});
  EXPECT_EQ(billed("total"), "40.00000000");
  EXPECT_THAT(said(), ElementsAre(HasSubstr("taken for parts of one export")));
}

TEST_F(InvoiceReading, TwoKindsOfExportOfTheSameTimeAreRefused) {
  const auto hourly = export_of({strangers_hour(0), strangers_hour(1)});
  for (const auto& change : {Cells{{"ChargePeriodEnd", "2027-03-02"}}, Cells{{"SkuId", "box"}}}) {
    EXPECT_THAT(run({hourly, export_of({with(strangers_hour(0), change)})}, billing::Format::kCsv),
                HasSubstr("could count twice"));
    reconcile_files({hourly, export_of({with(strangers_hour(2), change)})});
    EXPECT_EQ(billed("total"), "30.00000000");
  }
}

TEST_F(InvoiceReading, AnInvoicesTextStaysText) {
  const auto text = export_of({with(instance_hour("i-=cmd()\x1b[2J", 0),
                                    {{"ResourceName", "=1+1,\"x\""}, {"ProviderName", "@AWS"}})});
  EXPECT_THAT(run({text}, billing::Format::kCsv),
              AllOf(HasSubstr("invoice,'@AWS,"), HasSubstr(R"(,"'=1+1,""x""",)")));
  EXPECT_THAT(run({text}, billing::Format::kTable),
              AllOf(HasSubstr("leaks"), Not(HasSubstr("\x1b"))));
}

}  // namespace
}  // namespace capacity::invoice
