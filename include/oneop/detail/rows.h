// Runs a `row` kernel: finds each tensor's rows, and shares them among threads, warps or blocks.
#pragma once

#include <oneop/loops.h>
#include <oneop/row.h>

#include <tuple>
#include <utility>

namespace oneop::detail {

// How a kernel's parameter sees its tensor.
struct RowRole {
  bool output;
  bool per_row;  // one value for each row
  bool summed;   // a SumOfRows
};

template <class Parameter>
struct RowParameter {
  static_assert(sizeof(Parameter) == 0,
                "oneop: row() takes each tensor as oneop::RowIn<T>, RowOut<T>, PerRowIn<T>, "
                "PerRowOut<T> or SumOfRows<T>");
};
template <class T, class Seen, bool kOutput, bool kPerRow = false, bool kSummed = false>
struct RowParameterOf {
  using Stored = T;                  // in the tensor
  using Element = RowElement<Seen>;  // in the memory that the kernel gets
  static constexpr RowRole kRole{kOutput, kPerRow, kSummed};
};
template <class T>
struct RowParameter<RowIn<T>> : RowParameterOf<T, const T, false> {};
template <class T>
struct RowParameter<RowOut<T>> : RowParameterOf<T, T, true> {};
template <class T>
struct RowParameter<PerRowIn<T>> : RowParameterOf<T, const T, false, true> {};
template <class T>
struct RowParameter<PerRowOut<T>> : RowParameterOf<T, T, true, true> {};
template <class T>
struct RowParameter<SumOfRows<T>> : RowParameterOf<T, Compute<T>, true, false, true> {};

// One tensor's rows. Strides are in elements.
struct RowOperand {
  void* data;
  int64_t size;                     // of a row, or -1 if the tensor is absent
  int64_t stride;                   // 0 where an input's one value stands for every column
  int64_t leading[ONEOP_MAX_RANK];  // the strides of RowPlan::shape
};

// Consecutive rows form a group, which one task, warp or block takes in order. Each group has its
// own copy of each SumOfRows, in the workspace.
struct RowPlan {
  int64_t rows, size;
  int64_t groups, group_rows;
  int threads;  // for each group, on the GPU
  bool packed;  // see PackedColumn
  int rank;
  int64_t shape[ONEOP_MAX_RANK];  // the leading axes, merged where every tensor allows
};

// The bytes that plan_rows() takes from the workspace. It never falls as an extent grows.
int64_t row_workspace(const Context& context, const Tensor* tensors, const RowRole* roles,
                      int count);

// For an operator with no shape rule, where nothing else keeps a loop within each input's row.
void expect_whole_rows(const Tensor* tensors, const RowRole* roles, int count);

// Fills in `count` operands. `pack` is the number of columns that a GPU thread would take at once.
RowPlan plan_rows(const Context& context, const Tensor* tensors, const RowRole* roles, int count,
                  int pack, RowOperand* operands);

// Runs the kernel on `count` rows. Those of tensor n start at rows[n], steps[n] bytes apart.
using RowLoop = void (*)(const void* self, void* const* rows, int64_t count, const int64_t* steps);

// Hands all the rows to `loop`, dense and in the `seen` dtypes. Bit n of `filled` is set if tensor
// n is an output that starts with values in it.
void run_rows_on_cpu(const Context& context, const RowPlan& plan, const RowOperand* operands,
                     const Tensor* tensors, const RowRole* roles, const DType* seen, int count,
                     uint32_t filled, RowLoop loop, const void* self);

// Adds up the groups' copies of a SumOfRows, in two passes so that long columns are shared out.
template <class T>
struct GroupTotals {
  static constexpr int64_t kSlices = 32;

  Compute<T>* copies;
  int64_t groups, size, pitch;
  T* result;  // null in the first pass, which leaves kSlices copies

  ONEOP_FN void operator()(int64_t i) const {
    const int64_t slice = i / size;
    Compute<T>* column = copies + i % size;
    const int64_t step = result == nullptr ? kSlices : 1;
    Compute<T> total = 0;
    for (int64_t group = slice; group < groups; group += step) total += column[group * pitch];
    if (result == nullptr) {
      column[slice * pitch] = total;
    } else {
      result[i] = total;
    }
  }

  void run(const Context& context) const {
    if (groups > kSlices) {
      for_each(context, kSlices * size, 4096, GroupTotals{copies, groups, size, pitch, nullptr});
    }
    for_each(context, size, 1024, GroupTotals{copies, min(groups, kSlices), size, pitch, result});
  }
};

template <class Op, class Sequence, class... Parameters>
struct PerRow;

template <class Op, size_t... I, class... Parameters>
struct PerRow<Op, std::index_sequence<I...>, Parameters...> {
  using First = std::tuple_element_t<0, std::tuple<Parameters...>>;

  static constexpr int kCount = sizeof...(I);
  static constexpr int kPack = kRowPack<typename RowParameter<First>::Stored>;
  static constexpr RowRole kRoles[kCount] = {RowParameter<Parameters>::kRole...};
  static constexpr bool kSums = (RowParameter<Parameters>::kRole.summed || ...);
  static_assert(!kRoles[0].output && !kRoles[0].per_row,
                "oneop: row() takes the first input, whose rows it is called for, as RowIn<T>");

  using Shared = Row::Scratch;

  Op op;
  RowPlan plan;
  RowOperand operands[kCount];

  template <class Parameter>
  using Element = typename RowParameter<Parameter>::Element;

