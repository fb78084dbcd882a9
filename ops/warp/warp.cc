// The signatures and shape rules of warp_perspective, warp_affine and warp_crops, and of their
// backward operators. Each turns its tensors into a Job for the same kernels. README.md, in this
// folder, defines the words that those use, such as tile, frame, block and tap.
#include <oneop/oneop.h>

#include <atomic>
#include <cstdio>

#include "common/labels.h"
#include "common/sampler.h"

namespace oneop::ops::warp {

enum class Order { nchw, nhwc };
enum class InterpolationName { nearest, linear, cubic, bilinear, bicubic };
enum class CropType { float32, float16, bfloat16 };

using Size = std::array<Extent, 2>;

constexpr TypeVariable kMatrix = Types<float, double>::named("M");
constexpr TypeVariable kIndex = Types<int32_t, int64_t>::named("I");
constexpr TypeVariable kValid = Types<int32_t, int64_t>::named("V");

// An image argument's extents, whatever its rank and layout.
struct Extents {
  Extent count, channels, height, width;

  Extents(const Shape& image, Order order) {
    const bool planar = order == Order::nchw;
    image.require(image.rank() >= 2 && image.rank() <= 4,
                  planar ? "shape [H, W], [C, H, W] or [N, C, H, W]"
                         : "shape [H, W], [H, W, C] or [N, H, W, C]");
    const bool trailing = !planar && image.rank() > 2;
    count = image.rank() == 4 ? image[0] : 1;
    channels = image.rank() == 2 ? 1 : image[planar ? -3 : -1];
    height = image[trailing ? -3 : -2];
    width = image[trailing ? -2 : -1];
  }
};

Images images_of(const Tensor& tensor, Order order) {
  if (!tensor.present()) return {};
  Images images{tensor.data, tensor.dtype, 1, 1, 0, 0, 0, 0, 0, 0};
  const auto take = [&](int axis, int64_t& extent, int64_t& stride) {
    extent = tensor.size(axis);
    stride = tensor.stride(axis);
  };
  const bool trailing = order == Order::nhwc && tensor.rank > 2;
  if (tensor.rank == 4) take(0, images.count, images.image_stride);
  if (tensor.rank > 2) take(trailing ? -1 : -3, images.channels, images.channel_stride);
  take(trailing ? -3 : -2, images.height, images.y_stride);
  take(trailing ? -2 : -1, images.width, images.x_stride);
  return images;
}

Matrices matrices_of(const Tensor& tensor) {
  if (!tensor.present()) return {};
  const bool batch = tensor.rank == 3;
  return {tensor.data,
          tensor.dtype,
          static_cast<int>(tensor.size(-2)),
          batch ? tensor.size(0) : 1,
          {batch ? tensor.stride(0) : 0, tensor.stride(-2), tensor.stride(-1)}};
}

void require_per_channel(const char* name, const std::vector<float>& values, const Shape& image,
                         const Extent& channels) {
  const auto count = static_cast<int64_t>(values.size());
  if (count == 1) return;
  if (!channels.symbolic() && channels.value() != count) {
    reject(name, text("one number, or one for each of ", channels, " channels"), count, " numbers");
  }
  image.require(channels == count, text("one channel for each number in ", name).c_str());
}

float for_channel(const std::vector<float>& values, int64_t channel) {
  return values[values.size() == 1 ? 0 : static_cast<size_t>(channel)];
}

// What all three warps take.
struct Sampling {
  InterpolationName interpolation = InterpolationName::linear;
  Border border = Border::constant;
  std::vector<float> border_value = std::vector<float>(1, 0);
  bool inverse = false;
  Order layout = Order::nchw;

  template <class Op>
  static void declare_sampling(Signature<Op>& op) {
    op.choice("interpolation", &Sampling::interpolation,
              {"nearest", "linear", "cubic", "bilinear", "bicubic"});
    op.choice("border", &Sampling::border,
              {"constant", "replicate", "reflect", "reflect101", "wrap"});
    op.attribute("border_value", &Sampling::border_value).attribute("inverse", &Sampling::inverse);
    op.choice("layout", &Sampling::layout, {"nchw", "nhwc"});
    op.capturable();
  }

  void require_sampling(const Shape& image, const Extent& channels) const {
    require_per_channel("border_value", border_value, image, channels);
    for (const float value : border_value) require_exact_border(image.dtype(), value);
    if (interpolation == InterpolationName::nearest) return;
    Labels::visit(image.dtype(), [&](auto /*zero*/) {
      reject("interpolation", text("'nearest' for an image of ", name_of(image.dtype())),
             "another");
    });
  }

