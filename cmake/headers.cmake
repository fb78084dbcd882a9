# Finds the third-party headers that the hosts and Highway kernels need, and fetches missing ones.
# Run as a script, with -DONEOP_HEADERS=folder -P, it fills that folder for a build with no network.
cmake_policy(VERSION 3.24)

set(ONEOP_HEADERS "${CMAKE_BINARY_DIR}/headers" CACHE PATH "Where fetched headers are unpacked")
option(ONEOP_FETCH_HEADERS "Use fetched headers even where some are installed" OFF)

# The arguments after `name` are a package and the paths to keep of it.
function(oneop_fetch name)
  find_program(Python_EXECUTABLE NAMES python3 python REQUIRED)
  message(NOTICE "Fetching ${name} from conda-forge")
  execute_process(COMMAND "${Python_EXECUTABLE}" "${CMAKE_CURRENT_FUNCTION_LIST_DIR}/fetch.py"
                          "${ONEOP_HEADERS}" ${name} ${ARGN} RESULT_VARIABLE failed)
  if(failed)
    message(FATAL_ERROR "Could not fetch ${name}. Install it and set CMAKE_PREFIX_PATH.")
  endif()
endfunction()

# Sets ONEOP_name_INCLUDE to a folder that holds `header`, in a release whose `header` matches
# `pattern`. The other arguments are oneop_fetch's.
function(oneop_find_headers name header pattern)
  set(variable ONEOP_${name}_INCLUDE)
  set(suffixes include include/${name} include/${name}/core/session)
  set(where HINTS "${ONEOP_HEADERS}")
  if(CMAKE_SCRIPT_MODE_FILE OR ONEOP_FETCH_HEADERS)
    list(APPEND where NO_DEFAULT_PATH)
  endif()
  foreach(attempt installed fetched)
    find_path(${variable} "${header}" ${where} PATH_SUFFIXES ${suffixes} NO_CMAKE_FIND_ROOT_PATH)
    if(${variable})
      file(STRINGS "${${variable}}/${header}" recent REGEX "${pattern}")
      if(recent)
        set_property(GLOBAL APPEND PROPERTY ONEOP_COMPILED_IN ${name})
        return()
      endif()
    endif()
    unset(${variable} CACHE)
    if(attempt STREQUAL "installed")
      oneop_fetch(${name} ${ARGN})
      list(APPEND where NO_DEFAULT_PATH)  # past any older release that is installed
    endif()
  endforeach()
  message(FATAL_ERROR "${header} is missing from ${ONEOP_HEADERS}")
endfunction()

function(oneop_find_highway)
  oneop_find_headers(highway hwy/base.h "define HWY_MINOR ([4-9]|[1-9][0-9])" "libhwy 1.4.*" include)
endfunction()

if(CMAKE_SCRIPT_MODE_FILE)
  include("${CMAKE_CURRENT_LIST_DIR}/hosts.cmake")
  oneop_find_highway()
  get_property(hosts GLOBAL PROPERTY ONEOP_HOSTS)
  foreach(host IN LISTS hosts)
    oneop_read_host(${host})
    if(host_HEADER)
      oneop_find_headers(${host} "${host_HEADER}" "${host_MATCHING}" "${host_PACKAGE}" ${host_KEEP})
    endif()
  endforeach()
endif()
