# An Ascend AI CPU operator project, made by `oneop ascend`. README.md has the commands.
#
# PART=kernel    the kernel, for the card's Arm cores
# PART=host      the prototype and the ONNX parser plugin, for the machine that runs atc
# PART=portable  only what needs none of CANN, as a static library
cmake_minimum_required(VERSION 3.24)
project(ascend_operators CXX)

set(PART portable CACHE STRING "kernel, host or portable")
set(CANN "$ENV{ASCEND_HOME_PATH}" CACHE PATH "The CANN toolkit")
set(CANN_INCLUDE "" CACHE STRING "More folders of CANN headers")
option(SIMD "Compile the Highway kernels, which need GCC 8 or later" ON)

set(CMAKE_CXX_STANDARD 17)
set(CMAKE_POSITION_INDEPENDENT_CODE ON)
include(library.cmake)
include(oneop/cmake/oneop-library.cmake)

add_library(headers INTERFACE)
add_library(oneop::headers ALIAS headers)
target_include_directories(headers INTERFACE oneop/include oneop/src/hosts/ascend)
if(PART STREQUAL "host")
  target_compile_definitions(headers INTERFACE _GLIBCXX_USE_CXX11_ABI=0)
endif()

file(GLOB toolkit oneop/src/core/*.cc oneop/src/hosts/*/*.cc)
list(FILTER toolkit EXCLUDE REGEX "/platform\\.cc$")  # it serves hosts that load other libraries
file(GLOB_RECURSE sources operators/*.cc operators/*.cpp operators/*.cxx)
add_library(operators STATIC ${toolkit})
file(STRINGS macros.flags macros ENCODING UTF-8)
target_compile_options(operators PRIVATE ${macros})
target_include_directories(operators PRIVATE operators)
target_compile_definitions(operators PRIVATE ONEOP_VERSION="${TOOLKIT_VERSION}")
if(NOT SIMD OR PART STREQUAL "host")  # the host only evaluates shape rules
  list(FILTER sources EXCLUDE REGEX "_simd\\.cc$")
  target_compile_definitions(operators PRIVATE ONEOP_NO_SIMD)
endif()
oneop_add_sources(operators OFF ${sources})
oneop_add_identity(operators ${LIBRARY_NAME} ${LIBRARY_VERSION})

# Builds one of the libraries that CANN loads, from sources in `folder`.
function(add_part name folder destination)
  file(GLOB own ${folder}/*.cc)
  add_library(${name}_objects OBJECT ${own})
  target_link_libraries(${name}_objects PUBLIC headers)
  target_include_directories(${name}_objects SYSTEM PRIVATE ${CANN_INCLUDE} "${CANN}/include"
                             "${CANN}/include/aicpu" "${CANN}/opp/built-in/op_impl/aicpu/aicpu_kernel/inc")
  add_library(${name} SHARED $<TARGET_OBJECTS:${name}_objects>)
  target_link_libraries(${name} PRIVATE "$<LINK_LIBRARY:WHOLE_ARCHIVE,operators>" ${ARGN})
  target_link_directories(${name} PRIVATE "${CANN}/lib64"
                          "${CANN}/opp/built-in/op_impl/aicpu/aicpu_kernel/lib/Ascend")
  target_link_options(${name} PRIVATE -Wl,-Bsymbolic -Wl,--exclude-libs,liboperators.a)
  install(TARGETS ${name} DESTINATION "${LIBRARY_NAME}/${destination}")
endfunction()

if(PART STREQUAL "kernel")
  add_part(cust_aicpu_kernels cpukernel/impl op_impl/cpu/aicpu_kernel/impl
           "$<LINK_LIBRARY:WHOLE_ARCHIVE,cpu_kernels_context,ascend_protobuf>")
  install(FILES cpukernel/cust_aicpu_kernel.json DESTINATION "${LIBRARY_NAME}/op_impl/cpu/config")
elseif(PART STREQUAL "host")
  find_package(nlohmann_json REQUIRED)
  add_part(cust_op_proto op_proto op_proto graph)
  add_part(cust_onnx_parsers framework/onnx_plugin framework/onnx graph register)
  target_link_libraries(cust_onnx_parsers_objects PRIVATE nlohmann_json::nlohmann_json)
  target_compile_definitions(cust_onnx_parsers_objects PRIVATE google=ascend_private)
endif()
