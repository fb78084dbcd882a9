# Targets for the sources that the lint preset would otherwise leave out of compile_commands.json.

find_package(Python REQUIRED COMPONENTS Interpreter Development.Module)
set(torch "${Python_SITEARCH}/torch/include")

# The paths of SOURCES start at the project's root.
function(lint_group name)
  cmake_parse_arguments(PARSE_ARGV 1 arg "" "" "SOURCES;INCLUDE;FLAGS")
  list(TRANSFORM arg_SOURCES PREPEND "${PROJECT_SOURCE_DIR}/")
  file(GLOB sources ${arg_SOURCES})
  add_library(lint_${name} OBJECT ${sources})
  set_source_files_properties(${sources} PROPERTIES LANGUAGE CXX)
  target_include_directories(lint_${name} PRIVATE "${PROJECT_SOURCE_DIR}")
  target_include_directories(lint_${name} SYSTEM PRIVATE ${arg_INCLUDE})
  target_compile_options(lint_${name} PRIVATE ${arg_FLAGS})
  target_link_libraries(lint_${name} PRIVATE oneop::headers)
endfunction()

lint_group(slow SOURCES tests/libraries/slow/*.cc)
lint_group(snippets SOURCES tests/libraries/snippets/*.cc)
lint_group(simulator SOURCES src/simulator/*.cc)
lint_group(ascend SOURCES tests/python/hosts/ascend/*.cc)
lint_group(onnxruntime SOURCES examples/onnxruntime/*.cc INCLUDE "${ONEOP_onnxruntime_INCLUDE}")
lint_group(opencv SOURCES examples/opencv_warp/*.cc INCLUDE /usr/include/opencv4)
lint_group(openvino SOURCES src/hosts/openvino/*.cc INCLUDE "${Python_SITEARCH}/openvino/include"
           FLAGS -DOV_THREAD=OV_THREAD_SEQ)
lint_group(torch SOURCES examples/libtorch/*.cc examples/porting/before/*.cc
           INCLUDE "${torch}" ${Python_INCLUDE_DIRS})
set_target_properties(lint_torch PROPERTIES CXX_STANDARD 20)

execute_process(COMMAND "${CMAKE_CXX_COMPILER}" -print-resource-dir OUTPUT_VARIABLE clang
                OUTPUT_STRIP_TRAILING_WHITESPACE)
lint_group(fuzz SOURCES tests/cpp/fuzz/*.cc FLAGS "-idirafter${clang}/include")  # for libFuzzer's header

# A raw launch, which only a CUDA compiler can parse. The cuda_runtime.h here declares what it needs.
lint_group(raw_cuda SOURCES examples/cuda_softmax/kernel.cu INCLUDE "${CMAKE_CURRENT_SOURCE_DIR}"
           FLAGS --cuda-host-only -nocudainc -nocudalib)
set_source_files_properties("${PROJECT_SOURCE_DIR}/examples/cuda_softmax/kernel.cu"
                            PROPERTIES COMPILE_OPTIONS -xcuda)

if(DEFINED ENV{TENSORRT_ROOT})
  find_package(CUDAToolkit REQUIRED)
  lint_group(tensorrt SOURCES src/hosts/tensorrt/plugin.cc tests/python/hosts/tensorrt/*.cc
             INCLUDE "$ENV{TENSORRT_ROOT}/include" ${CUDAToolkit_INCLUDE_DIRS})
endif()
