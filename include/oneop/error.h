// How an operator refuses an argument. The toolkit puts the operator's name in front.
#pragma once

#include <oneop/c_api.h>

#include <stdexcept>
#include <string>
#include <type_traits>

namespace oneop {

class Extent;
class Shape;

namespace detail {
std::string describe(double number);
std::string describe(const Extent& extent);
std::string describe(const Shape& shape);
inline std::string describe(const std::string& words) { return words; }
template <class T, std::enable_if_t<std::is_integral_v<T>, int> = 0>
std::string describe(T number) {
  return std::to_string(number);
}
}  // namespace detail

// Joins strings, numbers, extents and shapes into one message.
template <class... Parts>
std::string text(const Parts&... parts) {
  return (std::string() + ... + detail::describe(parts));
}

// Raises "<argument>: expected <expected>, got <got>".
template <class... Parts>
[[noreturn]] void reject(const char* argument, const std::string& expected, const Parts&... got) {
  throw std::invalid_argument(text(argument, ": expected ", expected, ", got ", got...));
}

}  // namespace oneop
