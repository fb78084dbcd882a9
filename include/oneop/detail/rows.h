// Runs a `row` kernel: finds each tensor's rows, and shares them among threads, warps or blocks.
#pragma once

#include <oneop/detail/driver.h>
#include <oneop/row.h>

#include <tuple>
#include <utility>

namespace oneop::detail {

// How a kernel's parameter sees its tensor.
struct RowRole {
  bool output;
  bool per_row;           // one value for each row
  bool summed;            // many rows add to it
  bool gradient = false;  // of an input, in a derived kernel, which adds to it from zero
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
  int64_t leading[ONEOP_MAX_RANK];  // the strides of RowLayout::shape
  int64_t pitch;                    // from one group's copy of a sum to the next
  DType dtype;
  int place;  // among the plan's tensors
};

struct RowLayout {
  Layout leading;  // the first input's leading axes
  int64_t size;    // of its rows
  bool packed;     // see PackedColumn
  int rank;
  int64_t shape[ONEOP_MAX_RANK];  // the leading axes, merged where every tensor allows

  // Where row `number` starts, in elements.
  ONEOP_FN int64_t offset(const RowOperand& operand, int64_t number) const {
    int64_t sum = 0;
    for (int axis = rank - 1; axis > 0; number /= shape[axis--]) {
      sum += number % shape[axis] * operand.leading[axis];
    }
    return sum + number * operand.leading[0];
  }
};

// One position for each row of the first input.
Domain domain_of_rows(const Tensor& first);

// Keeps a loop within the row of each tensor that no shape rule speaks of.
void expect_whole_rows(const Definition& definition, const Tensor* tensors, const RowRole* roles,
                       int count);

// Fills in `count` operands. `pack` is the number of columns that a GPU thread would take at once.
// `places` says where the plan has each tensor.
RowLayout find_rows(const Plan& plan, const Tensor* tensors, const RowRole* roles,
                    const int* places, int count, int pack, RowOperand* operands);

// Runs the kernel on `count` rows, from row `first`. Those of tensor n start at rows[n], steps[n]
// bytes apart.
using RowLoop = void (*)(const void* self, void* const* rows, int64_t first, int64_t count,
                         const int64_t* steps);

// The tensors of a `row` kernel, as the CPU's side of it sees them.
struct RowTensors {
  const RowLayout& layout;
  const RowOperand* operands;
  const RowRole* roles;
  const DType* seen;
  int count;
  uint32_t filled;  // bit n is set if tensor n is an output that starts with values in it
};

// Hands a stretch's rows to `loop`, dense and in the `seen` dtypes.
void run_dense_rows(const RowTensors& tensors, const Stretch& stretch, RowLoop loop,
                    const void* self);

template <class Op, class T, class = void>
constexpr bool has_row_template = false;
template <class Op, class T>
inline constexpr bool has_row_template<Op, T, std::void_t<decltype(&Op::template row<T>)>> = true;

template <class T, class Op, class... Arguments>
ONEOP_FN void call_row(const Op& op, const Arguments&... arguments) {
  if constexpr (has_row_template<Op, T>) {
    op.template row<T>(arguments...);
  } else {
    op.row(arguments...);
  }
}

template <class Op, class T, class Sequence, class... Parameters>
struct PerRow;

template <class Op, class T, size_t... I, class... Parameters>
struct PerRow<Op, T, std::index_sequence<I...>, Parameters...> {
  using First = std::tuple_element_t<0, std::tuple<Parameters...>>;

  static constexpr int kCount = sizeof...(I);
  static constexpr int kPack = kRowPack<typename RowParameter<First>::Stored>;
  static constexpr RowRole kRoles[kCount] = {RowParameter<Parameters>::kRole...};
  static constexpr Sums kSummed{((uint64_t{RowParameter<Parameters>::kRole.summed} << I) | ...),
                                Sums::kToCopies};
  static constexpr bool kSums = kSummed.tensors != 0, kNeedsWorkspace = kSums;
  static constexpr int kThreads = 0;
  static constexpr bool kHasLoops = false;  // each thread's are short
  static_assert(!kRoles[0].output && !kRoles[0].per_row,
                "oneop: row() takes the first input, whose rows it is called for, as RowIn<T>");

