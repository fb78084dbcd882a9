// Copies a tensor to another order of its axes, a square of elements at a time.
#include <oneop/detail/pass.h>

#include <algorithm>
#include <utility>

#include "movers.h"

namespace oneop::core {
namespace {

// Two axes of both tensors. The target's rows, and perhaps the source's columns, are dense.
template <class T>
struct Matrices {
  T* to;
  const T* from;
  int64_t to_row, to_column, from_row, from_column;  // strides

  Matrices at(int64_t row, int64_t column) const {
    Matrices moved = *this;
    moved.to += row * to_row + column * to_column;
    moved.from += row * from_row + column * from_column;
    return moved;
  }

  void copy_elements(int64_t rows, int64_t columns) const {
    for (int64_t row = 0; row < rows; ++row) {
      for (int64_t column = 0; column < columns; ++column) {
        memcpy(at(row, column).to, at(row, column).from, sizeof(T));
      }
    }
  }
};

template <class T>
struct Square {
  static constexpr int kSide = 16 / sizeof(T);
  typedef T Line __attribute__((vector_size(16)));  // NOLINT(*-use-using): GCC needs a typedef

  template <size_t kHalf, size_t... kLane>
  static Line interleaved(Line a, Line b, std::index_sequence<kLane...> /*lanes*/) {
    return Line{(kLane % 2 == 0 ? a : b)[(kHalf * kSide + kLane) / 2]...};
  }

  // Each round interleaves the first half of the lines with the second.
  static void copy(const Matrices<T>& both) {
    Line lines[kSide];
    for (int k = 0; k < kSide; ++k) memcpy(&lines[k], both.from + k * both.from_column, 16);
    ONEOP_UNROLL
    for (int round = 1; round < kSide; round *= 2) {
      constexpr auto kLanes = std::make_index_sequence<kSide>{};
      Line mixed[kSide];
      for (int k = 0; k < kSide / 2; ++k) {
        mixed[2 * k] = interleaved<0>(lines[k], lines[k + kSide / 2], kLanes);
        mixed[2 * k + 1] = interleaved<1>(lines[k], lines[k + kSide / 2], kLanes);
      }
      for (int k = 0; k < kSide; ++k) lines[k] = mixed[k];
    }
    for (int k = 0; k < kSide; ++k) memcpy(both.to + k * both.to_row, &lines[k], 16);
  }
};

template <class T>
void copy_block(const Matrices<T> both, int64_t rows, int64_t columns) {
  if (both.to_column == 1 && both.from_column == 1) {
    for (int64_t row = 0; row < rows; ++row) {
      memcpy(both.at(row, 0).to, both.at(row, 0).from, columns * sizeof(T));
    }
    return;
  }
  constexpr int kSide = Square<T>::kSide;
  const bool dense = both.to_column == 1 && both.from_row == 1;
  const int64_t whole_rows = dense ? rows & -kSide : 0, whole_columns = columns & -kSide;
  // The side whose lines lie further apart is swept a few lines at a time, which the processor can
  // prefetch, and which do not evict each other.
  if (both.to_row > both.from_column) {
    for (int64_t row = 0; row < whole_rows; row += kSide) {
      for (int64_t column = 0; column < whole_columns; column += kSide) {
        Square<T>::copy(both.at(row, column));
      }
    }
  } else {
    for (int64_t column = 0; column < whole_columns; column += kSide) {
      for (int64_t row = 0; row < whole_rows; row += kSide) Square<T>::copy(both.at(row, column));
    }
  }
  if (whole_columns < columns) {
    both.at(0, whole_columns).copy_elements(whole_rows, columns - whole_columns);
  }
  if (whole_rows < rows) both.at(whole_rows, 0).copy_elements(rows - whole_rows, columns);
}

template <class T>
void copy_as(const Context& context, const Tensor& target, const Tensor& source) {
  constexpr int64_t kBlock = 256;  // rows, and columns
  Layout layouts[] = {target, source};
  detail::merge_axes(layouts, 2);
  Layout& to = layouts[0];
  Layout& from = layouts[1];
  if (to.rank == 1) {
    to.unsqueeze(0);
    from.unsqueeze(0);
  }
  // The columns are the target's innermost axis, and the rows become the source's.
  const int rows = to.rank - 2, columns = to.rank - 1;
  const auto nearest = std::min_element(from.strides, from.strides + columns) - from.strides;
  for (Layout& layout : layouts) {
    std::swap(layout.shape[nearest], layout.shape[rows]);
    std::swap(layout.strides[nearest], layout.strides[rows]);
  }

  Layout blocks = to;
  for (const int axis : {rows, columns}) blocks.shape[axis] = ceil_div(to.shape[axis], kBlock);
  const int64_t chunk = ceil_div(kBlock * kBlock, ceil_div(to.count(), blocks.count()));
  context.parallel_for(blocks.count(), chunk, [&](int64_t begin, int64_t end) {
    for (int64_t block = begin; block < end; ++block) {
      Index corner = blocks.index(block, blocks.rank);
      const int64_t top = corner.at[rows] *= kBlock, left = corner.at[columns] *= kBlock;
      const Matrices<T> both{static_cast<T*>(target.data) + to.offset(corner),
                             static_cast<const T*>(source.data) + from.offset(corner),
                             to.strides[rows],
                             to.strides[columns],
                             from.strides[rows],
                             from.strides[columns]};
      copy_block(both, min(kBlock, to.shape[rows] - top), min(kBlock, to.shape[columns] - left));
    }
  });
}

}  // namespace

void transpose(const Context& context, const Tensor& to, const Tensor& from) {
  const int size = size_of(to.dtype);
  const auto copy = size == 1   ? copy_as<uint8_t>
                    : size == 2 ? copy_as<uint16_t>
                    : size == 4 ? copy_as<uint32_t>
                                : copy_as<uint64_t>;
  copy(context, to, from);
}

int64_t move_innermost(Layout& layout, int axis, int64_t line) {
  int64_t step = line;
  layout.strides[axis] = 1;
  for (int other = layout.rank - 1; other >= 0; --other) {
    if (other == axis) continue;
    layout.strides[other] = step;
    step *= layout.shape[other];
  }
  return step;
}

}  // namespace oneop::core
