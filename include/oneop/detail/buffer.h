// Memory for one CPU task.
#pragma once

#include <oneop/math.h>

#include <memory>

namespace oneop::detail {

// It is uninitialised, and starts a cache line.
class Buffer {
 public:
  explicit Buffer(int64_t bytes) : lines_(bytes > 0 ? new Line[ceil_div(bytes, 64)] : nullptr) {}

  template <class T = char>
  T* data() const {
    return reinterpret_cast<T*>(lines_.get());
  }

 private:
  struct alignas(64) Line {
    char bytes[64];
  };
  std::unique_ptr<Line[]> lines_;
};

}  // namespace oneop::detail
