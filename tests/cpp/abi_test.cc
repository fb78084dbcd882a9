// Freezes version 2 of the C table. Libraries already built depend on every number here.
#include <gtest/gtest.h>
#include <oneop/table.h>

#include <cstddef>
#include <vector>

namespace {

using Numbers = std::vector<size_t>;

// NOLINTNEXTLINE(bugprone-macro-parentheses)
#define AT(field) offsetof(S, field)

TEST(Abi, Constants) {
  EXPECT_EQ(oneop_table()->table_version, 2);
  EXPECT_EQ((Numbers{ONEOP_MAX_RANK, ONEOP_MAX_TENSORS, sizeof(OneopError)}),
            (Numbers{8, 16, 1024}));
  EXPECT_EQ((Numbers{ONEOP_OK, ONEOP_INVALID_ARGUMENT, ONEOP_FAILURE, ONEOP_OUT_OF_MEMORY,
                     ONEOP_CPU, ONEOP_CUDA}),
            (Numbers{0, 1, 2, 3, 0, 1}));
  EXPECT_EQ(
      (Numbers{ONEOP_ADD, ONEOP_SUBTRACT, ONEOP_MULTIPLY, ONEOP_FLOOR_DIVIDE, ONEOP_CEIL_DIVIDE,
               ONEOP_MIN, ONEOP_MAX, ONEOP_BROADCAST, ONEOP_EQUAL, ONEOP_AT_MOST}),
      (Numbers{0, 1, 2, 3, 4, 5, 6, 7, 8, 9}));
  EXPECT_EQ((Numbers{ONEOP_NONE, ONEOP_INT, ONEOP_FLOAT, ONEOP_BOOL, ONEOP_STRING, ONEOP_INTS,
                     ONEOP_FLOATS, ONEOP_OTHER}),
            (Numbers{0, 1, 2, 3, 4, 5, 6, 7}));
  EXPECT_EQ((Numbers{ONEOP_OPTIONAL, ONEOP_CONTIGUOUS, ONEOP_SHAPE_ONLY, ONEOP_AUXILIARY,
                     ONEOP_FILLED, ONEOP_REQUIRED, ONEOP_SYMBOLIC, ONEOP_MUTATED, ONEOP_WIDENED}),
            (Numbers{1, 2, 4, 8, 16, 32, 64, 128, 256}));
  EXPECT_EQ((Numbers{ONEOP_KEEP, ONEOP_LOWER, ONEOP_FLOAT32}), (Numbers{0, 1, 2}));
  EXPECT_EQ((Numbers{ONEOP_UNWIRED, ONEOP_FORWARD_INPUT, ONEOP_FORWARD_OUTPUT,
                     ONEOP_OUTPUT_GRADIENT, ONEOP_INPUT_GRADIENT, ONEOP_FORWARD_ATTRIBUTE}),
            (Numbers{0, 1, 2, 3, 4, 5}));
}

TEST(Abi, Extent) {
  using S = OneopExtent;
  EXPECT_EQ((Numbers{AT(value), AT(algebra), sizeof(S)}), (Numbers{0, 8, 16}));
}

TEST(Abi, Shape) {
  using S = OneopShape;
  EXPECT_EQ((Numbers{AT(dtype), AT(rank), AT(extents), AT(follows), AT(channel_axis), sizeof(S)}),
            (Numbers{0, 4, 8, 136, 140, 144}));
}

TEST(Abi, Tensor) {
  using S = OneopTensor;
  EXPECT_EQ((Numbers{AT(data), AT(dtype), AT(rank), AT(shape), AT(strides), sizeof(S)}),
            (Numbers{0, 8, 12, 16, 80, 144}));
}

TEST(Abi, Value) {
  using S = OneopValue;
  EXPECT_EQ((Numbers{AT(kind), AT(count), AT(ints), AT(floats), AT(text), sizeof(S)}),
            (Numbers{0, 8, 16, 24, 32, 40}));
}

TEST(Abi, Context) {
  using S = OneopContext;
  EXPECT_EQ((Numbers{AT(device), AT(device_index), AT(deterministic), AT(stream), AT(workspace),
                     AT(pool), AT(parallel_for), sizeof(S)}),
            (Numbers{0, 4, 8, 16, 24, 32, 40, 48}));
}

// The rest may grow at the end, so their sizes are free.
TEST(Abi, Dtype) {
  using S = OneopDtypeInfo;
  EXPECT_EQ((Numbers{AT(size), AT(number), AT(name)}), (Numbers{0, 8, 16}));
}

TEST(Abi, Port) {
  using S = OneopPortInfo;
  EXPECT_EQ(
      (Numbers{AT(size), AT(name), AT(variable), AT(dtypes), AT(flags), AT(autocast), AT(typed_by),
               AT(fill), AT(wiring), AT(wired_to), AT(position), AT(batch_axes)}),
      (Numbers{0, 8, 16, 24, 28, 32, 36, 40, 48, 52, 56, 64}));
}

TEST(Abi, Attribute) {
  using S = OneopAttributeInfo;
  EXPECT_EQ((Numbers{AT(size), AT(name), AT(kind), AT(flags), AT(length), AT(choices), AT(fallback),
                     AT(wiring), AT(wired_to), AT(position)}),
            (Numbers{0, 8, 16, 20, 24, 32, 40, 80, 84, 88}));
}

TEST(Abi, Signature) {
  using S = OneopSignature;
  EXPECT_EQ((Numbers{AT(size), AT(name), AT(onnx_type), AT(doc), AT(backward_of), AT(devices),
                     AT(source_devices), AT(nondeterministic), AT(input_count), AT(output_count),
                     AT(attribute_count), AT(inputs), AT(outputs), AT(attributes), AT(definition),
                     AT(onnx_alias), AT(tangent_of), AT(capturable)}),
            (Numbers{0, 8, 16, 24, 32, 40, 44, 48, 52, 56, 60, 64, 72, 80, 88, 96, 104, 112}));
}

TEST(Abi, Call) {
  using S = OneopCall;
  EXPECT_EQ((Numbers{AT(size), AT(op), AT(attribute_count), AT(input_count), AT(output_count),
                     AT(attributes), AT(input_shapes), AT(output_shapes), AT(inputs), AT(outputs),
                     AT(context), AT(workspace_bytes), AT(error)}),
            (Numbers{0, 8, 16, 20, 24, 32, 40, 48, 56, 64, 72, 120, 128}));
}

TEST(Abi, Table) {
  using S = OneopTable;
  EXPECT_EQ((Numbers{AT(size), AT(table_version), AT(version), AT(name), AT(toolkit_version),
                     AT(instruction_set), AT(error), AT(references), AT(dtype_count),
                     AT(operator_count), AT(dtypes), AT(operators), AT(check), AT(infer),
                     AT(workspace), AT(run), AT(download)}),
            (Numbers{0, 8, 12, 16, 24, 32, 40, 48, 56, 60, 64, 72, 80, 88, 96, 104, 112}));
}

}  // namespace
