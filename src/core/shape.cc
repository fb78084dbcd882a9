// Evaluates shape rules: on integers here, and through the host's algebra for symbols.
#include <oneop/shape.h>

#include <algorithm>
#include <cstdio>
#include <cstdlib>

namespace oneop {
namespace {

Extent symbolically(OneopOperation operation, const Extent& a, const Extent& b,
                    const std::string& violation = "") {
  const OneopAlgebra* algebra = (a.symbolic() ? a : b).raw().algebra;
  OneopExtent result{};
  if (algebra->apply(algebra, operation, &a.raw(), &b.raw(), violation.c_str(), &result) != 0) {
    throw std::invalid_argument(violation.empty() ? "the host cannot evaluate the shape rule"
                                                  : violation);
  }
  return Extent(result);
}

Extent combine(OneopOperation operation, const Extent& a, const Extent& b) {
  const int64_t x = a.value();
  const int64_t y = b.value();
  const bool divides = operation == ONEOP_FLOOR_DIVIDE || operation == ONEOP_CEIL_DIVIDE;
  if (divides && !b.symbolic() && y <= 0) reject("shape rule", "a positive divisor", y);
  if (a.symbolic() || b.symbolic()) return symbolically(operation, a, b);

  int64_t result = 0;
  bool overflow = false;
  switch (operation) {
    case ONEOP_ADD: overflow = __builtin_add_overflow(x, y, &result); break;
    case ONEOP_SUBTRACT: overflow = __builtin_sub_overflow(x, y, &result); break;
    case ONEOP_MULTIPLY: overflow = __builtin_mul_overflow(x, y, &result); break;
    case ONEOP_FLOOR_DIVIDE: return x / y - (x % y < 0 ? 1 : 0);
    case ONEOP_CEIL_DIVIDE: return x / y + (x % y > 0 ? 1 : 0);
    case ONEOP_MIN: return std::min(x, y);
    default: return std::max(x, y);
  }
  if (overflow)
    reject("shape rule", "extents that fit in 64 bits", "an overflow from ", x, " and ", y);
  return result;
}

bool is_one(const Extent& extent) { return !extent.symbolic() && extent.value() == 1; }

}  // namespace

Extent operator+(const Extent& a, const Extent& b) { return combine(ONEOP_ADD, a, b); }
Extent operator-(const Extent& a, const Extent& b) { return combine(ONEOP_SUBTRACT, a, b); }
Extent operator*(const Extent& a, const Extent& b) { return combine(ONEOP_MULTIPLY, a, b); }
Extent floor_div(const Extent& a, const Extent& b) { return combine(ONEOP_FLOOR_DIVIDE, a, b); }
Extent ceil_div(const Extent& a, const Extent& b) { return combine(ONEOP_CEIL_DIVIDE, a, b); }
Extent min(const Extent& a, const Extent& b) { return combine(ONEOP_MIN, a, b); }
Extent max(const Extent& a, const Extent& b) { return combine(ONEOP_MAX, a, b); }

bool detail::holds(const Requirement& requirement) {
  const auto& [relation, a, b] = requirement;
  if (a.symbolic() || b.symbolic()) return false;
  return relation == ONEOP_EQUAL ? a.value() == b.value() : a.value() <= b.value();
}

void detail::enforce(const Requirement& requirement, const std::string& violation) {
  const auto& [relation, a, b] = requirement;
  if (!a.symbolic() && !b.symbolic()) throw std::invalid_argument(violation);
  symbolically(relation, a, b, violation);
}

Shape::Shape(std::initializer_list<Extent> extents) {
  for (const Extent& extent : extents) append(extent);
}

Shape::Shape(const OneopShape& raw, const char* name, int input)
    : name_(name), dtype_(static_cast<DType>(raw.dtype)), rank_(raw.rank), follows_(input) {
  if (rank_ > ONEOP_MAX_RANK) reject(name, text("at most ", ONEOP_MAX_RANK, " axes"), rank_);
  for (int axis = 0; axis < rank_; ++axis) extents_[axis] = Extent(raw.extents[axis]);
}

int Shape::position(int axis) const {
  if (axis < -rank_ || axis >= rank_) {
    reject(name_, text("at least ", axis < 0 ? -axis : axis + 1, " axes"), *this);
  }
  return axis < 0 ? axis + rank_ : axis;
}

void Shape::append(const Extent& extent) {
  if (rank_ == ONEOP_MAX_RANK) reject(name_, text("at most ", ONEOP_MAX_RANK, " axes"), rank_ + 1);
  extents_[rank_++] = extent;
}

int Shape::axis(int64_t value, const char* argument) const {
  require(rank_ > 0, "at least one axis");
  if (value < -rank_ || value >= rank_) {
    reject(argument, text("an axis of ", name_, ", from ", -rank_, " to ", rank_ - 1), value);
  }
  return position(static_cast<int>(value));
}

void Shape::require(bool holds, const char* expected) const {
  if (!holds) reject(name_, expected, *this);
}

void Shape::require(const Requirement& requirement, const char* expected) const {
  oneop::require(requirement, name_, expected, *this);
}

void Shape::require_like(const Shape& other, const char* expected) const {
  require(rank_ == other.rank_, expected);
  for (int axis = 0; axis < rank_; ++axis) require(extents_[axis] == other[axis], expected);
}

Extent Shape::broadcast(const Extent& a, const Extent& b, const char* expected) const {
  if (is_one(a)) return b;
  if (is_one(b)) return a;
  if (a.symbolic() || b.symbolic()) {
    return symbolically(ONEOP_BROADCAST, a, b,
                        text(name_, ": expected ", expected, ", got ", *this));
  }
  require(a.value() == b.value(), expected);
  return a;
}

Shape Shape::broadcast(const Shape& other) const {
  Shape result = rank_ > other.rank_ ? *this : other;
  for (int axis = -std::min(rank_, other.rank_); axis < 0; ++axis) {
    result[axis] =
        broadcast(other[axis], (*this)[axis], "a shape that broadcasts with the other inputs");
  }
  return result;
}

void Shape::follow(const Shape& input, int channel_axis) {
  follows_ = input.follows_;
  channel_axis_ = channel_axis;
}

OneopShape Shape::raw() const {
  OneopShape raw{static_cast<int32_t>(dtype_), rank_, {}, follows_, channel_axis_};
  for (int axis = 0; axis < rank_; ++axis) raw.extents[axis] = extents_[axis].raw();
  return raw;
}

std::string detail::describe(double number) {
  // The fewest digits that give back the same float, since attributes are floats.
  char digits[32];
  for (int precision = 6; precision <= 9; ++precision) {
    std::snprintf(digits, sizeof digits, "%.*g", precision, number);
    if (std::strtof(digits, nullptr) == static_cast<float>(number)) break;
  }
  std::string words = digits;
  std::replace(words.begin(), words.end(), ',', '.');  // whatever the locale
  return words;
}

std::string detail::describe(const Extent& extent) {
  return extent.symbolic() ? "?" : std::to_string(extent.value());
}

std::string detail::describe(const Shape& shape) {
  if (!shape.present()) return "nothing";
  std::string words = "[";
  for (int axis = 0; axis < shape.rank(); ++axis) words += text(axis == 0 ? "" : ", ", shape[axis]);
  return words + "]";
}

}  // namespace oneop
