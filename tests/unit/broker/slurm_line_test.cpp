#include "broker/slurm_line.h"

#include <gmock/gmock.h>

#include "tests/simulator/world.h"

namespace capacity::model {
namespace {

using ::testing::ElementsAre;

// A slurmctld that takes 5 s to refuse anything about job 1, and a second over each node.
class SlowSlurm : public ::testing::Test, public Slurm {
 protected:
  Result<Read> read(const Config&, bool) override {
    performed.emplace_back("read");
    return Read{.cost = cost};
  }

  std::optional<Job> look_up(JobId) override { return std::nullopt; }

  Result<> perform(const SlurmAction& action) override {
    const auto* note = std::get_if<SetNote>(&action);
    const auto* address = std::get_if<SetAddress>(&action);
    performed.push_back(note != nullptr      ? note->note
                        : address != nullptr ? address->node
                                             : "urgent");
    if (address != nullptr) host.take(1s * ++nodes_changed);
    if (job_of(action) != JobId{1}) return {};
    host.take(5s);
    return fail("the DB index is being set");
  }

  void run_for(Duration time, Instant wanted = Instant::max(), bool at_stake = true) {
    for (const auto end = host.instant() + time; host.instant() < end;
         host.advance_to(host.instant() + 10ms)) {
      line.advance(wanted, at_stake);
      host.step();
    }
  }

  World world;
  HostModel host;
  SlurmLine line{{host, host, *this, world.broker.real().host.system}};
  std::vector<std::string> performed;
  std::chrono::microseconds cost{};
  int nodes_changed = 0;
};

TEST_F(SlowSlurm, AStuckJobHoldsUpNoNodeAndIsLeftAloneAfterItsRefusal) {
  line.perform({SetNote{{1}, "stuck"}, SetNote{{2}, "outdated"}});
  run_for(1s);
  for (int pass = 0; pass < 3; ++pass) {
    line.perform(
        {UpdateJob{{3}, UpdateJob::Change::kHold}, SetNote{{1}, "again"}, SetNote{{2}, "last"}});
  }
  line.perform({SetAddress{"node"}, SetNote{{1}, "again"}, SetNote{{2}, "last"}});
  run_for(5s);
  EXPECT_THAT(performed, ElementsAre("stuck", "node", "urgent", "last"));
  EXPECT_THAT(line.refusals(), ElementsAre("the DB index is being set"));
}

TEST_F(SlowSlurm, ABatchIsGivenUpOnceItsReadingIsOld) {
  line.perform(std::vector<SlurmAction>(1000, SetAddress{"node"}));
  run_for(10s);
  EXPECT_EQ(nodes_changed, 4);
}

TEST_F(SlowSlurm, ReadingsKeepToTheirShareOfSlurmctldsTime) {
  line.configure(std::make_shared<const Config>());
  cost = 100ms;
  run_for(100s, {}, true);
  EXPECT_EQ(std::exchange(performed, {}).size(), 50U);
  run_for(100s, {}, false);
  EXPECT_EQ(performed.size(), 10U);
}

}  // namespace
}  // namespace capacity::model
