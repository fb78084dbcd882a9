// Finds the lowest few of many keys, for a team's largest() and smallest() on the CPU.
//
// Deal the keys into twice as many piles as there are keys wanted. The lowest of each pile are
// distinct keys, so the wanted ones are no higher than the median of those. That leaves few others.
#include <oneop/detail/selection.h>

#include <algorithm>
#include <vector>

namespace oneop::detail {
namespace {

// No wanted key is higher than this. `padded` is a multiple of kMostLanes.
template <class Key>
Key bound_of(const Key* keys, int64_t padded, int64_t wanted) {
  const int64_t piles = ceil_div(2 * wanted, kMostLanes) * kMostLanes;
  if (piles > padded) return ~Key{0};
  std::vector<Key> lowest(keys, keys + piles);
  vectorized([&] {
    for (int64_t first = piles, pile = 0; first < padded; first += kMostLanes) {
      Key* const own = lowest.data() + pile;
      ONEOP_INDEPENDENT
      ONEOP_VECTOR
      for (int k = 0; k < kMostLanes; ++k) own[k] = min(own[k], keys[first + k]);
      pile = pile + kMostLanes < piles ? pile + kMostLanes : 0;
    }
  });
  std::nth_element(lowest.begin(), lowest.begin() + (wanted - 1), lowest.end());
  return lowest[wanted - 1];
}

template <class Key>
void select(Key* keys, int64_t count, int64_t wanted, int64_t* order) {
  const int64_t padded = ceil_div(count, kMostLanes) * kMostLanes;
  std::fill(keys + count, keys + padded, ~Key{0});
  const Key bound = bound_of(keys, padded, wanted);
  std::vector<Candidate<Key>> found;
  found.reserve(2 * wanted + kMostLanes);
  with_target<Key>([&](auto target) {
    using Keys = Pack<Key, decltype(target)>;
    for (int64_t first = 0; first < padded; first += target.kLanes) {
      for_lanes((Keys::from(keys + first, target.kLanes) <= bound).bits(),
                [&](int lane) { found.push_back({keys[first + lane], first + lane}); });
    }
  });
  if (static_cast<int64_t>(found.size()) > 2 * wanted) {
    std::nth_element(found.begin(), found.begin() + wanted, found.end());
    found.resize(wanted);
  }
  std::sort(found.begin(), found.end());
  for (int64_t rank = 0; rank < wanted; ++rank) order[rank] = found[rank].step;
}

}  // namespace

void select_keys(uint32_t* keys, int64_t count, int64_t wanted, int64_t* order) {
  select(keys, count, wanted, order);
}
void select_keys(uint64_t* keys, int64_t count, int64_t wanted, int64_t* order) {
  select(keys, count, wanted, order);
}

}  // namespace oneop::detail
