# oneop_add_library(NAME sources... [NAMESPACE name] [VERSION n] [REFERENCE files...] [NO_CUDA]
#                   [HOST dir]...)
#
# Builds the library file that every host loads. This is the one description of how: `oneop build`
# calls it too. NAMESPACE defaults to NAME, and REFERENCE to reference.py if the current folder has one.
# CUDA kernels are built if the project has enabled the CUDA language. A host that is compiled from
# its vendor's headers is added by its name in capitals, with their folder.
#
# The includer defines the targets oneop::headers and oneop::hosts.

include("${CMAKE_CURRENT_LIST_DIR}/gpus.cmake")
include("${CMAKE_CURRENT_LIST_DIR}/hosts.cmake")
include("${CMAKE_CURRENT_LIST_DIR}/link.cmake")
include("${CMAKE_CURRENT_LIST_DIR}/nvcc.cmake")
set(ONEOP_CUDA_ARCHITECTURES "$ENV{ONEOP_CUDA_ARCHITECTURES}" CACHE STRING
    "GPUs that oneop libraries serve. By default, the usual ones that nvcc knows")

function(oneop_compile_like_a_library target)
  # The last three let loops vectorise, and give every instruction set the same bits.
  set(cxx -O3 -fvisibility=hidden -fvisibility-inlines-hidden -ffunction-sections -fdata-sections
          -fno-math-errno -fno-trapping-math -ffp-contract=off)
  set(cuda -O3 --expt-relaxed-constexpr --threads=0 -Werror=cross-execution-space-call
           -diag-suppress=1675 -Xfatbin=-compress-all)
  if(ONEOP_ZIG)
    # Zig hands Clang -O2 for -O3. It also sets aside a register for the frame, as only Apple demands.
    list(APPEND cxx -Xclang=-O3)
    if(APPLE)
      list(APPEND cxx -fvisibility-global-new-delete=force-hidden)  # see platform.cc
    else()
      list(APPEND cxx -fomit-frame-pointer)
    endif()
  endif()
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
  # GCC vectorises a formula with many branches only if it may merge them, copy the loop for each
  # value of an attribute, and keep from duplicating the paths between them.
  # It simplifies a derived kernel sooner if it may inline early.
  # Clang's `flatten` reaches one call deep, so a kernel's lambdas would stay outside its vector code.
  # It too must copy a derived loop for each choice of wanted gradients.
  set(tuning "")
  if(CMAKE_CXX_COMPILER_ID STREQUAL "GNU")
    set(tuning --param=max-tree-if-conversion-phi-args=64 --param=max-unswitch-insns=600 -fno-thread-jumps
               --param=early-inlining-insns=100 -fno-gcse-after-reload)
  elseif(CMAKE_CXX_COMPILER_ID MATCHES "Clang" AND NOT cuda STREQUAL "EMULATE")
    set(tuning -mllvm -inlinehint-threshold=100000 -mllvm -locally-hot-callsite-threshold=100000
               -mllvm -unswitch-threshold=300)
  endif()
  list(TRANSFORM tuning PREPEND "$<$<COMPILE_LANGUAGE:CUDA>:-Xcompiler=>")
  foreach(source IN LISTS ARGN)
    cmake_path(ABSOLUTE_PATH source NORMALIZE)
    if(source MATCHES "_simd\\.cc$")
      cmake_path(GET source STEM stem)
      # Nothing here depends on where the project lies, so that a compiler cache can share the objects.
      file(RELATIVE_PATH place "${CMAKE_CURRENT_SOURCE_DIR}" "${source}")
      string(MD5 digest "${place}")
      string(SUBSTRING "${digest}" 0 6 digest)
      foreach(level IN LISTS levels)
        set(copy "${CMAKE_CURRENT_BINARY_DIR}/${target}.sources/${stem}_${level}_${digest}.cc")
        file(CONFIGURE OUTPUT "${copy}" CONTENT "// Generated. The flags name the source to compile.\n")
        set_property(SOURCE "${copy}" PROPERTY COMPILE_OPTIONS -DONEOP_SIMD_LEVEL=${level} -include "${source}")
        target_sources(${target} PRIVATE "${copy}")
      endforeach()
    elseif(source MATCHES "\\.cu$" AND NOT cuda)
      continue()
    else()
      target_sources(${target} PRIVATE "${source}")
      set_property(SOURCE "${source}" APPEND PROPERTY COMPILE_OPTIONS ${tuning})
      if(cuda STREQUAL "EMULATE")
        set_source_files_properties("${source}" PROPERTIES LANGUAGE CXX)
      elseif(cuda AND source MATCHES "\\.(cc|cpp|cxx)$")
        set_property(TARGET ${target} APPEND PROPERTY ONEOP_UNROUTED "${source}")
      endif()
    endif()
  endforeach()
  if(cuda STREQUAL "EMULATE")
    target_compile_definitions(${target} PRIVATE ONEOP_EMULATE_CUDA)
  elseif(cuda)
    cmake_language(EVAL CODE "cmake_language(DEFER CALL oneop_route_to_nvcc ${target})")
  endif()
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

