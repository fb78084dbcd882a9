// Visits a recurrence's steps from last to first, with room for only a few of its states.
#pragma once

#include <oneop/math.h>

namespace oneop::detail {

// With room for this many, any number of steps can be visited.
constexpr int kFewestCheckpoints = 64;

// The states that are kept lie at the round numbers on the way to the last step, in this base. Each
// further digit costs one more pass over the steps, so it has as few as the room allows.
ONEOP_FN int64_t checkpoint_base(int64_t count, int64_t room) {
  for (int digits = 1;; ++digits) {
    const int64_t base = (room - 1) / digits + 1;
    int64_t rest = count - 1;
    for (int k = 0; k < digits; ++k) rest /= base;
    if (rest <= 0) return base;
  }
}

// Place 0 holds the state before the first step. advance(place, begin, end) takes the state at
// `place` through those steps, to place + 1. back(place, t) is given the state before step t.
template <class Advance, class Back>
ONEOP_FN void visit_backwards(int64_t count, int64_t room, const Advance& advance,
                              const Back& back) {
  const int64_t base = checkpoint_base(count, room);
  int64_t place = 0, reached = 0, digit = 0;  // the last digit of `reached`
  for (int64_t t = count - 1; t >= 0; --t) {
    while (reached < t) {
      int64_t stride = 1;
      if (ONEOP_UNLIKELY(t - reached >= base)) {
        while (stride <= (t - reached) / base) stride *= base;
      }
      advance(place++, reached, reached + stride);
      reached += stride;
      digit = stride == 1 ? digit + 1 : 0;
    }
    back(place--, t);
    int64_t stride = 1;
    if (ONEOP_UNLIKELY(digit == 0 && t > 0)) {
      while (t / stride % base == 0) stride *= base;
    }
    reached -= stride;
    digit = max<int64_t>(digit - 1, 0);
  }
}

}  // namespace oneop::detail
