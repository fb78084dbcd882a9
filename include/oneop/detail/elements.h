// Runs an `element` kernel, and the backward kernel that dual numbers derive from it.
#pragma once

#include <oneop/detail/definition.h>
#include <oneop/detail/members.h>
#include <oneop/dual.h>
#include <oneop/loops.h>
#include <oneop/workspace.h>

#include <algorithm>
#include <utility>

namespace oneop::detail {

template <class Op, class C>
constexpr size_t kElementInputs = Arity<decltype(find_element<Op, C>(0))>::value;

// What element() returns, as Values: it may be one number.
template <class C, class Result>
ONEOP_FN Values<C, 1> as_values(const Result& result) {
  return {{static_cast<C>(result)}};
}
template <class C, class Given, int N>
ONEOP_FN Values<C, N> as_values(const Values<Given, N>& results) {
  Values<C, N> values;
  unrolled<N>([&](int k) { values[k] = static_cast<C>(results[k]); });
  return values;
}

template <class Owner, class Result, class... Parameters>
Result result_of(Result (Owner::*)(Parameters...) const);

template <class Op, class C>
constexpr int kElementOutputs = sizeof(as_values<C>(result_of(find_element<Op, C>(0)))) / sizeof(C);

template <class Op, class C, size_t... I>
struct PerElement {
  Op op;

  ONEOP_FN Values<C, kElementOutputs<Op, C>> operator()(const Values<C, sizeof...(I)>& in) const {
    return as_values<C>(op.element(in[I]...));
  }
};

template <class T, class Op, size_t... I>
void run_per_element(const Op& op, const Context& context, const Tensor* tensors,
                     std::index_sequence<I...>) {
  constexpr int kInputs = sizeof...(I), kOutputs = kElementOutputs<Op, Compute<T>>;
  Tensor operands[kOutputs + kInputs];
  std::rotate_copy(tensors, tensors + kInputs, tensors + kInputs + kOutputs, operands);
  converting_pass<T, kOutputs, kInputs>(context, operands, PerElement<Op, Compute<T>, I...>{op});
}

// Takes the outputs' gradients and the inputs, and gives each input's share.
template <class Op, class C, size_t... I>
struct PerGradient {
  static constexpr int kInputs = sizeof...(I), kOutputs = kElementOutputs<Op, C>;
  using Number = Dual<C, kInputs>;

  Op op;

  ONEOP_FN Values<C, kInputs> operator()(const Values<C, kOutputs + kInputs>& in) const {
    const auto y = as_values<Number>(op.element(Number::input(in[kOutputs + I], I)...));
    const auto share = [&](int output, int input) {
      // An output that nobody used has a gradient of 0, which must hide an infinite slope.
      const bool used = kOutputs == 1 || in[output] != 0;
      return used && y[output].depends[input] != 0 ? in[output] * y[output].slopes[input] : C(0);
    };
    Values<C, kInputs> shares{{share(0, I)...}};
    unrolled<kOutputs - 1>([&](int k) { ((shares[I] += share(k + 1, I)), ...); });
    return shares;
  }
};

// An input that was broadcast gets its shares in the workspace first, and then their sums.
// `tensors` are the backward operator's: the outputs' gradients, the inputs, and their gradients.
class BroadcastGradients {
 public:
  BroadcastGradients(const Context& context, const Tensor* tensors, int outputs, int inputs);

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

template <class T, class Op, size_t... I>
void run_per_gradient(const Op& op, const Context& context, const Tensor* tensors,
                      std::index_sequence<I...>) {
  constexpr int kInputs = sizeof...(I), kOutputs = kElementOutputs<Op, Compute<T>>;
  const BroadcastGradients shares(context, tensors, kOutputs, kInputs);
  Tensor operands[2 * kInputs + kOutputs] = {shares.target(I)...};
  std::copy_n(tensors, kOutputs + kInputs, operands + kInputs);
  converting_pass<T, kInputs, kOutputs + kInputs>(context, operands,
                                                  PerGradient<Op, Compute<T>, I...>{op});
  for (const ColumnSums& sums : shares.sums()) add_columns<Op>(context, sums);
}

template <class Op, class = void>
constexpr bool has_generic_element = false;
template <class Op>
inline constexpr bool has_generic_element<Op, std::void_t<decltype(&Op::template element<float>)>> =
    true;

}  // namespace oneop::detail
