// A Python function that sends an ordinary call round PyTorch's dispatcher.
//
// A call is ordinary if nothing else needs to see it: no mode, subclass, transform, tracer,
// autocast, profiler or kernel of the user's. Asking PyTorch that from Python takes longer than a
// small operator does. python/oneop/_hosts/torch/shortcut.py has the settings, and uses the
// built-in library's copy of this for every library, so that theirs need no rebuild.
#include <algorithm>
#include <cstring>

#include "../python/python.h"
#include "layouts.h"

namespace oneop::hosts::torch {
namespace {

// How a thread's dispatch keys differ from the default ones.
struct ThreadKeys {
  uint64_t included, excluded;
};

// A c10::impl::IncludeDispatchKeyGuard. One that adds no key changes nothing, and is the only
// exported way to the thread's keys that every system has.
struct KeyGuard {
  const ThreadKeys* keys;
  void* rest[7];  // it takes one
};

struct Symbols {
  void (*make_guard)(KeyGuard*, uint64_t added) = nullptr;
  bool (*has_function_mode)() = nullptr;
  bool (*has_profiler)() = nullptr;  // for this thread, or for all
  RequiresGrad requires_grad = nullptr;

  bool find_all() {
    return find(make_guard, "_ZN3c104impl23IncludeDispatchKeyGuardC1ENS_14DispatchKeySetE",
                "??0IncludeDispatchKeyGuard@impl@c10@@QEAA@VDispatchKeySet@2@@Z") &&
           find(has_function_mode, "_ZN2at4impl27torch_function_mode_enabledEv",
                "?torch_function_mode_enabled@impl@at@@YA_NXZ") &&
           find(has_profiler, "_ZN2at12hasCallbacksEv", "?hasCallbacks@at@@YA_NXZ") &&
           find_requires_grad(requires_grad);
  }
};

python::Owned setting(PyObject* settings, const char* name) {
  return python::own(python::api().PyObject_GetAttrString(settings, name));
}

uint64_t number(PyObject* settings, const char* name) {
  return python::api().PyLong_AsUnsignedLongLongMask(setting(settings, name).get());
}

// The items of a tuple, which keeps them alive.
std::vector<PyObject*> items(PyObject* tuple) {
  std::vector<PyObject*> found(static_cast<size_t>(python::api().PySequence_Size(tuple)));
  for (size_t i = 0; i < found.size(); ++i) {
    found[i] = python::api().PyTuple_GetItem(tuple, static_cast<Py_ssize_t>(i));
  }
  return found;
}

template <class Field>
Field field_at(const void* object, uint64_t offset) {
  Field field;
  std::memcpy(static_cast<void*>(&field), static_cast<const char*>(object) + offset, sizeof(Field));
  return field;
}

class Shortcut : public python::Function {
 public:
  Shortcut(const OneopSignature& op, const Symbols& symbols, PyObject* settings)
      : op_(op),
        symbols_(symbols),
        settings_(python::share(settings)),
        unrecorded_(setting(settings, "unrecorded")),
        recorded_(setting(settings, "recorded")),
        python_kernels_(setting(settings, "python_kernels")),
        overrides_(items(setting(settings, "overrides").get())),
        plain_types_(items(setting(settings, "plain_types").get())),
        usual_(ThreadKeys{number(settings, "usual_included"), number(settings, "usual_excluded")}),
        plain_keys_(number(settings, "plain_keys")),
        implementation_at_(number(settings, "implementation_at")),
        keys_at_(number(settings, "keys_at")),
        is_direct_(number(settings, "is_direct") != 0) {
    for (PyObject* condition : items(setting(settings, "conditions").get())) {
      const std::vector<PyObject*> parts = items(condition);
      conditions_.push_back({parts[0], parts[1], parts[2]});
    }
  }

