// The plan for one call of an `at` or `row` kernel, or of for_each_lanes(): which calls a CPU task
// takes, and what memory stands in for some tensors meanwhile.
//
// It depends on shapes and strides alone. The order of a sum depends on shapes alone, so a result
// has the same bits at any number of threads.
#pragma once

#include <oneop/detail/definition.h>
#include <oneop/workspace.h>

#include <vector>

namespace oneop::detail {

// The indices for which a kernel is called.
struct Domain {
  Layout indices{0, {}, {}};
  int64_t elements = 0;  // that the calls are sure to work on, between them
  // For each axis, which batch axis it is, in the core's numbering, or 0.
  int batch[ONEOP_MAX_RANK] = {};
  // For each axis, the number of its name, or -1.
  int names[ONEOP_MAX_RANK] = {-1, -1, -1, -1, -1, -1, -1, -1};
  uint32_t apart = 0;  // the axes that apart() names
  int lane_axis = -1;
  int lane_name = -1;  // of that axis, or of the one that a team's loops run along
};

// What the parameters of `at` say of its domain.
struct AtForm {
  int coordinates;  // or -1 if it takes them as one Index
  int lane_axis;    // or -1
  int inner_rank;
};
Domain domain_of(const Definition& definition, const AtForm& form, const Tensor* tensors);

// The order of the calls. The lanes' axis counts in blocks of kMostLanes.
struct Walk {
  Layout steps;
  int order[ONEOP_MAX_RANK];  // of the axes, the outermost first

  Index start(int64_t position) const;

  // The same, in a form that leaves a GPU's index in registers.
  struct Divided {
    Layout steps;  // a stride is how many positions one step of that axis spans

    template <int kRank>
    ONEOP_FN Index at(int64_t position) const {
      Index index{{}, steps.rank};
      unrolled<kRank>([&](int axis) {
        if (axis < steps.rank) index.at[axis] = position / steps.strides[axis] % steps.shape[axis];
      });
      return index;
    }
  };
  Divided divided() const;
};

// The tensors to which many calls add, or make offers.
struct Sums {
  uint64_t tensors = 0;  // bit n for tensor n
  // How a GPU adds: in no fixed order, or each group to a copy, or to a part that no other has.
  enum Order { kAtomically, kToCopies, kInGroups } on_gpu = kAtomically;
  uint64_t divided = 0;  // those of which each call is known to have a part of its own
  // Those that are added up in `dtype`. The others keep their own, or for a half type float32.
  uint64_t converted = 0;
  DType dtype = DType::unknown;
  // Those that follow a MaxOut or a MinOut. The kernel itself merges the copies of such a pair.
  uint64_t winners = 0;

  uint64_t contested() const { return winners | winners >> 1; }
  DType added_as(size_t n, DType own) const {
    return (converted >> n & 1U) != 0 ? dtype : widened(own);
  }
};

// Some consecutive positions of a walk, for one CPU thread. It finds tensor n at data[n], which may
// be memory of its own, and scratch k at data[kScratch + k].
struct Stretch {
  static constexpr int kScratch = 2 * ONEOP_MAX_TENSORS;

  const Walk& walk;
  int64_t begin, end;
  void* const* data;

  // Calls fn(first, count) for each run of positions that differ only on the last axis.
  template <class Fn>
  ONEOP_INLINE void for_runs(const Fn& fn) const {
    const int last = walk.steps.rank - 1;
    const bool runs = last >= 0 && walk.order[last] == last;
    Index index = walk.start(begin);
    for (int64_t left = end - begin; left > 0;) {
      const int64_t count = runs ? min(left, walk.steps.shape[last] - index.at[last]) : 1;
      fn(index, count);
      left -= count;
      if (runs) index.at[last] += count - 1;
      for (int i = last; i >= 0 && ++index.at[walk.order[i]] == walk.steps.shape[walk.order[i]];
           --i) {
        index.at[walk.order[i]] = 0;
      }
    }
  }

  // Calls fn(index) for each position.
  template <class Fn>
  ONEOP_INLINE void for_each(const Fn& fn) const {
    for_runs([&](Index index, int64_t count) {
      for (int64_t& last = index.at[max(index.rank - 1, 0)]; count > 0; --count, ++last) fn(index);
    });
  }
};

class Plan {
 public:
  using Task = void (*)(const void* self, const Stretch& stretch);

