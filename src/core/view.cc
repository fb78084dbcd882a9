// Making and rearranging strided layouts.
#include <oneop/error.h>
#include <oneop/loops.h>
#include <oneop/view.h>
#include <oneop/workspace.h>

#include <algorithm>

namespace oneop {
namespace {

std::string spelt(const Layout& layout) {
  std::string words;
  for (int axis = 0; axis < layout.rank; ++axis) {
    words += text(axis == 0 ? "" : ", ", layout.shape[axis]);
  }
  return "[" + words + "]";
}

}  // namespace

Tensor::Tensor(const OneopTensor& raw) : data(raw.data), dtype(static_cast<DType>(raw.dtype)) {
  rank = raw.rank;
  for (int axis = 0; axis < rank; ++axis) {
    shape[axis] = raw.shape[axis];
    strides[axis] = raw.strides[axis];
  }
}

void Tensor::expect_dtype(DType viewed) const {
  if (!present() || dtype == viewed) return;
  throw std::logic_error(text("the kernel views ", name, " as ", name_of(viewed), ", but it is ",
                              name_of(dtype), ": make its parameters match the signature"));
}

void Layout::expect_broadcast(const Layout& like, const char* name, const char* axes) const {
  bool fits = rank <= like.rank;
  for (int axis = -1; fits && axis >= -rank; --axis) {
    fits = size(axis) == 1 || size(axis) == like.size(axis);
  }
  if (!fits) reject(name, text(axes, " that broadcast to ", spelt(like)), spelt(*this));
}

void detail::refuse_coordinates(int given, int rank) {
  throw std::logic_error(text("the kernel gives ", given,
                              given == 1 ? " coordinate" : " coordinates", " to a tensor of ", rank,
                              rank == 1 ? " axis" : " axes"));
}

void* Workspace::reserve(Layout& layout, std::initializer_list<int64_t> shape, size_t size) {
  if (shape.size() > ONEOP_MAX_RANK) throw std::logic_error("take() was given too many axes");
  layout.rank = static_cast<int>(shape.size());
  std::copy(shape.begin(), shape.end(), layout.shape);
  constexpr int64_t kAlignment = 64;
  constexpr int64_t kMostBytes = int64_t{1} << 60;
  int64_t count = 1;
  bool fits = true;
  for (int axis = layout.rank - 1; axis >= 0; --axis) {
    layout.strides[axis] = count;
    fits = fits && layout.shape[axis] >= 0 &&
           !__builtin_mul_overflow(count, layout.shape[axis], &count);
  }
  if (!fits || count > (kMostBytes - bytes_) / static_cast<int64_t>(size)) {
    reject("workspace", "a size of at most 2^60 bytes", "more");
  }
  void* data = start_ == nullptr ? nullptr : start_ + bytes_;
  bytes_ += ceil_div(count * static_cast<int64_t>(size), kAlignment) * kAlignment;
  return data;
}

void Layout::expand(const Layout& like, int kept) {
  const int added = like.rank - rank;
  if (added < 0)
    throw std::logic_error("an input has more axes than the shape it must broadcast to");
  for (int axis = like.rank - 1; axis >= 0; --axis) {
    const int64_t extent = axis < added ? 1 : shape[axis - added];
    const bool unchanged = axis >= like.rank - kept || extent == like.shape[axis];
    if (!unchanged && extent != 1) {
      throw std::logic_error("an input does not broadcast to the shape that the shape rule gave");
    }
    strides[axis] = unchanged && axis >= added ? strides[axis - added] : 0;
    shape[axis] = unchanged ? extent : like.shape[axis];
  }
  rank = like.rank;
}

void detail::merge_axes(Layout* layouts, int count) {
  const Layout lead = layouts[0];
  int order[ONEOP_MAX_RANK];
  int axes = 0;
  for (int axis = 0; axis < lead.rank; ++axis) {
    if (lead.shape[axis] == 1) continue;
    int at = axes++;
    for (; at > 0 && lead.strides[order[at - 1]] < lead.strides[axis]; --at)
      order[at] = order[at - 1];
    order[at] = axis;
  }

  bool joins[ONEOP_MAX_RANK];  // whether order[i] continues order[i - 1] in every layout
  std::fill_n(joins, ONEOP_MAX_RANK, true);
  for (int k = 0; k < count; ++k) {
    layouts[k].expand(lead);
    const int64_t* strides = layouts[k].strides;
    for (int i = 1; i < axes; ++i) {
      joins[i] = joins[i] && strides[order[i - 1]] == strides[order[i]] * lead.shape[order[i]];
    }
  }

  for (int k = 0; k < count; ++k) {
    Layout& merged = layouts[k];
    int64_t strides[ONEOP_MAX_RANK];
    std::copy_n(merged.strides, ONEOP_MAX_RANK, strides);
    merged.rank = 1;
    merged.shape[0] = merged.strides[0] = 1;
    for (int i = 0; i < axes; ++i) {
      if (!joins[i]) merged.shape[merged.rank++] = 1;
      merged.shape[merged.rank - 1] *= lead.shape[order[i]];
      merged.strides[merged.rank - 1] = strides[order[i]];
    }
  }
}

}  // namespace oneop
