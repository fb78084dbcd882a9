// How offers to a MaxOut or a MinOut are decided.
//
// An offer becomes integers that are higher the better it is, so the order of arrival is no matter.
// Its rank falls as its number rises, and has 31 bits. A value of 32 bits has its key above that,
// in one word that lies where the winner will. A value of 64 bits has its key where it will lie
// itself, and a GPU changes the two under a lock. Zeros stand for no offer.
#pragma once

#include <oneop/detail/keys.h>
#include <oneop/loops.h>

namespace oneop::detail {

constexpr int kRankBits = 31;
constexpr int64_t kHighestRank = (int64_t{1} << kRankBits) - 1;

// The best offer has the highest.
template <class Combine, class N>
ONEOP_FN KeyOf<N> key_of_offer(N value) {
  return std::is_same_v<Combine, Largest> || is_nan(value) ? rising_key(value) : ~rising_key(value);
}

ONEOP_FN void raise_pair(uint64_t& key, int64_t& rank, uint64_t new_key, int64_t new_rank) {
  if (new_key < key || (new_key == key && new_rank < rank)) return;
  key = new_key;
  rank = new_rank;
}

// The lock is a rank of -1. It is given back inside the loop, so that no lane waits for another of
// its own warp.
ONEOP_FN void raise_pair_atomically(uint64_t* key, int64_t* rank, uint64_t new_key,
                                    int64_t new_rank) {
  auto* const word = reinterpret_cast<int64_t*>(key);
  for (bool done = false; !done;) {
    int64_t held = atomic_swap(rank, -1);
    if (held < 0) continue;
    auto best = static_cast<uint64_t>(atomic_max(word, INT64_MIN));  // which only reads it
    raise_pair(best, held, new_key, new_rank);
    atomic_swap(word, static_cast<int64_t>(best));
    atomic_swap(rank, held);
    done = true;
  }
}

// The elements that the lanes are at. `words` is the Footprint of their winners.
template <class Combine, class C, class Words>
struct Contest {
  Words words;
  uint64_t* keys;  // for values of 64 bits
  const Caller* caller;

  template <class X, class Number>
  ONEOP_FN void offer(const X& value, const Number& number) const {
    static_assert(std::is_integral_v<NumberOf<Number>>,
                  "oneop: offer(value, number) takes the integer that the winner is to be");
    using Target = TargetOf<X, Number, LaneOf<typename Words::Target>>;
    const int live = min(live_in<Target>(value, number), caller->lanes);
    uint32_t lanes = (Words::kLanes > 1 ? words.lanes : 0 - words.lanes) & first_lanes(live);
    lanes &= ~truth<Target>(cast<int64_t>(number) < 0).bits();
    caller->require((lanes & ~lanes_inside<Target>(number, kHighestRank)) == 0,
                    "the number of an offer must be below 2^31 - 1");
    const auto key = [](C own) { return key_of_offer<Combine>(own); };
    const auto own_keys =
        in_each_lane<KeyOf<C>, Target>(live, key, Pack<C, Target>(value).lanes()).lanes();
    const auto numbers = each_lane_of(number);

    if constexpr (sizeof(C) == 4 && Words::kLanes > 1 && decltype(words.offsets)::kEven) {
      if (ONEOP_LIKELY(words.offsets.step == 1 && lanes == first_lanes(live))) {
        int64_t* const held = words.data + words.offsets[0];
        ONEOP_INDEPENDENT
        for (int lane = 0; lane < live; ++lane) {
          held[lane] = max(held[lane], word_of(own_keys[lane], numbers[lane]));
        }
        return;
      }
    }
    for_lanes(lanes, [&](int lane) { raise(words.offsets[lane], own_keys[lane], numbers[lane]); });
  }

 private:
  static ONEOP_FN int64_t word_of(uint32_t key, int64_t number) {
    return int64_t{key} << kRankBits | (kHighestRank - number);
  }

  ONEOP_FN void raise(int64_t offset, KeyOf<C> key, int64_t number) const {
    int64_t* const held = words.data + offset;
    if constexpr (sizeof(C) == 8) {
      caller->on_gpu ? raise_pair_atomically(keys + offset, held, key, kHighestRank - number)
                     : raise_pair(keys[offset], *held, key, kHighestRank - number);
    } else if (caller->on_gpu) {
      atomic_max(held, word_of(key, number));
    } else {
      *held = max(*held, word_of(key, number));
    }
  }
};

// The two tensors after the kernel, as dense arrays.
template <class Combine, class T>
struct Offers {
  using C = Compute<T>;

  T* values;
  int64_t* words;

  // Leaves the results in the first of the CPU's copies, which lie `pitch` elements apart.
  void settle(const Context& context, int64_t count, int64_t copies, int64_t pitch) const {
    constexpr int64_t kElementsInTask = 16384;
    for (int64_t copy = 1; copy < copies; ++copy) {
      context.parallel_for(count, kElementsInTask, [&](int64_t begin, int64_t end) {
        vectorized([own = *this, begin, end, from = copy * pitch] {
          ONEOP_INDEPENDENT
          for (int64_t i = begin; i < end; ++i) own.merge(i, from + i);
        });
      });
    }
    for_each(context, count, kElementsInTask, *this);
  }

  // Turns an element into its value and its winner.
  ONEOP_FN void operator()(int64_t i) const {
    const int64_t word = words[i];
    auto key = static_cast<KeyOf<C>>(word >> kRankBits);
    if constexpr (sizeof(C) == 8) key = reinterpret_cast<const uint64_t*>(values)[i];
    const auto rank = static_cast<int32_t>(word & kHighestRank);
    const C best = number_with_key<C>(std::is_same_v<Combine, Largest> ? key : ~key);
    copy_element(values[i], T(rank == 0 ? C(0) : best));
    words[i] = rank == 0 ? -1 : int32_t{kHighestRank} - rank;
  }

 private:
  ONEOP_INLINE void merge(int64_t to, int64_t from) const {
    if constexpr (sizeof(C) == 8) {
      auto* const keys = reinterpret_cast<uint64_t*>(values);
      raise_pair(keys[to], words[to], keys[from], words[from]);
    } else {
      words[to] = max(words[to], words[from]);
    }
  }
};

}  // namespace oneop::detail
