# What zig.cmake changes of CMake's own rules, once those have been read.
set(CMAKE_CXX_CREATE_STATIC_LIBRARY "<CMAKE_AR> ar qcs <TARGET> <OBJECTS>")
set(CMAKE_CXX_OUTPUT_EXTENSION .o)
set(CMAKE_CXX_STANDARD_LIBRARIES_INIT "")