  Job job(const Tensor& image, const Tensor& matrix, const Images& target) const {
    constexpr Interpolation kMeanings[] = {Interpolation::nearest, Interpolation::linear,
                                           Interpolation::cubic, Interpolation::linear,
                                           Interpolation::cubic};
    return {images_of(image, layout),
            target,
            matrices_of(matrix),
            nullptr,
            DType::unknown,
            0,
            kMeanings[static_cast<int>(interpolation)],
            border,
            inverse,
            false};
  }

  Channels channels(const Job& job, size_t count) const {
    Channels result{std::vector<Channel>(count)};
    for (size_t c = 0; c < count; ++c) {
      float value = for_channel(border_value, static_cast<int64_t>(c));
      Pixels::visit(job.source.dtype, [&](auto zero) {
        value = static_cast<float>(to_pixel<decltype(zero)>(value));
      });
      result.entries[c] = {value, 0, 1};
    }
    return result;
  }
};

// Read in the wrong layout, a photo is hundreds of channels that are 3 pixels thick. That is a
// valid image too, so it is no error.
void warn_of_layout(const char* name, const Images& image, Order layout) {
  const bool planar = layout == Order::nchw;
  const int64_t thin = planar ? image.width : image.height;
  const int64_t other = planar ? image.height : image.width;
  static std::atomic<bool> warned{false};
  if ((thin != 1 && thin != 3 && thin != 4) || min(other, image.channels) < 16 ||
      warned.exchange(true))
    return;
  std::fputs(text("oneop::", name, ": warning: with layout=\"", planar ? "nchw" : "nhwc",
                  "\", this image has ", image.channels, " channels, a height of ", image.height,
                  " and a width of ", image.width, ". Did you mean layout=\"",
                  planar ? "nhwc" : "nchw", "\"?\n")
                 .c_str(),
             stderr);
}

void run_forward(const Context& context, const Job& job, const Channels& channels) {
#if ONEOP_CUDA_KERNELS
  if (context.on_cuda()) return gpu::forward(context, job, channels);
#endif
  cpu::forward(context, job, channels);
}

int64_t backward_workspace([[maybe_unused]] const Context& context, const Job& job,
                           const Tensor& grad_image, const Tensor& grad_matrix) {
#if ONEOP_CUDA_KERNELS
  if (context.on_cuda())
    return gpu::workspace(context, job, grad_image.present(), grad_matrix.present());
#endif
  return cpu::workspace(job, grad_image.present(), grad_matrix.present());
}

void run_backward(const Context& context, const Job& job, const Channels& channels, Order layout,
                  const Tensor& grad_image, const Tensor& grad_matrix) {
  Gradients gradients{images_of(grad_image, layout), matrices_of(grad_matrix)};
  if (grad_image.count() == 0) gradients.source.data = nullptr;
  if (grad_matrix.count() == 0) gradients.matrices.data = nullptr;
  if (gradients.source.data != nullptr &&
      (Floating::kMask >> static_cast<int>(grad_image.dtype) & 1U) == 0) {
    reject("wanted", "no gradient for an image of integers", "a request for one");
  }
#if ONEOP_CUDA_KERNELS
  if (context.on_cuda()) return gpu::backward(context, job, channels, gradients);
#endif
  cpu::backward(context, job, channels, gradients);
}

// kRows is 3 for a perspective warp and 2 for an affine one.
template <int kRows>
struct Warp : Sampling {
  using Types = PixelsOrLabels;
  static constexpr const char* kName = kRows == 3 ? "warp_perspective" : "warp_affine";

  std::optional<Size> size;

  static void declare(Signature<Warp>& op) {
    op.input("image").batch_axes("...___");
    op.input("matrix", kMatrix).autocast(Autocast::float32).batch_axes("...__");
    op.output("warped").batch_axes("...___");
    op.attribute("size", &Warp::size);
    declare_sampling(op);
    op.doc(kRows == 3
               ? "Warps `image` by a [3, 3] or [N, 3, 3] `matrix` that maps source (x, y, 1) to\n"
                 "destination, or the other way if `inverse`. `size` is (height, width), by\n"
                 "default the image's."
               : "Like warp_perspective, with a [2, 3] or [N, 2, 3] `matrix`.");
  }