# Adds the part of a host that needs the vendor's headers in `sdk`.
function(oneop_add_sdk target host sdk)
  oneop_read_host(${host})
  if(NOT EXISTS "${sdk}/include/${host_SDK_HEADER}" AND NOT EXISTS "${sdk}/${host_SDK_HEADER}")
    message(FATAL_ERROR "oneop: ${sdk}: no ${host_SDK_HEADER} here or in include/")
  endif()
  target_sources(${target} PRIVATE ${host_SDK_SOURCES})
  target_include_directories(${target} SYSTEM PRIVATE "${sdk}/include" "${sdk}"
                             ${CMAKE_CUDA_TOOLKIT_INCLUDE_DIRECTORIES})
endfunction()

function(oneop_add_library target)
  get_property(hosts GLOBAL PROPERTY ONEOP_HOSTS)
  string(TOUPPER "${hosts}" keywords)
  cmake_parse_arguments(PARSE_ARGV 1 arg "NO_CUDA;SIMULATE_CUDA" "NAMESPACE;VERSION;${keywords}" "REFERENCE")
  if(NOT DEFINED arg_NAMESPACE)
    set(arg_NAMESPACE ${target})
  endif()
  if(NOT arg_VERSION)
    set(arg_VERSION 1)
  endif()
  if(NOT arg_REFERENCE AND EXISTS "${CMAKE_CURRENT_SOURCE_DIR}/reference.py")
    set(arg_REFERENCE reference.py)
  endif()

  add_library(${target} SHARED)
  get_property(languages GLOBAL PROPERTY ENABLED_LANGUAGES)
  set(cuda OFF)
  if(arg_SIMULATE_CUDA)
    set(cuda EMULATE)
  elseif("CUDA" IN_LIST languages AND NOT arg_NO_CUDA)
    set(cuda ON)
    oneop_check_nvcc("pass NO_CUDA")
    oneop_cuda_architectures(gpus)
    set_target_properties(${target} PROPERTIES CUDA_RUNTIME_LIBRARY Static CUDA_ARCHITECTURES "${gpus}")
  elseif(NOT arg_NO_CUDA AND arg_UNPARSED_ARGUMENTS MATCHES "\\.cu(;|$)")
    message(WARNING "oneop: ${target} leaves out its .cu sources. Call enable_language(CUDA) first, "
                    "or pass NO_CUDA.")
  endif()
  oneop_add_sources(${target} ${cuda} ${arg_UNPARSED_ARGUMENTS})
  oneop_add_identity(${target} "${arg_NAMESPACE}" "${arg_VERSION}" ${arg_REFERENCE})

  set(exports "")
  foreach(host keyword IN ZIP_LISTS hosts keywords)
    oneop_read_host(${host})
    list(APPEND exports ${host_EXPORTS})
    if(arg_${keyword} AND NOT cuda)
      message(FATAL_ERROR "oneop: ${keyword} needs CUDA kernels, and so nvcc and the CUDA language.")
    elseif(arg_${keyword})
      oneop_add_sdk(${target} ${host} "${arg_${keyword}}")
      list(APPEND exports ${host_SDK_EXPORTS})
    endif()
  endforeach()
  if(arg_SIMULATE_CUDA)
    target_sources(${target} PRIVATE "${CMAKE_CURRENT_FUNCTION_LIST_DIR}/../src/simulator/threads.cc")
    list(APPEND exports oneop_simulator_parallel_for oneop_simulator_run_both)
  endif()
  oneop_link(${target} ${exports})
endfunction()
