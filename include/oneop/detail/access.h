// Reads, writes and additions at coordinates that differ between lanes.
//
// Where the lanes' elements are neighbours in memory, or every other one, they move as vectors.
// Otherwise they move one by one, so any strides and any indices are right.
#pragma once

#include <oneop/detail/converting.h>

namespace oneop::detail {

// The lanes in which a coordinate is from 0 to below `extent`.
template <class Target, class X>
ONEOP_FN uint32_t lanes_inside(const X& coordinate, int64_t extent) {
  const auto inside = [&](int64_t x) { return uint64_t(x) < uint64_t(extent); };
  if constexpr (!varies<X>) {
    return inside(coordinate) ? ~0U : 0;
  } else if constexpr (Target::kLanes == 1) {
    return inside(coordinate.lanes()[0]) ? 1 : 0;
  } else if constexpr (is_ramp<X>) {
    if (ONEOP_LIKELY(inside(coordinate.first) && inside(coordinate[coordinate.live - 1])))
      return ~0U;
    const int64_t step = coordinate.rise();
    if (ONEOP_UNLIKELY(step != 1 && step != 2))
      return (coordinate >= 0 && coordinate < extent).bits();
    const int64_t first = clamp<int64_t>(coordinate.first, -2 * kMostLanes, extent);
    const auto lanes_below = [&](int64_t bound) {
      const int64_t count = (bound - first + step - 1) >> (step - 1);
      return first_lanes(static_cast<int>(clamp<int64_t>(count, 0, kMostLanes)));
    };
    return lanes_below(extent) & ~lanes_below(0);
  } else {
    using Number = NumberOf<X>;
    const auto last = static_cast<Number>(min<uint64_t>(extent - 1, kLargest<Number>));
    return extent == 0 ? 0 : (coordinate >= 0 && coordinate <= last).bits();
  }
}

// A coordinate that the lanes share, to be subscripted as a varying one is.
struct SameInEachLane {
  int64_t value;

  ONEOP_FN int64_t operator[](int /*lane*/) const { return value; }
};

template <class X>
ONEOP_FN auto each_lane_of(const X& coordinate) {
  static_assert(std::is_integral_v<NumberOf<X>> && !is_mask<X>,
                "oneop: a coordinate is an integer. Convert it with oneop::cast<int>(x)");
  if constexpr (varies<X>) {
    return coordinate.lanes();
  } else {
    return SameInEachLane{static_cast<int64_t>(coordinate)};
  }
}

// A base that makes copies go member by member, since a compiler may leave a copy of a whole struct
// in memory.
struct CopiedByMember {
  CopiedByMember() = default;
  ONEOP_FN CopiedByMember(const CopiedByMember& /*other*/) {}  // NOLINT(*-use-equals-default)
};

// The offsets of elements that lie evenly apart. They wrap, since they may be outside the tensor.
template <bool kMayBePairs>
struct EvenOffsets : CopiedByMember {
  static constexpr bool kEven = true;
  // Code for every other element is compiled only where a coordinate was multiplied.
  static constexpr bool kPairs = kMayBePairs;

  ONEOP_IN_REGISTERS uint64_t first = 0;
  uint64_t step = 0;

  ONEOP_FN int64_t operator[](int lane) const { return static_cast<int64_t>(first + lane * step); }
};

template <int kLanes>
struct AnyOffsets {
  static constexpr bool kEven = false, kPairs = false;

  LaneArray<uint64_t, kLanes> all{};

  ONEOP_FN int64_t operator[](int lane) const { return static_cast<int64_t>(all[lane]); }
};

// The elements of one tensor that the lanes are at.
template <class Machine, class Pointer, class Offsets>
struct Footprint {
  using Target = Machine;
  using Stored = std::decay_t<decltype(std::declval<Pointer>()[0])>;
  using Value = Loaded<Stored, Target>;
  static constexpr int kLanes = Target::kLanes;

  static constexpr bool kZeroesOthers = kLanes == 1 || kMasked<Stored, Target>;

  Pointer data;
  Offsets offsets;
  uint32_t lanes;  // those that have an element
  ONEOP_IN_REGISTERS int live;

  // A coordinate that no lane has had a part in, as a variable that is still at its first value,
  // does not know which lanes are dead.
  ONEOP_FN void keep_first([[maybe_unused]] int count) {
    if constexpr (!Offsets::kEven) lanes &= first_lanes(count);
  }

  // The lanes with no element get anything.
  ONEOP_FN Value read() const {
    Value value;
    if constexpr (kLanes == 1) {
      if (lanes != 0) value = Value(data[offsets[0]]);
    } else {
      value = read_vectors();
    }
    value.live = live;
    return value;
  }

