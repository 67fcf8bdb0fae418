#include "broker/job_updater.h"

#include <gmock/gmock.h>
#include <future>

namespace capacity {
namespace {

using ::testing::ElementsAre;
using Kind = SlurmAction::Kind;

SlurmAction update(Kind kind, std::uint32_t job, std::string text) {
  return {.kind = kind, .job = {job}, .text = std::move(text)};
}

// A slurmctld that does not answer about job 1 until it is told to, and then refuses.
class StuckJob : public ::testing::Test {
 protected:
  Result<> perform(const SlurmAction& action) {
    performed.push_back(action.text);
    if (action.text == "last") done.set_value();
    if (action.job != JobId{1}) return {};
    asked.set_value();
    answer.get_future().wait();
    return fail("the DB index is being set");
  }

  std::vector<std::string> performed;
  std::promise<void> asked;
  std::promise<void> answer;
  std::promise<void> done;
  JobUpdater updater{[this](const SlurmAction& action) { return perform(action); }};
};

TEST_F(StuckJob, HoldsUpNoCallerAndIsLeftAloneAfterItsRefusal) {
  updater.submit({},
                 {update(Kind::kSetComment, 1, "stuck"), update(Kind::kSetComment, 2, "outdated")});
  asked.get_future().wait();
  for (int pass = 0; pass < 3; ++pass) {
    updater.submit({update(Kind::kHold, 3, "urgent")},
                   {update(Kind::kSetComment, 1, "again"), update(Kind::kSetComment, 2, "last")});
    updater.await_urgent();
  }
  answer.set_value();
  done.get_future().wait();
  EXPECT_THAT(performed, ElementsAre("stuck", "urgent", "last"));
  EXPECT_THAT(updater.refusals(), ElementsAre("the DB index is being set"));
}

}  // namespace
}  // namespace capacity
