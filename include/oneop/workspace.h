// Divides a kernel's scratch memory into typed arrays.
#pragma once

#include <oneop/context.h>
#include <oneop/view.h>

#include <initializer_list>

namespace oneop {

// Make the same take() calls in workspace(), which returns bytes(), and in the kernel.
class Workspace {
 public:
  explicit Workspace(const Context& context) : start_(context.workspace<char>()) {}

  // A row-major array, uninitialised. In workspace() it has no data.
  template <class T>
  View<T> take(std::initializer_list<int64_t> shape) {
    View<T> array;
    array.data = static_cast<T*>(reserve(array, shape, sizeof(T)));
    return array;
  }

  // What has been taken so far.
  int64_t bytes() const { return bytes_; }

 private:
  void* reserve(Layout& layout, std::initializer_list<int64_t> shape, size_t size);

  char* start_;
  int64_t bytes_ = 0;
};

}  // namespace oneop
