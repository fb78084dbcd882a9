# How `oneop build` compiles the core and the hosts, for a compiler other than the package's own.
set(CMAKE_CXX_STANDARD 17)
set(CMAKE_CXX_EXTENSIONS OFF)
set(ONEOP_FETCH_HEADERS ON)  # this system's own would not suit another
add_compile_definitions(NDEBUG)
add_compile_options(-Wno-psabi)

add_library(oneop_headers INTERFACE)
add_library(oneop::headers ALIAS oneop_headers)
target_include_directories(oneop_headers INTERFACE "${CMAKE_CURRENT_LIST_DIR}/../include")

include("${CMAKE_CURRENT_LIST_DIR}/oneop-config-version.cmake")
include("${CMAKE_CURRENT_LIST_DIR}/headers.cmake")
include("${CMAKE_CURRENT_LIST_DIR}/oneop-library.cmake")
oneop_add_hosts(${PACKAGE_VERSION})
