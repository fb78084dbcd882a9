# Which GPUs a library gets code for. Run as a script, this prints the list for this machine's.
cmake_policy(VERSION 3.24)

function(oneop_gpus_known_to_nvcc variable)
  execute_process(COMMAND "${CMAKE_CUDA_COMPILER}" --list-gpu-code OUTPUT_VARIABLE listing)
  string(REGEX MATCHALL "[0-9]+" known "${listing}")
  list(SORT known COMPARE NATURAL)
  set(${variable} "${known}" PARENT_SCOPE)
endfunction()

# Machine code for each usual GPU that nvcc knows, and PTX for the newest.
function(oneop_usual_gpus variable)
  set(usual 75 80 90 100 120)
  if(CMAKE_SYSTEM_PROCESSOR MATCHES "aarch64")
    list(INSERT usual 2 87)  # Jetson Orin
  endif()
  oneop_gpus_known_to_nvcc(known)
  list(JOIN known "|" known)
  list(FILTER usual INCLUDE REGEX "^(${known})$")
  list(JOIN usual "-real;" chosen)
  set(${variable} "${chosen}" PARENT_SCOPE)
endfunction()

# Machine code for each GPU of this machine, or PTX for one that is newer than nvcc. If it has none
# that nvcc can serve, the result is `otherwise`.
function(oneop_present_gpus variable otherwise)
  execute_process(COMMAND nvidia-smi --query-gpu=compute_cap --format=csv,noheader
                  OUTPUT_VARIABLE listing ERROR_QUIET RESULT_VARIABLE failed TIMEOUT 30)
  if(failed)
    set(listing "")
  endif()
  string(REGEX MATCHALL "[0-9]+\\.[0-9]" present "${listing}")
  string(REPLACE "." "" present "${present}")
  oneop_gpus_known_to_nvcc(known)
  set(chosen "")
  foreach(gpu IN LISTS present)
    set(best "")
    foreach(candidate IN LISTS known)
      if(candidate EQUAL gpu)
        set(best ${candidate}-real)
      elseif(candidate LESS gpu)
        set(best ${candidate}-virtual)
      endif()
    endforeach()
    list(APPEND chosen ${best})
  endforeach()
  list(REMOVE_DUPLICATES chosen)
  if(NOT chosen)
    set(chosen ${otherwise})
  endif()
  set(${variable} "${chosen}" PARENT_SCOPE)
endfunction()

# Sets `variable` to ONEOP_CUDA_ARCHITECTURES, or else to the usual GPUs.
function(oneop_cuda_architectures variable)
  oneop_usual_gpus(chosen)
  set(entry "[0-9]+[af]?(-real|-virtual)?")
  if(ONEOP_CUDA_ARCHITECTURES MATCHES "^(${entry}(;${entry})*|native|all|all-major|OFF)$")
    set(chosen "${ONEOP_CUDA_ARCHITECTURES}")
  elseif(ONEOP_CUDA_ARCHITECTURES)
    message(FATAL_ERROR "oneop: ONEOP_CUDA_ARCHITECTURES: expected a list like ${chosen}, got "
                        "${ONEOP_CUDA_ARCHITECTURES}")
  endif()
  set(${variable} "${chosen}" PARENT_SCOPE)
endfunction()

if(CMAKE_SCRIPT_MODE_FILE)
  # With PTX for the oldest usual GPU, one that nvidia-smi did not report is still served.
  oneop_present_gpus(gpus 75)
  message("${gpus}")
endif()
