#include <random>

#include "tests/unit/invoice/office.h"

namespace capacity::invoice {
namespace {

using InvoiceCauses = Office;

TEST_F(InvoiceCauses, PollingAndDisksAreNoFindings) {
  book("i-1", 0.49, 2.01);
  reconcile({instance_hour("i-1", 0, 0.5), instance_hour("i-1", 1), strangers_hour(2),
             volume_hour("vol-1", "i-1", 1),
             with(instance_hour("i-1", 1), {{"ConsumedUnit", "GB"}, {"BilledCost", "0.05"}})});
  EXPECT_THAT(findings(), IsEmpty());
  EXPECT_THAT(said(), IsEmpty());
  EXPECT_EQ(source()["booked"], 15.2);
  EXPECT_EQ(source()["invoiced"], 15.3);
  EXPECT_EQ(cause("disks_and_network"), 0.3);
  EXPECT_EQ(cause("polling_and_rounding"), -0.2);
  EXPECT_EQ(source()["real_price"], 10);
  EXPECT_EQ(source()["with_disks_and_network"], 10.2);
  EXPECT_EQ(billed("other_peoples"), "10.00000000");
}

TEST_F(InvoiceCauses, HoursThatEitherSideMissedAreNamedThoughTheyCancel) {
  book("i-1", 0, 3);
  reconcile({instance_hour("i-1", 0), instance_hour("i-1", 2), instance_hour("i-1", 3)});
  EXPECT_THAT(findings(), ElementsAre("time i-1 -10.00 01T01-01T02", "time i-1 10.00 01T03-01T04"));
}

TEST_F(InvoiceCauses, AMissedHourStandsOutAmongManyMachinesPolling) {
  std::vector<Cells> rows{instance_hour("i-7", 1)};
  for (int i = 0; i < 200; ++i) {
    book(fmt::format("i-{}", i), 0.09, 0.91);
    rows.push_back(instance_hour(fmt::format("i-{}", i), 0, 0.8));
  }
  reconcile(rows);
  EXPECT_THAT(findings(), ElementsAre("time i-7 10.00 01T01-01T02"));
  EXPECT_EQ(cause("polling_and_rounding"), -40);
}

TEST_F(InvoiceCauses, TimeThatTheCloudDoesNotBillIsNotMissed) {
  book("i-1", 0, 1).price = {};
  book("i-1", 1, 2);
  book("i-never-ran", 0, 2).price = {};
  reconcile({strangers_hour(0), instance_hour("i-1", 1)});
  EXPECT_THAT(findings(), IsEmpty());
}

TEST_F(InvoiceCauses, PriceAndDiscountAreToldApartAndTheLineThatIsGivenEndsBoth) {
  book("i-1", 0, 1);
  const std::vector rows{with(instance_hour("i-1", 0), {{"ListCost", "12"}, {"BilledCost", "9"}})};
  reconcile(rows);
  EXPECT_THAT(findings(), ElementsAre("discounts i-1 -1.00 01T00-01T01"));
  reconcile({with(rows[0], {{"ListCost", "9.50"}})});
  EXPECT_THAT(findings(),
              ElementsAre("price i-1 -0.50 01T00-01T01", "discounts i-1 -0.50 01T00-01T01"));
  reconcile({with(rows[0], {{"BilledCost", "11"}})});
  EXPECT_THAT(findings(), ElementsAre("price i-1 1.00 01T00-01T01"));

  EXPECT_THAT(table(rows),
              HasSubstr("In the [[pool.big.source]] that has name = \"demand\":\nprice = 9.00\n"));
  reconcile(rows);
  config.replace(config.find("price = 10"), 10, source()["config_line"].get<std::string>());
  stints[0].price = {9'000'000};
  EXPECT_THAT(table(rows), AllOf(HasSubstr("No findings."), Not(HasSubstr("price = "))));
}

TEST_F(InvoiceCauses, ACreditOnAMachineIsADiscountAndOneOnTheAccountIsNot) {
  book("i-1", 0, 1);
  const Cells credit{{"ChargeCategory", "Credit"}, {"BilledCost", "-2"}, {"ListCost", "-2"}};
  reconcile({instance_hour("i-1", 0), with(instance_hour("i-1", 0), credit),
             with(with(strangers_hour(0), credit), {{"ResourceId", "NULL"}})});
  EXPECT_THAT(findings(), ElementsAre("discounts i-1 -2.00 01T00-01T01"));
  EXPECT_EQ(source()["real_price"], 8);
  EXPECT_EQ(billed("whole_account"), "-2.00000000");
}

TEST_F(InvoiceCauses, ACommitmentGivesTheRealPriceAndALicenceNoMoreTime) {
  book("i-1", 0, 1);
  const auto half = with(instance_hour("i-1", 0, 0.5), {{"SkuId", "box"}, {"EffectiveCost", "0"}});
  reconcile({half,
             with(half, {{"PricingCategory", "Committed"},
                         {"BilledCost", "0"},
                         {"EffectiveCost", "3"},
                         {"ListCost", "5"}}),
             with(instance_hour("i-1", 0), {{"SkuId", "licence"}, {"BilledCost", "0.50"}})});
  EXPECT_THAT(findings(),
              ElementsAre("discounts i-1 -1.50 01T00-01T01", "paid_ahead i-1 -3.00 01T00-01T01"));
  EXPECT_EQ(source()["real_price"], 8.5);
  EXPECT_EQ(source()["invoiced"], 5.5);
}

TEST_F(InvoiceCauses, TaxesCorrectionsAndLateRowsDoNotStretchThePeriod) {
  book("i-old", -48, -2);
  book("i-1", 0, 1);
  const Cells march{{"BillingPeriodStart", "2027-03-01"}};
  reconcile(
      {with(instance_hour("i-1", 0), march), with(instance_hour("i-old", -3), march),
       with(instance_hour("i-old", -40), {{"ChargeClass", "correction"}, {"BilledCost", "-4"}}),
       with(instance_hour("i-1", 0), {{"ChargeCategory", "Tax"}, {"BilledCost", "2"}}),
       with(with(strangers_hour(0), march), {{"ChargePeriodEnd", "2027-04-01"}})});
  EXPECT_THAT(findings(), ElementsAre("corrections i-old 6.00 27T08-28T22"));
  EXPECT_EQ(cause("taxes"), 2);
  EXPECT_EQ(result["periods"][0]["to"], "2027-03-01T01:00:00Z");
}

TEST_F(InvoiceCauses, AMachineOnOneSideIsNamedButNotACloudOrMonthWithNoInvoice) {
  book("i-1", 0, 2);
  book("i-between", 100, 102);
  book("cap-1", 0, 2, "flex");
  reconcile_files(
      {export_of({strangers_hour(0), strangers_hour(5)}), export_of({strangers_hour(200)})});
  EXPECT_THAT(findings(), ElementsAre("only_in_the_books i-1 -20.00 01T00-01T02"));
  EXPECT_THAT(said(), ElementsAre(HasSubstr("names none of its machines")));
  EXPECT_THAT(table({strangers_hour(0)}), HasSubstr("Not compared: google"));

  period = Interval{at(0), at(744)};
  reconcile({instance_hour("i-1", 0), instance_hour("i-1", 1), instance_hour("i-1", -1)});
  EXPECT_THAT(findings(), ElementsAre("only_in_the_books i-between -20.00 05T04-05T06"));
  EXPECT_THAT(said(), ElementsAre(HasSubstr("do not span the whole period")));
  EXPECT_EQ(billed("outside_the_period"), "10.00000000");
}

TEST_F(InvoiceCauses, OurMarkWithNoMachineIsALeakAndAnotherInstallsIsNot) {
  book("i-1", 0, 1);
  book("i-2", 0, 4);
  std::vector rows{
      instance_hour("i-1", 0), instance_hour("i-lost", 1),
      with(instance_hour("i-theirs", 1), {{"Tags", R"({"slurm-capacity:install": "ffff"})"}})};
  for (int hour = 0; hour < 4; ++hour) {
    rows.push_back(instance_hour("i-2", hour));
    rows.push_back(volume_hour("vol-1", "i-1", hour));
    rows.push_back(volume_hour("vol-2", "i-2", hour));
  }
  rows.push_back(volume_hour("vol-old", "i-of-last-year", 3));
  reconcile(rows);
  EXPECT_THAT(findings(),
              ElementsAre("leaks i-lost 10.00 01T01-01T02", "leaks vol-1 0.50 01T02-01T04",
                          "leaks vol-old 0.25 01T03-01T04"));
  EXPECT_EQ(billed("other_peoples"), "10.00000000");
  EXPECT_THAT(said(), ElementsAre(HasSubstr("3 leaks in aws")));

  with_books = false;
  reconcile(rows);
  EXPECT_THAT(findings(), IsEmpty());
}

TEST_F(InvoiceCauses, AnExportWithNoTagsOrQuantitiesSaysWhatItHides) {
  book("i-1", 0, 1);
  reconcile({with(instance_hour("i-1", 0),
                  {{"Tags", ""}, {"ConsumedQuantity", ""}, {"ConsumedUnit", ""}})});
  EXPECT_THAT(findings(), IsEmpty());
  EXPECT_THAT(said(), ElementsAre(HasSubstr("none of our tags"), HasSubstr("gives no time")));
  EXPECT_TRUE(source()["real_price"].is_null());
}

TEST_F(InvoiceCauses, AReservationsEmptyPlacesAreComparedAndAJobsOwnCanLeak) {
  auto& unused = book("team", 0, 2, "team");
  unused.use = Use::kUnusedReservation;
  unused.count = 2;
  const auto empty = [](const char* id, double hour, double places, const std::string& tags) {
    return with(instance_hour(fmt::format("arn:aws:ec2:us-east-1:1:capacity-reservation/{}", id),
                              hour, places),
                {{"Tags", tags}});
  };
  const char* team = "cr-0123456789abcdef0";
  reconcile({empty(team, 0, 2, ""), empty(team, 1, 2, ""), empty("cr-job", 0, 0.02, our_tags("k")),
             empty("cr-theirs", 0, 1, "")});
  EXPECT_THAT(findings(), IsEmpty());
  reconcile({empty(team, 0, 2, ""), empty(team, 1, 3, ""), empty("cr-job", 1, 1, our_tags("k"))});
  EXPECT_THAT(findings(),
              ElementsAre("leaks cr-job 10.00 01T01-01T02",
                          "unused_reservations cr-0123456789abcdef0 10.00 01T00-01T02"));
}

TEST_F(InvoiceCauses, CapacityThatWasBoughtAheadGivesNoPriceOfNothing) {
  book("i-1", 0, 1, "team");
  reconcile({with(instance_hour("i-1", 0), {{"BilledCost", "0"}}),
             with(instance_hour("cr-0123456789abcdef0", 0), {{"ChargeCategory", "Purchase"}})});
  EXPECT_EQ(source("team")["findings"].size(), 2);
  EXPECT_EQ(cause("paid_ahead", "team"), 0);
  EXPECT_EQ(cause("price", "team"), 0);
  EXPECT_TRUE(source("team")["config_line"].is_null());
}

TEST_F(InvoiceCauses, AnotherCurrencyIsNeverComparedAndStillShowsLeaks) {
  book("i-1", 0, 1);
  const Cells euros{{"BillingCurrency", "EUR"}};
  reconcile({with(instance_hour("i-1", 0), euros), with(instance_hour("i-lost", 0), euros)});
  EXPECT_THAT(said("errors"), ElementsAre(HasSubstr("invoiced in EUR and booked in USD")));
  EXPECT_THAT(findings(), ElementsAre("leaks i-lost 10.00 01T00-01T01"));
  for (const char* field : {"booked", "causes", "real_price", "config_line"})
    EXPECT_TRUE(source()[field].is_null()) << field;
}

TEST_F(InvoiceCauses, GooglesRowsAreJoinedByNumberOrByName) {
  const auto machine = name_prefix("gce", "5a4db0c5", "flex") + "k-1";
  book(machine, 0, 1, "flex");
  for (const bool numbered : {true, false}) {
    const auto row = [&](const char* collection, const std::string& name, double hour,
                         const char* sku, const char* quantity, const char* unit,
                         const char* cost) {
      return with(instance_hour(fmt::format("//compute.googleapis.com/projects/12/zones/z/{}/{}",
                                            collection, numbered ? "344739" : name),
                                hour),
                  {{"ProviderName", "Google Cloud"},
                   {"ResourceName", numbered ? "projects/12/instances/" + name : ""},
                   {"ChargeDescription", sku},
                   {"ConsumedQuantity", quantity},
                   {"ConsumedUnit", unit},
                   {"BilledCost", cost},
                   {"Tags", ""}});
    };
    const char* huge = "1.2E15";
    reconcile(
        {row("instances", machine, 0, "A2 Instance Core running", "86400", "seconds", "1"),
         row("instances", machine, 0, "A2 Instance Ram running", huge, "byte-seconds", "1"),
         row("instances", machine, 0, "Nvidia Tesla A100 GPU", "14400", "seconds", "8"),
         row("instances", machine, 0, "External IP Charge", "3600", "seconds", "0.01"),
         row("disk", machine + "-1", 0, "Balanced PD Capacity", huge, "byte-seconds", "0.1"),
         row("disk", machine + "-1", 2, "Balanced PD Capacity", huge, "byte-seconds", "0.1")});
    EXPECT_THAT(findings(), ElementsAre(fmt::format("leaks {}-1 0.10 01T02-01T03", machine)));
    EXPECT_EQ(source("flex")["real_price"], 10);
    EXPECT_EQ(cause("disks_and_network", "flex"), 0.11);
  }
}

TEST_F(InvoiceCauses, GooglesMachinesWithNoNameAreJoinedByTheirOrder) {
  const auto order = name_prefix("gce", "5a4db0c5", "flex") + "k";
  book(order + "-1", 0, 2, "flex");
  book(order + "-2", 0, 2, "flex");
  std::vector<Cells> rows;
  for (const int hour : {0, 1}) {
    for (const char* number : {"71", "72", "73"}) {
      rows.push_back(with(instance_hour(fmt::format("projects/12/instances/{}", number), hour),
                          {{"ProviderName", "Google Cloud"},
                           {"ChargeDescription", "Instance Core"},
                           {"ConsumedQuantity", "48"},
                           {"Tags", our_tags("k", "flex")}}));
    }
  }
  reconcile(rows);
  EXPECT_THAT(findings(), ElementsAre("leaks 73 20.00 01T00-01T02"));
  EXPECT_EQ(source("flex")["real_price"], 10);
}

Cells azure_day(const std::string& path, double day, double used) {
  return with(instance_hour("/subscriptions/sub-1/resourceGroups/" + path, day * 24, used),
              {{"ProviderName", "Microsoft"},
               {"ChargePeriodEnd", format_time(at(day * 24 + 24))},
               {"Tags", ""}});
}

TEST_F(InvoiceCauses, AListedVmIsOursOnlyInItsGroupAndItsDiskIsNoLeak) {
  book("GPU-2", 3, 5, "vms");
  const auto disk = [](const std::string& name) {
    return with(azure_day("slurm/providers/Microsoft.Compute/disks/" + name, 1, 0.1),
                {{"ConsumedUnit", "Units/Month"}});
  };
  reconcile({azure_day("SLURM/providers/MICROSOFT.COMPUTE/VIRTUALMACHINES/gpu-2", 0, 2),
             azure_day("slurm/providers/microsoft.compute/virtualmachines/gpu", 1, 3),
             azure_day("other/providers/microsoft.compute/virtualmachines/gpu", 1, 4),
             disk("GPU-2_OsDisk_1_0f"), disk("gpu-3_OsDisk_1_0f")});
  EXPECT_THAT(findings(), ElementsAre("only_on_the_invoice gpu 30.00 02T00-03T00"));
  EXPECT_EQ(cause("disks_and_network", "vms"), 1);
  EXPECT_EQ(billed("other_peoples"), "41.00000000");
}

TEST_F(InvoiceCauses, APeriodThatCutsADailyRowMovesToItsEnd) {
  book("gpu", 0, 72, "vms");
  std::vector<Cells> rows;
  for (const int day : {0, 1, 2})
    rows.push_back(azure_day("slurm/providers/microsoft.compute/virtualmachines/gpu", day, 24));
  period = Interval{at(23), at(47)};
  reconcile(rows);
  EXPECT_THAT(findings(), IsEmpty());
  EXPECT_EQ(source("vms")["booked"], 240);
  EXPECT_EQ(result["periods"][0]["from"], "2027-03-02T00:00:00Z");
}

TEST_F(InvoiceCauses, TheTableListsFiveOfACauseUnlessItIsVerbose) {
  for (int i = 0; i < 8; ++i) book(fmt::format("i-{}", i), 0, 0.1 * (i + 1));
  EXPECT_THAT(table({strangers_hour(0)}),
              AllOf(HasSubstr("i-7"), Not(HasSubstr("i-2")), HasSubstr("and 3 more")));
  verbose = true;
  EXPECT_THAT(table({strangers_hour(0)}), AllOf(HasSubstr("i-0"), Not(HasSubstr("more"))));
}

// Polling and rounding takes what is left, so the causes add up only if that stays small.
TEST_F(InvoiceCauses, TheCausesExplainAnyHistoryHoweverItsExportIsCut) {
  for (unsigned seed = 1; seed <= 20; ++seed) {
    SCOPED_TRACE(seed);
    std::mt19937 dice(seed);
    stints.clear();
    std::vector<Cells> rows{strangers_hour(0), strangers_hour(5)};
    for (int i = 0; i < 6; ++i) {
      const auto id = fmt::format("i-{}", i);
      const auto from = static_cast<double>(dice() % 12) / 4;
      if (dice() % 5 != 0) book(id, from, from + static_cast<double>(1 + dice() % 12) / 4);
      for (int hour = 0; hour < 6; ++hour) {
        auto row = instance_hour(id, hour, static_cast<double>(1 + dice() % 4) / 4);
        row["BilledCost"] = fmt::format("{}.{:011}", dice() % 12, dice());
        row["ListCost"] = std::to_string(dice() % 14);
        row["ChargeCategory"] = dice() % 8 == 0 ? "Tax" : "Usage";
        if (dice() % 3 != 0) rows.push_back(row);
        if (dice() % 3 == 0) rows.push_back(volume_hour(fmt::format("vol-{}", i), id, hour));
      }
    }
    period = Interval{at(0), at(6)};
    reconcile(rows);
    const auto whole = source();
    double sum = 0;
    for (const auto& amount : whole.at("causes")) sum += amount.get<double>();
    EXPECT_NEAR(sum, whole["invoiced"].get<double>() - whole["booked"].get<double>(), 1e-9);
    EXPECT_NEAR(cause("polling_and_rounding"), 0, 0.1);

    std::ranges::shuffle(rows, dice);
    const auto cut = rows.begin() + 1 + static_cast<int>(dice() % (rows.size() - 1));
    reconcile_files(
        {export_of({rows.begin(), cut}), export_of({cut, rows.end()}), export_of(rows)});
    EXPECT_EQ(source(), whole);
  }
}

}  // namespace
}  // namespace capacity::invoice
