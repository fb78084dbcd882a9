# A library has no entry point for OpenVINO, whose interface is C++ and changes with each release.
# CMakeLists.txt builds a bridge against the one that is installed.
oneop_host(openvino)
