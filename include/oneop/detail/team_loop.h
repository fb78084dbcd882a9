// One loop of a Team, as steps.h takes it.
#pragma once

#include <oneop/detail/steps.h>

namespace oneop::detail {

template <class Lane>
class TeamLoop {
 public:
  using Target = typename Lane::Target;
  using Step = Lane;
  template <class N>
  using ForEachLane = Pack<N, Target>;
  static constexpr bool kMayBeReversed = is_reversed<Target>, kMayBeForward = !kMayBeReversed;

  ONEOP_FN TeamLoop(const Crew& crew, Caller& caller, int64_t count)
      : crew_(crew), caller_(&caller), count_(count) {}

  static ONEOP_FN Lane position(const Lane& j) { return j; }
  ONEOP_FN const Crew& crew() const { return crew_; }
  ONEOP_FN Caller& caller() const { return *caller_; }
  ONEOP_FN Frame* frame() const { return static_cast<Frame*>(caller_); }
  ONEOP_FN int64_t count() const { return count_; }
  // The steps that run at once.
  ONEOP_FN int width() const { return Target::kOnGpu ? crew_.size() : Target::kLanes; }
  ONEOP_FN bool leads() const { return !Target::kOnGpu || crew_.member() == 0; }

  ONEOP_FN void start_between_loops() const {
    caller_->lanes = kMayBeReversed || leads() ? 1 : 0;
    caller_->between_loops = true;
  }
  ONEOP_FN void expect_no_loop() const {
    caller_->expect(caller_->between_loops,
                    "a team's calls cannot nest. Inside one, use oneop::sum or a plain for");
  }
  // Orders a GPU's accesses before it and after it.
  ONEOP_FN void meet() const {
    if constexpr (Target::kOnGpu) crew_.sync();
  }

  template <class Fn>
  ONEOP_FN void each(const Fn& fn) const {
    meet();
    between<kMayBeReversed>(0, count_, fn);
    meet();
  }

  template <class Fn, class Combine>
  ONEOP_FN auto reduce(const Fn& fn, [[maybe_unused]] const Combine& combine) const {
    using N = NumberOf<std::decay_t<decltype(fn(std::declval<Lane>()))>>;
    using Terms = Pack<N, Target>;
    constexpr N kIdentity = Combine::template kIdentity<N>;
    const int64_t span = kTermsInSpan * width();
    // A short row waits for each step of this, so any NaN is noted on the side.
    const typename Combine::IgnoringNan quickly;
    Mask<BitsOf<N>, Target> nans;
    Terms total(kIdentity);
    meet();
    for (int64_t begin = 0; begin < count_; begin += span) {
      Terms part(kIdentity);
      between<kMayBeReversed>(begin, min(begin + span, count_), [&](Lane j) {
        const Terms terms = padded<Combine>(Terms(fn(j)), j.live);
        part = quickly(part, terms);
        if constexpr (!std::is_same_v<Combine, Sum>) nans |= is_nan(terms);
      });
      total = begin == 0 ? part : quickly(total, part);
    }
    meet();
    N own = fold(total.lanes().at, quickly);
    if (ONEOP_UNLIKELY(nans.bits() != 0)) own = std::numeric_limits<N>::quiet_NaN();
    if constexpr (Target::kOnGpu) {
      return crew_.reduce(own, combine);
    } else {
      return own;
    }
  }

  template <class Fn>
  ONEOP_FN void each_in_reverse(const Fn& fn) const {
    each(fn);
  }
  template <class Fn, class Combine>
  ONEOP_FN auto reduce_in_reverse(const Fn& fn, const Combine& combine) const {
    return reduce(fn, combine);
  }

  // The steps from `begin` to below `end`. If kTogether, a GPU's threads that are past the end go
  // along as dead lanes, so that a step may shuffle.
  template <bool kTogether, class Fn>
  ONEOP_FN void between(int64_t begin, int64_t end, const Fn& fn) const {
    expect_no_loop();
    caller_->between_loops = false;
    const int member = Target::kOnGpu ? crew_.member() : 0;
    for (int64_t first = begin; first + (kTogether ? 0 : member) < end; first += width()) {
      int live = static_cast<int>(min<int64_t>(end - first, width()));
      if constexpr (kMayBeReversed) caller_->lanes = live;
      if constexpr (Target::kOnGpu) live = !kTogether || member < live ? 1 : 0;
      if constexpr (kMayBeForward) caller_->lanes = live;
      fn(Lane(first + member, 1, live));
    }
    start_between_loops();
  }

 private:
  Crew crew_;
  Caller* caller_;
  int64_t count_;
};

}  // namespace oneop::detail
