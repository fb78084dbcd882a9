// Loops inside a kernel whose steps are lanes: vectors on the CPU, and a warp or a block on the
// GPU.
#pragma once

#include <oneop/detail/crew.h>

namespace oneop {

// Each loop calls fn(Lane j) for j from 0 to below `count`, in any order. Later loops see what it
// wrote to tensors. Many steps run at once, so a step must leave the variables outside it alone. On
// the GPU every thread runs the code between the loops, so write there only in once().
template <class Lane>
class Team {
  using Target = typename Lane::Target;

 public:
  ONEOP_FN Team(const detail::Crew& crew, detail::Caller& caller) : crew_(crew), caller_(&caller) {
    caller.lanes = lanes_between_loops();
    caller.between_loops = true;
  }

  template <class Fn>
  ONEOP_FN void each(int64_t count, const Fn& fn) const {
    meet();
    loop(0, count, fn);
    meet();
  }

  // The sum of fn(j), in an order that is the same on every run and at any number of CPU threads.
  template <class Fn>
  ONEOP_FN auto sum(int64_t count, const Fn& fn) const {
    return reduce(count, fn, detail::Sum{});
  }

  // The largest and the smallest fn(j), or NaN if any is. With no steps they give -infinity and
  // +infinity, or an integer type's limits.
  template <class Fn>
  ONEOP_FN auto max(int64_t count, const Fn& fn) const {
    return reduce(count, fn, detail::Largest{});
  }
  template <class Fn>
  ONEOP_FN auto min(int64_t count, const Fn& fn) const {
    return reduce(count, fn, detail::Smallest{});
  }

  // Calls fn() in one thread. Later code sees what it wrote.
  template <class Fn>
  ONEOP_FN void once(const Fn& fn) const {
    expect_no_loop();
    meet();
    if (lanes_between_loops() == 1) fn();
    meet();
  }

 private:
  ONEOP_FN int lanes_between_loops() const { return Target::kOnGpu && crew_.member() != 0 ? 0 : 1; }

  // Orders a GPU's accesses before it and after it.
  ONEOP_FN void meet() const {
    if constexpr (Target::kOnGpu) crew_.sync();
  }

  ONEOP_FN void expect_no_loop() const {
    caller_->expect(caller_->between_loops,
                    "a team's calls cannot nest. Inside one, use oneop::sum or a plain for");
  }

  template <class Fn>
  ONEOP_FN void loop(int64_t begin, int64_t end, const Fn& fn) const {
    expect_no_loop();
    caller_->between_loops = false;
    const int step = Target::kOnGpu ? crew_.size() : Target::kLanes;
    for (int64_t first = begin + (Target::kOnGpu ? crew_.member() : 0); first < end;
         first += step) {
      caller_->lanes = static_cast<int>(oneop::min<int64_t>(end - first, Target::kLanes));
      fn(Lane(first, 1, caller_->lanes));
    }
    caller_->lanes = lanes_between_loops();
    caller_->between_loops = true;
  }

  template <class Fn, class Combine>
  ONEOP_FN auto reduce(int64_t count, const Fn& fn, [[maybe_unused]] const Combine& combine) const {
    using N = detail::NumberOf<std::decay_t<decltype(fn(std::declval<Lane>()))>>;
    using Terms = detail::Pack<N, Target>;
    constexpr N kIdentity = Combine::template kIdentity<N>;
    const int64_t span = detail::kTermsInSpan * (Target::kOnGpu ? crew_.size() : Target::kLanes);
    // A short row waits for each step of this, so any NaN is noted on the side.
    const typename Combine::IgnoringNan quickly;
    detail::Mask<detail::BitsOf<N>, Target> nans;
    Terms total(kIdentity);
    meet();
    for (int64_t begin = 0; begin < count; begin += span) {
      Terms part(kIdentity);
      loop(begin, oneop::min(begin + span, count), [&](Lane j) {
        const Terms terms = detail::padded<Combine>(Terms(fn(j)), j.live);
        part = quickly(part, terms);
        if constexpr (!std::is_same_v<Combine, detail::Sum>) nans |= is_nan(terms);
      });
      total = begin == 0 ? part : quickly(total, part);
    }
    meet();
    N own = detail::fold(total.lanes().at, quickly);
    if (ONEOP_UNLIKELY(nans.bits() != 0)) own = std::numeric_limits<N>::quiet_NaN();
    if constexpr (Target::kOnGpu) {
      return crew_.reduce(own, combine);
    } else {
      return own;
    }
  }

  detail::Crew crew_;
  detail::Caller* caller_;
};

}  // namespace oneop
