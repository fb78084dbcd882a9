// How each C++ member type appears as an attribute: its kind, its default and how it is set.
#pragma once

#include <oneop/detail/definition.h>

#include <array>
#include <limits>
#include <optional>
#include <vector>

namespace oneop::detail {

// The primary template covers scalars. `i` is the position in a list.
template <class M>
struct Member {
  static_assert(std::is_same_v<M, float> || std::is_same_v<M, Extent> ||
                    (std::is_integral_v<M> && (std::is_signed_v<M> || std::is_same_v<M, bool>)),
                "oneop: an attribute is a float (not a double: ONNX stores 32 bits), int, int64_t, "
                "bool, oneop::Extent or std::string, or a std::array, std::vector or std::optional "
                "of them. Declare an enum with choice()");

  static void declare(Attribute& attribute) {
    attribute.kind = std::is_same_v<M, float>  ? ONEOP_FLOAT
                     : std::is_same_v<M, bool> ? ONEOP_BOOL
                                               : ONEOP_INT;
    if (std::is_same_v<M, Extent>) attribute.flags |= ONEOP_SYMBOLIC;
  }

  static void write(const M& member, Value& value) {
    if constexpr (std::is_same_v<M, float>) {
      value.floats.push_back(member);
    } else {
      value.ints.push_back(Extent(member).raw());
    }
  }

  static void read(M& member, const Attribute& self, const OneopValue& value, int64_t i = 0) {
    if constexpr (std::is_same_v<M, float>) {
      member = value.floats[i];
    } else if constexpr (std::is_same_v<M, Extent>) {
      member = Extent(value.ints[i]);
    } else {
      const int64_t number = value.ints[i].value;
      const int64_t low{std::numeric_limits<M>::min()};
      const int64_t high{std::numeric_limits<M>::max()};
      if (number < low || number > high) reject(self.name, text(low, " to ", high), number);
      member = static_cast<M>(number);
    }
  }
};

template <>
struct Member<std::string> {
  static void declare(Attribute& attribute) { attribute.kind = ONEOP_STRING; }
  static void write(const std::string& member, Value& value) { value.text = member; }
  static void read(std::string& member, const Attribute& /*self*/, const OneopValue& value) {
    member.assign(value.text, static_cast<size_t>(value.count));
  }
};

template <class List, int64_t kLength>
struct ListMember {
  using Item = typename List::value_type;
  static_assert(!std::is_same_v<Item, bool> && !std::is_same_v<Item, std::string>,
                "oneop: a list attribute holds ints or floats");

  static void declare(Attribute& attribute) {
    Member<Item>::declare(attribute);
    attribute.kind = attribute.kind == ONEOP_FLOAT ? ONEOP_FLOATS : ONEOP_INTS;
    attribute.length = kLength;
  }

  static void write(const List& member, Value& value) {
    for (const Item& item : member) Member<Item>::write(item, value);
  }

  static void read(List& member, const Attribute& self, const OneopValue& value) {
    if constexpr (kLength < 0) member.resize(static_cast<size_t>(value.count));
    int64_t i = 0;
    for (Item& item : member) Member<Item>::read(item, self, value, i++);
  }
};

template <class Item>
struct Member<std::vector<Item>> : ListMember<std::vector<Item>, -1> {};

template <class Item, size_t N>
struct Member<std::array<Item, N>> : ListMember<std::array<Item, N>, N> {};

template <class M>
struct Member<std::optional<M>> {
  static void declare(Attribute& attribute) {
    Member<M>::declare(attribute);
    attribute.flags |= ONEOP_OPTIONAL;
  }

  static void write(const std::optional<M>& member, Value& value) {
    if (member) throw std::logic_error("a std::optional attribute must be empty by default");
    value.kind = ONEOP_NONE;
  }

  static void read(std::optional<M>& member, const Attribute& self, const OneopValue& value) {
    Member<M>::read(member.emplace(), self, value);
  }
};

}  // namespace oneop::detail