  Op op;
  RowLayout layout;
  RowOperand operands[kCount];
  int64_t rows, group_rows;
  uint32_t filled;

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
    call_row<T>(
        op, row,
        Parameters(data, visible_size<Parameters>(operands[I], writer), operands[I].stride)...);
  }

  // A crew takes a group of rows, in order.
  ONEOP_FN void on_gpu(int64_t group, const Crew& crew) const {
    const int64_t end = min((group + 1) * group_rows, rows);
    for (int64_t number = group * group_rows; number < end; ++number) {
      int64_t offsets[kCount] = {};
      int64_t rest = number;
      for (int axis = layout.rank - 1; axis > 0; --axis) {
        const int64_t coordinate = rest % layout.shape[axis];
        rest /= layout.shape[axis];
        ((offsets[I] += coordinate * operands[I].leading[axis]), ...);
      }
      run_row(Row(layout.leading, number, layout.size, crew, layout.packed ? kPack : 0),
              crew.member() == 0,
              static_cast<Element<Parameters>*>(operands[I].data) +
                  (RowParameter<Parameters>::kRole.summed
                       ? group * operands[I].pitch
                       : offsets[I] + rest * operands[I].leading[0])...);
    }
  }

  static void dense_rows(const void* self, void* const* starts, int64_t first, int64_t count,
                         const int64_t* steps) {
    vectorized([&] {
      const auto& body = *static_cast<const PerRow*>(self);
      const Op local = body.op;  // no store can alias it, so attributes stay in registers
      for (int64_t number = 0; number < count; ++number) {
        call_row<T>(local, Row(body.layout.leading, first + number, body.layout.size),
                    Parameters(reinterpret_cast<Element<Parameters>*>(
                                   static_cast<char*>(starts[I]) + number * steps[I]),
                               body.operands[I].size, 1)...);
      }
    });
  }

  void on_cpu(const Stretch& stretch) const {
    const DType seen[] = {dtype_of<Element<Parameters>>...};
    run_dense_rows({layout, operands, kRoles, seen, kCount, filled}, stretch, dense_rows, this);
  }

  static void reserve(const Definition& definition, const OneopValue* /*values*/,
                      const Context& context, Tensor* tensors, Workspace& workspace) {
    const Plan plan(definition, context, domain_of_rows(tensors[0]), kSummed, tensors, workspace);
  }

  static void run(const Definition& definition, const OneopValue* /*values*/, const Op& bound,
                  const Context& context, Tensor* tensors, Workspace& workspace) {
    (tensors[I].expect_dtype(dtype_of<typename RowParameter<Parameters>::Stored>), ...);
    expect_whole_rows(definition, tensors, kRoles, kCount);
    const Domain domain = domain_of_rows(tensors[0]);
    const Plan plan(definition, context, domain, kSummed, tensors, workspace);
    PerRow body{
        bound, {}, {}, domain.indices.count(), plan.group_size(), definition.initialised_tensors()};
    const int places[] = {I...};
    body.layout = find_rows(plan, tensors, kRoles, places, kCount, kPack, body.operands);
    const bool fills_block = body.layout.size >= int64_t{cuda::kThreads} * kPack;
    drive(plan, body, plan.groups(), fills_block ? cuda::kThreads : cuda::kLanes);
  }
};

// The PerRow for a member function `row`. members.h refuses any other form of one.
template <class Op, class T, class Member>
struct RowKernel {
  static_assert(sizeof(Member) == 0,
                "oneop: an operator keeps no state, so mark its member functions const");
};
template <class Op, class T, class Owner, class... Parameters>
struct RowKernel<Op, T, void (Owner::*)(const Row&, Parameters...) const> {
  using Body = PerRow<Op, T, std::index_sequence_for<Parameters...>, std::decay_t<Parameters>...>;
};
template <class Op, class T, class Owner, class... Parameters>
struct RowKernel<Op, T, void (Owner::*)(const Row&, Parameters...) const noexcept>
    : RowKernel<Op, T, void (Owner::*)(const Row&, Parameters...) const> {};

}  // namespace oneop::detail
