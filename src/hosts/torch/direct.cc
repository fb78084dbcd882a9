// A Python function that runs a kernel on plain tensors, without PyTorch's dispatcher.
//
// Its caller, shortcut.cc, has made sure that each input is a plain tensor or an omitted optional
// one, and that nothing needs to see the call, such as a mode or autograd.
#include "../common/platform.h"
#include "../python/python.h"
#include "kernel.h"

namespace oneop::hosts::torch {
namespace {

// PyTorch has these from 2.14.
struct Conversions {
  AOTITorchError (*from_python)(void* object, AtenTensorHandle* tensor) = nullptr;
  AOTITorchError (*to_python)(AtenTensorHandle tensor, void* type, void** object) = nullptr;

  bool find() {
    void* handle = find_loaded("torch_cpu");
    return handle != nullptr && find_symbol(handle, "torch_tensor_from_pyobject", from_python) &&
           find_symbol(handle, "torch_tensor_to_pyobject", to_python);
  }
};

class Direct : public python::Function {
 public:
  Direct(const OneopSignature& op, const Conversions& conversions)
      : op_(op), conversions_(conversions) {}

  python::Owned call(PyObject* const* args, Py_ssize_t count) const override {
    if (count != op_.input_count + op_.attribute_count) return nullptr;
    OwnedTensor inputs[ONEOP_MAX_TENSORS];
    for (int i = 0; i < op_.input_count; ++i) {
      PyObject* given = args[op_.inputs[i]->position];
      if (given == python::api().none) continue;
      inputs[i] = take(given);
      if (!inputs[i]) return nullptr;
    }
    const std::optional<Attributes> attributes = python::read_attributes(op_, args);
    if (!attributes) return nullptr;

    OwnedTensor outputs[ONEOP_MAX_TENSORS];
    try {
      const python::Unlocked unlocked;
      execute(op_, *attributes, inputs, outputs);
    } catch (const std::invalid_argument&) {
      throw;
    } catch (const std::exception&) {
      return nullptr;  // the dispatcher raises it again, as the exception that PyTorch would
    }
    const auto result = [&](int i) {
      void* object = nullptr;
      succeed(conversions_.to_python(outputs[i].get(), nullptr, &object), "return a tensor");
      return python::Owned(static_cast<PyObject*>(object));
    };
    return op_.output_count == 1 ? result(0) : python::tuple_of(op_.output_count, result);
  }

 private:
  // Null unless it is on a device that has a kernel.
  OwnedTensor take(PyObject* given) const {
    AtenTensorHandle handle = nullptr;
    succeed(conversions_.from_python(given, &handle), "read a tensor");
    OwnedTensor tensor(handle);
    int32_t device = 0;
    succeed(api().aoti_torch_get_device_type(handle, &device), "read a tensor's device");
    const auto serves = [&](OneopDevice kind) { return (op_.devices >> kind & 1U) != 0; };
    if (device == api().aoti_torch_device_type_cpu() && serves(ONEOP_CPU)) return tensor;
    if (device == api().aoti_torch_device_type_cuda() && serves(ONEOP_CUDA)) return tensor;
    return nullptr;
  }

  const OneopSignature& op_;
  Conversions conversions_;
};

}  // namespace
}  // namespace oneop::hosts::torch

// For the Python package, with its lock held. `op` mutates no input. The result is None if this
// PyTorch is too old.
extern "C" ONEOP_EXPORT PyObject* oneop_torch_direct(const OneopSignature* op, PyObject* errors) {
  using namespace oneop::hosts::torch;
  namespace python = oneop::hosts::python;
  Conversions conversions;
  if (!conversions.find()) return python::share(python::api().none).release();
  return python::Function::publish(std::make_unique<Direct>(*op, conversions), errors);
}
