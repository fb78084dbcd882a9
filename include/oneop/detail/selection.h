// The loops of a Team that find which steps have the largest or the smallest terms.
#pragma once

#include <oneop/detail/buffer.h>
#include <oneop/detail/keys.h>
#include <oneop/detail/neighbours.h>
#include <oneop/detail/team_loop.h>

namespace oneop::detail {

// fn(j) with no derivatives, and with a number for each lane.
template <class Lane, class Fn>
ONEOP_FN auto plain_term([[maybe_unused]] const TeamLoop<Lane>& loop, const Fn& fn, const Lane& j) {
  using Terms = Pack<NumberOf<ValueOf<std::decay_t<decltype(fn(j))>>>, typename Lane::Target>;
  if constexpr (TeamLoop<Lane>::kMayBeReversed) {
    return value_of_term<Terms>(*loop.frame(), fn, j);
  } else {
    return Terms(value_of(fn(j)));
  }
}

template <class Lane, class Fn>
using PlainTerms =
    decltype(plain_term(std::declval<TeamLoop<Lane>>(), std::declval<Fn>(), std::declval<Lane>()));

// Each lane keeps its best term, and the round of steps in which it met that.
template <class Combine, class Lane, class Fn>
ONEOP_FN int64_t search_steps(const TeamLoop<Lane>& loop, const Fn& fn) {
  using Terms = PlainTerms<Lane, Fn>;
  using N = typename Terms::Number;
  using Rounds = Pack<BitsOf<N>, typename Lane::Target>;
  constexpr N kIdentity = Combine::template kIdentity<N>;
  if (loop.count() <= 0) return -1;
  loop.caller().require(loop.count() / loop.width() < kLargest<BitsOf<N>>,
                        "argmax() and argmin() take fewer than 2^31 steps for each lane");
  Terms best(kIdentity);
  Rounds met(0);
  BitsOf<N> round = 0;
  loop.each([&](const Lane& j) {
    const Terms terms = padded<Combine>(plain_term(loop, fn, j), j.live);
    const auto wins = Combine::beats(terms, best);
    best = where(wins, terms, best);
    met = where(wins, round++, met);
  });

  N top = fold(best.lanes().at, Combine{});
  if constexpr (Lane::Target::kOnGpu) top = loop.crew().reduce(top, Combine{});
  const auto is_top = !Combine::beats(Terms(top), best);
  const auto rounds = met.lanes();
  const int member = Lane::Target::kOnGpu ? loop.crew().member() : 0;
  int64_t first = kLargest<int64_t>;
  for_lanes(is_top.bits(), [&](int lane) {
    first = min(first, int64_t{rounds[lane]} * loop.width() + member + lane);
  });
  if constexpr (Lane::Target::kOnGpu) first = loop.crew().reduce(first, Smallest::IgnoringNan{});
  return first;
}

// The first step whose term no other beats. A backward kernel searches once, in its first run.
template <class Combine, class Lane, class Fn>
ONEOP_FN int64_t best_step(const TeamLoop<Lane>& loop, const Fn& fn) {
  if constexpr (TeamLoop<Lane>::kMayBeReversed) {
    Frame& frame = *loop.frame();
    const int slot = frame.take<float>(0);
    if (frame.first_run()) {
      int64_t found = -1;
      agreed_level(frame, loop.crew(), [&] { found = search_steps<Combine>(loop, fn); });
      frame.slot(slot).keep(found);
    }
    return frame.slot(slot).kept<int64_t>();
  } else {
    return search_steps<Combine>(loop, fn);
  }
}

// Calls visit(j, terms) for each step. A backward kernel selects again in each of its runs, so that
// take() finds its variables as they were. What a step adds to an output counts only the first
// time.
template <class Lane, class Fn, class Visit>
ONEOP_FN void visit_terms(const TeamLoop<Lane>& loop, bool again, const Fn& fn,
                          const Visit& visit) {
  if constexpr (TeamLoop<Lane>::kMayBeReversed) again = again || !loop.frame()->first_run();
  const bool muted = loop.caller().muted;
  loop.caller().muted = muted || again;
  loop.each([&](const Lane& j) { visit(j, plain_term(loop, fn, j)); });
  loop.caller().muted = muted;
}

// selection.cc: gives `order` the positions of the first `wanted` keys in a stable sort. There are
// that many at least, and room for kMostLanes more.
void select_keys(uint32_t* keys, int64_t count, int64_t wanted, int64_t* order);
void select_keys(uint64_t* keys, int64_t count, int64_t wanted, int64_t* order);

template <class Lane, class Fn, class Take>
ONEOP_INLINE void select_on_cpu(const TeamLoop<Lane>& loop, int64_t wanted, bool descending,
                                const Fn& fn, const Take& take) {
  using N = typename PlainTerms<Lane, Fn>::Number;
  using Key = KeyOf<N>;
  loop.caller().require(loop.count() < int64_t{1} << 56, "a team cannot select among 2^56 steps");
  const Buffer memory((wanted + loop.count() + kMostLanes) * int64_t{sizeof(int64_t)});
  auto* const order = memory.data<int64_t>();
  auto* const keys = reinterpret_cast<Key*>(order + wanted);
  visit_terms(loop, false, fn, [&](const Lane& j, const auto& terms) {
    const auto key = [&](N term) { return sorting_key(term, descending); };
    in_each_lane<Key, typename Lane::Target>(j.live, key, terms.lanes()).copy_to(keys + j.first);
  });
  select_keys(keys, loop.count(), wanted, order);
  for (int64_t rank = 0; rank < wanted; ++rank) take(rank, order[rank]);
}

// Each thread holds its few best steps in registers, and the crew takes the best of their heads.
// Once a thread has given all that it held, they all look through their steps again.
template <class Lane, class Fn, class Take>
ONEOP_FN void select_on_gpu(const TeamLoop<Lane>& loop, int64_t wanted, bool descending,
                            const Fn& fn, const Take& take) {
  using Key = KeyOf<typename PlainTerms<Lane, Fn>::Number>;
  constexpr int kHeld = 4;
  constexpr int64_t kNoStep = kLargest<int64_t> / 2;
  const Smallest::IgnoringNan least;
  Candidate<Key> last{0, -1};
  for (int64_t rank = 0; rank < wanted;) {
    Candidate<Key> held[kHeld];
    unrolled<kHeld>([&](int k) { held[k] = {~Key{0}, kNoStep}; });
    visit_terms(loop, rank > 0, fn, [&](const Lane& j, const auto& terms) {
      Candidate<Key> own{sorting_key(terms.parts[0], descending), j.first};
      if (j.live == 0 || !(last < own)) return;
      unrolled<kHeld>([&](int k) {
        const Candidate<Key> other = held[k];
        if (own < other) {
          held[k] = own;
          own = other;
        }
      });
    });
    int left = kHeld;
    for (bool exhausted = false; rank < wanted && !exhausted; ++rank) {
      last.key = loop.crew().reduce(held[0].key, least);
      const int64_t step = held[0].key == last.key ? held[0].step : kNoStep;
      const int64_t chosen = loop.crew().reduce(2 * step + (left == 1 ? 1 : 0), least);
      last.step = chosen / 2;
      exhausted = chosen % 2 != 0;
      if (step == last.step) {
        unrolled<kHeld - 1>([&](int k) { held[k] = held[k + 1]; });
        --left;
      }
      take(rank, last.step);
    }
  }
}

// Calls take(rank, step), in every thread, for the first `wanted` steps in a stable sort by term.
template <class Lane, class Fn, class Take>
ONEOP_FN void select_steps(const TeamLoop<Lane>& loop, int64_t wanted, bool descending,
                           const Fn& fn, const Take& take) {
  wanted = min(wanted, loop.count());
  if (wanted <= 0) return;
  if constexpr (Lane::Target::kOnGpu) {
    select_on_gpu(loop, wanted, descending, fn, take);
  } else {
#ifndef __CUDA_ARCH__
    select_on_cpu(loop, wanted, descending, fn, take);
#endif
  }
}

}  // namespace oneop::detail
