#include <gmock/gmock.h>

#include "tests/providers/ec2_rows.h"

// What EC2 charges this account for.
namespace capacity::test::ec2_billing {

using testing::ElementsAre;

constexpr const char* kUs = "111122223333";
constexpr const char* kThem = "444455556666";

// Whether one machine is billed while it is pending, running, shutting down and terminated.
std::vector<bool> billed_through_its_life(Rig& rig) {
  std::vector<bool> billed;
  const auto key = rig.order(1);
  const auto look = [&] {
    rig.round();
    billed.push_back(rig.views[key].machines.at(0).billed);
  };
  // With this lag, lists show each state for 10 seconds after it has passed.
  rig.control({"lag", "10s"});
  rig.until([&] { return rig.boots() == 1; });
  rig.pass(10s);
  look();
  rig.pass(10s);
  look();
  rig.round();
  rig.control({"preempt", rig.views[key].machines.at(0).name});
  rig.pass(10s);
  look();
  rig.pass(10s);
  look();
  return billed;
}

TEST(Ec2Billing, AnInstanceIsBilledOnlyWhileItRuns) {
  Rig rig(ec2_on_demand());
  EXPECT_THAT(billed_through_its_life(rig), ElementsAre(false, true, false, false));
}

TEST(Ec2Billing, ASlotOfOurOwnReservationIsPaidForInEveryState) {
  Rig ours(ec2_by_id());
  EXPECT_THAT(billed_through_its_life(ours), ElementsAre(true, true, true, false));
  Rig shared(ec2_by_id());
  shared.control({"set-reservation", "main", "owner", kThem});
  EXPECT_THAT(billed_through_its_life(shared), ElementsAre(false, true, false, false));
}

TEST(Ec2Billing, AnInstanceThatNeverRanHasNoStart) {
  Rig rig(ec2_on_demand());
  rig.control({"fail-late", "main"});
  why_refused(rig, 1);
  const auto machine = rig.views.begin()->second.machines.at(0);
  EXPECT_FALSE(machine.billed);
  EXPECT_FALSE(machine.started);
}

TEST(Ec2Billing, EmptySlotsCountOnlyIfThisAccountPaysForThem) {
  const struct {
    const char* owner;
    const char* assigned_to;
    int unused;
  } cases[] = {{kUs, "", 6}, {kThem, "", 0}, {kThem, kUs, 6}, {kUs, kThem, 0}};
  for (const auto& c : cases) {
    Rig rig(ec2_by_id());
    rig.control({"set-reservation", "main", "owner", c.owner});
    rig.control({"set-reservation", "main", "unused-payer", c.assigned_to});
    const auto seen = rig.provider->observe({}).value();
    EXPECT_EQ(seen.unused, c.unused) << c.owner << " " << c.assigned_to;
    EXPECT_EQ(seen.size, 6);
  }
}

TEST(Ec2Billing, AReservationCountsAsOursIfTheAccountCannotBeLearnt) {
  Rig rig(ec2_by_id());
  rig.control({"set-reservation", "main", "owner", kThem});
  rig.control({"deny", "ec2:DescribeLaunchTemplateVersions"});
  rig.obtain(1);
  EXPECT_EQ(rig.unused, 5);
  EXPECT_TRUE(rig.release_all());
}

}  // namespace capacity::test::ec2_billing
