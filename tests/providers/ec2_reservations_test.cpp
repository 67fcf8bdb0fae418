#include <gmock/gmock.h>

#include "capacity/text.h"
#include "tests/providers/ec2_rows.h"

namespace capacity::test::ec2_reservations {

using Phase = OrderView::Phase;
using Kind = CloudError::Kind;
using standins::Fault;
using testing::Contains;
using testing::HasSubstr;
using testing::IsEmpty;
using testing::SizeIs;

std::string group_override() {
  return fmt::format(R"({{"CapacityReservationSpecification": {{"CapacityReservationTarget":
                        {{"CapacityReservationResourceGroupArn": "{}"}}}}}})",
                     kEc2Group);
}

void add_to_group(Rig& rig, const std::string& id, const std::string& machines) {
  rig.control({"add-reservation", "main", id, machines});
  rig.control({"set-reservation", id, "group", kEc2Group});
}

TEST(Ec2Reservation, MachinesLandInItAndTheRestCountsAsUnused) {
  for (const auto& row :
       {ec2_by_id(R"(placement_group = "fast")"), ec2_open(), ec2_group(), ec2_block()}) {
    Rig rig(row);
    rig.obtain(2);
    EXPECT_THAT(rig.cloud->billable(), testing::Each(HasSubstr(" in cr-"))) << row.name;
    EXPECT_EQ(rig.unused, 4) << row.name;
    EXPECT_EQ(why_refused(rig, 5).kind, Kind::kNoCapacity) << row.name;
    EXPECT_EQ(rig.boots(), 2) << row.name;
  }
}

TEST(Ec2Reservation, OneAddedToAGroupIsUsedWithNoRestart) {
  Rig rig(ec2_group());
  rig.obtain(6);
  EXPECT_THAT(why_refused(rig, 2).message, HasSubstr("ReservationCapacityExceeded"));
  add_to_group(rig, "cr-more", "3");
  rig.obtain(2);
  EXPECT_THAT(rig.cloud->billable(), Contains(HasSubstr("in cr-more")).Times(2));
  EXPECT_EQ(rig.unused, 1);
}

TEST(Ec2Reservation, AnOverridesFullGroupBuysNothing) {
  Rig rig(ec2_on_demand());
  override_with(rig, group_override());
  add_to_group(rig, "cr-first", "1");
  EXPECT_THAT(why_refused(rig, 2).message, HasSubstr("room for 1 machine, not 2"));
  EXPECT_EQ(rig.boots(), 0);
  add_to_group(rig, "cr-more", "1");
  rig.obtain(2);
}

TEST(Ec2Reservation, AMachineThatLandsOutsideIsReleasedWithItsOrder) {
  Rig rig(ec2_on_demand());
  override_with(rig, group_override());
  add_to_group(rig, "cr-first", "2");
  const auto key = rig.order(2);
  rig.round();
  rig.control({"set-reservation", "cr-first", "size", "1"});
  EXPECT_FALSE(rig.until(key, Phase::kGranted));
  EXPECT_EQ(rig.errors.at(0).kind, Kind::kNoCapacity);
  EXPECT_THAT(rig.errors.at(0).message, HasSubstr("outside it"));
  EXPECT_EQ(rig.boots(), 2);
  EXPECT_THAT(rig.cloud->resources(), IsEmpty());
}

TEST(Ec2Reservation, AGrantedMachineOutlivesItsReservation) {
  Rig rig(ec2_by_id());
  const auto key = rig.obtain(1);
  rig.control({"set-reservation", "main", "state", "expired"});
  rig.round();
  EXPECT_EQ(rig.views[key].phase, Phase::kGranted);
  EXPECT_THAT(rig.running(), SizeIs(1));
}

TEST(Ec2Reservation, AnInterruptibleOneIsUsedOnlyByItsIdAndWithItsMarketType) {
  Rig rig(ec2_by_id());
  rig.control({"set-reservation", "main", "interruptible", "yes"});
  EXPECT_EQ(rig.findings(Finding::Level::kError), "");
  rig.obtain(1);
  EXPECT_EQ(last_sent(rig, "RunInstances")["InstanceMarketOptions.MarketType"],
            "interruptible-capacity-reservation");

  Rig grouped(ec2_group());
  grouped.control({"set-reservation", "main", "interruptible", "yes"});
  EXPECT_THAT(grouped.findings(Finding::Level::kWarning), HasSubstr("is interruptible"));
  grouped.round();
  EXPECT_EQ(grouped.unused, 0);
}

