// Mistakes in reaching memory. Each operator should give 2 * x + z.
#include <chrono>
#include <csignal>
#include <thread>

#include "common.h"

namespace {

enum class Mistake {
  none,
  wrong_shape,
  unwritten,
  overrun,
  adds_to_output,
  changes_input,
  ignores_strides,
  ignores_row_gaps,
  borrows_strides,
  drops_tail,
  short_index,
  reads_ahead,
  needs_alignment,
  small_workspace,
  fixed_buffer,
  keeps_state,
  crashes,
  hangs,
};

template <Mistake kMistake>
struct Axpy {
  using Types = Floats;

  static void declare(Signature<Axpy>& op) {
    op.input("x").batch_axes("b").input("z").batch_axes("b").output("y").batch_axes("b");
  }

  void shapes(const Shape& x, const Shape& z, Shape& y) const {
    require_matrix(x);
    z.require_like(x, "the shape of x");
    y = {x[0], kMistake == Mistake::wrong_shape ? min(x[1], 50) : x[1]};
  }

  int64_t workspace(const Context& /*context*/, const oneop::Tensor& x, const oneop::Tensor& /*z*/,
                    const oneop::Tensor& /*y*/) const {
    return x.shape[1] * (kMistake == Mistake::small_workspace ? 1 : 4);
  }

  static float read(In<float> x, int64_t r, int64_t i) {
    if (kMistake == Mistake::ignores_strides) return x.data[r * x.stride(0) + i];
    if (kMistake == Mistake::ignores_row_gaps && x.stride(1) == 1) return x.data[r * x.size(1) + i];
    if (kMistake == Mistake::short_index) return x(r, uint16_t(i));
    if (kMistake == Mistake::fixed_buffer) return x(r, i % 2048);
    if (kMistake == Mistake::reads_ahead) {
      [[maybe_unused]] const volatile float next = x(r, i + 1);
    }
    return x(r, i);
  }

  static void misbehave(In<float> x) {
    if (kMistake == Mistake::crashes && x.count() > 20) std::raise(SIGSEGV);
    if (kMistake == Mistake::needs_alignment && reinterpret_cast<uintptr_t>(x.data) % 16 != 0) {
      std::raise(SIGSEGV);  // as an aligned vector load does
    }
    if (kMistake == Mistake::changes_input) const_cast<float&>(x(0, 0)) = 7;
    float rest = x(0, 0);
    while (kMistake == Mistake::hangs && std::abs(rest) > 1) {
      if (std::isinf(rest)) std::this_thread::sleep_for(std::chrono::seconds(1));  // spares a core
      rest /= 2;
    }
  }

  void cpu(const Context& context, In<float> x, In<float> z, Out<float> y) const {
    misbehave(x);
    int64_t length = y.size(1);
    if (kMistake == Mistake::drops_tail && length % 16 == 15) length -= 3;
    float* const twice = context.workspace<float>();
    for (int64_t r = 0; r < y.size(0); ++r) {
      for (int64_t i = 0; i < length; ++i) twice[i] = 2 * read(x, r, i);
      for (int64_t i = 0; i < length; ++i) {
        if (kMistake == Mistake::unwritten && i == 64) continue;
        const float other = kMistake == Mistake::borrows_strides ? z.data[x.offset(r, i)] : z(r, i);
        y(r, i) = twice[i] + other + (kMistake == Mistake::adds_to_output ? y(r, i) : 0);
      }
    }
    if (kMistake == Mistake::overrun) y.data[y.count()] = 0;
    if (kMistake == Mistake::keeps_state) {
      static const float first = y(0, 0);
      y(0, 0) = first;
    }
  }
};

// It agrees with its reference, but declares a batch axis along which it reads only one z.
struct Tangled : Axpy<Mistake::none> {
  static void declare(Signature<Tangled>& op) {
    op.input("x").batch_axes("b").input("z").batch_axes("b").output("y").batch_axes("b");
  }
  void cpu(const Context& /*context*/, In<float> x, In<float> z, Out<float> y) const {
    for (int64_t r = 0; r < y.size(0); ++r) {
      for (int64_t i = 0; i < y.size(1); ++i) y(r, i) = 2 * x(r, i) + z(0, i);
    }
  }
};

}  // namespace

ONEOP_REGISTER("axpy", Axpy<Mistake::none>);
ONEOP_REGISTER("axpy_wrong_shape", Axpy<Mistake::wrong_shape>);
ONEOP_REGISTER("axpy_unwritten", Axpy<Mistake::unwritten>);
ONEOP_REGISTER("axpy_overrun", Axpy<Mistake::overrun>);
ONEOP_REGISTER("axpy_adds_to_output", Axpy<Mistake::adds_to_output>);
ONEOP_REGISTER("axpy_changes_input", Axpy<Mistake::changes_input>);
ONEOP_REGISTER("axpy_ignores_strides", Axpy<Mistake::ignores_strides>);
ONEOP_REGISTER("axpy_ignores_row_gaps", Axpy<Mistake::ignores_row_gaps>);
ONEOP_REGISTER("axpy_borrows_strides", Axpy<Mistake::borrows_strides>);
ONEOP_REGISTER("axpy_drops_tail", Axpy<Mistake::drops_tail>);
ONEOP_REGISTER("axpy_short_index", Axpy<Mistake::short_index>);
ONEOP_REGISTER("axpy_reads_ahead", Axpy<Mistake::reads_ahead>);
ONEOP_REGISTER("axpy_needs_alignment", Axpy<Mistake::needs_alignment>);
ONEOP_REGISTER("axpy_small_workspace", Axpy<Mistake::small_workspace>);
ONEOP_REGISTER("axpy_fixed_buffer", Axpy<Mistake::fixed_buffer>);
ONEOP_REGISTER("axpy_keeps_state", Axpy<Mistake::keeps_state>);
ONEOP_REGISTER("axpy_crashes", Axpy<Mistake::crashes>);
ONEOP_REGISTER("axpy_hangs", Axpy<Mistake::hangs>);
ONEOP_REGISTER("tangled", Tangled);
// reference.py gives the first a small example, and the others references that are at fault.
ONEOP_REGISTER("axpy_beyond_its_example", Axpy<Mistake::unwritten>);
ONEOP_REGISTER("picky_reference", Axpy<Mistake::none>);
ONEOP_REGISTER("broken_reference", Axpy<Mistake::none>);
ONEOP_REGISTER("slow_reference", Axpy<Mistake::none>);
