// Strided views of the host's tensors: what a kernel reads and writes.
#pragma once

#include <oneop/c_api.h>
#include <oneop/detail/place.h>
#include <oneop/dtype.h>

#include <stdexcept>
#include <string>

namespace oneop {

// A position in a tensor, one coordinate for each axis.
struct Index {
  int64_t at[ONEOP_MAX_RANK];
  int rank;

  ONEOP_FN int64_t operator[](int axis) const { return at[axis < 0 ? axis + rank : axis]; }
};

// Extents and strides, in elements. Negative axes count from the end.
struct Layout {
  int rank = ONEOP_ABSENT;
  int64_t shape[ONEOP_MAX_RANK] = {};
  int64_t strides[ONEOP_MAX_RANK] = {};

  // False for an omitted input and for a gradient that nobody wants.
  ONEOP_FN bool present() const { return rank != ONEOP_ABSENT; }
  ONEOP_FN int64_t size(int axis) const { return shape[axis < 0 ? axis + rank : axis]; }
  ONEOP_FN int64_t stride(int axis) const { return strides[axis < 0 ? axis + rank : axis]; }

  ONEOP_FN int64_t count() const {
    int64_t product = present() ? 1 : 0;
    for (int axis = 0; axis < rank; ++axis) product *= shape[axis];
    return product;
  }

  // The offset of an element. Coordinates left off the end are 0.
  template <class... Coordinates>
  ONEOP_FN int64_t offset(Coordinates... coordinates) const {
    int64_t sum = 0;
    [[maybe_unused]] int axis = 0;
    ((sum += static_cast<int64_t>(coordinates) * strides[axis++]), ...);
    return sum;
  }

  ONEOP_FN int64_t offset(const Index& index) const {
    int64_t sum = 0;
    for (int axis = 0; axis < index.rank; ++axis) sum += index.at[axis] * strides[axis];
    return sum;
  }

  // Whether there is an element at these coordinates, in each lane if they differ.
  template <class... Coordinates>
  ONEOP_FN auto contains(const Coordinates&... coordinates) const {
    const bool there = detail::has_axes(rank, sizeof...(coordinates));
    return contains_from(0, there, coordinates...);
  }

  ONEOP_FN bool contains(const Index& index) const {
    bool inside = detail::has_axes(rank, index.rank);
    for (int axis = 0; axis < index.rank; ++axis) {
      inside = inside && uint64_t(index.at[axis]) < uint64_t(shape[axis]);
    }
    return inside;
  }

  // The position of element number `flat`, in row-major order, among the first `axes` axes.
  ONEOP_FN Index index(int64_t flat, int axes) const {
    Index result{{}, axes};
    for (int axis = axes - 1; axis > 0; --axis) {
      result.at[axis] = flat % shape[axis];
      flat /= shape[axis];
    }
    result.at[0] = flat;
    return result;
  }

  // Moves `position` to the start of the next row.
  void next_row(Index& position) const {
    position.at[position.rank - 1] = 0;
    for (int axis = position.rank - 2; axis >= 0 && ++position.at[axis] == shape[axis]; --axis) {
      position.at[axis] = 0;
    }
  }

  // The same elements, with one more axis, of extent 1, at `axis`.
  ONEOP_FN void unsqueeze(int axis) {
#ifndef __CUDA_ARCH__
    if (rank >= ONEOP_MAX_RANK || axis < 0 || axis > rank) {
      throw std::logic_error("unsqueeze() has no room for that axis");
    }
#endif
    ++rank;
    detail::unrolled<ONEOP_MAX_RANK - 1>([&](int k) {
      const int moved = ONEOP_MAX_RANK - 1 - k;
      if (moved <= axis) return;
      shape[moved] = shape[moved - 1];
      strides[moved] = strides[moved - 1];
    });
    shape[axis] = 1;
    strides[axis] = 0;
  }
  // The same elements as `like` has, repeated by NumPy's rule, leaving the last `kept` axes alone.
  void expand(const Layout& like, int kept = 0);
  // Refuses the argument `name` unless expand(like) would succeed. `axes` says which these are.
  void expect_broadcast(const Layout& like, const char* name, const char* axes) const;

 private:
  template <class Truth>
  ONEOP_FN Truth contains_from(int /*axis*/, const Truth& so_far) const {
    return so_far;
  }
  template <class Truth, class First, class... Rest>
  ONEOP_FN auto contains_from(int axis, const Truth& so_far, const First& first,
                              const Rest&... rest) const {
    static_assert(std::is_integral_v<detail::NumberOf<First>>,
                  "oneop: a coordinate is an integer. Convert it with oneop::cast<int>(x)");
    return contains_from(axis + 1, so_far && cast<uint64_t>(first) < uint64_t(shape[axis]),
                         rest...);
  }
};

namespace detail {
template <bool kChecked, class Target, class Axes, class Pointer>
ONEOP_FN auto footprint(const Axes& layout, Pointer data, const Index& index) {
  const bool there = !kChecked || layout.contains(index);
  EvenOffsets<false> offsets;
  offsets.first = there ? layout.offset(index) : 0;
  return Footprint<Target, Pointer, EvenOffsets<false>>{data, offsets, there ? 1U : 0U, 1};
}
}  // namespace detail

// A tensor whose element type is known when compiling.
template <class T>
struct View : Layout {
  T* data = nullptr;

