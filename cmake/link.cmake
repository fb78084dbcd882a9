# How each system's linker is told to make a library that exports only its entry points.

# Zig would link its own unwinder, which cannot read the state of the system's. Yet the system's
# passes through our functions, for PyTorch's exceptions and for a thread that exits. So link to
# libgcc_s, by way of a library that has only its names.
function(oneop_use_the_systems_unwinder target)
  if(NOT TARGET oneop_unwinder)
    set(names Backtrace DeleteException GetCFA GetDataRelBase GetGR GetIP GetIPInfo
              GetLanguageSpecificData GetRegionStart GetTextRelBase RaiseException Resume SetGR SetIP)
    list(TRANSFORM names REPLACE ".+" "extern \"C\" void _Unwind_\\0() {}")
    list(JOIN names "\n" names)
    file(CONFIGURE OUTPUT "${CMAKE_BINARY_DIR}/unwinder.cc" CONTENT "@names@\n" @ONLY)
    add_library(oneop_unwinder SHARED "${CMAKE_BINARY_DIR}/unwinder.cc")
    set_target_properties(oneop_unwinder PROPERTIES NO_SONAME ON)
    target_link_options(oneop_unwinder PRIVATE LINKER:-soname,libgcc_s.so.1)
  endif()
  add_dependencies(${target} oneop_unwinder)
  target_link_options(${target} PRIVATE $<TARGET_FILE:oneop_unwinder>)
endfunction()

# Links the hosts into a target. The other arguments are its entry points.
function(oneop_link target)
  # Nothing refers to the hosts, so the whole archive is linked. It comes after the operators.
  target_link_libraries(${target} PRIVATE "$<LINK_LIBRARY:WHOLE_ARCHIVE,oneop::hosts>")
  set_target_properties(${target} PROPERTIES LINKER_LANGUAGE CXX)
  # Windows and macOS export only what ONEOP_EXPORT marks.
  if(WIN32)
    target_link_options(${target} PRIVATE LINKER:--gc-sections)
  elseif(APPLE)
    # Zig's linker runs the constructors of archives first, and then those of objects by their paths.
    set(last "${CMAKE_CURRENT_BINARY_DIR}/zzz_on_load.cc")
    file(CONFIGURE OUTPUT "${last}" CONTENT [[
extern "C" void oneop_on_load();
__attribute__((constructor)) static void last() { oneop_on_load(); }
]])
    target_sources(${target} PRIVATE "${last}")
    target_link_options(${target} PRIVATE LINKER:-dead_strip)
  else()
    # With nothing else visible, libraries from different releases can share a process.
    set(list "${CMAKE_CURRENT_BINARY_DIR}/${target}.sources/exports.map")
    set(exports ${ARGN})
    file(CONFIGURE OUTPUT "${list}" CONTENT "{ global: @exports@; local: *; };\n" @ONLY)
    target_link_libraries(${target} PRIVATE ${CMAKE_DL_LIBS} -pthread)
    target_link_options(${target} PRIVATE LINKER:-z,nodelete,--gc-sections,--no-undefined
                        "LINKER:--version-script=${list}")
    set_target_properties(${target} PROPERTIES LINK_DEPENDS "${list}")
    if(ONEOP_ZIG)
      oneop_use_the_systems_unwinder(${target})
    endif()
  endif()
endfunction()
