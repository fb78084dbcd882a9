// Team::scan: a vector of linear recurrences, whose steps are the team's lanes, and its gradient.
#pragma once

#include <oneop/detail/prefix.h>
#include <oneop/detail/reverse/checkpoints.h>
#include <oneop/detail/steps.h>

#include <vector>

namespace oneop::detail {

// The most numbers that such a state has on a GPU.
constexpr int kMostInState = 256;

// Up to kMostCopies copies of a state. On a GPU, each warp spreads them over its lanes.
template <class N, bool kOnGpu, int kMostCopies>
class StateCopies;

template <class N, int kMostCopies>
class StateCopies<N, true, kMostCopies> {
 public:
  static ONEOP_FN int64_t room(int64_t /*size*/) { return kMostCopies; }
  ONEOP_FN StateCopies(int64_t /*copies*/, int64_t size) : size_(size) {}  // NOLINT(*-member-init)

  ONEOP_FN N get(int64_t copy, int64_t n) const {
    const bool own = n % cuda::kLanes == cuda::lane_index();
    return from_lane(own ? own_[copy][n / cuda::kLanes] : N(0), static_cast<int>(n));
  }
  ONEOP_FN void set(int64_t copy, int64_t n, N value) {
    if (n % cuda::kLanes == cuda::lane_index()) own_[copy][n / cuda::kLanes] = value;
  }
  ONEOP_FN void assign(int64_t to, int64_t from) {
    for (int k = 0; k * cuda::kLanes + cuda::lane_index() < size_; ++k) own_[to][k] = own_[from][k];
  }

 private:
  N own_[kMostCopies][kMostInState / cuda::kLanes];
  int64_t size_;
};

#ifdef __CUDA_ARCH__
template <class N, int kMostCopies>
class StateCopies<N, false, kMostCopies> : public StateCopies<N, true, kMostCopies> {
  using StateCopies<N, true, kMostCopies>::StateCopies;  // only the host runs it
};
#else
template <class N, int kMostCopies>
class StateCopies<N, false, kMostCopies> {
 public:
  static int64_t room(int64_t size) {
    return max<int64_t>(kMostCopies, 65536 / max<int64_t>(size, 1));
  }
  StateCopies(int64_t copies, int64_t size)
      : all_(static_cast<size_t>(copies * size)), size_(size) {}

  ONEOP_FN N get(int64_t copy, int64_t n) const { return all_[copy * size_ + n]; }
  ONEOP_FN void set(int64_t copy, int64_t n, N value) { all_[copy * size_ + n] = value; }
  ONEOP_FN void assign(int64_t to, int64_t from) {
    for (int64_t n = 0; n < size_; ++n) set(to, n, get(from, n));
  }

 private:
  std::vector<N> all_;
  int64_t size_;
};
#endif

// The steps of the live lanes. The others leave the state as it is.
template <class V, class Decay, class Input>
ONEOP_FN Advanced<V> advance_live(const Crew& crew, int live, const Decay& decay,
                                  const Input& input, NumberOf<V>& state) {
  const V kept = padded<Product>(V(decay), live);
  Advanced<V> states = advance_lanes<1>(crew, kept, padded<Sum>(V(input), live), state);
  states.before.live = states.after.live = live;
  return states;
}

// To read a backward kernel's parameters, GCC 9 compiles it with a forward team. That never runs.
template <class X>
ONEOP_FN const auto& untraced(const X& x) {
  if constexpr (is_traced<X>) {
    return x.value;
  } else {
    return x;  // NOLINT(bugprone-return-const-ref-from-parameter)
  }
}

// What a step of the forward kernel gets.
template <class V, class Copies>
struct LinearState {
  const Crew& crew;
  const Caller& caller;
  Copies& copies;
  int live;
  int64_t size;
  mutable int64_t reached = 0;

  template <class Decay, class Input>
  ONEOP_FN Advanced<V> around(int64_t n, const Decay& decay, const Input& input) const {
    caller.require(n >= reached && n < size,
                   "a step of team.scan() calls next() for rising numbers below the state's size");
    reached = n + 1;
    NumberOf<V> state = copies.get(0, n);
    const Advanced<V> states = advance_live<V>(crew, live, untraced(decay), untraced(input), state);
    copies.set(0, n, state);
    return states;
  }
  template <class Decay, class Input>
  ONEOP_FN V next(int64_t n, const Decay& decay, const Input& input) const {
    return around(n, decay, input).after;
  }
};

// In the backward kernel the first copies are gradients: of the state after the lanes' steps, as
// far as that is still to be handed on, and of the state before them. The checkpoints follow.
constexpr int kOwed = 0, kEarlier = 1, kFirstCheckpoint = 2;

// Number n of the state, before or after each lane's step.
template <class V, class Copies, class Decay, class Input, bool kAfter>
struct FromSteps : CopiedByMember {
  static constexpr int64_t kReads = Decay::kReads + Input::kReads;

