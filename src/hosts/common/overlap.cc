#include "overlap.h"

#include <oneop/math.h>
#include <oneop/view.h>

#include <algorithm>
#include <cstdlib>
#include <map>
#include <numeric>
#include <vector>

namespace oneop::hosts {
namespace {

// The addresses of a tensor's lowest and highest elements, and the bytes in each.
struct Stretch {
  explicit Stretch(const OneopTensor& tensor)
      : size(size_of(static_cast<DType>(tensor.dtype))),
        lowest(reinterpret_cast<intptr_t>(tensor.data)),
        highest(lowest) {
    for (int axis = 0; axis < tensor.rank; ++axis) {
      const int64_t reach = tensor.strides[axis] * (tensor.shape[axis] - 1) * size;
      (reach < 0 ? lowest : highest) += reach;
    }
  }

  int64_t size, lowest, highest;
};

// The distances, in bytes, that steps along the axes of two tensors can add up to.
class Distances {
 public:
  Distances(const OneopTensor& a, const OneopTensor& b) {
    std::map<int64_t, int64_t> steps_by_stride;
    for (const OneopTensor* tensor : {&a, &b}) {
      const int size = size_of(static_cast<DType>(tensor->dtype));
      for (int axis = 0; axis < tensor->rank; ++axis) {
        if (tensor->shape[axis] == 1 || tensor->strides[axis] == 0) continue;
        steps_by_stride[std::abs(tensor->strides[axis]) * size] += tensor->shape[axis] - 1;
      }
    }
    int64_t reach = 0, divisor = 0;
    for (const auto& [stride, steps] : steps_by_stride) {
      divisor = std::gcd(divisor, stride);
      axes_.push_back({stride, steps, reach, divisor});
      reach += stride * steps;
    }
  }

  bool one_lies_in(int64_t low, int64_t high) { return search(axes_.size(), low, high); }

 private:
  struct Axis {
    int64_t stride, steps;
    int64_t finer_reach;  // how far the axes before this one go together
    int64_t divisor;      // of this stride and theirs
  };

  // Tries each number of steps along the coarsest of `count` axes that leaves the rest in reach.
  bool search(size_t count, int64_t low, int64_t high) {
    if (high < 0) return false;
    if (low <= 0 || --budget_ < 0) return true;
    if (count == 0) return false;
    const Axis& axis = axes_[count - 1];
    if (high / axis.divisor * axis.divisor < low) return false;
    const int64_t fewest = ceil_div(std::max<int64_t>(low - axis.finer_reach, 0), axis.stride);
    const int64_t most = std::min(axis.steps, high / axis.stride);
    for (int64_t steps = fewest; steps <= most; ++steps) {
      if (search(count - 1, low - steps * axis.stride, high - steps * axis.stride)) return true;
    }
    return false;
  }

  std::vector<Axis> axes_;    // finest first
  int64_t budget_ = 1 << 20;  // the problem is NP-hard
};

}  // namespace

bool overlaps_itself(const OneopTensor& tensor) {
  if (Tensor(tensor).count() == 0) return false;
  std::vector<std::pair<int64_t, int64_t>> axes;  // strides and extents
  for (int axis = 0; axis < tensor.rank; ++axis) {
    if (tensor.shape[axis] > 1)
      axes.emplace_back(std::abs(tensor.strides[axis]), tensor.shape[axis]);
  }
  std::sort(axes.begin(), axes.end());
  int64_t reach = 0;
  for (const auto& [stride, extent] : axes) {
    if (stride <= reach) return true;
    reach += stride * (extent - 1);
  }
  return false;
}

bool overlap(const OneopTensor& a, const OneopTensor& b) {
  if (Tensor(a).count() == 0 || Tensor(b).count() == 0) return false;
  const Stretch first(a), second(b);
  if (first.lowest >= second.highest + second.size) return false;
  if (second.lowest >= first.highest + first.size) return false;
  // Steps up from the bottom of one and down from the top of the other must meet within an element.
  const int64_t apart = second.highest - first.lowest;
  return Distances(a, b).one_lies_in(apart - (first.size - 1), apart + (second.size - 1));
}

}  // namespace oneop::hosts
