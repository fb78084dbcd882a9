// The loops of a Team and of a Row, for steps and terms that may have derivatives.
//
// A Loop has:
//   Step, position(step)            a step's coordinate, and that as an integer
//   ForEachLane<N>                  what a step's term is
//   each(fn), reduce(fn, combine)   for plain steps and terms, and both _in_reverse
//   caller(), crew()
//   frame()                         which is null outside a backward kernel
//   kMayBeForward, kMayBeReversed   what its type alone cannot rule out
#pragma once

#include <oneop/detail/reverse/variable.h>

namespace oneop::detail {

template <class Step>
ONEOP_FN int live_of([[maybe_unused]] const Step& step) {
  if constexpr (varies<Step>) {
    return step.live;
  } else {
    return 1;
  }
}

// Calls fn(), and gives a level above all that it meets in any of the crew's threads.
template <class Fn>
ONEOP_FN int agreed_level(Frame& frame, const Crew& crew, const Fn& fn) {
  int level = frame.level_of_loop(fn);
  if (crew.on_gpu()) level = crew.reduce(level, Largest::IgnoringNan{});
  frame.note(level - 1);
  return level;
}

// The steps change no variable, so the first run has all that they give.
template <class Loop, class Fn>
ONEOP_FN void run_steps(const Loop& loop, const Fn& fn) {
  if constexpr (Loop::kMayBeReversed) {
    if (Frame* const frame = loop.frame()) {
      if (!frame->first_run()) return;
      agreed_level(*frame, loop.crew(), [&] {
        loop.each_in_reverse([&](const auto& j) {
          frame->differentiate(frame->has_outputs(), [&](bool /*first*/) { fn(j); });
        });
      });
      return;
    }
  }
  if constexpr (Loop::kMayBeForward) loop.each(fn);
}

// A term's plain value, in a backward kernel. What the step writes gets its gradient meanwhile.
template <class Lanes, class Fn, class Step>
ONEOP_FN Lanes value_of_term(Frame& frame, const Fn& fn, const Step& j) {
  Lanes own{};
  frame.differentiate(frame.has_outputs(), [&](bool first) {
    const auto term = fn(j);
    frame.note(level_of(term));
    if (first) own = Lanes(value_of(term));
  });
  return own;
}

// The first run works out the result. The run at its level gives each term the sum's gradient.
template <class Loop, class Fn, class Combine>
ONEOP_FN auto reduce_in_reverse(const Loop& loop, const Fn& fn, const Combine& combine) {
  using Term = std::decay_t<decltype(fn(std::declval<typename Loop::Step>()))>;
  using N = NumberOf<ValueOf<Term>>;
  using Lanes = typename Loop::template ForEachLane<N>;
  Frame& frame = *loop.frame();
  const int slot = is_traced<Term> ? take_slot<Real<N>>(frame) : frame.take<float>(0);
  N result{};
  if (frame.first_run()) {
    const int level = agreed_level(frame, loop.crew(), [&] {
      const auto value = [&](const auto& j) { return value_of_term<Lanes>(frame, fn, j); };
      result = loop.reduce_in_reverse(value, combine);
    });
    frame.slot(slot).level = is_traced<Term> ? level : 0;
    frame.slot(slot).keep(result);
  } else {
    result = frame.slot(slot).kept<N>();
  }
  if constexpr (is_traced<Term>) {
    if (frame.spends(slot)) {
      N gradient = gathered_in<N>(frame, slot);
      if (loop.crew().on_gpu()) gradient = loop.crew().reduce(gradient, Sum{});
      loop.each_in_reverse([&](const auto& j) {
        frame.differentiate(false, [&](bool first) {
          const auto term = fn(j);
          if (first) give(frame, term, adjoint_of(Lanes(gradient), live_of(j)));
        });
      });
    }
    return Traced<N, FromSlot>(result, {{}, slot}, &frame, frame.slot(slot).level);
  } else {
    return result;
  }
}

// fn(), with the kernel's writes turned off.
template <class Fn>
ONEOP_FN auto without_writes(Caller& caller, const Fn& fn) {
  const bool muted = caller.muted;
  caller.muted = true;
  const auto result = fn();
  caller.muted = muted;
  return result;
}

template <class Loop, class Fn, class Combine>
ONEOP_FN auto reduce_steps(const Loop& loop, const Fn& fn, const Combine& combine) {
  using Term = std::decay_t<decltype(fn(std::declval<typename Loop::Step>()))>;
  if constexpr (has_derivatives<Term> && !std::is_same_v<Combine, Sum>) {
    // A maximum has the derivatives of the first term that reaches it.
    const auto best = reduce_steps(loop, [&](const auto& j) { return value_of(fn(j)); }, combine);
    return without_writes(loop.caller(), [&] {
      const auto place = [&](const auto& j) {
        const auto term = value_of(fn(j));
        return where(term == best || is_nan(term), Loop::position(j), kLargest<int64_t>);
      };
      const int64_t winner = reduce_steps(loop, place, Smallest{});
      const auto own = [&](const auto& j) { return where(Loop::position(j) == winner, fn(j), 0); };
      return where(winner == kLargest<int64_t>, best, reduce_steps(loop, own, Sum{}));
    });
  } else if constexpr (has_tangent<Term>) {
    return sum_with_slope(loop, fn);
  } else if constexpr (is_traced<Term> || !Loop::kMayBeForward) {
    return reduce_in_reverse(loop, fn, combine);
  } else if constexpr (Loop::kMayBeReversed) {
    return loop.frame() != nullptr ? reduce_in_reverse(loop, fn, combine)
                                   : loop.reduce(fn, combine);
  } else {
    return loop.reduce(fn, combine);
  }
}

}  // namespace oneop::detail