  Decay decay_source;
  Input input_source;
  V decay, before;
  Copies* copies;
  int64_t n;
  ONEOP_IN_REGISTERS int live;

  ONEOP_FN bool wanted() const { return true; }

  // The gradient follows the same recurrence, from the last lane to the first.
  ONEOP_FN void back(Frame& frame, const Adjoint<V>& adjoint) const {
    using N = NumberOf<V>;
    const V own = adjoint.or_zero();
    const V later = shifted<-1>(decay, N(1)), reaching = kAfter ? own : shifted<-1>(own, N(0));
    N owed = copies->get(kOwed, n);
    const V after = advance_lanes<-1>(Crew(cuda::kLanes, nullptr), later, reaching, owed).after;
    const N earlier = at_end<false>(kAfter ? decay * after : decay * after + own);
    copies->set(kOwed, n, 0);
    copies->set(kEarlier, n, copies->get(kEarlier, n) + earlier);
    const Adjoint<V> reached = adjoint_of(after, live);
    decay_source.back(frame, times(reached, before));
    input_source.back(frame, reached);
  }
};

template <class V, class X>
ONEOP_FN auto source_as([[maybe_unused]] const X& x) {
  if constexpr (is_traced<X>) {
    return chained(V(x.value), x, One{}).source;
  } else {
    return Constant{};
  }
}

template <class Before, class After>
struct Around {
  Before before;
  After after;
};

// What a step of the backward kernel gets.
template <class V, class Copies>
struct ReversedLinearState {
  const Crew& crew;
  Frame& frame;
  Copies& copies;
  int64_t copy;
  ONEOP_IN_REGISTERS int live;
  bool advancing;  // the copy is to move on
  bool settling;   // the step's values leave some of what is owed unclaimed

