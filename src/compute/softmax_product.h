#pragma once

#include <optional>
#include <span>

#include "compute/attention.h"

namespace kiln {

/// Attention whose weights are a softmax, with every map written out, in the axes of its second product:
///
///     logit  = some function of (sum over depth of query * key)
///     result = sum over keys of (exp(logit - shift), normalised) * value
///
/// The shift and the normalising are the model's own formulas of the greatest logit and of the sum of the
/// exponentials. So they may allow for rows that see nothing, or for sinks.
struct SoftmaxProduct {
  /// Those of the result. `columns` is among them, and so is `queries` unless there is only one.
  std::vector<Axis> axes;
  Axis queries;
  Axis columns;
  Axis keys;
  std::vector<Axis> depth;

  Expr query;
  Expr key;
  Expr value;

  /// Variables for the first product, the two reductions along the keys, and an exponential.
  Expr score;
  Expr greatest;
  Expr total;
  Expr exponential;

  /// A formula of `score`.
  Expr logit;
  /// A formula of `greatest`.
  Expr shift;
  /// `exponential`, times or divided by a formula of `greatest` and `total`.
  Expr weight;
  /// What the weights are rounded to on their way into the second product.
  DType weight_type = DType::F32;
  /// Whether a row is zeros where its total is not above zero, as PyTorch has it.
  bool zeroes_faulty_rows = false;

  /// What the stages from the scores to the weights write.
  BufferSet between;
};

/// `attention` is what `match_attention` has found in `stages`.
std::optional<SoftmaxProduct> match_softmax_product(const Attention& attention,
                                                    std::span<const Stage> stages);

}  // namespace kiln
