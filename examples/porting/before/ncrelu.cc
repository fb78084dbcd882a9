// NCReLU as an ordinary PyTorch extension, for the CPU. ../after is the same in oneop.
#include <ATen/Dispatch.h>
#include <ATen/Parallel.h>
#include <ATen/ops/empty.h>
#include <torch/csrc/utils/pybind.h>
#include <torch/library.h>

namespace {

at::Tensor ncrelu(const at::Tensor& input) {
  TORCH_CHECK(input.dim() == 4, "ncrelu: x must have shape [N, C, H, W]");
  const at::Tensor x = input.contiguous();
  at::Tensor y = at::empty({x.size(0), 2 * x.size(1), x.size(2), x.size(3)}, x.options());
  const int64_t half = x.size(1) * x.size(2) * x.size(3);
  AT_DISPATCH_FLOATING_TYPES(x.scalar_type(), "ncrelu", [&] {
    const auto* in = x.const_data_ptr<scalar_t>();
    auto* out = y.mutable_data_ptr<scalar_t>();
    at::parallel_for(0, x.numel(), 16384, [&](int64_t begin, int64_t end) {
      for (int64_t i = begin; i < end; ++i) {
        const int64_t first = i + i / half * half;
        out[first] = in[i] < 0 ? 0 : in[i];
        out[first + half] = in[i] > 0 ? 0 : in[i];
      }
    });
  });
  return y;
}

}  // namespace

TORCH_LIBRARY(extension, m) { m.def("ncrelu(Tensor x) -> Tensor"); }
TORCH_LIBRARY_IMPL(extension, CPU, m) { m.impl("ncrelu", &ncrelu); }
PYBIND11_MODULE(ncrelu_kernels, m) { m.def("ncrelu", &ncrelu); }