  template <class Decay, class Input>
  ONEOP_FN auto around(int64_t n, const Decay& decay, const Input& input) const {
    NumberOf<V> state = copies.get(copy, n);
    const auto states = advance_live<V>(crew, live, value_of(decay), value_of(input), state);
    if (advancing) copies.set(copy, n, state);
    const int level = max(level_of(decay), level_of(input));
    frame.note(level);
    const auto traced = [&](const V& value, auto after) {
      using Source = FromSteps<V, Copies, decltype(source_as<V>(decay)),
                               decltype(source_as<V>(input)), decltype(after)::value>;
      const V kept = padded<Product>(V(value_of(decay)), live);
      const Source source{
          {}, source_as<V>(decay), source_as<V>(input), kept, states.before, &copies, n, live};
      return Traced<V, Source>(value, source, &frame, level);
    };
    const auto before = traced(states.before, std::false_type{});
    const auto after = traced(states.after, std::true_type{});
    if (ONEOP_UNLIKELY(settling)) give(frame, after, adjoint_of(V(0)));
    return Around<decltype(before), decltype(after)>{before, after};
  }
  template <class Decay, class Input>
  ONEOP_FN auto next(int64_t n, const Decay& decay, const Input& input) const {
    return around(n, decay, input).after;
  }
};

template <class N, class Loop, class Start, class Step, class Finish, size_t... kPart>
ONEOP_FN void scan_forwards(const Loop& loop, int64_t size, const Start& start, const Step& step,
                            const Finish& finish, std::index_sequence<kPart...> parts) {
  using Target = typename Loop::Target;
  StateCopies<N, Target::kOnGpu, 1> copies(1, size);
  for (int64_t n = 0; n < size; ++n) copies.set(0, n, untraced(start(n)));
  loop.meet();
  loop.template between<true>(0, loop.count(), [&](const typename Loop::Step& t) {
    const LinearState<Pack<N, Target>, decltype(copies)> state{loop.crew(), loop.caller(), copies,
                                                               t.live, size};
    step(t, state);
  });
  for (int64_t n = 0; n < size; n += parts.size()) {
    const N last[] = {copies.get(0, n + kPart)...};
    if (loop.leads()) finish(n / int64_t{sizeof...(kPart)}, last[kPart]...);
  }
  loop.meet();
}

template <class N, class Loop, class Start, class Step, class Finish, size_t... kPart>
ONEOP_FN void scan_in_reverse(const Loop& loop, int64_t size, const Start& start, const Step& step,
                              const Finish& finish, std::index_sequence<kPart...> parts) {
  using Target = typename Loop::Target;
  using Copies = StateCopies<N, Target::kOnGpu, kFirstCheckpoint + kFewestCheckpoints>;
  using State = ReversedLinearState<Pack<N, Target>, Copies>;
  Frame& frame = *loop.frame();
  const bool outputs = frame.has_outputs();
  const int width = loop.width();
  // finish() is one more step, which needs the state after all the others.
  const int64_t chunks = ceil_div(max<int64_t>(loop.count(), 0), width);
  const int64_t room = Copies::room(size) - kFirstCheckpoint;
  Copies copies(kFirstCheckpoint + min(room, chunks + 1), size);
  for (int64_t n = 0; n < size; ++n) {
    frame.evaluate([&] { copies.set(kFirstCheckpoint, n, value_of(start(n))); });
  }

  const auto steps = [&](int64_t begin, int64_t end, const auto& fn) {
    loop.template between<true>(begin * width, min(end * width, loop.count()), fn);
  };
  const auto advance = [&](int64_t place, int64_t begin, int64_t end) {
    const int64_t copy = kFirstCheckpoint + place + 1;
    copies.assign(copy, copy - 1);
    steps(begin, end, [&](const typename Loop::Step& t) {
      const State state{loop.crew(), frame, copies, copy, t.live, true, false};
      frame.evaluate([&] { step(t, state); });
    });
  };
  const auto back_from_finish = [&](int64_t copy) {
    for (int64_t n = 0; n < size; n += parts.size()) {
      using Last = Traced<N, FromVariable<N>>;
      N gradient[sizeof...(kPart)] = {};
      const Last last[] = {Last(copies.get(copy, n + kPart), {{}, &gradient[kPart]}, &frame)...};
      const auto run = [&](bool /*first*/) {
        finish(n / int64_t{sizeof...(kPart)}, last[kPart]...);
      };
      if (loop.leads()) frame.differentiate<false>(outputs, run);
      (copies.set(kOwed, n + kPart,
                  Target::kOnGpu ? from_lane(gradient[kPart], 0) : gradient[kPart]),
       ...);
    }
  };
  const auto back = [&](int64_t place, int64_t chunk) {
    const int64_t copy = kFirstCheckpoint + place;
    if (chunk == chunks) return back_from_finish(copy);
    for (int64_t n = 0; n < size; ++n) copies.set(kEarlier, n, 0);
    ONEOP_VECTOR
    ONEOP_ROLLED
    for (int round = 0; round < 2; ++round) {
      steps(chunk, chunk + 1, [&](const typename Loop::Step& t) {
        frame.differentiate(outputs && round == 0, [&](bool first) {
          const State state{loop.crew(), frame, copies, copy, t.live, false, first && round == 1};
          step(t, state);
        });
      });
      bool owed = false;
      for (int64_t n = 0; n < size; ++n) owed |= copies.get(kOwed, n) != 0;
      if (!owed) break;
    }
    for (int64_t n = 0; n < size; ++n) {
      copies.set(kOwed, n, copies.get(kOwed, n) + copies.get(kEarlier, n));
    }
  };
  visit_backwards(chunks + 1, room, advance, back);

  for (int64_t n = 0; n < size; ++n) {
    const N gradient = copies.get(kOwed, n);
    frame.differentiate<false>(false, [&](bool first) {
      const auto initial = start(n);
      frame.note(level_of(initial));
      if (first) give(frame, initial, adjoint_of(loop.leads() ? gradient : N(0)));
    });
  }
}

// The state has kParts numbers for each of the `size` that the author knows. finish() takes those
// together.
template <size_t kParts = 1, class Loop, class Start, class Step, class Finish>
ONEOP_FN void scan_linearly(const Loop& loop, int64_t size, const Start& start, const Step& step,
                            const Finish& finish) {
  using First = std::decay_t<decltype(start(int64_t{}))>;
  using N = ValueOf<First>;
  static_assert(std::is_floating_point_v<N>,
                "oneop: a team's scan starts from floating-point numbers, such as "
                "oneop::Compute<T>(0)");
  const int64_t numbers = max<int64_t>(size, 0) * int64_t{kParts};
  loop.expect_no_loop();
  loop.caller().require(!Loop::Target::kOnGpu || numbers <= kMostInState,
                        "on a GPU, the state of a team's scan has at most 256 numbers, and 128 in "
                        "forward mode or second order");
  if constexpr (has_tangent<First>) {
    scan_with_slopes(loop, size, start, step, finish);
  } else if constexpr (Loop::kMayBeReversed) {
    if (!loop.frame()->first_run()) return;
    agreed_level(*loop.frame(), loop.crew(), [&] {
      scan_in_reverse<N>(loop, numbers, start, step, finish, std::make_index_sequence<kParts>{});
    });
  } else {
    scan_forwards<N>(loop, numbers, start, step, finish, std::make_index_sequence<kParts>{});
  }
}

}  // namespace oneop::detail
