// Turns an operator's member functions into the core's entry points.
#pragma once

#include <oneop/detail/derived.h>
#include <oneop/detail/indices.h>
#include <oneop/detail/members.h>
#include <oneop/signature.h>

#include <utility>

namespace oneop::detail {

// Tensor n is tensors[n].
template <class Op, class Owner, class Result, class... Parameters, class Tensors, size_t... I>
Result call(const Op& op, Result (Owner::*member)(const Context&, Parameters...) const,
            const Context& context, const Tensors& tensors, std::index_sequence<I...>) {
  return (op.*member)(context, convert<std::decay_t<Parameters>>(tensors[I])...);
}

template <class Op, class Member, class Tensors>
auto call(const Op& op, Member member, const Context& context, const Tensors& tensors) {
  return call(op, member, context, tensors, std::make_index_sequence<Arity<Member>::value - 1>{});
}

// The tensors of a whole-tensor kernel, with its scratch taken from `arrays`.
template <class Member>
auto with_scratch(const Definition& definition, const OneopValue* values, const Context& context,
                  const Tensor* tensors, Workspace& arrays) {
  return ScratchFor<Member>(definition, values, context, tensors,
                            [&](int64_t bytes) { return arrays.take<char>({bytes}).data; });
}

template <class First, class... Rest>
First first_of(Types<First, Rest...>);

// What an operator with neither `row` nor `at` asks of the driver.
struct Undriven {
  static constexpr bool kSums = false, kNeedsWorkspace = false;

  static void reserve(const Definition& /*definition*/, const OneopValue* /*values*/,
                      const Context& /*context*/, Tensor* /*tensors*/, Workspace& /*workspace*/) {}
};

template <class Op, class T>
auto* driven_kernel() {
  if constexpr (has_row<Op, T>) {
    return static_cast<RowBody<Op, T>*>(nullptr);
  } else if constexpr (has_at<Op, T>) {
    return static_cast<AtBody<Op, T>*>(nullptr);
  } else {
    return static_cast<Undriven*>(nullptr);
  }
}

template <class Op>
struct Adapter {
  using Set = typename TypesOf<Op>::Set;
  using Any = decltype(first_of(Set{}));

  static constexpr bool kShared =
      has_element<Op, Compute<Any>> || has_at<Op, Any> || has_row<Op, Any> || has_run<Op, Any>;
  static_assert(std::is_empty_v<CheckMembers<Op, Any>>);
  static_assert(kShared || has_cpu<Op, Any> || has_cuda<Op, Any>,
                "oneop: an operator needs a kernel: a public const member function named element, "
                "at, row, run, cpu or cuda");

  template <class T>
  using Driven = std::remove_pointer_t<decltype(driven_kernel<Op, T>())>;

  template <class T>
  using CudaOf = decltype(find_cuda<Op, T>(0));
  template <class T>
  using CpuOf = decltype(find_cpu<Op, T>(0));
  template <class T>
  using RunOf = decltype(find_run<Op, T>(0));

  // Whether the toolkit needs memory, beside what the operator's own workspace() asks for.
  static bool needs_arrays(const Definition& self) {
    return Driven<Any>::kNeedsWorkspace || !self.scratch.empty() || self.lanes != nullptr;
  }

  // The entry points are functions, since GCC 7, which Ascend uses, crashes on them as lambdas.
  static void check(const Definition& self, const OneopValue* values) {
    [[maybe_unused]] const Op op = bound<Op>(self, values);
    if constexpr (has_check<Op, Any>) op.check();
  }

  template <size_t... I>
  static void apply_rule(const Op& op, Shape* shapes, std::index_sequence<I...>) {
    op.shapes(shapes[I]...);
  }

  static void infer(const Definition& self, const OneopValue* values, Shape* shapes) {
    constexpr size_t kCount = Arity<decltype(find_shapes<Op, Any>(0))>::value;
    apply_rule(bound<Op>(self, values), shapes, std::make_index_sequence<kCount>{});
  }

