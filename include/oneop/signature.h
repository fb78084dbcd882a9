// An operator's inputs, outputs and attributes. Every host's schema and checks derive from this.
#pragma once

#include <oneop/detail/attribute.h>
#include <oneop/detail/pass.h>

#include <initializer_list>

namespace oneop {

namespace detail {
template <class Op, class = void>
struct TypesOf {
  using Set = Floating;
};
template <class Op>
struct TypesOf<Op, std::void_t<typename Op::Types>> {
  using Set = typename Op::Types;
};

template <class Op, class Set>
struct Derived;
template <class Op>
void define_tangent(Definition& definition);
}  // namespace detail

// Calls chain. A modifier applies to the input, output or attribute declared just before it. Every
// string must outlive the library, as literals do.
template <class Op>
class Signature {
 public:
  // The variable that the kernels' template parameter takes: Op::Types, by default Floating.
  static constexpr TypeVariable T = detail::TypesOf<Op>::Set::named("T");

  explicit Signature(detail::Definition& definition) : definition_(definition) {}

  Signature& input(const char* name, TypeVariable type = T) {
    definition_.add_port(false, name, type);
    return *this;
  }
  // The caller may omit it.
  Signature& optional() { return set(definition_.last_input("optional").flags, ONEOP_OPTIONAL); }
  // The kernel cannot take other strides, so the host copies such an input first.
  Signature& contiguous() {
    return set(definition_.last_input("contiguous").flags, ONEOP_CONTIGUOUS);
  }
  // A backward operator needs only its shape and dtype, so it is not kept alive for that.
  Signature& shape_only() {
    return set(definition_.last_input("shape_only").flags, ONEOP_SHAPE_ONLY);
  }
  Signature& autocast(Autocast policy) {
    definition_.last_input("autocast").autocast = static_cast<int32_t>(policy);
    return *this;
  }
  // The operator changes it in place, so its kernel and shape rule take it as they do an output.
  // Where a runtime has no mutation, its new values are one more output, named new_<input>.
  Signature& mutated() {
    definition_.copy = detail::copy_tensor<Op>;
    return set(definition_.last_input("mutated").flags, ONEOP_MUTATED);
  }

  Signature& output(const char* name, TypeVariable type = T) {
    definition_.add_port(true, name, type);
    return *this;
  }
  // It is for the backward operator. The typed Python function hides it, and it has no gradient.
  Signature& auxiliary() {
    return set(definition_.last_output("auxiliary").flags, ONEOP_AUXILIARY);
  }
  // It holds `value` when the kernel starts. Other outputs start uninitialised.
  Signature& filled(double value) {
    detail::Port& port = definition_.last_output("filled");
    port.fill = value;
    return set(port.flags, ONEOP_FILLED);
  }
  Signature& zeroed() { return filled(0); }
  // Its dtype is the one named by a choice() attribute, such as "float16".
  Signature& typed_by(const char* attribute) {
    detail::Port& port = definition_.last_output("typed_by");
    port.variable = port.dtype_attribute = attribute;
    return *this;
  }
  // It is float32 where its variable is a half type: it holds Compute<T>.
  Signature& widened() { return set(definition_.last_output("widened").flags, ONEOP_WIDENED); }

  // Its size depends on the data. The shape rule gives a bound for its first axis, and the kernel
  // writes how much of that it used to `count`: an int64 output with no axes.
  Signature& counted_by(const char* count) {
    definition_.last_output("counted_by").count_name = count;
    return *this;
  }

  // Memory for the kernel's own use, which it takes as a Scratch<T> after the outputs. Its axes are
  // as in shape(): numbers, the names of axes or of integer attributes, and their products.
  Signature& scratch(const char* name, const char* axes) {
    definition_.add_scratch(name, axes);
    return *this;
  }

  // Names the axes of this input or output, such as "b c 3". Axes with one name have one extent, in
  // every tensor, and the name of an integer attribute stands for its value. "3*c" is a product,
  // `_` is any extent, and a leading "..." is any number of axes. shapes() gives what is left
  // unsaid.
  Signature& shape(const char* axes) {
    definition_.last_port("shape").shape.text = axes;
    return *this;
  }
  // The named axes along which the work splits into independent pieces, such as "b h", or "...".
  Signature& batch(const char* axes) {
    definition_.batch = axes;
    return *this;
  }
  // A call of at() keeps to its own index of these named axes, in each tensor that has them.
  // Threads can then divide a sum or a gradient along them. Batch axes need no such promise.
  Signature& apart(const char* axes) {
    definition_.apart = axes;
    return *this;
  }
  // at() is called for each index of these named axes, in place of the first output's.
  Signature& over(const char* axes) {
    definition_.over = axes;
    return *this;
  }

