# What the Python functions of the NumPy and PyTorch hosts share.
# Only the header's stable interface is used, which every CPython from 3.10 on has.
oneop_host(python
  SOURCES python.cc
  HEADER pybuffer.h MATCHING Py_buffer
  PACKAGE "python 3.11.*" KEEP include/python3.11)
