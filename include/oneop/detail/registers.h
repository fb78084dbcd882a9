// The operations on vector registers that every processor spells alike. targets.h includes this in
// the struct of each one, so it has no guard.
//
// They cannot be shared templates: GCC takes apart a broadcast or a comparison in a function that
// lacks the target's instructions, before it inlines that function. Registers go by reference,
// since the callers have another calling convention.

template <class R, class T>
ONEOP_PRIMITIVE void broadcast(R& result, T value) {
  result = value - R{};  // a sum would lose the sign of -0
}

// Each lane of `holds` gets all its bits set, or none.
template <Relation kRelation, class M, class R>
ONEOP_PRIMITIVE void compare(M& holds, const R& a, const R& b) {
  if constexpr (kRelation == Relation::less) holds = M(a < b);
  if constexpr (kRelation == Relation::at_most) holds = M(a <= b);
  if constexpr (kRelation == Relation::equal) holds = M(a == b);
  if constexpr (kRelation == Relation::unequal) holds = M(a != b);
}

template <class R, class M>
ONEOP_PRIMITIVE void select(R& result, const M& holds, const R& a, const R& b) {
  result = holds != 0 ? a : b;
}

// The even lanes of `low`, and then those of `high`.
template <class R, size_t... kLane>
ONEOP_PRIMITIVE void evens(R& result, const R& low, const R& high, std::index_sequence<kLane...>) {
  constexpr size_t kWidth = sizeof...(kLane);
  result = R{(2 * kLane < kWidth ? low : high)[2 * kLane % kWidth]...};
}

// Each lane of one half of `from`, twice.
template <size_t kHalf, class R, size_t... kLane>
ONEOP_PRIMITIVE void doubled(R& result, const R& from, std::index_sequence<kLane...>) {
  result = R{from[(kHalf * sizeof...(kLane) + kLane) / 2]...};
}

// The lanes of `low` and then `high`, from lane kFirst on.
template <size_t kFirst, class R, size_t... kLane>
ONEOP_PRIMITIVE void window(R& result, const R& low, const R& high, std::index_sequence<kLane...>) {
  constexpr size_t kWidth = sizeof...(kLane);
#if defined(__clang__) || defined(__CUDACC__)
  result = R{(kFirst + kLane < kWidth ? low : high)[(kFirst + kLane) % kWidth]...};
#else
  result = __builtin_shuffle(low, high, decltype(low < high){(kFirst + kLane) % (2 * kWidth)...});
#endif
}

// BFloat16's rounding, which leaves its bits in the low half of each lane.
ONEOP_PRIMITIVE void round_to_bfloat16(Register<uint32_t>& result, const Register<float>& value) {
  const auto whole = Register<uint32_t>(value);
  const Register<uint32_t> rounded = (whole + 0x7FFFU + ((whole >> 16) & 1U)) >> 16;
  result = value != value ? 0x7FC0U : rounded;  // NOLINT(misc-redundant-expression)
}