  // The workspace holds what the operator's own workspace() asks for, and then the toolkit's
  // arrays.
  static Workspace after_own_bytes([[maybe_unused]] const Op& op, const Context& context,
                                   [[maybe_unused]] const Tensor* tensors) {
    Workspace arrays(context);
    if constexpr (has_workspace<Op, Any>) {
      arrays.take<char>({call(op, find_workspace<Op, Any>(0), context, tensors)});
    }
    return arrays;
  }

  // Kernels that are tried in turn share their memory.
  template <class T>
  static int64_t most_bytes(const Definition& self, const OneopValue* values,
                            const Context& context, Tensor* tensors, const Workspace& start) {
    Workspace on_gpu = start, on_cpu = start, shared = start, driven = start;
    if (context.on_cuda()) with_scratch<CudaOf<T>>(self, values, context, tensors, on_gpu);
    if (!context.on_cuda()) with_scratch<CpuOf<T>>(self, values, context, tensors, on_cpu);
    with_scratch<RunOf<T>>(self, values, context, tensors, shared);
    Driven<T>::reserve(self, values, context, tensors, driven);
    return max(max(on_gpu.bytes(), on_cpu.bytes()), max(shared.bytes(), driven.bytes()));
  }

  static int64_t workspace(const Definition& self, const OneopValue* values, const Context& context,
                           Tensor* tensors) {
    const Op op = bound<Op>(self, values);
    if constexpr (has_workspace<Op, Any>) {
      if (!needs_arrays(self)) return call(op, find_workspace<Op, Any>(0), context, tensors);
    }
    const Workspace start = after_own_bytes(op, context, tensors);
    int64_t bytes = 0;
    Set::visit(self.kernel_type(tensors), [&](auto zero) {
      bytes = Adapter::template most_bytes<decltype(zero)>(self, values, context, tensors, start);
    });
    return bytes;
  }

  // Runs a whole-tensor kernel. One that returns false has left these inputs to the next in line.
  template <class Member>
  static bool attempt([[maybe_unused]] const Definition& self,
                      [[maybe_unused]] const OneopValue* values, [[maybe_unused]] const Op& op,
                      [[maybe_unused]] Member member, [[maybe_unused]] const Context& context,
                      [[maybe_unused]] const Tensor* tensors) {
    if constexpr (std::is_same_v<Member, Missing>) {
      return false;
    } else {
      Workspace arrays = ScratchFor<Member>::kCount == 0 ? Workspace(context)
                                                         : after_own_bytes(op, context, tensors);
      const auto all = with_scratch<Member>(self, values, context, tensors, arrays);
      if constexpr (std::is_void_v<decltype(call(op, member, context, all))>) {
        call(op, member, context, all);
        return true;
      } else {
        return call(op, member, context, all);
      }
    }
  }

  template <class T>
  static void run(const Definition& self, const OneopValue* values, const Op& op,
                  const Context& context, Tensor* tensors) {
#if ONEOP_CUDA_KERNELS
    if (context.on_cuda() && attempt(self, values, op, find_cuda<Op, T>(0), context, tensors))
      return;
#endif
    if (!context.on_cuda() && attempt(self, values, op, find_cpu<Op, T>(0), context, tensors))
      return;
    if (attempt(self, values, op, find_run<Op, T>(0), context, tensors)) return;
    if constexpr (has_element<Op, Compute<T>>) {
      constexpr size_t kInputs = kElementInputs<Op, Compute<T>>;
      run_per_element<T>(op, context, tensors, std::make_index_sequence<kInputs>{});
    } else if constexpr (has_row<Op, T> || has_at<Op, T>) {
      Workspace arrays = after_own_bytes(op, context, tensors);
      Driven<T>::run(self, values, op, context, tensors, arrays);
    } else {
      throw std::logic_error("the kernel returned false, and there is none to fall back on");
    }
  }

