cmake_minimum_required(VERSION 3.24)
project(oneop VERSION 0.1.0 LANGUAGES CXX)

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

set(ONEOP_SOURCE_DIR "${PROJECT_SOURCE_DIR}/src")
include(cmake/headers.cmake)
include(cmake/oneop-library.cmake)

add_library(oneop_headers INTERFACE)
add_library(oneop::headers ALIAS oneop_headers)
target_include_directories(oneop_headers INTERFACE include)
target_include_directories(oneop_headers SYSTEM INTERFACE "${ONEOP_HIGHWAY_INCLUDE}")

# The core and the hosts, which authors get prebuilt. TensorRT's plugin.cc needs NVIDIA's headers,
# so is compiled on the author's machine.
file(GLOB host_sources CONFIGURE_DEPENDS src/core/*.cc src/hosts/*/*.cc)
list(FILTER host_sources EXCLUDE REGEX "/tensorrt/plugin\\.cc$")
if(NOT ONEOP_LIBRARY)
  list(FILTER host_sources EXCLUDE REGEX "/hosts/(torch|onnxruntime)/[^/]*$")
endif()
add_library(oneop_hosts STATIC ${host_sources})
add_library(oneop::hosts ALIAS oneop_hosts)
oneop_compile_like_a_library(oneop_hosts)
target_compile_definitions(oneop_hosts PRIVATE ONEOP_VERSION="${PROJECT_VERSION}")
target_include_directories(oneop_hosts SYSTEM PRIVATE "${ONEOP_TORCH_INCLUDE}"
                           "${ONEOP_ONNXRUNTIME_INCLUDE}")

file(GLOB operator_sources CONFIGURE_DEPENDS ops/*/*.cc ops/*/cuda/*.cu)
file(GLOB operator_references CONFIGURE_DEPENDS ops/*/reference.py)
if(ONEOP_LIBRARY)
  oneop_add_library(oneop ${operator_sources} REFERENCE ${operator_references})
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
