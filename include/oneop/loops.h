// Loops that the toolkit threads and vectorises on the CPU, and launches on the GPU.
//
// The function passed to them is a struct whose operator() is const and ONEOP_FN.
#pragma once

#include <oneop/context.h>
#include <oneop/cpu.h>
#include <oneop/cuda.h>
#include <oneop/view.h>

namespace oneop {

// N values, in registers.
template <class T, int N>
struct Values {
  T at[N];

  ONEOP_FN T& operator[](int i) { return at[i]; }
  ONEOP_FN const T& operator[](int i) const { return at[i]; }
};

namespace detail {

// A source that nvcc did not compile may still be called from one that it did.
inline void expect_cpu(const Context& context) {
  if (!context.on_cuda()) return;
  throw std::logic_error("a GPU loop was compiled without nvcc: move it to a header or a .cu file");
}

}  // namespace detail

// Calls fn(i) for each i in [0, count). On the CPU a thread takes `chunk` of them at a time.
template <class Fn>
void for_each(const Context& context, int64_t count, int64_t chunk, const Fn& fn) {
#if ONEOP_CUDA_KERNELS
  if (context.on_cuda()) return cuda::for_each(context, count, fn);
#endif
  detail::expect_cpu(context);
  context.parallel_for(count, chunk, [&](int64_t begin, int64_t end) {
    vectorized([&] {
      for (int64_t i = begin; i < end; ++i) fn(i);
    });
  });
}

namespace detail {

// Gives all the layouts the first one's shape, sorts their axes into its memory order, and joins
// neighbouring axes wherever every layout allows it. The result has at least one axis.
void merge_axes(Layout* layouts, int count);

// The operands of one map(), as rows that lie along the last axis. Outputs come first.
template <class T, int kOut, int kIn, class Fn>
struct Map {
  static constexpr int kAll = kOut + kIn;
  static constexpr int kPack = 16 / sizeof(T);  // what a GPU thread moves in one access
  // What the CPU passes through a buffer at a time. All the buffers take at most 32 KB of stack.
  static constexpr int kPiece = min<int>(512, 32768 / (kAll * sizeof(T)) / 32 * 32);

  Fn fn;
  T* data[kAll];  // null for an unwanted output
  int rank;
  int64_t length;  // of a row
  int64_t shape[ONEOP_MAX_RANK];
  int64_t strides[kAll][ONEOP_MAX_RANK];

  ONEOP_FN void locate(int64_t row, int64_t column, int64_t (&offsets)[kAll]) const {
    ONEOP_UNROLL
    for (int k = 0; k < kAll; ++k) offsets[k] = column * strides[k][rank - 1];
    for (int axis = rank - 2; axis >= 0; --axis) {
      const int64_t rest = axis == 0 ? 0 : row / shape[axis];
      ONEOP_UNROLL
      for (int k = 0; k < kAll; ++k) offsets[k] += (row - rest * shape[axis]) * strides[k][axis];
      row = rest;
    }
  }

  static ONEOP_FN void apply(const Fn& function, T* const (&rows)[kAll], int i) {
    Values<T, kIn> in;
    ONEOP_UNROLL
    for (int k = 0; k < kIn; ++k) in[k] = rows[kOut + k][i];
    const Values<T, kOut> out = function(in);
    ONEOP_UNROLL
    for (int k = 0; k < kOut; ++k) rows[k][i] = out[k];
  }

  // Elements [begin, end) on the CPU. Strided operands pass through a buffer, so that the one
  // inner loop is always contiguous.
  void on_cpu(int64_t begin, int64_t end) const {
    const Fn local = fn;  // no store can alias a local copy, so attributes stay in registers
    alignas(64) T buffers[kAll][kPiece];
    int piece = 1 << 30;
    for (int k = 0; k < kAll; ++k) {
      if (data[k] == nullptr || strides[k][rank - 1] != 1) piece = kPiece;
    }
    int64_t row = begin / length;
    int64_t column = begin % length;
    while (begin < end) {
      const int n = static_cast<int>(min<int64_t>(min(end - begin, length - column), piece));
      int64_t offsets[kAll];
      locate(row, column, offsets);
      T* rows[kAll];
      for (int k = 0; k < kAll; ++k) {
        const int64_t step = strides[k][rank - 1];
        rows[k] = data[k] != nullptr && step == 1 ? data[k] + offsets[k] : buffers[k];
        if (k < kOut || step == 1) continue;
        for (int i = 0; i < n; ++i) buffers[k][i] = data[k][offsets[k] + i * step];
      }
      ONEOP_INDEPENDENT
      for (int i = 0; i < n; ++i) apply(local, rows, i);
      for (int k = 0; k < kOut; ++k) {
        const int64_t step = strides[k][rank - 1];
        if (data[k] == nullptr || step == 1) continue;
        for (int i = 0; i < n; ++i) data[k][offsets[k] + i * step] = buffers[k][i];
      }
      begin += n;
      column += n;
      if (column == length) column = 0, ++row;
    }
  }