  static void dispatch(const Definition& self, const OneopValue* values, const Context& context,
                       Tensor* tensors) {
    const Op op = bound<Op>(self, values);
#ifdef __CUDACC__  // for a kernel that launches with <<<>>> or calls a library
    if (context.on_cuda()) cuda::detail::select_device(context);
#endif
    Set::visit(self.kernel_type(tensors), [&](auto zero) {
      Adapter::template run<decltype(zero)>(self, values, op, context, tensors);
    });
#ifdef __CUDACC__
    if (context.on_cuda()) cuda::check(cudaGetLastError());
#endif
  }

  template <class Member>
  static void expect(const Definition& definition, const char* function, size_t leading) {
    if constexpr (!std::is_same_v<Member, Missing>) {
      definition.expect_parameters(function, Arity<Member>::value - leading);
    }
  }

  // Takes the kernel's type for each T.
  template <class Member, class... Others>
  static void expect_kernel(const Definition& definition, const char* function) {
    if constexpr (!std::is_same_v<Member, Missing>) {
      static_assert(Arity<Member>::value > 0);
      const std::vector<Access> first = accesses(TensorsOf<Member>{});
      definition.expect_parameters(function, first.size());
      definition.expect_scratch(function, ScratchFor<Member>::kCount);
      definition.expect_access(function, first);
      definition.expect_dtypes(function, {first, accesses(TensorsOf<Others>{})...});
    }
  }

  template <class... Ts>
  static void define_kernels(Definition& definition, Types<Ts...> /*all*/) {
    definition.types = {dtype_of<Ts>...};
    expect_kernel<decltype(find_at<Op, Ts>(0))...>(definition, "at");
    expect_kernel<decltype(find_row<Op, Ts>(0))...>(definition, "row");
    expect_kernel<RunOf<Ts>...>(definition, "run");
    expect_kernel<CpuOf<Ts>...>(definition, "cpu");
    expect_kernel<CudaOf<Ts>...>(definition, "cuda");
    if constexpr (has_element<Op, Compute<Any>>) {
      definition.elementwise = true;
      definition.expect_element(kElementInputs<Op, Compute<Any>>,
                                kElementOutputs<Op, Compute<Any>>);
      definition.converts = !has_run<Op, Any> && !has_cpu<Op, Any> && !has_cuda<Op, Any>;
      if (definition.converts) definition.expect_element_dtypes();
    }
  }

  static void define(Definition& definition) {
    Signature<Op> signature(definition);
    Op::declare(signature);
    definition.check = check;
    define_members(definition);
  }

  static void define_members(Definition& definition) {
    expect<decltype(find_shapes<Op, Any>(0))>(definition, "shapes", 0);
    expect<decltype(find_workspace<Op, Any>(0))>(definition, "workspace", 1);
    define_kernels(definition, Set{});

    if (kShared || has_cpu<Op, Any>) definition.source_devices |= 1U << ONEOP_CPU;
    if (kShared || has_cuda<Op, Any>) definition.source_devices |= 1U << ONEOP_CUDA;
    definition.devices = definition.source_devices & (ONEOP_CUDA_KERNELS ? ~0U : 1U << ONEOP_CPU);

    definition.has_own_launches = has_cuda<Op, Any> || has_run<Op, Any>;

    if constexpr (has_shapes<Op, Any>) definition.infer = infer;
    if (has_workspace<Op, Any> || needs_arrays(definition)) definition.workspace = workspace;
    if constexpr (Driven<Any>::kSums) definition.add_columns = add_columns<Op>;
    if constexpr (has_at<Op, Any> && !has_row<Op, Any>) {
      definition.has_at = true;
      definition.coordinates = Driven<Any>::kForm.coordinates;
      definition.has_team = Driven<Any>::Form::kTeam;
      if (Driven<Any>::kAdds && !has_cuda<Op, Any> && !has_run<Op, Any>) {
        definition.nondeterministic |= 1U << ONEOP_CUDA;
      }
    }
#ifdef __CUDACC__
    definition.download = cuda::detail::download;
#endif
    definition.run = dispatch;
    definition.fill = [](const Context& context, const Fill& fill) {
      for_each(context, fill.count, 65536, fill);
    };
  }
};

}  // namespace oneop::detail
