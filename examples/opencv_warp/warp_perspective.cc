// Wraps cv::warpPerspective. OpenCV reads the host's input and writes its output in place.
#include <oneop/oneop.h>

#include <opencv2/imgproc.hpp>

struct WarpPerspective {
  using Types = oneop::Types<float>;

  std::array<oneop::Extent, 2> size = {8, 8};

  static void declare(oneop::Signature<WarpPerspective>& op) {
    op.input("image").contiguous().input("warp").contiguous().output("warped");
    op.attribute("size", &WarpPerspective::size);
  }

  void shapes(const oneop::Shape& image, const oneop::Shape& warp, oneop::Shape& warped) const {
    image.require(image.rank() == 2, "shape [H, W]");
    warp.require_like({3, 3}, "shape [3, 3]");
    warped = {size[0], size[1]};
  }

  // A header over the tensor's own memory.
  template <class T>
  static cv::Mat view(const oneop::View<T>& tensor) {
    return {cv::saturate_cast<int>(tensor.size(0)), cv::saturate_cast<int>(tensor.size(1)), CV_32F,
            const_cast<float*>(tensor.data)};
  }

  // An exception from OpenCV becomes an ordinary error in every runtime.
  void cpu(const oneop::Context& /*context*/, oneop::In<float> image, oneop::In<float> warp,
           oneop::Out<float> warped) const {
    const cv::Mat target = view(warped);
    cv::warpPerspective(view(image), target, view(warp), target.size());
  }
};
ONEOP_REGISTER("warp_perspective", WarpPerspective);
