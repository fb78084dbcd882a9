// Loops inside a kernel whose steps are lanes: vectors on the CPU, and a warp or a block on the
// GPU.
#pragma once

#include <oneop/detail/linear_scan.h>
#include <oneop/detail/selection.h>
#include <oneop/detail/team_loop.h>

namespace oneop {

// Each loop calls fn(Lane j) for j from 0 to below `count`, in any order. Later loops see what it
// wrote to tensors. Many steps run at once, so a step must leave the variables outside it alone. On
// the GPU every thread runs the code between the loops, so write there only in once().
template <class Lane>
class Team {
  using Loop = detail::TeamLoop<Lane>;

 public:
  ONEOP_FN Team(const detail::Crew& crew, detail::Caller& caller) : crew_(crew), caller_(&caller) {
    loop(0).start_between_loops();
  }

  template <class Fn>
  ONEOP_FN void each(int64_t count, const Fn& fn) const {
    detail::run_steps(loop(count), fn);
  }

  // The sum of fn(j), in an order that is the same on every run and at any number of CPU threads.
  template <class Fn>
  ONEOP_FN auto sum(int64_t count, const Fn& fn) const {
    return detail::reduce_steps(loop(count), fn, detail::Sum{});
  }

  // The largest and the smallest fn(j), or NaN if any is. With no steps they give -infinity and
  // +infinity, or an integer type's limits.
  template <class Fn>
  ONEOP_FN auto max(int64_t count, const Fn& fn) const {
    return detail::reduce_steps(loop(count), fn, detail::Largest{});
  }
  template <class Fn>
  ONEOP_FN auto min(int64_t count, const Fn& fn) const {
    return detail::reduce_steps(loop(count), fn, detail::Smallest{});
  }

  // The j of the largest and of the smallest fn(j). The first of equals wins, and so does the first
  // NaN. With no steps they give -1.
  template <class Fn>
  ONEOP_FN int64_t argmax(int64_t count, const Fn& fn) const {
    return detail::best_step<detail::Largest>(loop(count), fn);
  }
  template <class Fn>
  ONEOP_FN int64_t argmin(int64_t count, const Fn& fn) const {
    return detail::best_step<detail::Smallest>(loop(count), fn);
  }

  // Calls take(rank, j) for the j of the k largest or smallest fn(j), the best first. Equals keep
  // their order, and NaN is above every number. With fewer than k steps, it takes them all. `take`
  // is code between the loops. A term may be computed again, so fn must not read what they write.
  template <class Fn, class Take>
  ONEOP_FN void largest(int64_t k, int64_t count, const Fn& fn, const Take& take) const {
    detail::select_steps(loop(count), k, true, fn, take);
  }
  template <class Fn, class Take>
  ONEOP_FN void smallest(int64_t k, int64_t count, const Fn& fn, const Take& take) const {
    detail::select_steps(loop(count), k, false, fn, take);
  }

  // Takes a state of `size` numbers through `count` steps, where each number follows
  // h = decay * h + input. Since that is linear, many steps run at once.
  //
  // Number n starts as start(n). step(Lane t, auto& state) calls state.next(n, decay, input), for
  // rising n, and gets that number after step t. finish(n, h) is given the last.
  template <class Start, class Step, class Finish>
  ONEOP_FN void scan(int64_t count, int64_t size, const Start& start, const Step& step,
                     const Finish& finish) const {
    detail::scan_linearly(loop(count), size, start, step, finish);
  }

  // Calls fn() in one thread. Later code sees what it wrote to tensors. Like a step, it must leave
  // the variables outside it alone.
  template <class Fn>
  ONEOP_FN void once(const Fn& fn) const {
    const Loop own = loop(1);
    own.expect_no_loop();
    own.meet();
    if constexpr (Loop::kMayBeReversed) {
      detail::Frame& frame = *own.frame();
      if (!frame.first_run()) return;
      detail::agreed_level(frame, crew_, [&] {
        if (own.leads())
          frame.differentiate<false>(frame.has_outputs(), [&](bool /*first*/) { fn(); });
      });
    } else if (own.leads()) {
      fn();
    }
    own.meet();
  }

  ONEOP_FN detail::Caller& caller() const { return *caller_; }

 private:
  ONEOP_FN Loop loop(int64_t count) const { return {crew_, *caller_, count}; }

  detail::Crew crew_;
  detail::Caller* caller_;
};

}  // namespace oneop
