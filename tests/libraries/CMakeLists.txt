# The libraries that the Python tests load: the fixtures here, the examples and the benchmarks'
# formulas. The target test_libraries builds them all, each named after its folder.

if(NOT ONEOP_TEST_LIBRARIES_CUDA)
  set(no_cuda NO_CUDA)
endif()

set(folders
    tests/libraries/coupled tests/libraries/derived tests/libraries/features
    tests/libraries/grown tests/libraries/lanes tests/libraries/mixed tests/libraries/names
    tests/libraries/pools tests/libraries/portable tests/libraries/races tests/libraries/rows
    examples/cuda_softmax examples/gallery examples/kv_cache examples/lookup
    examples/lower_level examples/porting/after examples/rms_norm
    examples/rotated_nms examples/sign_bits examples/temporal_shift
    examples/more_loops benchmarks/formulas python/oneop/_build/template
    tests/python/stored/files/0.1.0/released_ops)

add_custom_target(test_libraries)
foreach(folder IN LISTS folders)
  cmake_path(GET folder FILENAME name)
  set(folder "${PROJECT_SOURCE_DIR}/${folder}")
  file(GLOB_RECURSE sources CONFIGURE_DEPENDS "${folder}/*.cc" "${folder}/*.cu")
  file(GLOB_RECURSE references CONFIGURE_DEPENDS "${folder}/reference.py")
  if(name STREQUAL template)
    set(references "${folder}/reference.py.in")
  endif()
  oneop_add_library(${name} ${sources} ${no_cuda} REFERENCE ${references})
  add_dependencies(test_libraries ${name})
endforeach()

# The planted mistakes need no speed, and some draw warnings.
file(GLOB sources CONFIGURE_DEPENDS mistakes/*.cc)
oneop_add_library(mistakes ${sources} NO_CUDA REFERENCE "${CMAKE_CURRENT_SOURCE_DIR}/mistakes/reference.py")
target_compile_options(mistakes PRIVATE -O1 -w)
add_dependencies(test_libraries mistakes)

# Their kernels are many, and the gallery's show what the optimiser makes of such code.
foreach(name traced pieces)
  file(GLOB sources CONFIGURE_DEPENDS ${name}/*.cc)
  file(GLOB references CONFIGURE_DEPENDS ${name}/reference.py)
  oneop_add_library(${name} ${sources} SIMULATE_CUDA REFERENCE ${references})
  target_compile_options(${name} PRIVATE -O0)
  add_dependencies(test_libraries ${name})
endforeach()

# Generators write these, which need no speed either. The strings and vectors of `crossed` cannot go
# to a GPU.
find_package(Python REQUIRED COMPONENTS Interpreter)
file(GLOB helpers "${PROJECT_SOURCE_DIR}/tests/python/helpers/*.py")
function(add_generated name)
  set(generator "${PROJECT_SOURCE_DIR}/tests/python/helpers/${name}.py")
  set(folder "${CMAKE_CURRENT_BINARY_DIR}/${name}")
  execute_process(COMMAND "${Python_EXECUTABLE}" -B "${generator}" "${folder}" COMMAND_ERROR_IS_FATAL ANY)
  set_property(DIRECTORY APPEND PROPERTY CMAKE_CONFIGURE_DEPENDS ${helpers})
  file(GLOB sources "${folder}/*.cc")
  file(GLOB references "${folder}/reference.py")
  oneop_add_library(${name} ${sources} ${ARGN} REFERENCE ${references})
  target_compile_options(${name} PRIVATE -O0 -w)
  add_dependencies(test_libraries ${name})
endfunction()
add_generated(crossed NO_CUDA)
add_generated(composed SIMULATE_CUDA)
