// Finds the members that an operator has, and refuses one that it would otherwise overlook.
#pragma once

#include <oneop/detail/rows.h>
#include <oneop/extremes.h>
#include <oneop/loops.h>
#include <oneop/scratch.h>
#include <oneop/shape.h>
#include <oneop/sum.h>

namespace oneop::detail {

struct Missing {};

// Stands for a kernel's Lane while its parameters are read.
using AnyLane = LaneOf<OneLane<false>>;

// find_NAME<Op, T>(0) gives &Op::NAME<T>, or &Op::NAME, or Missing.
// NOLINTBEGIN(bugprone-macro-parentheses)
#define ONEOP_FINDER(NAME)                                   \
  template <class Op, class T>                               \
  auto find_##NAME(int) -> decltype(&Op::template NAME<T>) { \
    return &Op::template NAME<T>;                            \
  }                                                          \
  template <class Op, class T>                               \
  auto find_##NAME(long) -> decltype(&Op::NAME) {            \
    return &Op::NAME;                                        \
  }                                                          \
  template <class Op, class T>                               \
  Missing find_##NAME(...) {                                 \
    return {};                                               \
  }                                                          \
  template <class Op, class T>                               \
  constexpr bool has_##NAME = !std::is_same_v<decltype(find_##NAME<Op, T>(0)), Missing>;
ONEOP_FINDER(check)
ONEOP_FINDER(shapes)
ONEOP_FINDER(workspace)
ONEOP_FINDER(element)
// An `at` with lanes has a second template parameter, which has no default.
template <class Op, class T, class = void>
constexpr bool has_at_of_one = false;
template <class Op, class T>
inline constexpr bool has_at_of_one<Op, T, std::void_t<decltype(&Op::template at<T>)>> = true;
template <class Op, class T, class = std::enable_if_t<!has_at_of_one<Op, T>>>
auto find_at(int) -> decltype(&Op::template at<T, AnyLane>);
ONEOP_FINDER(at)
ONEOP_FINDER(row)
ONEOP_FINDER(run)
ONEOP_FINDER(cpu)
ONEOP_FINDER(cuda)
// NOLINTEND(bugprone-macro-parentheses)

template <class Op, class T>
using RowBody = typename RowKernel<Op, T, decltype(find_row<Op, T>(0))>::Body;

template <class Op, class = void>
constexpr bool has_inner_rank = false;
template <class Op>
inline constexpr bool has_inner_rank<Op, std::void_t<decltype(Op::kInnerRank)>> = true;

template <class Op, class = void>
constexpr int inner_rank = 0;
template <class Op>
inline constexpr int inner_rank<Op, std::void_t<decltype(Op::kInnerRank)>> = Op::kInnerRank;

template <class Member>
struct Arity {
  static_assert(sizeof(Member) == 0,
                "oneop: an operator keeps no state, so mark its member functions const");
};
template <class Op, class Result, class... Parameters>
struct Arity<Result (Op::*)(Parameters...) const>
    : std::integral_constant<size_t, sizeof...(Parameters)> {};
template <class Op, class Result, class... Parameters>
struct Arity<Result (Op::*)(Parameters...) const noexcept>
    : std::integral_constant<size_t, sizeof...(Parameters)> {};

template <class Parameter>
constexpr bool is_extreme = false;
template <class T>
inline constexpr bool is_extreme<MaxOut<T>> = true;
template <class T>
inline constexpr bool is_extreme<MinOut<T>> = true;
template <class Parameter>
constexpr bool is_winners = std::is_same_v<Parameter, Winners>;

template <class Parameter>
constexpr bool is_writable = is_extreme<Parameter> || is_winners<Parameter>;
template <class T>
inline constexpr bool is_writable<View<T>> = !std::is_const_v<T>;
template <class T>
inline constexpr bool is_writable<RowOut<T>> = true;
template <class T>
inline constexpr bool is_writable<PerRowOut<T>> = true;
template <class T>
inline constexpr bool is_writable<SumOfRows<T>> = true;
template <class T>
inline constexpr bool is_writable<SumOut<T>> = true;

// Whether many calls meet at its elements.
template <class Parameter>
constexpr bool is_summed = is_extreme<Parameter> || is_winners<Parameter>;
template <class T>
inline constexpr bool is_summed<SumOut<T>> = true;
template <class T>
inline constexpr bool is_summed<SumOfRows<T>> = true;

