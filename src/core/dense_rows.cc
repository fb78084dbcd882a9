// Runs a `row` kernel on the CPU. Rows that are strided, or of a half type, pass through buffers.
#include <oneop/detail/rows.h>

#include <memory>

#include "movers.h"

namespace oneop::detail {
namespace {

constexpr int64_t kBatchElements = 1024;  // short rows are moved several at a time
constexpr int kMostTensors = 2 * ONEOP_MAX_TENSORS;

// One tensor's rows, as the kernel gets them.
struct Stream {
  const RowOperand* operand;
  core::Mover load, store;  // null where the rows need no such copy
  int64_t size;             // of a stored element
  int64_t step;             // in elements, from a row to the next along the last leading axis
  int64_t length;           // of a row in the buffer, where a single value is repeated
  int64_t row_bytes;        // in the buffer
  int64_t buffer;           // its offset in a task's scratch memory

  bool buffered() const { return load != nullptr || store != nullptr; }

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

// The offset of a row, in elements.
int64_t offset_of(const RowLayout& layout, const RowOperand& operand, int64_t number) {
  int64_t offset = 0;
  for (int axis = layout.rank - 1; axis > 0; number /= layout.shape[axis--]) {
    offset += number % layout.shape[axis] * operand.leading[axis];
  }
  return offset + number * operand.leading[0];
}

}  // namespace

void run_dense_rows(const RowTensors& tensors, const Stretch& stretch, RowLoop loop,
                    const void* self) {
  const auto [layout, operands, roles, stored, seen, count, filled] = tensors;
  int64_t longest = 1;
  for (int k = 0; k < count; ++k) longest = max(longest, operands[k].size);
  const int64_t batch = max<int64_t>(kBatchElements / longest, 1);
  Stream streams[kMostTensors];
  int64_t steps[kMostTensors] = {};
  int64_t scratch_bytes = 0;
  for (int k = 0; k < count; ++k) {
    Stream& stream = streams[k] = {};
    const RowOperand& operand = *(stream.operand = &operands[k]);
    stream.size = size_of(stored[k]);
    if (operand.size <= 0 || roles[k].summed) continue;
    stream.step = operand.leading[layout.rank - 1];
    steps[k] = stream.step * stream.size;
    const bool repeats = operand.size == 1 && !roles[k].output && !roles[k].per_row;
    stream.length = repeats ? longest : operand.size;
    if (seen[k] == stored[k] && (operand.stride == 1 || stream.length == 1)) continue;
    if (roles[k].output) stream.store = core::storer(stored[k], seen[k]);
    if (!roles[k].output || (filled >> k & 1U) != 0) {
      stream.load = core::loader(stored[k], seen[k]);
    }
    stream.row_bytes = stream.length * size_of(seen[k]);
    steps[k] = stream.step == 0 ? 0 : stream.row_bytes;
    stream.buffer = scratch_bytes;
    scratch_bytes += ceil_div(max(steps[k] * batch, stream.row_bytes), 64) * 64;
  }

  const std::unique_ptr<char[]> memory(scratch_bytes > 0 ? new char[scratch_bytes + 64] : nullptr);
  char* scratch = memory.get() + (-reinterpret_cast<uintptr_t>(memory.get()) & 63);
  void* rows[kMostTensors] = {};
  char* sources[kMostTensors] = {};
  for (int k = 0; k < count; ++k) {
    if (roles[k].summed) rows[k] = stretch.data[k];
  }
  const int64_t extent = layout.shape[layout.rank - 1];
  for (int64_t number = stretch.begin; number < stretch.end;) {
    const int64_t taken = min(min(batch, stretch.end - number), extent - number % extent);
    for (int k = 0; k < count; ++k) {
      const Stream& stream = streams[k];
      if (roles[k].summed || operands[k].size <= 0) continue;
      char* source = static_cast<char*>(operands[k].data) +
                     offset_of(layout, operands[k], number) * stream.size;
      const bool loaded = stream.step == 0 && source == sources[k];  // as a weight's row is
      sources[k] = source;
      rows[k] = stream.buffered() ? scratch + stream.buffer : source;
      if (stream.load != nullptr && !loaded) {
        stream.move(stream.load, source, scratch + stream.buffer, taken);
      }
    }
    loop(self, rows, number, taken, steps);
    for (int k = 0; k < count; ++k) {
      const Stream& stream = streams[k];
      if (stream.store != nullptr)
        stream.move(stream.store, sources[k], scratch + stream.buffer, taken);
    }
    number += taken;
  }
}

}  // namespace oneop::detail
