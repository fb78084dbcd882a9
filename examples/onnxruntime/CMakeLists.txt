# cmake -B build -DCMAKE_PREFIX_PATH=/path/to/onnxruntime
cmake_minimum_required(VERSION 3.24)
project(run_onnx CXX)

find_path(ONNXRUNTIME_INCLUDE onnxruntime_cxx_api.h
          PATH_SUFFIXES onnxruntime onnxruntime/core/session REQUIRED)
find_library(ONNXRUNTIME_LIBRARY onnxruntime REQUIRED)

add_executable(run_onnx run_onnx.cc)
target_compile_features(run_onnx PRIVATE cxx_std_17)
target_include_directories(run_onnx SYSTEM PRIVATE "${ONNXRUNTIME_INCLUDE}")
target_link_libraries(run_onnx PRIVATE "${ONNXRUNTIME_LIBRARY}")