// Whether it is what Tracked<Tensor, T> becomes in a derived kernel.
template <class Parameter>
constexpr bool is_tracked_tensor = false;
template <class G>
inline constexpr bool is_tracked_tensor<TrackedAny<G>> = true;

// The dtype as which a kernel takes a tensor, or unknown for a Tensor.
template <class Parameter>
constexpr DType viewed_as = is_winners<Parameter> ? DType::int64 : DType::unknown;
template <template <class> class Holder, class T>
inline constexpr DType viewed_as<Holder<T>> =
    is_tracked_tensor<Holder<T>> ? DType::unknown : dtype_of<Plain<T>>;

// Whether a derived kernel follows the tensor's derivatives.
template <class Parameter>
constexpr bool is_tracked = false;
template <template <class> class Holder, class T>
inline constexpr bool is_tracked<Holder<T>> =
    is_tracked_tensor<Holder<T>> || !std::is_same_v<Plain<T>, std::remove_const_t<T>>;

template <class... Ts>
struct List {};

// The parameters that come before a kernel's tensors.
template <class Parameter>
constexpr bool is_position = std::is_same_v<Parameter, Context> || std::is_same_v<Parameter, Row> ||
                             std::is_same_v<Parameter, Index> || std::is_same_v<Parameter, Lanes> ||
                             std::is_same_v<Parameter, Team<AnyLane>> ||
                             std::is_same_v<Parameter, AnyLane> || std::is_arithmetic_v<Parameter>;

template <class Before, class After, class = void>
struct Divided {
  using Position = Before;
  using Tensors = After;
};
template <class... Before, class Next, class... Rest>
struct Divided<List<Before...>, List<Next, Rest...>, std::enable_if_t<is_position<Next>>>
    : Divided<List<Before..., Next>, List<Rest...>> {};

Divided<List<>, List<>> divided(...);
template <class Owner, class Result, class... Parameters>
Divided<List<>, List<std::decay_t<Parameters>...>> divided(Result (Owner::*)(Parameters...) const);

template <class Member>
using PositionOf = typename decltype(divided(Member{}))::Position;
template <class Member>
using TensorsOf = typename decltype(divided(Member{}))::Tensors;

template <class... Parameters>
ScratchOf<Parameters...> scratch_among(List<Parameters...> tensors);
template <class Member>
using ScratchFor = decltype(scratch_among(TensorsOf<Member>{}));

// How a kernel takes each of its inputs and outputs.
template <class... Parameters>
std::vector<Access> accesses(List<Parameters...> /*tensors*/) {
  std::vector<Access> all = {Access{viewed_as<Parameters>, is_writable<Parameters>,
                                    is_summed<Parameters>, is_tracked<Parameters>,
                                    is_winners<Parameters>}...};
  all.resize(ScratchOf<Parameters...>::kFirst);
  return all;
}

// What the parameters before the tensors of `at` say.
template <class... Position>
struct PositionTraits {
  template <class P>
  static constexpr int kCountOf = (int{std::is_same_v<Position, P>} + ... + 0);
  template <class P>
  static constexpr int first_of() {
    int before = 0;
    return ((std::is_same_v<Position, P> || (++before, false)) || ...) ? before : -1;
  }

  static constexpr bool kIndex = kCountOf<Index> == 1 && sizeof...(Position) == 1;
  static constexpr bool kLanes = kCountOf<Lanes> == 1 && sizeof...(Position) == 1;
  static constexpr bool kTeam = first_of<Team<AnyLane>>() == 0;
  static constexpr int kLaneAxis = first_of<AnyLane>();
  static constexpr int kCoordinates = kIndex || kLanes ? -1 : kCountOf<int64_t> + kCountOf<AnyLane>;
  static constexpr bool kValid =
      kIndex || kLanes ||
      (sizeof...(Position) > 0 && kCoordinates + int{kTeam} == int{sizeof...(Position)} &&
       kCoordinates <= ONEOP_MAX_RANK && kCountOf<AnyLane> + int{kTeam} <= 1);
};

template <class Parameter>
constexpr bool is_tensor = std::is_base_of_v<Layout, std::decay_t<Parameter>>;