  ONEOP_FN Value read_or_zero() const {
    Value value;
    value.live = live;
    if (ONEOP_UNLIKELY(lanes == 0)) return value;
    value = read();
    if (kZeroesOthers || ONEOP_LIKELY(lanes == first_lanes(live))) return value;
    return where(mask_of<Target>(lanes), value, typename Value::Number(0));
  }

  ONEOP_FN void write(const Value& value) const {
    if constexpr (kLanes == 1) {
      if (lanes != 0) data[offsets[0]] = static_cast<Stored>(value.parts[0]);
    } else if (!write_vectors(value)) {
      LaneArray<Stored, kLanes> stored{};
      store_lanes<Target>(stored.at, value, ~0U);
      if (neighbours() && lanes == first_lanes(live)) {
        return copy_few<kLanes / 2>(data + offsets[0], stored.at, live);
      }
      for_lanes(lanes, [&](int lane) { data[offsets[lane]] = stored[lane]; });
    }
  }

  // Lanes that are at one element add to it in turn.
  ONEOP_FN void add(const Value& value) const {
    if constexpr (Target::kOnGpu) {
      if (lanes != 0) atomic_add(data + offsets[0], static_cast<Stored>(value.parts[0]));
    } else if constexpr (kLanes == 1 || !Offsets::kEven) {
      const auto terms = value.lanes();
      for_lanes(lanes, [&](int lane) { data[offsets[lane]] += static_cast<Stored>(terms[lane]); });
    } else {
      Stored* const to = data + offsets[0];
      // The next addition may read these at once, and would have to wait for a masked store.
      if (neighbours() && ONEOP_LIKELY(lanes == first_lanes(kLanes))) {
        if constexpr (sizeof(Stored) >= 4) return (Value::from(to, kLanes) + value).copy_to(to);
      }
      if constexpr (kMasked<Stored, Target>) {
        if (neighbours())
          return store_lanes<Target>(to, load_lanes<Target>(to, lanes) + value, lanes);
      }
      if constexpr (Offsets::kPairs && kMasked<Stored, Target>) {
        if (has_step(2)) return write(read() + value);
      }
      add_evenly(to, value.lanes().at, static_cast<int64_t>(offsets.step), lanes);
    }
  }

 private:
  ONEOP_FN bool has_step([[maybe_unused]] uint64_t step) const {
    if constexpr (Offsets::kEven) {
      return offsets.step == step;
    } else {
      return false;
    }
  }
  ONEOP_FN bool neighbours() const { return ONEOP_LIKELY(has_step(1)); }

  // For elements two apart: bit n is set if memory n from the first is a lane's. Such lanes have no
  // gaps among them.
  ONEOP_FN uint64_t spread() const {
    const int low = __builtin_ctz(lanes), high = 31 - __builtin_clz(lanes);
    return 0x5555555555555555U >> (62 - 2 * high) >> 2 * low << 2 * low;
  }
  static ONEOP_FN uint32_t half_of(uint64_t both, int half) {
    return static_cast<uint32_t>(both >> half * kLanes) & first_lanes(kLanes);
  }

  ONEOP_FN Value read_vectors() const {
    const auto from = data + offsets[0];
    if (neighbours() && ONEOP_LIKELY(can_load<Target>(from, lanes))) {
      return load_lanes<Target>(from, lanes);
    }
    if constexpr (Offsets::kPairs) {
      if (has_step(2) && lanes != 0) {
        const uint32_t low = half_of(spread(), 0), high = half_of(spread(), 1);
        if (high == 0 && can_load<Target>(from, low)) {
          return evens(load_lanes<Target>(from, low), Value());
        }
        if (can_load<Target>(from, low) && can_load<Target>(from + kLanes, high)) {
          return evens(load_lanes<Target>(from, low), load_lanes<Target>(from + kLanes, high));
        }
      }
    }
    auto gathered = gather();
    return load_lanes<Target>(static_cast<const Stored*>(gathered.at), ~0U);
  }

  ONEOP_FN auto gather() const {
    if constexpr (Offsets::kEven) {
      return gather_evenly(data + offsets[0], static_cast<int64_t>(offsets.step), lanes);
    } else {
      LaneArray<Stored, kLanes> gathered;
      if (lanes == first_lanes(kLanes)) {
        ONEOP_VECTOR
        for (int lane = 0; lane < kLanes; ++lane) gathered.at[lane] = data[offsets[lane]];
      } else {
        gathered = {};
        for_lanes(lanes, [&](int lane) { gathered.at[lane] = data[offsets[lane]]; });
      }
      return gathered;
    }
  }

