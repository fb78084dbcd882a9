// A Python function that runs a kernel on NumPy's arrays, where they lie.
#include <algorithm>
#include <utility>

#include "../common/overlap.h"
#include "../python/python.h"
#include "pool.h"

namespace oneop::hosts::numpy {
namespace {

using python::api;
using python::own;
using python::Owned;

// An array's memory, which cannot be freed or resized while this exists.
class Memory {
 public:
  Memory() = default;
  Memory(const Memory&) = delete;
  Memory& operator=(const Memory&) = delete;
  ~Memory() { release(); }

  // False if its elements are not aligned.
  bool view(PyObject* array, int32_t dtype, bool writable, OneopTensor& tensor) {
    release();
    if (api().PyObject_GetBuffer(array, &buffer_, writable ? PyBUF_STRIDED : PyBUF_STRIDED_RO) !=
        0) {
      throw python::Raised();
    }
    held_ = true;
    tensor = {buffer_.buf, dtype, buffer_.ndim, {}, {}};
    auto offsets = reinterpret_cast<intptr_t>(buffer_.buf);
    for (int axis = 0; axis < std::min(buffer_.ndim, ONEOP_MAX_RANK); ++axis) {
      tensor.shape[axis] = buffer_.shape[axis];
      tensor.strides[axis] = buffer_.strides[axis] / buffer_.itemsize;
      if (buffer_.shape[axis] > 1) offsets |= buffer_.strides[axis];
    }
    return offsets % buffer_.itemsize == 0 || buffer_.len == 0;
  }

 private:
  void release() {
    if (std::exchange(held_, false)) api().PyBuffer_Release(&buffer_);
  }

  Py_buffer buffer_;
  bool held_ = false;
};

Owned tuple_of_numbers(const int64_t* numbers, int count) {
  return python::tuple_of(count, [&](int i) { return own(api().PyLong_FromLongLong(numbers[i])); });
}

bool has_layout_of(const OneopTensor& given, const OneopTensor& wanted) {
  for (int axis = 0; axis < wanted.rank; ++axis) {
    if (wanted.shape[axis] > 1 && given.strides[axis] != wanted.strides[axis]) return false;
  }
  return true;
}

// It takes the operator's arguments, and then an array or None for some of its first outputs. It
// returns a tuple of the outputs that are not mutated inputs, each the given array if that could be
// written where it lies.
class Function : public python::Function {
 public:
  Function(const OneopSignature& op, PyObject* helpers, int32_t* threads)
      : op_(op), helpers_(python::share(helpers)), threads_(threads) {}

  Owned call(PyObject* const* args, Py_ssize_t count) const override {
    const int arguments = op_.input_count + op_.attribute_count;
    if (count < arguments) return nullptr;
    const std::optional<Attributes> attributes = python::read_attributes(op_, args);
    if (!attributes) return nullptr;
    Call call(op_, *attributes);
    Memory read[ONEOP_MAX_TENSORS], written[ONEOP_MAX_TENSORS];
    for (int i = 0; i < op_.input_count; ++i) {
      PyObject* given = args[op_.inputs[i]->position];
      call.inputs[i] = absent_tensor();
      if (given == api().none) continue;
      if (!view(given, has(i, ONEOP_MUTATED), read[i], call.inputs[i])) return nullptr;
    }
    call.infer();
    call.check_mutated();
    for (int i = 0; i < op_.input_count; ++i) {
      OneopTensor& input = call.inputs[i];
      if (input.rank == ONEOP_ABSENT) continue;
      if (call.would_overwrite(i) || (has(i, ONEOP_CONTIGUOUS) && !is_row_major(input)))
        return nullptr;
      if (has(i, ONEOP_CONTIGUOUS))
        input = make_tensor(input.data, input.dtype, input.rank, input.shape);
    }

    Owned results[ONEOP_MAX_TENSORS];
    int returned = 0;
    for (int i = 0; i < op_.output_count; ++i) {
      if (const int input = mutated_input(op_, i); input >= 0) {
        call.outputs[i] = call.inputs[input];
      } else {
        PyObject* offered = arguments + i < count ? args[arguments + i] : api().none;
        results[returned++] = place(call, i, offered, written[i]);
      }
    }
    run(call);
    return python::tuple_of(returned, [&](int i) { return std::move(results[i]); });
  }

 private:
  // The positions in `helpers`: the classes of arrays, the name "dtype", a dict from NumPy's dtypes
  // to the table's, and a function from such a number, a shape and strides to a new array.
  enum Helper : uint8_t { kArray, kMappedArray, kDtypeName, kDtypeNumbers, kAllocate };

  PyObject* helper(Helper which) const { return api().PyTuple_GetItem(helpers_.get(), which); }
  bool has(int input, uint32_t flag) const { return (op_.inputs[input]->flags & flag) != 0; }

  bool view(PyObject* array, bool writable, Memory& memory, OneopTensor& tensor) const {
    const PyObject* type = python::type_of(array);
    if (type != helper(kArray) && type != helper(kMappedArray)) return false;
    const Owned dtype = own(api().PyObject_GetAttr(array, helper(kDtypeName)));
    PyObject* number = api().PyDict_GetItem(helper(kDtypeNumbers), dtype.get());
    if (number == nullptr) return false;
    int overflow = 0;
    const auto known = static_cast<int32_t>(api().PyLong_AsLongLongAndOverflow(number, &overflow));
    return memory.view(array, known, writable, tensor);
  }

  // Gives an output its memory.
  Owned place(Call& call, int index, PyObject* offered, Memory& memory) const {
    OneopTensor& output = call.outputs[index];
    OneopTensor found = absent_tensor();
    if (offered != api().none && view(offered, true, memory, found) &&
        found.dtype == output.dtype && found.rank == output.rank &&
        std::equal(found.shape, found.shape + found.rank, output.shape) &&
        has_layout_of(found, output)) {
      const auto meets = [&](const OneopTensor& other) { return overlap(found, other); };
      if (std::none_of(call.inputs, call.inputs + op_.input_count, meets) &&
          std::none_of(call.outputs, call.outputs + index, meets)) {
        output.data = found.data;
        return python::share(offered);
      }
    }
    const Owned strides = is_row_major(output) ? python::share(api().none)
                                               : tuple_of_numbers(output.strides, output.rank);
    Owned array =
        python::call(helper(kAllocate), own(api().PyLong_FromLongLong(output.dtype)).get(),
                     tuple_of_numbers(output.shape, output.rank).get(), strides.get());
    memory.view(array.get(), output.dtype, true, found);
    output.data = found.data;
    return array;
  }

  void run(const Call& call) const {
    int32_t threads = *threads_;
    OneopContext context{ONEOP_CPU, -1, 0, nullptr, nullptr, &threads, nullptr};
    if (threads > 1) context.parallel_for = parallel_for;
    const python::Unlocked unlocked;
    const HeapWorkspace workspace(call, context);
    call.run(context);
  }

  const OneopSignature& op_;
  Owned helpers_;
  const int32_t* threads_;
};

}  // namespace
}  // namespace oneop::hosts::numpy

// For the Python package, with its lock held. Each call uses as many threads as *threads then says.
extern "C" ONEOP_EXPORT PyObject* oneop_numpy_function(const OneopSignature* op, PyObject* helpers,
                                                       int32_t* threads, PyObject* errors) {
  using namespace oneop::hosts;
  return python::Function::publish(std::make_unique<numpy::Function>(*op, helpers, threads),
                                   errors);
}