template <class... Position, class... Tensors>
constexpr bool suits_at(List<Position...> /*position*/, List<Tensors...> /*tensors*/) {
  return PositionTraits<Position...>::kValid && sizeof...(Tensors) > 0 &&
         (is_tensor<Tensors> && ...);
}

// A derived class that also inherits NAME from elsewhere finds it ambiguous just if Op has such a
// member, whatever its access or type. That is how names_NAME<Op> sees what has_NAME cannot.
struct Unnamed {};
template <class Op>
using Inheritable = std::conditional_t<std::is_final_v<Op>, Unnamed, Op>;

// NOLINTBEGIN(bugprone-macro-parentheses, readability-identifier-naming)
#define ONEOP_NAME_TEST(NAME)                         \
  struct With##NAME {                                 \
    int NAME;                                         \
  };                                                  \
  template <class Op>                                 \
  struct Also##NAME : Inheritable<Op>, With##NAME {}; \
  template <class Op, class = void>                   \
  constexpr bool names_##NAME = true;                 \
  template <class Op>                                 \
  inline constexpr bool names_##NAME<Op, std::void_t<decltype(&Also##NAME<Op>::NAME)>> = false;
ONEOP_NAME_TEST(check)
ONEOP_NAME_TEST(shapes)
ONEOP_NAME_TEST(workspace)
ONEOP_NAME_TEST(element)
ONEOP_NAME_TEST(at)
ONEOP_NAME_TEST(row)
ONEOP_NAME_TEST(run)
ONEOP_NAME_TEST(cpu)
ONEOP_NAME_TEST(cuda)
ONEOP_NAME_TEST(kInnerRank)
#undef ONEOP_NAME_TEST

// What a member function is fit for, judging by its parameters alone.
struct NoTraits {
  static constexpr bool kCheck = false, kShapes = false, kIndexed = false, kRow = false,
                        kKernel = false, kWorkspace = false;
};
template <class Result, class... Parameters>
struct MemberTraits : NoTraits {
  static constexpr bool kCheck = std::is_void_v<Result>;
};
template <class Result, class First, class... Rest>
struct MemberTraits<Result, First, Rest...> : NoTraits {
  static constexpr bool kTensors = sizeof...(Rest) > 0 && (is_tensor<Rest> && ...);
  static constexpr bool kWhole = std::is_same_v<First, const Context&> && kTensors;

  static constexpr bool kShapes =
      (std::is_same_v<std::decay_t<First>, Shape> && (std::is_same_v<Rest, Shape&> || ...)) ||
      (std::is_same_v<First, Shape&> && (std::is_same_v<Rest, const Shape&> && ...));
  using Parts = Divided<List<>, List<std::decay_t<First>, std::decay_t<Rest>...>>;
  static constexpr bool kIndexed = suits_at(typename Parts::Position{}, typename Parts::Tensors{});
  static constexpr bool kRow = std::is_void_v<Result> && std::is_same_v<First, const Row&>;
  static constexpr bool kKernel =
      kWhole && (std::is_void_v<Result> || std::is_same_v<Result, bool>);
  static constexpr bool kWorkspace =
      kWhole && std::is_integral_v<Result> && !std::is_same_v<Result, bool>;
};

NoTraits traits_of(...);
template <class Owner, class Result, class... Parameters>
MemberTraits<Result, Parameters...> traits_of(Result (Owner::*)(Parameters...) const);
template <class Owner, class Result, class... Parameters>
MemberTraits<Result, Parameters...> traits_of(Result (Owner::*)(Parameters...));
template <class Result, class... Parameters>
MemberTraits<Result, Parameters...> traits_of(Result (*)(Parameters...));

