// CPython's stable interface, found in the running process so that one file serves every version.
#include "python.h"

#include "../common/platform.h"

namespace oneop::hosts::python {
namespace {

template <class Pointer>
void require(const char* name, Pointer& pointer) {
  if (!find_symbol(whole_process(), name, pointer)) {
    throw std::runtime_error(text("oneop needs CPython 3.10 or later: this process lacks ", name));
  }
}

Api load() {
  Api found;
#define ONEOP_REQUIRE(Result, name, ...) require(#name, found.name);
  ONEOP_PYTHON_FUNCTIONS(ONEOP_REQUIRE)
#undef ONEOP_REQUIRE
#define ONEOP_REQUIRE(name, symbol) require(#symbol, found.name);
  ONEOP_PYTHON_OBJECTS(ONEOP_REQUIRE)
#undef ONEOP_REQUIRE
  return found;
}

bool append_number(PyObject* given, Value& value) {
  const PyObject* type = type_of(given);
  const bool floats = value.kind == ONEOP_FLOAT || value.kind == ONEOP_FLOATS;
  if (floats && type == api().float_type) {
    value.floats.push_back(static_cast<float>(api().PyFloat_AsDouble(given)));
    return true;
  }
  const bool is_bool = given == api().yes || given == api().no;
  if (value.kind == ONEOP_BOOL ? !is_bool : type != api().int_type) return false;
  int overflow = 0;
  const int64_t number = api().PyLong_AsLongLongAndOverflow(given, &overflow);
  if (floats) {
    value.floats.push_back(static_cast<float>(static_cast<double>(number)));
  } else {
    value.ints.push_back({number, nullptr});
  }
  return overflow == 0;
}

bool read_value(const OneopAttributeInfo& attribute, PyObject* given, Value& value) {
  if (given == api().none) return (attribute.flags & ONEOP_OPTIONAL) != 0;
  value.kind = static_cast<OneopKind>(attribute.kind);
  const PyObject* type = type_of(given);
  if (value.kind == ONEOP_STRING) {
    if (type != api().str_type) return false;
    Py_ssize_t length = 0;
    const char* letters = api().PyUnicode_AsUTF8AndSize(given, &length);
    if (letters == nullptr) {
      api().PyErr_Clear();
      return false;
    }
    value.text.assign(letters, static_cast<size_t>(length));
    return true;
  }
  if (type != api().list_type && type != api().tuple_type) {
    return value.kind != ONEOP_INTS && append_number(given, value);
  }
  bool suits = value.kind == ONEOP_INTS || value.kind == ONEOP_FLOATS;
  for (Py_ssize_t i = 0, count = api().PySequence_Size(given); suits && i < count; ++i) {
    suits = append_number(own(api().PySequence_GetItem(given, i)).get(), value);
  }
  return suits;
}

}  // namespace

const Api& api() {
  static const Api found = load();
  return found;
}

Owned own(PyObject* object) {
  if (object == nullptr) throw Raised();
  return Owned(object);
}

Owned share(PyObject* object) {
  api().Py_IncRef(object);
  return Owned(object);
}

PyObject* type_of(PyObject* object) {
  PyObject* type = api().PyObject_Type(object);
  api().Py_DecRef(type);  // the object holds another reference
  return type;
}

std::optional<Attributes> read_attributes(const OneopSignature& op, PyObject* const* args) {
  std::vector<Value> values(static_cast<size_t>(op.attribute_count));
  for (int i = 0; i < op.attribute_count; ++i) {
    if (!read_value(*op.attributes[i], args[op.attributes[i]->position], values[i])) return {};
  }
  return Attributes(std::move(values));
}

PyObject* Function::publish(std::unique_ptr<Function> function, PyObject* errors) {
  static PyMethodDef method = {"oneop", enter, METH_FASTCALL, nullptr};
  function->errors_ = share(errors);
  const Owned self(api().PyLong_FromVoidPtr(function.release()));
  return self ? api().PyCMethod_New(&method, self.get(), nullptr, nullptr) : nullptr;
}

PyObject* Function::enter(PyObject* self, PyObject* const* args, Py_ssize_t count) {
  const auto& function = *static_cast<const Function*>(api().PyLong_AsVoidPtr(self));
  const auto raise = [&](int which, const std::exception& problem) -> PyObject* {
    api().PyErr_SetString(api().PyTuple_GetItem(function.errors_.get(), which), problem.what());
    return nullptr;
  };
  try {
    Owned result = function.call(args, count);
    return result ? result.release() : share(api().not_implemented).release();
  } catch (const Raised&) {
    return nullptr;
  } catch (const std::invalid_argument& problem) {
    return raise(0, problem);
  } catch (const OutOfMemory& problem) {
    return raise(1, problem);
  } catch (const std::exception& problem) {
    return raise(2, problem);
  }
}

}  // namespace oneop::hosts::python
