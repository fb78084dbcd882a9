# The hosts, each described by src/hosts/NAME/host.cmake, and the archive that holds them all.
#
# oneop_host(NAME
#   SOURCES files...        compiled into the archive
#   EXPORTS symbols...      its entry points
#   HEADER file MATCHING regex PACKAGE spec KEEP paths...
#                           the vendor's header that those sources need, what a recent enough one
#                           contains, and where on conda-forge to fetch it
#   SDK_HEADER file SDK_SOURCES files... SDK_EXPORTS symbols...)
#                           compiled with a library instead, if it is given the vendor's folder under
#                           the host's name in capitals. They need CUDA.
include_guard(GLOBAL)

function(oneop_host name)
  set(lists SOURCES EXPORTS KEEP SDK_SOURCES SDK_EXPORTS)
  set(values HEADER MATCHING PACKAGE SDK_HEADER)
  cmake_parse_arguments(PARSE_ARGV 1 arg "" "${values}" "${lists}")
  list(TRANSFORM arg_SOURCES PREPEND "${CMAKE_CURRENT_LIST_DIR}/")
  list(TRANSFORM arg_SDK_SOURCES PREPEND "${CMAKE_CURRENT_LIST_DIR}/")
  set_property(GLOBAL APPEND PROPERTY ONEOP_HOSTS ${name})
  foreach(field IN LISTS lists values)
    set_property(GLOBAL PROPERTY ONEOP_${name}_${field} "${arg_${field}}")
  endforeach()
endfunction()

# Sets host_FIELD for each field.
macro(oneop_read_host name)
  foreach(field SOURCES EXPORTS HEADER MATCHING PACKAGE KEEP SDK_HEADER SDK_SOURCES SDK_EXPORTS)
    get_property(host_${field} GLOBAL PROPERTY ONEOP_${name}_${field})
  endforeach()
endmacro()

file(GLOB oneop_fragments "${CMAKE_CURRENT_LIST_DIR}/../src/hosts/*/host.cmake")
foreach(oneop_fragment IN LISTS oneop_fragments)
  include("${oneop_fragment}")
endforeach()

# Adds the static library oneop_hosts, with the core and the hosts. NO_VENDORS leaves out the hosts
# that need a vendor's headers. The caller includes headers.cmake.
function(oneop_add_hosts version)
  file(GLOB core CONFIGURE_DEPENDS "${CMAKE_CURRENT_FUNCTION_LIST_DIR}/../src/core/*.cc")
  add_library(oneop_hosts STATIC ${core})
  add_library(oneop::hosts ALIAS oneop_hosts)
  oneop_compile_like_a_library(oneop_hosts)
  target_compile_definitions(oneop_hosts PRIVATE ONEOP_VERSION="${version}")
  get_property(hosts GLOBAL PROPERTY ONEOP_HOSTS)
  foreach(host IN LISTS hosts)
    oneop_read_host(${host})
    if(host_HEADER AND "NO_VENDORS" IN_LIST ARGN)
      continue()
    elseif(host_HEADER)
      oneop_find_headers(${host} "${host_HEADER}" "${host_MATCHING}" "${host_PACKAGE}" ${host_KEEP})
      target_include_directories(oneop_hosts SYSTEM PRIVATE "${ONEOP_${host}_INCLUDE}")
    endif()
    target_sources(oneop_hosts PRIVATE ${host_SOURCES})
  endforeach()
endfunction()
