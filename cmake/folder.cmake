# How `oneop build` compiles a source folder. The includer sets NAME, ONEOP_HOSTS_FOLDER, and ARGUMENTS
# for oneop_add_library. Beside it are three files of flags.
set(CMAKE_CXX_STANDARD 17)
set(CMAKE_CUDA_STANDARD 17)
set(CMAKE_CXX_EXTENSIONS OFF)
set(CMAKE_EXPORT_COMPILE_COMMANDS ON)
cmake_path(ABSOLUTE_PATH ONEOP_HOSTS_FOLDER)
find_package(oneop REQUIRED PATHS "${CMAKE_CURRENT_LIST_DIR}" NO_DEFAULT_PATH)

if(CMAKE_CUDA_COMPILER)
  oneop_check_nvcc("pass --no-cuda")
  enable_language(CUDA)
endif()
# The compilers list what they read for oneop's receipts, and not for Ninja.
foreach(language CXX CUDA)
  string(REPLACE "<DEP_FILE>" "<DEP_FILE>.read" CMAKE_DEPFILE_FLAGS_${language} "${CMAKE_DEPFILE_FLAGS_${language}}")
endforeach()
set(CMAKE_LINK_DEPENDS_USE_LINKER OFF)
add_compile_definitions(NDEBUG)
if(ONEOP_ZIG)
  set(CMAKE_CXX_COMPILER_LAUNCHER "${Python_EXECUTABLE}" -IS "${CMAKE_CURRENT_LIST_DIR}/expand_flags.py")
  set(CMAKE_CXX_LINKER_LAUNCHER ${CMAKE_CXX_COMPILER_LAUNCHER})
endif()

oneop_add_library(library ${ARGUMENTS} NAMESPACE ${NAME})
set_target_properties(library PROPERTIES OUTPUT_NAME ${NAME} SKIP_BUILD_RPATH ON)
target_compile_options(library PRIVATE "$<$<COMPILE_LANGUAGE:CXX>:-Wall;-Wno-psabi;@cxx.rsp>"
                       "$<$<COMPILE_LANGUAGE:CUDA>:-Xcompiler=-Wall,-Wno-psabi;--options-file=cuda.rsp>")
string(APPEND CMAKE_CXX_STANDARD_LIBRARIES " @link.rsp")
set_property(TARGET library APPEND PROPERTY LINK_DEPENDS "${CMAKE_SOURCE_DIR}/link.rsp")

get_target_property(sources library SOURCES)
set_property(SOURCE ${sources} PROPERTY OBJECT_DEPENDS "${CMAKE_SOURCE_DIR}/cxx.rsp" "${CMAKE_SOURCE_DIR}/cuda.rsp")
if("SIMULATE_CUDA" IN_LIST ARGUMENTS)  # the Highway kernels would take minutes to compile otherwise
  list(FILTER sources INCLUDE REGEX "_simd_[0-9]_")
  set_property(SOURCE ${sources} APPEND PROPERTY COMPILE_OPTIONS -O0 -g0 -fno-sanitize=all)
endif()
