// One element-wise pass over several tensors: what map() and `element` kernels run on.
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

// Gives all the layouts the first one's shape, sorts their axes into its memory order, and joins
// neighbouring axes wherever every layout allows it. The result has at least one axis.
void merge_axes(Layout* layouts, int count);

// The outputs of a pass, then its inputs. An unwanted output is absent.
struct Operands {
  Tensor* tensors;
  int outputs, count;

  // Merges their axes, and leaves an unwanted output's data null. False if there is no work.
  bool align() const;
};

// The CPU's loop takes dense arrays whose length is a multiple of this. So it has no scalar tail to
// compile, and strides and half types are dealt with once, in the core.
constexpr int kGranule = 32;
using DenseLoop = void (*)(const void* fn, void* const* arrays, int count);

// Runs `loop` over aligned operands, whose elements it sees as `seen`.
void run_pass(const Context& context, const Operands& operands, DType seen, DenseLoop loop,
              const void* fn);

// A map() may work on elements that are of no dtype. They move like integers of their size.
template <class T>
constexpr DType moved_as = dtype_of<T> != DType::unknown ? dtype_of<T>
                           : sizeof(T) == 1              ? DType::int8
                           : sizeof(T) == 2              ? DType::int16
                           : sizeof(T) == 4              ? DType::int32
                                                         : DType::int64;

// GCC vectorises no copy of a struct from memory.
template <class T>
ONEOP_FN void copy_element(T& to, const T& from) {
  if constexpr (is_narrow_float<T>) {
    to.bits = from.bits;
  } else {
    to = from;
  }
}

template <class T, int kOut, int kIn, class Fn>
void dense_loop(const void* fn, void* const* arrays, int count) {
  vectorized([&] {
    const Fn local =
        *static_cast<const Fn*>(fn);  // no store can alias it, so it stays in registers
    T* data[kOut + kIn];
    ONEOP_UNROLL
    for (int k = 0; k < kOut + kIn; ++k) data[k] = static_cast<T*>(arrays[k]);
    const auto whole = static_cast<size_t>(count & -kGranule);
    ONEOP_INDEPENDENT
    for (size_t i = 0; i < whole; ++i) {  // oneop bench watches this loop
      Values<T, kIn> in;
      ONEOP_UNROLL
      for (int k = 0; k < kIn; ++k) copy_element(in[k], data[kOut + k][i]);
      const Values<T, kOut> out = local(in);
      ONEOP_UNROLL
      for (int k = 0; k < kOut; ++k) copy_element(data[k][i], out[k]);
    }
  });
}

// One GPU thread takes 16 bytes of a row, in one access for each operand that is whole and aligned.
template <class T, class Seen, int kOut, int kIn, class Fn>
struct PerPack {
  static constexpr int kAll = kOut + kIn;
  static constexpr int kPack = 16 / sizeof(T);

  struct alignas(16) Pack {
    T at[kPack];
  };

  Fn fn;
  T* data[kAll];
  int rank;
  int64_t length;  // of a row
  int64_t shape[ONEOP_MAX_RANK];
  int64_t strides[kAll][ONEOP_MAX_RANK];

  PerPack(const Fn& function, const Tensor* tensors)
      : fn(function), rank(tensors[0].rank), length(tensors[0].size(-1)) {
    memcpy(shape, tensors[0].shape, sizeof shape);
    for (int k = 0; k < kAll; ++k) {
      data[k] = static_cast<T*>(tensors[k].data);
      memcpy(strides[k], tensors[k].strides, sizeof strides[k]);
    }
  }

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

  ONEOP_FN void apply(Pack (&packs)[kAll], int i) const {
    Values<Seen, kIn> in;
    ONEOP_UNROLL
    for (int k = 0; k < kIn; ++k) in[k] = packs[kOut + k].at[i];
    const Values<Seen, kOut> out = fn(in);
    ONEOP_UNROLL
    for (int k = 0; k < kOut; ++k) packs[k].at[i] = out[k];
  }

