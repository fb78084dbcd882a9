# The NumPy host.
# It reads arrays through CPython's buffer protocol, so it needs none of NumPy's headers.
oneop_host(numpy SOURCES function.cc pool.cc EXPORTS oneop_numpy_function)
