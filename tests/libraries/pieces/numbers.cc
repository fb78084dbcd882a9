// Random numbers and 8-bit floats. test_random.py and test_float8.py have their oracles.
#include <oneop/oneop.h>

using namespace oneop;

// The bits of consecutive indices, of indices from data, and of one index at a time.
struct Draw {
  using Types = oneop::Types<int64_t>;

  int64_t stream = 0;

  static void declare(Signature<Draw>& op) {
    op.input("seed").shape("").input("index").shape("n").attribute("stream", &Draw::stream);
    op.output("consecutive").shape("n").output("gathered").shape("n").output("first").shape("n");
  }

  template <class T, class Lane>
  ONEOP_FN void at(Lane n, In<T> seed, In<T> index, Out<T> consecutive, Out<T> gathered,
                   Out<T> first) const {
    const Random random(seed(), stream);
    consecutive(n) = cast<int64_t>(random.bits(n + index(0)));
    gathered(n) = cast<int64_t>(random.bits(index(n)));
    first(n) = int64_t{random.bits(index(0))};
  }
};
ONEOP_REGISTER("draw", Draw);

struct Jitter {
  using Types = oneop::Types<float, double>;

  static void declare(Signature<Jitter>& op) {
    op.input("x").shape("n c").input("seed", int64).shape("").output("y").shape("n c");
    op.twice_differentiable();
  }

  template <class T, class Lane>
  ONEOP_FN void at(int64_t n, Lane c, In<T> x, In<int64_t> seed, Out<T> y) const {
    y(n, c) = x(n, c) * x(n, c) * Random(seed()).uniform(n * x.size(1) + c);
  }
};
ONEOP_REGISTER("jitter", Jitter);

using Float8 = oneop::Types<Float8E4M3, Float8E5M2>;

struct Narrow {
  using Types = oneop::Types<float>;

  static void declare(Signature<Narrow>& op) {
    op.input("x").shape("n").output("e4m3", float8_e4m3).shape("n");
    op.output("e5m2", float8_e5m2).shape("n").batch("n");
  }

  template <class T, class Lane>
  ONEOP_FN void at(Lane n, In<T> x, Out<Float8E4M3> e4m3, Out<Float8E5M2> e5m2) const {
    e4m3(n) = x(n);
    e5m2(n) = x(n);
  }
};
ONEOP_REGISTER("narrow", Narrow);

struct Rescale {
  using Types = Float8;

  static void declare(Signature<Rescale>& op) {
    op.input("x").input("scale", float32).output("y").output("wide", float32);
  }

  template <class T>
  ONEOP_FN Values<T, 2> element(T x, T scale) const {
    return {{x * scale, x * scale}};
  }
};
ONEOP_REGISTER("rescale", Rescale);

// Weights of 8 bits, with a gradient for what they multiply.
struct Weigh {
  using Types = oneop::Types<float>;

  static void declare(Signature<Weigh>& op) {
    op.input("x").shape("n c").input("weight", Float8::named("W")).shape("c");
    op.output("y").shape("n c").batch("n").differentiable();
  }

  template <class T, class Lane>
  ONEOP_FN void at(int64_t n, Lane c, In<T> x, Tracked<Tensor, T> weight, Out<T> y) const {
    y(n, c) = x(n, c) * weight.template get<Compute<T>>(c);
  }
};
ONEOP_REGISTER("weigh", Weigh);
