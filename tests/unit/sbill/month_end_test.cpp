#include "tests/unit/sbill/office.h"

namespace capacity::billing {
namespace {

// Each job costs 20.00 unless it says otherwise.
class MonthEnd : public Office {
 protected:
  const std::string january = export_of({{}});
  const std::string february = export_of({{.id = 2, .start = "02-10T09", .end = "02-10T19"}});
  const std::string march = export_of({{.id = 3, .start = "03-10T09", .end = "03-10T19"}});
};

TEST_F(MonthEnd, NoCreditOrCorrectionNeedsTheOldExport) {
  const struct {
    const char* why;
    Options credit;
    const char* cost;
  } cases[] = {{"an amount", {.job = "1", .amount = "15"}, "5.00"},
               {"a refund", {.job = "1"}, "0.00"},
               {"an outage",
                {.from = "2027-01-10T09:00", .to = "2027-01-10T12:00", .outage = true},
                "14.00"}};
  for (const auto& c : cases) {
    SCOPED_TRACE(c.why);
    std::filesystem::remove_all(path("books"));
    ASSERT_EQ(close("2027-01", {january}).status, 0);
    ASSERT_EQ(credit({february}, c.credit).status, 0);
    EXPECT_EQ(costs("2027-02", {february}).at("lab"), c.cost);
    ASSERT_EQ(close("2027-02", {february}).status, 0);
    EXPECT_EQ(costs("2027-03", {march}).at("lab"), "20.00");
    EXPECT_EQ(costs("2027-03", {january, march}).at("lab"), "20.00");
  }
}

TEST_F(MonthEnd, ALateJobAndItsCreditStayOnceTheyAreAccepted) {
  ASSERT_EQ(close("2027-01", {january}).status, 0);
  ASSERT_EQ(credit({export_of({{.id = 9}})}, {.job = "9", .amount = "5"}).status, 0);
  EXPECT_EQ(costs("2027-02", {february}).at("lab"), "35.00");
}

TEST_F(MonthEnd, ARowThatHasChangedIsCorrectedOnce) {
  ASSERT_EQ(close("2027-01", {january}).status, 0);
  ASSERT_EQ(
      close("2027-02", {export_of({{.end = "01-10T14", .account = "other"}}), february}).status, 0);
  EXPECT_THAT(costs("2027-02", {}), ElementsAre(Pair("lab", "0.00"), Pair("other", "10.00")));
  EXPECT_THAT(costs("2027-03", {march}), ElementsAre(Pair("lab", "20.00")));
}

TEST_F(MonthEnd, AnOldExportThatIsGivenAgainUndoesNoCorrection) {
  const struct {
    const char* why;
    Sample changed;
    const char* february;
  } cases[] = {{"it ended earlier", {.end = "01-10T14"}, "10.00"},
               {"it ended later", {.end = "01-11T00"}, "30.00"},
               {"its node failed", {.state = "NODE_FAIL"}, "0.00"}};
  for (const auto& c : cases) {
    SCOPED_TRACE(c.why);
    std::filesystem::remove_all(path("books"));
    const auto changed = export_of({c.changed});
    ASSERT_EQ(close("2027-01", {january}).status, 0);
    ASSERT_EQ(close("2027-02", {january, changed, february}).status, 0);
    EXPECT_EQ(costs("2027-02", {}).at("lab"), c.february);
    EXPECT_EQ(costs("2027-03", {january, march}).at("lab"), "20.00");
    EXPECT_EQ(costs("2027-03", {january, changed, february, march}).at("lab"), "20.00");
    ASSERT_EQ(close("2027-03", {january, march}).status, 0);
    EXPECT_EQ(bill("2027-04", {}).sum(), 0);
  }
}

TEST_F(MonthEnd, ACreditFromAnOldExportUndoesNoCorrection) {
  const auto runaway = export_of({{.start = "01-31T19", .end = "02-01T15"}});
  const auto mended = export_of({{.start = "01-31T19", .end = "02-01T05"}});
  ASSERT_EQ(close("2027-01", {runaway}).status, 0);
  ASSERT_EQ(close("2027-02", {mended, february}).status, 0);
  ASSERT_EQ(credit({runaway}, {.job = "1", .amount = "5"}).status, 0);
  EXPECT_EQ(costs("2027-03", {march}).at("lab"), "15.00");
}

TEST_F(MonthEnd, OfTwoRecordsInOneInputTheUnbilledOneCountsWithAWarning) {
  const auto failed = export_of({{.state = "NODE_FAIL"}});
  ASSERT_EQ(close("2027-01", {january}).status, 0);
  EXPECT_THAT(bill("2027-02", {failed, february}).errors, IsEmpty());
  EXPECT_THAT(close("2027-02", {january, failed, february}).errors,
              HasSubstr("job 1 is in the input as it was billed, and also with another record"));
  EXPECT_EQ(costs("2027-02", {}).at("lab"), "0.00");
  EXPECT_THAT(bill("2027-03", {january, failed, march}).errors, IsEmpty());
}

TEST_F(MonthEnd, AnOldRecordIsStillKnownWhenItsOwnMonthIsNoLongerChecked) {
  set_up(kTwoAnHour, "", "correction_months = 1");
  const auto first = export_of({{.start = "01-31T19", .end = "02-01T05"}});
  const auto moved = export_of({{.start = "01-31T19", .end = "02-01T05", .account = "other"}});
  ASSERT_EQ(close("2027-01", {first}).status, 0);
  ASSERT_EQ(close("2027-02", {moved, february}).status, 0);
  EXPECT_THAT(costs("2027-03", {first, march}), ElementsAre(Pair("lab", "20.00")));
}

TEST_F(MonthEnd, AJobThatComesTooLateForACorrectionIsNamed) {
  set_up(kTwoAnHour, "", "correction_months = 1");
  const auto in_time = export_of({{.id = 8}});
  const auto too_late = export_of({{.id = 9}});
  const auto april = export_of({{.id = 4, .start = "04-10T09", .end = "04-10T19"}});
  ASSERT_EQ(close("2027-01", {january}).status, 0);
  ASSERT_EQ(close("2027-02", {in_time, february}).status, 0);
  EXPECT_THAT(close("2027-03", {january, in_time, february, march}).errors, IsEmpty());
  EXPECT_THAT(bill("2027-04", {january, in_time, february, march, april}).errors, IsEmpty());

  const auto warned = bill("2027-04", {january, too_late, april});
  EXPECT_EQ(warned.column("cost").at("lab"), "20.00");
  EXPECT_THAT(warned.errors,
              AllOf(HasSubstr("job 9 ran in 2027-01, which was closed without it"),
                    HasSubstr("correction_months to at least 3"), Not(HasSubstr("job 1 "))));
  EXPECT_THAT(bill("2027-04", {export_of({{.cluster = "oak"}}), april}).errors,
              HasSubstr("job 1 ran in 2027-01"));

  set_up(kTwoAnHour, "", "correction_months = 3");
  const auto billed = bill("2027-04", {too_late, april});
  EXPECT_THAT(billed.errors, IsEmpty());
  EXPECT_EQ(billed.column("cost").at("lab"), "40.00");
}

TEST_F(MonthEnd, AnExportWithMoreColumnsCorrectsNothing) {
  const auto bare =
      fmt::format("JobID|Account|Start|ElapsedRaw|AllocTRES\n1|lab|{}|36000|gres/gpu:a100=1\n",
                  to_epoch(hour_of("01-10T09")));
  ASSERT_EQ(close("2027-01", {bare}).status, 0);
  EXPECT_THAT(costs("2027-02", {january, february}), ElementsAre(Pair("lab", "20.00")));
}

TEST_F(MonthEnd, WhatWasAcceptedShowsHoweverFewMonthsAreChecked) {
  ASSERT_EQ(close("2027-01", {january}).status, 0);
  ASSERT_EQ(close("2027-02", {february}).status, 0);
  ASSERT_EQ(credit({january}, {.job = "1", .amount = "15"}).status, 0);
  set_up(kTwoAnHour, "", "correction_months = 1");
  EXPECT_EQ(costs("2027-03", {march}).at("lab"), "5.00");
}

TEST_F(MonthEnd, AWithdrawalRepricesNothingElseInAMonthThatIsNoLongerChecked) {
  const struct {
    const char* why;
    Options credit;
    const char* cost;
  } cases[] = {{"an amount", {.job = "1", .amount = "15"}, "75.00"},
               {"an account's", {.month = "2027-01", .amount = "3", .account = "lab"}, "63.00"},
               {"a refund", {.job = "1"}, "80.00"},
               {"an outage",
                {.from = "2027-01-10T09:00", .to = "2027-01-10T10:00", .outage = true},
                "62.00"}};
  // At the new rate March costs 40.00, and February 20.00 more.
  const auto both =
      export_of({{}, {.id = 8, .start = "01-20T09", .end = "01-20T19", .account = "other"}});
  for (const auto& c : cases) {
    SCOPED_TRACE(c.why);
    std::filesystem::remove_all(path("books"));
    set_up(kTwoAnHour, "", "correction_months = 1");
    ASSERT_EQ(credit({both}, c.credit).status, 0);
    ASSERT_EQ(close("2027-01", {both}).status, 0);
    ASSERT_EQ(close("2027-02", {february}).status, 0);
    set_up("[[billing.rate]]\nrate = 4\n", "", "correction_months = 1");
    ASSERT_EQ(credit({}, {.withdraw = "1"}).status, 0);
    const auto billed = bill("2027-03", {export_of({{.id = 9}}), march});
    EXPECT_THAT(billed.column("cost"), ElementsAre(Pair("lab", c.cost)));
    EXPECT_THAT(billed.errors, HasSubstr("job 9 ran in 2027-01, which was closed without it"));
  }
}

TEST_F(MonthEnd, AnAmountAndAChangeOfItsJobEachHaveTheirOwnReason) {
  ASSERT_EQ(close("2027-01", {january}).status, 0);
  ASSERT_EQ(credit({}, {.job = "1", .amount = "1"}).status, 0);
  set_up("[[billing.rate]]\nrate = 4\n");
  EXPECT_THAT(close("2027-02", {february}).errors, HasSubstr("makes corrections of $20.00"));
  ASSERT_EQ(close("2027-03", {export_of({{.account = "other"}}), march}).status, 0);
  ASSERT_EQ(statements("2027-03").status, 0);
  EXPECT_THAT(statement("2027-03-lab"), AllOf(HasSubstr("this time has changed|-40.00|"),
                                              HasSubstr("a credit was removed|1.00|")));
}

TEST_F(MonthEnd, ACorrectionGivesTheReasonsOfItsOwnCreditsAlone) {
  const Sample later{.start = "01-20T09", .end = "01-20T19", .account = "other", .user = "u2"};
  const std::vector<Options> cases[] = {
      {{.job = "1", .user = "u1"}, {.job = "1", .user = "u2"}},
      {{.month = "2027-01", .job = "1", .amount = "1", .user = "u1"},
       {.job = "1", .amount = "1", .user = "u2"}},
      {{.from = "2027-01-10", .to = "2027-01-11", .outage = true},
       {.from = "2027-01-20", .to = "2027-01-21", .outage = true}}};
  for (auto credits : cases) {
    std::filesystem::remove_all(path("books"));
    ASSERT_EQ(close("2027-01", {export_of({{}, later})}).status, 0);
    credits[0].reason = "the first's";
    credits[1].reason = "the second's";
    for (const auto& one : credits) ASSERT_EQ(credit({}, one).status, 0);
    ASSERT_EQ(statements("2027-02", {february}).status, 0);
    EXPECT_THAT(statement("2027-02-lab"),
                AllOf(HasSubstr("the first"), Not(HasSubstr("the second"))));
    EXPECT_THAT(statement("2027-02-other"),
                AllOf(HasSubstr("the second"), Not(HasSubstr("the first"))));
  }
}

TEST_F(MonthEnd, AnAmountIsNotWeighedAgainstAMonthThatIsNoLongerChecked) {
  const auto across = export_of({{.start = "01-31T00", .end = "02-01T06"}});
  ASSERT_EQ(close("2027-01", {across}).status, 0);
  ASSERT_EQ(close("2027-02", {across, february}).status, 0);
  set_up("[[billing.rate]]\nrate = 4\n", "", "correction_months = 1");
  EXPECT_THAT(credit({}, {.job = "1", .amount = "120"}).errors,
              HasSubstr("2027-01 is closed and no longer checked"));
}

TEST_F(MonthEnd, AJobsRefundOutlastsAnOutageThatIsWithdrawn) {
  ASSERT_EQ(
      credit({january}, {.from = "2027-01-10", .to = "2027-01-10T15:00", .outage = true}).status,
      0);
  ASSERT_EQ(credit({january}, {.job = "1"}).status, 0);
  ASSERT_EQ(close("2027-01", {january}).status, 0);
  ASSERT_EQ(credit({}, {.withdraw = "1"}).status, 0);
  EXPECT_THAT(costs("2027-02", {february}), ElementsAre(Pair("lab", "20.00")));
}

TEST_F(MonthEnd, ANewClassIsNoCorrectionToAClosedMonth) {
  const auto rates = std::string(kTwoAnHour) + "[[billing.rate]]\nclass = 'external'\nfactor = 2\n";
  set_up(rates, "account,class\nlab,internal\n");
  ASSERT_EQ(close("2027-01", {january}).status, 0);
  set_up(rates, "account,class\nlab,external\nlate,internal\n");
  ASSERT_EQ(close("2027-02", {january, export_of({{.id = 9, .account = "late"}}), february}).status,
            0);
  EXPECT_THAT(costs("2027-02", {}), ElementsAre(Pair("lab", "40.00"), Pair("late", "20.00")));
  set_up(rates, "account,class\nlab,internal\nlate,external\n");
  EXPECT_THAT(costs("2027-03", {march}), ElementsAre(Pair("lab", "20.00")));
}

TEST_F(MonthEnd, JobsOfTwoClustersAreNeverConfused) {
  const auto rowan = export_of({{.tres = "gres/gpu=4", .account = "other", .cluster = "rowan"}});
  EXPECT_THAT(credit({january, rowan}, {.job = "1"}).errors,
              HasSubstr("birch, rowan; name one with --cluster"));
  ASSERT_EQ(credit({january}, {.job = "1", .amount = "5"}).status, 0);
  EXPECT_THAT(costs("2027-01", {january, rowan}, "cluster"),
              ElementsAre(Pair("birch", "15.00"), Pair("rowan", "80.00")));
  const Options outage{
      .from = "2027-01-10T09:00", .to = "2027-01-10T10:00", .outage = true, .cluster = "rowan"};
  EXPECT_THAT(credit({january}, outage).errors, HasSubstr("--cluster can be birch"));
  ASSERT_EQ(credit({january, rowan}, outage).status, 0);
  ASSERT_EQ(close("2027-01", {january, rowan}).status, 0);
  EXPECT_THAT(costs("2027-01", {}, "cluster"),
              ElementsAre(Pair("birch", "15.00"), Pair("rowan", "72.00")));
  EXPECT_THAT(costs("2027-02", {january, february}, "cluster"),
              ElementsAre(Pair("birch", "20.00")));
  ASSERT_EQ(credit({february}, {.job = "1", .cluster = "rowan"}).status, 0);
  EXPECT_THAT(costs("2027-02", {february}, "cluster"),
              ElementsAre(Pair("birch", "20.00"), Pair("rowan", "-72.00")));
}

TEST_F(MonthEnd, ACreditThatNamesNoClusterIsNeverGivenTwice) {
  const auto bare = std::regex_replace(january, std::regex("Cluster\\||birch\\|"), "");
  ASSERT_EQ(credit({bare}, {.job = "1"}).status, 0);
  const auto outcome = bill("2027-01", {january, export_of({{.cluster = "rowan"}})});
  EXPECT_EQ(outcome.status, kExitIncomplete);
  EXPECT_THAT(outcome.errors, HasSubstr("credit 1 names no cluster"));
}

TEST_F(MonthEnd, InputThatDoesNotCoverTheMonthIsRefused) {
  const auto rowan = export_of({{.id = 7, .cluster = "rowan"}});
  const auto rowan_later =
      export_of({{.id = 8, .start = "02-03T01", .end = "02-03T02", .cluster = "rowan"}});
  const auto spilling = export_of({{.id = 4, .start = "01-31T20", .end = "02-01T04"}});
  ASSERT_EQ(close("2027-01", {january, spilling, rowan}).status, 0);
  std::vector<Sample> half;
  for (int day = 1; day <= 14; ++day) {
    for (const int hour : {9, 15}) {
      half.push_back({.id = day * 100 + hour,
                      .start = fmt::format("02-{:02}T{:02}", day, hour),
                      .end = fmt::format("02-{:02}T20", day)});
    }
  }
  const struct {
    Files files;
    const char* cause;
  } cases[] = {
      {{january, rowan}, "no job of cluster birch starts in the month"},
      {{spilling, rowan_later}, "no job of cluster birch starts"},
      {{march, rowan_later}, "no job of cluster birch starts"},
      {{february}, "no job of cluster rowan starts"},
      {{export_of({{.id = 5, .start = "02-09T00", .end = "02-20T00", .state = "RUNNING"}}),
        rowan_later},
       "job 5 is last seen running at 2027-02-20 00:00:00"},
      {{export_of(half), rowan_later}, "starts from 2027-02-14 16:00 to 2027-03-01 00:00"}};
  for (const auto& [files, cause] : cases) {
    const auto outcome = close("2027-02", files);
    EXPECT_EQ(outcome.status, kExitIncomplete);
    EXPECT_THAT(outcome.errors, AllOf(HasSubstr("does not cover it"), HasSubstr(cause)));
  }
  ASSERT_EQ(
      credit({export_of({{.id = 6, .start = "02-01T09", .end = "02-01T10"}})}, {.job = "6"}).status,
      0);
  EXPECT_THAT(close("2027-02", {february, rowan_later}).errors,
              HasSubstr("credit 1 is for job 6, which is not there"));
  EXPECT_FALSE(std::filesystem::exists(path("books/2027-02.jsonl")));
  const auto forced = close("2027-02", {february}, {.force = true});
  EXPECT_EQ(forced.status, 0);
  EXPECT_THAT(forced.errors, HasSubstr("may not cover 2027-02"));
}

TEST_F(MonthEnd, AJobWhoseChargeFallsUnderItsCreditStopsTheMonth) {
  const Sample running{.start = "01-31T14", .end = "02-01T10", .state = "RUNNING"};
  EXPECT_THAT(credit({export_of({running})}, {.job = "1", .amount = "30"}).errors,
              HasSubstr("still running"));
  ASSERT_EQ(close("2027-01", {export_of({running})}).status, 0);
  const Files failed{export_of({{.start = "01-31T14", .end = "02-02T00", .state = "NODE_FAIL"}}),
                     february};
  EXPECT_THAT(close("2027-02", failed).errors,
              HasSubstr("job 1 would get back $30.00 more than it is charged"));
  const Files ended{export_of({{.start = "01-31T14", .end = "02-02T00"}}), february};
  EXPECT_EQ(close("2027-02", ended, {.dry_run = true}).status, 0);
  ASSERT_EQ(credit({}, {.withdraw = "1"}).status, 0);
  ASSERT_EQ(close("2027-02", failed).status, 0);
  EXPECT_EQ(costs("2027-02", {}).at("lab"), "0.00");
}

TEST_F(MonthEnd, AnArraysTasksNeverGetBackMoreThanAllOfThemPaid) {
  const auto tasks =
      std::regex_replace(export_of({{.id = 71}, {.id = 72}}), std::regex(R"(\|7(\d)\|)"), "|7_$1|");
  EXPECT_THAT(credit({tasks}, {.job = "7_9"}).errors, HasSubstr("there is no job 7_9"));
  ASSERT_EQ(credit({tasks}, {.job = "7", .amount = "30"}).status, 0);
  EXPECT_THAT(credit({tasks}, {.job = "7_1", .amount = "20"}).errors,
              HasSubstr("at most the job's charge, $10.00"));
  ASSERT_EQ(credit({tasks}, {.job = "7_1"}).status, 0);
  EXPECT_EQ(costs("2027-01", {tasks}).at("lab"), "0.00");
}

TEST_F(MonthEnd, AnIdThatHasComeRoundAgainIsAnotherJob) {
  const Files both{
      january,
      export_of({{.start = "03-10T09", .end = "03-10T19", .account = "other", .user = "u2"}})};
  EXPECT_THAT(credit(both, {.job = "1"}).errors, HasSubstr("users u1, u2; name one with --user"));
  EXPECT_THAT(credit(both, {.month = "2027-01", .job = "1", .user = "u2"}).errors,
              HasSubstr("no job 1 of user u2 ran in 2027-01"));
  ASSERT_EQ(credit(both, {.month = "2027-01", .job = "1", .amount = "5"}).status, 0);
  ASSERT_EQ(credit(both, {.job = "1", .user = "u1"}).status, 0);
  EXPECT_THAT(sbill(both).column("cost"), ElementsAre(Pair("lab", "0.00"), Pair("other", "20.00")));
}

TEST_F(MonthEnd, OneUsersTwoJobsOfOneIdAreToldApartByTheirMonth) {
  const auto again = export_of({{.start = "02-10T09", .end = "02-11T09", .account = "other"}});
  ASSERT_EQ(close("2027-01", {january}).status, 0);
  EXPECT_THAT(credit({again}, {.job = "1"}).errors,
              AllOf(HasSubstr("submitted on 2027-01-10, 2027-02-10"), HasSubstr("--month")));
  EXPECT_THAT(credit({again}, {.month = "2027-03", .job = "1"}).errors,
              HasSubstr("no job 1 ran in 2027-03"));
  ASSERT_EQ(credit({again}, {.month = "2027-01", .job = "1", .amount = "5"}).status, 0);
  ASSERT_EQ(credit({again}, {.month = "2027-02", .job = "1"}).status, 0);
  EXPECT_THAT(costs("2027-02", {again}), ElementsAre(Pair("lab", "-5.00"), Pair("other", "0.00")));
}

TEST_F(MonthEnd, AJobThatWaitsLongAfterARequeueIsStillOneJob) {
  const auto runs = export_of(
      {{.state = "REQUEUED"}, {.start = "02-10T09", .end = "02-10T19", .submit = "01-10T19"}});
  ASSERT_EQ(credit({runs}, {.month = "2027-02", .job = "1"}).status, 0);
  EXPECT_EQ(sbill({runs}).column("cost").at("lab"), "0.00");
}

TEST_F(MonthEnd, AJobThatRanAtTheLastMonthsEndMustBeInTheInput) {
  ASSERT_EQ(
      close("2027-01", {export_of({{.start = "01-31T14", .end = "02-01T00", .state = "RUNNING"}})})
          .status,
      0);
  EXPECT_THAT(close("2027-02", {february}).errors, HasSubstr("job 1 is last seen running"));
}

TEST_F(MonthEnd, CorrectedServiceUnitsAreRoundedOnce) {
  set_up("[[billing.service_unit]]\nname = 'CPU'\ncpus = 4\nmemory = '16G'\nrate = 10\n");
  const Sample quarter{.end = "01-10T10", .tres = "cpu=1"};
  auto late = quarter;
  late.id = 2;
  ASSERT_EQ(close("2027-01", {export_of({quarter})}).status, 0);
  EXPECT_EQ(costs("2027-02", {export_of({late})}).at("lab"), "0.00");
  ASSERT_EQ(credit({}, {.job = "1"}).status, 0);
  EXPECT_EQ(costs("2027-02", {}).at("lab"), "-10.00");
}

TEST_F(MonthEnd, NothingFromBeforeOrInAClosedMonthIsLostOrRepricedUnsaid) {
  ASSERT_EQ(close("2027-02", {february}).status, 0);
  EXPECT_THAT(credit({january}, {.job = "1"}).errors, HasSubstr("the books begin with 2027-02"));
  EXPECT_THAT(sbill({february}).errors, HasSubstr("priced afresh"));
  ASSERT_EQ(
      close("2027-03", {export_of({{.id = 9, .start = "02-11T09", .end = "02-11T19"}}), march})
          .status,
      0);
  ASSERT_EQ(reopen("2027-03").status, 0);
  EXPECT_EQ(costs("2027-03", {march}).at("lab"), "40.00");
}

TEST_F(MonthEnd, ADryRunChangesNothing) {
  EXPECT_THAT(close("2027-01", {january}, {.dry_run = true}).out,
              AllOf(HasSubstr("$20.00"), HasSubstr("still open")));
  EXPECT_FALSE(std::filesystem::exists(path("books")));
  EXPECT_THAT(close("this", {january}, {.dry_run = true}).errors, HasSubstr("2027-06 is not over"));
}

TEST_F(MonthEnd, TheLastMonthCanBeReopenedOnRecord) {
  ASSERT_EQ(close("2027-01", {january}).status, 0);
  ASSERT_EQ(credit({}, {.job = "1", .amount = "5"}).status, 0);
  ASSERT_EQ(
      close("2027-02", {february, export_of({{.id = 9, .start = "02-11T09", .end = "02-11T19"}})})
          .status,
      0);
  EXPECT_THAT(reopen("2027-01").errors, HasSubstr("that is 2027-02"));
  EXPECT_THAT(reopen("2027-03").errors, HasSubstr("not closed"));
  ASSERT_EQ(reopen("2027-02").status, 0);
  EXPECT_THAT(
      run(Options::Command::kReopen, {}, {.list = true}).out,
      HasSubstr("2027-02, revision 1: scratch was full (by " + own_name() + " on 2027-06-15)"));
  EXPECT_TRUE(std::filesystem::exists(path("books/2027-02.revision-1.jsonl")));
  ASSERT_EQ(close("2027-02", {february}).status, 0);
  EXPECT_EQ(costs("2027-02", {}).at("lab"), "15.00");
  ASSERT_EQ(statements("2027-02").status, 0);
  EXPECT_THAT(statement("2027-02-lab"),
              AllOf(HasSubstr("2027-02-0001-R2"), HasSubstr("replaces any earlier")));
}

TEST_F(MonthEnd, AWithdrawalIsOnRecordAndCorrectsAClosedMonth) {
  ASSERT_EQ(credit({january}, {.job = "1"}).status, 0);
  ASSERT_EQ(credit({}, {.month = "2027-01", .amount = "3", .account = "lab"}).status, 0);
  ASSERT_EQ(close("2027-01", {january}).status, 0);
  for (const char* number : {"1", "2"})
    ASSERT_EQ(credit({}, {.reason = "a mistake", .withdraw = number}).status, 0);
  EXPECT_THAT(credit({}, {.withdraw = "1"}).errors, HasSubstr("withdrawn already"));
  EXPECT_THAT(credit({}, {.withdraw = "3"}).errors, HasSubstr("no credit 3"));
  EXPECT_THAT(credit({}, {.list = true}).out,
              HasSubstr("credit 1, on cluster birch; withdrawn: a mistake (by " + own_name()));
  EXPECT_EQ(costs("2027-01", {}).at("lab"), "-3.00");
  ASSERT_EQ(close("2027-02", {february}).status, 0);
  EXPECT_EQ(costs("2027-02", {}).at("lab"), "43.00");
  EXPECT_EQ(costs("2027-03", {march}).at("lab"), "20.00");
  ASSERT_EQ(statements("2027-02").status, 0);
  EXPECT_THAT(statement("2027-02-lab"), HasSubstr("was withdrawn: a mistake|23.00|"));
}

TEST_F(MonthEnd, AnAccountsEntryGoesOnAStatementThatIsStillToCome) {
  set_up(kTwoAnHour, "account\nlab\n");
  const auto charge = [&](const Options& options) {
    return run(Options::Command::kCharge, {}, options);
  };
  EXPECT_THAT(charge({.amount = "7", .account = "lba"}).errors, HasSubstr("'lba' is not in"));
  ASSERT_EQ(charge({.month = "2026-12", .amount = "7", .account = "lab"}).status, 0);
  EXPECT_THAT(close("2027-01", {january}).errors, HasSubstr("would be on no statement"));
  ASSERT_EQ(credit({}, {.withdraw = "1"}).status, 0);
  ASSERT_EQ(close("2027-01", {january}).status, 0);
  EXPECT_THAT(charge({.month = "2027-01", .amount = "7", .account = "lab"}).errors,
              HasSubstr("closed up to 2027-01"));
  EXPECT_THAT(charge({.amount = "7", .account = "Lab"}).out, HasSubstr("$7.00 in 2027-02"));
  EXPECT_EQ(costs("2027-02", {february}).at("lab"), "27.00");
  EXPECT_THAT(read_file(path("books/credits.json")).value(), Not(HasSubstr("lab")));
}

TEST_F(MonthEnd, AMistakeInTheCommandLineHasItsOwnStatus) {
  for (const auto& options : std::vector<Options>{{.job = "1", .amount = "ten"},
                                                  {.job = "1", .amount = "-1"},
                                                  {.job = "1", .reason = " "},
                                                  {.account = "lab"},
                                                  {.amount = "1.005", .account = "lab"},
                                                  {.withdraw = "first"},
                                                  {.from = "2027-01-01", .outage = true}}) {
    EXPECT_EQ(credit({january}, options).status, kExitUsage);
  }
  EXPECT_FALSE(std::filesystem::exists(path("books")));
}

TEST_F(MonthEnd, ADamagedRecordIsDescribedInOurOwnWords) {
  ASSERT_EQ(credit({january}, {.job = "1"}).status, 0);
  const auto sound = read_file(path("books/credits.json")).value();
  for (const auto& [from, to, words] :
       {std::tuple("\"reason\"", "\"why\"", R"(entry 1: "reason" is missing)"),
        std::tuple("\"scratch was full\"", "7", R"(entry 1: "reason" cannot be 7)"),
        std::tuple("T09:00:00Z", "", R"("from" cannot be "2027-01-10")"),
        std::tuple("null,", "null", "not valid JSON at line 5")}) {
    put("books/credits.json", std::regex_replace(sound, std::regex(from), to));
    EXPECT_THAT(bill("2027-01", {january}).errors,
                AllOf(HasSubstr(words), Not(HasSubstr("exception"))));
  }
}

TEST_F(MonthEnd, ReportsNarrowAndGroupTheSameOpenOrClosed) {
  set_up(kTwoAnHour, "account,department\nlab,Physics\nother,Physics\nthird,\n");
  const auto jobs = export_of({{},
                               {.id = 2, .tres = "gres/gpu:h100=2", .user = "u2", .qos = "low"},
                               {.id = 3, .account = "other"},
                               {.id = 4, .account = "third", .user = "u3"}});
  const auto tree =
      put("tree", "Cluster|Account|ParentName\nbirch|root|\nbirch|maths|root\nbirch|third|maths\n");
  for (const bool closed : {false, true}) {
    SCOPED_TRACE(closed);
    const Files files = closed ? Files{} : Files{jobs};
    const auto cost = [&](const Options& options) {
      return bill("2027-01", files, options).column("cost");
    };
    EXPECT_THAT(cost({.by = "user", .account = "LAB"}),
                ElementsAre(Pair("u1", "20.00"), Pair("u2", "40.00")));
    EXPECT_THAT(cost({.user = "u1,u3"}),
                ElementsAre(Pair("lab", "20.00"), Pair("other", "20.00"), Pair("third", "20.00")));
    EXPECT_THAT(cost({.by = "gpu"}), ElementsAre(Pair("a100", "60.00"), Pair("h100", "40.00")));
    EXPECT_THAT(cost({.by = "qos"}), ElementsAre(Pair("low", "40.00"), Pair("normal", "60.00")));
    EXPECT_THAT(cost({.by = "department", .account_tree = tree}),
                ElementsAre(Pair("Physics", "80.00"), Pair("maths", "20.00")));
    for (const char* format : {"html", "focus", "json"})
      EXPECT_THAT(bill("2027-01", files, {.format = format, .account = "lab"}).out,
                  Not(HasSubstr("third")));
    EXPECT_THAT(bill("2027-01", files, {.account = "nobody"}).errors,
                HasSubstr("nothing in this bill is of account nobody"));
    if (!closed) {
      ASSERT_EQ(close("2027-01", {jobs}).status, 0);
    }
  }
  EXPECT_THAT(sbill({february}, {.from = "2027-01", .by = "month", .format = "csv"}).column("cost"),
              ElementsAre(Pair("2027-01", "100.00"), Pair("2027-02", "20.00")));
  EXPECT_EQ(costs("last", {export_of({{.start = "05-10T09", .end = "05-10T10"}})}).at("lab"),
            "2.00");
}

TEST_F(MonthEnd, ARunawayIsCappedOnceHoweverItsRowIsCut) {
  const auto part = [](const char* from, const char* to) {
    return fmt::format(
        "JobID|Account|State|Submit|Start|End|TimelimitRaw|AllocTRES\n1|lab|RUNNING|{}|{}|{}|600|"
        "gres/gpu=1\n",
        to_epoch(hour_of("01-10T09")), to_epoch(hour_of(from)), to_epoch(hour_of(to)));
  };
  ASSERT_EQ(close("2027-01", {part("01-10T09", "02-01T00")}).status, 0);
  EXPECT_EQ(costs("2027-01", {}).at("lab"), "20.00");
  EXPECT_EQ(costs("2027-02", {part("02-01T00", "03-01T00"), february}).at("lab"), "20.00");
}

}  // namespace
}  // namespace capacity::billing
