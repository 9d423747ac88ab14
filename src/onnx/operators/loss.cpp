#include "onnx/data_checks.h"
#include "onnx/operators.h"
#include "ops/check.h"
#include "ops/elementwise/elementwise.h"
#include "ops/indexing/gather.h"
#include "ops/views/generate.h"
#include "ops/views/view.h"

namespace kiln::onnx {
namespace {

enum class Total : uint8_t { Mean, Sum, None };

// Classes lie along axis 1. The labels are input 1, and the classes' weights input 2.
Tensor negative_log_likelihood(Node& node, const Tensor& log_probabilities) {
  ops::check_min_rank(log_probabilities, 2, "the input");
  ops::check_float(log_probabilities, "the input");
  const Shape& shape = log_probabilities.shape();
  const Tensor labels = node.input(1);
  ops::check_shape(labels, ops::spliced(shape, 1, 1, {}), "the labels");
  const Tensor by_class = node.has_input(2) ? ops::widen(node.input(2))
                                            : ops::full({shape[1]}, constant(log_probabilities.dtype(), 1));
  ops::check_shape(by_class, {shape[1]}, "the weights");

  const auto ignored = node.find<int64_t>("ignore_index");
  const auto unless_ignored = [&](const Tensor& x) {
    const auto value = [&](const std::vector<Expr>& v) {
      return select(cast(DType::I64, v[0]) == *ignored, 0, v[1]);
    };
    return ignored ? ops::elementwise({labels, x}, value, "counted") : x;
  };
  const Tensor weights = ops::gather(by_class, labels);
  check_range(node, unless_ignored(labels), 0, simplify(shape[1] - 1), "the label");
  const Tensor picked =
      ops::squeeze(ops::gather_elements(log_probabilities, ops::unsqueeze(labels, {1}), 1), {1});
  const auto weigh = [](const Expr& log_probability, const Expr& weight) {
    return -log_probability * weight;
  };
  const Tensor losses = unless_ignored(ops::binary(picked, weights, weigh, "loss"));

  const auto total =
      node.choice<Total>("reduction", {{"mean", Total::Mean}, {"sum", Total::Sum}, {"none", Total::None}});
  if (total == Total::None) return losses;
  const auto add_up = [](const Tensor& x) { return ops::reduce_sum(x, ops::axes_from(0, x.rank())); };
  return total == Total::Sum ? add_up(losses) : ops::divide(add_up(losses), add_up(unless_ignored(weights)));
}

Tensor import_likelihood_loss(Node& node) {
  return ops::cast(negative_log_likelihood(node, ops::widen(node.input(0))), node.input(0).dtype());
}

Outputs import_cross_entropy_loss(Node& node) {
  const DType dtype = node.input(0).dtype();
  const Tensor log_probabilities = ops::log_softmax(ops::widen(node.input(0)), 1);
  return {ops::cast(negative_log_likelihood(node, log_probabilities), dtype),
          ops::cast(log_probabilities, dtype)};
}

}  // namespace

OperatorTable loss_operators() {
  return {
      {"NegativeLogLikelihoodLoss", import_likelihood_loss},
      {"SoftmaxCrossEntropyLoss", import_cross_entropy_loss},
  };
}

}  // namespace kiln::onnx
