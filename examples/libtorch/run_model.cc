// Runs a TorchScript file (.pt) or an AOTInductor package (.pt2) with no Python.
//
//   run_model LIBRARY MODEL 1,3,8,8 3,3
//
// Each argument after the model is the shape of a float input, whose values are read from standard
// input. The first output's values are printed.
#include <ATen/ops/empty.h>
#include <dlfcn.h>
#include <torch/csrc/inductor/aoti_package/model_package_loader.h>
#include <torch/csrc/jit/serialization/import.h>

#include <iostream>
#include <sstream>

namespace {

at::Tensor read_tensor(const char* shape) {
  std::vector<int64_t> extents;
  std::istringstream words(shape);
  for (std::string word; std::getline(words, word, ',');) extents.push_back(std::stoll(word));
  at::Tensor tensor = at::empty(extents);
  for (int64_t i = 0; i < tensor.numel(); ++i) std::cin >> tensor.data_ptr<float>()[i];
  if (!std::cin) throw std::runtime_error("too few numbers on standard input");
  return tensor;
}

at::Tensor run(const std::string& model, const std::vector<at::Tensor>& inputs) {
  if (model.ends_with(".pt2"))
    return torch::inductor::AOTIModelPackageLoader(model).run(inputs).at(0);
  return torch::jit::load(model).forward({inputs.begin(), inputs.end()}).toTensor();
}

}  // namespace

int main(int argc, char** argv) try {
  if (argc < 4) throw std::runtime_error("usage: run_model LIBRARY MODEL SHAPE...");
  // Loading the library registers its operators. A saved model does not contain them.
  if (dlopen(argv[1], RTLD_NOW) == nullptr) throw std::runtime_error(dlerror());

  std::vector<at::Tensor> inputs;
  for (int i = 3; i < argc; ++i) inputs.push_back(read_tensor(argv[i]));
  const at::Tensor output = run(argv[2], inputs).contiguous();
  std::cout.precision(9);
  for (int64_t i = 0; i < output.numel(); ++i) std::cout << output.data_ptr<float>()[i] << '\n';
} catch (const std::exception& problem) {
  std::cerr << problem.what() << '\n';
  return 1;
}
