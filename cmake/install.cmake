# The contents of the Python package, beside its modules.

install(TARGETS oneop oneop_hosts DESTINATION lib)
install(DIRECTORY include ops DESTINATION . PATTERN __pycache__ EXCLUDE)
install(DIRECTORY cmake DESTINATION . PATTERN headers.cmake EXCLUDE PATTERN install.cmake EXCLUDE)
# Compiled on the author's machine, with the vendor's headers or for the vendor's processor.
install(DIRECTORY src/core DESTINATION src)
install(DIRECTORY src/hosts/common src/hosts/tensorrt src/hosts/ascend DESTINATION src/hosts)

# Highway, for *_simd.cc sources.
install(DIRECTORY "${ONEOP_HIGHWAY_INCLUDE}/hwy" DESTINATION include
        PATTERN contrib EXCLUDE PATTERN tests EXCLUDE PATTERN examples EXCLUDE)

# The licences of the headers that are compiled in. NOTICE names them.
foreach(headers HIGHWAY TORCH ONNXRUNTIME)
  string(TOLOWER ${headers} name)
  string(REGEX REPLACE "/include(/.*)?$" "" prefix "${ONEOP_${headers}_INCLUDE}")
  if(EXISTS "${prefix}/licenses/${name}")
    install(DIRECTORY "${prefix}/licenses/${name}" DESTINATION licenses)
  else()
    message(WARNING "The headers of ${name} in ${prefix} came with no licence file. Before you "
                    "distribute this build, add that licence, or build with fetched headers.")
  endif()
endforeach()
