// Runs a `row` kernel on the CPU. Rows that are strided, or of a half type, pass through buffers.
#include <oneop/detail/rows.h>

#include <algorithm>
#include <numeric>

#include "core.h"
#include "movers.h"

namespace oneop::detail {
namespace {

constexpr int64_t kBatchElements = 1024;             // short rows are moved several at a time
constexpr int kMostTensors = 4 * ONEOP_MAX_TENSORS;  // with their gradients

// One tensor's rows, as the kernel gets them.
struct Stream {
  const RowOperand* operand;
  char* data;               // null if it has no elements
  char* source;             // its first row in hand
  core::Mover load, store;  // null where the rows need no such copy
  int64_t size;             // of a stored element
  int64_t step;             // in elements, from a row to the next along the last leading axis
  int64_t length;           // of a row in the buffer, where a single value is repeated
  int64_t row_bytes;        // in the buffer
  int64_t buffer;           // its offset in a task's scratch memory
  bool buffered;

  void move(core::Mover mover, char* first, char* array, int64_t rows) const {
    if (step == 0) return mover(first, operand->stride, array, length);
    if (length == 1) return mover(first, step, array, rows);
    if (step == length * operand->stride)
      return mover(first, operand->stride, array, rows * length);
    for (int64_t row = 0; row < rows; ++row) {
      mover(first + row * step * size, operand->stride, array + row * row_bytes, length);
    }
  }
};

// Adds a buffer's rows to a gradient that other rows share. One with a single value gets their
// sums.
template <class C>
void add_rows(const Stream& stream, char* first, const char* buffer, int64_t rows) {
  for (int64_t row = 0; row < rows; ++row) {
    C* const to = reinterpret_cast<C*>(first) + row * stream.step;
    const C* const from = reinterpret_cast<const C*>(buffer + row * stream.row_bytes);
    if (stream.operand->size == 1) {
      *to += static_cast<C>(std::accumulate(from, from + stream.length, 0.0));
      continue;
    }
    for (int64_t i = 0; i < stream.length; ++i) to[i * stream.operand->stride] += from[i];
  }
}

}  // namespace

void run_dense_rows(const RowTensors& tensors, const Stretch& stretch, RowLoop loop,
                    const void* self) {
  const auto [layout, operands, roles, seen, count, filled] = tensors;
  int64_t longest = 1;
  for (int k = 0; k < count; ++k) longest = max(longest, operands[k].size);
  const int64_t batch = max<int64_t>(kBatchElements / longest, 1);
  Stream streams[kMostTensors];
  int64_t steps[kMostTensors];
  int64_t scratch_bytes = 0;
  for (int k = 0; k < count; ++k) {
    const RowOperand& operand = operands[k];
    const RowRole& role = roles[k];
    Stream& stream = streams[k] = {};
    stream.operand = &operand;
    steps[k] = 0;
    if (operand.size <= 0 || operand.data == nullptr) continue;
    stream.data = static_cast<char*>(role.summed ? stretch.data[operand.place] : operand.data);
    stream.size = size_of(operand.dtype);
    stream.step = operand.leading[layout.rank - 1];
    steps[k] = stream.step * stream.size;
    const bool repeats = operand.size == 1 && (!role.output || role.gradient) && !role.per_row;
    stream.length = repeats ? longest : role.gradient && role.per_row ? kMostLanes : operand.size;
    const bool dense = operand.stride == 1 || stream.length == 1;
    if (role.summed && !role.gradient) continue;
    if (seen[k] == operand.dtype && dense) continue;
    stream.buffered = true;
    if (role.output && !role.summed) stream.store = core::storer(operand.dtype, seen[k]);
    if (!role.output || core::has(filled, k)) stream.load = core::loader(operand.dtype, seen[k]);
    stream.row_bytes = stream.length * size_of(seen[k]);
    steps[k] = stream.step == 0 && !role.gradient ? 0 : stream.row_bytes;
    stream.buffer = scratch_bytes;
    scratch_bytes += ceil_div(max(steps[k] * batch, stream.row_bytes), 64) * 64;
  }

  const Buffer scratch(scratch_bytes);
  void* rows[kMostTensors];
  const int64_t extent = layout.shape[layout.rank - 1];
  for (int64_t number = stretch.begin; number < stretch.end;) {
    const int64_t taken = min(min(batch, stretch.end - number), extent - number % extent);
    for (int k = 0; k < count; ++k) {
      Stream& stream = streams[k];
      rows[k] = nullptr;
      if (stream.data == nullptr) continue;
      char* const source = stream.data + layout.offset(operands[k], number) * stream.size;
      const bool loaded = stream.step == 0 && source == stream.source;  // as a weight's row is
      stream.source = source;
      char* const own = stream.buffered ? scratch.data() + stream.buffer : source;
      rows[k] = own;
      if (stream.load != nullptr && !loaded) stream.move(stream.load, source, own, taken);
      if (roles[k].gradient && (stream.buffered || !roles[k].summed)) {
        for (int64_t row = 0; row < taken; ++row) {
          std::fill_n(own + row * steps[k], stream.length * size_of(seen[k]), 0);
        }
      }
    }
    loop(self, rows, number, taken, steps);
    for (int k = 0; k < count; ++k) {
      const Stream& stream = streams[k];
      char* const own = static_cast<char*>(rows[k]);
      if (stream.store != nullptr) stream.move(stream.store, stream.source, own, taken);
      if (!stream.buffered || !roles[k].summed) continue;
      (seen[k] == DType::float64 ? add_rows<double> : add_rows<float>)(stream, stream.source, own,
                                                                       taken);
    }
    number += taken;
  }
}

}  // namespace oneop::detail