TEST(Ec2JobReservation, IsMadeForTheImagesPlatform) {
  Rig rig(ec2_per_job());
  rig.control({"image-platform", "main", "Red Hat Enterprise Linux"});
  rig.obtain(1);
  EXPECT_EQ(last_sent(rig, "CreateCapacityReservation")["InstancePlatform"],
            "Red Hat Enterprise Linux");
}

TEST(Ec2JobReservation, IsTargetedEndsWithTheLeaseAndShrinksWithItsMachines) {
  Rig rig(ec2_per_job(R"(placement_group = "fast")"));
  const auto ordered = rig.now();
  const auto key = rig.obtain(3);
  auto sent = last_sent(rig, "CreateCapacityReservation");
  EXPECT_EQ(sent["InstanceMatchCriteria"], "targeted");
  EXPECT_THAT(sent["PlacementGroupArn"], testing::EndsWith("placement-group/fast"));
  EXPECT_GE(parse_time(sent["EndDate"]).value(), ordered + Rig::kLease);
  EXPECT_LE(parse_time(sent["EndDate"]).value(), rig.now() + Rig::kLease);
  EXPECT_THAT(rig.cloud->billable(), Contains(HasSubstr(" in cr-")).Times(3));

  rig.orders[key].unwanted = {rig.views[key].machines[0].name};
  EXPECT_TRUE(rig.until([&] { return rig.cloud->billable().back().ends_with("active of 2"); }));
  EXPECT_TRUE(rig.release_all());
}

TEST(Ec2JobReservation, BootsNothingIfItIsRefusedOrFailsLater) {
  Rig rig(ec2_per_job());
  rig.control({"fail-late", "main"});
  EXPECT_THAT(why_refused(rig, 5).message, HasSubstr("could not fill"));
  rig.cloud->set_stock("main", 4);
  EXPECT_THAT(why_refused(rig, 5).message, HasSubstr("InsufficientInstanceCapacity"));
  EXPECT_THAT(rig.calls("RunInstances"), IsEmpty());
  EXPECT_THAT(rig.cloud->resources(), IsEmpty());
}

TEST(Ec2JobReservation, IsCancelledIfItsLaunchIsRefused) {
  Rig rig(ec2_per_job());
  override_with(rig, R"({"NoSuchThing": 1})");
  EXPECT_THAT(why_refused(rig, 2).message, HasSubstr("UnknownParameter"));
  EXPECT_THAT(rig.calls("CancelCapacityReservation"), SizeIs(1));
  EXPECT_THAT(rig.cloud->resources(), IsEmpty());
}

TEST(Ec2JobReservation, IsNotMadeIfAnOverrideWouldLaunchElsewhere) {
  Rig rig(ec2_per_job());
  override_with(rig, group_override());
  EXPECT_THAT(why_refused(rig, 2).message, HasSubstr("own reservation unused"));
  EXPECT_THAT(rig.calls("CreateCapacityReservation"), IsEmpty());
}

TEST(Ec2Block, HoldsNoJobThatWouldRunIntoTheEarlyTermination) {
  Rig rig(ec2_block());
  rig.control({"set-reservation", "main", "ends-in", "10h"});
  const auto end = rig.now() + 10h;
  EXPECT_THAT(why_refused(rig, 1, 9h + 31min).message, HasSubstr("too soon"));
  EXPECT_EQ(rig.boots(), 0);
  const auto key = rig.order(1, 9h + 25min);
  ASSERT_TRUE(rig.until(key, Phase::kGranted));
  EXPECT_EQ(last_sent(rig, "RunInstances")["InstanceMarketOptions.MarketType"], "capacity-block");
  const auto ends = rig.views[key].machines.at(0).ends.value_or(Time{});
  EXPECT_LE(std::chrono::abs(ends - (end - 30min)), 1min);
  rig.pass(9h + 31min);
  EXPECT_THAT(rig.running(), IsEmpty());
  EXPECT_TRUE(rig.release_all());
}

