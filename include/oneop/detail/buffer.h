// Memory for one CPU task.
#pragma once

#include <oneop/math.h>

#include <memory>

namespace oneop::detail {

// It is uninitialised, and starts a cache line.
class Buffer {
 public:
  // The allocator's own alignment takes several times as long, which a short row would notice.
  explicit Buffer(int64_t bytes) : bytes_(bytes > 0 ? new char[bytes + kLine] : nullptr) {}

  template <class T = char>
  T* data() const {
    return reinterpret_cast<T*>(bytes_.get() +
                                (0 - reinterpret_cast<uintptr_t>(bytes_.get())) % kLine);
  }

 private:
  static constexpr int kLine = 64;

  std::unique_ptr<char[]> bytes_;
};

}  // namespace oneop::detail