  void shapes(const Shape& image, const Shape& matrix, Shape& warped) const {
    const Extents in(image, layout);
    const char* expected = kRows == 3 ? "shape [3, 3] or [N, 3, 3]" : "shape [2, 3] or [N, 2, 3]";
    matrix.require(matrix.rank() == 2 || matrix.rank() == 3, expected);
    matrix.require(matrix[-2] == kRows, expected);
    matrix.require(matrix[-1] == 3, expected);
    require_sampling(image, in.channels);

    const bool batch = image.rank() == 4 || matrix.rank() == 3;
    const bool has_channels = batch || image.rank() == 3;
    warped = {};
    if (batch) {
      warped.append(matrix.broadcast(in.count, matrix.rank() == 3 ? matrix[0] : 1,
                                     "one matrix, or one for each image"));
    }
    if (has_channels && layout == Order::nchw) warped.append(in.channels);
    warped.append(size ? (*size)[0] : in.height);
    warped.append(size ? (*size)[1] : in.width);
    if (has_channels && layout == Order::nhwc) warped.append(in.channels);
    if (layout == Order::nchw) warped.follow(image, image.rank() - 3);
  }

  void run(const Context& context, const Tensor& image, const Tensor& matrix,
           const Tensor& warped) const {
    const Job call = job(image, matrix, images_of(warped, layout));
    warn_of_layout(kName, call.source, layout);
    const Channels values = channels(call, border_value.size());
    const auto warp = [&](const Job& part, const Channels& own) {
      run_forward(context, part, own);
    };
    if (!Labels::visit(image.dtype,
                       [&](auto /*zero*/) { for_each_label_plane(call, values, warp); }))
      warp(call, values);
  }
};

template <int kRows>
struct WarpBackward : Warp<kRows> {
  using Types = Pixels;

  static void declare(Signature<WarpBackward>& op) {
    op.backward_of(Warp<kRows>::kName).input("grad_warped").input("image").input("matrix", kMatrix);
    op.output("grad_image").output("grad_matrix", kMatrix).attribute("size", &WarpBackward::size);
    Sampling::declare_sampling(op);
  }

  void shapes(const Shape& grad_warped, const Shape& image, const Shape& matrix, Shape& grad_image,
              Shape& grad_matrix) const {
    Shape warped;
    Warp<kRows>::shapes(image, matrix, warped);
    grad_warped.require_like(warped, "the shape of the output");
    grad_image = image;
    grad_image.follow(image, this->layout == Order::nchw ? image.rank() - 3 : -1);
    grad_matrix = matrix;
  }

  int64_t workspace(const Context& context, const Tensor& grad_warped, const Tensor& image,
                    const Tensor& matrix, const Tensor& grad_image,
                    const Tensor& grad_matrix) const {
    return backward_workspace(context,
                              this->job(image, matrix, images_of(grad_warped, this->layout)),
                              grad_image, grad_matrix);
  }

  void run(const Context& context, const Tensor& grad_warped, const Tensor& image,
           const Tensor& matrix, const Tensor& grad_image, const Tensor& grad_matrix) const {
    const Job call = this->job(image, matrix, images_of(grad_warped, this->layout));
    run_backward(context, call, this->channels(call, this->border_value.size()), this->layout,
                 grad_image, grad_matrix);
  }
};

struct Crops : Sampling {
  using Types = Pixels;

  Size size{};
  std::vector<float> mean = std::vector<float>(1, 0);
  std::vector<float> deviation = std::vector<float>(1, 1);
  bool reverse_channels = false;
  CropType dtype = CropType::float32;
  float pad_value = 0;

  template <class Op>
  static void declare_attributes(Signature<Op>& op) {
    op.attribute("size", &Crops::size).required();
    declare_sampling(op);
    op.attribute("mean", &Crops::mean).attribute("std", &Crops::deviation);
    op.attribute("reverse_channels", &Crops::reverse_channels);
  }

  static void declare(Signature<Crops>& op) {
    op.input("images").input("matrices", kMatrix).autocast(Autocast::float32).batch_axes("k");
    op.input("image_index", kIndex).batch_axes("k");
    op.output("crops").typed_by("dtype").batch_axes("k");
    declare_attributes(op);
    op.choice("dtype", &Crops::dtype, {"float32", "float16", "bfloat16"});
    op.input("valid_size", kValid).optional().appended().batch_axes("k");
    op.attribute("pad_value", &Crops::pad_value).appended();
    op.doc(
        "Cuts K perspective crops of `size` (height, width) from `images`, as\n"
        "[K, C, height, width]. Crop k warps image `image_index[k]` by `matrices[k]`. Its\n"
        "channels are reversed if asked, and each value becomes (value - mean) / std. An index\n"
        "outside the batch gives border value. With `valid_size` [K, 2], only that (height, "
        "width)\n"
        "of each crop is sampled, and the rest is `pad_value`.");
  }

  void check() const {
    for (const float value : deviation) {
      if (!is_finite(1 / value)) reject("std", "numbers that can be divided by", value);
    }
  }

