# What oneop asks of nvcc. python/oneop/_author/toolchain.py asks the same for `oneop build`.

# Stops with a message if CMAKE_CUDA_COMPILER is too old. `way_out` says how to build without it.
function(oneop_check_nvcc way_out)
  execute_process(COMMAND "${CMAKE_CUDA_COMPILER}" --version OUTPUT_VARIABLE banner)
  if(banner MATCHES "release ([0-9]+\\.[0-9]+)" AND CMAKE_MATCH_1 VERSION_LESS 11.8)
    message(FATAL_ERROR "oneop: ${CMAKE_CUDA_COMPILER} is CUDA ${CMAKE_MATCH_1}, and oneop needs 11.8 "
                        "or later. Set CUDACXX to a newer nvcc, or ${way_out} to build for the CPU alone.")
  endif()
endfunction()

# Sets `variable` to machine code for each usual GPU that nvcc knows, and PTX for the newest.
function(oneop_usual_architectures variable)
  set(machine x86_64)
  if(CMAKE_SYSTEM_PROCESSOR MATCHES "aarch64")
    set(machine aarch64)
  endif()
  file(STRINGS "${CMAKE_CURRENT_FUNCTION_LIST_DIR}/architectures-${machine}.flags" usual)
  execute_process(COMMAND "${CMAKE_CUDA_COMPILER}" --list-gpu-code OUTPUT_VARIABLE listing)
  string(REGEX MATCHALL "[0-9]+" known "${listing}")
  list(JOIN known "|" known)
  list(FILTER usual INCLUDE REGEX "^(${known})$")
  list(JOIN usual "-real;" chosen)
  set(${variable} "${chosen}" PARENT_SCOPE)
endfunction()
