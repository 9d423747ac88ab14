#pragma once

#include <functional>
#include <string>
#include <vector>

#include "kiln/expr.h"

namespace kiln {

struct TensorNode;

/// A tensor in a program: an input, or the result of a compute definition. It holds no data.
class Tensor {
 public:
  Tensor() = default;
  explicit Tensor(std::shared_ptr<const TensorNode> node) : node_(std::move(node)) {}

  bool defined() const { return node_ != nullptr; }
  const std::string& name() const;
  DType dtype() const;
  const Shape& shape() const;
  size_t rank() const { return shape().size(); }

  /// Reads one element.
  Expr operator()(Indices indices) const;
  template <std::convertible_to<Expr>... Index>
  Expr operator()(const Index&... indices) const {
    return (*this)(Indices{Expr(indices)...});
  }

  /// Tensors have identity: names are only for printing.
  bool operator==(const Tensor& other) const;

  /// For Kiln's own use: the node's type is not installed.
  const TensorNode* operator->() const { return node_.get(); }

 private:
  std::shared_ptr<const TensorNode> node_;
};

/// An input of a program.
Tensor placeholder(Shape shape, DType dtype = DType::F32, std::string name = "input");

/// A tensor whose element at each index is `element(index)`. `axis_names` name its loops.
Tensor compute(const Shape& shape, const std::function<Expr(const Indices&)>& element,
               std::string name = "compute", const std::vector<std::string>& axis_names = {});

/// Tensors that are the results of one tuple reduction, such as `argmax`.
std::vector<Tensor> compute_tuple(const Shape& shape,
                                  const std::function<std::vector<Expr>(const Indices&)>& elements,
                                  std::string name = "compute",
                                  const std::vector<std::string>& axis_names = {});

/// A variable that a reduction runs over [0, extent).
Expr reduce_axis(const Expr& extent, std::string name = "k");

// Reductions stand anywhere in a `compute`, and may nest. Over no elements they give the identity.
Expr sum(const Expr& value, const std::vector<Expr>& axes);
Expr prod(const Expr& value, const std::vector<Expr>& axes);
Expr reduce_max(const Expr& value, const std::vector<Expr>& axes);
Expr reduce_min(const Expr& value, const std::vector<Expr>& axes);

/// The first position of the largest (smallest) value along `axis`, and that value. NaN counts as extreme.
std::vector<Expr> argmax(const Expr& value, const Expr& axis);
std::vector<Expr> argmin(const Expr& value, const Expr& axis);

using Combiner = std::function<std::vector<Expr>(const std::vector<Expr>&, const std::vector<Expr>&)>;

/// A reduction of one's own, over a tuple. Schedules rely on `combine` being associative and
/// commutative, and on `identity` (constants) being neutral for it.
std::vector<Expr> reduce(const std::vector<Expr>& values, const std::vector<Expr>& axes,
                         const std::vector<Expr>& identity, const Combiner& combine);

}  // namespace kiln
