// Element types: their numbers, the two half types, and sets of them.
#pragma once

#include <oneop/c_api.h>
#include <oneop/config.h>

#include <cstdint>
#include <cstring>
#include <type_traits>

namespace oneop {

// Every dtype, in the order that messages list them: its enumerator, ONNX's number for it, which
// must be below 32, its C++ type, and PyTorch's and NumPy's name for it. All else derives from
// this.
#define ONEOP_DTYPES(X)                        \
  X(boolean, 9, bool, "bool")                  \
  X(uint8, 2, uint8_t, "uint8")                \
  X(int8, 3, int8_t, "int8")                   \
  X(uint16, 4, uint16_t, "uint16")             \
  X(int16, 5, int16_t, "int16")                \
  X(uint32, 12, uint32_t, "uint32")            \
  X(int32, 6, int32_t, "int32")                \
  X(int64, 7, int64_t, "int64")                \
  X(float16, 10, oneop::Half, "float16")       \
  X(bfloat16, 16, oneop::BFloat16, "bfloat16") \
  X(float32, 1, float, "float32")              \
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

template <class To, class From>
ONEOP_FN To bit_cast(From from) {
  static_assert(sizeof(To) == sizeof(From));
  To to;
  memcpy(static_cast<void*>(&to), static_cast<const void*>(&from), sizeof(To));
  return to;
}

// IEEE binary16. The conversions round to even and have no branches, so loops over them vectorise.
struct Half {
  uint16_t bits;

  Half() = default;

  ONEOP_FN Half(float value) {
#ifdef __CUDA_ARCH__
    asm("cvt.rn.f16.f32 %0, %1;" : "=h"(bits) : "f"(value));
#else
    const uint32_t sign = bit_cast<uint32_t>(value) & 0x80000000U;
    const auto given = static_cast<int32_t>(bit_cast<uint32_t>(value) ^ sign);
    const uint32_t size = given < 143 << 23 ? given : 143 << 23;  // 65536 rounds to infinity
    // Adding 2^13 times its power of two makes the hardware round to a half's digits.
    const uint32_t power = (size > 113U << 23 ? size : 113U << 23) & 0x7F800000U;
    const auto sum =
        bit_cast<uint32_t>(bit_cast<float>(size) + bit_cast<float>(power + (13U << 23)));
    const uint32_t nan = static_cast<uint32_t>(0x7F800000 - given) >> 31 << 9;
    bits =
        static_cast<uint16_t>(((sum & 0xFFFU) + ((power - (113U << 23)) >> 13)) | nan | sign >> 16);
#endif
  }

  ONEOP_FN operator float() const {
#ifdef __CUDA_ARCH__
    float value;
    asm("cvt.f32.f16 %0, %1;" : "=f"(value) : "h"(bits));
    return value;
#else
    const auto top = static_cast<int32_t>(uint32_t{bits} << 16);
    const int32_t size = (top >> 3) & 0x0FFFE000;
    const int32_t special = ((0x0F7FFFFF - size) >> 31) & 0x7F800000;  // for infinity and NaN
    // Each reading is too large where the other is right.
    const int32_t normal = size + (112 << 23);
    const auto subnormal = bit_cast<int32_t>(bit_cast<float>(size + (113 << 23)) - 0x1p-14F);
    return bit_cast<float>((subnormal < normal ? subnormal : normal) | special | (top & INT32_MIN));
#endif
  }
};

// The upper half of a float.
struct BFloat16 {
  uint16_t bits;

  BFloat16() = default;

  ONEOP_FN BFloat16(float value) {
#if defined(__CUDA_ARCH__) && __CUDA_ARCH__ >= 800
    asm("cvt.rn.bf16.f32 %0, %1;" : "=h"(bits) : "f"(value));
#else
    const auto whole = bit_cast<uint32_t>(value);
    const uint32_t rounded = whole + 0x7FFFU + ((whole >> 16) & 1U);
    const bool nan = value != value;  // NOLINT(misc-redundant-expression)
    bits = static_cast<uint16_t>((nan ? 0x7FC00000U : rounded) >> 16);
#endif
  }

  ONEOP_FN operator float() const { return bit_cast<float>(uint32_t{bits} << 16); }
};

template <class T>
constexpr bool is_half = std::is_same_v<T, Half> || std::is_same_v<T, BFloat16>;

namespace detail {
template <class T>
ONEOP_FN void refuse_accumulating_in() {
  static_assert(!is_half<T>,
                "oneop: a half type would round after every step. Accumulate in a "
                "oneop::Compute<T> and assign it once, or take the output as oneop::SumOut<T>");
}
}  // namespace detail

// NOLINTBEGIN(bugprone-macro-parentheses)
#define ONEOP_REFUSE(op)                                             \
  template <class T, class X, std::enable_if_t<is_half<T>, int> = 0> \
  ONEOP_FN T& operator op(T& half, const X& /*value*/) {             \
    detail::refuse_accumulating_in<T>();                             \
    return half;                                                     \
  }
ONEOP_REFUSE(+=)
ONEOP_REFUSE(-=)
ONEOP_REFUSE(*=)
ONEOP_REFUSE(/=)
#undef ONEOP_REFUSE
// NOLINTEND(bugprone-macro-parentheses)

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

// The type in which to compute with values stored as T: float for the half types, otherwise T.
template <class T>
using Compute = Tracked<std::conditional_t<is_half<detail::Plain<T>>, float, detail::Plain<T>>, T>;

// The same, for a dtype.
constexpr DType widened(DType dtype) {
  return dtype == DType::float16 || dtype == DType::bfloat16 ? DType::float32 : dtype;
}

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

// Whether a set such as Types::kMask holds this dtype.
constexpr bool holds(uint32_t set, DType dtype) {
  return (set >> static_cast<int>(dtype) & 1U) != 0;
}
constexpr bool is_floating(DType dtype) { return holds(Floating::kMask, dtype); }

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
constexpr TypeVariable float32 = Types<float>::named("float32");
constexpr TypeVariable float64 = Types<double>::named("float64");
constexpr TypeVariable int32 = Types<int32_t>::named("int32");
constexpr TypeVariable int64 = Types<int64_t>::named("int64");

}  // namespace oneop
