// Finds where each tensor's rows lie, for a `row` kernel.
#include <oneop/detail/rows.h>
#include <oneop/error.h>

#include <algorithm>

namespace oneop::detail {
namespace {

Layout without_last_axis(const Tensor& tensor) {
  if (tensor.rank == 0) reject(tensor.name, "at least one axis", "none");
  Layout layout = tensor;
  --layout.rank;
  return layout;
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

bool allows_packs(const RowLayout& layout, const RowOperand& operand, int pack, int element_size) {
  auto bytes = reinterpret_cast<uintptr_t>(operand.data);
  for (int axis = 0; axis < layout.rank; ++axis) {
    if (layout.shape[axis] > 1)
      bytes |= static_cast<uintptr_t>(operand.leading[axis] * element_size);
  }
  return operand.size >= layout.size && bytes % pack_alignment(pack, element_size) == 0;
}

}  // namespace

Domain domain_of_rows(const Tensor& first) {
  return {{1, {without_last_axis(first).count()}, {}}, first.count()};
}

void expect_whole_rows(const Definition& definition, const Tensor* tensors, const RowRole* roles,
                       int count) {
  if (definition.infer != nullptr) return;
  for (int k = 1; k < count; ++k) {
    if (definition.port(k).shape.text != nullptr) continue;
    const Tensor& tensor = tensors[k];
    if (roles[k].per_row || tensor.rank < 1 || tensors[0].rank < 1) continue;
    const int64_t size = tensors[0].size(-1);
    if (tensor.size(-1) >= size || (tensor.size(-1) == 1 && !roles[k].output)) continue;
    reject(tensor.name, text("a last axis of ", size, " like ", tensors[0].name), tensor.size(-1));
  }
}

RowLayout find_rows(const Plan& plan, const Tensor* tensors, const RowRole* roles, int count,
                    int pack, RowOperand* operands) {
  RowLayout layout{without_last_axis(tensors[0]), tensors[0].size(-1), true, 0, {}};
  // The first of these is row-major, so that rows are summed in one order whatever their strides.
  std::vector<Layout> leading(count + 1, Layout{0, {}, {}});
  Layout& rows = leading[0] = layout.leading;
  int64_t step = 1;
  for (int axis = rows.rank - 1; axis >= 0; step *= rows.shape[axis--]) rows.strides[axis] = step;
  for (int k = 0; k < count; ++k) {
    operands[k] = {nullptr, -1, 1, {}};
    if (tensors[k].present()) leading[k + 1] = split(tensors[k], roles[k], rows, operands[k]);
  }
  merge_axes(leading.data(), count + 1);
  layout.rank = rows.rank;
  std::copy_n(rows.shape, rows.rank, layout.shape);

  for (int k = 0; k < count; ++k) {
    RowOperand& operand = operands[k];
    if (operand.size <= 0) continue;
    if (roles[k].summed) {
      operand = {operand.data, operand.size, 1, {plan.pitch(k)}};
    } else {
      std::copy_n(leading[k + 1].strides, layout.rank, operand.leading);
    }
    if (roles[k].per_row) continue;
    const bool dense = operand.stride == 1 || operand.size == 1;
    layout.packed =
        layout.packed && dense && allows_packs(layout, operand, pack, size_of(tensors[k].dtype));
  }
  return layout;
}

}  // namespace oneop::detail
