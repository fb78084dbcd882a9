// Work that 32 lanes share: the lanes of vector registers on the CPU, and a warp on the GPU.
//
// It suits a kernel whose decisions are the same for many neighbouring values, as a sample's
// position is for all its channels. On the GPU every lane runs the whole kernel, so code outside
// each() and sum() must write only in once().
#pragma once

#include <oneop/detail/crew.h>
#include <oneop/view.h>

namespace oneop {

// A local variable with a value for each lane. A lane may use only its own.
template <class T>
struct PerLane {
#ifdef __CUDA_ARCH__
  T own;

  ONEOP_FN T& operator[](int /*lane*/) { return own; }
  ONEOP_FN const T& operator[](int /*lane*/) const { return own; }
#else
  alignas(64) T all[cuda::kLanes];

  ONEOP_FN T& operator[](int lane) { return all[lane]; }
  ONEOP_FN const T& operator[](int lane) const { return all[lane]; }
#endif
};

class Lanes {
 public:
  static constexpr int kCount = cuda::kLanes;

  ONEOP_FN Lanes(const Index& position, const detail::Crew& crew) : index(position), crew_(crew) {}

  // Which piece of the work this is.
  const Index& index;

  // Calls fn(lane) for the first `count` lanes, in any order.
  template <class Fn>
  ONEOP_FN void each(int count, const Fn& fn) const {
    if (on_gpu()) {
      if (cuda::lane_index() < count) fn(cuda::lane_index());
      return;
    }
    ONEOP_INDEPENDENT
    ONEOP_VECTOR
    for (int lane = 0; lane < count; ++lane) fn(lane);
  }
  template <class Fn>
  ONEOP_FN void each(const Fn& fn) const {
    each(kCount, fn);
  }

  // The sum of fn(lane) over the first `count` lanes, in the same order on every device.
  template <class Fn>
  ONEOP_FN auto sum(int count, const Fn& fn) const {
    using N = decltype(+fn(0));
    if (on_gpu()) return cuda::warp_sum(cuda::lane_index() < count ? fn(cuda::lane_index()) : N(0));
    N terms[kCount] = {};
    each(count, [&](int lane) { terms[lane] = fn(lane); });
    return detail::fold(terms, detail::Sum{});
  }
  template <class Fn>
  ONEOP_FN auto sum(const Fn& fn) const {
    return sum(kCount, fn);
  }
  template <class N>
  ONEOP_FN N sum(const PerLane<N>& values) const {
    return sum([&](int lane) { return values[lane]; });
  }

  // Calls fn() in one lane.
  template <class Fn>
  ONEOP_FN void once(const Fn& fn) const {
    if (!on_gpu() || cuda::lane_index() == 0) fn();
  }

  // Cuts [0, size) into pieces that fill the lanes, and calls fn(first, count) for each. The
  // compiler then knows `count` for all but a short last piece.
  template <class Fn>
  ONEOP_FN void split(int64_t size, const Fn& fn) const {
    int64_t first = 0;
    if (!on_gpu()) {
      for (; first + kCount <= size; first += kCount) fn(first, kCount);
    }
    for (; first < size; first += kCount) {
      fn(first, static_cast<int>(min<int64_t>(size - first, kCount)));
    }
  }

 private:
  ONEOP_FN bool on_gpu() const { return crew_.on_gpu(); }

  detail::Crew crew_;
};

}  // namespace oneop
