// The rows of a derived backward kernel, and how that runs.
#pragma once

#include <oneop/detail/members.h>
#include <oneop/detail/reverse/call.h>
#include <oneop/detail/reverse/seed.h>

namespace oneop {
namespace detail {

// One tensor's row, and that of its gradient, which is null unless it is wanted.
template <class S>
struct RowAndGradient {
  RowIn<S> values;
  Compute<S>* gradient;
  int64_t stride;  // of the gradient
  Frame* frame;

  ONEOP_FN bool present() const { return values.present(); }
  ONEOP_FN int64_t size() const { return values.size(); }
};

// The value of a whole row. Its gradient is spread over lanes, so that a loop's steps stay apart.
template <class N>
struct FromRowValue : CopiedByMember {
  static constexpr int64_t kReads = 1;

  N* gradient;

  ONEOP_FN bool wanted() const { return gradient != nullptr; }
  ONEOP_FN void back(Frame& frame, const Adjoint<N>& adjoint) const {
    if (wanted()) frame.add(gradient + frame.lane, adjoint.value, adjoint.active);
  }
};

template <class S>
class TrackedRow {
 public:
  ONEOP_FN explicit TrackedRow(const RowAndGradient<S>& own) : row_(own) {}

  ONEOP_FN bool present() const { return row_.present(); }
  ONEOP_FN int64_t size() const { return row_.size(); }
  ONEOP_FN Frame& frame() const { return *row_.frame; }

 protected:
  // An output's gradient. One that is auxiliary has none, and no stride either.
  template <class Column>
  ONEOP_FN Compute<S> upstream(Column column) const {
    return has_upstream() ? row_.values[column] : Compute<S>(0);
  }
  ONEOP_FN bool has_upstream() const { return row_.stride != 0; }

  RowAndGradient<S> row_;
};

}  // namespace detail

template <class S>
class RowIn<detail::Variable<S>> : public detail::TrackedRow<S> {
 public:
  using detail::TrackedRow<S>::TrackedRow;

  // Steps may meet at a column that they computed. Such additions are volatile, which keeps the
  // compiler from making vectors of them.
  template <class Column>
  ONEOP_FN auto operator[](Column column) const {
    using C = Compute<S>;
    using Element = std::conditional_t<std::is_same_v<Column, detail::OwnColumn>, C, volatile C>;
    const auto& row = this->row_;
    const detail::FromElement<Element> source{{}, row.gradient, int64_t{column} * row.stride};
    return detail::Traced<C, detail::FromElement<Element>>(row.values[column], source, row.frame);
  }
};

template <class S>
class PerRowIn<detail::Variable<S>> : public detail::TrackedRow<S> {
 public:
  using detail::TrackedRow<S>::TrackedRow;

  ONEOP_FN auto get() const {
    using Source = detail::FromRowValue<Compute<S>>;
    const auto& row = this->row_;
    return detail::Traced<Compute<S>, Source>(row.values[0], Source{{}, row.gradient}, row.frame);
  }
};

template <class S>
class RowOut<detail::Variable<S>> : public detail::TrackedRow<S> {
 public:
  using detail::TrackedRow<S>::TrackedRow;

  template <class Column>
  ONEOP_FN detail::Seed<Compute<S>, false> operator[](Column column) const {
    // Noting a loop's own column would keep that loop from vectorising.
    if constexpr (!std::is_same_v<Column, detail::OwnColumn>) this->frame().wrote_at(column);
    return {this->frame(), this->upstream(column), int{this->has_upstream()}};
  }
};

template <class S>
class PerRowOut<detail::Variable<S>> : public detail::TrackedRow<S> {
 public:
  using detail::TrackedRow<S>::TrackedRow;

  template <class X>
  ONEOP_FN void set(const X& value) const {
    detail::shared_seed<false>(this->frame(), this->upstream(0), this->has_upstream()) = value;
  }
};

template <class S>
class SumOfRows<detail::Variable<S>> : public detail::TrackedRow<S> {
 public:
  using detail::TrackedRow<S>::TrackedRow;

  template <class Column, class X>
  ONEOP_FN void add(Column column, const X& value) const {
    detail::Seed<Compute<S>, false>(this->frame(), this->upstream(column), 0) += value;
  }
};

namespace detail {

// The operands of a backward kernel's rows: the forward's tensors, and then their gradients.
struct ReversedRowPlan {
  std::vector<Tensor> tensors;
  std::vector<RowRole> roles;
  std::vector<int> places;  // among the backward operator's tensors, or -1
  Sums sums;

  // `own` are the roles in the forward kernel.
  ReversedRowPlan(const ReversedCall& call, const Context& context, const RowRole* own, int count);
  // After the plan has given the sums their memory.
  void update(const ReversedCall& call);
};

template <class Op, class T, class Numbers, class... Parameters>
struct ReversedRows;

template <class Op, class T, size_t... I, class... Parameters>
struct ReversedRows<Op, T, std::index_sequence<I...>, Parameters...> {
  static constexpr int kCount = sizeof...(I);
  static constexpr RowRole kRoles[kCount] = {RowParameter<Parameters>::kRole...};
  static constexpr int kThreads = 0;
  static constexpr bool kHasLoops = true;

