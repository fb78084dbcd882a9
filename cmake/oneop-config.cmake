# find_package(oneop), for the installed Python package. `oneop info --cmake` prints this folder.
if(CMAKE_VERSION VERSION_LESS 3.24)
  message(FATAL_ERROR "oneop needs CMake 3.24 or later")
endif()
cmake_policy(PUSH)
cmake_policy(VERSION 3.24)
cmake_path(GET CMAKE_CURRENT_LIST_DIR PARENT_PATH oneop_ROOT_DIR)

if(NOT TARGET oneop::headers)
  add_library(oneop::headers INTERFACE IMPORTED)
  # In a system header, nvcc would keep quiet about a call to a function that lacks ONEOP_FN.
  target_include_directories(oneop::headers INTERFACE "$<$<NOT:$<COMPILE_LANGUAGE:CUDA>>:${oneop_ROOT_DIR}/include>")
  target_compile_options(oneop::headers INTERFACE "$<$<COMPILE_LANGUAGE:CUDA>:-I${oneop_ROOT_DIR}/include>")
  target_compile_features(oneop::headers INTERFACE cxx_std_17)
endif()
if(NOT TARGET oneop::hosts)
  if(NOT ONEOP_HOSTS_FOLDER)  # `oneop build` names one that suits its compiler
    set(ONEOP_HOSTS_FOLDER "${oneop_ROOT_DIR}/lib")
  endif()
  add_library(oneop::hosts STATIC IMPORTED)
  set_target_properties(oneop::hosts PROPERTIES
                        IMPORTED_LOCATION "${ONEOP_HOSTS_FOLDER}/liboneop_hosts.a")
endif()

include("${CMAKE_CURRENT_LIST_DIR}/oneop-library.cmake")
cmake_policy(POP)
