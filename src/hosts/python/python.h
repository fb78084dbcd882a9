// CPython's stable interface, found in the running process so that one file serves every version.
// Everything here needs the interpreter's lock.
#pragma once

#include <chrono>
#include <memory>
#include <optional>
#include <thread>

#include "../common/call.h"
#include "stable_abi.h"

namespace oneop::hosts::python {

// NOLINTBEGIN(bugprone-macro-parentheses): the macros make declarations
struct Api {
#define ONEOP_MEMBER(Result, name, ...) Result (*name)(__VA_ARGS__) = nullptr;
  ONEOP_PYTHON_FUNCTIONS(ONEOP_MEMBER)
#undef ONEOP_MEMBER
#define ONEOP_MEMBER(name, symbol) PyObject* name = nullptr;
  ONEOP_PYTHON_OBJECTS(ONEOP_MEMBER)
#undef ONEOP_MEMBER
};
// NOLINTEND(bugprone-macro-parentheses)

// Throws if the process has no CPython.
const Api& api();

// Python's own exception is set already.
struct Raised : std::exception {};

struct Release {
  void operator()(PyObject* object) const { api().Py_DecRef(object); }
};
using Owned = std::unique_ptr<PyObject, Release>;

// Takes a new reference, or throws Raised if it is null.
Owned own(PyObject* object);
// Another reference.
Owned share(PyObject* object);
// Valid while the object lives.
PyObject* type_of(PyObject* object);

// Of item(0) to item(count - 1), each of which is an Owned.
template <class Item>
Owned tuple_of(int count, const Item& item) {
  Owned tuple = own(api().PyTuple_New(count));
  for (int i = 0; i < count; ++i) api().PyTuple_SetItem(tuple.get(), i, item(i).release());
  return tuple;
}

// For a step that may wait for the interpreter's lock. Before 3.14, Python ends a daemon thread
// that does so at exit by unwinding its stack, which C++ destructors do not survive. It sleeps
// instead.
template <class Step>
auto unless_exiting(const Step& step) {
  try {
    return step();
  } catch (...) {
    for (;;) std::this_thread::sleep_for(std::chrono::hours(1));
  }
}

template <class... Objects>
Owned call(PyObject* function, Objects*... arguments) {
  const auto invoke = api().PyObject_CallFunctionObjArgs;
  return own(unless_exiting([&] { return invoke(function, arguments..., nullptr); }));
}

inline Owned call_with(PyObject* function, const Owned& arguments) {
  return own(unless_exiting([&] { return api().PyObject_CallObject(function, arguments.get()); }));
}

// Other threads run Python while this exists.
class Unlocked {
 public:
  Unlocked() : api_(api()), state_(api_.PyEval_SaveThread()) {}
  Unlocked(const Unlocked&) = delete;
  Unlocked& operator=(const Unlocked&) = delete;
  ~Unlocked() {
    unless_exiting([this] { api_.PyEval_RestoreThread(state_); });
  }

 private:
  const Api& api_;
  PyThreadState* state_;
};

// From an operator's arguments, in a function's order. Nothing, unless each has a built-in type
// that suits it: the Python package converts other values, or words their refusal.
std::optional<Attributes> read_attributes(const OneopSignature& op, PyObject* const* args);

// What a Python function of positional arguments does. It gives null, for NotImplemented, if it
// leaves a call to the Python package.
class Function {
 public:
  virtual ~Function() = default;
  virtual Owned call(PyObject* const* args, Py_ssize_t count) const = 0;

  // `errors` are the exception classes for a refused argument, a lack of memory, and all else. The
  // function lives as long as the process, as the library does.
  static PyObject* publish(std::unique_ptr<Function> function, PyObject* errors);

 private:
  static PyObject* enter(PyObject* self, PyObject* const* args, Py_ssize_t count);

  Owned errors_;
};

}  // namespace oneop::hosts::python
