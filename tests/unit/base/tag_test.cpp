#include "capacity/tag.h"

#include <gtest/gtest.h>

namespace capacity {
namespace {

const Tag kFullTag{"a100", Mode::kSemiStatic, {"flex", "spot"}, 2h, Money{500'250'000}, 15min};

TEST(Tag, SurvivesBesideOtherToolsText) {
  const auto comment = with_tag("JS1:abc", kFullTag) + " pool=theirs";
  EXPECT_EQ(comment,
            "JS1:abc capacity:v1 pool=a100 mode=semi-static sources=flex,spot max_wait=2h "
            "max_cost=500.25 keep=15m pool=theirs");
  EXPECT_EQ(find_tag(comment), kFullTag);
  EXPECT_EQ(with_tag(comment, {"l4", Mode::kExclusive, {"x"}}),
            "JS1:abc capacity:v1 pool=l4 mode=exclusive sources=x pool=theirs");
  EXPECT_FALSE(find_tag("JS1:abc"));
}

TEST(Tag, ALaterReleasesKeyHidesNoneOfOurs) {
  const std::string comment =
      "capacity:v1 pool=l4 slices=3 sources=x max_cost=5 their=1 word keep=1h";
  EXPECT_EQ(find_tag(comment), (Tag{"l4", Mode::kExclusive, {"x"}, {}, Money{5'000'000}}));
  EXPECT_EQ(with_tag(comment, {"l4", Mode::kExclusive, {"y"}}),
            "capacity:v1 pool=l4 mode=exclusive sources=y their=1 word keep=1h");
}

TEST(Tag, ANoteIsReplacedAndRemovedWithoutATrace) {
  const auto tagged = format_tag(kFullTag);
  const auto noted = with_note(with_note(tagged, "out [of] stock"), "booting");
  EXPECT_EQ(noted, "[capacity: booting] " + tagged);
  EXPECT_EQ(with_note(noted, ""), tagged);
}

TEST(Tag, ACloudsWordsInANoteAreNeverATag) {
  EXPECT_FALSE(find_tag(with_note("", "no: capacity:v1 pool=a100 sources=dear")));
}

}  // namespace
}  // namespace capacity