  void shapes(const Shape& images, const Shape& matrices, const Shape& image_index,
              const Shape& valid_size, Shape& crops) const {
    const Extents in(images, layout);
    const char* expected = "shape [K, 3, 3] or [K, 2, 3]";
    matrices.require(matrices.rank() == 3, expected);
    matrices.require(matrices[1] >= 2, expected);
    matrices.require(matrices[1] <= 3, expected);
    matrices.require(matrices[2] == 3, expected);
    image_index.require_like({matrices[0]}, "shape [K], one index for each matrix");
    if (valid_size.present())
      valid_size.require_like({matrices[0], 2},
                              "shape [K, 2], a height and a width for each matrix");
    require_sampling(images, in.channels);
    require_per_channel("mean", mean, images, in.channels);
    require_per_channel("std", deviation, images, in.channels);
    crops = {matrices[0], in.channels, size[0], size[1]};
  }

  // The kernels count channels as the source does, so reversing them is a view of the target.
  Job crop_job(const Tensor& images, const Tensor& matrices, const Tensor& image_index,
               const Tensor& valid_size, const Tensor& crops) const {
    Images target = images_of(crops, Order::nchw);
    if (reverse_channels && crops.count() > 0 && crops.data != nullptr) {
      target.data = static_cast<char*>(target.data) +
                    target.offset(0, target.channels - 1) * size_of(target.dtype);
      target.channel_stride = -target.channel_stride;
    }
    Job call = job(images, matrices, target);
    call.index = image_index.data;
    call.index_dtype = image_index.dtype;
    call.index_stride = image_index.stride(0);
    call.normalize = true;
    if (valid_size.present())
      call.valid = {valid_size.data,      valid_size.dtype, valid_size.stride(0), 0,
                    valid_size.stride(1), pad_value};
    return call;
  }

  Channels crop_channels(const Job& call) const {
    const bool uniform = border_value.size() == 1 && mean.size() == 1 && deviation.size() == 1;
    const int64_t count = uniform ? 1 : call.source.channels;
    Channels result = channels(call, static_cast<size_t>(count));
    for (int64_t c = 0; c < count; ++c) {
      const int64_t output = reverse_channels ? count - 1 - c : c;
      result.entries[c].mean = for_channel(mean, output);
      result.entries[c].scale = 1 / for_channel(deviation, output);
    }
    return result;
  }

  void run(const Context& context, const Tensor& images, const Tensor& matrices,
           const Tensor& image_index, const Tensor& valid_size, const Tensor& crops) const {
    const Job call = crop_job(images, matrices, image_index, valid_size, crops);
    warn_of_layout("warp_crops", call.source, layout);
    run_forward(context, call, crop_channels(call));
  }
};

struct CropsBackward : Crops {
  static void declare(Signature<CropsBackward>& op) {
    op.backward_of("warp_crops")
        .input("grad_crops", oneop::Types<Half, BFloat16, float>::named("G"));
    op.input("images").input("matrices", kMatrix).input("image_index", kIndex);
    op.output("grad_images").output("grad_matrices", kMatrix);
    declare_attributes(op);
    op.input("valid_size", kValid).optional().appended();
  }

  void shapes(const Shape& grad_crops, const Shape& images, const Shape& matrices,
              const Shape& image_index, const Shape& valid_size, Shape& grad_images,
              Shape& grad_matrices) const {
    Shape crops;
    Crops::shapes(images, matrices, image_index, valid_size, crops);
    grad_crops.require_like(crops, "the shape of the output");
    grad_images = images;
    grad_images.follow(images, layout == Order::nchw ? images.rank() - 3 : -1);
    grad_matrices = matrices;
  }

  int64_t workspace(const Context& context, const Tensor& grad_crops, const Tensor& images,
                    const Tensor& matrices, const Tensor& image_index, const Tensor& valid_size,
                    const Tensor& grad_images, const Tensor& grad_matrices) const {
    return backward_workspace(context,
                              crop_job(images, matrices, image_index, valid_size, grad_crops),
                              grad_images, grad_matrices);
  }

  void run(const Context& context, const Tensor& grad_crops, const Tensor& images,
           const Tensor& matrices, const Tensor& image_index, const Tensor& valid_size,
           const Tensor& grad_images, const Tensor& grad_matrices) const {
    const Job call = crop_job(images, matrices, image_index, valid_size, grad_crops);
    run_backward(context, call, crop_channels(call), layout, grad_images, grad_matrices);
  }
};

ONEOP_REGISTER("warp_perspective", Warp<3>);
ONEOP_REGISTER("warp_perspective_backward", WarpBackward<3>);
ONEOP_REGISTER("warp_affine", Warp<2>);
ONEOP_REGISTER("warp_affine_backward", WarpBackward<2>);
ONEOP_REGISTER("warp_crops", Crops);
ONEOP_REGISTER("warp_crops_backward", CropsBackward);

}  // namespace oneop::ops::warp
