// Adds up partial sums on the CPU.
#include <oneop/cpu.h>
#include <oneop/detail/columns.h>

#include <algorithm>

#include "movers.h"

namespace oneop::detail {
namespace {

template <class C>
void add_as(const Context& context, const ColumnSums& sums) {
  constexpr int64_t kColumns = 512;
  const core::Mover load = core::loader(sums.from_type, dtype_of<C>);
  const core::Mover store = core::storer(sums.to_type, dtype_of<C>);
  const int64_t parts = ceil_div(sums.width, kColumns);
  const int64_t chunk = ceil_div(32768 * parts, max<int64_t>(sums.span, 1));
  const int from_size = size_of(sums.from_type);
  const int to_size = size_of(sums.to_type);
  context.parallel_for(sums.outer * parts, chunk, [&](int64_t begin, int64_t end) {
    vectorized([&] {
      alignas(64) C totals[kColumns];
      alignas(64) C row[kColumns];
      for (int64_t task = begin; task < end; ++task) {
        const int64_t outer = task / parts;
        const int64_t first = task % parts * kColumns;
        const int64_t columns = min(kColumns, sums.width - first);
        std::fill_n(totals, columns, C(0));
        for (int64_t at = first; at < sums.span; at += sums.pitch) {
          const int64_t count = min(columns, sums.span - at);
          char* from = static_cast<char*>(sums.from) + (outer * sums.span + at) * from_size;
          if (from_size != sizeof(C)) load(from, 1, row, count);
          const C* terms = from_size == sizeof(C) ? reinterpret_cast<const C*>(from) : row;
          for (int64_t i = 0; i < count; ++i) totals[i] += terms[i];
        }
        store(static_cast<char*>(sums.to) + (outer * sums.width + first) * to_size, 1, totals,
              columns);
      }
    });
  });
}

}  // namespace

void add_columns_on_cpu(const Context& context, const ColumnSums& sums) {
  if (sums.from_type == DType::float64) return add_as<double>(context, sums);
  if (is_floating(sums.from_type)) return add_as<float>(context, sums);
  if (sums.from_type == DType::int64 && sums.to_type == DType::int64) {
    return add_as<int64_t>(context, sums);
  }
  context.parallel_for(sums.outer * sums.width, 1024, [&](int64_t begin, int64_t end) {
    for (int64_t i = begin; i < end; ++i) sums(i);
  });
}

}  // namespace oneop::detail
