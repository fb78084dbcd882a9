// The state of one call of a derived backward kernel, which is the forward kernel run a few times.
//
// A traced value knows the reads that it came from, so the first run sends each output's gradient
// straight to them. A sum cannot know its terms. It gets a slot, in which the gradient that reaches
// it gathers, and a later run hands that to each term as the term is computed again. A sum's level
// is one above that of the sums in its terms, and there is a run for each level, from the top.
//
// The step of a team's loop or of a scan is a scope: it has runs of its own, after which its slots
// are free again. Every run of a scope takes the same slots in the same order.
#pragma once

#include <oneop/atomic.h>
#include <oneop/detail/crew.h>

namespace oneop::detail {

// The target of a Team in a backward kernel, whose Caller is a Frame.
template <class Target>
struct Reversed : Target {};
template <class Target>
constexpr bool is_reversed = false;
template <class Target>
inline constexpr bool is_reversed<Reversed<Target>> = true;

struct Slot {
#ifdef __CUDA_ARCH__
  static constexpr int kWidth = 1;
#else
  static constexpr int kWidth = kMostLanes;
#endif

  // The gradient, by lane. That of one number may be spread over them.
  union {
    float floats[kWidth];
    double doubles[kWidth];
  };
  uint64_t result;  // of a team's loop, so that later runs need not work it out, or a scan's digest
  int level;        // or 0 if it has no gradient
  unsigned run;     // that took it last

  template <class N>
  ONEOP_FN void keep(N value) {
    memcpy(&result, &value, sizeof value);
  }
  template <class N>
  ONEOP_FN N kept() const {
    N value;
    memcpy(&value, &result, sizeof value);
    return value;
  }

  template <class N>
  ONEOP_FN N* gradient() {
    if constexpr (std::is_same_v<N, float>) {
      return floats;
    } else {
      return doubles;
    }
  }
};

// The memory of one thread's slots. A GPU has no more than it starts with.
class Slots {
 public:
  static constexpr int kOnGpu = 32;

  ONEOP_FN Slots() {}  // NOLINT(*-member-init, *-use-equals-default): nothing is to be cleared
  Slots(const Slots&) = delete;
  Slots& operator=(const Slots&) = delete;

#ifdef __CUDA_ARCH__
  ONEOP_FN Slot& operator[](int n) { return first_[n]; }
  ONEOP_FN void provide(int /*n*/) {}
#else
  ONEOP_FN Slot& operator[](int n) { return all_[n]; }
  ONEOP_FN void provide(int n) {
    if (ONEOP_UNLIKELY(n >= count_)) grow();
  }
  ONEOP_FN ~Slots() {
    if (all_ != first_) delete[] all_;
  }
#endif

 private:
  Slot first_[kOnGpu];
#ifndef __CUDA_ARCH__
  __attribute__((cold)) void grow();

  Slot* all_ = first_;
  int count_ = kOnGpu;
#endif
};

class Frame : public Caller {
 public:
  // On the CPU, the loops of a Row spread the gradient of one number over so many lanes.
  int spread = 1;
  int lane = 0;
  // A GPU's threads each hold a share of such a gradient. One of them gets a shared output's.
  bool leads = true;
  // Whether a warp's threads are to add to a tensor in a fixed order.
  bool ordered = false;
  // How many elements of the outputs have been assigned to.
  int64_t assigned = 0;

  ONEOP_FN Frame(const Caller& caller, Slots& slots) : Caller(caller), slots_(&slots) {}

  // A digest of where step t of a scan writes. `outer` is that of any step around it.
  ONEOP_FN uint64_t start_digest() {
    const uint64_t outer = written_;
    written_ = 0;
    return outer;
  }
  ONEOP_FN void wrote_at(int64_t offset) { written_ = 31 * written_ + offset + 1; }
  ONEOP_FN uint64_t end_digest(uint64_t outer, int64_t t) {
    const uint64_t own = written_;
    written_ = outer;
    return (2 * t + 1) * own;
  }

  // Whether this is the first run of its scope, and whether an output gives its gradient in it.
  ONEOP_FN bool first_run() const { return scope_.first; }
  ONEOP_FN bool seeding() const { return first_run() && has_outputs(); }
  ONEOP_FN bool has_outputs() const { return scope_.has_outputs && !muted; }
  // Tells this run from every other.
  ONEOP_FN unsigned run_number() const { return scope_.run; }

