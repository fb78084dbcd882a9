// Whether tensors share memory, for the hosts that change inputs in place.
#pragma once

#include <oneop/c_api.h>

namespace oneop::hosts {

// Whether two of its elements may be one in memory. No slice or transpose of a dense array does.
bool overlaps_itself(const OneopTensor& tensor);

// Whether some byte belongs to an element of each. Views that interleave, as the keys and values of
// one cache may, do not overlap. Strides too tangled to settle quickly are taken to.
bool overlap(const OneopTensor& a, const OneopTensor& b);

}  // namespace oneop::hosts
