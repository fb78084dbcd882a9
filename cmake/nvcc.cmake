# What oneop asks of nvcc, and which sources go to it.

# Stops with a message if CMAKE_CUDA_COMPILER is too old. `way_out` says how to build without it.
function(oneop_check_nvcc way_out)
  execute_process(COMMAND "${CMAKE_CUDA_COMPILER}" --version OUTPUT_VARIABLE banner)
  if(banner MATCHES "release ([0-9]+\\.[0-9]+)" AND CMAKE_MATCH_1 VERSION_LESS 11.8)
    message(FATAL_ERROR "oneop: ${CMAKE_CUDA_COMPILER} is CUDA ${CMAKE_MATCH_1}, and oneop needs 11.8 "
                        "or later. Set CUDACXX to a newer nvcc, or ${way_out} to build for the CPU alone.")
  endif()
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
    execute_process(COMMAND "${CMAKE_COMMAND}" -E env LC_ALL=C "${CMAKE_CXX_COMPILER}" ${compiler_options}
                            -std=c++17 -E -DONEOP_PROBE "-I${CMAKE_CURRENT_FUNCTION_LIST_DIR}/../include"
                            ${INCLUDE_DIRECTORIES} ${COMPILE_DEFINITIONS} ${COMPILE_OPTIONS} "${source}"
                    WORKING_DIRECTORY "${CMAKE_BINARY_DIR}" OUTPUT_QUIET ERROR_VARIABLE complaints)
    # The preprocessor stops at a header that only a linked target supplies. Then the text decides.
    set(registrations "")
    if(complaints MATCHES "fatal error" AND EXISTS "${source}")
      file(STRINGS "${source}" registrations REGEX "^[ \t]*ONEOP_REGISTER[ \t]*\\(")
    endif()
    if(complaints MATCHES "this source registers an operator" OR registrations)
      set_property(SOURCE "${source}" PROPERTY LANGUAGE CUDA)
    else()
      set_property(SOURCE "${source}" APPEND PROPERTY COMPILE_DEFINITIONS
                   "$<$<AND:$<COMPILE_LANGUAGE:CXX>,$<BOOL:$<TARGET_PROPERTY:ONEOP_UNROUTED>>>:ONEOP_PROBED>")
      set_property(DIRECTORY APPEND PROPERTY CMAKE_CONFIGURE_DEPENDS "${source}")
    endif()
  endforeach()
endfunction()
