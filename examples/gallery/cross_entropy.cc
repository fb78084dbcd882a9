// The cross-entropy of each row of logits. A target outside the classes, such as -100, gives 0.
#include <oneop/oneop.h>

using oneop::In;
using oneop::Out;

struct CrossEntropy {
  static void declare(oneop::Signature<CrossEntropy>& op) {
    op.input("logits").shape("n v").input("target", oneop::int64).shape("n");
    op.output("loss").shape("n").batch("n");
  }

  template <class T, class Lane>
  ONEOP_FN void at(oneop::Team<Lane> team, int64_t n, In<T> logits, In<int64_t> target,
                   Out<T> loss) const {
    const int64_t classes = logits.size(1);
    const auto largest = team.max(classes, [&](Lane v) { return logits(n, v); });
    const auto total =
        team.sum(classes, [&](Lane v) { return oneop::exp(logits(n, v) - largest); });
    team.once([&] {
      const bool counts = logits.contains(n, target(n));
      loss(n) = counts ? oneop::log(total) + (largest - logits(n, target(n))) : 0;
    });
  }
};
ONEOP_REGISTER("cross_entropy", CrossEntropy);