  template <class Parameter>
  using Stored = Plain<typename RowParameter<Parameter>::Stored>;

  Op op;
  RowLayout layout;
  RowOperand operands[2 * kCount];
  RowRole roles[2 * kCount];
  int64_t rows, group_rows;
  int64_t* assigned;

  template <size_t kNumber, class Parameter>
  ONEOP_FN Parameter argument(Frame& frame, void* values, void* gradient, bool dense) const {
    using S = Stored<Parameter>;
    const RowOperand& own = operands[kNumber];
    const int64_t stride = dense ? 1 : own.stride;
    if constexpr (!is_tracked<Parameter>) {
      constexpr RowRole kRole = RowParameter<Parameter>::kRole;
      const bool hidden = kRole.per_row && kRole.output && !frame.leads;
      return {static_cast<typename RowParameter<Parameter>::Element*>(values),
              hidden ? min<int64_t>(own.size, 0) : own.size, stride};
    } else {
      const RowIn<S> row(static_cast<RowElement<const S>*>(values), own.size, stride);
      if constexpr (RowParameter<Parameter>::kRole.output) {
        return Parameter({row, nullptr, int64_t{own.data != nullptr}, &frame});
      } else {
        const RowOperand& slopes = operands[kCount + kNumber];
        return Parameter(
            {row, static_cast<Compute<S>*>(gradient), dense ? 1 : slopes.stride, &frame});
      }
    }
  }

  ONEOP_FN void run_row(Frame& frame, int64_t number, const Crew& crew, void* const* data) const {
    frame.differentiate<false>(true, [&](bool /*first*/) {
      op.template row<Variable<T>>(
          Row(layout.leading, number, layout.size, crew).derived(frame, &frame),
          argument<I, Parameters>(frame, data[I], data[kCount + I], !crew.on_gpu())...);
    });
  }

  ONEOP_FN void on_gpu(int64_t group, const Crew& crew) const {
    Slots slots;
    Frame frame(Caller{true}, slots);
    frame.leads = crew.member() == 0;
    const int64_t end = min((group + 1) * group_rows, rows);
    for (int64_t number = group * group_rows; number < end; ++number) {
      const auto start = [&](int k, size_t size) -> void* {
        const RowOperand& own = operands[k];
        const int64_t offset = layout.offset(own, number) + group * own.pitch;
        return own.data == nullptr ? nullptr : static_cast<char*>(own.data) + offset * size;
      };
      void* const data[] = {start(I, sizeof(Stored<Parameters>))...,
                            start(kCount + I, sizeof(Compute<Stored<Parameters>>))...};
      run_row(frame, number, crew, data);
    }
    const int64_t count = crew.reduce(frame.assigned, Sum{});
    if (frame.leads) atomic_add(assigned, count);
  }

  static void dense_rows(const void* self, void* const* starts, int64_t first, int64_t count,
                         const int64_t* steps) {
    vectorized([&] {
      const ReversedRows local = *static_cast<const ReversedRows*>(self);
      Slots slots;
      int64_t total = 0;
      for (int64_t number = 0; number < count; ++number) {
        const auto start = [&](int k) { return static_cast<char*>(starts[k]) + number * steps[k]; };
        void* const data[] = {start(I)..., start(kCount + I)...};
        Frame frame(Caller{false}, slots);
        frame.spread = kMostLanes;
        local.run_row(frame, first + number, Crew(), data);
        total += frame.assigned;
      }
      atomic_add(local.assigned, total);
    });
  }

  void on_cpu(const Stretch& stretch) const {
    const DType seen[] = {dtype_of<RowElement<Stored<Parameters>>>...,
                          dtype_of<Compute<Stored<Parameters>>>...};
    run_dense_rows({layout, operands, roles, seen, 2 * kCount, 0}, stretch, dense_rows, this);
  }

  static void reserve(const Definition& backward, const ReversedCall& call, const Context& context,
                      Tensor* tensors, Workspace& workspace) {
    const ReversedRowPlan own(call, context, kRoles, kCount);
    const Plan plan(backward, context, domain_of_rows(own.tensors[0]), own.sums, tensors,
                    workspace);
  }

  static void run(const Definition& backward, const ReversedCall& call, const Op& bound,
                  const Context& context, Tensor* tensors, Workspace& workspace,
                  int64_t* assigned) {
    ReversedRowPlan own(call, context, kRoles, kCount);
    (own.tensors[I].expect_dtype(dtype_of<Stored<Parameters>>), ...);
    expect_whole_rows(call.forward(), own.tensors.data(), kRoles, kCount);
    const Domain domain = domain_of_rows(own.tensors[0]);
    const Plan plan(backward, context, domain, own.sums, tensors, workspace);
    own.update(call);
    ReversedRows body{bound, {}, {}, {}, domain.indices.count(), plan.group_size(), assigned};
    std::copy(own.roles.begin(), own.roles.end(), body.roles);
    body.layout = find_rows(plan, own.tensors.data(), body.roles, own.places.data(), 2 * kCount, 1,
                            body.operands);
    // Only one thread adds in a fixed order.
    const int threads = context.deterministic() ? 1 : team_threads(body.layout.size);
    drive(plan, body, plan.groups(), threads);
  }
};

}  // namespace detail
}  // namespace oneop
