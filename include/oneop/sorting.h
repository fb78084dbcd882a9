// Sorts, prefix sums and compaction of whole arrays, for a `run` kernel on either device.
//
// oneop.h leaves this out, since CUB takes a while to compile. The simulator has no CUB, and does
// those steps as the CPU does.
#pragma once

#include <oneop/detail/keys.h>
#include <oneop/loops.h>
#include <oneop/scratch.h>

#ifdef __CUDACC__
#include <cub/device/device_radix_sort.cuh>
#include <cub/device/device_scan.cuh>
#endif

namespace oneop {
namespace detail {

// sorting.cc. An entry is a key and then an index. `spare` has room for as many, and the result is
// in one of the two.
uint64_t* sort_entries(const Context& context, uint64_t* entries, uint64_t* spare, int64_t count);
void add_up_in_place(const Context& context, int64_t* numbers, int64_t count);
// Refuses an array that has not one axis, of `count` elements at least.
void expect_array(const char* function, const char* name, const Layout& array, int64_t count);

constexpr int64_t kElementsInTask = 32768;

// nvcc would name CUB's own as cuda::std::plus, which `using namespace oneop` makes ambiguous.
struct AddIntegers {
  ONEOP_FN int64_t operator()(int64_t a, int64_t b) const { return a + b; }
};

template <class T>
struct WriteKeys {
  View<T> numbers;
  bool descending;
  View<uint64_t> keys, indices;

  ONEOP_FN void operator()(int64_t i) const {
    keys(i) = sorting_key(+numbers(i), descending);
    indices(i) = i;
  }
};

// To a bool it gives 1 for all but zero.
template <class To, class Through, class From>
struct CopyArray {
  View<To> to;
  View<From> from;

  ONEOP_FN void operator()(int64_t i) const { to(i) = To(Through(from(i))); }
};

template <class T>
struct FillArray {
  View<T> array;
  T value;

  ONEOP_FN void operator()(int64_t i) const { array(i) = value; }
};

template <class From, class Integer, class To>
struct GatherRow {
  View<From> rows;
  View<Integer> order;
  View<To> columns;

  ONEOP_FN void operator()(int64_t i) const {
    for (int64_t k = 0; k < columns.size(0); ++k) columns(k, i) = rows.or_zero(order(i), k);
  }
};

template <class From, class To>
struct WriteKept {
  View<int64_t> ends;  // for each value, how many are kept up to it and with it
  View<From> values;
  View<To> kept;
  View<int64_t> count;

