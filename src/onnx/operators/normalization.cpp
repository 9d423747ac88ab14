#include "onnx/operators.h"
#include "ops/check.h"
#include "ops/elementwise/elementwise.h"
#include "ops/reductions/normalize.h"
#include "ops/views/generate.h"
#include "ops/views/view.h"

namespace kiln::onnx {
namespace {

double read_epsilon(Node& node) { return node.real("epsilon", 1e-5F); }

DType read_stash_type(Node& node) { return node.type("stash_type", DType::F32); }

// The input in a type that is at least as precise as the statistics are asked to be.
Tensor stashed_input(Node& node) {
  const Tensor x = node.input(0);
  ops::check_float(x, "the input");
  return read_stash_type(node) == DType::F64 ? ops::cast(x, DType::F64) : x;
}

// Before opset 13, the axes from `axis` on make up one row.
OperatorImporter along_rows(Tensor (*apply)(const Tensor&, int64_t axis)) {
  return [=](Node& node) {
    const Tensor x = node.input(0);
    if (node.opset() >= 13) return apply(x, node.integer("axis", -1));
    const size_t axis = ops::resolve_axis(node.integer("axis", 1), x.rank());
    const Expr row = element_count(ops::spliced(x.shape(), 0, axis, {}));
    return ops::reshape(apply(ops::reshape(x, ops::spliced(x.shape(), axis, x.rank() - axis, {row})), -1),
                        x.shape());
  };
}

Tensor hardmax(const Tensor& x, int64_t axis) {
  const Expr& length = x.shape()[ops::resolve_axis(axis, x.rank())];
  return ops::one_hot(ops::argmax(x, axis), length, axis, constant(x.dtype(), 1), constant(x.dtype(), 0));
}

Tensor import_batch_norm(Node& node) {
  node.ignore("momentum");
  if (node.flag("training_mode") || node.has_output(1)) {
    fail<UnsupportedError>("training mode is not supported");
  }
  // Without `spatial`, every cell of an image is a channel of its own. A vector has one channel.
  const Tensor x = node.input(0);
  ops::check_min_rank(x, 1, "the input");
  const bool is_spatial = node.flag("spatial", true);
  const auto parameter = [&](size_t index) {
    return is_spatial ? node.input(index) : ops::reshape(node.input(index), {-1});
  };
  const Tensor channels = is_spatial && x.rank() > 1 ? x : ops::flatten(x, 1);
  const Tensor result =
      ops::batch_norm(channels, parameter(1), parameter(2), parameter(3), parameter(4), read_epsilon(node));
  return ops::reshape(result, x.shape());
}

Outputs import_layer_norm(Node& node) {
  // ONNX Runtime's form, which it writes before opset 17, may have a scale of another type than the input.
  const DType dtype = node.input(node.opset() < 17 ? 1 : 0).dtype();
  const Tensor x = dtype == node.input(0).dtype() ? stashed_input(node) : ops::widen(stashed_input(node));
  const ops::Axes axes = ops::axes_from(ops::resolve_axis(node.integer("axis", -1), x.rank()), x.rank());
  const ops::Moments moments = ops::moments(x, axes, read_epsilon(node));
  const Tensor result = ops::normalize(x, moments, node.input(1), node.optional_input(2));
  const DType stash_type = read_stash_type(node);
  return {ops::cast(result, dtype), ops::cast(moments.mean, stash_type),
          ops::cast(moments.inverse_deviation, stash_type)};
}

Tensor import_rms_norm(Node& node) {
  return ops::rms_norm(stashed_input(node), node.input(1), node.integer("axis", -1), read_epsilon(node));
}

// ONNX Runtime's forerunner of RMSNormalization, which it keeps in ONNX's domain.
Outputs import_simplified_layer_norm(Node& node) {
  const Tensor factor = ops::inverse_rms(stashed_input(node), node.integer("axis", -1), read_epsilon(node));
  return {import_rms_norm(node), ops::cast(factor, read_stash_type(node))};
}

Tensor import_instance_norm(Node& node) {
  const Tensor x = node.input(0);
  ops::check_min_rank(x, 2, "the input");
  return ops::group_norm(x, x.shape()[1], node.input(1), node.input(2), read_epsilon(node));
}

Tensor import_group_norm(Node& node) {
  const Tensor x = stashed_input(node);
  ops::check_min_rank(x, 2, "the input");
  const auto groups = node.required<int64_t>("num_groups");
  // Before opset 21, there is a scale and a bias for each group.
  const auto per_channel = [&](const Tensor& parameter) {
    if (node.opset() >= 21) return parameter;
    const Shape by_group = {groups, simplify(x.shape()[1] / groups)};
    return ops::reshape(ops::broadcast_to(ops::reshape(parameter, {groups, 1}), by_group), {-1});
  };
  const Tensor result =
      ops::group_norm(x, groups, per_channel(node.input(1)), per_channel(node.input(2)), read_epsilon(node));
  return ops::cast(result, node.input(0).dtype());
}

Tensor import_mean_variance_norm(Node& node) {
  const Tensor x = ops::widen(node.input(0));
  ops::Axes axes = node.find<Ints>("axes").value_or(Ints{0, 2, 3});
  if (axes.empty()) axes = ops::axes_from(0, x.rank());
  const double epsilon = node.real("epsilon", 1e-9F);
  const Tensor deviations = ops::subtract(x, ops::reduce_mean(x, axes, true));
  const Tensor variance = ops::reduce_mean(ops::power(deviations, 2), axes, true);
  const auto standardize = [&](const Expr& deviation, const Expr& v) {
    return deviation / (sqrt(v) + epsilon);
  };
  return ops::cast(ops::binary(deviations, variance, standardize, "normalize"), node.input(0).dtype());
}

Tensor import_lp_norm(Node& node) {
  return ops::lp_normalize(node.input(0), node.integer("p", 2), node.integer("axis", -1));
}

Tensor import_lrn(Node& node) {
  return ops::local_response_norm(node.input(0), {.size = node.required<int64_t>("size"),
                                                  .alpha = node.real("alpha", 1e-4F),
                                                  .beta = node.real("beta", 0.75),
                                                  .bias = node.real("bias", 1)});
}

}  // namespace

OperatorTable normalization_operators() {
  return {
      {"BatchNormalization", import_batch_norm},
      {"GroupNormalization", import_group_norm},
      {"Hardmax", along_rows(hardmax)},
      {"InstanceNormalization", import_instance_norm},
      {"LRN", import_lrn},
      {"LayerNormalization", import_layer_norm},
      {"LogSoftmax", along_rows(ops::log_softmax)},
      {"LpNormalization", import_lp_norm},
      {"MeanVarianceNormalization", import_mean_variance_norm},
      {"RMSNormalization", import_rms_norm},
      {"SimplifiedLayerNormalization", import_simplified_layer_norm},
      {"Softmax", along_rows(ops::softmax)},
  };
}

}  // namespace kiln::onnx