  // The next slot, for a gradient of `width` lanes of N.
  template <class N>
  ONEOP_FN int take(int width) {
    const int n = taken_++;
    require(!on_gpu || n < Slots::kOnGpu,
            "a GPU has room for 32 sums and variables in one call or step. Turn the loop around "
            "them into a team's loop or a oneop::scan, or keep them in an auto");
    slots_->provide(n);
    slot(n).run = scope_.run;
    if (first_run()) {
      slot(n).level = 0;
      for (int k = 0; k < width; ++k) slot(n).gradient<N>()[k] = 0;
    }
    return n;
  }
  ONEOP_FN Slot& slot(int n) const { return (*slots_)[n]; }
  // Whether the slot is still that which the run took.
  ONEOP_FN bool holds(int n, unsigned run) const { return n < taken_ && slot(n).run == run; }
  // Whether this is the run that hands on the slot's gradient.
  ONEOP_FN bool spends(int n) const { return !first_run() && slot(n).level == scope_.level; }

  // Runs a scope. fn(first) is told if it is the first run, in which it gives its results their
  // gradients. If kTwice, that run is compiled apart from the others, and each keeps only the work
  // that it needs.
  template <bool kTwice = true, class Fn>
  ONEOP_FN void differentiate(bool with_outputs, const Fn& fn) {
    const Scope outer = scope_;
    const int resumed = taken_, begin = first_free();
    taken_ = begin;
    // Gives the level of the next run, or 0 if there is none.
    const auto run = [&](bool first, int level) {
      scope_ = {first, level, ++runs_, with_outputs, taken_};
      taken_ = begin;
      fn(first);
      return level_below(first ? kLargest<int> : level, begin);
    };
    int level = 0;
    if constexpr (kTwice) {
      level = run(true, 0);
      while (level > 0) level = run(false, level);
    } else {
      do {
        level = run(level == 0, level);
      } while (level > 0);
    }
    taken_ = resumed;
    scope_ = outer;
  }

  // Runs a scope for its values alone.
  template <class Fn>
  ONEOP_FN void evaluate(const Fn& fn) {
    const Scope outer = scope_;
    const int resumed = taken_;
    taken_ = first_free();
    scope_ = {true, 0, ++runs_, false, taken_};
    fn();
    taken_ = resumed;
    scope_ = outer;
  }

  // A loop's level is above that of every value that its steps give or write.
  ONEOP_FN void note(int level) { highest_ = max(highest_, level); }
  template <class Fn>
  ONEOP_FN int level_of_loop(const Fn& fn) {
    const int outer = highest_;
    highest_ = 0;
    fn();
    const int level = highest_ + 1;
    note(outer);
    return level;
  }

  // `lanes` counts a whole warp's. These are the calling thread's.
  template <class Target>
  ONEOP_FN int own_lanes() const {
    return Target::kOnGpu ? int{cuda::lane_index() < lanes} : lanes;
  }

  // Adds to an element of a gradient.
  template <class Element, class N>
  ONEOP_FN void add(Element* element, N value, bool active) const {
#if defined(__CUDA_ARCH__) || defined(ONEOP_EMULATE_CUDA)
    if (on_gpu) return active ? atomic_add(const_cast<N*>(element), value) : void();
#endif
    *element = *element + (active ? value : -N(0));
  }

 private:
  struct Scope {
    bool first;
    int level;  // that this run spends, or 0
    unsigned run;
    bool has_outputs;
    int end;  // of the slots that its earlier runs took
  };

  // A later run has slots in use that it has not come to yet.
  ONEOP_FN int first_free() const { return max(taken_, scope_.end); }

#if defined(__GNUC__) && !defined(__clang__)
#pragma GCC diagnostic push
#pragma GCC diagnostic ignored "-Wmaybe-uninitialized"  // in a kernel that takes no slot
#endif
  // The highest that the slots from `begin` on have, or 0.
  ONEOP_FN int level_below(int bound, int begin) const {
    int level = 0;
    for (int n = begin; n < taken_; ++n)
      level = max(level, slot(n).level < bound ? slot(n).level : 0);
    return level;
  }
#if defined(__GNUC__) && !defined(__clang__)
#pragma GCC diagnostic pop
#endif

  Slots* slots_;
  Scope scope_{true, 0, 0, false, 0};
  unsigned runs_ = 0;
  int taken_ = 0;
  int highest_ = 0;
  uint64_t written_ = 0;
};

}  // namespace oneop::detail