  static ONEOP_FN Value evens(const Value& low, const Value& high) {
    const auto both = [&](int k) {
      const auto first = low.parts[k % Value::kParts], second = high.parts[k % Value::kParts];
      return k < Value::kParts ? first : second;
    };
    return Value::make(kLanes, [&](auto& part, int k) {
      Target::evens(part, both(2 * k), both(2 * k + 1), std::make_index_sequence<Value::kWidth>{});
    });
  }

  // Says whether it could.
  ONEOP_FN bool write_vectors(const Value& value) const {
    if (neighbours() && (kMasked<Stored, Target> || ONEOP_LIKELY(lanes == first_lanes(kLanes)))) {
      store_lanes<Target>(data + offsets[0], value, lanes);
      return true;
    }
    if constexpr (Offsets::kPairs && kMasked<Stored, Target>) {
      if (!has_step(2) || lanes == 0) return false;
      constexpr int kWidth = Value::kWidth;
      unrolled<Value::kParts>([&](int k) {
        typename Value::Register low, high;
        Target::template doubled<0>(low, value.parts[k], std::make_index_sequence<kWidth>{});
        Target::template doubled<1>(high, value.parts[k], std::make_index_sequence<kWidth>{});
        Stored* const to = data + offsets[k * kWidth];
        Target::store(to, low, spread() >> 2 * k * kWidth);
        Target::store(to + kWidth, high, spread() >> (2 * k + 1) * kWidth);
      });
      return true;
    }
    return false;
  }
};

[[noreturn]] __attribute__((cold)) void refuse_coordinates(int given, int rank);

// Whether a tensor is present. On the CPU it raises unless there is a coordinate for each axis.
template <bool kOnGpu = false>
ONEOP_FN bool has_axes(int rank, [[maybe_unused]] int coordinates) {
#ifndef __CUDA_ARCH__
  if (!kOnGpu) {
    if (ONEOP_LIKELY(rank == coordinates)) return true;
    if (rank >= 0) refuse_coordinates(coordinates, rank);
  }
#endif
  return rank >= 0;
}

template <class Target, class... Coordinates>
ONEOP_FN auto offsets_of(const int64_t (&strides)[ONEOP_MAX_RANK],
                         const Coordinates&... coordinates) {
  constexpr bool kEven =
      ((is_ramp<Coordinates> || std::is_integral_v<Coordinates> || std::is_enum_v<Coordinates>) &&
       ...);
  constexpr bool kStepped = (std::is_same_v<Coordinates, Ramp<Target, false>> || ...);
  std::conditional_t<kEven, EvenOffsets<kStepped>, AnyOffsets<Target::kLanes>> offsets;
  int axis = 0;
  const auto include = [&](const auto& coordinate) {
    const auto stride = static_cast<uint64_t>(strides[axis++]);
    if constexpr (kEven) {
      offsets.first += static_cast<uint64_t>(first_of(coordinate)) * stride;
      offsets.step += static_cast<uint64_t>(step_of(coordinate)) * stride;
    } else {
      const auto own = each_lane_of(coordinate);
      for (int lane = 0; lane < Target::kLanes; ++lane) {
        offsets.all.at[lane] += static_cast<uint64_t>(own[lane]) * stride;
      }
    }
  };
  (include(coordinates), ...);
  return offsets;
}

// The footprint at these coordinates. An absent tensor has no elements. If kChecked, the lanes that
// are outside have no element.
template <bool kChecked, class Target, class Pointer, class Axes, class... Coordinates>
ONEOP_FN auto footprint(const Axes& layout, Pointer data, const Coordinates&... coordinates) {
  const auto offsets = offsets_of<Target>(layout.strides, coordinates...);
  const int live = live_in<Target>(coordinates...);
  uint32_t lanes = first_lanes(live);
  if (!has_axes<Target::kOnGpu>(layout.rank, sizeof...(coordinates))) lanes = 0;
  if constexpr (kChecked) {
    int axis = 0;
    ((lanes &= lanes_inside<Target>(coordinates, layout.shape[axis++])), ...);
  }
  return Footprint<Target, Pointer, std::decay_t<decltype(offsets)>>{data, offsets, lanes, live};
}

// The target for coordinates of which perhaps none varies.
template <class... Coordinates>
using TargetOrOneLane = TargetOf<Coordinates..., LaneOf<OneLane<false>>>;

}  // namespace oneop::detail