  python::Owned call(PyObject* const* args, Py_ssize_t count) const override {
    if (count != op_.input_count + op_.attribute_count || is_watched()) return nullptr;
    bool needs_gradient = false;
    for (int i = 0; i < op_.input_count; ++i) {
      PyObject* given = args[op_.inputs[i]->position];
      if (given == python::api().none && (op_.inputs[i]->flags & ONEOP_OPTIONAL) != 0) continue;
      void* implementation = if_plain(given);
      if (implementation == nullptr) return nullptr;
      needs_gradient = needs_gradient || symbols_.requires_grad(implementation);
    }
    if (needs_gradient && recorded_.get() != python::api().none &&
        api().aoti_torch_grad_mode_is_enabled()) {
      return is_inferring() ? nullptr : record(args);
    }
    if (!is_direct_ && !python::read_attributes(op_, args)) return nullptr;
    const auto given = [&](int i) { return python::share(args[i]); };
    return python::call_with(unrecorded_.get(), python::tuple_of(static_cast<int>(count), given));
  }

 private:
  // It holds while that attribute of the owner is this very object.
  struct Condition {
    PyObject* owner;
    PyObject* name;
    PyObject* value;
  };

  ThreadKeys thread_keys() const {
    KeyGuard guard;
    symbols_.make_guard(&guard, 0);
    return *guard.keys;
  }

  // In inference mode nothing is recorded, even under enable_grad().
  bool is_inferring() const { return thread_keys().excluded != 0; }

  bool is_watched() const {
    const ThreadKeys keys = thread_keys();
    if ((keys.included & ~usual_.included) != 0) return true;
    if ((keys.excluded & ~usual_.excluded) != 0) return true;
    if (symbols_.has_function_mode() || symbols_.has_profiler()) return true;
    const python::Api& python_api = python::api();
    for (const auto& [owner, name, value] : conditions_) {
      if (python::own(python_api.PyObject_GetAttr(owner, name)).get() != value) return true;
    }
    return std::any_of(overrides_.begin(), overrides_.end(), [&](PyObject* name) {
      return python_api.PySet_Contains(python_kernels_.get(), name) != 0;
    });
  }

  // The c10::TensorImpl of a tensor whose values simply lie in its memory. Otherwise null.
  void* if_plain(PyObject* given) const {
    const PyObject* type = python::type_of(given);
    if (std::find(plain_types_.begin(), plain_types_.end(), type) == plain_types_.end()) {
      return nullptr;
    }
    void* implementation = field_at<void*>(given, implementation_at_);
    return (field_at<uint64_t>(implementation, keys_at_) & ~plain_keys_) == 0 ? implementation
                                                                              : nullptr;
  }

  // Calls recorded(True, attributes, *inputs).
  python::Owned record(PyObject* const* args) const {
    if (!python::read_attributes(op_, args)) return nullptr;
    const auto attribute = [&](int i) { return python::share(args[op_.attributes[i]->position]); };
    const auto argument = [&](int i) {
      if (i == 0) return python::share(python::api().yes);
      if (i == 1) return python::tuple_of(op_.attribute_count, attribute);
      return python::share(args[op_.inputs[i - 2]->position]);
    };
    return python::call_with(recorded_.get(), python::tuple_of(2 + op_.input_count, argument));
  }

  const OneopSignature& op_;
  Symbols symbols_;
  python::Owned settings_;  // which own the objects that have plain pointers here
  python::Owned unrecorded_, recorded_, python_kernels_;
  std::vector<PyObject*> overrides_, plain_types_;
  std::vector<Condition> conditions_;
  ThreadKeys usual_;
  uint64_t plain_keys_, implementation_at_, keys_at_;
  bool is_direct_;  // then unrecorded_ declines the attributes that it cannot read
};

}  // namespace
}  // namespace oneop::hosts::torch

// For the Python package, with its lock held. `op` may be any library's. The result is None if this
// PyTorch lacks a symbol.
extern "C" ONEOP_EXPORT PyObject* oneop_torch_shortcut(const OneopSignature* op, PyObject* settings,
                                                       PyObject* errors) {
  using namespace oneop::hosts::torch;
  namespace python = oneop::hosts::python;
  Symbols symbols;
  if (!symbols.find_all()) return python::share(python::api().none).release();
  try {
    return python::Function::publish(std::make_unique<Shortcut>(*op, symbols, settings), errors);
  } catch (const python::Raised&) {
    return nullptr;
  }
}
