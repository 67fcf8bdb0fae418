#include <gmock/gmock.h>

#include "providers/shared/json_fields.h"
#include "tests/providers/gce_rows.h"

namespace capacity::test::gce_reservations {

using Phase = OrderView::Phase;
using testing::HasSubstr;

std::string refusal_of(Rig& rig, int count, Seconds lease = Rig::kLease) {
  EXPECT_FALSE(rig.until(rig.order(count, lease), Phase::kGranted));
  EXPECT_EQ(rig.errors.at(rig.errors.size() - 1).kind, CloudError::Kind::kNoCapacity);
  return rig.errors.back().message;
}

std::string no_offer(Rig& rig, const OfferQuery& query) {
  const auto offers = rig.provider->offers(query);
  return offers ? "offered" : offers.error().message;
}

TEST(GceReservation, BuysNothingWhenFull) {
  Rig rig(gce_shared());
  rig.source.zones = {"us-central1-a"};
  rig.restart();
  rig.cloud->set_stock(Rig::kSource, 3);
  rig.obtain(2);
  EXPECT_EQ(refusal_of(rig, 2),
            "reservation projects/owner/reservations/team has 1 of 3 machines free, and the order "
            "is for 2");
  ASSERT_EQ(rig.calls("instances.bulkInsert").size(), 1U);
  EXPECT_THAT(rig.calls("instances.bulkInsert")[0].body,
              HasSubstr(R"("values":["projects/owner/reservations/team"])"));
}

TEST(GceReservation, CountsAsUnusedOnlyWhatThisProjectPaysFor) {
  const struct {
    const char* name;
    bool readable;
    std::optional<int> unused;
  } cases[] = {{"team", true, 1},
               {"projects/research/reservations/team", true, 1},
               {"projects/owner/reservations/team", true, 0},
               {"projects/owner/reservations/team", false, 0},
               {"team", false, std::nullopt}};
  for (const auto& c : cases) {
    Rig rig(gce_row("Owned", "reservation", fmt::format("reservation = \"{}\"", c.name)));
    rig.source.zones = {"us-central1-a"};
    rig.restart();
    rig.cloud->set_stock(Rig::kSource, 3);
    if (!c.readable) rig.control({"deny", "compute.reservations.get"});
    rig.obtain(2);
    EXPECT_EQ(rig.unused, c.unused) << c.name;
  }
}

Json launched(const Rig& rig) {
  return Json::parse(rig.calls("instances.bulkInsert").back().body).at("instanceProperties");
}

TEST(GceReservation, BindsMachinesToADenseOneEvenAfterARestart) {
  Rig rig(gce_reservation());
  rig.control({"reservation", "/deploymentType", R"("DENSE")"});
  const auto key = rig.order(2);
  rig.round();
  rig.restart();
  ASSERT_TRUE(rig.until(key, Phase::kGranted)) << rig.errors.back().message;
  EXPECT_EQ(launched(rig)["scheduling"]["provisioningModel"], "RESERVATION_BOUND");
  EXPECT_THAT(rig.findings(Finding::Level::kWarning), HasSubstr("only their own timers"));
  EXPECT_TRUE(rig.release_all());
}

TEST(GceReservation, TakesTheTemplatesWordThatOneItMayNotReadIsDense) {
  Rig rig(gce_shared());
  rig.control({"reservation", "/deploymentType", R"("DENSE")"});
  rig.control({"deny", "compute.reservations.get"});
  rig.control({"template", "/scheduling/provisioningModel", R"("RESERVATION_BOUND")"});
  EXPECT_TRUE(rig.until(rig.order(1), Phase::kGranted));
}

TEST(GceReservation, LaunchesAnOrderThatTheLastReleaseAnnounced) {
  Rig rig(gce_reservation());
  const auto key = rig.order(2);
  rig.orders[key].progress = R"({"attempt":0,"operation":"","reservation":"team",)"
                             R"("reservation_ends":null,"stage":"announced","version":1,)"
                             R"("waiting_since":null})";
  ASSERT_TRUE(rig.until(key, Phase::kGranted));
  EXPECT_EQ(launched(rig)["scheduling"]["provisioningModel"], "STANDARD");
  EXPECT_TRUE(rig.release_all());
}

TEST(GceReservation, OrdersOnlyWhatIsAssuredAndReady) {
  Rig rig(gce_reservation());
  rig.control({"reservation", "/specificReservation/assuredCount", R"("2")"});
  rig.obtain(1);
  EXPECT_THAT(refusal_of(rig, 2), HasSubstr("1 of 6 machines free (4 cannot be used now)"));
  rig.control({"reservation", "/status", R"("CREATING")"});
  EXPECT_THAT(refusal_of(rig, 1), HasSubstr("is CREATING"));
  EXPECT_EQ(rig.calls("instances.bulkInsert").size(), 1U);
}

TEST(GceReservation, KeepsToTheBlockThatItNames) {
  Rig rig(gce_block());
  rig.source.zones = {"us-central1-a"};
  rig.restart();
  rig.control({"block-size", "3"});
  rig.obtain(2);
  EXPECT_EQ(launched(rig)["reservationAffinity"]["values"][0],
            "team/reservationBlocks/team-block-1");
  EXPECT_EQ(rig.unused, 1);
  EXPECT_THAT(refusal_of(rig, 2), HasSubstr("team-block-1 has 1 of 3 machines free"));
  EXPECT_EQ(rig.calls("instances.bulkInsert").size(), 1U);

  rig.source.settings.values["reservation"] = "team/reservationBlocks/typo";
  rig.restart();
  EXPECT_THAT(rig.findings(Finding::Level::kError), HasSubstr("typo is not in us-central1-a"));
}

TEST(GceReservation, GivesMachinesThePlacementThatItTakes) {
  const struct {
    const char* why;
    const char* pointer;
    const char* value;
    Json policies;
  } cases[] = {
      {"its own",
       "/resourcePolicies/placement",
       R"("projects/research/regions/us-central1/resourcePolicies/theirs")",
       {"theirs"}},
      {"a dense one takes the template's", "/deploymentType", R"("DENSE")", {"compact"}},
      {"a plain one takes none", "/description", R"("plain")", nullptr},
  };
  for (const auto& c : cases) {
    SCOPED_TRACE(c.why);
    Rig rig(gce_reservation());
    rig.control({"template", "/resourcePolicies", R"(["compact"])"});
    rig.control({"reservation", c.pointer, c.value});
    EXPECT_TRUE(rig.until(rig.order(1), Phase::kGranted));
    EXPECT_EQ(launched(rig)["resourcePolicies"], c.policies);
  }
}

TEST(GceReservation, UsesOneThatItMayNotRead) {
  Rig rig(gce_shared());
  rig.control({"deny", "compute.reservations.get"});
  rig.cloud->set_stock(Rig::kSource, 1);
  rig.obtain(1);
  EXPECT_THAT(refusal_of(rig, 1), HasSubstr("do not have available resources"));
  EXPECT_THAT(rig.findings(Finding::Level::kWarning), HasSubstr("in the project that owns it"));
}

TEST(GceCalendar, BooksAnOfferAndLaunchesIntoItOnlyWhileItLasts) {
  Rig rig(gce_calendar());
  EXPECT_EQ(refusal_of(rig, 1), "the source has no reservation in us-central1-a");
  const auto from = rig.now() + 5 * kDay;
  const auto offers = rig.provider->offers({2, from, from + 8h});
  ASSERT_TRUE(offers) << offers.error().message;
  const auto& offer = offers->at(0);
  EXPECT_EQ(offer.from, from);
  EXPECT_EQ(offer.to, from + kDay) << "Google books no less";
  EXPECT_EQ(format_cents(offer.price), "1920.00");
  EXPECT_THAT(offer.cancelling, HasSubstr("used or not"));
  EXPECT_THAT(rig.cloud->billable(), testing::IsEmpty());

  ASSERT_TRUE(rig.provider->book({.id = offer.id}, {"window1"}));
  rig.restart();
  EXPECT_THAT(refusal_of(rig, 2), HasSubstr("starts at " + format_time(from)));
  EXPECT_EQ(rig.unused, 0);
  rig.pass(5 * kDay);
  EXPECT_THAT(refusal_of(rig, 2, 25h), HasSubstr("ends at " + format_time(offer.to)));
  EXPECT_EQ(rig.unused, 2);
  EXPECT_EQ(rig.views[rig.obtain(2)].machines.at(0).ends, offer.to);
  rig.pass(kDay);
  EXPECT_THAT(rig.cloud->billable(), testing::IsEmpty());
  EXPECT_TRUE(rig.release_all());
}

TEST(GceCalendar, BooksOnceAfterALostReply) {
  Rig rig(gce_calendar());
  const auto from = rig.now() + 5 * kDay;
  const auto offer = rig.provider->offers({1, from, from + kDay}).value().at(0);
  rig.cloud->add_fault({standins::Fault::Kind::kLoseReply, "futureReservations.insert"});
  const auto lost = rig.provider->book(offer, {"window1"});
  ASSERT_FALSE(lost);
  EXPECT_THAT(lost.error().message, HasSubstr("before booking again"));
  EXPECT_TRUE(rig.provider->book(offer, {"window1"}));
  EXPECT_EQ(rig.cloud->billable().size(), 1U);
}

TEST(GceCalendar, SaysWhatRulesAnOfferOutAndWhatWouldWork) {
  Rig rig(gce_calendar());
  const auto soon = rig.now() + kDay;
  const auto from = rig.now() + 5 * kDay;
  EXPECT_THAT(no_offer(rig, {1, soon, soon + kDay}), HasSubstr("the earliest start is"));
  EXPECT_THAT(no_offer(rig, {81, from, from + kDay}), HasSubstr("1 to 80"));
  EXPECT_THAT(no_offer(rig, {1, from, from + 91 * kDay}), HasSubstr("at most 90 days"));
  EXPECT_THAT(no_offer(rig, {1, from + 60 * kDay, from + 61 * kDay}), HasSubstr("ask again after"));

  const auto offer = rig.provider->offers({1, from, from + kDay}).value().at(0);
  rig.control({"booked-up", "9d"});
  EXPECT_THAT(no_offer(rig, {1, from, from + kDay}), HasSubstr("the first start is"));
  EXPECT_FALSE(rig.provider->book(offer, {"late"}));
  EXPECT_FALSE(rig.provider->book({.id = "../other/a3/1/2"}, {"bad"}));
  rig.cloud->set_stock(Rig::kSource, 0);
  EXPECT_THAT(no_offer(rig, {1, from, from + kDay}), HasSubstr("fewer machines"));
  rig.control({"template", "/machineType", R"("a2-highgpu-8g")"});
  EXPECT_THAT(no_offer(rig, {1, from, from + kDay}), HasSubstr("not a2-highgpu-8g; a dws source"));
  EXPECT_THAT(rig.cloud->billable(), testing::IsEmpty());
}

}  // namespace capacity::test::gce_reservations