  // `writer` is true in one of the threads that share the row.
  template <class Parameter>
  static ONEOP_FN int64_t visible_size(const RowOperand& operand, bool writer) {
    constexpr RowRole kRole = RowParameter<Parameter>::kRole;
    return kRole.per_row && kRole.output && !writer ? min<int64_t>(operand.size, 0) : operand.size;
  }

  // Knowing that no output overlaps anything, nvcc merges the accesses to a pack.
  ONEOP_FN void run_row(const Row& row, bool writer,
                        Element<Parameters>* __restrict__... data) const {
    op.row(row,
           Parameters(data, visible_size<Parameters>(operands[I], writer), operands[I].stride)...);
  }

  ONEOP_FN void run_group(const Row& row, int64_t group, bool writer) const {
    const int64_t end = min((group + 1) * plan.group_rows, plan.rows);
    for (int64_t number = group * plan.group_rows; number < end; ++number) {
      int64_t offsets[kCount] = {};
      int64_t rest = number;
      for (int axis = plan.rank - 1; axis > 0; --axis) {
        const int64_t coordinate = rest % plan.shape[axis];
        rest /= plan.shape[axis];
        ((offsets[I] += coordinate * operands[I].leading[axis]), ...);
      }
      run_row(row, writer,
              static_cast<Element<Parameters>*>(operands[I].data) +
                  (RowParameter<Parameters>::kRole.summed
                       ? group * operands[I].leading[0]
                       : offsets[I] + rest * operands[I].leading[0])...);
    }
  }

  // Zeroes a group's copy of a SumOfRows.
  template <class Parameter>
  static ONEOP_FN void clear(const RowOperand& operand, int64_t group, int thread, int threads) {
    if constexpr (RowParameter<Parameter>::kRole.summed) {
      auto* copy = static_cast<typename RowParameter<Parameter>::Element*>(operand.data);
      for (int64_t i = thread; i < operand.size; i += threads) {
        copy[group * operand.leading[0] + i] = 0;
      }
    }
  }

  ONEOP_FN void operator()(const cuda::Block& block, Shared& scratch) const {
    const bool whole = plan.threads == cuda::kThreads;
    const int64_t group = whole ? block.index : block.index * cuda::kWarps + cuda::warp_index();
    if (group >= plan.groups) return;
    const int thread = cuda::thread_index() & (plan.threads - 1);
    if constexpr (kSums) {
      (clear<Parameters>(operands[I], group, thread, plan.threads), ...);
      whole ? cuda::sync_block() : cuda::sync_warp();
    }
    run_group(Row(plan.size, plan.threads, plan.packed ? kPack : 0, scratch), group, thread == 0);
  }

  static void dense_rows(const void* self, void* const* rows, int64_t count, const int64_t* steps) {
    vectorized([&] {
      const auto& body = *static_cast<const PerRow*>(self);
      const Op local = body.op;  // no store can alias it, so attributes stay in registers
      for (int64_t number = 0; number < count; ++number) {
        local.row(Row(body.plan.size),
                  Parameters(reinterpret_cast<Element<Parameters>*>(static_cast<char*>(rows[I]) +
                                                                    number * steps[I]),
                             body.operands[I].size, 1)...);
      }
    });
  }

  void run_groups(const Context& context, const Tensor* tensors, uint32_t filled) const {
#if ONEOP_CUDA_KERNELS
    if (context.on_cuda()) {
      return cuda::launch(context, ceil_div(plan.groups, cuda::kThreads / plan.threads), *this);
    }
#endif
    const DType seen[] = {dtype_of<Element<Parameters>>...};
    run_rows_on_cpu(context, plan, operands, tensors, kRoles, seen, kCount, filled, dense_rows,
                    this);
  }

  template <class Parameter>
  void add_groups(const Context& context, const RowOperand& operand, const Tensor& tensor) const {
    if constexpr (RowParameter<Parameter>::kRole.summed) {
      using T = typename RowParameter<Parameter>::Stored;
      if (!tensor.present()) return;
      GroupTotals<T>{static_cast<Compute<T>*>(operand.data), plan.groups, operand.size,
                     operand.leading[0], static_cast<T*>(tensor.data)}
          .run(context);
    }
  }

  static void run(const Op& bound, const Context& context, const Tensor* tensors, uint32_t filled) {
    (tensors[I].expect_dtype(dtype_of<typename RowParameter<Parameters>::Stored>), ...);
    PerRow body{bound, {}, {}};
    body.plan = plan_rows(context, tensors, kRoles, kCount, kPack, body.operands);
    body.run_groups(context, tensors, filled);
    (body.template add_groups<Parameters>(context, body.operands[I], tensors[I]), ...);
  }
};

// The PerRow for a member function `row`. members.h refuses any other form of one.
template <class Op, class Member>
struct RowKernel {
  static_assert(sizeof(Member) == 0,
                "oneop: an operator keeps no state, so mark its member functions const");
};
template <class Op, class Owner, class... Parameters>
struct RowKernel<Op, void (Owner::*)(const Row&, Parameters...) const> {
  using Body = PerRow<Op, std::index_sequence_for<Parameters...>, std::decay_t<Parameters>...>;
};
template <class Op, class Owner, class... Parameters>
struct RowKernel<Op, void (Owner::*)(const Row&, Parameters...) const noexcept>
    : RowKernel<Op, void (Owner::*)(const Row&, Parameters...) const> {};

}  // namespace oneop::detail
