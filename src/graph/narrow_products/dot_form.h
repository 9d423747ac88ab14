#pragma once

#include <optional>

#include "compute/contraction.h"
#include "graph/stage_list.h"
#include "kiln/target.h"
#include "support/function_ref.h"

namespace kiln {

// Rewrites a contraction so that its operands lie as a dot instruction wants them. For one that adds up four
// products in each lane:
//
//   sums[m, n] = sum over k and j < 4 of int32(x[m, 4 * k + j]) * int32(w[k, n, j])
//
// A short last group meets weights of zero. These are ordinary stages, so packing, folding and fusion need no
// case for them. compute/dot.h recognises the form again.

/// Whether the operand is read through windows that overlap, so that a copy in the product's order would be
/// larger.
bool is_reread(const Contraction& product, const Operand& operand);

/// An operand as a tensor that could be stored: `value` at each point of `axes`, which the product reads
/// `at`.
struct Cells {
  std::vector<Axis> axes;
  Indices at;
  Expr value;

  /// Of the left operand. Where windows overlap, they are the elements that those slide over.
  explicit Cells(const Contraction& product);

  /// An expression over the cells, as one over the product's axes.
  Expr in_product(const Expr& expr) const { return substitute(expr, pair_up(vars_of(axes), at)); }
};

/// A reduction axis, cut into groups for an instruction. The last ones may reach beyond it.
struct Grouping {
  Axis axis;
  DotInstruction dot;
  Expr count;

  /// With `has_tiles`, the groups also fill whole instructions of that kind.
  Grouping(Axis whole, DotInstruction instruction, bool has_tiles);
  Expr padding() const;
};

/// The grouping with the least waste. There is none unless the result is contiguous along a column, and the
/// rows repay laying the right operand out. Tiles want long runs of groups, which a pixel's channels give and
/// a window does not.
std::optional<Grouping> choose_grouping(const StageList& stages, const Contraction& product,
                                        const Cells& left, const DotInstruction& dot, bool has_tiles);

/// `value`, which converts the element of one load, read from a converted copy of that whole tensor. The copy
/// then fuses into the kernel that computes the tensor, and serves all its readers.
Expr converted_at_source(StageList& stages, const Expr& value, const Cells& cells);

/// A load of the left operand, over the product's axes. Along a grouped axis it is contiguous, and may be
/// read to the end of the last group.
Expr store_left(StageList& stages, const Contraction& product, Cells cells,
                const std::optional<Grouping>& grouping);

/// The sums of the product, with `left` as `store_left` gave it. `right` is stored in its own type.
Expr multiply_in_groups(StageList& stages, const Contraction& product, const Expr& left, const Expr& right,
                        const Grouping& grouping);

}  // namespace kiln
