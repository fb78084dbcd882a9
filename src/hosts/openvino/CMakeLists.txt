# The bridge from one release of OpenVINO to any oneop library.
cmake_minimum_required(VERSION 3.24)
project(oneop_openvino LANGUAGES CXX)

find_package(OpenVINO REQUIRED COMPONENTS Runtime ONNX Threading)
add_library(oneop_openvino SHARED extension.cc node.cc precision.cc)
target_compile_features(oneop_openvino PRIVATE cxx_std_17)
target_include_directories(oneop_openvino PRIVATE ../../../include)
target_link_libraries(oneop_openvino PRIVATE openvino::runtime openvino::frontend::onnx
                      openvino::threading ${CMAKE_DL_LIBS})
# OpenVINO unloads an extension with its last user, and the list of libraries would go too.
target_link_options(oneop_openvino PRIVATE LINKER:-z,nodelete)
