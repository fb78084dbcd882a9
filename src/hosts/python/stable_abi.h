// The part of CPython's stable ABI that the hosts use, which every release from 3.10 on has.
//
// Python.h itself is configured for one system, and this must compile for any.
#pragma once

#include <cstddef>

// NOLINTBEGIN(readability-identifier-naming, google-runtime-int): the names and types are CPython's
struct PyObject;
struct PyThreadState;
using Py_ssize_t = std::ptrdiff_t;

struct Py_buffer {
  void* buf;
  PyObject* obj;
  Py_ssize_t len, itemsize;
  int readonly, ndim;
  char* format;
  Py_ssize_t *shape, *strides, *suboffsets;
  void* internal;
};
constexpr int PyBUF_STRIDED_RO = 0x18, PyBUF_STRIDED = 0x19;

// As it is for a function of the kind METH_FASTCALL.
struct PyMethodDef {
  const char* name;
  PyObject* (*function)(PyObject* self, PyObject* const* args, Py_ssize_t count);
  int flags;
  const char* doc;
};
constexpr int METH_FASTCALL = 0x80;

// Each function's result, name and parameters.
#define ONEOP_PYTHON_FUNCTIONS(X)                                        \
  X(void, PyBuffer_Release, Py_buffer*)                                  \
  X(PyObject*, PyCMethod_New, PyMethodDef*, PyObject*, PyObject*, void*) \
  X(PyObject*, PyDict_GetItem, PyObject*, PyObject*)                     \
  X(void, PyErr_Clear, void)                                             \
  X(void, PyErr_SetString, PyObject*, const char*)                       \
  X(void, PyEval_RestoreThread, PyThreadState*)                          \
  X(PyThreadState*, PyEval_SaveThread, void)                             \
  X(double, PyFloat_AsDouble, PyObject*)                                 \
  X(long long, PyLong_AsLongLongAndOverflow, PyObject*, int*)            \
  X(unsigned long long, PyLong_AsUnsignedLongLongMask, PyObject*)        \
  X(void*, PyLong_AsVoidPtr, PyObject*)                                  \
  X(PyObject*, PyLong_FromLongLong, long long)                           \
  X(PyObject*, PyLong_FromVoidPtr, void*)                                \
  X(PyObject*, PyObject_CallFunctionObjArgs, PyObject*, ...)             \
  X(PyObject*, PyObject_CallObject, PyObject*, PyObject*)                \
  X(PyObject*, PyObject_GetAttr, PyObject*, PyObject*)                   \
  X(PyObject*, PyObject_GetAttrString, PyObject*, const char*)           \
  X(int, PyObject_GetBuffer, PyObject*, Py_buffer*, int)                 \
  X(PyObject*, PyObject_Type, PyObject*)                                 \
  X(PyObject*, PySequence_GetItem, PyObject*, Py_ssize_t)                \
  X(Py_ssize_t, PySequence_Size, PyObject*)                              \
  X(int, PySet_Contains, PyObject*, PyObject*)                           \
  X(PyObject*, PyTuple_GetItem, PyObject*, Py_ssize_t)                   \
  X(PyObject*, PyTuple_New, Py_ssize_t)                                  \
  X(int, PyTuple_SetItem, PyObject*, Py_ssize_t, PyObject*)              \
  X(const char*, PyUnicode_AsUTF8AndSize, PyObject*, Py_ssize_t*)        \
  X(void, Py_DecRef, PyObject*)                                          \
  X(void, Py_IncRef, PyObject*)
// NOLINTEND(readability-identifier-naming, google-runtime-int)

// Our name for each object, and its symbol.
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
