// The threads of a host that has none to lend.
#pragma once

#include "../common/tasks.h"

namespace oneop::hosts::numpy {

// OneopContext's parallel_for. `threads` points to the int32_t number to use, counting the caller.
// They start when first needed, and start afresh in the child of a fork.
int32_t parallel_for(void* threads, int64_t count, Task task, void* data);

}  // namespace oneop::hosts::numpy