  ONEOP_FN void operator()(int64_t pack) const {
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
    ONEOP_UNROLL
    for (int k = kOut; k < kAll; ++k) {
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
    for (int i = 0; i < kPack; ++i) apply(packs, i);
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

// One GPU thread takes an element, from tensors of any dtypes.
template <class Seen, int kOut, int kIn, class Fn>
struct PerMixedElement {
  Fn fn;
  Tensor tensors[kOut + kIn];

  ONEOP_FN void operator()(int64_t flat) const {
    const Index index = tensors[0].index(flat, tensors[0].rank);
    Values<Seen, kIn> in;
    ONEOP_UNROLL
    for (int k = 0; k < kIn; ++k) in[k] = tensors[kOut + k].template get<Seen>(index);
    const Values<Seen, kOut> out = fn(in);
    ONEOP_UNROLL
    for (int k = 0; k < kOut; ++k) {
      if (tensors[k].data != nullptr) tensors[k].set(out[k], index);
    }
  }
};

// The tensors hold T, and fn takes and returns Values of `Seen`. Their layouts are rearranged.
template <class T, class Seen, int kOut, int kIn, class Fn>
void pass(const Context& context, Tensor (&tensors)[kOut + kIn], const Fn& fn) {
  const Operands operands{tensors, kOut, kOut + kIn};
  if (!operands.align()) return;
#if ONEOP_CUDA_KERNELS
  if (context.on_cuda()) {
    const PerPack<T, Seen, kOut, kIn, Fn> body(fn, tensors);
    const int64_t rows = tensors[0].count() / body.length;
    return cuda::for_each(context, rows * ceil_div(body.length, body.kPack), body);
  }
#endif
  expect_cpu(context);
  run_pass(context, operands, moved_as<Seen>, dense_loop<Seen, kOut, kIn, Fn>, &fn);
}

// The same with Seen = Compute<T>. If that has fractions, an input may hold any dtype, and an
// output any floating one.
template <class T, int kOut, int kIn, class Fn>
void converting_pass(const Context& context, Tensor (&tensors)[kOut + kIn], const Fn& fn) {
  constexpr bool kConverts = std::is_floating_point_v<Compute<T>>;
  [[maybe_unused]] bool mixed = false;
  for (int k = 0; k < kOut + kIn; ++k) {
    const Tensor& tensor = tensors[k];
    if (!kConverts || (k < kOut && !is_floating(tensor.dtype))) tensor.expect_dtype(dtype_of<T>);
    mixed = mixed || (tensor.present() && tensor.dtype != dtype_of<T>);
  }
#if ONEOP_CUDA_KERNELS
  if constexpr (kConverts) {
    if (mixed && context.on_cuda()) {
      if (!Operands{tensors, kOut, kOut + kIn}.align()) return;
      PerMixedElement<Compute<T>, kOut, kIn, Fn> body{fn, {}};
      for (int k = 0; k < kOut + kIn; ++k) body.tensors[k] = tensors[k];
      return cuda::for_each(context, tensors[0].count(), body);
    }
  }
#endif
  pass<T, Compute<T>, kOut, kIn>(context, tensors, fn);
}

// `Owner` keeps apart the copies that different compilers make.
template <class Owner, class T>
struct Unchanged {
  ONEOP_FN Values<T, 1> operator()(const Values<T, 1>& in) const { return in; }
};

// Between tensors of one dtype and shape.
template <class Owner>
void copy_tensor(const Context& context, const Tensor& to, const Tensor& from) {
  Tensor operands[] = {to, from};
  const auto copy_as = [&](auto zero) {
    using T = decltype(zero);
    if (size_of(to.dtype) != sizeof zero) return;
    operands[0].dtype = operands[1].dtype = dtype_of<T>;
    pass<T, T, 1, 1>(context, operands, Unchanged<Owner, T>{});
  };
  copy_as(int8_t{});
  copy_as(int16_t{});
  copy_as(int32_t{});
  copy_as(int64_t{});
}

}  // namespace detail
}  // namespace oneop
