#include "compute/dot.h"

#include "arith/access.h"
#include "support/containers.h"

namespace kiln {

std::optional<Axis> dot_group(const Contraction& product) {
  if (product.columns().empty() || product.stage.reduce_axes().empty()) return std::nullopt;
  const Axis& group = product.stage.reduce_axes().back();
  const int bytes = size_of(product.left.narrow_value().dtype());
  if (bytes > 2 || !is_int(group.extent, 4 / bytes)) return std::nullopt;
  const Indices& right = product.right.load->operands;
  const bool is_interleaved = right.size() >= 2 && equal(right.back(), group.var) &&
                              equal(product.right.buffer().shape().back(), group.extent) &&
                              uses(right[right.size() - 2], product.columns().back().var);
  return is_interleaved && uses(product.left.load, group.var) ? std::optional(group) : std::nullopt;
}

std::optional<Contraction> match_sum_of_blocks(const Stage& part, const Stage& sum) {
  if (!part.is_reduction() || part.output().dtype() != DType::I32 || sum.reduce_axes().size() != 1 ||
      sum.reduction().reducer->simple_op() != Op::Add || sum.axes.empty()) {
    return std::nullopt;
  }
  const auto reads = filter(sum.loads(), [&](const Expr& load) { return load->buffer() == part.output(); });
  if (reads.size() != 1) return std::nullopt;
  const Indices& element = reads[0]->operands;
  const std::vector<Axis> rows(sum.axes.begin(), sum.axes.end() - 1);
  const Indices in_place = {linearize(vars_of(rows), extents_of(rows)), sum.reduce_axes()[0].var,
                            sum.axes.back().var};
  Analyzer analyzer(sum.all_axes());
  if (!equal(analyzer.simplify(element), analyzer.simplify(in_place))) return std::nullopt;
  Stage whole = sum;
  whole.body = Stage::Reduction{concatenated(sum.reduce_axes(), part.reduce_axes()),
                                {substitute(part.value(), pair_up(vars_of(part.axes), in_place))},
                                part.reduction().reducer};
  const std::optional<Contraction> product = match_contraction(whole);
  return product && dot_group(*product) ? product : std::nullopt;
}

std::optional<DType> factor_type(const Stage& stage) {
  const auto product = match_contraction(stage);
  if (!product || product->pattern() == Pattern::Reduction) return std::nullopt;
  const DType sums = stage.value().dtype();
  const DType left = product->left.narrow_value().dtype();
  if (is_float(sums)) return is_float(left) && left == product->right.narrow_value().dtype() ? left : sums;
  // Neither the sign of a byte, nor whether a machine widens it first, makes it another kind of product.
  return size_of(left) <= 2 && size_of(product->right.load.dtype()) == 1 ? DType::I8 : sums;
}

}  // namespace kiln
