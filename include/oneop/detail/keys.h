// Unsigned integers that are ordered as numbers are, for atomics, selection and sorting.
#pragma once

#include <oneop/math.h>

namespace oneop::detail {

template <class N>
using KeyOf = std::conditional_t<sizeof(N) == 8, uint64_t, uint32_t>;

template <class N>
constexpr KeyOf<N> kSignOfKey = std::is_signed_v<N> ? ~(~KeyOf<N>{0} >> 1) : 0;

// The two zeros have one key, and every NaN has the highest. An N has 32 or 64 bits.
template <class N>
ONEOP_FN KeyOf<N> rising_key(N number) {
  using Key = KeyOf<N>;
  const auto bits = bit_cast<Key>(number + 0);
  if constexpr (std::is_floating_point_v<N>) {
    const Key negative = 0 - (bits >> (8 * sizeof(Key) - 1));
    return is_nan(number) ? ~Key{0} : bits ^ (negative | kSignOfKey<N>);
  } else {
    return bits ^ kSignOfKey<N>;
  }
}

template <class N>
ONEOP_FN N number_with_key(KeyOf<N> key) {
  const bool is_negative_float = std::is_floating_point_v<N> && (key & kSignOfKey<N>) == 0;
  return bit_cast<N>(is_negative_float ? ~key : key ^ kSignOfKey<N>);
}

// The lowest goes first.
template <class N>
ONEOP_FN KeyOf<N> sorting_key(N number, bool descending) {
  return descending ? ~rising_key(number) : rising_key(number);
}

// An item of a stable sort: its key, and where it stood.
template <class Key>
struct Candidate {
  Key key;
  int64_t step;

  ONEOP_FN bool operator<(const Candidate& other) const {
    return key < other.key || (key == other.key && step < other.step);
  }
};

}  // namespace oneop::detail
