# What oneop asks of nvcc, and which sources go to it.

# Stops with a message if CMAKE_CUDA_COMPILER is too old. `way_out` says how to build without it.
function(oneop_check_nvcc way_out)
  execute_process(COMMAND "${CMAKE_CUDA_COMPILER}" --version OUTPUT_VARIABLE banner)
  if(banner MATCHES "release ([0-9]+\\.[0-9]+)" AND CMAKE_MATCH_1 VERSION_LESS 11.8)
    message(FATAL_ERROR "oneop: ${CMAKE_CUDA_COMPILER} is CUDA ${CMAKE_MATCH_1}, and oneop needs 11.8 "
                        "or later. Set CUDACXX to a newer nvcc, or ${way_out} to build for the CPU alone.")
  endif()
endfunction()

# Sets `variable` to ONEOP_CUDA_ARCHITECTURES. By default that is machine code for each usual GPU
# that nvcc knows, and PTX for the newest.
function(oneop_cuda_architectures variable)
  set(usual 75 80 90 100 120)
  if(CMAKE_SYSTEM_PROCESSOR MATCHES "aarch64")
    list(INSERT usual 2 87)  # Jetson Orin
  endif()
  execute_process(COMMAND "${CMAKE_CUDA_COMPILER}" --list-gpu-code OUTPUT_VARIABLE listing)
  string(REGEX MATCHALL "[0-9]+" known "${listing}")
  list(JOIN known "|" known)
  list(FILTER usual INCLUDE REGEX "^(${known})$")
  list(JOIN usual "-real;" chosen)
  set(entry "[0-9]+[af]?(-real|-virtual)?")
  if(ONEOP_CUDA_ARCHITECTURES MATCHES "^(${entry}(;${entry})*|native|all|all-major|OFF)$")
    set(chosen "${ONEOP_CUDA_ARCHITECTURES}")
  elseif(ONEOP_CUDA_ARCHITECTURES)
    message(FATAL_ERROR "oneop: ONEOP_CUDA_ARCHITECTURES: expected a list like ${chosen}, got "
                        "${ONEOP_CUDA_ARCHITECTURES}")
  endif()
  set(${variable} "${chosen}" PARENT_SCOPE)
endfunction()

# Gives nvcc each of the target's sources in which the preprocessor meets ONEOP_REGISTER, through
# whatever header or macro. It runs at the end of the folder, when the target's flags are known.
function(oneop_route_to_nvcc target)
  foreach(property INCLUDE_DIRECTORIES COMPILE_DEFINITIONS COMPILE_OPTIONS)
    get_property(${property} TARGET ${target} PROPERTY ${property})
    string(REGEX REPLACE "\\$<\\$<COMPILE_LANGUAGE:CXX>:([^<>]*)>" "\\1" ${property} "${${property}}")
    string(GENEX_STRIP "${${property}}" ${property})
  endforeach()
  list(TRANSFORM INCLUDE_DIRECTORIES PREPEND -I)
  list(TRANSFORM COMPILE_DEFINITIONS PREPEND -D)
  list(FILTER COMPILE_OPTIONS INCLUDE REGEX "^(-[IDU].|@)")
  separate_arguments(compiler_options UNIX_COMMAND "${CMAKE_CXX_COMPILER_ARG1} ${CMAKE_CXX_FLAGS}")
  get_property(sources TARGET ${target} PROPERTY ONEOP_UNROUTED)
  foreach(source IN LISTS sources)
    # A header that only a linked target's folders would supply gets an empty stand-in.
    set(stand_ins "${CMAKE_CURRENT_BINARY_DIR}/${target}.sources/stand-ins")
    foreach(attempt RANGE 100)
      execute_process(COMMAND "${CMAKE_COMMAND}" -E env LC_ALL=C "${CMAKE_CXX_COMPILER}" ${compiler_options}
                              -std=c++17 -E -DONEOP_PROBE "-I${CMAKE_CURRENT_FUNCTION_LIST_DIR}/../include"
                              ${INCLUDE_DIRECTORIES} ${COMPILE_DEFINITIONS} ${COMPILE_OPTIONS}
                              -idirafter "${stand_ins}" "${source}"
                      WORKING_DIRECTORY "${CMAKE_BINARY_DIR}" OUTPUT_QUIET ERROR_VARIABLE complaints)
      if(NOT complaints MATCHES "fatal error: '?([A-Za-z0-9_][-A-Za-z0-9_+/]*[.A-Za-z]*)(: No such|' file not)")
        break()
      endif()
      file(WRITE "${stand_ins}/${CMAKE_MATCH_1}" "")
    endforeach()
    if(complaints MATCHES "this source registers an operator")
      set_property(SOURCE "${source}" PROPERTY LANGUAGE CUDA)
    else()
      set_property(SOURCE "${source}" APPEND PROPERTY COMPILE_DEFINITIONS
                   "$<$<AND:$<COMPILE_LANGUAGE:CXX>,$<BOOL:$<TARGET_PROPERTY:ONEOP_UNROUTED>>>:ONEOP_PROBED>")
      set_property(DIRECTORY APPEND PROPERTY CMAKE_CONFIGURE_DEPENDS "${source}")
    endif()
  endforeach()
endfunction()
