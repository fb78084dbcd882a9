// A variable of a derived backward kernel, to which terms that depend on the inputs may be added.
//
// It is also what that kernel's T is, as Variable<Half> and the like, so that Compute<T> and
// Varying<T, Lane> are variables, and In<T> knows its dtype.
#pragma once

#include <oneop/detail/reverse/traced.h>

namespace oneop {

struct Tensor;

namespace detail {

template <class Stored>
class Variable : public DependsOnInputs {
 public:
  using Value = Compute<Stored>;

  Value value;

  ONEOP_FN Variable() : value(0) {}
  template <class X, class = ValueOf<X>>
  ONEOP_FN Variable(const X& initial) : value(value_of(initial)) {
    link(initial);
  }
  // NOLINTNEXTLINE(bugprone-copy-constructor-mutates-argument): copying is a use of the value
  ONEOP_FN Variable(const Variable& other) : Variable(std::move(other.marked_as_read())) {
    shares_slot_ = true;
  }
  ONEOP_FN Variable(const Variable&& other) noexcept
      : DependsOnInputs(),
        value(other.value),
        frame_(other.frame_),
        slot_(other.slot_),
        level_(other.level_),
        run_(other.run_),
        read_(other.read_),
        shares_slot_(other.shares_slot_),
        spending_(other.spending_),
        adjoint_(other.adjoint_) {}

  ONEOP_FN Traced<Value, FromSlot> traced() const {
    marked_as_read();
    if (frame_ != nullptr) {
      frame_->require(frame_->holds(slot_, run_),
                      "a step of a team's loop or of a scan added to a variable outside it");
    }
    return {value, FromSlot{{}, slot_}, frame_, level_};
  }

  ONEOP_FN explicit operator int() const { return cast<int>(value); }
  ONEOP_FN explicit operator int64_t() const { return cast<int64_t>(value); }

  template <class X>
  ONEOP_FN Variable& operator+=(const X& term) {
    if constexpr (is_traced<X>) {
      if (shares_slot_) take_own_slot();
    }
    link(term);
    value += value_of(term);
    return *this;
  }
  template <class X>
  ONEOP_FN Variable& operator-=(const X& term) {
    return *this += -term;
  }

  // It starts afresh from a constant.
  template <class X, class = NumberOf<X>>
  ONEOP_FN Variable& operator=(const X& constant) {
    value = Value(constant);
    frame_ = nullptr;
    slot_ = -1;
    level_ = 0;
    shares_slot_ = false;
    return *this;
  }

  // NOLINTBEGIN(*-unconventional-assign-operator, bugprone-unhandled-self-assignment)
  template <class X, std::enable_if_t<is_traced<X>, int> = 0>
  ONEOP_FN void operator=(const X& /*other*/) {
    refuse_changing<X>();
  }
  ONEOP_FN void operator=(const Variable& /*other*/) { refuse_changing<Variable>(); }
  template <class X>
  ONEOP_FN void operator*=(const X& /*factor*/) {
    refuse_changing<X>();
  }
  template <class X>
  ONEOP_FN void operator/=(const X& /*divisor*/) {
    refuse_changing<X>();
  }
  // NOLINTEND(*-unconventional-assign-operator, bugprone-unhandled-self-assignment)

 private:
  template <class X>
  static ONEOP_FN void refuse_changing() {
    static_assert(sizeof(X) == 0,
                  "oneop: in a differentiable() kernel, a variable changes only by += and -=. Give "
                  "the new value a name of its own, as an auto. For a recurrence, a product or a "
                  "maximum, use oneop::scan. To search with no gradient, use oneop::detach(x)");
  }

  ONEOP_FN const Variable& marked_as_read() const {
    read_ = true;
    return *this;
  }

  ONEOP_FN void take_own_slot() {
    const auto original = traced();
    shares_slot_ = false;
    slot_ = -1;
    link(original);
  }

  // Makes a term part of this variable's gradient.
  template <class X>
  ONEOP_FN void link([[maybe_unused]] const X& x) {
    if constexpr (is_traced<X>) {
      const auto& term = x.traced();
      if (!term.moves()) return;
      Frame& frame = *term.frame;
      if (slot_ < 0) {
        frame_ = &frame;
        slot_ = take_slot<Value>(frame);
        run_ = frame.run_number();
        read_ = false;
        spending_ = frame.spends(slot_);
        if (spending_) adjoint_ = gathered_in<Value>(frame, slot_);
      }
      level_ = max(level_, term.level + 1);
      if (frame.first_run()) {
        frame.require(run_ == frame.run_number(),
                      "a step of a team's loop or of a scan added to a variable outside it. Use "
                      "team.sum(), or make the variable part of the scan's state");
        frame.require(!read_,
                      "a variable was added to after its value was used, which makes a "
                      "recurrence. Use oneop::scan, or start a new variable from the old one");
        frame.slot(slot_).level = level_;
      } else if (spending_) {
        give(frame, term, adjoint_of(adjoint_));
      }
    }
  }

  Frame* frame_ = nullptr;
  int slot_ = -1, level_ = 0;
  unsigned run_ = 0;  // that took the slot
  mutable bool read_ = false;
  bool shares_slot_ = false;  // with the variable that it is a copy of
  bool spending_ = false;
  Value adjoint_ = 0;
};

template <class X>
struct Accumulator<X, std::enable_if_t<is_traced<X>>> {
  using Type = Variable<typename X::Value>;
};

template <class G>
class TrackedAny;

template <class S>
struct Marked<Variable<S>> {
  using Plain = S;
  template <class Other>
  using Like =
      std::conditional_t<std::is_same_v<Other, Tensor>, TrackedAny<Compute<S>>, Variable<Other>>;
};

}  // namespace detail
}  // namespace oneop

template <class S>
struct std::numeric_limits<oneop::detail::Variable<S>> : std::numeric_limits<S> {};
