// Shapes whose extents may be symbolic: what a shape rule reads and writes.
#pragma once

#include <oneop/c_api.h>
#include <oneop/dtype.h>
#include <oneop/error.h>

#include <initializer_list>

namespace oneop {

// An integer when the operator runs, and the host's own symbol when it is compiled or exported.
class Extent {
 public:
  constexpr Extent(int64_t value = 0) : raw_{value, nullptr} {}
  constexpr explicit Extent(const OneopExtent& raw) : raw_(raw) {}

  const OneopExtent& raw() const { return raw_; }
  bool symbolic() const { return raw_.algebra != nullptr; }

  // For kernels, where every extent is an integer. A shape rule must not call it.
  ONEOP_FN int64_t value() const { return raw_.value; }

 private:
  OneopExtent raw_;
};

// Arithmetic refuses to overflow, and divisors must be positive.
Extent operator+(const Extent& a, const Extent& b);
Extent operator-(const Extent& a, const Extent& b);
Extent operator*(const Extent& a, const Extent& b);
Extent floor_div(const Extent& a, const Extent& b);
Extent ceil_div(const Extent& a, const Extent& b);
Extent min(const Extent& a, const Extent& b);
Extent max(const Extent& a, const Extent& b);

// A comparison of extents, for Shape::require.
struct Requirement {
  OneopOperation relation;
  Extent a, b;

  template <class T, std::enable_if_t<std::is_same_v<T, bool>, int> = 0>
  operator T() const {
    static_assert(!std::is_same_v<T, bool>,
                  "oneop: a shape rule cannot branch on an extent, which may be symbolic. Use "
                  "a shape.require(a == b, \"...\") for each condition, or oneop::require for an "
                  "attribute, or oneop::min and oneop::max");
    return false;
  }
};

inline Requirement operator==(const Extent& a, const Extent& b) { return {ONEOP_EQUAL, a, b}; }
inline Requirement operator<=(const Extent& a, const Extent& b) { return {ONEOP_AT_MOST, a, b}; }
inline Requirement operator>=(const Extent& a, const Extent& b) { return b <= a; }
inline Requirement operator<(const Extent& a, const Extent& b) { return a + 1 <= b; }
inline Requirement operator>(const Extent& a, const Extent& b) { return b < a; }

namespace detail {
// Whether it is known to hold, with no help from the host.
bool holds(const Requirement& requirement);
void enforce(const Requirement& requirement, const std::string& violation);
}  // namespace detail

// For an attribute that is an Extent: like reject(), unless the requirement holds.
template <class... Parts>
void require(const Requirement& requirement, const char* argument, const char* expected,
             const Parts&... got) {
  if (!detail::holds(requirement))
    detail::enforce(requirement, text(argument, ": expected ", expected, ", got ", got...));
}

// Negative axes count from the end.
class Shape {
 public:
  Shape() = default;
  Shape(std::initializer_list<Extent> extents);
  // `input` is the position of the input that this shape describes, or -1.
  Shape(const OneopShape& raw, const char* name, int input);

  bool present() const { return rank_ != ONEOP_ABSENT; }
  int rank() const { return rank_; }
  DType dtype() const { return dtype_; }

  const Extent& operator[](int axis) const { return extents_[position(axis)]; }
  Extent& operator[](int axis) { return extents_[position(axis)]; }
  void append(const Extent& extent);

  // Turns the value of the attribute `argument` into an axis in [0, rank), or rejects it.
  int axis(int64_t value, const char* argument) const;

  // Rejects this input, with "<name>: expected <expected>, got <shape>", unless the claim holds.
  void require(bool holds, const char* expected) const;
  void require(const Requirement& requirement, const char* expected) const;
  // Likewise, unless it has the rank and extents of `other`.
  void require_like(const Shape& other, const char* expected) const;

  // The common value of two extents that are equal unless one is 1. Otherwise rejects this input.
  Extent broadcast(const Extent& a, const Extent& b, const char* expected) const;

  // The shape to which this input and `other` broadcast, by NumPy's rule.
  Shape broadcast(const Shape& other) const;

  // Gives this output its axis `channel_axis` innermost in memory whenever `input` has. A copy of
  // an input's shape follows that input already, with channels on axis 1.
  void follow(const Shape& input, int channel_axis);

  OneopShape raw() const;

 private:
  int position(int axis) const;

  const char* name_ = "output";
  DType dtype_ = DType::unknown;
  int rank_ = 0;
  int follows_ = -1;
  int channel_axis_ = 1;
  Extent extents_[ONEOP_MAX_RANK];
};

}  // namespace oneop
