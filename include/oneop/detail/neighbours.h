// Moves lanes to and from elements that are neighbours in memory, and converts their dtype.
#pragma once

#include <oneop/varying.h>

namespace oneop::detail {

#if defined(__SANITIZE_ADDRESS__) || defined(__SANITIZE_THREAD__)
constexpr bool kSanitized = true;
#elif defined(__clang__)
constexpr bool kSanitized = __has_feature(address_sanitizer) || __has_feature(thread_sanitizer);
#else
constexpr bool kSanitized = false;
#endif

// What a tensor's T is in a lane.
template <class T, class Target>
using Loaded = Pack<Arithmetic<T>, Target>;

// Whether the target has masked loads and stores of T.
template <class T, class Target>
constexpr bool kMasked = Target::kMasks && (is_half<T> || sizeof(T) >= 4);

// Calls fn(lane) for each of a set of lanes, lowest first.
template <class Fn>
ONEOP_FN void for_lanes(uint32_t lanes, const Fn& fn) {
#ifdef __CUDA_ARCH__
  if (lanes != 0) fn(0);
#else
  for (; lanes != 0; lanes &= lanes - 1) fn(__builtin_ctz(lanes));
#endif
}

// Without masks, a load takes a whole vector, whose other lanes are ignored. That cannot fault if
// they lie in the same page as a lane that is wanted. A sanitizer would still object.
template <class Target, class T>
ONEOP_FN bool can_load([[maybe_unused]] const T* from, [[maybe_unused]] uint32_t lanes) {
  if constexpr (kMasked<T, Target>) {
    return true;
  } else {
    constexpr uintptr_t kPage = 4096;
    return lanes == first_lanes(Target::kLanes) ||
           (!kSanitized && lanes != 0 &&
            reinterpret_cast<uintptr_t>(from) % kPage <= kPage - sizeof(T) * Target::kLanes);
  }
}

// Neighbouring elements. The lanes that are not among `lanes` get anything.
template <class Target, class T>
ONEOP_FN Loaded<T, Target> load_lanes(const T* from, [[maybe_unused]] uint32_t lanes) {
  using Result = Loaded<T, Target>;
  constexpr int kLanes = Target::kLanes;
  if constexpr (kMasked<T, Target>) {
    if (lanes != first_lanes(kLanes)) {
      return Result::make(kLanes, [&](auto& part, int k) {
        Target::load(part, from + k * Result::kWidth, lanes >> k * Result::kWidth);
      });
    }
  }
  if constexpr (is_half<T>) {
    return Result::make(kLanes,
                        [&](auto& part, int k) { Target::widen(part, from + k * Result::kWidth); });
  } else if constexpr (sizeof(T) >= 4) {
    return Result::from(from, kLanes);
  } else if constexpr (is_float8<T>) {
    const auto* codes = reinterpret_cast<const uint8_t*>(from);
    return in_each_lane<float, Target>(
        kLanes, [](uint8_t x) { return T::Format::decode(x); }, codes);
  } else {
    using Stored = std::conditional_t<std::is_same_v<T, bool>, uint8_t, T>;
    const auto* stored = reinterpret_cast<const Stored*>(from);
    return in_each_lane<int, Target>(kLanes, [](Stored x) { return x; }, stored);
  }
}

// All the lanes, or with masks those among `lanes`.
template <class Target, class T>
ONEOP_FN void store_lanes(T* to, const Loaded<T, Target>& value, [[maybe_unused]] uint32_t lanes) {
  constexpr int kWidth = Loaded<T, Target>::kWidth;
  if constexpr (kMasked<T, Target> || is_half<T>) {
    unrolled<Target::kLanes / kWidth>([&](int k) {
      if constexpr (Target::kMasks) {
        Target::store(to + k * kWidth, value.parts[k], lanes >> k * kWidth);
      } else {
        Target::narrow(to + k * kWidth, value.parts[k]);
      }
    });
  } else if constexpr (sizeof(T) >= 4) {
    value.copy_to(to);
  } else if constexpr (is_float8<T>) {
    const auto wide = value.lanes();
    ONEOP_VECTOR
    for (int lane = 0; lane < Target::kLanes; ++lane) to[lane].bits = T(wide[lane]).bits;
  } else {
    const auto wide = value.lanes();
    for (int lane = 0; lane < Target::kLanes; ++lane) to[lane] = static_cast<T>(wide[lane]);
  }
}

// Element `lane` of what read(lane) gives, for each of a set of lanes, and otherwise zero.
template <class T, class Read>
ONEOP_FN LaneArray<T, kMostLanes> gather_lanes(uint32_t lanes, const Read& read) {
  LaneArray<T, kMostLanes> gathered;
  for (int lane = 0; lane < kMostLanes; ++lane) {
    gathered.at[lane] = (lanes >> lane & 1U) != 0 ? read(lane) : T{};
  }
  return gathered;
}

// The slow ways, for elements that lie `step` apart. Out of line, they spare every access its own
// copy, which is most of what a compiler would spend its time on.
template <class T>
ONEOP_NEVER_INLINE ONEOP_PURE LaneArray<T, kMostLanes> gather_evenly(const T* from, int64_t step,
                                                                     uint32_t lanes) {
  return gather_lanes<T>(lanes, [&](int lane) { return from[lane * step]; });
}
template <class T>
ONEOP_NEVER_INLINE void add_evenly(T* to, const T* terms, int64_t step, uint32_t lanes) {
  for_lanes(lanes, [&](int lane) { to[lane * step] += terms[lane]; });
}

// Copies fewer than 2 * kCount elements, in moves of constant size.
template <int kCount, class T>
ONEOP_FN void copy_few(T* to, const T* from, int count) {
  const int moved = count & kCount;
  if (moved != 0) memcpy(static_cast<void*>(to), from, kCount * sizeof(T));
  if constexpr (kCount > 1) copy_few<kCount / 2>(to + moved, from + moved, count);
}

}  // namespace oneop::detail
