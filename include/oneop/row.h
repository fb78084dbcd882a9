// What a `row` kernel works with: loops and reductions along one row, and its tensors' rows.
//
// A row is the last axis of the first input. The other tensors' leading axes broadcast to that
// input's. On the GPU all the threads of a warp or block run the kernel together and share out its
// loops, so code outside a loop must not depend on the thread, nor write except by PerRowOut.
#pragma once

#include <oneop/detail/row_loop.h>
#include <oneop/view.h>

namespace oneop {
namespace detail {

// What a row of T holds. The CPU works on dense copies where it must, in which halves are floats.
#if defined(__CUDA_ARCH__) || defined(ONEOP_EMULATE_CUDA)
template <class T>
using RowElement = T;
#else
template <class T>
using RowElement = std::conditional_t<std::is_const_v<T>, const Compute<T>, Compute<T>>;
#endif

// The columns that a GPU thread takes at once, where the first input has elements of type T.
template <class T>
constexpr int kRowPack = sizeof(T) < 4 ? 8 : 4;

ONEOP_FN constexpr int pack_alignment(int pack, int element_size) {
  return min(pack * element_size, 16);
}

// An element, as one of kCount aligned ones that are accessed together. Writing it rewrites them
// all: that is the form in which nvcc merges the writes to a pack into one.
template <class T, int kCount>
class Cell {
 public:
  ONEOP_FN Cell(T* first, int lane) : first_(first), lane_(lane) {}
  Cell(const Cell&) = default;

  ONEOP_FN operator Compute<T>() const {
#ifdef __CUDA_ARCH__
    if constexpr (std::is_const_v<T> && sizeof(WideAccess) == 16) {
      // Only as assembly does it stay one wide load, which then serves all the lanes.
      uint4 bits;
      asm("ld.global.nc.v4.u32 {%0, %1, %2, %3}, [%4];"
          : "=r"(bits.x), "=r"(bits.y), "=r"(bits.z), "=r"(bits.w)
          : "l"(first_));
      return bit_cast<WideAccess>(bits).at[lane_];
    }
#endif
    return first_[lane_];
  }

  ONEOP_FN Cell& operator=(Compute<T> value) {
    if constexpr (kCount > 1) {
      WideAccess all = *reinterpret_cast<WideAccess*>(first_);
      all.at[lane_] = value;
      *reinterpret_cast<WideAccess*>(first_) = all;
    } else {
      *first_ = value;
    }
    return *this;
  }
  // NOLINTNEXTLINE(bugprone-unhandled-self-assignment): it assigns the element
  ONEOP_FN Cell& operator=(const Cell& other) { return *this = Compute<T>(other); }
  ONEOP_FN Cell& operator+=(Compute<T> value) { return *this = Compute<T>(*this) + value; }
  ONEOP_FN Cell& operator-=(Compute<T> value) { return *this = Compute<T>(*this) - value; }
  ONEOP_FN Cell& operator*=(Compute<T> value) { return *this = Compute<T>(*this) * value; }
  ONEOP_FN Cell& operator/=(Compute<T> value) { return *this = Compute<T>(*this) / value; }

 private:
  struct alignas(kCount * sizeof(T)) WideAccess {
    std::remove_const_t<T> at[kCount];
  };

  T* first_;
  int lane_;
};

template <class Stored>
class RowView {
  using T = RowElement<Stored>;

 public:
  ONEOP_FN RowView(T* data, int64_t size, int64_t stride)
      : data_(data), size_(size), stride_(stride) {}

  // False for an omitted input and for a gradient that nobody wants.
  ONEOP_FN bool present() const { return size_ >= 0; }
  ONEOP_FN int64_t size() const { return size_; }

 protected:
  ONEOP_FN Cell<T, 1> cell(int64_t column) const { return {data_ + column * stride_, 0}; }
  ONEOP_FN Cell<T, 1> cell(OwnColumn column) const { return cell(int64_t{column}); }
  template <int kPack>
  ONEOP_FN auto cell(PackedColumn<kPack> column) const {
    constexpr int kCount = pack_alignment(kPack, sizeof(T)) / sizeof(T);
    const int lane = column.lane % kCount;
    return Cell<T, kCount>(data_ + column.first + (column.lane - lane), lane);
  }