TEST(Ec2Block, IsBoughtOnlyByBookAndThenUsed) {
  Rig rig(ec2_bookings());
  EXPECT_THAT(why_refused(rig, 2).message, HasSubstr("no Capacity Block is active"));
  const OfferQuery query{2, rig.now() + 3 * kDay, rig.now() + 3 * kDay + 20h};
  const auto offers = rig.provider->offers(query);
  ASSERT_TRUE(offers) << offers.error().message;
  const auto offer = offers->at(0);
  EXPECT_LE(offer.from, query.from);
  EXPECT_GE(offer.to, query.to);
  EXPECT_EQ(offer.price, cost_of(rig.source.price, 2, offer.to + 30min - offer.from));
  EXPECT_THAT(offer.cancelling, HasSubstr("cannot be cancelled"));
  EXPECT_THAT(rig.calls("PurchaseCapacityBlock"), IsEmpty());

  const auto block = rig.provider->book(offer, {"window1"});
  ASSERT_TRUE(block) << block.error().message;
  EXPECT_THAT(why_refused(rig, 2).message, HasSubstr(*block + " starts at"));
  rig.pass(query.from - rig.now());
  rig.obtain(2);
  EXPECT_THAT(rig.cloud->billable(), Contains(HasSubstr("in " + *block)).Times(2));
}

TEST(Ec2Block, IsBoughtForTheImagesPlatform) {
  Rig rig(ec2_bookings());
  rig.control({"image-platform", "main", "Ubuntu Pro"});
  const OfferQuery query{1, rig.now() + 2 * kDay, rig.now() + 3 * kDay};
  ASSERT_TRUE(rig.provider->book(rig.provider->offers(query).value().at(0), {"window1"}));
  rig.pass(query.from - rig.now());
  EXPECT_TRUE(rig.until(rig.order(1), Phase::kGranted));
}

TEST(Ec2Block, IsNotBoughtUnlessItsPlatformIsKnownToFit) {
  const struct {
    const char* keys;
    std::vector<std::string> control;
    const char* says;
  } cases[] = {
      {R"(platform = "Linux/UNIX")", {"image-platform", "main", "SUSE Linux"}, "is for SUSE Linux"},
      {"", {"image-platform", "main", "Red Hat BYOL Linux"}, "set platform"},
      {"", {"deny", "ec2:DescribeImages"}, "set platform"}};
  for (const auto& c : cases) {
    Rig rig(ec2_row("Bookings", "capacity-block", c.keys));
    const OfferQuery query{1, rig.now() + 2 * kDay, rig.now() + 3 * kDay};
    const auto offer = rig.provider->offers(query).value().at(0);
    rig.control(c.control);
    EXPECT_FALSE(rig.provider->offers(query)) << c.says;
    const auto bought = rig.provider->book(offer, {"window1"});
    EXPECT_THAT(bought ? "it was bought" : bought.error().message, HasSubstr(c.says));
    EXPECT_THAT(rig.calls("PurchaseCapacityBlock"), IsEmpty());
  }
}

TEST(Ec2Block, ALostPurchaseIsNeverRepeated) {
  Rig rig(ec2_bookings());
  const auto offer = rig.provider->offers({1, rig.now() + 2 * kDay, rig.now() + 3 * kDay})->at(0);
  rig.cloud->add_fault({Fault::Kind::kLoseReply, "PurchaseCapacityBlock"});
  EXPECT_THAT(rig.provider->book(offer, {"window1"}).error().message,
              HasSubstr("may have been bought"));
  EXPECT_TRUE(rig.provider->book(offer, {"window1"}));
  EXPECT_THAT(rig.calls("PurchaseCapacityBlock"), SizeIs(1));
}

TEST(Ec2Block, SaysWhatRulesAnOfferOut) {
  Rig rig(ec2_bookings());
  rig.cloud->set_stock("main", 8);
  const struct {
    int machines;
    Seconds from;
    Seconds to;
    const char* says;
  } cases[] = {{65, kDay, 2 * kDay, "at most 64"},
               {1, 10min, kDay, "can start from"},
               {1, 60 * kDay, 61 * kDay, "can start from"},
               {1, kDay, 200 * kDay, "at most 182 days"},
               {9, 2 * kDay, 20 * kDay, "try fewer machines"}};
  for (const auto& c : cases) {
    const auto offers = rig.provider->offers({c.machines, rig.now() + c.from, rig.now() + c.to});
    ASSERT_FALSE(offers) << c.says;
    EXPECT_THAT(offers.error().message, HasSubstr(c.says));
  }
  override_with(rig, R"({"InstanceType": "g5.xlarge"})");
  EXPECT_THAT(rig.provider->offers({1, rig.now() + kDay, rig.now() + 2 * kDay}).error().message,
              HasSubstr("best-effort window"));
}

}  // namespace capacity::test::ec2_reservations
