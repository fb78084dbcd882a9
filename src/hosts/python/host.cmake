# What the Python functions of the NumPy and PyTorch hosts share.
oneop_host(python SOURCES python.cc)