  // Changes `tensors` to what the kernel is to see: a sum's first copy, and a rearranged copy of
  // one whose lanes are far apart.
  Plan(const Definition& definition, const Context& context, const Domain& domain, Sums sums,
       Tensor* tensors, Workspace& workspace);
  // For calls with no tensors of their own.
  Plan(const Context& context, const Domain& domain);

  const Context& context() const { return context_; }
  const Walk& walk() const { return walk_; }
  // Consecutive positions form a group, which has its own copy of some sums.
  int64_t groups() const { return groups_; }
  int64_t group_size() const { return group_size_; }
  // The elements from one copy of tensor n to the next, or 0 if the groups share one.
  int64_t pitch(int n) const;
  // Whether neighbouring GPU threads should differ on the lanes' axis, in place of the last.
  bool lanes_innermost() const { return lanes_innermost_; }
  // The elements of the largest tensor, for each position.
  int64_t elements_per_call() const { return work_ / max<int64_t>(walk_.steps.count(), 1); }

  // Gives each call so many more bytes of scratch. On a GPU it returns those of the first call,
  // which the others' follow.
  void* add_scratch(int64_t bytes, Workspace& workspace);

  void start() const;
  void run_on_cpu(Task task, const void* self) const;
  void finish() const;

 private:
  // A tensor, and the memory that the kernel gets in its place.
  struct Substitute {
    int position;
    Tensor own, seen;
    int64_t pitch;  // of a sum
  };

  // An output or a sum of which each task holds one piece at a time, with the lanes innermost.
  struct Tiled {
    int position;
    Tensor own, seen;
    int along[ONEOP_MAX_RANK];  // for each of the walk's axes that choose a tile, the tensor's
    bool summed;
    int64_t span;    // of its buffer, in elements
    int64_t offset;  // of that, in bytes
  };

  // plan.cc
  size_t tensor_count() const;
  void group_by(uint32_t outer, int outermost = -1);
  void join_groups(int64_t most);
  void run_groups(Task task, const void* self, int64_t first, int64_t last) const;

  // totals.cc
  uint64_t divide(const Domain& domain, Sums sums, const Tensor* tensors);
  void provide_totals(const Sums& sums, uint64_t copied, Tensor* tensors, Workspace& workspace);
  void clear_totals() const;
  void take_copies(int64_t group, void** data) const;
  void add_up_totals() const;

  // rearrange.cc
  void rearrange(const Domain& domain, bool any_order, uint64_t tiled, Tensor* tensors,
                 Workspace& workspace);

  // tiles.cc
  bool tile_outputs(const Domain& domain, uint64_t outputs, Tensor* tensors);
  uint64_t tile_sums(const Domain& domain, Sums sums, uint64_t copied, Tensor* tensors);
  void add_tiles(const Domain& domain, uint64_t chosen, const Sums& sums, Tensor* tensors);
  void run_tiles(Task task, const void* self, int64_t begin, int64_t end, void** data,
                 char* buffers) const;
  void write_tile(const Tiled& each, const Index& corner, int64_t cells, char* buffers) const;

  const Definition* definition_ = nullptr;
  const Context& context_;
  const Tensor* tensors_ = nullptr;
  Walk walk_{};
  int64_t elements_;        // the domain's
  int64_t work_;            // those, or the elements of the largest tensor that is no sum
  int64_t group_size_ = 1;  // a task takes a whole number of groups
  int64_t groups_ = 0;
  bool copies_ = false;
  bool lanes_innermost_ = true;
  std::vector<Substitute> rearranged_, totals_;
  std::vector<Tiled> tiled_;
  int outer_axes_ = 0;      // how many of the walk's axes tell groups apart
  int64_t cell_size_ = 1;   // the positions at one index of those
  int64_t tile_cells_ = 1;  // in one tile, along the last of them
  int lane_axis_ = -1;
  uint64_t contested_ = 0;
  std::vector<int64_t> scratch_;  // where each lies in a task's buffer, after the tiles
  int64_t buffer_bytes_ = 0;
};

}  // namespace oneop::detail
