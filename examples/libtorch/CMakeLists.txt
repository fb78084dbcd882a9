# cmake -B build -DTORCH=/path/to/libtorch (or the folder of the torch Python package)
#
# This does without find_package(Torch), which wants a CUDA toolkit even for a CPU program.
cmake_minimum_required(VERSION 3.24)
project(run_model CXX)

find_library(TORCH_CPU torch_cpu HINTS "${TORCH}/lib" REQUIRED)
find_library(TORCH_ALL torch HINTS "${TORCH}/lib" REQUIRED)
find_library(C10 c10 HINTS "${TORCH}/lib" REQUIRED)

add_executable(run_model run_model.cc)
target_compile_features(run_model PRIVATE cxx_std_20)  # for PyTorch's headers
target_include_directories(run_model SYSTEM PRIVATE "${TORCH}/include")
# An AOTInductor package expects libtorch to be loaded, though this program calls nothing in it.
target_link_libraries(run_model PRIVATE -Wl,--no-as-needed "${TORCH_ALL}" "${TORCH_CPU}" "${C10}" ${CMAKE_DL_LIBS})
