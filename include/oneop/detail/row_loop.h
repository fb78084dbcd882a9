// The loops of a Row, as steps.h takes them.
#pragma once

#include <oneop/detail/steps.h>

namespace oneop::detail {

// The loops of a Row pass a plain int64_t, or on the GPU one of these, which converts to that.
template <int kPack>
struct PackedColumn {  // every row has stride 1, and a whole and aligned pack from column `first`
  int64_t first;
  int lane;

  ONEOP_FN operator int64_t() const { return first + lane; }
};

// What the loops of a derived backward kernel pass.
using OwnColumn = PackedColumn<1>;

struct ColumnLoop {
  using Step = OwnColumn;
  template <class N>
  using ForEachLane = N;
  static constexpr bool kMayBeForward = true, kMayBeReversed = true;

  ONEOP_FN ColumnLoop(int64_t size, const Crew& crew, int pack)
      : size_(size), crew_(crew), pack_(pack) {}

  // For a derived kernel. Only a backward one has a frame.
  ONEOP_FN void derive(Caller& caller, Frame* frame) {
    caller_ = &caller;
    frame_ = frame;
  }

  static ONEOP_FN int64_t position(int64_t i) { return i; }
  ONEOP_FN int64_t size() const { return size_; }
  ONEOP_FN const Crew& crew() const { return crew_; }
  ONEOP_FN Caller& caller() const { return *caller_; }
  ONEOP_FN Frame* frame() const { return frame_; }

  template <class Fn>
  ONEOP_FN void each(const Fn& fn) const {
    if (crew_.on_gpu()) {
      own_columns(fn);
      return crew_.sync();
    }
    const int64_t whole = size_ & -kTail;
    ONEOP_INDEPENDENT
    for (int64_t i = 0; i < whole; ++i) fn(i);  // oneop bench watches this loop
    const auto count = static_cast<int>(size_ - whole);
    if (count == 0) return;
    ONEOP_INDEPENDENT
    ONEOP_VECTOR
    for (int k = 0; k < kTail; ++k) {
      if (k < count) fn(whole + k);
    }
  }

  template <class Fn, class Combine>
  ONEOP_FN auto reduce(const Fn& fn, const Combine& combine) const {
    using N = decltype(+fn(int64_t{}));
    N value = Combine::template kIdentity<N>;
    if (!crew_.on_gpu()) return reduce_on_cpu(value, fn, combine);
    own_columns([&](auto i) { value = combine(value, N(fn(i))); });
    return crew_.reduce(value, combine);
  }

  // Each of a vector's steps has its own lane of the slots.
  template <class Fn>
  ONEOP_FN void each_in_reverse(const Fn& fn) const {
    if (crew_.on_gpu()) {
      for (int64_t i = crew_.member(); i < size_; i += crew_.size()) fn(OwnColumn{i, 0});
      return crew_.sync();
    }
    in_lanes(0, size_, fn);
  }

  template <class Fn, class Combine>
  ONEOP_FN auto reduce_in_reverse(const Fn& fn, const Combine& combine) const {
    using N = decltype(fn(OwnColumn{}));
    constexpr N kIdentity = Combine::template kIdentity<N>;
    N total = kIdentity;
    if (crew_.on_gpu()) {
      each_in_reverse([&](OwnColumn i) { total = combine(total, fn(i)); });
      return crew_.reduce(total, combine);
    }
    for (int64_t begin = 0; begin < size_; begin += kTermsInSpan * kMostLanes) {
      N lanes[kMostLanes];
      for (N& lane : lanes) lane = kIdentity;
      in_lanes(begin, min(begin + kTermsInSpan * kMostLanes, size_),
               [&](OwnColumn i) { lanes[i.lane] = combine(lanes[i.lane], fn(i)); });
      total = combine(total, fold(lanes, combine));
    }
    return total;
  }

 private:
  // On the CPU a row ends with a loop of this length, which becomes one masked vector.
  static constexpr int kTail = 16;

  template <class Fn>
  ONEOP_FN void in_lanes(int64_t begin, int64_t end, const Fn& fn) const {
    for (int64_t first = begin; first < end; first += kMostLanes) {
      const auto count = static_cast<int>(min<int64_t>(end - first, kMostLanes));
      ONEOP_INDEPENDENT
      ONEOP_VECTOR
      for (int lane = 0; lane < count; ++lane) {
        frame_->lane = lane;
        fn(OwnColumn{first, lane});
      }
    }
    frame_->lane = 0;
  }

  // The number of accumulators is fixed, so every instruction set gives the same bits.
  template <class N, class Fn, class Combine>
  ONEOP_FN N reduce_on_cpu(N neutral, const Fn& fn, const Combine& combine) const {
    constexpr int kWidth = 32;
    constexpr int64_t kSpan = kTermsInSpan * kWidth;
    N total = neutral;
    for (int64_t i = 0; i < size_;) {
      const int64_t end = oneop::min(i + kSpan, size_);
      N lanes[kWidth];
      for (N& lane : lanes) lane = neutral;
      for (; i + kWidth <= end; i += kWidth) {
        ONEOP_INDEPENDENT
        ONEOP_VECTORS
        for (int k = 0; k < kWidth; ++k) {  // oneop bench watches this loop
          lanes[k] = combine(lanes[k], N(fn(i + k)));
        }
      }
      ONEOP_UNROLL
      for (int first = 0; first < kWidth; first += kTail) {
        if (i + first >= end) break;
        const auto count = static_cast<int>(end - i - first);
        N terms[kTail];  // in one loop, a maximum's test would join the branch and stay scalar
        ONEOP_INDEPENDENT
        ONEOP_VECTOR
        for (int k = 0; k < kTail; ++k) terms[k] = k < count ? N(fn(i + first + k)) : neutral;
        ONEOP_VECTOR
        for (int k = 0; k < kTail; ++k) lanes[first + k] = combine(lanes[first + k], terms[k]);
      }
      i = end;
      total = combine(total, fold(lanes, combine));
    }
    return total;
  }

  // Calls fn for the calling thread's columns: one pack in every crew's worth.
  template <class Fn>
  ONEOP_FN void own_columns(const Fn& fn) const {
    const int thread = crew_.member();
    int64_t done = 0;
    if (pack_ == 4) done = own_packs<4>(thread, fn);
    if (pack_ == 8) done = own_packs<8>(thread, fn);
    for (int64_t i = done + thread; i < size_; i += crew_.size()) fn(i);
  }

  template <int kPack, class Fn>
  ONEOP_FN int64_t own_packs(int thread, const Fn& fn) const {
    const int64_t end = size_ & -kPack;
    for (int64_t first = thread * kPack; first < end; first += crew_.size() * kPack) {
      ONEOP_UNROLL
      for (int lane = 0; lane < kPack; ++lane) fn(PackedColumn<kPack>{first, lane});
    }
    return end;
  }

  int64_t size_;
  Crew crew_;
  int pack_;
  Caller* caller_ = nullptr;
  Frame* frame_ = nullptr;
};

}  // namespace oneop::detail
