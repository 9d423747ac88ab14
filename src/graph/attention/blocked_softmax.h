#pragma once

#include <string>
#include <vector>

#include "compute/softmax_product.h"

namespace kiln {

/// What attention is over one block of keys, in the axes of one of the blocked forms.
struct BlockOfKeys {
  Axis block;
  Axis key;
  /// The axes of a row of weights, of one block of that row, and of one key in that block.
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

/// Grouped-query attention: the axes of one query's result, less its columns. If neighbouring heads read the
/// same keys and values, that axis is split into groups and their members.
struct HeadGroups {
  std::vector<Axis> heads;
  Axis member = {make_var("member"), int_constant(DType::I64, 1)};
  /// From the attention's axes to these, and back.
  Substitution own;
  Substitution original = {{member.var, int_constant(DType::I64, 0)}};
};
HeadGroups group_heads(const SoftmaxProduct& attention);

/// Clamps a greatest logit so that subtracting it gives no NaN, even if every key is hidden.
Expr finite(const Expr& peak);

/// The part of a logit that comes from masks: for `select(mask, score * 0.1, -inf) + bias` it is
/// `select(mask, 0, -inf) + bias`.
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
  /// Adds a map that exists to be read as vectors along its last axis. Its tensor gets a `panel_width`, as
  /// packed weights do, which tells the rules that the layout is deliberate and the map must not be inlined.
  Expr lay_out(const std::string& name, const Expr& value, const std::vector<Axis>& axes);

  /// Adds the stages that find `form.is_seen` from its logit's masks. The rows along `together` see a block
  /// if any of them does.
  Expr find_seen_blocks(const BlockOfKeys& form, const std::vector<Axis>& together);

  /// Adds the stages from the logits on. Returns the result at `by_row` and the attention's columns.
  Expr mix(const BlockOfKeys& form, int64_t longest_block);

  /// Returns the added stages, followed by `original` with `result` for its value.
  std::vector<Stage> finish(Stage original, const Expr& result) &&;

 private:
  const SoftmaxProduct& attention_;
  std::vector<Stage> stages_;
};

}  // namespace kiln
