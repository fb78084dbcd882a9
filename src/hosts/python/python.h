// CPython's stable interface, found in the running process so that one file serves every version.
// Everything here needs the interpreter's lock.
#pragma once

#include <memory>
#include <optional>

#include "../common/call.h"

namespace oneop::hosts::python {

struct Object;

// Py_buffer.
struct Buffer {
  void* data;
  Object* owner;
  intptr_t bytes, item_size;
  int read_only, rank;
  char* format;
  intptr_t *shape, *strides, *suboffsets;
  void* internal;
};

struct Method;

// NOLINTBEGIN(bugprone-macro-parentheses): the macros make declarations
#define ONEOP_PYTHON_FUNCTIONS(X)                             \
  X(void, PyBuffer_Release, Buffer*)                          \
  X(Object*, PyCFunction_NewEx, Method*, Object*, Object*)    \
  X(Object*, PyDict_GetItem, Object*, Object*)                \
  X(void, PyErr_Clear, void)                                  \
  X(void, PyErr_SetString, Object*, const char*)              \
  X(void, PyEval_RestoreThread, void*)                        \
  X(void*, PyEval_SaveThread, void)                           \
  X(double, PyFloat_AsDouble, Object*)                        \
  X(long long, PyLong_AsLongLongAndOverflow, Object*, int*)   \
  X(void*, PyLong_AsVoidPtr, Object*)                         \
  X(Object*, PyLong_FromLongLong, long long)                  \
  X(Object*, PyLong_FromVoidPtr, void*)                       \
  X(Object*, PyObject_CallFunctionObjArgs, Object*, ...)      \
  X(Object*, PyObject_GetAttr, Object*, Object*)              \
  X(int, PyObject_GetBuffer, Object*, Buffer*, int)           \
  X(Object*, PyObject_Type, Object*)                          \
  X(Object*, PySequence_GetItem, Object*, intptr_t)           \
  X(intptr_t, PySequence_Size, Object*)                       \
  X(Object*, PyTuple_GetItem, Object*, intptr_t)              \
  X(Object*, PyTuple_New, intptr_t)                           \
  X(int, PyTuple_SetItem, Object*, intptr_t, Object*)         \
  X(const char*, PyUnicode_AsUTF8AndSize, Object*, intptr_t*) \
  X(void, Py_DecRef, Object*)                                 \
  X(void, Py_IncRef, Object*)

#define ONEOP_PYTHON_OBJECTS(X)                \
  X(none, _Py_NoneStruct)                      \
  X(not_implemented, _Py_NotImplementedStruct) \
  X(yes, _Py_TrueStruct)                       \
  X(no, _Py_FalseStruct)                       \
  X(int_type, PyLong_Type)                     \
  X(float_type, PyFloat_Type)                  \
  X(str_type, PyUnicode_Type)                  \
  X(list_type, PyList_Type)                    \
  X(tuple_type, PyTuple_Type)

struct Api {
#define ONEOP_MEMBER(Result, name, ...) Result (*name)(__VA_ARGS__) = nullptr;
  ONEOP_PYTHON_FUNCTIONS(ONEOP_MEMBER)
#undef ONEOP_MEMBER
#define ONEOP_MEMBER(name, symbol) Object* name = nullptr;
  ONEOP_PYTHON_OBJECTS(ONEOP_MEMBER)
#undef ONEOP_MEMBER
};
// NOLINTEND(bugprone-macro-parentheses)

// Throws if the process has no CPython.
const Api& api();

// Python's own exception is set already.
struct Raised : std::exception {};

struct Release {
  void operator()(Object* object) const { api().Py_DecRef(object); }
};
using Owned = std::unique_ptr<Object, Release>;

// Takes a new reference, or throws Raised if it is null.
Owned own(Object* object);
// Another reference.
Owned share(Object* object);
// Valid while the object lives.
Object* type_of(Object* object);
Owned tuple_of(Owned* items, int count);

// Other threads run Python while this exists.
class Unlocked {
 public:
  Unlocked() : api_(api()), state_(api_.PyEval_SaveThread()) {}
  Unlocked(const Unlocked&) = delete;
  Unlocked& operator=(const Unlocked&) = delete;
  ~Unlocked() { api_.PyEval_RestoreThread(state_); }

 private:
  const Api& api_;
  void* state_;
};

// From an operator's arguments, in a function's order. Nothing, unless each has a built-in type
// that suits it: the Python package converts other values, or words their refusal.
std::optional<Attributes> read_attributes(const OneopSignature& op, Object* const* args);

// What a Python function of positional arguments does. It gives null, for NotImplemented, if it
// leaves a call to the Python package.
class Function {
 public:
  virtual ~Function() = default;
  virtual Owned call(Object* const* args, intptr_t count) const = 0;

  // `errors` are the exception classes for a refused argument, a lack of memory, and all else. The
  // function lives as long as the process, as the library does.
  static Object* publish(std::unique_ptr<Function> function, Object* errors);

 private:
  static Object* enter(Object* self, Object* const* args, intptr_t count);

  Owned errors_;
};

}  // namespace oneop::hosts::python
