// Divides a kernel's calls among tasks by what they cost.
//
// Shapes tell only the least that a kernel does: its loops may be as long as its data or its
// attributes say. So unless the shapes already call for many tasks, the first calls are timed.
// That decides who runs the others, and never what they compute.
#include <chrono>

#include "core.h"

namespace oneop::core {
namespace {

using Clock = std::chrono::steady_clock;
using Microseconds = std::chrono::duration<double, std::micro>;

constexpr int64_t kManyTasks = 64, kMostTasks = 256;
constexpr Microseconds kTaskTime{15};    // waking a thread takes about as long
constexpr Microseconds kTrustedTime{3};  // a shorter one may be all cache misses

// Starting a task costs a little, so the first few are smaller than the rest.
int64_t tasks_for(int64_t elements) {
  return max(min<int64_t>(ceil_div(elements, 8192), 8), elements / 32768);
}

}  // namespace

void share_by_cost(const Context& context, const Job& job, const Pieces& run) {
  int64_t tasks = tasks_for(job.least_elements);
  // Timing one of a few large pieces would leave the other threads idle for much of the call.
  if (job.pieces <= kManyTasks) tasks = tasks_for(job.most_elements);

  int64_t done = 0;
  if (tasks < min(job.pieces, kManyTasks)) {
    for (int64_t trial = ceil_div(job.pieces, 512); done < job.pieces; trial *= 8) {
      const int64_t count = min(trial, job.pieces - done);
      const Clock::time_point start = Clock::now();
      run(done, done + count);
      const Microseconds taken = Clock::now() - start;
      done += count;
      const double wanted = taken / kTaskTime * double(job.pieces - done) / double(count);
      if (wanted >= double(max<int64_t>(tasks, 1) + 1) && taken < kTrustedTime) continue;
      tasks = max(tasks, static_cast<int64_t>(min(wanted, double{kMostTasks})));
      break;
    }
  }
  const int64_t left = job.pieces - done;
  context.parallel_for(left, ceil_div(left, clamp<int64_t>(tasks, 1, kMostTasks)),
                       [&](int64_t begin, int64_t end) { run(done + begin, done + end); });
}

}  // namespace oneop::core
