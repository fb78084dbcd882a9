# The bridge from one release of OpenVINO to any oneop library.
cmake_minimum_required(VERSION 3.24)
project(oneop_openvino LANGUAGES CXX)

find_package(OpenVINO REQUIRED COMPONENTS Runtime ONNX Threading)
set(toolkit "${CMAKE_CURRENT_LIST_DIR}/../../..")
# The hosts' shared code is compiled again here, with whichever C++ library this OpenVINO asks for.
set(shared hosts/common/call.cc hosts/common/overlap.cc hosts/common/platform.cc
           hosts/common/run_time.cc core/dtype.cc core/shape.cc core/view.cc)
list(TRANSFORM shared PREPEND "${toolkit}/src/")
add_library(oneop_openvino SHARED dtypes.cc extension.cc libraries.cc node.cc precision.cc settings.cc
            ${shared})
set_target_properties(oneop_openvino PROPERTIES CXX_VISIBILITY_PRESET hidden)
target_compile_features(oneop_openvino PRIVATE cxx_std_17)
target_include_directories(oneop_openvino PRIVATE "${toolkit}/include")
target_link_libraries(oneop_openvino PRIVATE openvino::runtime openvino::frontend::onnx
                      openvino::threading ${CMAKE_DL_LIBS})
# OpenVINO unloads an extension with its last user, and the list of libraries would go too.
target_link_options(oneop_openvino PRIVATE LINKER:-z,nodelete,--no-undefined)
