#include "ir/buffer.h"

#include <atomic>

#include "ir/expr.h"
#include "support/containers.h"
#include "support/integer.h"

namespace kiln {

const std::string& Tensor::name() const { return node_->name; }
DType Tensor::dtype() const { return node_->dtype; }
const Shape& Tensor::shape() const { return node_->shape; }
Expr Tensor::operator()(Indices indices) const { return load(*this, std::move(indices)); }

bool Tensor::operator==(const Tensor& other) const {
  return node_ == other.node_ || (defined() && other.defined() && node_->id == other.node_->id);
}

int64_t next_id() {
  static std::atomic<int64_t> last = 0;
  return ++last;
}

Buffer make_buffer(std::string name, DType dtype, Shape shape, Scope scope) {
  return Buffer(
      std::make_shared<TensorNode>(TensorNode{next_id(), std::move(name), dtype, std::move(shape), scope}));
}

Buffer clone(const Buffer& buffer, std::string name) {
  return edited(buffer, [&](TensorNode& node) {
    node.id = next_id();
    node.name = std::move(name);
  });
}

Expr element_count(const Shape& shape) {
  int64_t fixed = 1;
  Expr symbolic = 1;
  for (const Expr& extent : shape) {
    if (const auto value = extent.as_int()) {
      fixed = checked_mul(fixed, *value);
    } else {
      symbolic = symbolic * cast(DType::I64, extent);
    }
  }
  return symbolic * int_constant(DType::I64, fixed);
}

std::optional<std::vector<int64_t>> static_shape(const Shape& shape) {
  std::vector<int64_t> extents;
  for (const Expr& extent : shape) {
    const auto value = extent.as_int();
    if (!value) return std::nullopt;
    extents.push_back(*value);
  }
  return extents;
}

Shape to_shape(const std::vector<int64_t>& extents) {
  return map(extents, [](int64_t extent) { return int_constant(DType::I64, extent); });
}

Expr is_in_bounds(const Buffer& buffer, const Indices& indices) {
  Expr holds = true;
  for (size_t i = 0; i < indices.size(); ++i) {
    const Expr index = cast(DType::I64, indices[i]);
    holds = holds & (index >= 0) & (index < buffer.shape()[i]);
  }
  return holds;
}

Expr bytes_of(const Buffer& buffer) {
  return element_count(concatenated(buffer.shape(), {size_of(buffer.dtype())}));
}

bool is_empty(const Buffer& buffer) { return is_int(element_count(buffer.shape()), 0); }

std::vector<Expr> dense_steps(const Shape& shape) {
  std::vector<Expr> steps;
  for (auto inner = shape.begin(); inner != shape.end();) {
    steps.push_back(cast(DType::I64, element_count({++inner, shape.end()})));
  }
  return steps;
}

Expr position_of(const Buffer& buffer, const Indices& indices) {
  if (!buffer->strides) return linearize(indices, buffer.shape());
  Expr position = buffer->strides->offset;
  for (size_t i = 0; i < indices.size(); ++i) {
    position = position + cast(DType::I64, indices[i]) * buffer->strides->steps[i];
  }
  return position;
}

std::vector<Expr> sizes_of(const Buffer& buffer) {
  if (!buffer->strides) return buffer.shape();
  return concatenated(concatenated(buffer.shape(), buffer->strides->steps), {buffer->strides->offset});
}

Expr linearize(const Indices& indices, const Shape& shape) {
  KILN_ASSERT(indices.size() == shape.size());
  Expr position = int_constant(DType::I64, 0);
  for (size_t i = 0; i < shape.size(); ++i) position = position * shape[i] + indices[i];
  return position;
}

Indices delinearize(const Expr& position, const Shape& shape) {
  Indices indices(shape.size());
  Expr rest = position;
  for (size_t i = shape.size(); i-- > 0;) {
    indices[i] = i == 0 ? rest : rest % shape[i];
    rest = rest / shape[i];
  }
  return indices;
}

}  // namespace kiln
