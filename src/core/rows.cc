// Plans a call of a `row` kernel: where each tensor's rows lie, and how they are grouped.
#include <oneop/detail/rows.h>
#include <oneop/error.h>

#include <algorithm>

namespace oneop::detail {
namespace {

constexpr int64_t kTaskElements = 32768;  // less work than this is not worth a CPU task

// Copies of a SumOfRows start on multiples of this many elements, which aligns any pack.
constexpr int64_t kCopyAlignment = 16;

int64_t pitch_of(const Tensor& sum) {
  return ceil_div(sum.count(), kCopyAlignment) * kCopyAlignment;
}

// The most elements in all the copies of a SumOfRows. A GPU needs many groups to be kept busy.
int64_t copies_budget(const Context& context, int64_t pitch) {
  return context.on_cuda() ? max<int64_t>(512 * pitch, 4 << 20) : 64 * pitch;
}

Layout without_last_axis(const Tensor& tensor) {
  if (tensor.rank == 0) reject(tensor.name, "at least one axis", "none");
  Layout layout = tensor;
  --layout.rank;
  return layout;
}

int64_t copies_bytes(const Context& context, int64_t rows, const Tensor& sum) {
  const int64_t pitch = pitch_of(sum);
  if (pitch == 0) return 0;
  const int64_t budget = copies_budget(context, pitch);
  return (rows <= budget / pitch ? rows * pitch : budget) * max(size_of(sum.dtype), 4);
}

// Describes one row of a present tensor, and returns its leading axes.
Layout split(const Tensor& tensor, const RowRole& role, const Layout& rows, RowOperand& operand) {
  const bool whole = role.per_row && tensor.rank <= rows.rank;
  const Layout leading = whole ? Layout(tensor) : without_last_axis(tensor);
  operand = {tensor.data, whole ? 1 : tensor.size(-1), whole ? 1 : tensor.stride(-1), {}};
  if (!role.output && operand.size == 1) operand.stride = 0;
  if (role.per_row && operand.size != 1) {
    reject(tensor.name, "one value for each row", operand.size);
  }
  if (role.summed && tensor.rank != 1) {
    throw std::logic_error(text(tensor.name, " is a SumOfRows, so it must have one axis"));
  }
  if (role.output && !role.summed && leading.count() != rows.count()) {
    throw std::logic_error(
        text(tensor.name, " is written, so it must have the first input's leading axes"));
  }
  leading.expect_broadcast(rows, tensor.name, "leading axes");
  return leading;
}

bool allows_packs(const RowPlan& plan, const RowOperand& operand, int pack, int element_size) {
  auto bytes = reinterpret_cast<uintptr_t>(operand.data);
  for (int axis = 0; axis < plan.rank; ++axis) {
    if (plan.shape[axis] > 1) bytes |= static_cast<uintptr_t>(operand.leading[axis] * element_size);
  }
  return operand.size >= plan.size && bytes % pack_alignment(pack, element_size) == 0;
}

}  // namespace

int64_t row_workspace(const Context& context, const Tensor* tensors, const RowRole* roles,
                      int count) {
  const int64_t rows = without_last_axis(tensors[0]).count();
  int64_t bytes = 0;
  for (int k = 0; k < count; ++k) {
    if (roles[k].summed) bytes += copies_bytes(context, rows, tensors[k]);
  }
  return bytes;
}

void expect_whole_rows(const Tensor* tensors, const RowRole* roles, int count) {
  for (int k = 1; k < count; ++k) {
    const Tensor& tensor = tensors[k];
    if (roles[k].per_row || tensor.rank < 1 || tensors[0].rank < 1) continue;
    const int64_t size = tensors[0].size(-1);
    if (tensor.size(-1) >= size || (tensor.size(-1) == 1 && !roles[k].output)) continue;
    reject(tensor.name, text("a last axis of ", size, " like ", tensors[0].name), tensor.size(-1));
  }
}

RowPlan plan_rows(const Context& context, const Tensor* tensors, const RowRole* roles, int count,
                  int pack, RowOperand* operands) {
  // The first layout is row-major, so that rows are summed in one order whatever their strides.
  std::vector<Layout> leading(count + 1, Layout{0, {}, {}});
  Layout& rows = leading[0] = without_last_axis(tensors[0]);
  RowPlan plan{};
  plan.rows = 1;
  for (int axis = rows.rank - 1; axis >= 0; --axis) {
    rows.strides[axis] = plan.rows;
    plan.rows *= rows.shape[axis];
  }
  plan.size = tensors[0].size(-1);
  for (int k = 0; k < count; ++k) {
    operands[k] = {nullptr, -1, 1, {}};
    if (tensors[k].present()) leading[k + 1] = split(tensors[k], roles[k], rows, operands[k]);
  }
  merge_axes(leading.data(), count + 1);
  plan.rank = rows.rank;
  std::copy_n(rows.shape, rows.rank, plan.shape);

  int64_t most_groups = max<int64_t>(plan.rows, 1);
  char* workspace = context.workspace<char>();
  plan.packed = true;
  for (int k = 0; k < count; ++k) {
    RowOperand& operand = operands[k];
    if (operand.size <= 0) continue;
    std::copy_n(leading[k + 1].strides, plan.rank, operand.leading);
    int element_size = size_of(tensors[k].dtype);
    if (roles[k].summed) {
      const int64_t pitch = pitch_of(tensors[k]);
      operand = {workspace, operand.size, 1, {pitch}};
      element_size = max(element_size, 4);
      workspace += copies_bytes(context, plan.rows, tensors[k]);
      most_groups = min(most_groups, copies_budget(context, pitch) / pitch);
    }
    if (roles[k].per_row) continue;
    const bool dense = operand.stride == 1 || operand.size == 1;
    plan.packed = plan.packed && dense && allows_packs(plan, operand, pack, element_size);
  }

  const int64_t least_rows =
      context.on_cuda() ? 1 : ceil_div(kTaskElements, max<int64_t>(plan.size, 1));
  plan.group_rows = max(least_rows, ceil_div(plan.rows, most_groups));
  plan.groups = ceil_div(plan.rows, plan.group_rows);
  plan.threads = plan.size >= int64_t{cuda::kThreads} * pack ? cuda::kThreads : cuda::kLanes;
  return plan;
}

}  // namespace oneop::detail
