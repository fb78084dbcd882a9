// The cross-entropy of each row of logits. A target outside the classes, such as -100, gives 0.
#include <oneop/oneop.h>

using oneop::In;
using oneop::Out;

struct CrossEntropy {
  static void declare(oneop::Signature<CrossEntropy>& op) {
    op.input("logits").shape("n v").input("target", oneop::int64).shape("n");
    op.output("loss").shape("n").batch("n").differentiable();
  }

  template <class T, class Lane>
  ONEOP_FN void at(oneop::Team<Lane> team, int64_t n, In<T> logits, In<int64_t> target,
                   Out<T> loss) const {
    const int64_t classes = logits.size(1);
    const auto largest = team.max(classes, [&](Lane v) { return oneop::detach(logits(n, v)); });
    const auto total =
        team.sum(classes, [&](Lane v) { return oneop::exp(logits(n, v) - largest); });
    team.once([&] {
      const auto own = oneop::log(total) + (largest - logits.or_zero(n, target(n)));
      loss(n) = oneop::where(logits.contains(n, target(n)), own, 0);
    });
  }
};
ONEOP_REGISTER("cross_entropy", CrossEntropy);
