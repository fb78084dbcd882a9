// A recurrence's steps are visited from last to first, each with its own state, in the room given.
#include <gtest/gtest.h>
#include <oneop/detail/reverse/checkpoints.h>

#include <vector>

namespace oneop::detail {
namespace {

// The state before step t is t. Returns how many steps were taken forwards.
int64_t steps_to_visit(int64_t count, int64_t room) {
  std::vector<int64_t> states(room, 0);
  int64_t taken = 0, next = count - 1;
  const auto advance = [&](int64_t place, int64_t begin, int64_t end) {
    EXPECT_EQ(states.at(place), begin);
    states.at(place + 1) = end;
    taken += end - begin;
  };
  const auto back = [&](int64_t place, int64_t t) {
    EXPECT_EQ(t, next--);
    EXPECT_EQ(states.at(place), t);
  };
  visit_backwards(count, room, advance, back);
  EXPECT_EQ(next, -1);
  return taken;
}

TEST(Checkpoints, EachFurtherPassServesManyTimesTheSteps) {
  constexpr int64_t kRoom = kFewestCheckpoints;
  for (int64_t count = 0; count <= kRoom; ++count) EXPECT_LE(steps_to_visit(count, kRoom), count);
  for (const int64_t count : {65, 100, 1023, 1024}) {
    EXPECT_LE(steps_to_visit(count, kRoom), 2 * count);
  }
  for (const int64_t count : {1025, 10648}) EXPECT_LE(steps_to_visit(count, kRoom), 3 * count);
  EXPECT_LE(steps_to_visit(60000, kRoom), 4 * 60000);
}

}  // namespace
}  // namespace oneop::detail
