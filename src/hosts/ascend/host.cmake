# A library has no entry point for Ascend. project.cmake builds what CANN loads.
oneop_host(ascend SOURCES bridge.cc)
