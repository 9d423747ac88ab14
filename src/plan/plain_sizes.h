#pragma once

#include "arith/range.h"
#include "graph/groups/group.h"
#include "ir/traverse.h"

namespace kiln {

/// A group as its kernel sees it. Some of its dimensions are new, and the host computes those.
struct PlainGroup {
  Group group;
  /// From each new dimension to what a call passes for it.
  Substitution values;

  /// A size of the kernel, in the dimensions of the model.
  Expr original_of(const Expr& size) const { return substitute(size, values); }
  /// A new dimension that stands for `size`, which is known to keep to `bounds`.
  Expr name(std::string wanted, const Expr& size, Range bounds = {});
};

/// Makes one axis of neighbouring open ones that every tensor has side by side. A batch of sentences, or the
/// pixels of a batch of pictures, are then just rows. The tensors lose dimensions, and keep their memory.
void join_open_axes(PlainGroup& plain);

/// Names the formulas among the sizes, such as `(height + 15) // 16`, where nothing is lost by that, and
/// long ones anywhere. Proofs are then short, and layers that differ only in such formulas share a kernel.
void name_formulas(PlainGroup& plain);

/// Names the offsets of tensors, so that groups that differ in nothing else, such as the steps of an unrolled
/// sequence, share a kernel. It still knows which power of two, up to `alignment`, divides each.
void name_offsets(PlainGroup& plain, int64_t alignment);

}  // namespace kiln
