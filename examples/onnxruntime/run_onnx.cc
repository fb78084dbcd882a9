// Runs an ONNX file with no Python: run_onnx LIBRARY MODEL
//
// The model's inputs are floats of fixed shapes, whose values are read from standard input. The
// first output's values are printed.
#include <onnxruntime_cxx_api.h>

#include <iostream>

int main(int argc, char** argv) try {
  if (argc != 3) throw std::runtime_error("usage: run_onnx LIBRARY MODEL");
  const Ort::Env environment;
  Ort::SessionOptions options;
  options.RegisterCustomOpsLibrary(argv[1]);
  Ort::Session session(environment, argv[2], options);

  const Ort::AllocatorWithDefaultOptions allocator;
  Ort::IoBinding binding(session);
  for (size_t i = 0; i < session.GetInputCount(); ++i) {
    const auto shape = session.GetInputTypeInfo(i).GetTensorTypeAndShapeInfo().GetShape();
    Ort::Value input = Ort::Value::CreateTensor<float>(allocator, shape.data(), shape.size());
    const size_t count = input.GetTensorTypeAndShapeInfo().GetElementCount();
    for (size_t k = 0; k < count; ++k) std::cin >> input.GetTensorMutableData<float>()[k];
    if (!std::cin) throw std::runtime_error("too few numbers on standard input");
    binding.BindInput(session.GetInputNameAllocated(i, allocator).get(), input);
  }
  binding.BindOutput(session.GetOutputNameAllocated(0, allocator).get(), allocator.GetInfo());
  session.Run(Ort::RunOptions(), binding);

  const Ort::Value output = std::move(binding.GetOutputValues().front());
  const size_t count = output.GetTensorTypeAndShapeInfo().GetElementCount();
  std::cout.precision(9);
  for (size_t k = 0; k < count; ++k) std::cout << output.GetTensorData<float>()[k] << '\n';
} catch (const std::exception& problem) {
  std::cerr << problem.what() << '\n';
  return 1;
}
