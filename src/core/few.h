// A list on the stack. In a small call, the heap would cost more than the kernel does.
#pragma once

#include <cstddef>
#include <new>
#include <type_traits>
#include <utility>

namespace oneop::core {

// Its user keeps within kMost items. Unlike an array, it constructs only those that are added.
template <class Item, size_t kMost>
class Few {
  static_assert(std::is_trivially_destructible_v<Item>);

 public:
  Few() {}  // NOLINT(modernize-use-equals-default): that would be deleted, for the union

  template <class... Arguments>
  Item& add(Arguments&&... arguments) {
    return *new (items_ + size_++) Item(std::forward<Arguments>(arguments)...);
  }

  Item* begin() { return items_; }
  Item* end() { return items_ + size_; }
  Item& operator[](size_t i) { return items_[i]; }

 private:
  size_t size_ = 0;
  union {
    Item items_[kMost];
  };
};

}  // namespace oneop::core
