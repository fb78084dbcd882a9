// Finds where each tensor's rows lie, for a `row` kernel.
#include <oneop/detail/reverse/rows.h>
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
  operand.data = tensor.data;
  operand.size = whole ? 1 : tensor.size(-1);
  operand.stride = whole ? 1 : tensor.stride(-1);
  if ((!role.output || role.gradient) && operand.size == 1) operand.stride = 0;
  if (role.per_row && operand.size != 1) {
    reject(tensor.name, "one value for each row", operand.size);
  }
  if (role.summed && !role.gradient && tensor.rank != 1) {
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

RowLayout find_rows(const Plan& plan, const Tensor* tensors, const RowRole* roles,
                    const int* places, int count, int pack, RowOperand* operands) {
  RowLayout layout{without_last_axis(tensors[0]), tensors[0].size(-1), true, 0, {}};
  // The first of these is row-major, so that rows are summed in one order whatever their strides.
  std::vector<Layout> leading(count + 1, Layout{0, {}, {}});
  Layout& rows = leading[0] = layout.leading;
  int64_t step = 1;
  for (int axis = rows.rank - 1; axis >= 0; step *= rows.shape[axis--]) rows.strides[axis] = step;
  for (int k = 0; k < count; ++k) {
    operands[k] = {nullptr, -1, 1, {}, plan.pitch(places[k]), tensors[k].dtype, places[k]};
    if (tensors[k].present()) leading[k + 1] = split(tensors[k], roles[k], rows, operands[k]);
  }
  merge_axes(leading.data(), count + 1);
  layout.rank = rows.rank;
  std::copy_n(rows.shape, rows.rank, layout.shape);

  for (int k = 0; k < count; ++k) {
    RowOperand& operand = operands[k];
    if (operand.size <= 0) continue;
    std::copy_n(leading[k + 1].strides, layout.rank, operand.leading);
    if (roles[k].summed && !roles[k].gradient) operand.stride = 1;
    if (roles[k].per_row) continue;
    const bool dense = operand.stride == 1 || operand.size == 1;
    layout.packed =
        layout.packed && dense && allows_packs(layout, operand, pack, size_of(tensors[k].dtype));
  }
  return layout;
}

ReversedRowPlan::ReversedRowPlan(const ReversedCall& call, const Context& context,
                                 const RowRole* own, int count)
    : tensors(2 * count), roles(2 * count), places(2 * count, -1), sums{0, Sums::kToCopies} {
  update(call);
  const int64_t rows = without_last_axis(tensors[0]).count();
  for (int k = 0; k < count; ++k) {
    // An output's gradient is read as an input is.
    roles[k] = call.values_at(k) >= 0 ? RowRole{false, own[k].per_row, false} : own[k];
    const Tensor& gradient = tensors[count + k];
    if (!gradient.present()) continue;
    const bool repeats = own[k].per_row || gradient.size(-1) == 1;
    const bool shared = repeats || gradient.count() != rows * gradient.size(-1);
    roles[count + k] = {true, own[k].per_row, shared, true};
    const uint64_t bit = uint64_t{1} << (places[count + k] = call.gradient_at(k));
    // The CPU clears and converts a row's own gradient while that is in the cache.
    if (shared || context.on_cuda()) sums.tensors |= bit;
    if (!shared) sums.divided |= bit;
  }
}

void ReversedRowPlan::update(const ReversedCall& call) {
  const size_t count = tensors.size() / 2;
  for (size_t k = 0; k < count; ++k) {
    tensors[k] = call.values(k);
    tensors[count + k] = call.gradient(k);
  }
}

}  // namespace oneop::detail
