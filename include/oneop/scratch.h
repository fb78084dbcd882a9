// The memory that an operator declares with scratch(). A kernel takes it after the outputs.
#pragma once

#include <oneop/detail/definition.h>

#include <array>

namespace oneop {
namespace detail {

// The base of such a parameter. Each has `data`, and bytes(context, count) for so many elements.
struct ScratchMemory {};

template <class Parameter>
constexpr bool is_scratch = std::is_base_of_v<ScratchMemory, Parameter>;

// The scratch among a kernel's tensor parameters, in one call.
template <class... Parameters>
class ScratchOf {
 public:
  static constexpr size_t kCount = (size_t{is_scratch<Parameters>} + ... + 0);
  static constexpr size_t kFirst = sizeof...(Parameters) - kCount;

  // place(bytes) gives each its memory.
  template <class Place>
  ScratchOf([[maybe_unused]] const Definition& definition,
            [[maybe_unused]] const OneopValue* values, [[maybe_unused]] const Context& context,
            const Tensor* tensors, [[maybe_unused]] const Place& place)
      : tensors_(tensors) {
    static_assert(comes_last(), "oneop: a kernel takes its scratch last, after the outputs");
    [[maybe_unused]] size_t k = 0;
    (describe<Parameters>(definition, values, context, place, k), ...);
  }

  // What parameter n is made from.
  const Tensor& operator[](size_t n) const { return n < kFirst ? tensors_[n] : own_[n - kFirst]; }

 private:
  static constexpr bool comes_last() {
    size_t n = 0;
    return ((is_scratch<Parameters> == (n++ >= kFirst)) && ...);
  }

  template <class Parameter, class Place>
  void describe([[maybe_unused]] const Definition& definition,
                [[maybe_unused]] const OneopValue* values, [[maybe_unused]] const Context& context,
                [[maybe_unused]] const Place& place, [[maybe_unused]] size_t& k) {
    if constexpr (is_scratch<Parameter>) {
      own_[k] = definition.describe_scratch(k, values, tensors_);
      own_[k].data = place(Parameter::bytes(context, own_[k].count()));
      ++k;
    }
  }

  const Tensor* tensors_;
  std::array<Tensor, kCount> own_;
};

}  // namespace detail

// A row-major array, uninitialised. Each call of at() has its own, and so has a call of run().
template <class T>
struct Scratch : View<T>, detail::ScratchMemory {
  static_assert(alignof(T) <= 16 && sizeof(T) <= 4096,
                "oneop: an element of scratch has at most 4096 bytes, aligned to 16 or fewer");

  static int64_t bytes(const Context& /*context*/, int64_t count) {
    return count * int64_t{sizeof(T)};
  }
};

}  // namespace oneop
