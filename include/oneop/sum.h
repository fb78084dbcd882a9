// An output to which any call of an `at` kernel may add: a scatter-add, or a gather's gradient.
#pragma once

#include <oneop/atomic.h>
#include <oneop/view.h>

namespace oneop {

// It starts at zero, and the half types are summed in float32.
//
// A GPU adds atomically, in no fixed order. On the CPU, threads share out the batch axes that every
// SumOut of the kernel has, and each adds to its own part in order. With no such axis, one thread
// runs.
template <class T>
class SumOut : public Layout {
  using C = Compute<T>;

 public:
  class Element {
   public:
    ONEOP_FN Element(C* address, bool on_gpu) : address_(address), on_gpu_(on_gpu) {}

    ONEOP_FN void operator+=(C value) const {
#if defined(__CUDA_ARCH__) || defined(ONEOP_EMULATE_CUDA)
      if (on_gpu_) return atomic_add(address_, value);
#endif
      *address_ += value;
    }
    ONEOP_FN void operator-=(C value) const { *this += -value; }
    // The element that lies `distance` further on in memory.
    ONEOP_FN Element operator[](int64_t distance) const { return {address_ + distance, on_gpu_}; }

   private:
    C* address_;
    bool on_gpu_;
  };

  SumOut(const View<C>& totals, bool on_gpu)
      : Layout(totals), data_(totals.data), on_gpu_(on_gpu) {}

  template <class... Coordinates>
  ONEOP_FN Element operator()(const Coordinates&... coordinates) const {
    return {data_ + offset(coordinates...), on_gpu_};
  }

 private:
  C* data_;
  bool on_gpu_;
};

}  // namespace oneop
