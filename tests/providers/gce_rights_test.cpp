#include <gmock/gmock.h>

#include "providers/shared/json_fields.h"
#include "tests/providers/gce_rows.h"

// What the broker may do in the project, and what it does where it may not.
namespace capacity::test::gce_rights {

using Phase = OrderView::Phase;
using Names = std::vector<std::string>;
using testing::Contains;
using testing::ElementsAre;
using testing::HasSubstr;
using testing::IsEmpty;
using testing::Not;

Names role_of(const Rig& rig) {
  return Json::parse(rig.connection->policy({rig.source})->json)
      .at("includedPermissions")
      .get<Names>();
}

Names rights_that(Rig& rig, const std::function<bool(const Right&)>& chosen) {
  const auto rights = rig.provider->rights();
  EXPECT_TRUE(rights) << rights.error().message;
  Names names;
  for (const auto& right : rights.value_or(std::vector<Right>{})) {
    if (chosen(right)) names.push_back(right.name);
  }
  return names;
}

Names answered(Rig& rig) {
  return rights_that(rig, [](const Right&) { return true; });
}
Names lacking(Rig& rig) {
  return rights_that(rig, [](const Right& right) { return !right.held; });
}
Names releasing(Rig& rig) {
  return rights_that(rig, [](const Right& right) { return right.releases; });
}

TEST(GceRole, ReleasesADwsOrder) {
  Rig rig(gce_dws());
  EXPECT_THAT(role_of(rig), Contains("compute.instanceGroups.delete"));
  rig.obtain(2);
  EXPECT_TRUE(rig.release_all());
  EXPECT_EQ(rig.errors.size(), 0U);
}

TEST(GceRole, BooksInCalendarMode) {
  Rig rig(gce_calendar());
  const auto from = rig.now() + 5 * kDay;
  const auto offer = rig.provider->offers({1, from, from + kDay}).value().at(0);
  const auto booked = rig.provider->book(offer, {"window1"});
  EXPECT_TRUE(booked) << booked.error().message;
}

TEST(GceRole, MachinesGoEvenIfTheirGroupMayNot) {
  for (const Names& denied :
       {Names{"instanceGroups.delete"},
        Names{"instanceGroupManagers.delete", "instanceGroupManagers.update"}}) {
    SCOPED_TRACE(denied.front());
    Rig rig(gce_dws());
    ASSERT_TRUE(rig.cloud->enforce([&] {
      auto role = role_of(rig);
      role.emplace_back("compute.instanceGroups.create");
      return Json{{"includedPermissions", role}}.dump();
    }()));
    const auto key = rig.obtain(3);
    rig.control({"abandon", rig.views[key].machines.at(0).addresses.at(0)});
    for (const auto& name : denied) rig.control({"deny", "compute." + name});
    rig.release(key);
    ASSERT_TRUE(rig.until([&] { return rig.cloud->billable().empty(); }));
    EXPECT_THAT(rig.changes.back(), HasSubstr("deleted cap-"));

    rig.round();
    EXPECT_TRUE(rig.orders.contains(key)) << "its group is left";
    EXPECT_THAT(rig.errors.back().message, HasSubstr(denied.front()));
    ASSERT_TRUE(rig.cloud->enforce(rig.connection->policy({rig.source})->json));
    EXPECT_TRUE(rig.release_all());
  }
}

TEST(GceRole, MachinesGoWhenTheDeletionOfTheirGroupKeepsFailing) {
  Rig rig(gce_dws());
  const auto key = rig.obtain(2);
  rig.release(key);
  rig.control({"fail-operation", "PERMISSIONS_ERROR"});
  rig.round();
  rig.control({"status", "RUNNING"});
  rig.round();
  EXPECT_EQ(rig.calls("instanceGroupManagers.deleteInstances").size(), 1U);
  EXPECT_TRUE(rig.had_error(CloudError::Kind::kAuth));
  EXPECT_TRUE(rig.release_all());
}

TEST(GceRole, ARequestIsCancelledAgainIfItsGroupMayNotGo) {
  Rig rig(gce_dws());
  rig.cloud->set_stock(Rig::kSource, 0);
  const auto key = rig.order(2);
  ASSERT_TRUE(rig.until(key, Phase::kQueued));
  rig.control({"deny", "compute.instanceGroups.delete"});
  rig.control({"fail-operation", "INTERNAL_ERROR"});
  rig.release(key);
  EXPECT_TRUE(rig.until([&] { return rig.cloud->billable().empty(); }));
  rig.cloud->set_stock(Rig::kSource, 2);
  EXPECT_EQ(rig.boots(), 0);
}

TEST(GceRights, AreThePrintedRoleWithThoseThatReleaseFirst) {
  for (const auto& row : {gce_dws(), gce_spot(), gce_reservation(), gce_calendar()}) {
    SCOPED_TRACE(row.name);
    Rig rig(row);
    rig.control({"template", "/resourcePolicies", R"(["compact"])"});
    const auto rights = rig.provider->rights().value();
    EXPECT_EQ(rig.cloud->calls().size(), 3U) << "a token, the question and the template";
    EXPECT_TRUE(std::ranges::is_partitioned(rights, &Right::releases));
    EXPECT_THAT(answered(rig), testing::UnorderedElementsAreArray(role_of(rig)));
    EXPECT_THAT(lacking(rig), IsEmpty());
    EXPECT_THAT(releasing(rig), Contains("compute.instances.delete"));
  }
}

TEST(GceRights, NameEachOneThatReleasesAndIsLackingAndTouchNothing) {
  for (const auto& row : {gce_dws(), gce_on_demand()}) {
    Rig rig(row);
    rig.obtain(1);
    const auto before = rig.cloud->resources();
    const auto names = releasing(rig);
    ASSERT_THAT(names, Not(IsEmpty()));
    for (const auto& name : names) {
      rig.control({"deny", name});
      EXPECT_THAT(lacking(rig), ElementsAre(name));
      ASSERT_TRUE(rig.cloud->enforce(rig.connection->policy({rig.source})->json));
    }
    for (const auto& name : names) rig.control({"conditional", name});
    EXPECT_EQ(releasing(rig), names);
    EXPECT_THAT(lacking(rig), IsEmpty());
    EXPECT_EQ(rig.cloud->resources(), before);
  }
}

TEST(GceRights, ThoseThatDoNotReleaseAreNotNeededTo) {
  for (const auto& row : {gce_dws(), gce_spot(), gce_bound()}) {
    SCOPED_TRACE(row.name);
    Rig rig(row);
    rig.obtain(2);
    rig.order(1);
    rig.round();
    rig.round(false);
    rig.restart();
    const Json role = {{"includedPermissions", releasing(rig)}};
    ASSERT_TRUE(rig.cloud->enforce(role.dump()));
    for (auto& entry : rig.orders) rig.release(entry.first);
    EXPECT_TRUE(rig.until([&] { return rig.cloud->billable().empty(); }));
  }
}

TEST(GceRights, LeaveOutWhatTheProjectCannotAnswerFor) {
  Rig rig(gce_on_demand());
  rig.control({"deny", "compute.instances.setLabels"});
  rig.control({"deny", "compute.instances.setTags"});
  rig.control({"conditional", "compute.subnetworks.use"});
  rig.control({"template", "/tags", "{}"});
  rig.control({"template", "/disks/0/initializeParams/sourceImage",
               R"("projects/images/global/images/node")"});
  EXPECT_THAT(lacking(rig), ElementsAre("compute.instances.setLabels"));
  EXPECT_THAT(answered(rig), Not(Contains("compute.images.useReadOnly")));

  rig.control({"conditional", "compute.instances.delete"});
  EXPECT_THAT(lacking(rig), IsEmpty()) << "where one is conditional, any may be";
}

TEST(GceRights, AConditionOnTagsIsNotTakenForALack) {
  Rig rig(gce_on_demand());
  // A machine that does not exist has no tags, so such a condition refuses its deletion.
  rig.control({"deny", "compute.instances.delete"});
  rig.control({"template", "/resourceManagerTags", R"({"tagKeys/1": "tagValues/2"})"});
  EXPECT_THAT(answered(rig), Contains("compute.instances.list"));
  EXPECT_THAT(lacking(rig), IsEmpty());
}

TEST(GceRights, AreUnknownAndNotLackingWhenGoogleDoesNotAnswer) {
  Rig rig(gce_on_demand());
  rig.control({"conditional", "compute.instances.delete"});
  rig.cloud->add_fault({standins::Fault::Kind::kThrottle, "instances.delete"});
  EXPECT_FALSE(rig.provider->rights());

  rig.control({"disable-resource-manager"});
  const auto rights = rig.provider->rights();
  ASSERT_FALSE(rights);
  EXPECT_THAT(rights.error().message,
              HasSubstr("gcloud services enable cloudresourcemanager.googleapis.com"));
  rig.obtain(1);
  EXPECT_TRUE(rig.release_all());
}

TEST(GceRights, AreNotAskedOfAHostThatTheConfigDoesNotName) {
  Rig rig(gce_on_demand());
  rig.context.config.settings.values.erase("resource_manager_endpoint");
  // With no token there is no call, so even a broken guard would reach no other host.
  rig.control({"revoke-credentials"});
  rig.restart();
  const auto rights = rig.provider->rights();
  ASSERT_FALSE(rights);
  EXPECT_THAT(rights.error().message, HasSubstr("set resource_manager_endpoint"));
  EXPECT_THAT(rig.cloud->calls(), IsEmpty());
}

}  // namespace capacity::test::gce_rights