// The slips and guesses that stand for each optional member. One is refused only if the operator
// lacks the real member and this has its parameters, so a helper may still bear such a name.
// clang-format off
#define ONEOP_MISSPELLINGS(X)                                                                     \
  X(shapes, kShapes, shape) X(shapes, kShapes, Shapes) X(shapes, kShapes, shaps)                  \
  X(shapes, kShapes, shapse) X(shapes, kShapes, sahpes) X(shapes, kShapes, shpaes)                \
  X(shapes, kShapes, shapess) X(shapes, kShapes, sizes) X(shapes, kShapes, infer)                 \
  X(shapes, kShapes, infer_shape) X(shapes, kShapes, infer_shapes) X(shapes, kShapes, shape_rule) \
  X(shapes, kShapes, output_shape) X(shapes, kShapes, output_shapes) X(shapes, kShapes, meta)     \
  X(workspace, kWorkspace, workspaces) X(workspace, kWorkspace, work_space)                       \
  X(workspace, kWorkspace, Workspace) X(workspace, kWorkspace, worksapce)                         \
  X(workspace, kWorkspace, workspace_size) X(workspace, kWorkspace, workspace_bytes)              \
  X(workspace, kWorkspace, scratch)                                                               \
  X(check, kCheck, checks) X(check, kCheck, Check) X(check, kCheck, chek) X(check, kCheck, chekc) \
  X(check, kCheck, validate)                                                                      \
  X(cuda, kKernel, gpu) X(cuda, kKernel, Cuda) X(cuda, kKernel, CUDA) X(cuda, kKernel, cdua)      \
  X(cpu, kKernel, Cpu) X(cpu, kKernel, CPU)
// clang-format on

#define ONEOP_FIND_MISSPELT(real, fit, NAME) ONEOP_FINDER(NAME)
ONEOP_MISSPELLINGS(ONEOP_FIND_MISSPELT)
#undef ONEOP_FIND_MISSPELT
#undef ONEOP_FINDER

// Instantiating this makes the checks. T is one of the operator's types.
template <class Op, class T>
struct CheckMembers {
#define ONEOP_FIT(NAME, fit) decltype(traits_of(find_##NAME<Op, T>(0)))::fit
#define ONEOP_CHECK_MEMBER(NAME, fit, form)                             \
  static_assert(has_##NAME<Op, T> || !names_##NAME<Op>,                 \
                "oneop: make " #NAME                                    \
                "() public, with no overload and at most one template " \
                "parameter, or rename it if it is a helper");           \
  static_assert(!has_##NAME<Op, T> || ONEOP_FIT(NAME, fit), "oneop: declare it as " form);
  ONEOP_CHECK_MEMBER(shapes, kShapes, "void shapes(const Shape& input..., Shape& output...) const")
  ONEOP_CHECK_MEMBER(workspace, kWorkspace, "int64_t workspace(const Context&, tensors...) const")
  ONEOP_CHECK_MEMBER(
      at, kIndexed,
      "template <class T, class Lane> void at(coordinates..., In<T>..., Out<T>...) const. Each "
      "coordinate is an int64_t. One of them may be a Lane, or else a Team<Lane> may come first")
  ONEOP_CHECK_MEMBER(row, kRow, "void row(const Row&, RowIn<T>..., RowOut<T>...) const")
  ONEOP_CHECK_MEMBER(run, kKernel, "void run(const Context&, In<T>..., Out<T>...) const")
  ONEOP_CHECK_MEMBER(cpu, kKernel, "void cpu(const Context&, In<T>..., Out<T>...) const")
  ONEOP_CHECK_MEMBER(cuda, kKernel, "void cuda(const Context&, In<T>..., Out<T>...) const")
  ONEOP_CHECK_MEMBER(check, kCheck, "void check() const, and refuse with oneop::reject()")
#undef ONEOP_CHECK_MEMBER
  static_assert(
      has_element<Op, Compute<T>> || !names_element<Op>,
      "oneop: make element() public, with no overload and at most one template parameter");
  static_assert(has_inner_rank<Op> || !names_kInnerRank<Op>, "oneop: make kInnerRank public");

#define ONEOP_REFUSE_MISSPELT(real, fit, NAME)                                            \
  static_assert(has_##real<Op, T> || !ONEOP_FIT(NAME, fit) ||                             \
                    (has_run<Op, T> && ONEOP_FIT(NAME, kKernel)), /* run() may call it */ \
                "oneop: the toolkit never calls " #NAME "(). Name it " #real              \
                "(), or make it private if it is a helper");
  ONEOP_MISSPELLINGS(ONEOP_REFUSE_MISSPELT)
#undef ONEOP_REFUSE_MISSPELT
#undef ONEOP_FIT
};
#undef ONEOP_MISSPELLINGS
// NOLINTEND(bugprone-macro-parentheses, readability-identifier-naming)

}  // namespace oneop::detail
