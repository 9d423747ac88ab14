#include "graph/storage.h"

#include "arith/simplify.h"

namespace kiln {

Storage StorageTable::of(const Buffer& tensor) const {
  if (contains(tensor)) return entries_.at(tensor);
  return {tensor, {int_constant(DType::I64, 0), dense_steps(tensor.shape())}};
}

Buffer StorageTable::as_stored(const Buffer& tensor) const {
  if (!contains(tensor)) return tensor;
  const Strides& strides = entries_.at(tensor).strides;
  if (is_dense(strides, tensor.shape())) return tensor;
  return edited(tensor, [&](TensorNode& node) { node.strides = strides; });
}

Buffer StorageTable::owner_of(Buffer tensor) const {
  while (contains(tensor)) tensor = entries_.at(tensor).base;
  return tensor;
}

bool is_dense(const Strides& strides, const Shape& shape) {
  const std::vector<Expr> dense = dense_steps(shape);
  for (size_t i = 0; i < shape.size(); ++i) {
    if (!is_int(shape[i], 1) && !can_prove_equal(strides.steps[i], dense[i])) return false;
  }
  return is_int(strides.offset, 0);
}

}  // namespace kiln
