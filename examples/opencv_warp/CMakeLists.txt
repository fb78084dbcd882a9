# cmake -B build -Doneop_DIR="$(oneop info --cmake)" && cmake --build build
cmake_minimum_required(VERSION 3.24)
project(warp_perspective CXX)

find_package(oneop REQUIRED)
find_package(OpenCV REQUIRED COMPONENTS core imgproc)

oneop_add_library(warp_perspective warp_perspective.cc NAMESPACE my_ops)
target_link_libraries(warp_perspective PRIVATE opencv_core opencv_imgproc)
