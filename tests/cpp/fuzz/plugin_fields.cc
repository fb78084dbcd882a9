// Any bytes in an engine are either refused with a message or survive a round trip.
#include "../harness.h"
#include "src/hosts/tensorrt/node.h"

// NOLINTNEXTLINE(readability-identifier-naming)
extern "C" int LLVMFuzzerTestOneInput(const uint8_t* data, size_t size) {
  using namespace oneop::hosts;
  if (size == 0) return 0;
  static const auto operators = forward_operators();
  const auto restore = [&](const void* bytes, size_t count) {
    const tensorrt::Field field{tensorrt::kStateField, tensorrt::Field::Type::bytes, bytes,
                                static_cast<int64_t>(count)};
    return tensorrt::Node(*operators[data[0] % operators.size()], {field}).serialize();
  };
  std::string state;
  try {
    state = restore(data + 1, size - 1);
  } catch (const std::invalid_argument&) {
    return 0;
  }
  if (restore(state.data(), state.size()) != state) __builtin_trap();
  return 0;
}