  // One GPU thread: 16 bytes of a row, in one access for each operand that is whole and aligned.
  ONEOP_FN void operator()(int64_t pack) const {
    struct alignas(16) Pack {
      T at[kPack];
    };
    const int64_t packs_in_row = ceil_div(length, kPack);
    const int64_t row = rank == 1 ? 0 : pack / packs_in_row;
    const int64_t column = (pack - row * packs_in_row) * kPack;
    const int n = static_cast<int>(min<int64_t>(length - column, kPack));
    int64_t offsets[kAll];
    locate(row, column, offsets);
    const auto whole = [&](int k) {
      return n == kPack && strides[k][rank - 1] == 1 &&
             reinterpret_cast<uintptr_t>(data[k] + offsets[k]) % sizeof(Pack) == 0;
    };

    Pack packs[kAll];
    T* rows[kAll];
    ONEOP_UNROLL
    for (int k = 0; k < kAll; ++k) {
      rows[k] = packs[k].at;
      if (k < kOut) continue;
      if (whole(k)) {
        packs[k] = *reinterpret_cast<const Pack*>(data[k] + offsets[k]);
        continue;
      }
      ONEOP_UNROLL
      for (int i = 0; i < kPack; ++i) {
        packs[k].at[i] = data[k][offsets[k] + min(i, n - 1) * strides[k][rank - 1]];
      }
    }
    ONEOP_UNROLL
    for (int i = 0; i < kPack; ++i) apply(fn, rows, i);
    ONEOP_UNROLL
    for (int k = 0; k < kOut; ++k) {
      if (data[k] == nullptr) continue;
      if (whole(k)) {
        *reinterpret_cast<Pack*>(data[k] + offsets[k]) = packs[k];
        continue;
      }
      ONEOP_UNROLL
      for (int i = 0; i < kPack; ++i) {
        if (i < n) data[k][offsets[k] + i * strides[k][rank - 1]] = packs[k].at[i];
      }
    }
  }
};

}  // namespace detail

// One pass over several tensors. fn takes Values<T, kIn>, an element of each input, and returns
// Values<T, kOut>. The inputs broadcast to the outputs' one shape. Absent outputs are skipped.
template <class T, int kOut, int kIn, class Fn>
void map(const Context& context, const Out<T> (&outputs)[kOut], const In<T> (&inputs)[kIn],
         const Fn& fn) {
  detail::Map<T, kOut, kIn, Fn> pass{fn, {}, 0, 0, {}, {}};
  Layout layouts[kOut + kIn];
  const Out<T>* lead = nullptr;
  for (int k = kOut - 1; k >= 0; --k) lead = outputs[k].present() ? &outputs[k] : lead;
  if (lead == nullptr || lead->count() == 0) return;
  for (int k = 0; k < kOut; ++k) {
    layouts[k] = outputs[k].present() ? outputs[k] : *lead;
    pass.data[k] = outputs[k].present() ? outputs[k].data : nullptr;
  }
  for (int k = 0; k < kIn; ++k) {
    if (!inputs[k].present()) throw std::logic_error("an element-wise kernel has an omitted input");
    layouts[kOut + k] = inputs[k];
    pass.data[kOut + k] = const_cast<T*>(inputs[k].data);
  }
  detail::merge_axes(layouts, kOut + kIn);
  pass.rank = layouts[0].rank;
  pass.length = layouts[0].size(-1);
  for (int axis = 0; axis < pass.rank; ++axis) {
    pass.shape[axis] = layouts[0].shape[axis];
    for (int k = 0; k < kOut + kIn; ++k) pass.strides[k][axis] = layouts[k].strides[axis];
  }

  const int64_t count = lead->count();
#if ONEOP_CUDA_KERNELS
  if (context.on_cuda()) {
    return cuda::for_each(context, count / pass.length * ceil_div(pass.length, pass.kPack), pass);
  }
#endif
  detail::expect_cpu(context);
  context.parallel_for(count, 32768, [&](int64_t begin, int64_t end) {
    vectorized([&] { pass.on_cpu(begin, end); });
  });
}

}  // namespace oneop
