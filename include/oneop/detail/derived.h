// Gives the definition of a differentiable() operator the kernel of its backward.
#pragma once

#include <oneop/detail/elements.h>
#include <oneop/detail/reverse/at.h>
#include <oneop/detail/reverse/rows.h>

namespace oneop::detail {

template <class Op, class T, class... Parameters>
ReversedRows<Op, T, std::index_sequence_for<Parameters...>, Parameters...> reversed_rows(
    List<Parameters...> tensors);

// The member function whose gradient is derived, with a T that marks its tensors.
template <class Op, class T>
auto portable_kernel() {
  if constexpr (has_row<Op, T>) {
    return decltype(find_row<Op, T>(0)){};
  } else {
    return decltype(find_at<Op, T>(0)){};
  }
}

template <class Op, class T>
auto* reversed_kernel() {
  if constexpr (has_row<Op, T>) {
    using Member = decltype(portable_kernel<Op, Variable<T>>());
    return static_cast<decltype(reversed_rows<Op, T>(TensorsOf<Member>{}))*>(nullptr);
  } else {
    // Its tensors convert as they are read, so the half types share the kernel of float.
    using Wide = decltype(portable_kernel<Op, Variable<Compute<T>>>());
    return static_cast<ReversedAtKernel<Op, Compute<T>, PositionOf<Wide>, TensorsOf<Wide>>*>(
        nullptr);
  }
}

template <class Op, class Set>
struct Derived;

template <class Op, class Any, class... Others>
struct Derived<Op, Types<Any, Others...>> {
  using Set = Types<Any, Others...>;
  template <class T>
  using Kernel = std::remove_pointer_t<decltype(reversed_kernel<Op, T>())>;

  static_assert((std::is_floating_point_v<Compute<Any>> && ... &&
                 std::is_floating_point_v<Compute<Others>>),
                "oneop: differentiable() is for floating-point Types alone");

  static void define(Definition& definition) {
    Derivation& derivation = definition.derivation;
    if constexpr (has_element<Op, Compute<Any>>) {
      static_assert(
          has_generic_element<Op>,
          "oneop: differentiable() needs `template <class T> T element(T inputs...) const`");
      derivation.run = run_elements;
    } else {
      static_assert(has_row<Op, Any> || has_at<Op, Any>,
                    "oneop: differentiable() derives the gradient of element(), at() or row(). For "
                    "another kernel, write a backward operator");
      using Member = decltype(portable_kernel<Op, Variable<Any>>());
      static_assert(!std::is_same_v<Member, decltype(portable_kernel<Op, Any>())>,
                    "oneop: differentiable() needs a kernel that is a template, and takes its "
                    "tensors as In<T> and Out<T>, or as RowIn<T> and RowOut<T>");
      derivation.accesses = accesses(TensorsOf<Member>{});
#ifndef ONEOP_EXPLAIN  // oneop bench watches none of these loops, whose record would take gigabytes
      derivation.run = run;
      derivation.workspace = workspace;
      definition.add_columns = add_columns<Op>;
#endif
    }
  }

 private:
  static void run_elements(const Definition& self, const OneopValue* values, const Context& context,
                           Tensor* tensors) {
    Set::visit(self.kernel_type(tensors), [&](auto zero) {
      run_per_gradient<decltype(zero)>(bound<Op>(self, values), context, tensors,
                                       std::make_index_sequence<kElementInputs<Op, float>>{});
    });
  }

  static int64_t workspace(const Definition& self, const OneopValue* values, const Context& context,
                           Tensor* tensors) {
    Workspace arrays(context);
    const ReversedCall call(self, values, context, tensors, arrays);
    Set::visit(call.forward().kernel_type(call.all_values().data()), [&](auto zero) {
      Kernel<decltype(zero)>::reserve(self, call, context, tensors, arrays);
    });
    return arrays.bytes();
  }

  static void run(const Definition& self, const OneopValue* values, const Context& context,
                  Tensor* tensors) {
    Workspace arrays(context);
    ReversedCall call(self, values, context, tensors, arrays);
    with_single_assignments(call, context, [&](int64_t* assigned) {
      Set::visit(call.forward().kernel_type(call.all_values().data()), [&](auto zero) {
        Kernel<decltype(zero)>::run(self, call, bound<Op>(self, values), context, tensors, arrays,
                                    assigned);
      });
    });
  }
};

}  // namespace oneop::detail
