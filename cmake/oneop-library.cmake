# oneop_add_library(NAME sources... [NAMESPACE name] [VERSION n] [REFERENCE files...] [NO_CUDA]
#                   [TENSORRT dir])
#
# Builds libNAME.so, which PyTorch, ONNX Runtime and TensorRT each load. NAMESPACE defaults to NAME,
# and REFERENCE to reference.py if the current folder has one. CUDA kernels are built if the project
# has enabled the CUDA language. `oneop build` follows the same rules, and reads the same flags.
#
# The includer defines the targets oneop::headers and oneop::hosts, and ONEOP_SOURCE_DIR.

include("${CMAKE_CURRENT_LIST_DIR}/nvcc.cmake")
set(ONEOP_CUDA_ARCHITECTURES "$ENV{ONEOP_CUDA_ARCHITECTURES}" CACHE STRING
    "GPUs that oneop libraries serve. By default, the usual ones that nvcc knows")

# Gives a target the flags in the .flags files beside this one.
function(oneop_compile_like_a_library target)
  file(STRINGS "${CMAKE_CURRENT_FUNCTION_LIST_DIR}/cxx.flags" cxx)
  file(STRINGS "${CMAKE_CURRENT_FUNCTION_LIST_DIR}/cuda.flags" cuda)
  list(JOIN cxx "," host)
  target_compile_options(${target} PRIVATE "$<$<COMPILE_LANGUAGE:CXX>:${cxx}>"
                         "$<$<COMPILE_LANGUAGE:CUDA>:${cuda};-Xcompiler=${host}>")
  set_target_properties(${target} PROPERTIES POSITION_INDEPENDENT_CODE ON)
  target_link_libraries(${target} PRIVATE oneop::headers)
endfunction()

# Adds operators' sources to a target. `cuda` is ON, OFF, or EMULATE to simulate CUDA kernels.
function(oneop_add_sources target cuda)
  set(levels 0)
  if(CMAKE_SYSTEM_PROCESSOR MATCHES "x86_64|AMD64")
    set(levels 0 1 2)
  endif()
  foreach(source IN LISTS ARGN)
    cmake_path(ABSOLUTE_PATH source NORMALIZE)
    if(source MATCHES "_simd\\.cc$")
      cmake_path(GET source STEM stem)
      string(MD5 digest "${source}")
      string(SUBSTRING "${digest}" 0 6 digest)
      foreach(level IN LISTS levels)
        set(copy "${CMAKE_CURRENT_BINARY_DIR}/${target}.sources/${stem}_${level}_${digest}.cc")
        file(CONFIGURE OUTPUT "${copy}" @ONLY
             CONTENT "#define ONEOP_SIMD_LEVEL @level@\n#include \"@source@\"  // NOLINT\n")
        target_sources(${target} PRIVATE "${copy}")
      endforeach()
    elseif(source MATCHES "\\.cu$" AND NOT cuda)
      continue()
    else()
      target_sources(${target} PRIVATE "${source}")
      file(STRINGS "${source}" registers REGEX "ONEOP_REGISTER" LIMIT_COUNT 1)
      if(cuda STREQUAL "EMULATE")
        set_source_files_properties("${source}" PROPERTIES LANGUAGE CXX)
      elseif(cuda AND registers)
        set_source_files_properties("${source}" PROPERTIES LANGUAGE CUDA)
      endif()
    endif()
  endforeach()
  oneop_compile_like_a_library(${target})
endfunction()

# Adds the generated source that names the library and embeds the references.
function(oneop_add_identity target NAME VERSION)
  if(NOT NAME MATCHES "^[A-Za-z][A-Za-z0-9_]*$" OR NOT VERSION MATCHES "^[1-9][0-9]?[0-9]?$")
    message(FATAL_ERROR "oneop: a library's name has letters, digits and underscores, and its "
                        "version is 1 to 999. Got '${NAME}' and '${VERSION}'.")
  endif()
  set(REFERENCES "")
  foreach(reference IN LISTS ARGN)
    file(READ "${reference}" bytes HEX)
    string(REGEX REPLACE "(..)" "\\\\x\\1" bytes "${bytes}")
    string(APPEND REFERENCES "\"${bytes}\", ")
    set_property(DIRECTORY APPEND PROPERTY CMAKE_CONFIGURE_DEPENDS "${reference}")
  endforeach()
  set(source "${CMAKE_CURRENT_BINARY_DIR}/${target}.sources/identity.cc")
  configure_file("${CMAKE_CURRENT_FUNCTION_LIST_DIR}/identity.cc.in" "${source}" @ONLY)
  target_sources(${target} PRIVATE "${source}")
endfunction()

function(oneop_add_library target)
  cmake_parse_arguments(PARSE_ARGV 1 arg "NO_CUDA" "NAMESPACE;VERSION;TENSORRT" "REFERENCE")
  if(NOT arg_NAMESPACE)
    set(arg_NAMESPACE ${target})
  endif()
  if(NOT arg_VERSION)
    set(arg_VERSION 1)
  endif()
  if(NOT arg_REFERENCE AND EXISTS "${CMAKE_CURRENT_SOURCE_DIR}/reference.py")
    set(arg_REFERENCE reference.py)
  endif()
  get_property(languages GLOBAL PROPERTY ENABLED_LANGUAGES)
  set(cuda OFF)
  if("CUDA" IN_LIST languages AND NOT arg_NO_CUDA)
    set(cuda ON)
    oneop_check_nvcc("pass NO_CUDA")
  endif()
  set(gpus "${ONEOP_CUDA_ARCHITECTURES}")
  if(cuda AND NOT gpus)
    oneop_usual_architectures(gpus)
  endif()

  add_library(${target} SHARED)
  oneop_add_sources(${target} ${cuda} ${arg_UNPARSED_ARGUMENTS})
  oneop_add_identity(${target} "${arg_NAMESPACE}" "${arg_VERSION}" ${arg_REFERENCE})
  if(arg_TENSORRT)
    if(NOT cuda)
      message(FATAL_ERROR "oneop: TENSORRT needs CUDA kernels. Call enable_language(CUDA) first.")
    endif()
    target_sources(${target} PRIVATE "${ONEOP_SOURCE_DIR}/hosts/tensorrt/plugin.cc")
    target_include_directories(${target} SYSTEM PRIVATE "${arg_TENSORRT}/include" "${arg_TENSORRT}"
                               ${CMAKE_CUDA_TOOLKIT_INCLUDE_DIRECTORIES})
  endif()

  # Nothing refers to the hosts, so the whole archive is linked. It comes after the operators.
  set(here "${CMAKE_CURRENT_FUNCTION_LIST_DIR}")
  file(STRINGS "${here}/link.flags" flags)
  target_link_libraries(${target} PRIVATE "$<LINK_LIBRARY:WHOLE_ARCHIVE,oneop::hosts>" ${CMAKE_DL_LIBS})
  target_link_options(${target} PRIVATE ${flags} -Wl,--no-undefined
                      "LINKER:--version-script=${here}/exports.map")
  set_target_properties(${target} PROPERTIES CUDA_RUNTIME_LIBRARY Static LINKER_LANGUAGE CXX
                        CUDA_ARCHITECTURES "${gpus}")
endfunction()
