// Reads and writes elements whose dtype is known only when running.
#pragma once

#include <oneop/detail/neighbours.h>

namespace oneop {

// NOLINTBEGIN(bugprone-macro-parentheses): the macros take types

// Reads element `offset` of an array of any dtype, as a C. An absent tensor reads as 0.
template <class C>
ONEOP_FN C load(const void* data, DType dtype, int64_t offset) {
#define ONEOP_CASE(name, number, Type, words) \
  case DType::name: return C(Compute<Type>(static_cast<const Type*>(data)[offset]));
  switch (dtype) {
    ONEOP_DTYPES(ONEOP_CASE)
    case DType::unknown: break;
  }
#undef ONEOP_CASE
  return C(0);
}

// Writes element `offset` of an array of any dtype, converting as static_cast does.
template <class C>
ONEOP_FN void store(void* data, DType dtype, int64_t offset, C value) {
#define ONEOP_CASE(name, number, Type, words) \
  case DType::name: static_cast<Type*>(data)[offset] = Compute<Type>(value); break;
  switch (dtype) {
    ONEOP_DTYPES(ONEOP_CASE)
    case DType::unknown: break;
  }
#undef ONEOP_CASE
}

// NOLINTEND(bugprone-macro-parentheses)

namespace detail {
// The rare conversions stay out of a kernel's main code.
template <class C>
ONEOP_NEVER_INLINE ONEOP_PURE C load_rare(const void* data, DType dtype, int64_t offset) {
  return load<C>(data, dtype, offset);
}
template <class C>
ONEOP_NEVER_INLINE void store_rare(void* data, DType dtype, int64_t offset, C value) {
  store(data, dtype, offset, value);
}

template <class C>
ONEOP_FN C load_any(const void* data, DType dtype, int64_t at) {
  if (dtype == dtype_of<C>) return static_cast<const C*>(data)[at];
  if constexpr (std::is_same_v<C, float>) {
    if (dtype == DType::bfloat16) return static_cast<const BFloat16*>(data)[at];
    if (dtype == DType::float16) return static_cast<const Half*>(data)[at];
  }
  if constexpr (std::is_same_v<C, int64_t>) {
    if (dtype == DType::int32) return static_cast<const int32_t*>(data)[at];
  }
  return load_rare<C>(data, dtype, at);
}

template <class C>
ONEOP_FN void store_any(void* data, DType dtype, int64_t at, C value) {
  if (dtype == dtype_of<C>) return void(static_cast<C*>(data)[at] = value);
  if constexpr (std::is_same_v<C, float>) {
    if (dtype == DType::bfloat16) return void(static_cast<BFloat16*>(data)[at] = value);
    if (dtype == DType::float16) return void(static_cast<Half*>(data)[at] = value);
  }
  store_rare(data, dtype, at, value);
}

// Takes the place of a pointer to such elements, which it reads as a C.
template <class C>
struct Converting {
  const void* data;
  ONEOP_IN_REGISTERS int64_t offset;
  DType dtype;

  ONEOP_FN Converting(const void* first, DType stored, int64_t distance = 0)
      : data(first), offset(distance), dtype(stored) {}
  ONEOP_FN Converting(const Converting& other)
      : Converting(other.data, other.dtype, other.offset) {}

  ONEOP_FN Converting operator+(int64_t distance) const { return {data, dtype, offset + distance}; }
  ONEOP_FN C operator[](int64_t distance) const {
    return load_any<C>(data, dtype, offset + distance);
  }

  template <class T>
  ONEOP_FN const T* as() const {
    return static_cast<const T*>(data) + offset;
  }
};

// Vectors are loaded from C's own dtype, and for float from the half types.
template <class Target, class C>
ONEOP_FN bool can_load(const Converting<C>& from, uint32_t lanes) {
  if (ONEOP_LIKELY(from.dtype == dtype_of<C>))
    return can_load<Target>(from.template as<C>(), lanes);
  return std::is_same_v<C, float> && oneop::holds(Types<Half, BFloat16>::kMask, from.dtype) &&
         can_load<Target>(from.template as<Half>(), lanes);
}

template <class Target, class C>
ONEOP_FN Loaded<C, Target> load_lanes(const Converting<C>& from, uint32_t lanes) {
  if constexpr (std::is_same_v<C, float>) {
    if (from.dtype != DType::float32) {
      return from.dtype == DType::bfloat16 ? load_lanes<Target>(from.template as<BFloat16>(), lanes)
                                           : load_lanes<Target>(from.template as<Half>(), lanes);
    }
  }
  return load_lanes<Target>(from.template as<C>(), lanes);
}

template <class C>
ONEOP_NEVER_INLINE ONEOP_PURE LaneArray<C, kMostLanes> gather_converted(const void* data,
                                                                        DType dtype, int64_t first,
                                                                        int64_t step,
                                                                        uint32_t lanes) {
  return gather_lanes<C>(lanes,
                         [&](int lane) { return load_any<C>(data, dtype, first + lane * step); });
}

template <class C>
ONEOP_FN auto gather_evenly(const Converting<C>& from, int64_t step, uint32_t lanes) {
  return gather_converted<C>(from.data, from.dtype, from.offset, step, lanes);
}

}  // namespace detail

}  // namespace oneop
