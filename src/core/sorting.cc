// Sorts and prefix sums on the CPU's threads.
#include <oneop/sorting.h>

#include <algorithm>
#include <numeric>

#include "core.h"

namespace oneop::detail {

uint64_t* sort_entries(const Context& context, uint64_t* entries, uint64_t* spare, int64_t count) {
  using Entry = Candidate<uint64_t>;
  auto *from = reinterpret_cast<Entry*>(entries), *to = reinterpret_cast<Entry*>(spare);
  int64_t sorted = max<int64_t>(4096, ceil_div(count, 64));  // the length of each sorted run
  context.parallel_for(count, sorted,
                       [&](int64_t begin, int64_t end) { std::sort(from + begin, from + end); });
  for (; sorted < count; sorted *= 2) {
    context.parallel_for(count, 2 * sorted, [&](int64_t begin, int64_t end) {
      Entry* const middle = from + min(begin + sorted, end);
      std::merge(from + begin, middle, middle, from + end, to + begin);
    });
    std::swap(from, to);
  }
  return reinterpret_cast<uint64_t*>(from);
}

void add_up_in_place(const Context& context, int64_t* numbers, int64_t count) {
  auto* const words = reinterpret_cast<uint64_t*>(numbers);  // whose sums may wrap
  std::vector<uint64_t> before(ceil_div(count, kElementsInTask) + 1);
  context.parallel_for(count, kElementsInTask, [&](int64_t begin, int64_t end) {
    before[begin / kElementsInTask + 1] = std::accumulate(words + begin, words + end, uint64_t{0});
  });
  std::partial_sum(before.begin(), before.end(), before.begin());
  context.parallel_for(count, kElementsInTask, [&](int64_t begin, int64_t end) {
    words[begin] += before[begin / kElementsInTask];
    std::partial_sum(words + begin, words + end, words + begin);
  });
}

void expect_array(const char* function, const char* name, const Layout& array, int64_t count) {
  core::insist(array.rank == 1, function, "(): ", name, " must have one axis");
  core::insist(array.size(0) >= count, function, "(): ", name, " has room for ", array.size(0),
               " elements, and needs it for ", count);
}

}  // namespace oneop::detail