  // The named axis along which a team's loops run. On the CPU, the kernel gets a copy of each
  // tensor in which that axis is not innermost.
  Signature& lanes(const char* axis) {
    definition_.lanes = axis;
    return *this;
  }

  // batch(), for a tensor with no shape(). Each batch axis is a letter, and '_' is any other axis:
  // "b_h" for [batch, pixels, heads, ...]. Or "..." for all the leading axes, then '_' for each of
  // the rest: "..._" for rows.
  Signature& batch_axes(const char* axes) {
    definition_.last_port("batch_axes").batch_axes = axes;
    return *this;
  }
  // at() is called for each index of this input or output, in place of the first output's.
  Signature& indexes() {
    definition_.last_port("indexes").indexes = true;
    return *this;
  }

  // The member's initial value is the default.
  template <class M, class Owner>
  Signature& attribute(const char* name, M Owner::* member) {
    detail::Attribute attribute = locate(name, member);
    detail::Member<M>::declare(attribute);
    attribute.fallback.kind = attribute.kind;
    detail::Member<M>::write(defaults_.*member, attribute.fallback);
    attribute.assign = [](void* target, const detail::Attribute& self, const OneopValue& value) {
      detail::Member<M>::read(*static_cast<M*>(target), self, value);
    };
    definition_.add_attribute(std::move(attribute));
    return *this;
  }

  // A string attribute, stored as the enumerator with the same position among `names`.
  template <class Enum, class Owner>
  Signature& choice(const char* name, Enum Owner::* member,
                    std::initializer_list<const char*> names) {
    static_assert(std::is_enum_v<Enum>, "oneop: the member behind a choice() is an enum");
    detail::Attribute attribute = locate(name, member);
    attribute.kind = attribute.fallback.kind = ONEOP_STRING;
    attribute.choices = names;
    const auto initial = static_cast<size_t>(defaults_.*member);
    if (initial >= names.size()) throw std::logic_error(text(name, ": the default has no name"));
    attribute.fallback.text = attribute.choices[initial];
    attribute.assign = [](void* target, const detail::Attribute& self, const OneopValue& value) {
      *static_cast<Enum*>(target) = static_cast<Enum>(self.choice(value));
    };
    definition_.add_attribute(std::move(attribute));
    return *this;
  }
  // It has no default.
  Signature& required() {
    return set(definition_.last_attribute("required").flags, ONEOP_REQUIRED);
  }

  // This optional input or this attribute is newer than a release of the operator, so it comes
  // after every argument that is not appended. Those that are keep the order of their declarations.
  Signature& appended() {
    definition_.append_last_argument();
    return *this;
  }

  // The Python function's docstring.
  Signature& doc(const char* words) {
    definition_.doc = words;
    return *this;
  }
  // By default the operator's name in CamelCase.
  Signature& onnx_type(const char* type) {
    definition_.onnx_type = type;
    return *this;
  }
  // This operator is the gradient of `forward`, and is wired to it by names. An input is one of the
  // forward's inputs or outputs, or grad_<output>. An output is grad_<input>. An attribute is one
  // of the forward's.
  Signature& backward_of(const char* forward) {
    definition_.backward_of = forward;
    return *this;
  }
  // Derives the backward operator from element(), at() or row().
  Signature& differentiable() {
    detail::Derived<Op, typename detail::TypesOf<Op>::Set>::define(definition_);
    return *this;
  }
  // The same, with forward mode and second derivatives too. It takes several times as long to
  // build.
  Signature& twice_differentiable() {
    definition_.derivation.define_tangent = detail::define_tangent<Op>;
    return differentiable();
  }
  // The kernel for this device may give other bits on another run, and so refuses to run when the
  // user has asked for deterministic algorithms.
  Signature& nondeterministic(OneopDevice device) {
    return set(definition_.nondeterministic, 1U << device);
  }
  // On CUDA, run() or cuda() only queues work on the stream: it never waits, allocates or copies
  // from the host. So a runtime may replay it from a graph, as it may any other kind of kernel.
  Signature& capturable() {
    definition_.said_capturable = true;
    return *this;
  }

 private:
  Signature& set(uint32_t& flags, uint32_t flag) {
    flags |= flag;
    return *this;
  }

  template <class M, class Owner>
  detail::Attribute locate(const char* name, M Owner::* member) const {
    detail::Attribute attribute;
    attribute.name = name;
    attribute.offset = static_cast<size_t>(reinterpret_cast<const char*>(&(defaults_.*member)) -
                                           reinterpret_cast<const char*>(&defaults_));
    return attribute;
  }

  detail::Definition& definition_;
  Op defaults_ = detail::with_defaults<Op>();
};

}  // namespace oneop
