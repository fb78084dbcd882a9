// The bridge's own entry point, for C++ programs.
#pragma once

// Opens a oneop library. Each later add_extension() of the bridge gives OpenVINO its operators.
// Returns null, or the reason for failure.
extern "C" const char* oneop_openvino_add(const char* path);
