#include "onnx/operators.h"
#include "ops/check.h"
#include "ops/views/generate.h"

namespace kiln::onnx {
namespace {

template <typename Element, typename Value>
Array array_of(DType dtype, std::vector<int64_t> shape, const std::vector<Value>& values) {
  Array array(dtype, std::move(shape));
  std::ranges::copy(values, array.values<Element>().begin());
  return array;
}

Array constant_value(Node& node) {
  if (const auto tensor = node.find<EncodedTensor>("value")) return node.decode(*tensor);
  if (const auto tensor = node.find<EncodedTensor>("sparse_value")) return node.decode(*tensor);
  if (const auto one = node.find<int64_t>("value_int")) return array_of<int64_t>(DType::I64, {}, Ints{*one});
  if (const auto one = node.find<double>("value_float")) return array_of<float>(DType::F32, {}, Reals{*one});
  if (const auto all = node.find<Ints>("value_ints")) {
    return array_of<int64_t>(DType::I64, {std::ssize(*all)}, *all);
  }
  if (const auto all = node.find<Reals>("value_floats")) {
    return array_of<float>(DType::F32, {std::ssize(*all)}, *all);
  }
  node.check_all_used();
  fail("the attribute 'value' is missing");
}

Tensor import_constant_of_shape(Node& node) {
  const auto encoded = node.find<EncodedTensor>("value");
  if (!encoded) return ops::full(node.extents(0), constant(DType::F32, 0));
  const Array value = node.decode(*encoded);
  if (value.size() != 1) fail("the value must have one element, but has {}", value.size());
  return ops::full(node.extents(0), make_const(value.dtype(), read_scalar(value.dtype(), value.data())));
}

Tensor import_eye_like(Node& node) {
  const Tensor model = node.input(0);
  ops::check_rank(model, 2, "the input");
  const DType dtype = node.type("dtype", model.dtype());
  const int64_t diagonal = node.integer("k", 0);
  return compute(
      model.shape(), [&](const Indices& at) { return cast(dtype, at[1] - at[0] == diagonal); }, "eye");
}

Tensor import_range(Node& node) {
  // Asks for float32 or less, and float16 is always worked on as float32.
  node.ignore("stash_type");
  ops::check_same_type({node.input(0), node.input(1), node.input(2)});
  const Expr start = node.scalar(0);
  const Expr step = node.scalar(2);
  const Expr length = node.size(ops::range_length(start, node.scalar(1), step));
  ops::require(node.read_truth(step != 0), "the step of a range is 0");
  return ops::range(start, step, length);
}

Tensor import_shape(Node& node) {
  const Shape shape = node.input(0).shape();
  const int64_t rank = std::ssize(shape);
  const auto resolve = [&](int64_t bound) {
    return std::clamp<int64_t>(bound < 0 ? bound + rank : bound, 0, rank);
  };
  const int64_t start = resolve(node.integer("start", 0));
  const int64_t end = std::max(start, resolve(node.integer("end", rank)));
  return ops::vector_of({shape.begin() + start, shape.begin() + end}, "shape");
}

}  // namespace

OperatorTable constant_operators() {
  return {
      {"Constant", [](Node& node) { return node.add_constant(constant_value(node)); }},
      {"ConstantOfShape", import_constant_of_shape},
      {"EyeLike", import_eye_like},
      {"Range", import_range},
      {"Shape", import_shape},
      {"Size", [](Node& node) { return ops::full({}, element_count(node.input(0).shape())); }},
  };
}

}  // namespace kiln::onnx
