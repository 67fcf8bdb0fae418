#include <gmock/gmock.h>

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

TEST(GceReservation, CountsWhatIsUnusedAndBuysNothingWhenFull) {
  Rig rig(gce_shared());
  rig.source.zones = {"us-central1-a"};
  rig.restart();
  rig.cloud->set_stock(Rig::kSource, 3);
  rig.obtain(2);
  EXPECT_EQ(rig.unused, 1);
  EXPECT_EQ(refusal_of(rig, 2),
            "reservation projects/owner/reservations/team has 1 of 3 machines free, and the order "
            "is for 2");
  ASSERT_EQ(rig.calls("instances.bulkInsert").size(), 1U);
  EXPECT_THAT(rig.calls("instances.bulkInsert")[0].body,
              HasSubstr(R"("values":["projects/owner/reservations/team"])"));
}

TEST(GceReservation, UsesOneThatItMayNotRead) {
  Rig rig(gce_shared());
  rig.control({"deny", "compute.reservations.get"});
  rig.cloud->set_stock(Rig::kSource, 1);
  rig.obtain(1);
  EXPECT_EQ(rig.unused, std::nullopt);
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
