// Operators and arguments whose names mean something to Python, PyTorch or an exporter.
#include <oneop/oneop.h>

template <int kWhich>
struct Scale {
  using Types = oneop::Types<float>;

  float by = 1;

  static void declare(oneop::Signature<Scale>& op) {
    const char* const inputs[] = {"Tensor", "isinstance", "self"};
    const char* const attributes[] = {"float", "outputs", "List"};
    op.input(inputs[kWhich]).output("y").attribute(attributes[kWhich], &Scale::by);
  }
  ONEOP_FN float element(float x) const { return x * by + kWhich; }
};

struct InPlaceByName : Scale<3> {
  static void declare(oneop::Signature<InPlaceByName>& op) {
    op.input("input").output("y").attribute("opname", &Scale::by).onnx_type("InPlaceByName");
  }
};

// ONNX has an operator of its type.
struct Standard : Scale<4> {
  static void declare(oneop::Signature<Standard>& op) {
    op.input("type").output("y").attribute("alpha", &Scale::by);
  }
};

ONEOP_REGISTER("isinstance", Scale<0>);
ONEOP_REGISTER("Tensor", Scale<1>);
ONEOP_REGISTER("scale", Scale<2>);
ONEOP_REGISTER("scale_", InPlaceByName);
ONEOP_REGISTER("relu", Standard);
