#pragma once

#include <string>
#include <vector>

#include "compute/softmax_product.h"

namespace kiln {

/// What attention is over one block of keys, in the axes of one of the blocked forms.
struct BlockOfKeys {
  Axis block;
  Axis key;
  /// Those of a row of weights, of a block of it, and of a key in that.
  std::vector<Axis> by_row;
  std::vector<Axis> by_block;
  std::vector<Axis> by_key;

  /// As in `SoftmaxProduct`.
  Expr logit;
  Expr value;
  Expr shift;
  Expr weight;

  /// The part of its weight that a key has here: less than 1 if it stands in other places too.
  Expr portion;
  /// Where it is false, the block's weights are zeros, and it is not read.
  Expr is_seen = true;
};

/// The axes of one query's result but for its columns. Where neighbours along one of them read the same keys
/// and values, it is split, and those are the members of a group.
struct HeadGroups {
  std::vector<Axis> heads;
  Axis member = {make_var("member"), int_constant(DType::I64, 1)};
  /// From the attention's axes to these, and back.
  Substitution own;
  Substitution original = {{member.var, int_constant(DType::I64, 0)}};
};
HeadGroups group_heads(const SoftmaxProduct& attention);

/// A greatest logit that can be subtracted, even if every key is hidden.
Expr finite(const Expr& peak);

/// What masks add to the part of a logit that follows from its score, or put in its place.
Expr bias_in(const Expr& logit, const Expr& score);

/// Writes the stages of attention by blocks of keys.
class BlockedSoftmax {
 public:
  explicit BlockedSoftmax(const SoftmaxProduct& attention) : attention_(attention) {}

  // These add a stage, and return its element at `axes`.
  Expr add(const std::string& name, const Expr& value, const std::vector<Axis>& axes);
  Expr reduce(const std::string& name, Op op, const Expr& value, const std::vector<Axis>& axes,
              const std::vector<Axis>& steps);
  /// The same for a tuple, which has a name and a value for each part.
  std::vector<Expr> reduce(const std::vector<std::string>& names, const ReducerPtr& reducer,
                           const std::vector<Expr>& values, const std::vector<Axis>& axes,
                           const std::vector<Axis>& steps);
  /// A map that is there to be read as vectors along its last axis, and so is never inlined.
  Expr lay_out(const std::string& name, const Expr& value, const std::vector<Axis>& axes);

  /// Adds the stages that find `form.is_seen` from its logit's masks. The rows along `together` see a block
  /// if any of them does.
  Expr find_seen_blocks(const BlockOfKeys& form, const std::vector<Axis>& together);

  /// Adds the stages from the logits on. Returns the result at `by_row` and the attention's columns.
  Expr mix(const BlockOfKeys& form, int64_t longest_block);

  /// All of them, and last `original` with `result` for its value.
  std::vector<Stage> finish(Stage original, const Expr& result) &&;

 private:
  const SoftmaxProduct& attention_;
  std::vector<Stage> stages_;
};

}  // namespace kiln
