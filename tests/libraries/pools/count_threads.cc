// Counts the threads that the host lends. Each task waits until `expected` threads have shown up.
#include <oneop/oneop.h>

#include <condition_variable>
#include <mutex>
#include <set>
#include <thread>

struct CountThreads {
  using Types = oneop::Types<float>;
  int expected = 1;

  static void declare(oneop::Signature<CountThreads>& op) {
    op.input("x").output("count").attribute("expected", &CountThreads::expected);
  }

  void cpu(const oneop::Context& context, oneop::In<float> /*x*/, oneop::Out<float> count) const {
    std::mutex mutex;
    std::condition_variable arrived;
    std::set<std::thread::id> seen;
    const auto deadline = std::chrono::steady_clock::now() + std::chrono::seconds(30);
    context.parallel_for(1000, 1, [&](int64_t /*begin*/, int64_t /*end*/) {
      std::unique_lock<std::mutex> lock(mutex);
      seen.insert(std::this_thread::get_id());
      arrived.notify_all();
      arrived.wait_until(lock, deadline, [&] { return static_cast<int>(seen.size()) >= expected; });
    });
    count() = static_cast<float>(seen.size());
  }
};
ONEOP_REGISTER("count_threads", CountThreads);
