# The contents of the Python package, beside its modules.

set(package .)
if(ONEOP_EDITABLE)
  # The package is the checkout's own. With links, an edit shows at once, and nothing else looks new.
  set(package "${PROJECT_SOURCE_DIR}/python/oneop")
  install(CODE "set(ENV{CMAKE_INSTALL_MODE} ABS_SYMLINK)")
  foreach(folder cmake include lib licenses ops src)  # for the links to deleted files
    install(CODE "file(GLOB_RECURSE links [=[${package}/${folder}/*]=])
                  foreach(link IN LISTS links)
                    if(NOT EXISTS \"\${link}\")
                      file(REMOVE \"\${link}\")
                    endif()
                  endforeach()")
  endforeach()
endif()

install(TARGETS oneop LIBRARY DESTINATION "${package}/lib" RUNTIME DESTINATION "${package}/lib")
# An archive suits only its own kind of compiler. Zig's lies in a folder named for its platform.
install(TARGETS oneop_hosts DESTINATION "${package}/lib/${ONEOP_PLATFORM}")
# Some of src/ is compiled on the author's machine: with a vendor's headers, for a vendor's
# processor, or against an older C library.
install(DIRECTORY cmake include ops src DESTINATION "${package}"
        PATTERN __pycache__ EXCLUDE PATTERN install.cmake EXCLUDE)

include(CMakePackageConfigHelpers)
write_basic_package_version_file(oneop-config-version.cmake COMPATIBILITY AnyNewerVersion)
install(FILES "${PROJECT_BINARY_DIR}/oneop-config-version.cmake" DESTINATION "${package}/cmake")

# Highway, for *_simd.cc sources.
install(DIRECTORY "${ONEOP_highway_INCLUDE}/hwy" DESTINATION "${package}/include"
        PATTERN contrib EXCLUDE PATTERN tests EXCLUDE PATTERN examples EXCLUDE)

if(ONEOP_ZIG)  # its runtimes are linked in
  cmake_path(GET ONEOP_ZIG PARENT_PATH zig)
  install(FILES "${zig}/LICENSE" "${zig}/lib/libcxx/LICENSE.TXT" "${zig}/lib/libc/mingw/COPYING"
          DESTINATION "${package}/licenses/zig")
endif()

# The licences of the headers that are compiled in. NOTICE names them.
get_property(compiled_in GLOBAL PROPERTY ONEOP_COMPILED_IN)
foreach(name IN LISTS compiled_in)
  string(REGEX REPLACE "/include(/.*)?$" "" prefix "${ONEOP_${name}_INCLUDE}")
  if(EXISTS "${prefix}/licenses/${name}")
    install(DIRECTORY "${prefix}/licenses/${name}" DESTINATION "${package}/licenses")
  else()
    message(WARNING "The headers of ${name} in ${prefix} came with no licence file. Before you "
                    "distribute this build, add that licence, or build with fetched headers.")
  endif()
endforeach()
