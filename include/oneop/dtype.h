// Element types: their numbers, and sets of them.
#pragma once

#include <oneop/c_api.h>
#include <oneop/narrow_floats.h>

#include <cstdint>
#include <type_traits>

namespace oneop {

// Every dtype, in the order that messages list them: its enumerator, ONNX's number for it, which
// must be below 32, its C++ type, and PyTorch's and NumPy's name for it. All else derives from
// this.
#define ONEOP_DTYPES(X)                                  \
  X(boolean, 9, bool, "bool")                            \
  X(uint8, 2, uint8_t, "uint8")                          \
  X(int8, 3, int8_t, "int8")                             \
  X(uint16, 4, uint16_t, "uint16")                       \
  X(int16, 5, int16_t, "int16")                          \
  X(uint32, 12, uint32_t, "uint32")                      \
  X(int32, 6, int32_t, "int32")                          \
  X(int64, 7, int64_t, "int64")                          \
  X(float8_e4m3, 17, oneop::Float8E4M3, "float8_e4m3fn") \
  X(float8_e5m2, 19, oneop::Float8E5M2, "float8_e5m2")   \
  X(float16, 10, oneop::Half, "float16")                 \
  X(bfloat16, 16, oneop::BFloat16, "bfloat16")           \
  X(float32, 1, float, "float32")                        \
  X(float64, 11, double, "float64")

#define ONEOP_ENUMERATOR(name, number, Type, words) name = (number),
enum class DType : int32_t { unknown = 0, ONEOP_DTYPES(ONEOP_ENUMERATOR) };
#undef ONEOP_ENUMERATOR

#define ONEOP_ITEM(name, number, Type, words) DType::name,
constexpr DType kDtypes[] = {ONEOP_DTYPES(ONEOP_ITEM)};
#undef ONEOP_ITEM

// What torch.autocast does to a floating-point input. It never touches float64.
enum class Autocast { keep = ONEOP_KEEP, lower = ONEOP_LOWER, float32 = ONEOP_FLOAT32 };

const char* name_of(DType dtype);

namespace detail {
// In a derived kernel, T is a class that stands for a dtype and carries derivatives. Plain is that
// dtype, and Like gives the same kind of class for another.
template <class T>
struct Marked {
  using Plain = T;
  template <class Other>
  using Like = Other;
};
template <class T>
using Plain = typename Marked<std::remove_const_t<T>>::Plain;
}  // namespace detail

// For a tensor of another dtype than T, whose gradient is to be derived along with those of T:
// In<Tracked<float, T>>, or Tracked<Tensor, T>. In the forward kernel it is just Other.
template <class Other, class T>
using Tracked = typename detail::Marked<std::remove_const_t<T>>::template Like<Other>;

// The type in which to compute with values stored as T: float for the narrow floats, otherwise T.
template <class T>
using Compute =
    Tracked<std::conditional_t<is_narrow_float<detail::Plain<T>>, float, detail::Plain<T>>, T>;

template <class T>
constexpr DType dtype_of = DType::unknown;
template <class T>
inline constexpr DType dtype_of<const T> = dtype_of<T>;
#define ONEOP_DTYPE_OF(name, number, Type, words) \
  template <>                                     \
  inline constexpr DType dtype_of<Type> = DType::name;
ONEOP_DTYPES(ONEOP_DTYPE_OF)
#undef ONEOP_DTYPE_OF

// A dtype variable: the tensors declared with the same name have the same dtype, one of a set.
struct TypeVariable {
  const char* name;
  uint32_t dtypes;
};

template <class... Ts>
struct Types {
#define ONEOP_SPELL(name, number, Type, words) " " #Type
  static_assert(((dtype_of<Ts> != DType::unknown) && ...),
                "oneop: a tensor holds one of" ONEOP_DTYPES(ONEOP_SPELL));
#undef ONEOP_SPELL
  static constexpr uint32_t kMask = ((1U << static_cast<int>(dtype_of<Ts>)) | ...);

  static constexpr TypeVariable named(const char* name) { return {name, kMask}; }

  // Calls fn(T{}) for the T of this set that `dtype` names, and says whether there was one.
  template <class Fn>
  static bool visit(DType dtype, Fn&& fn) {
    return ((dtype == dtype_of<Ts> && (fn(Ts{}), true)) || ...);
  }
};

using Floating = Types<Half, BFloat16, float, double>;
using NarrowFloats = Types<Float8E4M3, Float8E5M2, Half, BFloat16>;
// The set of every dtype that has fractions.
constexpr uint32_t kAnyFloat = Floating::kMask | NarrowFloats::kMask;

// Whether a set such as Types::kMask holds this dtype.
constexpr bool holds(uint32_t set, DType dtype) {
  return (set >> static_cast<int>(dtype) & 1U) != 0;
}
constexpr bool is_floating(DType dtype) { return holds(kAnyFloat, dtype); }
// What Compute<T> is for a type.
constexpr DType widened(DType dtype) {
  return holds(NarrowFloats::kMask, dtype) ? DType::float32 : dtype;
}

namespace detail {
template <class Ignored, class... Ts>
using TypesAfter = Types<Ts...>;
}  // namespace detail

#define ONEOP_TYPE(name, number, Type, words) , Type
using AnyType = detail::TypesAfter<void ONEOP_DTYPES(ONEOP_TYPE)>;
#undef ONEOP_TYPE

// In bytes, or 0 for a dtype that no operator takes.
inline int size_of(DType dtype) {
  int size = 0;
  AnyType::visit(dtype, [&](auto zero) { size = sizeof zero; });
  return size;
}

// For a tensor that always has one dtype.
constexpr TypeVariable boolean = Types<bool>::named("bool");
constexpr TypeVariable float8_e4m3 = Types<Float8E4M3>::named("float8_e4m3fn");
constexpr TypeVariable float8_e5m2 = Types<Float8E5M2>::named("float8_e5m2");
constexpr TypeVariable float32 = Types<float>::named("float32");
constexpr TypeVariable float64 = Types<double>::named("float64");
constexpr TypeVariable int32 = Types<int32_t>::named("int32");
constexpr TypeVariable int64 = Types<int64_t>::named("int64");

}  // namespace oneop
