// Kernels that tell how the driver shared out their calls, and two that misuse a team.
#include <oneop/oneop.h>

#include <chrono>
#include <thread>

using namespace oneop;

// Each call takes `milliseconds`, which no shape shows.
inline int64_t thread_after(int milliseconds) {
  std::this_thread::sleep_for(std::chrono::milliseconds(milliseconds));
  return static_cast<int64_t>(std::hash<std::thread::id>()(std::this_thread::get_id()));
}

struct SlowCalls {
  using Types = oneop::Types<float>;

  static void declare(Signature<SlowCalls>& op) { op.input("x").output("thread", int64); }

  void at(const Index& i, In<float> /*x*/, Out<int64_t> thread) const {
    thread(i) = thread_after(2);
  }
};
ONEOP_REGISTER("slow_calls", SlowCalls);

struct SlowRows {
  using Types = oneop::Types<float>;

  static void declare(Signature<SlowRows>& op) {
    op.input("x").shape("n c").output("thread", int64).shape("n");
  }

  void row(const Row& /*row*/, RowIn<float> /*x*/, PerRowOut<int64_t> thread) const {
    thread.set(thread_after(2));
  }
};
ONEOP_REGISTER("slow_rows", SlowRows);

// A sum with no batch axis. Its own workspace and the driver's copies of the sum must not meet.
struct SlowSum {
  using Types = oneop::Types<float>;
  static constexpr int64_t kOwnBytes = 1000;

  static void declare(Signature<SlowSum>& op) {
    op.input("x").shape("n c").output("thread", int64).shape("n").output("total").shape("c");
  }

  int64_t workspace(const Context&, Tensor, Tensor, Tensor) const { return kOwnBytes; }

  bool cpu(const Context& context, Tensor, Tensor, Tensor) const {
    own() = context.workspace<char>();
    std::fill_n(own(), kOwnBytes, 7);
    return false;
  }

  void at(int64_t n, In<float> x, Out<int64_t> thread, SumOut<float> total) const {
    const bool untouched = std::count(own(), own() + kOwnBytes, 7) == kOwnBytes;
    thread(n) = thread_after(1);
    for (int64_t c = 0; c < x.size(1); ++c) total(c) += untouched ? x(n, c) : NAN;
  }

  static char*& own() {
    static char* bytes = nullptr;
    return bytes;
  }
};
ONEOP_REGISTER("slow_sum", SlowSum);

struct MisusedTeam {
  using Types = oneop::Types<float>;
  bool nested = false;

  static void declare(Signature<MisusedTeam>& op) {
    op.input("x").shape("n c").output("y").shape("n").attribute("nested", &MisusedTeam::nested);
  }

  template <class T, class Lane>
  void at(Team<Lane> team, int64_t n, In<T> x, SumOut<T> y) const {
    Varying<T, Lane> total = 0;
    team.each(x.size(1), [&](Lane c) {
      if (nested) total += team.sum(x.size(1), [&](Lane other) { return x(n, other); });
      total += x(n, c);
    });
    y(n) += total;
  }
};
ONEOP_REGISTER("misused_team", MisusedTeam);
