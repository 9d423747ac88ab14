// Attention on a CPU for many queries. The queries of a strip are the lanes of the vectors, so no reduction
// crosses lanes, and float32 keys and values are never copied:
//
//   scores[strip, block, key, query] = sum of k[key] * q[strip, query]
//
// The last block of keys moves inwards to stay in bounds. Under a mask, a strip skips the blocks that none of
// its queries sees.
#include "arith/analyzer.h"
#include "arith/simplify.h"
#include "arith/typical.h"
#include "graph/attention/blocked_softmax.h"
#include "graph/attention/forms.h"
#include "support/containers.h"
#include "support/integer.h"
#include "support/limits.h"

namespace kiln {
namespace {

constexpr int64_t kLongBlock = 256;
/// Shorter blocks follow the edge of a causal mask more closely.
constexpr int64_t kMaskedBlock = 96;

/// Wide strips take fewer loads for each multiply-add, and have more idle lanes in the last.
int64_t strip_width(const Expr& queries, int64_t lanes) {
  constexpr int64_t kManyQueries = 256;
  const int64_t count = typical(queries);
  if (!is_const(queries)) return (count < kManyQueries ? 2 : 3) * lanes;
  const auto cost = [&](int64_t vectors) { return ceil_div(count, vectors * lanes) * (4 * vectors + 1); };
  return lanes * std::ranges::min(std::array<int64_t, 4>{4, 3, 2, 1}, {}, cost);
}

bool may_skip_blocks(const SoftmaxProduct& attention) {
  const Expr bias = bias_in(attention.logit, attention.score);
  return uses(bias, attention.queries.var) && uses(bias, attention.keys.var) &&
         Analyzer().range(attention.keys.extent).max > kLongBlock;
}

class StripWriter {
 public:
  StripWriter(const SoftmaxProduct& attention, int64_t lanes, NameSize name_size)
      : attention_(attention),
        stages_(attention),
        skips_(may_skip_blocks(attention)),
        longest_block_(skips_ ? kMaskedBlock : kLongBlock) {
    const int64_t width = strip_width(attention.queries.extent, lanes);
    query_ = {make_var("query"), int_constant(DType::I64, width)};
    strips_ = filter(attention.axes, [&](const Axis& axis) {
      return !equal(axis.var, attention.queries.var) && !equal(axis.var, attention.columns.var);
    });
    strips_.push_back({make_var("strip"), simplify(ceil_div(attention.queries.extent, width))});

    const Expr& keys = attention.keys.extent;
    const Expr blocks = simplify(ceil_div(keys, longest_block_));
    block_ = {make_var("block"), name_size("blocks", blocks, limits::kElements)};
    key_ = {make_var("key"), name_size("keys", simplify(ceil_div(keys, max(blocks, 1))), longest_block_)};
  }

  std::vector<Stage> run(const Stage& mix) && {
    const Expr queries = lay_side_by_side("queries", attention_.query);
    const Expr keys = in_blocks(widened("keys", attention_.key));
    BlockOfKeys form = {.block = block_,
                        .key = key_,
                        .by_row = concatenated(strips_, {query_}),
                        .by_block = concatenated(strips_, {block_, query_}),
                        .by_key = concatenated(strips_, {block_, key_, query_}),
                        .logit = with_query_tables(attention_.logit),
                        .value = in_blocks(widened("values", attention_.value)),
                        .shift = with_query_tables(attention_.shift),
                        .weight = with_query_tables(attention_.weight),
                        .portion = portion()};
    if (skips_) form.is_seen = stages_.find_seen_blocks(form, {query_});
    const Expr score = stages_.reduce("scores", Op::Add, keys * queries, form.by_key, attention_.depth);
    form.logit = substitute(form.logit, {{attention_.score, score}});

    const Expr& row = attention_.queries.var;
    const Expr result =
        substitute(stages_.mix(form, longest_block_),
                   {{strips_.back().var, row / query_.extent}, {query_.var, row % query_.extent}});
    return std::move(stages_).finish(mix, result);
  }

 private:
  bool has_overlap() const { return !can_prove_equal(block_.extent * key_.extent, attention_.keys.extent); }

  Expr first_key() const {
    const Expr even = block_.var * key_.extent;
    return has_overlap() ? min(even, attention_.keys.extent - key_.extent) : even;
  }

  /// A key that is in both of the last two blocks has half of its weight in each.
  Expr portion() const {
    const Expr whole = constant(DType::F32, 1);
    if (!has_overlap()) return whole;
    const Expr key = first_key() + key_.var;
    const Expr is_in_last = key >= attention_.keys.extent - key_.extent;
    return select(is_in_last & (key < (block_.extent - 1) * key_.extent), constant(DType::F32, 0.5), whole);
  }

  Expr in_blocks(const Expr& value) const {
    return substitute(value, {{attention_.queries.var, strips_.back().var * query_.extent + query_.var},
                              {attention_.keys.var, first_key() + key_.var}});
  }

  /// Every strip reads all the keys and values, so float16 is converted once, before them all.
  Expr widened(const std::string& name, const Expr& operand) {
    if (operand->op == Op::Load) return operand;
    const std::vector<Axis> outer(strips_.begin(), strips_.end() - 1);
    const auto axes =
        concatenated(concatenated(outer, {attention_.keys, attention_.columns}), attention_.depth);
    return stages_.add(name, operand, axes_used(operand, axes));
  }

  /// A table that has the value for the queries of a strip side by side.
  Expr lay_side_by_side(const std::string& name, const Expr& value) {
    const Expr is_query = attention_.queries.var < attention_.queries.extent;
    const Expr padded = in_blocks(if_then_else(is_query, value, constant(value.dtype(), 0)));
    const auto all =
        concatenated(concatenated(strips_, {block_, key_}), concatenated(attention_.depth, {query_}));
    return stages_.lay_out(name, padded, axes_used(padded, all));
  }

  /// Gives such a table to each read that differs from query to query, as of a mask.
  Expr with_query_tables(const Expr& value) {
    return in_blocks(rewrite_top_down(value, [&](const Expr& node, ExprRewrite recurse) {
      const Expr& query = attention_.queries.var;
      // A guard stays with the reads that it keeps in bounds.
      const bool is_guard = node->op == Op::IfThenElse && node->reads_memory;
      const bool needs_table = is_guard ? uses(node->operands[0], query) || uses(loads_of(node), query)
                                        : node->op == Op::Load && uses(node, query);
      return needs_table ? lay_side_by_side("table", node) : map_operands(node, recurse);
    }));
  }

  const SoftmaxProduct& attention_;
  BlockedSoftmax stages_;
  const bool skips_;
  const int64_t longest_block_;
  /// The batch, the heads and then the strips.
  std::vector<Axis> strips_;
  Axis query_;
  Axis block_;
  Axis key_;
};

}  // namespace

std::vector<Stage> attend_in_strips(const SoftmaxProduct& attention, const Stage& mix, int64_t lanes,
                                    NameSize name_size) {
  if (Analyzer().range(attention.queries.extent).max < lanes / 2) return {};
  return StripWriter(attention, lanes, name_size).run(mix);
}

}  // namespace kiln
