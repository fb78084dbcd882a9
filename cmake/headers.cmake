# Finds the third-party headers that oneop's own build needs, and fetches those that are missing.

set(ONEOP_HEADERS "${PROJECT_BINARY_DIR}/headers" CACHE PATH "Where fetched headers are unpacked")

function(oneop_fetch name)
  find_package(Python REQUIRED COMPONENTS Interpreter)
  message(STATUS "Fetching ${name} from conda-forge")
  execute_process(COMMAND "${Python_EXECUTABLE}" "${PROJECT_SOURCE_DIR}/tools/fetch_headers.py"
                          "${ONEOP_HEADERS}" ${name} RESULT_VARIABLE failed)
  if(failed)
    message(FATAL_ERROR "Could not fetch ${name}. Install it and set CMAKE_PREFIX_PATH.")
  endif()
endfunction()

# Sets `variable` to a folder that holds `header`, in a release whose `header` matches `pattern`.
function(oneop_find_headers variable name header pattern)
  set(suffixes include include/onnxruntime include/onnxruntime/core/session)
  set(where HINTS "${ONEOP_HEADERS}")
  foreach(attempt installed fetched)
    find_path(${variable} "${header}" ${where} PATH_SUFFIXES ${suffixes} NO_CMAKE_FIND_ROOT_PATH)
    if(${variable})
      file(STRINGS "${${variable}}/${header}" recent REGEX "${pattern}")
      if(recent)
        return()
      endif()
    endif()
    unset(${variable} CACHE)
    if(attempt STREQUAL "installed")
      oneop_fetch(${name})
      list(APPEND where NO_DEFAULT_PATH)  # past any older release that is installed
    endif()
  endforeach()
  message(FATAL_ERROR "${header} is missing from ${ONEOP_HEADERS}")
endfunction()

oneop_find_headers(ONEOP_HIGHWAY_INCLUDE highway hwy/base.h "define HWY_MINOR ([4-9]|[1-9][0-9])")
oneop_find_headers(ONEOP_ONNXRUNTIME_INCLUDE onnxruntime onnxruntime_c_api.h
                   "define ORT_API_VERSION [2-9][0-9]")
oneop_find_headers(ONEOP_TORCH_INCLUDE torch torch/csrc/stable/c/shim.h "torch_parallel_for")
