# A toolchain file for Zig's Clang, which has the headers and the libraries of every platform.
# ONEOP_ZIG is that program, and ONEOP_ZIG_TARGET its name for the platform.
set(CMAKE_TRY_COMPILE_PLATFORM_VARIABLES ONEOP_ZIG ONEOP_ZIG_TARGET)
set(CMAKE_TRY_COMPILE_TARGET_TYPE STATIC_LIBRARY)

string(REGEX MATCH "^[^-]+" CMAKE_SYSTEM_PROCESSOR "${ONEOP_ZIG_TARGET}")
if(ONEOP_ZIG_TARGET MATCHES windows)
  set(CMAKE_SYSTEM_NAME Windows)
elseif(ONEOP_ZIG_TARGET MATCHES macos)
  set(CMAKE_SYSTEM_NAME Darwin)
else()
  set(CMAKE_SYSTEM_NAME Linux)
endif()

set(CMAKE_CXX_COMPILER "${ONEOP_ZIG}" c++ -target ${ONEOP_ZIG_TARGET})
# To find these out CMake would link a program, for which Zig would spend minutes on its libraries.
set(CMAKE_CXX_COMPILER_ID_RUN ON)
set(CMAKE_CXX_COMPILER_ID Clang)
set(CMAKE_CXX_COMPILER_VERSION 22)  # in the release of Zig that pyproject.toml names
set(CMAKE_CXX_COMPILER_FRONTEND_VARIANT GNU)
set(CMAKE_CXX_STANDARD_COMPUTED_DEFAULT 17)
set(CMAKE_CXX_EXTENSIONS_COMPUTED_DEFAULT ON)
set(CMAKE_CXX_LINKER_PUSHPOP_STATE_SUPPORTED OFF)
set(CMAKE_LINKER_PUSHPOP_STATE_SUPPORTED OFF)

set(CMAKE_CXX_COMPILER_LAUNCHER "" CACHE STRING "Zig has a cache of its own")
set(CMAKE_CXX_SCAN_FOR_MODULES OFF)
set(CMAKE_LINK_DEPENDS_USE_LINKER OFF)
# By default it adds debugging information, and UBSan's checks. The link's -O chooses how its C++
# library is compiled.
set(CMAKE_CXX_FLAGS_INIT "-g0 -fno-sanitize=undefined")
set(CMAKE_SHARED_LINKER_FLAGS_INIT -O2)

# CMake would look for the system's own tools, of which none is needed.
foreach(tool AR RANLIB INSTALL_NAME_TOOL RC_COMPILER)
  set(CMAKE_${tool} "${ONEOP_ZIG}" CACHE FILEPATH "")
endforeach()
set(CMAKE_STRIP "" CACHE FILEPATH "")
set(CMAKE_SKIP_RPATH ON)
set(CMAKE_BUILD_WITH_INSTALL_NAME_DIR ON)
set(CMAKE_USER_MAKE_RULES_OVERRIDE_CXX "${CMAKE_CURRENT_LIST_DIR}/zig-rules.cmake")
