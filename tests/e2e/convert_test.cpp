#include "slurm/convert.h"

#include <gtest/gtest.h>

// States that real daemons reach only by a race.
namespace capacity::e2e {
namespace {

Node::Drain drain_with(std::string reason) {
  node_info_t info{};
  info.node_state = NODE_STATE_IDLE | NODE_STATE_CLOUD | NODE_STATE_DRAIN;
  info.reason = reason.data();
  return convert_node(info).drain;
}

TEST(Convert, OurOwnReasonOnANodeThatCameBackIsNoAdminsDrain) {
  EXPECT_EQ(drain_with(kMachineGone), Node::Drain::kAsap);
  EXPECT_EQ(drain_with(kSeenIdle), Node::Drain::kIdle);
  EXPECT_EQ(drain_with("bad cable"), Node::Drain::kAdmin);
}

}  // namespace
}  // namespace capacity::e2e
