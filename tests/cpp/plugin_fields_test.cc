// The TensorRT host's logic, which needs none of NVIDIA's headers.
#include <gtest/gtest.h>

#include "harness.h"
#include "src/hosts/tensorrt/node.h"

namespace oneop::test {
namespace {

using hosts::tensorrt::Field;
using hosts::tensorrt::kStateField;
using hosts::tensorrt::Node;

constexpr int32_t kFloat = 1;
constexpr int32_t kByte = 2;
constexpr int32_t kInt = 6;
constexpr int32_t kHalf = 10;

Node crops() {
  static constexpr int32_t kSize[] = {5, 7};
  static constexpr float kMean[] = {0.5F};
  return {find("warp_crops"),
          {{"size", Field::Type::int32, kSize, 2},
           {"mean", Field::Type::float32, kMean, 1},
           {"dtype", Field::Type::text, "float16", 8}}};
}

Node restored(const std::string& state) {
  return {find("warp_crops"),
          {{kStateField, Field::Type::bytes, state.data(), static_cast<int64_t>(state.size())}}};
}

// What an engine built with version 1 holds for crops(). Every later release must read it.
std::string version_1() {
  static constexpr char kBytes[] =
      "!1op\1\0\0\0"
      "\4\0\0\0size\5\0\0\0\2\0\0\0\5\0\0\0\0\0\0\0\7\0\0\0\0\0\0\0"
      "\4\0\0\0mean\6\0\0\0\1\0\0\0\0\0\0\x3F"
      "\5\0\0\0dtype\4\0\0\0\7\0\0\0float16";
  return {kBytes, sizeof kBytes - 1};
}

TEST(Plugin, StateHasAFixedFormat) {
  EXPECT_EQ(crops().serialize(), version_1());
  const Node node = restored(version_1());
  EXPECT_EQ(node.output_dtypes({kFloat, kFloat, kInt}), std::vector<int32_t>{kHalf});
  EXPECT_EQ(node.serialize(), version_1());
}

TEST(Plugin, ARunTimeSizeTravelsInTheShapeOfAnEmptyOutput) {
  const Node node(find("warp_affine"), {{hosts::kRunTimeAttributes, Field::Type::text, "size", 4}});
  const Array image = noise(DType::float32, {1, 3, 8, 9}), matrix = noise(DType::float32, {2, 3});
  const std::vector<OneopShape> inputs = {hosts::shape_of(image.view),
                                          hosts::shape_of(matrix.view)};
  const std::vector<OneopShape> outputs = node.output_shapes(inputs, {{5, nullptr}, {7, nullptr}});
  const auto extents = [](const OneopShape& shape) {
    std::vector<int64_t> values(shape.rank);
    for (int axis = 0; axis < shape.rank; ++axis) values[axis] = shape.extents[axis].value;
    return values;
  };
  ASSERT_EQ(outputs.size(), 2U);
  EXPECT_EQ(extents(outputs[0]), (std::vector<int64_t>{1, 3, 5, 7}));
  EXPECT_EQ(extents(outputs[1]), (std::vector<int64_t>{0, 5, 7}));

  const Array warped = noise(DType::float32, {1, 3, 5, 7});
  const auto check = [&](int64_t height) {
    const Array carrier = noise(DType::float32, {0, height, 7});
    node.check({image.view, matrix.view}, {warped.view, carrier.view});
  };
  EXPECT_NO_THROW(check(5));
  EXPECT_THROW(check(6), std::exception);
  EXPECT_THROW(node.output_shapes(inputs, {{5, nullptr}}), std::invalid_argument);
  EXPECT_THROW(Node(find("warp_affine"),
                    {{hosts::kRunTimeAttributes, Field::Type::text, "border_value", 12}}),
               std::invalid_argument);
}

TEST(Plugin, TheInputCountIsRestored) {
  const std::string state = version_1();
  const auto with_count = [&](const int32_t& count) {
    return Node(
        find("warp_crops"),
        {{kStateField, Field::Type::bytes, state.data(), static_cast<int64_t>(state.size())},
         {hosts::tensorrt::kInputCountField, Field::Type::int32, &count, 1}});
  };
  EXPECT_EQ(restored(state).input_count(), 3);
  EXPECT_EQ(with_count(2).input_count(), 2);
  EXPECT_EQ(with_count(4).input_count(), 4);
  EXPECT_THROW(with_count(5), std::invalid_argument);
}

TEST(Plugin, DamagedStateIsRefused) {
  for (const size_t length : {0, 3, 8, 20, 50, 83}) {
    EXPECT_THROW(restored(version_1().substr(0, length)), std::invalid_argument) << length;
  }
  EXPECT_THROW(restored(version_1().replace(4, 1, "\2")), std::invalid_argument);
}

TEST(Plugin, BadFieldsAreRefused) {
  const float size[] = {5, 7};
  EXPECT_THROW(Node(find("warp_crops"), {}), std::invalid_argument);
  EXPECT_THROW(Node(find("warp_crops"), {{"size", Field::Type::float32, size, 2}}),
               std::invalid_argument);
  EXPECT_THROW(Node(find("ncrelu"), {{"dim", Field::Type::int32, nullptr, 1}}),
               std::invalid_argument);
}

TEST(Plugin, Formats) {
  EXPECT_FALSE(crops().supports({kByte}, 3));
  EXPECT_FALSE(crops().supports({kHalf, kHalf}, 3));
  EXPECT_TRUE(crops().supports({kFloat, kFloat, kInt, kHalf}, 3));
  EXPECT_FALSE(crops().supports({kFloat, kFloat, kInt, kFloat}, 3));
  const Node cell(find("lltm_cell"), {});
  EXPECT_TRUE(cell.supports({kHalf, kHalf, kHalf, kHalf}, 2));
  EXPECT_FALSE(cell.supports({kHalf, kFloat}, 2));
}

TEST(Plugin, ChecksTheShapesThatItIsGiven) {
  const Node node(find("ncrelu"), {});
  const Array x(DType::float32, {2, 3});
  EXPECT_EQ(text(Shape(node.output_shapes({hosts::shape_of(x.view)})[0], "y", -1)), "[2, 6]");
  EXPECT_NO_THROW(node.check({x.view}, {Array(DType::float32, {2, 6}).view}));
  EXPECT_THROW(node.check({x.view}, {x.view}), std::invalid_argument);
}

}  // namespace
}  // namespace oneop::test