 private:
  T* data_;
  int64_t size_;
  int64_t stride_;
};

}  // namespace detail

// One row of an input. Elements of the half types read as float.
template <class T>
class RowIn : public detail::RowView<const T> {
 public:
  using detail::RowView<const T>::RowView;

  template <class Column>
  ONEOP_FN Compute<T> operator[](Column column) const {
    return this->cell(column);
  }
};

// One row of an output. Within one loop, write it either at the loop's `i` or at columns that you
// compute, but not both. A half type that is read back may not have been rounded yet.
template <class T>
class RowOut : public detail::RowView<T> {
 public:
  using detail::RowView<T>::RowView;

  template <class Column>
  ONEOP_FN auto operator[](Column column) const {
    return this->cell(column);
  }
};

// An output with one axis, to which every row adds, as to the gradient of a weight. It starts at
// zero and is summed in a fixed order, with no atomics.
template <class T>
class SumOfRows : public detail::RowView<Compute<T>> {
 public:
  using detail::RowView<Compute<T>>::RowView;

  // `column` is the loop's `i`.
  template <class Column>
  ONEOP_FN void add(Column column, Compute<T> value) const {
    this->cell(column) += value;
  }
};

// A tensor with one value for each row: it has the first input's leading axes, and may have a last
// axis of 1.
template <class T>
class PerRowIn : public detail::RowView<const T> {
 public:
  using detail::RowView<const T>::RowView;

  ONEOP_FN Compute<T> get() const { return this->cell(0); }
};

template <class T>
class PerRowOut : public detail::RowView<T> {
 public:
  using detail::RowView<T>::RowView;

  // Does nothing if the output is not wanted.
  ONEOP_FN void set(Compute<T> value) const {
    if (this->size() > 0) this->cell(0) = value;
  }
};

// The loops over one row. Each takes a lambda `[&](auto i)`, whose `i` indexes the tensors' rows.
// Used as it comes, `i` gives the widest accesses; it also converts to int64_t for arithmetic.
class Row {
 public:
  // Row `number` of those that have the `leading` axes. `pack` is 0 if the rows allow none.
  ONEOP_FN Row(const Layout& leading, int64_t number, int64_t size, const detail::Crew& crew = {},
               int pack = 0)
      : leading_(&leading), number_(number), loop_(size, crew, pack) {}

  // Its position among the first input's leading axes.
  ONEOP_FN Index index() const { return leading_->index(number_, leading_->rank); }
  // The same, as a count in row-major order.
  ONEOP_FN int64_t number() const { return number_; }
  ONEOP_FN int64_t size() const { return loop_.size(); }

  // Calls fn(i) for each column, in any order. Later loops see what it wrote.
  template <class Fn>
  ONEOP_FN void each(const Fn& fn) const {
    detail::run_steps(loop_, fn);
  }

  // The sum of fn(i), in an order that is the same on every run and at any number of CPU threads.
  template <class Fn>
  ONEOP_FN auto sum(const Fn& fn) const {
    return reduce(fn, detail::Sum{});
  }

  // The largest and the smallest fn(i), or NaN if any is. An empty row gives -infinity and
  // +infinity, or an integer type's limits.
  template <class Fn>
  ONEOP_FN auto max(const Fn& fn) const {
    return reduce(fn, detail::Largest{});
  }
  template <class Fn>
  ONEOP_FN auto min(const Fn& fn) const {
    return reduce(fn, detail::Smallest{});
  }

  // The same row, for a derived kernel.
  ONEOP_FN Row derived(detail::Caller& caller, detail::Frame* frame) const {
    Row row = *this;
    row.loop_.derive(caller, frame);
    return row;
  }
  ONEOP_FN detail::Frame* frame() const { return loop_.frame(); }

 private:
  // A term may be an output's element, which `+` reads.
  template <class Fn, class Combine>
  ONEOP_FN auto reduce(const Fn& fn, const Combine& combine) const {
    return detail::reduce_steps(loop_, [&](auto i) { return +fn(i); }, combine);
  }

  const Layout* leading_;
  int64_t number_;
  detail::ColumnLoop loop_;
};

}  // namespace oneop
