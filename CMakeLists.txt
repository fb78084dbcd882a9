cmake_minimum_required(VERSION 3.24)
project(oneop VERSION 0.2.0 LANGUAGES CXX)

option(ONEOP_CUDA "Build the CUDA kernels if nvcc is found" ON)
option(ONEOP_TESTS "Build the C++ tests" OFF)
option(ONEOP_LIBRARY "Build the library; without it, the tests simulate the CUDA kernels" ON)

set(CMAKE_CXX_STANDARD 17)
set(CMAKE_CUDA_STANDARD 17)
set(CMAKE_CXX_EXTENSIONS OFF)
set(CMAKE_EXPORT_COMPILE_COMMANDS ON)
add_compile_options("$<$<COMPILE_LANGUAGE:CXX>:-Wall;-Wextra;-Wshadow;-Wno-psabi>")

include(cmake/nvcc.cmake)
if(ONEOP_CUDA AND ONEOP_LIBRARY)
  include(CheckLanguage)
  check_language(CUDA)
  if(CMAKE_CUDA_COMPILER)
    oneop_check_nvcc("set CMAKE_ARGS=-DONEOP_CUDA=OFF")
    enable_language(CUDA)
  endif()
endif()

include(cmake/headers.cmake)
include(cmake/oneop-library.cmake)

oneop_find_highway()
add_library(oneop_headers INTERFACE)
add_library(oneop::headers ALIAS oneop_headers)
target_include_directories(oneop_headers INTERFACE include)
target_include_directories(oneop_headers SYSTEM INTERFACE "${ONEOP_highway_INCLUDE}")

# The core and the hosts, which authors get prebuilt.
if(ONEOP_LIBRARY)
  oneop_add_hosts(${PROJECT_VERSION})
else()
  oneop_add_hosts(${PROJECT_VERSION} NO_VENDORS)
endif()

file(GLOB_RECURSE operator_sources CONFIGURE_DEPENDS ops/*.cc ops/*.cu)
file(GLOB operator_references CONFIGURE_DEPENDS ops/*/reference.py)
if(ONEOP_LIBRARY)
  if(NOT ONEOP_CUDA OR NOT CMAKE_CUDA_COMPILER)
    set(no_cuda NO_CUDA)
  endif()
  oneop_add_library(oneop ${operator_sources} ${no_cuda} REFERENCE ${operator_references})
  # ops/pyproject.toml has the same flag, and the reason.
  target_compile_options(oneop PRIVATE "$<$<COMPILE_LANGUAGE:CUDA>:--fmad=false>")
  if(ONEOP_TESTS)  # a test build fails if any kernel spills registers
    target_compile_options(oneop PRIVATE "$<$<COMPILE_LANGUAGE:CUDA>:-Xptxas=--warn-on-spills,--warning-as-error>")
  endif()
  include(cmake/install.cmake)
endif()

if(ONEOP_TESTS)
  enable_testing()
  add_subdirectory(tests/cpp)
endif()
