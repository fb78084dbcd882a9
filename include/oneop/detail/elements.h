// Runs an `element` kernel, and the backward kernel that dual numbers derive from it.
#pragma once

#include <oneop/detail/definition.h>
#include <oneop/detail/members.h>
#include <oneop/dual.h>
#include <oneop/loops.h>
#include <oneop/workspace.h>

#include <utility>

namespace oneop::detail {

template <class Op, class C>
constexpr size_t kElementInputs = Arity<decltype(find_element<Op, C>(0))>::value;

template <class Op, class C, size_t... I>
struct PerElement {
  Op op;

  ONEOP_FN Values<C, 1> operator()(const Values<C, sizeof...(I)>& in) const {
    return {{static_cast<C>(op.element(in[I]...))}};
  }
};

template <class T, class Op, size_t... I>
void run_per_element(const Op& op, const Context& context, const Tensor* tensors,
                     std::index_sequence<I...>) {
  Tensor operands[] = {tensors[sizeof...(I)], tensors[I]...};
  converting_pass<T, 1, sizeof...(I)>(context, operands, PerElement<Op, Compute<T>, I...>{op});
}

// Takes the output's gradient and the inputs, and gives each input's share.
template <class Op, class C, size_t... I>
struct PerGradient {
  static constexpr int kInputs = sizeof...(I);
  using Number = Dual<C, kInputs>;

  Op op;

  ONEOP_FN Values<C, kInputs> operator()(const Values<C, 1 + kInputs>& in) const {
    const Number y = op.element(Number::input(in[1 + I], I)...);
    return {{(y.depends[I] != 0 ? in[0] * y.slopes[I] : C(0))...}};
  }
};

// Adds up the middle axis of a dense [outer, rows, width], whose last row may be short. The CPU
// adds in the same order.
struct ColumnSums {
  void* from;
  void* to;
  DType from_type, to_type;
  int64_t outer, span, width;  // `span` is the number of elements for each outer position

  template <class C>
  ONEOP_FN void add_up(int64_t i) const {
    C total = 0;
    for (int64_t at = i % width; at < span; at += width) {
      total += load<C>(from, from_type, i / width * span + at);
    }
    store(to, to_type, i, total);
  }

  ONEOP_FN void operator()(int64_t i) const {
    from_type == DType::float64 ? add_up<double>(i) : add_up<float>(i);
  }
};

// An input that was broadcast gets its shares in the workspace first, and then their sums.
// `tensors` are the backward operator's: the output's gradient, the inputs, and their gradients.
class Shares {
 public:
  Shares(const Context& context, const Tensor* tensors, int inputs);

  int64_t workspace_bytes() const { return workspace_.bytes(); }
  // Where the pass writes the shares of one input.
  const Tensor& target(size_t input) const { return targets_[input]; }
  // What must follow the pass, in order.
  const std::vector<ColumnSums>& sums() const { return sums_; }

 private:
  void* reserve(int64_t count, DType dtype);
  void plan_sums(const Tensor& shares, const Tensor& gradient);

  Workspace workspace_;
  std::vector<Tensor> targets_;
  std::vector<ColumnSums> sums_;
};

void add_columns_on_cpu(const Context& context, const ColumnSums& sums);

template <class T, class Op, size_t... I>
void run_per_gradient(const Op& op, const Context& context, const Tensor* tensors,
                      std::index_sequence<I...>) {
  constexpr int kInputs = sizeof...(I);
  const Shares shares(context, tensors, kInputs);
  Tensor operands[] = {shares.target(I)..., tensors[0], tensors[1 + I]...};
  converting_pass<T, kInputs, 1 + kInputs>(context, operands,
                                           PerGradient<Op, Compute<T>, I...>{op});
  for (const ColumnSums& sums : shares.sums()) {
#if ONEOP_CUDA_KERNELS
    if (context.on_cuda()) {
      cuda::for_each(context, sums.outer * sums.width, sums);
      continue;
    }
#endif
    add_columns_on_cpu(context, sums);
  }
}

template <class Op, class = void>
constexpr bool has_generic_element = false;
template <class Op>
inline constexpr bool has_generic_element<Op, std::void_t<decltype(&Op::template element<float>)>> =
    true;

template <class Op, class Set>
struct Derived;

template <class Op, class... Ts>
struct Derived<Op, Types<Ts...>> {
  static_assert((std::is_floating_point_v<Compute<Ts>> && ...),
                "oneop: differentiable() is for floating-point Types alone");

  static_assert(has_generic_element<Op>,
                "oneop: differentiable() needs `template <class T> T element(T inputs...) const`");

  static void run(const Definition& self, const OneopValue* values, const Context& context,
                  const Tensor* tensors) {
    Op op{};
    self.bind(&op, values);
    Types<Ts...>::visit(self.kernel_type(tensors), [&](auto zero) {
      run_per_gradient<decltype(zero)>(op, context, tensors,
                                       std::make_index_sequence<kElementInputs<Op, float>>{});
    });
  }
};

}  // namespace oneop::detail