  // The call past the last value writes the count.
  ONEOP_FN void operator()(int64_t i) const {
    const int64_t place = i == 0 ? 0 : ends(i - 1);
    if (i == ends.size(0)) {
      count() = place;
    } else if (ends(i) != place) {
      kept(place) = values(i);
    }
  }
};

}  // namespace detail

enum class Order { ascending, descending };

// Gives each element of an array with one axis this value.
template <class T, class X>
void fill(const Context& context, View<T> array, X value) {
  detail::expect_array("fill", "the array", array, 0);
  for_each(context, array.size(0), detail::kElementsInTask, detail::FillArray<T>{array, T(value)});
}

// Makes column i of `columns` a copy of row order(i), or zero if there is no such row. A team's
// lanes can then run along the rows in that order.
template <class From, class Integer, class To>
void gather_transposed(const Context& context, View<From> rows, View<Integer> order,
                       View<To> columns) {
  if (rows.rank != 2 || columns.rank != 2) {
    throw std::logic_error("gather_transposed(): the rows and the columns must have two axes");
  }
  detail::expect_array("gather_transposed", "order", order, columns.size(1));
  for_each(context, columns.size(1), detail::kElementsInTask / max<int64_t>(columns.size(0), 1),
           detail::GatherRow<From, Integer, To>{rows, order, columns});
}

// These differ between compilers, which may both have a part in one library.
#ifdef __CUDACC__
inline namespace with_cub {
#else
inline namespace without_cub {
#endif

// What these functions work in. Declare it as scratch with one axis, as long as the longest array.
// Each array has one axis and any stride. A result may be longer than its source.
struct Sorter : Layout, detail::ScratchMemory {
  uint64_t* data = nullptr;

  // Writes the indices of the keys in their order. Equal keys keep theirs, and NaN is above every
  // number.
  template <class T>
  void argsort(const Context& context, View<T> keys, View<int64_t> order,
               Order direction = Order::ascending) const {
    const int64_t length = length_of("argsort", "keys", keys);
    detail::expect_array("argsort", "order", order, length);
    if (length == 0) return;
    const bool apart = uses_cub(context);
    View<uint64_t> sorted = array<uint64_t>(apart ? length : 1, length, apart ? 1 : 2);
    for_each(context, length, detail::kElementsInTask,
             detail::WriteKeys<T>{keys, direction == Order::descending,
                                  array<uint64_t>(0, length, sorted.stride(0)), sorted});
    sorted.data = sort(context, length, 8 * sizeof(+std::declval<T>()));
    for_each(context, length, detail::kElementsInTask,
             detail::CopyArray<int64_t, int64_t, uint64_t>{order, sorted});
  }

  // Makes sums(i) the sum of the integers up to and with numbers(i). The two may be one array.
  template <class T>
  void prefix_sum(const Context& context, View<T> numbers, View<int64_t> sums) const {
    static_assert(std::is_integral_v<T>,
                  "oneop: prefix_sum() adds integers, whose sum has no order. For floats, use a "
                  "team's scan");
    const int64_t length = length_of("prefix_sum", "numbers", numbers);
    detail::expect_array("prefix_sum", "sums", sums, length);
    const View<int64_t> own = running_total<int64_t>(context, numbers);
    for_each(context, length, detail::kElementsInTask,
             detail::CopyArray<int64_t, int64_t, int64_t>{sums, own});
  }

  // Writes the values whose flag is not zero to the start of `kept`, in their order, and how many
  // they are to count(). The rest of `kept` is left alone.
  template <class Flag, class From, class To>
  void compact(const Context& context, View<Flag> flags, View<From> values, View<To> kept,
               View<int64_t> count) const {
    const int64_t length = length_of("compact", "flags", flags);
    detail::expect_array("compact", "values", values, length);
    detail::expect_array("compact", "kept", kept, length);
    if (count.count() != 1) throw std::logic_error("compact(): count must have one element");
    if (length > 0 && static_cast<const void*>(kept.data) == values.data) {
      throw std::logic_error("compact(): kept must be another array than values");
    }
    for_each(context, length + 1, detail::kElementsInTask,
             detail::WriteKept<From, To>{running_total<bool>(context, flags), values, kept, count});
  }

  // Four arrays of words, and then CUB's own memory.
  static int64_t bytes([[maybe_unused]] const Context& context, int64_t count) {
    size_t sorting = 0, adding = 0;
#ifdef __CUDACC__
    if (context.on_cuda() && count > 0) {
      cuda::detail::select_device(context);
      cub::DoubleBuffer<uint64_t> keys, indices;
      cuda::check(cub::DeviceRadixSort::SortPairs(nullptr, sorting, keys, indices, count));
      int64_t* const numbers = nullptr;
      cuda::check(cub::DeviceScan::InclusiveScan(nullptr, adding, numbers, numbers,
                                                 detail::AddIntegers{}, count));
    }
#endif
    return 4 * count * int64_t{sizeof(uint64_t)} + static_cast<int64_t>(max(sorting, adding));
  }

 private:
  static bool uses_cub([[maybe_unused]] const Context& context) {
#ifdef __CUDACC__
    return context.on_cuda();
#else
    return false;
#endif
  }

  int64_t length_of(const char* function, const char* name, const Layout& source) const {
    detail::expect_array(function, name, source, 0);
    detail::expect_array(function, "the Sorter", *this, source.size(0));
    return source.size(0);
  }

  template <class T>
  View<T> array(int64_t first, int64_t length, int64_t step = 1) const {
    return {{1, {length}, {step}}, reinterpret_cast<T*>(data + first)};
  }

  // Returns where the sorted indices start.
  uint64_t* sort(const Context& context, int64_t length, [[maybe_unused]] int bits) const {
#ifdef __CUDACC__
    if (context.on_cuda()) {
      cub::DoubleBuffer<uint64_t> keys(data, data + 2 * length);
      cub::DoubleBuffer<uint64_t> indices(data + length, data + 3 * length);
      size_t spare = spare_bytes(context);
      cuda::check(cub::DeviceRadixSort::SortPairs(data + 4 * size(0), spare, keys, indices, length,
                                                  0, bits, cuda::stream(context)));
      return indices.Current();
    }
#endif
    return detail::sort_entries(context, data, data + 2 * length, length) + 1;
  }

  // The prefix sums of the numbers, each as a Term.
  template <class Term, class T>
  View<int64_t> running_total(const Context& context, const View<T>& numbers) const {
    const int64_t length = numbers.size(0);
    const View<int64_t> sums = array<int64_t>(0, length);
    if (length == 0) return sums;
    for_each(context, length, detail::kElementsInTask,
             detail::CopyArray<int64_t, Term, T>{sums, numbers});
#ifdef __CUDACC__
    if (context.on_cuda()) {
      size_t spare = spare_bytes(context);
      cuda::check(cub::DeviceScan::InclusiveScan(data + 4 * size(0), spare, sums.data, sums.data,
                                                 detail::AddIntegers{}, length,
                                                 cuda::stream(context)));
      return sums;
    }
#endif
    detail::add_up_in_place(context, sums.data, length);
    return sums;
  }

  size_t spare_bytes(const Context& context) const {
    return static_cast<size_t>(bytes(context, size(0)) - 4 * size(0) * int64_t{sizeof(uint64_t)});
  }
};

}  // namespace with_cub or without_cub
}  // namespace oneop
