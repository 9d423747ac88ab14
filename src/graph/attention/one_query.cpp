// Attention on a CPU for one query, as in a step of decoding, whose speed is that of reading the cache. The
// heads that share their keys are the rows of one product, so each key is read once. The threads share out
// the blocks, whose axis stands where the keys' does in memory:
//
//   scores[block, head, member, key] = sum of q[head * members + member] * k[block * 64 + key, head]
//
// The last key is repeated to fill its block. A block that a mask hides, as outside a sliding window or in
// the unused part of a fixed cache, is not read.
#include "arith/access.h"
#include "arith/simplify.h"
#include "arith/typical.h"
#include "graph/attention/blocked_softmax.h"
#include "graph/attention/forms.h"
#include "support/containers.h"
#include "support/limits.h"

namespace kiln {
namespace {

constexpr int64_t kBlock = 64;

const Expr& load_in(const Expr& operand) { return operand->op == Op::Load ? operand : operand->operands[0]; }

class OneQueryWriter {
 public:
  OneQueryWriter(const SoftmaxProduct& attention, NameSize name_size)
      : attention_(attention),
        stages_(attention),
        block_{make_var("block"),
               name_size("blocks", simplify(ceil_div(attention.keys.extent, kBlock)), limits::kElements)},
        depth_{make_var("k"), simplify(element_count(extents_of(attention.depth)))},
        groups_(group_heads(attention)) {
    groups_.own.merge(
        pair_up(vars_of(attention.depth), delinearize(depth_.var, extents_of(attention.depth))));
  }

  /// Whether each score is a dot product of whole vectors.
  bool suits(int64_t lanes) const {
    const auto stride = stride_of(attention_.key, depth_);
    return depth_.extent.as_int() >= lanes && stride && (*stride - 1).is_zero() &&
           ample(attention_.keys.extent) >= kBlock / 2;
  }

  std::vector<Stage> run(const Stage& mix) && {
    const std::vector<Axis> by_row = concatenated(groups_.heads, {groups_.member});
    std::vector<Axis> by_block = by_row;
    by_block.insert(by_block.begin() + heads_outside_keys(), block_);
    const std::vector<Axis> by_key = concatenated(by_block, {key_});

    const Expr query =
        stages_.lay_out("queries", in_blocks(attention_.query), concatenated(by_row, {depth_}));
    const Expr copies = cast(DType::F32, block_.extent * kBlock - last_key());
    const Expr is_last = key_.var >= min(last_key() - block_.var * kBlock, kBlock);
    BlockOfKeys form = {.block = block_,
                        .key = key_,
                        .by_row = by_row,
                        .by_block = by_block,
                        .by_key = by_key,
                        .logit = in_blocks(attention_.logit),
                        .value = in_blocks(attention_.value),
                        .shift = in_blocks(attention_.shift),
                        .weight = in_blocks(attention_.weight),
                        .portion = select(is_last, 1 / copies, constant(DType::F32, 1))};
    if (may_skip_blocks()) form.is_seen = stages_.find_seen_blocks(form, {});
    const Expr score = stages_.reduce("scores", Op::Add, query * in_blocks(attention_.key), by_key, {depth_});
    form.logit = substitute(with_masks_shared(form.logit, by_key), {{attention_.score, score}});
    return std::move(stages_).finish(mix, substitute(stages_.mix(form, kBlock), groups_.original));
  }

 private:
  /// Blocks can be skipped under a mask that is the same for all the heads that one task takes.
  bool may_skip_blocks() const {
    const Expr bias = in_blocks(bias_in(attention_.logit, attention_.score));
    const std::vector<Axis> within_task(groups_.heads.begin() + heads_outside_keys(), groups_.heads.end());
    const auto is_fixed = [](const Axis& axis) { return is_const(axis.extent) && is_real(axis); };
    return uses(bias, key_.var) &&
           !uses_any(bias, vars_of(filter(concatenated(within_task, {groups_.member}), is_fixed))) &&
           Analyzer().range(attention_.keys.extent).max > 4 * kBlock;
  }

  Expr last_key() const { return attention_.keys.extent - 1; }

  Expr in_blocks(const Expr& value) const {
    const Expr key = min(block_.var * kBlock + key_.var, last_key());
    return substitute(substitute(value, groups_.own), {{attention_.keys.var, key}});
  }

  /// Tabulates the parts of the logit that depend on the key but not on its score, so that all the heads of a
  /// block share them.
  Expr with_masks_shared(const Expr& logit, const std::vector<Axis>& by_key) {
    return rewrite_top_down(logit, [&](const Expr& node, ExprRewrite recurse) {
      if (uses(node, attention_.score)) return map_operands(node, recurse);
      if (!uses(node, key_.var)) return node;
      const auto is_needed = [&](const Axis& axis) {
        return uses(node, axis.var) || !is_const(axis.extent) ||
               index_of(vars_of(by_key), axis.var) <= index_of(vars_of(by_key), block_.var);
      };
      return stages_.lay_out("mask", node, filter(by_key, is_needed));
    });
  }

  std::optional<Linear> stride_of(const Expr& operand, const Axis& axis) const {
    Analyzer analyzer(
        concatenated(groups_.heads, {groups_.member, depth_, attention_.keys, attention_.columns}));
    const Expr load = substitute(load_in(operand), groups_.own);
    return stride_along(address_of(load->buffer(), load->operands, analyzer), axis.var);
  }

  /// How many of the leading axes take longer steps through memory than the keys do.
  int64_t heads_outside_keys() const {
    const auto step = [&](const Axis& axis) {
      return typical(stride_of(attention_.value, axis).value_or(0).expr());
    };
    int64_t count = std::ssize(groups_.heads);
    while (count > 0 && step(groups_.heads[count - 1]) <= step(attention_.keys)) --count;
    return count;
  }

  const SoftmaxProduct& attention_;
  BlockedSoftmax stages_;
  const Axis block_;
  const Axis key_ = {make_var("key"), int_constant(DType::I64, kBlock)};
  const Axis depth_;
  HeadGroups groups_;
};

}  // namespace

std::vector<Stage> attend_with_one_query(const SoftmaxProduct& attention, const Stage& mix, int64_t lanes,
                                         NameSize name_size) {
  OneQueryWriter writer(attention, name_size);
  return writer.suits(lanes) ? std::move(writer).run(mix) : std::vector<Stage>();
}

}  // namespace kiln