  // A reference to the element. At coordinates that differ between lanes it is each lane's value,
  // which an output lets you assign to.
  template <class... Coordinates>
  ONEOP_FN decltype(auto) operator()(const Coordinates&... coordinates) const {
    if constexpr ((detail::varies<Coordinates> || ...)) {
      const auto elements = footprint<false>(coordinates...);
      if constexpr (std::is_const_v<T>) {
        return elements.read();
      } else {
        return detail::Place(elements);
      }
    } else {
      return data[offset(coordinates...)];
    }
  }

  // The element's value, or zero outside the tensor and in an absent one. Half types give float.
  template <class... Coordinates>
  ONEOP_FN auto or_zero(const Coordinates&... coordinates) const {
    if constexpr ((detail::varies<Coordinates> || ...)) {
      return footprint<true>(coordinates...).read_or_zero();
    } else {
      return contains(coordinates...) ? Compute<T>(data[offset(coordinates...)]) : Compute<T>(0);
    }
  }

  // An output's element to assign to, where nothing happens outside the tensor.
  template <class... Coordinates>
  ONEOP_FN auto if_inside(const Coordinates&... coordinates) const {
    static_assert(!std::is_const_v<T>, "oneop: if_inside() writes. Read with or_zero()");
    return detail::Place(footprint<true>(coordinates...));
  }

  // `length` positions of one axis, from `start`.
  View narrow(int axis, int64_t start, int64_t length) const {
    View part = *this;
    if (count() > 0) part.data += start * stride(axis);
    if (present()) part.shape[axis < 0 ? axis + rank : axis] = length;
    return part;
  }

  template <bool kChecked, class... Coordinates>
  ONEOP_FN auto footprint(const Coordinates&... coordinates) const {
    using Target = detail::TargetOrOneLane<Coordinates...>;
    return detail::footprint<kChecked, Target>(*this, data, coordinates...);
  }
};

template <class T>
using In = View<const T>;
template <class T>
using Out = View<T>;

// A tensor whose element type is known only when running, for a second dtype variable.
struct Tensor : Layout {
  void* data = nullptr;
  DType dtype = DType::unknown;
  const char* name = "a tensor";  // for messages, so not to be read on the GPU

  Tensor() = default;
  explicit Tensor(const OneopTensor& raw);

  template <class T>
  View<T> as() const {
    expect_dtype(dtype_of<T>);
    return {*this, static_cast<T*>(data)};
  }
  void expect_dtype(DType viewed) const;

  // An element, converted to C. An absent tensor reads as 0.
  template <class C, class... Coordinates>
  ONEOP_FN auto get(const Coordinates&... coordinates) const;
  // Converts `value`, and makes it the element.
  template <class C, class... Coordinates>
  ONEOP_FN void set(C value, const Coordinates&... coordinates) const;
};

// Between lanes, C's own dtype and the half types are read as vectors, and others one by one.
template <class C, class... Coordinates>
ONEOP_FN auto Tensor::get(const Coordinates&... coordinates) const {
  using Wanted = detail::Plain<C>;
  if constexpr ((detail::varies<Coordinates> || ...)) {
    const detail::Converting<Compute<Wanted>> elements(data, dtype);
    return detail::footprint<false, detail::TargetOf<Coordinates...>>(*this, elements,
                                                                      coordinates...)
        .read();
  } else {
    return detail::load_any<Wanted>(data, dtype, offset(coordinates...));
  }
}

template <class C, class... Coordinates>
ONEOP_FN void Tensor::set(C value, const Coordinates&... coordinates) const {
  if constexpr ((detail::varies<Coordinates> || ...)) {
    using Target = detail::TargetOf<Coordinates...>;
    using Number = detail::NumberOf<C>;
    const detail::Pack<Number, Target> all(value);
    const auto at =
        detail::footprint<false, Target>(*this, static_cast<Number*>(data), coordinates...);
    if (dtype == dtype_of<Number>) return at.write(all);
    const auto values = all.lanes();
    detail::for_lanes(at.lanes, [&](int lane) {
      detail::store_any(data, dtype, at.offsets[lane], values[lane]);
    });
  } else {
    detail::store_any(data, dtype, offset(coordinates...), value);
  }
}

}  // namespace oneop
