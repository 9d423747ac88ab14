#include "onnx/operators.h"
#include "onnx/operators/activate.h"
#include "ops/check.h"
#include "ops/elementwise/broadcast.h"
#include "ops/elementwise/elementwise.h"
#include "ops/elementwise/math.h"

namespace kiln::onnx {
namespace {

namespace math = ops::math;

using Formula = Expr (*)(Parameters, const Expr&);

Tensor apply_formula(Node& node, Formula formula, const Tensor& x, std::string name) {
  const auto attribute = [&](std::string_view key, double otherwise) { return node.real(key, otherwise); };
  return ops::unary_real(x, [&](const Expr& v) { return formula(attribute, v); }, std::move(name));
}

// An operator that is a formula in its input and its attributes.
OperatorImporter activation(Formula formula) {
  return [=](Node& node) { return apply_formula(node, formula, node.input(0), node.stage_name()); };
}

Expr clamp_to_unit(const Expr& x) { return min(max(x, 0), 1); }

Expr celu(Parameters parameter, const Expr& x) {
  const double alpha = parameter("alpha", 1);
  return select(x > 0, x, math::expm1(x / alpha) * alpha);
}

Expr elu(Parameters parameter, const Expr& x) {
  return select(x > 0, x, math::expm1(x) * parameter("alpha", 1));
}

Expr hard_sigmoid(Parameters parameter, const Expr& x) {
  return clamp_to_unit(x * parameter("alpha", 0.2F) + parameter("beta", 0.5));
}

Expr hard_swish(Parameters, const Expr& x) { return x * clamp_to_unit(x * (1.0 / 6) + 0.5); }

Expr leaky_relu(Parameters parameter, const Expr& x) {
  return select(x < 0, x * parameter("alpha", 0.01F), x);
}

Expr mish(Parameters, const Expr& x) { return x * tanh(math::softplus(x)); }

Expr parametric_softplus(Parameters parameter, const Expr& x) {
  return math::softplus(x * parameter("beta", 1)) * parameter("alpha", 1);
}

Expr scaled_tanh(Parameters parameter, const Expr& x) {
  return tanh(x * parameter("beta", 1)) * parameter("alpha", 1);
}

Expr selu(Parameters parameter, const Expr& x) {
  return select(x > 0, x, math::expm1(x) * parameter("alpha", 1.6732632F)) * parameter("gamma", 1.050701F);
}

Expr shrink(Parameters parameter, const Expr& x) {
  const double threshold = parameter("lambd", 0.5);
  const double bias = parameter("bias", 0);
  return select(x < -threshold, x + bias, select(x > threshold, x - bias, 0));
}

Expr softplus(Parameters, const Expr& x) { return math::softplus(x); }

Expr softsign(Parameters, const Expr& x) { return x / (abs(x) + 1); }

Expr swish(Parameters parameter, const Expr& x) { return x * sigmoid(x * parameter("alpha", 1)); }

Expr thresholded_relu(Parameters parameter, const Expr& x) { return select(x > parameter("alpha", 1), x, 0); }

// Undefined where that side is open.
Expr clip_bound(Node& node, size_t index, std::string_view attribute) {
  if (node.opset() >= 11) return node.has_input(index) ? node.scalar(index) : Expr();
  const auto bound = node.find<double>(attribute);
  return bound ? constant(node.input(0).dtype(), *bound) : Expr();
}

Tensor import_clip(Node& node) {
  const Expr low = clip_bound(node, 1, "min");
  const Expr high = clip_bound(node, 2, "max");
  const auto clip = [&](const Expr& x) {
    const Expr raised = low.defined() ? max(x, low) : x;
    return high.defined() ? min(raised, high) : raised;
  };
  return ops::unary(node.input(0), clip, "clip");
}

Tensor apply_gelu(Node& node, const Tensor& x) {
  return ops::gelu(x, node.choice<bool>("approximate", {{"none", false}, {"tanh", true}}));
}

Tensor apply_swish(Node& node, const Tensor& x) { return apply_formula(node, swish, x, "swish"); }

// The activation of the first input, times the second.
OperatorImporter gated(Tensor (*activate)(Node&, const Tensor&)) {
  return [=](Node& node) {
    const Tensor gate = node.input(0);
    ops::check_shape(node.input(1), gate.shape(), "the gated input");
    return ops::cast(ops::multiply(activate(node, ops::widen(gate)), ops::widen(node.input(1))),
                     gate.dtype());
  };
}

Tensor import_prelu(Node& node) {
  ops::check_broadcasts_to(node.input(1), node.input(0).shape(), "the slope");
  const auto leak = [](const Expr& x, const Expr& slope) { return select(x < 0, x * slope, x); };
  return ops::binary(node.input(0), node.input(1), leak, "prelu");
}

}  // namespace

Tensor activate(std::string_view name, const Tensor& x, Parameters parameters) {
  if (name == "Relu") return ops::relu(x);
  if (name == "Sigmoid") return ops::sigmoid(x);
  if (name == "Tanh") return ops::unary_real(x, &tanh, "tanh");
  static const std::map<std::string_view, Formula> formulas = {
      {"Celu", celu},
      {"Elu", elu},
      {"HardSigmoid", hard_sigmoid},
      {"HardSwish", hard_swish},
      {"LeakyRelu", leaky_relu},
      {"ParametricSoftplus", parametric_softplus},
      {"ScaledTanh", scaled_tanh},
      {"Selu", selu},
      {"Softplus", softplus},
      {"Softsign", softsign},
      {"Swish", swish},
      {"ThresholdedRelu", thresholded_relu},
  };
  const auto row = formulas.find(name);
  if (row == formulas.end()) fail<UnsupportedError>("the activation '{}' is not supported", name);
  return ops::unary_real(x, [&](const Expr& v) { return row->second(parameters, v); }, "activation");
}

OperatorTable activation_operators() {
  return {
      {"Celu", activation(celu)},
      {"Clip", import_clip},
      {"Elu", activation(elu)},
      {"GeGLU", gated(apply_gelu)},
      {"Gelu", [](Node& node) { return apply_gelu(node, node.input(0)); }},
      {"HardSigmoid", activation(hard_sigmoid)},
      {"HardSwish", activation(hard_swish)},
      {"LeakyRelu", activation(leaky_relu)},
      {"Mish", activation(mish)},
      {"PRelu", import_prelu},
      {"Relu", [](Node& node) { return ops::relu(node.input(0)); }},
      {"Selu", activation(selu)},
      {"Shrink", activation(shrink)},
      {"Sigmoid", [](Node& node) { return ops::sigmoid(node.input(0)); }},
      {"Softplus", activation(softplus)},
      {"Softsign", activation(softsign)},
      {"SwiGLU", gated(apply_swish)},
      {"Swish", activation(swish)},
      {"ThresholdedRelu", activation(thresholded_relu)},
  };
}

}  // namespace kiln::onnx
