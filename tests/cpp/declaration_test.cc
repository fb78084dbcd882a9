// An author's mistakes in a declaration each get a message that says what to fix.
#include <gtest/gtest.h>
#include <oneop/oneop.h>

#include <cmath>
#include <functional>
#include <utility>

#include "src/core/core.h"

namespace oneop {
namespace {

struct Example {
  enum class Mode { a, b } mode = Mode::a;
  int first = 0;
  int second = 0;
  float missing = NAN;
};

using Declare = std::function<void(Signature<Example>&)>;

detail::Definition define(const char* name, const Declare& declare) {
  detail::Definition definition;
  definition.name = name;
  Signature<Example> signature(definition);
  declare(signature);
  static std::deque<std::string> names;
  core::complete(definition, names);
  return definition;
}

void plain(Signature<Example>& op) { op.input("x").output("y"); }

void expect_message(const char* part, const Declare& declare) {
  try {
    const detail::Definition forward = define("forward", plain);
    const detail::Definition definition = define("example", declare);
    core::wire(definition, &forward);
    ADD_FAILURE() << "accepted, instead of: " << part;
  } catch (const std::logic_error& problem) {
    EXPECT_PRED_FORMAT2(testing::IsSubstring, part, problem.what());
  }
}

struct Swapped {
  using Types = oneop::Types<float>;
  static void declare(Signature<Swapped>& op) { op.input("x").input("index", int64).output("y"); }
  void cpu(const Context& /*context*/, In<int64_t> /*index*/, In<float> /*x*/,
           Out<float> /*y*/) const {}
};

template <class Input, class Output>
struct InFloat {
  using Types = oneop::Types<float>;
  static void declare(Signature<InFloat>& op) {
    op.input("x", oneop::Types<Input>::named("I")).output("y", oneop::Types<Output>::named("O"));
  }
  ONEOP_FN float element(float x) const { return x; }
};

template <class Op>
std::string refusal_of() {
  try {
    detail::Definition definition;
    detail::Adapter<Op>::define(definition);
    return "accepted";
  } catch (const std::logic_error& problem) {
    return problem.what();
  }
}

TEST(Declaration, KernelsThatCannotServeTheirDtypes) {
  const auto expect = [](const char* part, const std::string& found) {
    EXPECT_PRED_FORMAT2(testing::IsSubstring, part, found);
  };
  expect("cpu() takes 'x' as a dtype that it is not declared to have", refusal_of<Swapped>());
  expect("would round 'y' to float32", refusal_of<InFloat<float, double>>());
  expect("cannot store in 'y'", refusal_of<InFloat<float, int32_t>>());
  expect("accepted", refusal_of<InFloat<int32_t, float>>());
}

// Stands for a member that owns memory.
struct Counted {
  static inline int alive = 0;
  static inline int limit = 2;
  Counted() {
    if (alive == limit) throw std::bad_alloc();
    ++alive;
  }
  Counted(const Counted& /*other*/) : Counted() {}
  Counted& operator=(const Counted&) = delete;
  ~Counted() { --alive; }
};

struct Base {
  Counted first = Counted();
  bool last = false;  // GCC 12 errs only if a member follows
};

struct Extended : Base {
  Counted second = Counted();
  static void declare(Signature<Extended>& op) { op.input("x").output("y"); }
  template <class T>
  void cpu(const Context& /*context*/, In<T> /*x*/, Out<T> /*y*/) const {}
};

TEST(Declaration, AnOperatorThatRunsOutOfMemoryFreesEachMemberOnce) {
  detail::Definition definition;
  detail::Adapter<Extended>::define(definition);
  Counted::limit = 1;
  EXPECT_THROW(definition.check(definition, nullptr), std::bad_alloc);
  EXPECT_EQ(std::exchange(Counted::alive, 0), 0);
  EXPECT_THROW(refusal_of<Extended>(), std::bad_alloc);
  EXPECT_EQ(std::exchange(Counted::alive, 0), 0);
  Counted::limit = 2;
}

enum class Flaw { none, mutated, filled, untracked };

template <Flaw kFlaw>
struct Scaled {
  using Types = oneop::Types<float>;
  static void declare(Signature<Scaled>& op) {
    op.input("x").input("scale", float32);
    if (kFlaw == Flaw::mutated) op.mutated();
    op.output("y");
    if (kFlaw == Flaw::filled) op.zeroed();
    op.differentiable();
  }
  template <class T, class S = std::conditional_t<kFlaw == Flaw::untracked, float, T>>
  ONEOP_FN void at(const Index& i, In<T> x, In<S> scale, Out<T> y) const {
    y(i) = x(i) * scale(i);
  }
};

template <Flaw kFlaw>
std::string refusal_to_derive() {
  try {
    std::deque<std::string> names;
    detail::Definition forward, backward;
    forward.name = "scaled";
    detail::Adapter<Scaled<kFlaw>>::define(forward);
    core::complete(forward, names);
    core::derive_backward(forward, backward, names);
    return "accepted";
  } catch (const std::logic_error& problem) {
    return problem.what();
  }
}

TEST(Declaration, GradientsThatCannotBeDerived) {
  const auto expect = [](const char* part, const std::string& found) {
    EXPECT_PRED_FORMAT2(testing::IsSubstring, part, found);
  };
  expect("accepted", refusal_to_derive<Flaw::none>());
  expect("scale: differentiable() cannot follow", refusal_to_derive<Flaw::mutated>());
  expect("y: differentiable() must see each element", refusal_to_derive<Flaw::filled>());
  expect("scale: its gradient would be lost", refusal_to_derive<Flaw::untracked>());
}

TEST(Declaration, OnnxTypeIsCamelCase) { EXPECT_EQ(define("my_op_2d", plain).onnx_type, "MyOp2d"); }

TEST(Declaration, Mistakes) {
  using Op = Signature<Example>&;
  expect_message("declare 1 to 16 outputs", [](Op op) { op.input("x"); });
  expect_message("counted_by() must name another output",
                 [](Op op) { op.input("x").output("y").counted_by("x"); });
  expect_message("nor its count can be auxiliary()", [](Op op) {
    op.input("x").output("y").counted_by("count").output("count", int64).auxiliary();
  });
  expect_message("'x' is declared twice", [](Op op) { op.input("x").output("x"); });
  expect_message("Python reserves it", [](Op op) { op.input("lambda").output("y"); });
  expect_message("PyTorch reserves it", [](Op op) { op.input("bool").output("y"); });
  expect_message("'self' cannot name an attribute",
                 [](Op op) { op.input("x").output("y").attribute("self", &Example::first); });
  expect_message("use letters, digits", [](Op op) { op.input("x); import os").output("y"); });
  expect_message("optional() must follow the input()",
                 [](Op op) { op.input("x").output("y").optional(); });
  expect_message("no required input has its dtype",
                 [](Op op) { op.input("x").output("y", Floating::named("U")); });
  expect_message("'a' is not the name of a dtype", [](Op op) {
    op.input("x").output("y").typed_by("mode").choice("mode", &Example::mode, {"a", "b"});
  });
  expect_message("missing: no schema can spell a default of NaN",
                 [](Op op) { op.input("x").output("y").attribute("missing", &Example::missing); });
  expect_message("required attribute 'second' before", [](Op op) {
    op.input("x")
        .output("y")
        .attribute("first", &Example::first)
        .attribute("second", &Example::second)
        .required();
  });
  expect_message("input 'dy' must be named after",
                 [](Op op) { op.backward_of("forward").input("dy").output("grad_x"); });
  expect_message("output 'dx' must be grad_<input>",
                 [](Op op) { op.backward_of("forward").input("grad_y").output("dx"); });
}

TEST(Declaration, MistakesInBatchAxesMutationAndAppending) {
  using Op = Signature<Example>&;
  expect_message("different small letters",
                 [](Op op) { op.input("x").batch_axes("bb").output("y"); });
  expect_message("y: every output must have the batch axis 'b'",
                 [](Op op) { op.input("x").batch_axes("b").output("y"); });
  expect_message("no input has the batch axis 'b'",
                 [](Op op) { op.input("x").output("y").batch_axes("b"); });
  expect_message("both letters and",
                 [](Op op) { op.input("x").batch_axes("b").output("y").batch_axes("..."); });
  expect_message("cache: a mutated() input cannot be optional()",
                 [](Op op) { op.input("x").input("cache").optional().mutated(); });
  expect_message("'new_x' is declared twice",
                 [](Op op) { op.input("x").mutated().output("new_x"); });
  expect_message("bias: older callers leave out",
                 [](Op op) { op.input("x").input("bias").appended().output("y"); });
  expect_message("second: it is declared after one that is appended()", [](Op op) {
    op.input("x").output("y").attribute("first", &Example::first).appended();
    op.attribute("second", &Example::second);
  });
}

TEST(Declaration, MistakesInNamedAxes) {
  using Op = Signature<Example>&;
  for (const char* axes : {"b ...", "b+1", "2*", "2*3", "a b c d e f g h i", "99999999999"}) {
    expect_message("x: shape() takes up to 8 names",
                   [&](Op op) { op.input("x").shape(axes).output("y"); });
  }
  expect_message("y: nothing gives the extent of 'm'",
                 [](Op op) { op.input("x").shape("n").output("y").shape("m"); });
  expect_message("y: nothing gives the extent of 'm'", [](Op op) {
    op.input("x").shape("n").input("w").shape("m").optional().output("y").shape("m");
  });
  expect_message("x: nothing gives the extent of 'n'",
                 [](Op op) { op.input("x").shape("2*n").output("y"); });
  expect_message("shapes() must set that", [](Op op) { op.input("x").output("y").shape("_"); });
  expect_message("so a required input's must too",
                 [](Op op) { op.input("x").output("y").shape("..."); });
  expect_message("batch() names the axis 'q', which no tensor's shape() has",
                 [](Op op) { op.input("x").shape("n").output("y").shape("n").batch("q"); });
  expect_message("y: with batch(), every tensor needs a shape()",
                 [](Op op) { op.input("x").shape("n").output("y").batch("n"); });
  expect_message("y: every output must have the batch axis 'rows'",
                 [](Op op) { op.input("x").shape("rows c").output("y").shape("c").batch("rows"); });
  expect_message("y: the batch axis 'n' must appear once",
                 [](Op op) { op.input("x").shape("n").output("y").shape("n n").batch("n"); });
  expect_message("over() gives the indices of at()",
                 [](Op op) { op.input("x").shape("n").output("y").over("n"); });
}

TEST(Declaration, NamedAxesGiveTheBatchAxes) {
  const detail::Definition named = define("named", [](Signature<Example>& op) {
    op.input("x").shape("batch pixels block d").input("w").shape("d");
    op.output("y").shape("batch block*d").batch("batch block");
  });
  EXPECT_STREQ(named.inputs[0].batch_axes, "b_c");
  EXPECT_STREQ(named.inputs[1].batch_axes, "");
  EXPECT_STREQ(named.outputs[0].batch_axes, "bc");
}

}  // namespace
}  // namespace oneop
